"""Recording NumPy's ufuncs, functions and indexing.

A call that is not known here is a step that NumPy runs, and its result's shape counts as data.
"""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._fusion import numpy_kernels, trees
from fastops._fusion.examples import placeholder
from fastops._fusion.recorder import Recorder
from fastops._interop.routes.reducers import REDUCERS, UFUNC_REDUCERS
from fastops._interop.routes.reductions import without_defaults

# These cost nothing on a placeholder, so NumPy describes them itself.
_VIEW_NAMES = (
    "array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip fliplr "
    "flipud hsplit imag matrix_transpose moveaxis real reshape split squeeze swapaxes transpose "
    "unstack vsplit"
)
_VIEWS = frozenset(getattr(np, name) for name in _VIEW_NAMES.split())
_ATTRIBUTES: dict[Any, Any] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: np.size(placeholder(a.shape, a.dtype), axis),
    np.iscomplexobj: lambda x: x.dtype.kind == "c",
    np.isrealobj: lambda x: x.dtype.kind != "c",
}
_KEEPING_SIZES = frozenset(
    {np.argsort, np.cumprod, np.cumsum, np.linalg.norm, np.median, np.roll, np.sinc, np.sort}
)
_TYPED_BY_DATA = frozenset("apply_along_axis eig eigvals poly real_if_close roots".split())
_REDUCING_KEYWORDS = frozenset({"a", "axis", "dtype", "keepdims", "ddof"})
_signature = functools.cache(inspect.signature)


def _has_arrays(tracer: Recorder, tree: Any) -> bool:
    return any(map(tracer.is_array, trees.flatten(tree)[0]))


def _has_one_array(tracer: Recorder, args: Any, kwargs: Any) -> bool:
    """Whether the first argument is the only array. A description cannot read the others."""
    settings, _ = trees.flatten((args[1:], kwargs))
    return not any(tracer.is_array(x) or isinstance(x, np.ndarray) for x in settings)


def _operands(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(x) if isinstance(x, Sequence) else x for x in values]


def _scalar_if_0d(tracer: Recorder, results: Any) -> Any:
    for result in results if type(results) is tuple else [results]:
        if not tracer.examples[result._number].ndim:
            result._returned_as = np.generic
    return results


def _step(tracer: Recorder, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return tracer.record(name, function, args, kwargs, needs_data=True)


def _into(tracer: Recorder, out: Any, result: Any, casting: Any = "same_kind") -> Any:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {result.dtype} to {out.dtype} as {casting!r}")
    return tracer.write(out, result)


def trace_ufunc(
    tracer: Recorder, ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]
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
        varies = {"exponent_varies": True} if tracer.varies(inputs[-1]) else {}
        args, given = (ufunc, *_operands(inputs)), {**keywords, **varies}
        result = tracer.record(name, numpy_kernels.elementwise, args, given, True, may_fuse=True)
        result = _scalar_if_0d(tracer, result)
    into = functools.partial(_into, tracer, casting=keywords.get("casting", "same_kind"))
    return tuple(map(into, outs, result)) if ufunc.nout > 1 else into(outs[0], result)


def _reduce(tracer: Recorder, name: str, args: Any, keywords: dict[str, Any]) -> Any:
    return _scalar_if_0d(
        tracer, tracer.record(name, numpy_kernels.reduced, args, keywords, may_fuse=True)
    )


def _matmul(tracer: Recorder, a: Any, b: Any) -> Any:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        raise ValueError("matmul: a scalar has no dimensions; use * instead")
    *_, dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))
    if dtype not in dt.NUMERIC:
        return _step(tracer, "np.matmul", np.matmul, (a, b), {})
    args = [_as_dtype(tracer, x, dtype, copy=False) for x in (a, b)]
    return _scalar_if_0d(
        tracer, tracer.record("np.matmul", numpy_kernels.matmul, args, {}, takes_out=True)
    )


def _as_dtype(tracer: Recorder, x: Any, dtype: Any, copy: bool = True) -> Any:
    if x.dtype == dtype and not copy:
        return x
    result = tracer.record(
        "astype", numpy_kernels.converted, (x, np.dtype(dtype)), {}, may_fuse=True
    )
    return _scalar_if_0d(tracer, result) if isinstance(x, np.generic) else result


