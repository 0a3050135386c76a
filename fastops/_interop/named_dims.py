"""Reductions, scans and row ops along xarray dims that are given by name.

The op runs on the values, with the dims' positions. xarray's own `reduce`, run on a blank, says
which coords and attrs remain under the options in force.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from fastops._core.registry import OPS, OpKind
from fastops._interop.labels import errors_named, values_of
from fastops._ops.results import each_result

_ARRAYS = xr.DataArray, xr.Variable
_Names = Sequence[str]


def along(name: str, arguments: dict[str, Any], key: str) -> Any:
    """`arguments[key]` has the names. The first labelled operand gives the result's labels."""
    names = [arguments[key]] if isinstance(arguments[key], str) else list(arguments[key])
    # Besides the input, only a gradient's second operand has all of the dims.
    leads = (x for x in (next(iter(arguments)), "output") if x in arguments)
    lead = next((x for x in leads if isinstance(arguments[x], (xr.Dataset, *_ARRAYS))), None)
    if lead is None:
        kind = type(next(iter(arguments.values()))).__name__
        raise TypeError(
            f"{name}: only a DataArray, Dataset or Variable has dims by name, got {kind}"
        )
    _check_names(name, names, arguments[lead])
    if OPS[name].kind is OpKind.ROW:
        arguments = _aligned(name, arguments)
    run = _on_dataset if isinstance(arguments[lead], xr.Dataset) else _on_array
    return run(name, arguments, lead, key, names)


def _check_names(name: str, names: _Names, x: Any) -> None:
    members = x.data_vars.values() if isinstance(x, xr.Dataset) else [x]
    dims = tuple(dict.fromkeys(dim for member in members for dim in member.dims))
    for each in names:
        if not isinstance(each, str):
            raise TypeError(f"{name}: give all dims by name or all by position, got {names}")
        if each not in dims:
            raise ValueError(f"{name}: no dim is named {each!r}; the dims are {dims}")
    if len(set(names)) < len(names):
        raise ValueError(f"{name}: {names} names a dim twice")


