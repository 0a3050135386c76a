"""NumPy's reductions and scans on our engines, with NumPy's dtypes, layout and warnings.

Where infinities or huge values could make NumPy warn, the call is left to NumPy: which warning it
gives depends on its order of operations. NaNs alone raise no flag, and stay on our kernels.
"""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS
from fastops._interop.routes import numpy_folds
from fastops._interop.routes.numpy_folds import nan_skipping, uncompensated, watching
from fastops._interop.routes.screening import any_exceeds, delivered, fits
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.fold import dense
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map.pointwise import Search
from fastops._kernels.scan.scanning import Recurrence, Scanning
from fastops._ops.define import Ref, planned
from fastops._plan import dims
from fastops._plan.strides import dense_strides
from fastops._simd.folds import basic as folds
from fastops._simd.folds import scans
from fastops._simd.folds.basic import Fold, State
from fastops._simd.lang.lanes import Lanes, isnan, where

SMALLEST = 1 << 16  # elements, for a reduction with a plan
SMALLEST_DENSE = 1 << 14  # for one of a contiguous array, which needs none
_LARGEST_DENSE = 1 << 17  # from which threads gain more than a new plan costs
_LONGEST_LOOP, _LONGEST_SEARCHED, _FEWEST_COLUMNS = 32, 12, 24  # elements
_SHORT_CIRCUITS_FROM = 256  # contiguous bools, from which NumPy's early exit wins
_ORDERED = dt.ORDERED - {dt.bfloat16}
_NOT_HALF = _ORDERED - dt.HALF  # for what NumPy works out in float16, overflows and all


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
    may_underflow: bool = False

    @property
    def is_simple(self) -> bool:
        """Whether one pass gives the result, with no warning for a NaN."""
        is_spread = issubclass(self.fold, folds.Variance)
        return not is_spread and not self.if_nan and self.nan_becomes is None

    @functools.cached_property
    def light_fold(self) -> type[Fold]:
        """The watching fold for small arrays, where compensation would double the time."""
        return watching(uncompensated(self.fold))

    @functools.cache  # noqa: B019 - reducers are constants
    def engine(self, element: DType) -> Reduction:
        fold = watching(self.fold) if self.power and element in dt.FLOATING else self.fold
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
_FMAX, _FMIN = nan_skipping(folds.Max), nan_skipping(folds.Min)
_averaging = functools.partial(Reducer, result=_average_dtype, takes=_NOT_HALF, may_underflow=True)

