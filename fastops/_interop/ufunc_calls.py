"""Running a NumPy ufunc call on our kernel, with NumPy's dtypes, layout and warnings.

Each `try_` function returns None for a call that is NumPy's to make, as is any that NumPy refuses.
"""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._interop.ufunc_formulas import ASK_NUMPY, flagged_formula
from fastops._interop.ufunc_routes import COMPUTE_BOUND, EXACT_EXPONENTS, ROUTES, Route, route_of
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.refs import Ref
from fastops._runtime import capi

_KEYWORDS = frozenset({"out", "dtype", "casting"})
# Not "equiv", with which a Python number crashes NumPy's `resolve_dtypes`.
_CASTINGS = frozenset({"no", "safe", "same_kind", "unsafe"})
NATIVE_SMALLEST = 2048  # elements, for a call that comes by `Array`'s native entry
_WEAK = (int, float, complex)


def _warn_as_numpy(name: str, flags: int) -> None:
    """Warn, raise or call back for floating-point flags, as `np.errstate` says."""
    give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    give(capi.numpy_api(capi.UfuncApi.GIVE_ERRORS))(name.encode(), flags)


class _Loop(Pointwise):
    """One of a ufunc's loops. `run` may return the result together with NumPy's flags."""

    def __init__(self, name: str, route: Route, dtypes: tuple[DType, ...]) -> None:
        self.inputs, self.result = dtypes[:-1], dtypes[-1]
        self.may_give_up = self.inputs[0] in dt.COMPLEX or (
            route.refuses and self.result in dt.INTEGER
        )
        typing = Typing(self.inputs, self.result, self.result)
        super().__init__(name, flagged_formula(route, self.result), lambda name, kinds: typing)

    def _conclude(self, result: Any, status: int) -> Any:
        return result, status


_loop = functools.cache(_Loop)


@functools.cache
def typed_kernel(name: str, formula: Callable[..., Any], dtypes: tuple[DType, ...]) -> Pointwise:
    """A kernel that promotes nothing. `dtypes` are those of the inputs and then of the result."""
    *inputs, result = (dt.canonical(name, dtype) for dtype in dtypes)
    return Pointwise(name, formula, lambda *_: Typing(tuple(inputs), result, result))


def loop_dtypes(ufunc: np.ufunc, given: Any, out: Any, dtype: Any, casting: Any) -> Any:
    """The dtypes of the inputs and the result in the loop that NumPy picks."""
    forced: dict[str, Any] = {} if dtype is None else {"signature": (None,) * len(given) + (dtype,)}
    return ufunc.resolve_dtypes((*given, out), casting=casting, **forced)


@functools.lru_cache(maxsize=4096)
def _resolve(
    ufunc: np.ufunc, route: Route, given: tuple[Any, ...], out: Any, dtype: Any, casting: Any
) -> _Loop | None:
    """The loop that NumPy would pick, unless we lack it or a cast around it could warn."""
    if casting not in _CASTINGS:
        return None
    dtypes = loop_dtypes(ufunc, given, out, dtype, casting)
    takes = route.takes - {dt.bfloat16}  # whose loops are ml_dtypes', not NumPy's
    if any(x not in takes for x in dtypes[:-1]) or (out is not None and out != dtypes[-1]):
        return None
    if not all(type(x) is type or np.can_cast(x, to) for x, to in zip(given, dtypes, strict=False)):
        return None
    return _loop(ufunc.__name__, route, tuple(dt.canonical("", dtype) for dtype in dtypes))


def underflow_matters() -> bool:
    """Only NumPy's own loops know exactly where they underflow."""
    return np.geterr()["under"] != "ignore"


