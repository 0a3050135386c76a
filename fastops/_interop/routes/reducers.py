"""NumPy's reductions and scans on our engines, with NumPy's dtypes, layout and warnings.

Where infinities or huge values could make NumPy warn, the call is left to NumPy: which warning it
gives depends on its order of operations. NaNs alone raise no flag, and stay on our kernels.
"""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map.pointwise import Parameter, Search
from fastops._kernels.scan.scanning import Recurrence, Scanning
from fastops._ops.define import Ref, planned
from fastops._plan import dims
from fastops._simd.folds import basic as folds
from fastops._simd.folds import scans
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang.lanes import Lanes, at_least, isnan, where

SMALLEST = 1 << 16  # elements
_SHORT_CIRCUITS_FROM = 256  # contiguous bools, from which NumPy's early exit wins
_ORDERED = dt.ORDERED - {dt.bfloat16}
_NOT_HALF = _ORDERED - dt.HALF  # for what NumPy works out in float16, overflows and all


def _watching(inner: type[Fold]) -> type[Fold]:
    """The fold, but infinite where an element's size passes `settings[1]`."""

    class Watching(Fold):
        shortest_along = inner.shortest_along

        def __init__(self, dtype: DType, settings: Any = ()) -> None:
            self.fold, self.limit = inner(dtype, settings), settings[1]

        def start(self, x: Lanes) -> State:
            return self.fold.start(x), x.like(0)

        def step(self, state: State, x: Lanes, position: Lanes) -> State:
            return self.fold.step(state[0], x, position), at_least(state[1], abs(x))

        def restart(self, state: State) -> State | None:
            again = self.fold.restart(state[0])
            return None if again is None else (again, state[1])

        def seal(self, state: State, index_at: Callable[[Lanes], Lanes]) -> State:
            return self.fold.seal(state[0], index_at), state[1]

        def merge(self, a: State, b: State) -> State:
            return self.fold.merge(a[0], b[0]), at_least(a[1], b[1])

        def finish(self, state: State, count: Lanes) -> Lanes:
            value = self.fold.finish(state[0], count)
            value = value[0] if isinstance(value, tuple) else value
            return where(state[1].to(dt.FLOAT64) > self.limit, math.inf, value)

    return Watching


def _nan_skipping(extreme: type[folds.Max]) -> type[Fold]:
    class NanSkipping(Fold):
        def start(self, x: Lanes) -> State:
            return x.like(math.nan) if x.is_float else extreme(x.dtype).start(x)

        def merge(self, a: Lanes, b: Lanes) -> State:
            return where(isnan(a) | (b > a if extreme.highest else b < a), b, a)

    return NanSkipping