REDUCERS: dict[Any, Reducer] = {
    np.sum: Reducer(folds.Sum, _total_dtype, power=1),
    np.nansum: Reducer(folds.NanSum, _total_dtype, power=1),
    np.prod: Reducer(folds.Product, _total_dtype, dt.INTEGRAL),
    np.mean: Reducer(folds.Mean, _average_dtype, power=1, may_underflow=True),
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
NORMS: dict[float | None, Reducer] = {  # by their order
    **dict.fromkeys([None, 2], _averaging(numpy_folds.Length, power=2)),
    1: _averaging(numpy_folds.SumOfSizes, power=1),
    math.inf: _averaging(numpy_folds.LargestSize),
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


_any_nan = Search("reduce", isnan, FLOATS)


def _element_dtype(reducer: Reducer, given: DType, dtype: Any) -> DType | None:
    """The dtype that NumPy reduces in, if it is one for us."""
    if given not in reducer.takes:
        return None
    element = reducer.result(given)
    if dtype is not None and (wanted := np.dtype(dtype)) != element:
        if not (reducer.power and wanted in dt.FLOATING and np.can_cast(given, wanted)):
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


def _repeats(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether an axis is broadcast, so that `empty_like` does not give NumPy's memory order."""
    return any(n > 1 and not step for n, step in zip(shape, strides, strict=True))


class _Dense(NamedTuple):
    run: Callable[[Any], int]
    shape: tuple[int, ...]  # of the result
    dtype: DType
    words: tuple[float, ...]  # of `dense.Arguments`, after the arrays


class _Call(NamedTuple):
    """What follows from the layout and the settings alone."""

    element: DType
    reduced: tuple[int, ...]
    settings: tuple[float, ...]  # only if the fold watches for large elements
    dense: _Dense | None


@functools.lru_cache(maxsize=4096, typed=True)
def _prepared(
    reducer: Reducer,
    given: DType,
    shape: tuple[int, ...],
    strides: tuple[int, ...] | None,  # None for C order
    axis: Any,
    dtype: Any,
    keepdims: Any,
    ddof: Any,
) -> _Call | None:
    if (element := _element_dtype(reducer, given, dtype)) is None or type(keepdims) is not bool:
        return None
    if axis == () or (reducer.gives_index and isinstance(axis, tuple)):
        return None
    reduced = dims.many_dims("", axis, len(shape))
    size, count = math.prod(shape), math.prod([shape[x] for x in reduced])
    if not size or ddof >= count:
        return None
    if strides and len(shape) - len(reduced) > 1 and _repeats(shape, strides):
        return None
    if given == element == dt.BOOL:
        steps = strides or dense_strides(shape, 1)
        if any(steps[x] == 1 and shape[x] >= _SHORT_CIRCUITS_FROM for x in reduced):
            return None
    watched = reducer.power and element in dt.FLOATING
    settings = (float(ddof), _harmless_size(element, count, reducer.power)) if watched else ()
    call = _Call(element, reduced, settings, None)
    if strides is None and size < _LARGEST_DENSE and reducer.is_simple:
        call = call._replace(dense=_as_dense(reducer, call, given, shape, keepdims))
    return call if call.dense or size >= SMALLEST else None


def _gains_alone(reducer: Reducer, count: int, inner: int) -> bool:
    """NumPy's loops are as fast as one thread of ours, but it pays for each call of them."""
    if reducer in NORMS.values():
        return True  # for which it makes temporaries too
    if reducer.gives_index:  # it makes each line contiguous first
        return inner >= _FEWEST_COLUMNS or count <= _LONGEST_SEARCHED
    return (count if inner == 1 else inner) <= _LONGEST_LOOP


def _as_dense(
    reducer: Reducer, call: _Call, given: DType, shape: tuple[int, ...], keepdims: bool
) -> _Dense | None:
    first, stop, element = call.reduced[0], call.reduced[-1] + 1, call.element
    if stop - first != len(call.reduced) or dt.FLOAT16 in (given, element):
        return None
    before, after = shape[:first], shape[stop:]
    outer, count, inner = math.prod(before), math.prod(shape[first:stop]), math.prod(after)
    # A declined mean would run NumPy's Python code on the `Array`, which is slower than we are.
    is_small_mean = reducer is REDUCERS[np.mean] and math.prod(shape) < SMALLEST
    if not (is_small_mean or _gains_alone(reducer, count, inner)):
        return None
    result = dt.INT64 if reducer.gives_index else element
    fold = reducer.light_fold if call.settings else reducer.fold
    grid = dense.grid_for(fold, (given, element, result), count, inner)
    kept = before + (1,) * (keepdims * len(call.reduced)) + after
    return _Dense(grid.run_on_words, kept, result, (outer, count, inner, *call.settings))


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
    if type(a) is not ndarray or (type(axis) is tuple and {*map(type, axis)} != {int}):
        return None  # the cache would take (1.0,) for (1,)
    strides = None if a.flags.c_contiguous else a.strides
    call = _prepared(reducer, a.dtype, a.shape, strides, axis, dtype, keepdims, ddof)
    if call is None or (reducer.may_underflow and underflow_matters()):
        return None
    element, reduced, settings, small = call
    if small:
        result = np.empty(small.shape, small.dtype)
        if small.run((a, result, *small.words)) and settings:
            return None
        if out is None:
            return result if small.shape else result[()]
        return delivered(result, out)

    result = run_reduction(reducer.engine(element), a, reduced, keepdims, settings)
    values, result = result if reducer.gives_index else (result, result)
    # For the nanarg functions, an infinite extreme may stand for a slice of NaNs.
    doubtful = settings or (reducer.nan_becomes is not None and element in dt.FLOATING)
    if doubtful and any_exceeds.run(values, dt.largest(element)):
        return None
    if out is not None and not fits(out, result):
        return None
    if reducer.if_nan and element in dt.FLOATING and _any_nan.run(result):
        warnings.warn(reducer.if_nan, RuntimeWarning, stacklevel=5)
    if out is None and result.ndim > 1 and not (a.flags.c_contiguous or reducer.gives_index):
        first = tuple(
            (slice(1) if keepdims else 0) if x in reduced else slice(None) for x in range(a.ndim)
        )
        return delivered(result, np.empty_like(a[first], result.dtype))  # in the input's order
    if out is not None:
        return delivered(result, out)
    return result if result.ndim else result[()]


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
    if type(a) is not ndarray or a.size < SMALLEST or _repeats(a.shape, a.strides):
        return None
    element = _element_dtype(reducer, a.dtype, dtype)
    if element is None or element == dt.FLOAT16:
        return None
    axis = dims.one_dim("", axis, a.ndim)
    if reducer.power and a.dtype in dt.FLOATING:
        limit = min(_harmless_size(element, a.shape[axis], 1), dt.largest(a.dtype))
        if any_exceeds.run(a, limit):
            return None
    if out is None and not a.flags.c_contiguous:
        out = np.empty_like(a, element)
    if out is not None and not (type(out) is ndarray and out.dtype == element):
        return None
    return run_scan(SCANS[ufunc], a, axis, element, out=out)
