"""What NumPy's ufuncs, functions and indexing give.

NumPy itself finds the dtypes and the errors, on placeholders or on arrays of a few elements.
"""

import functools
import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import trees
from fastops._inference import errors, op_calls
from fastops._inference.placeholders import is_placeholder, placeholder
from fastops._plan import dims, operands


def _functions(names: str) -> frozenset[Any]:
    return frozenset(getattr(np, name) for name in names.split())


VIEWS = _functions(
    "array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal expand_dims flip fliplr "
    "flipud hsplit imag matrix_transpose moveaxis real reshape split squeeze swapaxes transpose "
    "unstack vsplit"
)
_REDUCTIONS = _functions(
    "all amax amin any argmax argmin max mean min nanargmax nanargmin nanmax nanmean nanmin "
    "nanstd nansum nanvar prod std sum var"
)
_KEEPING_SIZES = _functions("argsort cumprod cumsum median roll sinc sort") | {np.linalg.norm}
_signature = functools.cache(inspect.signature)


def ufunc_call(ufunc: np.ufunc, method: str, inputs: Any, keywords: dict[str, Any]) -> Any:
    name = f"np.{ufunc.__name__}"
    outs = keywords.pop("out", (None,) * ufunc.nout)
    if method != "__call__":
        name, settings = f"{name}.{method}", {"axis": 0, **keywords}
        result = _reduced(ufunc.reduce, inputs[0], settings) if method == "reduce" else None
    elif ufunc is np.matmul and not keywords:
        result = _matmul(*inputs)
    elif not ufunc.signature and keywords.keys() <= {"dtype", "casting"}:
        result = _elementwise(ufunc, *inputs, **keywords)
    else:
        result = None
    if result is None:
        raise errors.unknown(name)
    into = functools.partial(_into, casting=keywords.get("casting", "same_kind"))
    return tuple(map(into, outs, result)) if ufunc.nout > 1 else into(outs[0], result)


