"""NumPy's calls as functions with a meta, whose step shows which kernel stands for them.

Where none does, they are run for real, and NumPy does the work. NumPy itself gives the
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
from fastops._fusion.examples import placeholder
from fastops._interop.routes.reducers import Reducer
from fastops._interop.ufunc_calls import dtype_or_weak_type, loop_dtypes, typed_kernel
from fastops._interop.ufunc_formulas import plain_formula
from fastops._interop.ufunc_routes import EXACT_EXPONENTS, Route, route_of
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.pointwise import power
from fastops._plan import dims, operands
from fastops._plan.refs import Ref, as_ref, new
from fastops._simd.lang.flow import select

_POWER_SHORTCUTS = (*EXACT_EXPONENTS, 3, 4)


def as_plain(name: str, array: Any) -> np.ndarray:
    if isinstance(array, np.matrix):
        raise TypeError(f"{name}: np.matrix is not supported; its operators mean other things")
    return operands.as_array(name, array)


def _meta_of(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """For a meta: give `function`, with that as its `meta`."""

    def attach(meta: Callable[..., Any]) -> Any:
        wrapper: Any = functools.partial(function)
        wrapper.meta = meta
        return wrapper

    return attach


def _own_meta(function: Any) -> Any:
    """For a function of ops and kernels, which take `Ref`s as they take arrays."""
    function.meta = function
    return function


def _emptied(values: Sequence[Any]) -> list[Any]:
    return [np.empty(0, x.dtype) if isinstance(x, np.ndarray | Ref) else x for x in values]


def _shape(name: str, values: Sequence[Any]) -> tuple[int, ...]:
    return operands.broadcast(name, [np.shape(x) for x in values])


def holds(dtype: DType, value: Any) -> bool:
    """False for a Python int that is out of an integer dtype's range."""
    if type(value) is not int or dtype.kind not in "iu":
        return True
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


@_meta_of(lambda ufunc, *inputs, exponent_varies=False, **keywords: ufunc(*inputs, **keywords))
def elementwise(
    ufunc: np.ufunc, *inputs: Any, exponent_varies: bool = False, **keywords: Any
) -> Any:
    with np.errstate(all="ignore"):
        results = ufunc(*_emptied(inputs), **keywords)
    name, route = ufunc.__name__, route_of(ufunc)
    shape = _shape(name, inputs)
    if ufunc.nout > 1:
        return tuple(new(shape, result.dtype) for result in results)
    given = tuple(map(dtype_or_weak_type, inputs))
    if route and all(x is not None for x in given):  # to NumPy, None equals float64
        dtypes = loop_dtypes(ufunc, given, None, keywords.get("dtype"), "unsafe")
        formula = _formula(ufunc, route, dtypes, inputs, exponent_varies)
        if formula and all(map(holds, dtypes, inputs)):
            return typed_kernel(name, formula, dtypes).run(*inputs)
    return new(shape, results.dtype)


def _formula(
    ufunc: np.ufunc, route: Route, dtypes: Sequence[DType], inputs: Any, exponent_varies: bool
) -> Callable[..., Any] | None:
    if any(x not in route.takes or dt.is_bfloat16(x) for x in dtypes[:-1]):
        return None
    if ufunc is np.power:
        exponent = inputs[1]
        if dtypes[-1] in dt.INTEGER and (isinstance(exponent, np.ndarray | Ref) or exponent < 0):
            return None  # NumPy may have to raise
        if exponent_varies or (isinstance(exponent, np.ndarray | Ref) and not exponent.ndim):
            return power.by_value(_POWER_SHORTCUTS)
        if not isinstance(exponent, np.ndarray | Ref) and exponent in _POWER_SHORTCUTS:
            return power.SHORTCUTS[exponent].formula
    return plain_formula(route, dt.canonical("", dtypes[-1]))


@_meta_of(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    with np.errstate(all="ignore"):
        dtype = np.where(*_emptied([condition, x, y])).dtype
    if holds(dtype, x) and holds(dtype, y):
        return typed_kernel("where", select, (dt.BOOL, dtype, dtype, dtype)).run(condition, x, y)
    return new(_shape("where", [condition, x, y]), dtype)


@_meta_of(np.where)
def masked(mask: Ref, element: np.generic, target: Ref) -> Ref:
    """A copy of `target` after `target[mask] = element`."""
    if mask.shape != target.shape:
        raise IndexError(f"a mask of shape {mask.shape} cannot index an array of {target.shape}")
    return where.meta(mask, element, target)


def _first(x: Any, *_: Any) -> Any:
    return x


def _second(_: Any, x: Any) -> Any:
    return x


@_meta_of(lambda x, dtype: x.astype(dtype))
def converted(x: Ref, dtype: DType) -> Ref:
    if not dtype.isnative:
        return new(x.shape, dtype)
    return typed_kernel("astype", _first, (x.dtype, dtype)).run(x)


@_own_meta
def overwritten(target: Any, value: Any, dtype: DType | None = None) -> Any:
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


def _assign(target: np.ndarray, key: Any, value: Any) -> np.ndarray:
    result = target.copy("K")
    result[key] = value
    return result


@_meta_of(_assign)
def assigned(target: Ref, key: Any, value: Any) -> Ref:
    """A copy of `target` after `target[key] = value`."""
    if is_basic(key) and np.ndim(value) <= np.ndim(
        part := placeholder(target.shape, target.dtype)[key]
    ):
        np.broadcast_to(placeholder(np.shape(value), target.dtype), np.shape(part))
    return new(target.shape, target.dtype)


@functools.cache
def _reduction(reducer: Reducer, element: DType, result: DType) -> Reduction:
    results = (None, result) if reducer.gives_index else (result,)
    needs_elements = not reducer.power and element != dt.BOOL
    return Reduction(
        "reduce", reducer.fold, lambda *_: Dtypes((element,), results), None, needs_elements
    )


@_meta_of(lambda function, reducer, a, **keywords: function(a, **keywords))
def reduced(function: Any, reducer: Reducer, a: Ref, **keywords: Any) -> Any:
    """`keywords` may have `axis`, `dtype`, `keepdims` and `ddof`."""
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
        return kernel(as_ref(a), axes, keeps, settings=(float(ddof),))
    kept = (1 if k in axes else n for k, n in enumerate(a.shape) if keeps or k not in axes)
    return new(tuple(kept), sample.dtype)


@_meta_of(lambda function, *args, **kwargs: function(*args, **kwargs))
def keeping_sizes(function: Any, a: Ref, *args: Any, **kwargs: Any) -> Any:
    """For a function that keeps, drops or flattens axes: a small array shows which it does."""
    small = tuple(n if n < 2 else 2 + axis for axis, n in enumerate(a.shape))
    sizes = {1: 1, math.prod(small): a.size, **dict(zip(small, a.shape, strict=True))}
    with warnings.catch_warnings(action="ignore"):
        sample = np.asarray(function(np.ones(small, a.dtype), *args, **kwargs))
    return new(tuple(sizes[n] for n in sample.shape), sample.dtype)


@_own_meta
def matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """On our threads, since a BLAS's own would spin against the next kernel."""
    return OPS["matmul"].function(a, b, out=out)
