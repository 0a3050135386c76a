"""Ops on xarray, pandas and Dask objects. A library is imported only once its object turns up."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core.imports import import_lock, import_module
from fastops._core.registry import DIM_ARGUMENTS, OPS, OpKind
from fastops._dispatch import wrappers
from fastops._interop.labels import values_of
from fastops._plan.dims import has_names
from fastops._plan.operands import container_library


def apply_to(
    name: str, fixed: dict[str, Any], keys: list[str], *operands: Any, out: Any = None
) -> Any:
    """The pointwise op with these operands by position. Pickles by name."""
    if name == "add_n":
        return OPS[name].function(operands, out=out)
    return OPS[name].function(**fixed, **dict(zip(keys, operands, strict=True)), out=out)


def _call(name: str, arguments: dict[str, Any]) -> Any:
    out = arguments.get("out")
    written = next(iter(arguments.values())) if arguments.get("inplace") else out
    for each in written if isinstance(written, list | tuple) else [written]:
        if container_library(each):
            raise TypeError(f"{name}: can only write to an ndarray, got {type(each).__name__}")
    is_pointwise = OPS[name].kind is OpKind.POINTWISE
    if is_pointwise and not (name == "where" and arguments["input"] is None):
        return _pointwise(name, arguments)
    key = next((key for key in DIM_ARGUMENTS if has_names(arguments.get(key))), None)
    if key and OPS[name].takes_dim_names and "xarray" in map(container_library, arguments.values()):
        return import_module("fastops._interop.named_dims").along(name, arguments, key)
    return _other_op(name, arguments)


def _is_array(value: Any) -> bool:
    if isinstance(value, np.generic | type | str):
        return False
    return hasattr(value, "__array__") or isinstance(value, Sequence)


def _pointwise(name: str, arguments: dict[str, Any]) -> Any:
    given = {key: value for key, value in arguments.items() if key != "out"}
    out = wrappers.target(name, given.get("input"), given.pop("inplace", False), arguments["out"])
    if name == "add_n":
        given = {f"xs{index}": term for index, term in enumerate(arguments["xs"])}
    keys = [key for key, value in given.items() if _is_array(value)]
    if name == "prelu" and "weight" in keys and not container_library(given["weight"]):
        keys.remove("weight")  # which goes by channel, and does not broadcast
    operands = [given.pop(key) for key in keys]
    op = functools.partial(apply_to, name, given, keys)

    libraries = [container_library(x) for x in operands]
    if libraries.count("pandas") > 1 and {"xarray", "dask"} & set(libraries):
        operands = import_module("fastops._interop.pandas_labels").aligned(name, operands)
    if "xarray" in libraries:
        with import_lock:
            from fastops._interop import xarray_labels

        if xarray_labels.leads(operands):
            with_number = any(key in given for key in ("input", "other", "exponent"))
            return xarray_labels.pointwise(name, op, operands, out, with_number)
    if "dask" not in libraries:
        with import_lock:
            from fastops._interop import pandas_labels

        return pandas_labels.pointwise(name, op, operands, out)
    if name == "prelu":
        return _other_op(name, arguments)
    with import_lock:
        from fastops._interop import lazy

    return lazy.pointwise(name, op, [values_of(name, x) for x in operands], out)


def _other_op(name: str, arguments: dict[str, Any]) -> Any:
    """Works on the values, whatever their labels."""
    arrays = []

    def unlabelled(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(unlabelled, value))
        arrays.append(values_of(name, value))
        return arrays[-1]

    arguments = {key: x if key == "out" else unlabelled(x) for key, x in arguments.items()}
    if not any(map(container_library, arrays)):
        return OPS[name].function(**arguments)
    with import_lock:
        from fastops._interop import lazy

    return lazy.other_op(name, arguments)


wrappers.containers_handler = _call