def function_call(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name, out = f"np.{function.__name__}", kwargs.pop("out", None)
    result = _by_rule(function, args, kwargs)
    if result is None:
        raise errors.unknown(name)
    if out is not None and out.shape != result.shape:  # only a ufunc broadcasts into it
        raise ValueError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")
    return _into(out, result)


def indexed(array: np.ndarray, key: Any) -> Any:
    if not _is_basic(key):
        raise errors.unknown("index")
    return array[key]


def check_assignment(array: np.ndarray, key: Any, value: Any) -> None:
    is_mask = isinstance(key, np.ndarray) and key.dtype == bool and key.ndim == array.ndim
    if is_mask and type(value) in (bool, int, float):
        np.empty((), array.dtype)[()] = value  # raises for such as NaN in an integer
        if key.shape != array.shape:
            raise IndexError(f"a mask of shape {key.shape} cannot index an array of {array.shape}")
    elif _is_basic(key) and len(shape := np.shape(_operand(value))) <= array[key].ndim:
        np.broadcast_to(placeholder(shape, array.dtype), array[key].shape)


def _is_basic(key: Any) -> bool:
    """Whether indexing by this key gives a view."""
    parts = key if type(key) is tuple else (key,)
    fixed = all(x is None or x is ... or type(x) in (int, np.intp) for x in trees.leaves(key))
    return fixed and not any(type(part) in (list, tuple) for part in parts)


def _by_rule(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """None, here and from each rule, for a call that is not known."""
    if function in _RULES:
        try:
            _signature(_RULES[function]).bind(*args, **kwargs)
        except TypeError:
            return None
        return _RULES[function](*args, **kwargs)
    if function in _REDUCTIONS:
        given = _signature(function).bind(*args, **kwargs).arguments
        return _reduced(function, given.pop("a"), given)
    if any(isinstance(x, np.ndarray) for x in trees.leaves((args[1:], kwargs))):
        return None  # the rest would read such an array's values
    if function in VIEWS and "copy" not in kwargs:
        return function(*args, **kwargs)
    return _keeping_sizes(function, *args, **kwargs) if function in _KEEPING_SIZES else None


def _operand(value: Any) -> Any:
    if not isinstance(value, Sequence):
        return value
    if any(map(is_placeholder, trees.leaves(value))):
        errors.needs_values()
    return np.asarray(value)


def _result(shape: tuple[int, ...], sample: Any) -> Any:
    """With the sample's dtype, and a scalar if it has no axes."""
    return placeholder(shape, np.asarray(sample).dtype)[()]


def _into(out: Any, result: Any, casting: Any = "same_kind") -> Any:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"cannot cast the result from {result.dtype} to {out.dtype} as {casting!r}")
    _check_fit(result.shape, out.shape)
    return out


def _check_fit(shape: tuple[int, ...], target: tuple[int, ...]) -> None:
    if operands.broadcast("copy", [target, shape]) != target:
        raise ValueError(f"cannot write shape {shape} to an array of {target}")


def _elementwise(function: Any, *inputs: Any, **settings: Any) -> Any:
    inputs = tuple(map(_operand, inputs))
    emptied = [np.empty(0, x.dtype) if isinstance(x, np.ndarray) else x for x in inputs]
    with np.errstate(all="ignore"):
        samples = function(*emptied, **settings)
    shape = operands.broadcast(function.__name__, [np.shape(x) for x in inputs])
    return trees.mapped(functools.partial(_result, shape), samples)


def _reduced(function: Any, a: Any, settings: dict[str, Any]) -> Any:
    unset = np._NoValue
    given = {name for name, x in settings.items() if x is not unset}
    if settings.get("where") is True:
        given.remove("where")
    if not (isinstance(a, np.ndarray) and given <= {"axis", "dtype", "keepdims", "ddof"}):
        return None
    settings = {name: settings[name] for name in given}
    if any(map(is_placeholder, trees.leaves(settings))):
        raise errors.shaped_by_data(f"np.{function.__name__}")
    with warnings.catch_warnings(action="ignore"):
        sample = function(np.ones([min(n, 1) for n in a.shape], a.dtype), **settings)
    axis, keeps = settings.get("axis"), settings.get("keepdims")
    is_none = type(axis) is tuple and not axis
    axes = () if is_none else dims.many_dims(function.__name__, axis, a.ndim)
    shape = (1 if k in axes else n for k, n in enumerate(a.shape) if keeps or k not in axes)
    return _result(tuple(shape), sample)


def _keeping_sizes(function: Any, a: np.ndarray, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that keeps, drops or flattens axes: a small array shows which it does."""
    if a.ndim > 5:
        return None
    small = tuple(n if n < 2 else 2 + axis for axis, n in enumerate(a.shape))
    sizes = {1: 1, math.prod(small): a.size, **dict(zip(small, a.shape, strict=True))}
    with warnings.catch_warnings(action="ignore"):
        sample = function(np.ones(small, a.dtype), *args, **kwargs)
    return _result(tuple(sizes[n] for n in np.shape(sample)), sample)


def _matmul(a: Any, b: Any) -> Any:
    a, b = _operand(a), _operand(b)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        raise ValueError("matmul: a scalar has no dimensions; use * instead")
    *_, dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))
    shapes = (placeholder(x.shape, np.dtype("i1")) for x in (a, b))  # the op takes no bools
    return placeholder(op_calls.by_meta("matmul", *shapes).shape, dtype)[()]


def _dot(a: Any, b: Any) -> Any:
    a, b = _operand(a), _operand(b)
    return _matmul(a, b) if {np.ndim(a), np.ndim(b)} <= {1, 2} else None


def _joined(op: str, arrays: Any, axis: int | None = 0) -> Any:
    if axis is None or not all(isinstance(x, np.ndarray) and x.ndim for x in arrays):
        return None
    dtype = np.result_type(*(x.dtype for x in arrays))
    return op_calls.describe(
        op, {"tensors": [placeholder(x.shape, dtype) for x in arrays], "dim": axis}
    )


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return _elementwise(np.clip, a, a_min if min is None else min, a_max if max is None else max)


def _like(a: np.ndarray, dtype: Any = None) -> np.ndarray:
    return placeholder(a.shape, a.dtype if dtype is None else np.dtype(dtype))


def _full_like(a: np.ndarray, fill_value: Any, dtype: Any = None) -> np.ndarray:
    result = _like(a, dtype)
    _check_fit(np.shape(_operand(fill_value)), a.shape)
    if type(fill_value) is int:
        np.array(fill_value, result.dtype)  # raises if it is out of bounds
    return result


# Each takes the usual arguments of its function.
_RULES: dict[Any, Callable[..., Any]] = {
    np.astype: lambda x, dtype, copy=True: _like(x, np.dtype(dtype)),
    np.clip: _clip,
    np.concatenate: functools.partial(_joined, "cat"),
    np.copy: lambda a: _like(a),
    np.dot: _dot,
    np.full_like: _full_like,
    np.ravel: lambda a: a.reshape(-1),
    np.stack: functools.partial(_joined, "stack"),
    np.where: lambda condition, x, y, /: _like(_elementwise(np.where, condition, x, y)),
    **dict.fromkeys(_functions("empty_like ones_like zeros_like"), _like),
    **dict.fromkeys(
        _functions("around round"),
        lambda a, decimals=0: _elementwise(np.round, a, decimals=decimals),
    ),
}