def try_call(ufunc: np.ufunc, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    route = route_of(ufunc)
    if route is None or not _KEYWORDS.issuperset(keywords):
        return None
    (out,) = keywords.get("out", (None,))
    given = tuple(map(dtype_or_weak_type, inputs))
    if any(x is None for x in given) or not (out is None or type(out) is ndarray):
        return None
    try:
        dtype, casting = keywords.get("dtype"), keywords.get("casting", "same_kind")
        loop = _resolve(ufunc, route, given, None if out is None else out.dtype, dtype, casting)
        if loop is None or not _suits(ufunc, route, loop, inputs, out):
            return None
        operands = [as_array(x, dtype) for x, dtype in zip(inputs, loop.inputs, strict=True)]
        out = numpys_layout(operands, loop.result) if out is None else out
        outcome = loop.run(*operands, out=out)
    except (TypeError, ValueError, OverflowError):
        return None
    result, flags = outcome if type(outcome) is tuple else (outcome, 0)
    if flags & ASK_NUMPY:
        return None
    if flags:
        _warn_as_numpy(ufunc.__name__, flags)
    return result


def plan_for(ufunc: np.ufunc, inputs: Sequence[Any], out: Any) -> ndarray | None:
    """The plan that serves every call without keywords that has this one's key in `map.entry`."""
    given = tuple(map(dtype_or_weak_type, inputs))
    try:
        stored = None if out is None else out.dtype
        loop = _resolve(ufunc, ROUTES[ufunc], given, stored, None, "same_kind")
        if loop is None or (loop.may_give_up and out is not None):
            return None
        for value, dtype in zip(inputs, loop.inputs, strict=True):
            # Keys tell ints apart by their size, but no other numbers.
            if type(value) is int and dtype in dt.INTEGER:
                as_array(value, dtype)
            elif type(value) is complex or (type(value) in _WEAK and dtype == dt.FLOAT16):
                return None
    except (TypeError, ValueError, OverflowError):
        return None
    if ufunc is np.power:  # some exponents are NumPy's
        return None
    return loop.plan_for(inputs, loop.describe(inputs), loop.result)


def dtype_or_weak_type(value: Any) -> Any:
    if type(value) is ndarray or isinstance(value, np.generic | Ref):
        return value.dtype
    return dt.BOOL if type(value) is bool else type(value) if type(value) in _WEAK else None


def _suits(ufunc: np.ufunc, route: Route, loop: _Loop, inputs: Sequence[Any], out: Any) -> bool:
    slow_in_numpy = loop.inputs[0] == dt.FLOAT16
    if np.broadcast(*inputs).size < (COMPUTE_BOUND if slow_in_numpy else route.smallest):
        return False
    if loop.may_give_up and out is not None and any(np.may_share_memory(x, out) for x in inputs):
        return False
    if ufunc is np.power and loop.result in dt.INEXACT and np.size(inputs[1]) == 1:
        return np.asarray(inputs[1]).item() not in EXACT_EXPONENTS and not underflow_matters()
    if route.is_scipys:  # which reports errors by rules of its own, and by default not at all
        actions = sys.modules["scipy.special"].geterr()
        return all(action == "ignore" for kind, action in actions.items() if kind != "memory")
    return not underflow_matters()


def as_array(value: Any, dtype: DType) -> ndarray:
    """A Python number as a 0-d `dtype`. OverflowError where NumPy would warn or raise."""
    if type(value) not in _WEAK:
        return np.asarray(value)
    if dtype in dt.INEXACT and any(
        dt.largest(dt.real_dtype(dtype)) < abs(part) < math.inf for part in (value.real, value.imag)
    ):
        raise OverflowError
    return np.array(value, dtype)


def numpys_layout(operands: list[ndarray], dtype: DType) -> ndarray | None:
    """An output in NumPy's order, where inputs disagree on one and ours might differ."""
    arrays = [x for x in operands if x.ndim > 1]
    same_shape = len({x.shape for x in operands if x.ndim}) == 1
    if all(x.flags.c_contiguous for x in arrays):
        return None
    if same_shape and all(x.flags.f_contiguous for x in arrays):
        return None
    dtypes = [*(x.dtype for x in operands), dtype]
    return np.nditer([*operands, None], ["zerosize_ok"], op_dtypes=dtypes).operands[-1]