def _total_dtype(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else dt.UINT64 if dtype.kind == "u" else dt.INT64


def _average_dtype(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else dt.FLOAT64


@dataclasses.dataclass(frozen=True, eq=False)
class Reducer:
    """One of NumPy's reductions."""

    fold: type[Fold]
    result: Callable[[DType], DType] = lambda dtype: dtype
    takes: frozenset[DType] = _ORDERED  # for the input and the result
    power: int = 0  # 1 if elements are added up, 2 if their squares are
    if_nan: str | None = None  # the warning for a NaN result
    gives_index: bool = False
    nan_becomes: float | None = None

    @functools.cache  # noqa: B019 - reducers are constants
    def engine(self, element: DType) -> Reduction:
        fold = _watching(self.fold) if self.power and element in dt.FLOATING else self.fold
        results = (element, dt.INT64) if self.gives_index else (element,)

        def fill(x: Lanes, settings: Any) -> Lanes:
            return where(isnan(x), self.nan_becomes or 0, x)

        def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
            # An integer sum wraps to the same bits whatever it is widened from.
            keeps = element in dt.INTEGER and given[0] in dt.INTEGRAL
            return Dtypes(given if keeps else (element,), results)

        fills = self.nan_becomes is not None and element in dt.FLOATING
        return Reduction("reduce", fold, rule, fill if fills else None)


_NO_DEGREES, _ALL_NAN = "Degrees of freedom <= 0 for slice.", "All-NaN slice encountered"
_FMAX, _FMIN = _nan_skipping(folds.Max), _nan_skipping(folds.Min)
_averaging = functools.partial(Reducer, result=_average_dtype, takes=_NOT_HALF)

REDUCERS: dict[Any, Reducer] = {
    np.sum: Reducer(folds.Sum, _total_dtype, power=1),
    np.nansum: Reducer(folds.NanSum, _total_dtype, power=1),
    np.prod: Reducer(folds.Product, _total_dtype, dt.INTEGRAL),
    np.mean: Reducer(folds.Mean, _average_dtype, power=1),
    np.nanmean: _averaging(folds.ignoring_nan(folds.Mean), power=1, if_nan="Mean of empty slice"),
    np.var: _averaging(folds.Variance, power=2),
    np.std: _averaging(folds.Deviation, power=2),
    np.nanvar: _averaging(folds.ignoring_nan(folds.Variance), power=2, if_nan=_NO_DEGREES),
    np.nanstd: _averaging(folds.ignoring_nan(folds.Deviation), power=2, if_nan=_NO_DEGREES),
    **dict.fromkeys([np.max, np.amax], Reducer(folds.Max)),
    **dict.fromkeys([np.min, np.amin], Reducer(folds.Min)),
    np.nanmax: Reducer(_FMAX, if_nan=_ALL_NAN),
    np.nanmin: Reducer(_FMIN, if_nan=_ALL_NAN),
    np.argmax: Reducer(folds.ArgMax, gives_index=True),
    np.argmin: Reducer(folds.ArgMin, gives_index=True),
    np.nanargmax: Reducer(folds.ArgMax, gives_index=True, nan_becomes=-math.inf),
    np.nanargmin: Reducer(folds.ArgMin, gives_index=True, nan_becomes=math.inf),
    np.any: Reducer(folds.Max, lambda _: dt.BOOL),
    np.all: Reducer(folds.Min, lambda _: dt.BOOL),
}
UFUNC_REDUCERS: dict[np.ufunc, Reducer] = {
    np.add: REDUCERS[np.sum],
    np.multiply: REDUCERS[np.prod],
    np.maximum: REDUCERS[np.max],
    np.minimum: REDUCERS[np.min],
    np.fmax: Reducer(_FMAX),
    np.fmin: Reducer(_FMIN),
    np.logical_or: REDUCERS[np.any],
    np.logical_and: REDUCERS[np.all],
}


def _exceeds(x: Lanes, limit: Parameter) -> Lanes:
    return abs(x) > limit


_any_exceeds = Search("reduce", _exceeds, FLOATS)
_any_nan = Search("reduce", isnan, FLOATS)


def _element_dtype(reducer: Reducer, a: ndarray, dtype: Any) -> DType | None:
    """The dtype that NumPy reduces in, if it is one for us."""
    if a.size < SMALLEST or a.dtype not in reducer.takes or underflow_matters():
        return None
    element = reducer.result(a.dtype)
    if dtype is not None and (wanted := np.dtype(dtype)) != element:
        if not (reducer.power and wanted in dt.FLOATING and np.can_cast(a.dtype, wanted)):
            return None
        element = wanted
    return element if element in reducer.takes else None


def _harmless_size(dtype: DType, count: int, power: int) -> float:
    """No partial sum of elements up to this size overflows.

    In float16 that would leave no data for us, so there a few large elements in a row are the
    limit. A total that overflows is seen in the result.
    """
    count = min(count, 4) if dtype == dt.FLOAT16 else count
    return (dt.largest(dtype) / count) ** (1 / power) / 4


@planned("reduce")
def run_reduction(reduction: Reduction, x: Ref, axes: Any, keepdim: Any, settings: Any = ()) -> Any:
    return reduction(x, axes, keepdim, settings=settings)


def try_reduce(
    reducer: Reducer,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    ddof: Any = 0,
) -> Any:
    """The result, or None for a call that is NumPy's to make. May raise if NumPy would."""
    element = _element_dtype(reducer, a, dtype) if type(a) is ndarray else None
    if element is None or isinstance(axis, list) or axis == ():
        return None
    reduced = dims.many_dims("", axis, a.ndim)
    count = math.prod(a.shape[x] for x in reduced)
    contiguous = any(a.strides[x] == 1 and a.shape[x] >= _SHORT_CIRCUITS_FROM for x in reduced)
    if (a.dtype == element == dt.BOOL and contiguous) or ddof >= count:
        return None
    if reducer.gives_index and isinstance(axis, tuple):
        return None

    watched = reducer.power and element in dt.FLOATING
    settings = (float(ddof), _harmless_size(element, count, reducer.power)) if watched else ()
    result = run_reduction(reducer.engine(element), a, reduced, keepdims, settings)
    values, result = result if reducer.gives_index else (result, result)
    # For the nanarg functions, an infinite extreme may stand for a slice of NaNs.
    doubtful = watched or (reducer.nan_becomes is not None and element in dt.FLOATING)
    if doubtful and _any_exceeds.run(values, dt.largest(element)):
        return None
    if out is not None and not _fits(out, result):
        return None
    if reducer.if_nan and element in dt.FLOATING and _any_nan.run(result):
        warnings.warn(reducer.if_nan, RuntimeWarning, stacklevel=5)
    if out is None and result.ndim > 1 and not (a.flags.c_contiguous or reducer.gives_index):
        first = tuple(
            (slice(1) if keepdims else 0) if x in reduced else slice(None) for x in range(a.ndim)
        )
        return _copied(result, np.empty_like(a[first], result.dtype))  # in the input's order
    return result[()] if out is None and not result.ndim else _copied(result, out)


def _fits(out: Any, result: ndarray) -> bool:
    same = type(out) is ndarray and (out.shape, out.dtype) == (result.shape, result.dtype)
    return same and out.flags.writeable


def _copied(result: ndarray, out: ndarray | None) -> ndarray:
    if out is None:
        return result
    out[...] = result
    return out


class _SumFromFirstElement(scans.Sum):
    """NumPy has no 0.0 to start from, so leading negative zeros stay negative."""

    def start(self, x: Lanes) -> State:
        return tuple(zero.like(-0.0) if zero.is_float else zero for zero in super().start(x))

    def finish(self, state: State, count: Lanes) -> Lanes:
        total = super().finish(state, count)
        return where(state[1] == 0, state[0], total) if len(state) > 1 else total


def _scanning(scan: type[scans.Scan]) -> Scanning:
    return Scanning(
        "accumulate", lambda name, given, dtype: Recurrence(scan, dtype or given, (dtype or given,))
    )


SCANS: dict[np.ufunc, Scanning] = {
    np.add: _scanning(_SumFromFirstElement),
    np.multiply: _scanning(scans.IntegerProduct),
    np.maximum: _scanning(scans.Max),
    np.minimum: _scanning(scans.Min),
}


@planned("accumulate")
def run_scan(scanning: Scanning, x: Ref, axis: int, dtype: DType) -> Ref:
    return scanning(x, axis, dtype)


def try_accumulate(
    ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    reducer = UFUNC_REDUCERS[ufunc]
    element = _element_dtype(reducer, a, dtype) if type(a) is ndarray else None
    if element is None or element == dt.FLOAT16:
        return None
    axis = dims.one_dim("", axis, a.ndim)
    if reducer.power and a.dtype in dt.FLOATING:
        limit = min(_harmless_size(element, a.shape[axis], 1), dt.largest(a.dtype))
        if _any_exceeds.run(a, limit):
            return None
    if out is None and not a.flags.c_contiguous:
        out = np.empty_like(a, element)
    if out is not None and not (type(out) is ndarray and out.dtype == element):
        return None
    return run_scan(SCANS[ufunc], a, axis, element, out=out)
