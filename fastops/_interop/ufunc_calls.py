"""Running a NumPy ufunc call on our kernel, with NumPy's dtypes, layout and warnings."""

import ctypes
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import cpython
from fastops._engine.loops import Flagged
from fastops._engine.pointwise import Pointwise
from fastops._interop.routes import ROUTES, Route
from fastops._promotion import Typing
from fastops._registry import OPS
from fastops._simd.convert import convert
from fastops._simd.flow import choose
from fastops._simd.lanes import Lanes, any_lane, constant, isfinite, isinf, isnan

_KEYWORDS = frozenset({"out", "dtype", "casting"})
_WEAK = (int, float)
_GIVE_ERRORS = 46  # PyUFunc_GiveFloatingpointErrors's slot


def warn_as_numpy(name: str, flags: int) -> None:
    """Warn, raise or call back for floating-point flags, as `np.errstate` says."""
    give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    give(cpython.numpy_api(_GIVE_ERRORS, ufuncs=True))(name.encode(), flags)


def _numpy_flags(route: Route, inputs: Sequence[Lanes], result: Lanes) -> tuple[Lanes, ...]:
    """Masks for divide, overflow, underflow and invalid: the order of NumPy's flag bits."""
    never = constant(False, dt.BOOL, result.width)
    pole = route.pole(*inputs) if route.pole else never
    overflow, invalid = (
        mask(*inputs, result) if mask else never for mask in (route.overflow, route.invalid)
    )
    if not result.is_float:
        return pole, overflow, never, never

    def classify() -> tuple[Lanes, ...]:
        floats = [x for x in inputs if x.is_float]
        blown_up = functools.reduce(operator.and_, map(isfinite, floats), isinf(result))
        new_nan = functools.reduce(operator.and_, (~isnan(x) for x in floats), isnan(result))
        return blown_up & pole, (blown_up & ~pole) | overflow, never, new_nan | invalid

    usual = never, overflow, never, invalid
    return choose(any_lane(~isfinite(result)), classify, lambda: usual, likely=False)


def flagged_formula(route: Route, result: DType) -> Any:
    formula = route.formula
    if isinstance(formula, str):
        formula = OPS[formula].function._kernel.formula_for(result)  # type: ignore[attr-defined]

    def flagged(*inputs: Lanes) -> Flagged:
        value = formula(*inputs)
        return Flagged(value, _numpy_flags(route, inputs, convert(value, result)))

    return flagged


class _Loop(Pointwise):
    """One of a ufunc's loops. `run` may return the result with NumPy's flags."""

    def __init__(self, ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> None:
        self.inputs, self.result = dtypes[:-1], dtypes[-1]
        typing = Typing(self.inputs, self.result, self.result)
        formula = flagged_formula(ROUTES[ufunc], self.result)
        super().__init__(ufunc.__name__, formula, lambda name, kinds: typing)

    def _conclude(self, result: Any, status: int) -> Any:
        return result, status


@functools.cache
def _loop(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> _Loop:
    return _Loop(ufunc, tuple(dt.canonical(ufunc.__name__, dtype) for dtype in dtypes))


@functools.lru_cache(maxsize=4096)
def _resolve(
    ufunc: np.ufunc, given: tuple[Any, ...], out: DType | None, dtype: Any, casting: Any
) -> _Loop | None:
    """The loop that NumPy would pick, unless we lack it or a cast around it could warn."""
    forced: dict[str, Any] = {} if dtype is None else {"signature": (None,) * len(given) + (dtype,)}
    dtypes = ufunc.resolve_dtypes((*given, out), casting=casting, **forced)
    takes = ROUTES[ufunc].takes - {dt.bfloat16}  # whose loops are ml_dtypes', not NumPy's
    pairs = zip(given, dtypes, strict=False)
    if not takes.issuperset(dtypes[:-1]) or (out is not None and out != dtypes[-1]):
        return None
    if not all(source in _WEAK or np.can_cast(source, target) for source, target in pairs):
        return None
    return _loop(ufunc, dtypes)


def is_worthwhile(ufunc: np.ufunc, inputs: Sequence[Any]) -> bool:
    """Whether there is a kernel, and enough work for it. Cheap, since small calls pay for it."""
    route = ROUTES.get(ufunc)
    if route is None:
        return False
    size, shape, smallest = 1, (), route.smallest
    for x in inputs:
        if type(x) is np.ndarray:
            if x.itemsize == 2 and x.dtype == dt.FLOAT16:  # NumPy has no SIMD loops for it
                smallest = 2048
            if x.shape != shape:
                size, shape = size * x.size, x.shape
    return size >= smallest


def try_call(ufunc: np.ufunc, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The call's result, or None if it is NumPy's to make, as is every call that it refuses."""
    (out,) = keywords.get("out", (None,))
    if not _KEYWORDS.issuperset(keywords) or np.geterr()["under"] != "ignore":
        return None
    if out is not None and type(out) is not np.ndarray:
        return None
    given = []
    for x in inputs:
        if type(x) is np.ndarray or isinstance(x, np.generic):
            given.append(x.dtype)
        elif type(x) in (*_WEAK, bool):
            given.append(dt.BOOL if type(x) is bool else type(x))
        else:
            return None
    try:
        dtype, casting = keywords.get("dtype"), keywords.get("casting", "same_kind")
        loop = _resolve(ufunc, tuple(given), None if out is None else out.dtype, dtype, casting)
        if loop is None:
            return None
        operands = [_as_array(x, dtype) for x, dtype in zip(inputs, loop.inputs, strict=True)]
        outcome = loop.run(*operands, out=_numpys_layout(operands, loop) if out is None else out)
    except (TypeError, ValueError, OverflowError):
        return None
    result, flags = outcome if type(outcome) is tuple else (outcome, 0)
    if flags:
        warn_as_numpy(ufunc.__name__, flags)
    return result


def _as_array(value: Any, dtype: DType) -> np.ndarray:
    if type(value) not in _WEAK:
        return np.asarray(value)
    if dtype in dt.FLOATING and dt.largest(dtype) < abs(value) < math.inf:
        raise OverflowError
    return np.array(value, dtype)


def _numpys_layout(operands: list[np.ndarray], loop: _Loop) -> np.ndarray | None:
    """An output in NumPy's order, where inputs disagree on one and ours might differ."""
    arrays = [x for x in operands if x.ndim > 1]
    if all(x.flags.c_contiguous for x in arrays) or all(x.flags.f_contiguous for x in arrays):
        return None
    dtypes = [*(x.dtype for x in operands), loop.result]
    return np.nditer([*operands, None], ["zerosize_ok"], op_dtypes=dtypes).operands[-1]