def trace_function(tracer: Recorder, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"np.{function.__name__}"
    if not _has_arrays(tracer, (args, kwargs)):
        args, kwargs = tracer.with_floats_read((args, kwargs))
        return function(*args, **kwargs)
    if function in _ATTRIBUTES:
        return _ATTRIBUTES[function](*args, *kwargs.values())
    if function is np.result_type:
        return function(*(getattr(x, "dtype", x) for x in tracer.with_floats_read(args)))
    if function in _VIEWS and _has_one_array(tracer, args, kwargs) and "copy" not in kwargs:
        view = tracer.record(name, function, args, kwargs)
        return _scalar_if_0d(tracer, view) if isinstance(args[0], np.generic) else view
    out = kwargs.pop("out", None)
    result = _known_function(tracer, name, function, args, kwargs)
    if result is None:
        by_data = function.__name__ in _TYPED_BY_DATA or "scimath" in function.__module__
        tracer.is_reusable &= not by_data
        result = _step(tracer, name, function, args, kwargs)
    if out is not None and out.shape != result.shape:  # only a ufunc broadcasts into it
        raise ValueError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")
    return _into(tracer, out, result)


def _known_function(tracer: Recorder, name: str, function: Any, args: Any, kwargs: Any) -> Any:
    """The traced result, or None where the arguments are not the usual ones."""
    if function in REDUCERS:
        given = without_defaults(_signature(function).bind(*args, **kwargs).arguments)
        if _REDUCING_KEYWORDS.issuperset(given) and tracer.is_array(given["a"]):
            return _reduce(tracer, name, (function, REDUCERS[function], given.pop("a")), given)
    if function in _KEEPING_SIZES and _has_one_array(tracer, args, kwargs) and np.ndim(args[0]) < 6:
        step = tracer.record(name, numpy_kernels.keeping_sizes, (function, *args), kwargs)
        return _scalar_if_0d(tracer, step)
    if function in _HANDLERS:
        try:
            _signature(_HANDLERS[function]).bind(tracer, *args, **kwargs)
        except TypeError:
            return None
        return _HANDLERS[function](tracer, *args, **kwargs)
    return None


def _where(tracer: Recorder, condition: Any, x: Any, y: Any, /) -> Any:
    operands = _operands([condition, x, y])
    return tracer.record("np.where", numpy_kernels.where, operands, {}, True, may_fuse=True)


def _full_like(tracer: Recorder, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    filling = _operands([a, fill_value, np.dtype(a.dtype if dtype is None else dtype)])
    return tracer.record(
        "np.full_like", numpy_kernels.overwritten, filling, {}, True, may_fuse=True
    )


def _round(tracer: Recorder, a: Any, decimals: int = 0) -> Any:
    """By NumPy's own steps."""
    if a.dtype not in (dt.FLOAT32, dt.FLOAT64) or type(decimals) is not int or abs(decimals) > 22:
        return None
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return np.rint(a / scale) * scale
    return np.rint(a * scale) / scale if decimals else np.rint(a)


def _clip(tracer: Recorder, a: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if (
        bounds
        or not tracer.is_array(a)
        or not all(numpy_kernels.holds(a.dtype, x) for x in (low, high))
    ):
        return None
    raised = np.copy(a) if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


def _dot(tracer: Recorder, a: Any, b: Any) -> Any:
    is_matmul = all(1 <= np.ndim(x) <= 2 for x in (a, b))
    return _matmul(tracer, *_operands([a, b])) if is_matmul else None


def _joined(op: str, tracer: Recorder, arrays: Any, axis: int | None = 0) -> Any:
    arrays = list(arrays)
    if axis is None or not all(isinstance(x, np.ndarray) and x.ndim for x in arrays):
        return None
    dtype = np.result_type(*(x.dtype for x in arrays))
    return OPS[op].function([_as_dtype(tracer, x, dtype, copy=False) for x in arrays], axis)


# Each takes the tracer and the usual arguments of its function.
_HANDLERS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.astype: _as_dtype,
    np.copy: lambda tracer, a: _as_dtype(tracer, a, a.dtype),
    np.ravel: lambda tracer, a: np.reshape(a, -1),
    np.round: _round,
    np.around: _round,
    np.clip: _clip,
    np.dot: _dot,
    np.full_like: _full_like,
    np.empty_like: lambda tracer, a, dtype=None: _full_like(tracer, a, 0, dtype),
    np.zeros_like: lambda tracer, a, dtype=None: _full_like(tracer, a, 0, dtype),
    np.ones_like: lambda tracer, a, dtype=None: _full_like(tracer, a, 1, dtype),
    np.concatenate: functools.partial(_joined, "cat"),
    np.stack: functools.partial(_joined, "stack"),
}


def trace_indexing(tracer: Recorder, array: Any, key: Any) -> Any:
    needs_data = not numpy_kernels.is_basic(key)
    return tracer.record("index", operator.getitem, (array, key), {}, needs_data=needs_data)


def trace_assignment(tracer: Recorder, array: Any, key: Any, value: Any) -> None:
    is_mask = isinstance(key, np.ndarray) and key.dtype == bool and key.ndim == array.ndim
    if is_mask and type(value) in (bool, int, float):
        element = np.empty((), array.dtype)
        element[()] = value  # or raise, as for NaN in an integer
        args = key, element[()], array
        result = tracer.record("assign", numpy_kernels.masked, args, {}, may_fuse=True)
    else:
        result = tracer.record("assign", numpy_kernels.assigned, (array, key, value), {})
    tracer.write(array, result)