def _aligned(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    indexed = {key: x for key, x in arguments.items() if isinstance(x, xr.DataArray | xr.Dataset)}
    if len(indexed) < 2:
        return arguments
    with errors_named(name):
        joined = xr.align(*indexed.values(), join=xr.get_options()["arithmetic_join"], copy=False)
    return arguments | dict(zip(indexed, joined, strict=True))


def _on_array(name: str, arguments: dict[str, Any], lead: str, key: str, names: _Names) -> Any:
    op, x = OPS[name], arguments[lead]
    if key == "dim":
        result = _at_positions(name, arguments, x, names)
    else:
        result = _at_the_end(name, arguments, lead, key, names)
    if arguments.get("out") is not None:
        return arguments["out"] if isinstance(result, np.ndarray) else result

    rest = _without(x, names if op.kind in (OpKind.REDUCTION, OpKind.RANKING) else [])
    dims = rest.dims if op.kind is OpKind.REDUCTION and not arguments.get("keepdim") else x.dims
    if "q" in arguments:
        return _by_quantile(name, arguments["q"], rest, dims, result)
    return each_result(lambda values: _labelled(rest, dims, values), result)


def _at_positions(name: str, arguments: dict[str, Any], x: Any, names: _Names) -> Any:
    axes = x.get_axis_num(names)
    is_row_op = OPS[name].kind is OpKind.ROW
    given = {k: _values(name, v, x.dims if is_row_op else (...,)) for k, v in arguments.items()}
    return OPS[name].function(**given | {"dim": axes if axes[1:] else axes[0]})


def _at_the_end(name: str, arguments: dict[str, Any], lead: str, key: str, names: _Names) -> Any:
    """For an op that works on the last dims and takes their shape, which its weights have too."""
    x, out = arguments[lead], arguments.get("out")
    dims = (*(dim for dim in x.dims if dim not in names), *names)
    order = x.get_axis_num(dims)
    given = {k: _values(name, v, dims if k == lead else names) for k, v in arguments.items()}
    given[key] = [x.sizes[dim] for dim in names]
    if isinstance(out, np.ndarray) and out.ndim == x.ndim:
        given["out"] = out.transpose(order)
    return OPS[name].function(**given).transpose(np.argsort(order).tolist())


def _values(name: str, value: Any, dims: Sequence[Any]) -> Any:
    if isinstance(value, _ARRAYS) and value.ndim:
        with errors_named(name):
            value = getattr(value, "variable", value).transpose(*dims)
    return values_of(name, value)


def _without(x: Any, names: _Names) -> Any:
    """The labels that do not lie along these dims, on values that mean nothing."""

    def blank(data: Any, axis: Any = None) -> Any:
        sizes = (0 if math.isnan(n) else n for dim, n in x.sizes.items() if dim not in names)
        return np.broadcast_to(0, tuple(sizes)) if names else data

    return x.reduce(blank, names)


def _labelled(rest: Any, dims: Sequence[Hashable], values: Any) -> Any:
    if isinstance(rest, xr.DataArray):
        return xr.DataArray(values, rest.coords, dims, rest.name, rest.attrs)
    return xr.Variable(dims, values, rest.attrs)


def _by_quantile(name: str, q: Any, rest: Any, dims: Sequence[Hashable], values: Any) -> Any:
    """As in xarray, `q` is the coordinate "quantile", unless it has labels of its own."""
    if not isinstance(q, _ARRAYS):
        fractions = np.array(values_of(name, q), np.float64)
        axes = ["quantile"] * fractions.ndim
        q = xr.DataArray(fractions, {"quantile": (axes, fractions)}, axes)
    if taken := set(q.dims) & set(dims):
        raise ValueError(f"{name}: the result would have the dim {taken.pop()!r} twice")
    if not isinstance(rest, xr.DataArray):
        return _labelled(rest, (*q.dims, *dims), values)
    coords = getattr(q, "coords", {})
    with errors_named(name):
        rest = rest.drop_vars(list(coords), errors="ignore")
        return _labelled(rest, (*q.dims, *dims), values).assign_coords(coords)


def _on_dataset(name: str, arguments: dict[str, Any], lead: str, key: str, names: _Names) -> Any:
    if arguments.get("out") is not None:
        raise TypeError(f"{name}: a Dataset's variables cannot be written to one out")
    dataset, results = arguments[lead], {}
    for label in dataset.data_vars:
        members = {k: _member(name, x, label) for k, x in arguments.items()}
        try:
            results[label] = _on_member(name, members, lead, key, names)
        except (TypeError, ValueError) as error:
            error.args = (f"{error} (in the variable {label!r})",)
            raise

    rest = dataset.drop_vars(list(dataset.data_vars))
    gone = names if OPS[name].kind in (OpKind.REDUCTION, OpKind.RANKING) else []
    rest = rest.reduce(np.sum, [dim for dim in gone if dim in rest.dims])  # of no variables

    computed = {label: x for label, x in results.items() if x is not None}

    def assembled(*members: Any) -> Any:
        new = dict(zip(computed, members, strict=True))
        return rest.assign({k: new[k] if k in new else dataset[k].copy() for k in results})

    return each_result(assembled, *computed.values())


def _member(name: str, x: Any, label: Hashable) -> Any:
    if isinstance(x, xr.Dataset) and label not in x.data_vars:
        raise ValueError(f"{name}: one Dataset lacks the variable {label!r}")
    return x[label] if isinstance(x, xr.Dataset) else x


def _on_member(name: str, arguments: dict[str, Any], lead: str, key: str, names: _Names) -> Any:
    """A dim that the variable lacks counts as one of length 1. None leaves it as it is."""
    x = arguments[lead]
    lacking = [dim for dim in names if dim not in x.dims]
    if not lacking:
        return _on_array(name, arguments, lead, key, names)
    is_bystander = len(lacking) == len(names)
    if is_bystander and OPS[name].kind is not OpKind.REDUCTION:
        return None
    try:
        result = _on_array(name, arguments | {lead: x.expand_dims(lacking)}, lead, key, names)
    except TypeError:  # such as a string, or an integer for `mean`
        if is_bystander:
            return None
        raise
    return each_result(lambda x: x.squeeze([dim for dim in lacking if dim in x.dims]), result)
