"""Ops on xarray, pandas and Dask objects. A library is imported only once its object turns up."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._engine.operands import broadcast, container_library
from fastops._ops import fronts
from fastops._ops.define import PointwiseOp
from fastops._registry import OPS

_ALSO_POINTWISE = ("add_n", "autocast_to_full_precision", "autocast_to_reduced_precision")


def apply_to(name: str, fixed: dict[str, Any], keys: list[str], *operands: Any) -> Any:
    """The op with these operands by position, as the libraries call it. Pickles by name."""
    if name == "add_n":
        return OPS[name].function(operands)
    return OPS[name].function(**fixed, **dict(zip(keys, operands, strict=True)))


def _call(name: str, arguments: dict[str, Any]) -> Any:
    if name == "add_n":
        terms = {f"xs{index}": term for index, term in enumerate(arguments["xs"])}
        arguments = {**terms, "out": arguments["out"]}
    libraries = {container_library(value) for value in arguments.values()}
    out = arguments.get("out")
    if container_library(out) or arguments.get("inplace"):
        kind = type(out if container_library(out) else next(iter(arguments.values()))).__name__
        raise TypeError(f"{name}: can only write to an ndarray, got {kind}")
    is_pointwise = isinstance(OPS[name].function, PointwiseOp) or name in _ALSO_POINTWISE
    is_pointwise &= out is None and not (name == "where" and arguments["input"] is None)

    # Lists and tuples are arrays to a pointwise op, but dims and shapes to the others.
    array_types = (np.ndarray, list, tuple) if is_pointwise else np.ndarray
    keys = [k for k, x in arguments.items() if container_library(x) or isinstance(x, array_types)]
    if name == "prelu" and "weight" in keys and not container_library(arguments["weight"]):
        keys.remove("weight")  # which goes by channel, and does not broadcast
    operands = [arguments[key] for key in keys]
    op = functools.partial(
        apply_to, name, {k: x for k, x in arguments.items() if k not in keys}, keys
    )

    if "xarray" in libraries:
        import xarray

        if is_pointwise:
            return xarray.apply_ufunc(op, *operands, dask="allowed", join="inner")
        if any(isinstance(x, xarray.Dataset) for x in operands):
            raise TypeError(f"{name}: only pointwise ops take a Dataset")
        return op(*(x.data if container_library(x) == "xarray" else x for x in operands))
    if "dask" in libraries:
        from fastops._interop import lazy

        if is_pointwise and name != "prelu":
            return lazy.pointwise(name, op, operands)
        return lazy.other_op(name, arguments)
    if is_pointwise:
        return _on_pandas(name, op, operands)
    return op(*(_values(name, x) for x in operands))


def _values(name: str, operand: Any) -> Any:
    if not container_library(operand):
        return operand
    for dtype in operand.dtypes if operand.ndim == 2 else [operand.dtype]:
        if not isinstance(dtype, np.dtype):  # nullable, categorical and the like
            raise TypeError(f"{name}: unsupported pandas dtype {dtype}; convert it with astype")
    return np.asarray(operand)


def _on_pandas(name: str, op: Callable[..., Any], operands: list[Any]) -> Any:
    """Labels align as in pandas' arithmetic: an outer join, with a Series along the columns."""
    import pandas as pd

    def joined(indexes: list[Any]) -> Any:
        return functools.reduce(lambda a, b: a if a.equals(b) else a.union(b), indexes)

    frames = [x for x in operands if isinstance(x, pd.DataFrame)]
    series = [x for x in operands if isinstance(x, pd.Series)]
    named = series or [x for x in operands if isinstance(x, pd.Index)]
    label = named[0].name if named and all(x.name == named[0].name for x in named) else None
    if not (frames or series):
        result = op(*(_values(name, x) for x in operands))
        return pd.Index(result, name=label) if named else result

    last = joined([x.columns for x in frames] + [x.index for x in series])
    axes = [joined([x.index for x in frames]), last] if frames else [last]

    def aligned(x: Any) -> Any:
        labelled = isinstance(x, pd.DataFrame | pd.Series)
        for axis, labels in enumerate(axes[-x.ndim :] if labelled else ()):
            if not x.axes[axis].equals(labels):
                x = x.reindex(labels) if x.ndim == 1 else x.reindex(labels, axis=axis)
        return x

    operands, shape = [aligned(x) for x in operands], tuple(map(len, axes))
    if (widened := broadcast(name, [np.shape(x) for x in operands])) != shape:
        raise ValueError(f"{name}: the result has shape {widened}, but the labels have {shape}")
    if not frames:
        return pd.Series(op(*(_values(name, x) for x in operands)), last, name=label, copy=False)
    if all(len(set(x.dtypes)) <= 1 for x in operands if isinstance(x, pd.DataFrame)):
        return pd.DataFrame(op(*(_values(name, x) for x in operands)), *axes, copy=False)

    def column(x: Any, position: int) -> Any:
        if isinstance(x, pd.DataFrame):
            return _values(name, x.iloc[:, position])
        x = _values(name, x)
        return np.broadcast_to(x, shape)[:, position] if np.ndim(x) else x

    # Each column keeps to its own dtype.
    columns = {at: op(*(column(x, at) for x in operands)) for at in range(len(last))}
    return pd.DataFrame(columns, axes[0]).set_axis(last, axis=1)


fronts.containers_handler = _call
