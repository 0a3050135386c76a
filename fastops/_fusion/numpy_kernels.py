"""NumPy's calls as functions that can be described, and then show which kernel stands for them.

Where none does, they are run for real as a step, and NumPy does the work. NumPy itself gives the
dtypes and the errors, on arrays of one element or none.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._fusion import trees
from fastops._interop.reductions import Reducer
from fastops._interop.routes import EXACT_EXPONENTS, Route, route_of
from fastops._interop.ufunc_calls import dtype_or_weak_type, loop_dtypes, typed_kernel
from fastops._interop.ufunc_formulas import plain_formula
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.pointwise import power
from fastops._plan import dims, operands
from fastops._plan.describing import describing, placeholder
from fastops._simd.lang.flow import select

_POWER_SHORTCUTS = (*EXACT_EXPONENTS, 3, 4)


def as_plain(name: str, array: Any) -> np.ndarray:
    if isinstance(array, np.matrix):
        raise TypeError(f"{name}: np.matrix is not supported; its operators mean other things")
    return operands.as_array(name, array)


def _emptied(values: Sequence[Any]) -> list[Any]:
    return [np.empty(0, x.dtype) if isinstance(x, np.ndarray) else x for x in values]


def _shape(name: str, values: Sequence[Any]) -> tuple[int, ...]:
    return operands.broadcast(name, [np.shape(x) for x in values])


def holds(dtype: DType, value: Any) -> bool:
    """False for a Python int that is out of an integer dtype's range."""
    if type(value) is not int or dtype.kind not in "iu":
        return True
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def elementwise(
    ufunc: np.ufunc, *inputs: Any, exponent_varies: bool = False, **keywords: Any
) -> Any:
    if not describing():
        return ufunc(*inputs, **keywords)
    with np.errstate(all="ignore"):
        results = ufunc(*_emptied(inputs), **keywords)
    name, route = ufunc.__name__, route_of(ufunc)
    shape = _shape(name, inputs)
    if ufunc.nout > 1:
        return tuple(placeholder(shape, result.dtype) for result in results)
    given = tuple(map(dtype_or_weak_type, inputs))
    if route and all(x is not None for x in given):  # to NumPy, None equals float64
        dtypes = loop_dtypes(ufunc, given, None, keywords.get("dtype"), "unsafe")
        formula = _formula(ufunc, route, dtypes, inputs, exponent_varies)
        if formula and all(map(holds, dtypes, inputs)):
            return typed_kernel(name, formula, dtypes).run(*inputs)
    return placeholder(shape, results.dtype)


def _formula(
    ufunc: np.ufunc, route: Route, dtypes: Sequence[DType], inputs: Any, exponent_varies: bool
) -> Callable[..., Any] | None:
    if any(x not in route.takes or dt.is_bfloat16(x) for x in dtypes[:-1]):
        return None
    if ufunc is np.power:
        exponent = inputs[1]
        if dtypes[-1] in dt.INTEGER and (isinstance(exponent, np.ndarray) or exponent < 0):
            return None  # NumPy may have to raise
        if exponent_varies or (isinstance(exponent, np.ndarray) and not exponent.ndim):
            return power.by_value(_POWER_SHORTCUTS)
        if not isinstance(exponent, np.ndarray) and exponent in _POWER_SHORTCUTS:
            return power.SHORTCUTS[exponent].formula
    return plain_formula(route, dt.canonical("", dtypes[-1]))


def where(condition: Any, x: Any, y: Any) -> Any:
    if not describing():
        return np.where(condition, x, y)
    with np.errstate(all="ignore"):
        dtype = np.where(*_emptied([condition, x, y])).dtype
    if holds(dtype, x) and holds(dtype, y):
        return typed_kernel("where", select, (dt.BOOL, dtype, dtype, dtype)).run(condition, x, y)
    return placeholder(_shape("where", [condition, x, y]), dtype)


def masked(mask: np.ndarray, element: np.generic, target: np.ndarray) -> np.ndarray:
    """A copy of `target` after `target[mask] = element`."""
    if mask.shape != target.shape:
        raise IndexError(f"a mask of shape {mask.shape} cannot index an array of {target.shape}")
    return where(mask, element, target)


