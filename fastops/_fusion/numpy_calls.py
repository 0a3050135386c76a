"""Recording NumPy's ufuncs, functions and indexing.

A call that is not known here is a step that NumPy runs, and its result's shape counts as data.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastops import _dtypes as dt
from fastops._fusion import numpy_kernels as kernels
from fastops._fusion import trees
from fastops._interop.reductions import REDUCERS, UFUNC_REDUCERS
from fastops._registry import OPS

if TYPE_CHECKING:
    from fastops._fusion.tracer import Tracer

# These cost nothing on a placeholder, so NumPy describes them itself.
_VIEW_NAMES = (
    "array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip fliplr "
    "flipud hsplit imag matrix_transpose moveaxis real reshape split squeeze swapaxes transpose "
    "unstack vsplit"
)
_VIEWS = frozenset(getattr(np, name) for name in _VIEW_NAMES.split())
_ATTRIBUTES: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, *axis: a.shape[axis[0]] if axis else a.size,
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
}
_FILLS: dict[Any, int] = {np.empty_like: 0, np.zeros_like: 0, np.ones_like: 1}
_REDUCING_KEYWORDS = frozenset({"a", "axis", "dtype", "keepdims", "ddof"})
_signature = functools.cache(inspect.signature)


def _has_arrays(tracer: Tracer, tree: Any) -> bool:
    return any(map(tracer.is_array, trees.flatten(tree)[0]))


def _operands(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(x) if type(x) in (list, tuple) else x for x in values]


def _scalar_if_0d(tracer: Tracer, results: Any) -> Any:
    for result in results if type(results) is tuple else [results]:
        if not tracer.examples[result._number].ndim:
            result._returned_as = np.generic
    return results


def _step(tracer: Tracer, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return tracer.record(name, function, args, kwargs, needs_data=True)


def _into(tracer: Tracer, out: Any, result: Any, casting: Any = "same_kind") -> Any:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {result.dtype} to {out.dtype} as {casting!r}")
    return tracer.write(out, result)


def trace_ufunc(
    tracer: Tracer, ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]
) -> Any:
    name = f"np.{ufunc.__name__}"
    if not _has_arrays(tracer, (inputs, keywords)):
        inputs, keywords = tracer.with_floats_read((inputs, keywords))
        return getattr(ufunc, method)(*inputs, **keywords)
    outs = keywords.pop("out", (None,) * ufunc.nout)
    if method == "at" or ("where" in keywords and any(x is not None for x in outs)):
        raise tracer.refusal(f"{name} writes to part of an array here; use where()")
    if method == "reduce" and ufunc in UFUNC_REDUCERS and _REDUCING_KEYWORDS.issuperset(keywords):
        args = ufunc.reduce, UFUNC_REDUCERS[ufunc], *inputs
        result = _reduce(tracer, f"{name}.reduce", args, {"axis": 0, **keywords})
    elif method != "__call__":
        result = _step(tracer, f"{name}.{method}", getattr(ufunc, method), inputs, keywords)
    elif ufunc is np.matmul and not keywords:
        result = _matmul(tracer, *_operands(inputs))
    elif ufunc.signature or not {"dtype", "casting"}.issuperset(keywords):
        result = _step(tracer, name, ufunc, inputs, keywords)
    else:
        varies = {"exponent_varies": True} if tracer.is_float(inputs[-1]) else {}
        args, given = (ufunc, *_operands(inputs)), {**keywords, **varies}
        result = tracer.record(name, kernels.elementwise, args, given, True, may_fuse=True)
        result = _scalar_if_0d(tracer, result)
    into = functools.partial(_into, tracer, casting=keywords.get("casting", "same_kind"))
    return tuple(map(into, outs, result)) if ufunc.nout > 1 else into(outs[0], result)


def _reduce(tracer: Tracer, name: str, args: Any, keywords: dict[str, Any]) -> Any:
    return _scalar_if_0d(
        tracer, tracer.record(name, kernels.reduced, args, keywords, may_fuse=True)
    )


def _matmul(tracer: Tracer, a: Any, b: Any) -> Any:
    dtype = np.matmul.resolve_dtypes((np.result_type(_typed(a)), np.result_type(_typed(b)), None))[
        -1
    ]
    if dtype not in dt.NUMERIC:
        return _step(tracer, "np.matmul", np.matmul, (a, b), {})
    args = [_as_dtype(tracer, x, dtype, copy=False) for x in (a, b)]
    return _scalar_if_0d(
        tracer, tracer.record("np.matmul", kernels.matmul, args, {}, takes_out=True)
    )


def _typed(value: Any) -> Any:
    return getattr(value, "dtype", value)


def _as_dtype(tracer: Tracer, x: Any, dtype: Any, copy: bool = True) -> Any:
    if x.dtype == dtype and not copy:
        return x
    result = tracer.record("astype", kernels.converted, (x, np.dtype(dtype)), {}, may_fuse=True)
    return _scalar_if_0d(tracer, result) if isinstance(x, np.generic) else result


def trace_function(tracer: Tracer, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"np.{function.__name__}"
    if not _has_arrays(tracer, (args, kwargs)):
        args, kwargs = tracer.with_floats_read((args, kwargs))
        return function(*args, **kwargs)
    if function in _ATTRIBUTES:
        return _ATTRIBUTES[function](*args, *kwargs.values())
    if function is np.result_type:
        return function(*map(_typed, tracer.with_floats_read(args)))
    if function in _VIEWS and not _has_arrays(tracer, (args[1:], kwargs)) and "copy" not in kwargs:
        return tracer.record(name, function, args, kwargs)
    out = kwargs.pop("out", None)
    result = _known_function(tracer, name, function, args, kwargs)
    result = _step(tracer, name, function, args, kwargs) if result is None else result
    return _into(tracer, out, result)


def _known_function(tracer: Tracer, name: str, function: Any, args: Any, kwargs: Any) -> Any:
    """The traced result, or None where the arguments are not the usual ones."""
    count, named = len(args), kwargs.keys()
    if function in REDUCERS:
        given = dict(_signature(function).bind(*args, **kwargs).arguments)
        if _REDUCING_KEYWORDS.issuperset(given) and tracer.is_array(given["a"]):
            return _reduce(tracer, name, (function, REDUCERS[function], given.pop("a")), given)
    elif function is np.where and count == 3:
        return tracer.record(name, kernels.where, _operands(args), {}, True, may_fuse=True)
    elif function is np.astype and named <= {"copy"}:
        return _as_dtype(tracer, *args, **kwargs)
    elif function is np.copy and count == 1 and not named:
        return _as_dtype(tracer, args[0], args[0].dtype)
    elif function is np.ravel and count == 1 and not named:
        return np.reshape(args[0], -1)
    elif function is np.round and count == 1 and not named and args[0].dtype.kind == "f":
        return np.rint(*args)
    elif function is np.clip and count == 3 and not named and args[0].dtype.kind == "f":
        return _clip(*args)
    elif function is np.dot and count == 2 and all(1 <= np.ndim(x) <= 2 for x in args):
        return _matmul(tracer, *_operands(args))
    elif count == (1 if function in _FILLS else 2 * (function is np.full_like)) and named <= {
        "dtype"
    }:
        dtype = np.dtype(args[0].dtype if kwargs.get("dtype") is None else kwargs["dtype"])
        filling = args[0], _FILLS[function] if function in _FILLS else args[1], dtype
        return tracer.record(name, kernels.overwritten, _operands(filling), {}, True, may_fuse=True)
    elif function in (np.concatenate, np.stack) and count and named <= {"axis"} and count <= 2:
        return _joined(tracer, function, *args, **kwargs)
    return None


def _clip(x: Any, low: Any, high: Any) -> Any:
    x = np.positive(x) if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _joined(tracer: Tracer, function: Any, arrays: Any, axis: int | None = 0) -> Any:
    arrays = list(arrays)
    if axis is None or not all(isinstance(x, np.ndarray) for x in arrays):
        return None
    dtype = np.result_type(*(x.dtype for x in arrays))
    join = OPS["stack" if function is np.stack else "cat"].function
    return join([_as_dtype(tracer, x, dtype, copy=False) for x in arrays], axis)


def _is_basic(key: Any) -> bool:
    leaves, _ = trees.flatten(key)
    parts = key if type(key) is tuple else (key,)
    fixed = all(x is None or x is ... or type(x) is int or type(x) is np.intp for x in leaves)
    return fixed and not any(type(part) in (list, tuple) for part in parts)


def trace_indexing(tracer: Tracer, array: Any, key: Any) -> Any:
    return tracer.record("index", operator.getitem, (array, key), {}, needs_data=not _is_basic(key))


def trace_assignment(tracer: Tracer, array: Any, key: Any, value: Any) -> None:
    is_mask = isinstance(key, np.ndarray) and key.dtype == bool and key.ndim == array.ndim
    if is_mask and isinstance(value, int | float):
        result = np.where(key, np.full_like(array, value), array)
    else:
        result = tracer.record("assign", kernels.assigned, (array, key, value), {})
    tracer.write(array, result)