def _first(x: Any, *_: Any) -> Any:
    return x


def _second(_: Any, x: Any) -> Any:
    return x


def converted(x: np.ndarray, dtype: DType) -> np.ndarray:
    if not describing():
        return x.astype(dtype)
    if not dtype.isnative:
        return placeholder(x.shape, dtype)
    return typed_kernel("astype", _first, (x.dtype, dtype)).run(x)


def overwritten(target: np.ndarray, value: Any, dtype: DType | None = None) -> np.ndarray:
    """A new array like `target`, filled with `value`."""
    dtype = target.dtype if dtype is None else dtype
    if _shape("copy", [target, value]) != target.shape:
        raise ValueError(f"cannot write shape {np.shape(value)} to an array of {target.shape}")
    if not holds(dtype, value):
        raise OverflowError(f"Python integer {value} out of bounds for {dtype}")
    return typed_kernel("copy", _second, (target.dtype, dtype, dtype)).run(target, value)


def is_basic(key: Any) -> bool:
    """Whether indexing by this key gives a view."""
    leaves, _ = trees.flatten(key)
    parts = key if type(key) is tuple else (key,)
    fixed = all(x is None or x is ... or type(x) is int or type(x) is np.intp for x in leaves)
    return fixed and not any(type(part) in (list, tuple) for part in parts)


def assigned(target: np.ndarray, key: Any, value: Any) -> np.ndarray:
    """A copy of `target` after `target[key] = value`."""
    if describing():
        if is_basic(key) and np.ndim(value) <= np.ndim(part := target[key]):
            np.broadcast_to(value, np.shape(part))
        return placeholder(target.shape, target.dtype)
    result = target.copy("K")
    result[key] = value
    return result


@functools.cache
def _reduction(reducer: Reducer, element: DType, result: DType) -> Reduction:
    results = (None, result) if reducer.gives_index else (result,)
    needs_elements = not reducer.power and element != dt.BOOL
    return Reduction(
        "reduce", reducer.fold, lambda *_: Dtypes((element,), results), None, needs_elements
    )


def reduced(function: Any, reducer: Reducer, a: np.ndarray, **keywords: Any) -> Any:
    """`keywords` may have `axis`, `dtype`, `keepdims` and `ddof`."""
    if not describing():
        return function(a, **keywords)
    with warnings.catch_warnings(action="ignore"):
        sample = np.asarray(function(np.ones([min(n, 1) for n in a.shape], a.dtype), **keywords))
    axis, keeps = keywords.get("axis"), bool(keywords.get("keepdims"))
    axes = (
        () if type(axis) is tuple and not axis else dims.many_dims(function.__name__, axis, a.ndim)
    )
    element = a.dtype if reducer.gives_index else sample.dtype
    is_ours = a.dtype in reducer.takes and element in reducer.takes and reducer.nan_becomes is None
    is_ours &= keywords.get("dtype") is None or element in dt.FLOATING
    ddof = keywords.get("ddof", 0)
    if reducer.if_nan and ddof > 1:  # for too few values, NumPy has NaN where our fold has inf
        is_ours = False
    if is_ours and axes and a.size:
        kernel = _reduction(reducer, element, sample.dtype)
        return kernel.run(a, axes, keeps, settings=(float(ddof),))
    kept = (1 if k in axes else n for k, n in enumerate(a.shape) if keeps or k not in axes)
    return placeholder(tuple(kept), sample.dtype)


def keeping_sizes(function: Any, a: np.ndarray, *args: Any, **kwargs: Any) -> Any:
    """For a function that keeps, drops or flattens axes: a small array shows which it does."""
    if not describing():
        return function(a, *args, **kwargs)
    small = tuple(n if n < 2 else 2 + axis for axis, n in enumerate(a.shape))
    sizes = {1: 1, math.prod(small): a.size, **dict(zip(small, a.shape, strict=True))}
    with warnings.catch_warnings(action="ignore"):
        sample = np.asarray(function(np.ones(small, a.dtype), *args, **kwargs))
    return placeholder(tuple(sizes[n] for n in sample.shape), sample.dtype)


def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """On our threads, since a BLAS's own would spin against the next kernel."""
    return OPS["matmul"].function(a, b, out=out)
