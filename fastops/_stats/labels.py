"""Statistics of xarray and pandas objects: the first array's labels go on the result."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from fastops._core.imports import import_module
from fastops._interop.labels import errors_named, values_of
from fastops._plan.operands import container_library
from fastops._stats.checks import many_axes
from fastops._stats.containers import Axes, Call

_Run = Callable[[Call, list[Any]], Any]
_AxesOf = Callable[[Call, int], Axes]
_SECOND_SERIES = ("b", "a2")  # the arguments that broadcast against the first


def labelled(call: Call, given: list[Any], run: _Run, axes_of: _AxesOf) -> Any:
    first, name = given[0], call.name
    library = container_library(first)
    if library == "xarray" and hasattr(first, "data_vars"):
        return _of_dataset(call, given, run, axes_of)
    values = [values_of(name, x) for x in given]
    if library == "xarray":
        call = _with_numbered_axes(call, first.dims)
        values[1:] = _other_values(call, first, given, _by_dims)
        result = run(call, values)
        return _as_xarray(call, first, result, axes_of(call, first.ndim))
    if library == "pandas" and hasattr(first, "axes"):
        call = _with_numbered_axes(call, ("index", "columns")[: first.ndim])
        values[1:] = _other_values(call, first, given, _by_index)
        result = run(call, values)
        return _as_pandas(call, first, result, axes_of(call, first.ndim))
    return run(call, values)


def _listed(axis: Any) -> Sequence[Any]:
    return axis if isinstance(axis, list | tuple) else [axis]


def _with_numbered_axes(call: Call, dims: Sequence[Hashable]) -> Call:
    def number(axis: Any) -> Any:
        if isinstance(axis, str) and axis not in dims:
            raise ValueError(f"{call.name}: axis {axis!r} is none of {tuple(dims)}")
        return dims.index(axis) if isinstance(axis, str) else axis

    if "axis" not in call.settings:
        return call
    axis = call.settings["axis"]
    axis = tuple(map(number, axis)) if isinstance(axis, list | tuple) else number(axis)
    return dataclasses.replace(call, settings={**call.settings, "axis": axis})


def _of_dataset(call: Call, given: list[Any], run: _Run, axes_of: _AxesOf) -> Any:
    """Variables that have none of the dims stay as they are."""
    first, dims = given[0], _listed(call.settings.get("axis"))
    if not all(isinstance(dim, str) for dim in dims):
        raise TypeError(f"{call.name}: a Dataset needs an axis, given by the name of its dim")
    _with_numbered_axes(call, tuple(first.dims))
    results = dict(first.data_vars)
    for key, variable in first.data_vars.items():
        if own := tuple(dim for dim in dims if dim in variable.dims):
            settings = {**call.settings, "axis": own if dims[1:] else own[0]}
            members = [x[key] if hasattr(x, "data_vars") else x for x in given]
            results[key] = labelled(
                dataclasses.replace(call, settings=settings), members, run, axes_of
            )
    result = type(first)(results, attrs=first.attrs)
    unused = [key for key in first.coords if key not in result.variables]
    return result.assign_coords(
        {key: first[key].variable for key in unused if not set(first[key].dims) & set(dims)}
    )


def _other_values(
    call: Call, first: Any, given: list[Any], lined_up: Callable[..., Any]
) -> list[Any]:
    """The values of the arrays after the first, each laid out as its argument needs."""
    values = []
    for key, other in zip(call.keys[1:], given[1:], strict=True):
        value = values_of(call.name, other)
        if key in _SECOND_SERIES and np.ndim(value) > first.ndim:
            raise ValueError(
                f"{call.name}: {key} has more axes than {call.keys[0]}, whose labels the result "
                "takes; swap them"
            )
        same_library = container_library(other) == container_library(first)
        values.append(lined_up(call, first, key, other) if same_library else value)
    return values


def _along(call: Call, ndim: int) -> list[int]:
    """The axes that the statistic runs along. Matrices have no `axis`, but observations."""
    if "axis" not in call.settings:
        return list(range(ndim))[-2:-1]
    return list(many_axes(call.name, call.settings["axis"], ndim))


def _by_dims(call: Call, first: Any, key: str, other: Any) -> Any:
    """The values of a further DataArray, matched by its dims. Its labels must be the same."""
    if not set(other.dims) <= set(first.dims):
        raise ValueError(f"{call.name}: dims {other.dims} are not among {first.dims}")
    if hasattr(first, "coords") and hasattr(other, "coords"):
        with errors_named(call.name):
            import_module("xarray").align(first, other, join="exact", copy=False)
    along = tuple(first.dims[at] for at in _along(call, first.ndim))
    if key not in _SECOND_SERIES and set(other.dims) == set(along):
        return values_of(call.name, other.transpose(*along))
    if key == "labels":
        raise ValueError(f"{call.name}: labels need the dims of axis, {along}, got {other.dims}")
    dims = first.dims if "axis" in call.settings else first.dims[:-1]
    if not set(other.dims) <= set(dims):
        raise ValueError(f"{call.name}: {key} cannot vary along the variables, {first.dims[-1]!r}")
    values = values_of(call.name, other.transpose(*(dim for dim in dims if dim in other.dims)))
    return values[tuple(slice(None) if dim in other.dims else None for dim in dims)]


def _by_index(call: Call, first: Any, key: str, other: Any) -> Any:
    """The values of a further pandas object. Beside a DataFrame, a Series lies along `axis`."""
    values = values_of(call.name, other)
    if not hasattr(other, "axes"):
        return values
    along = _along(call, first.ndim)
    axes = [first.axes[at] for at in along] if other.ndim < first.ndim else first.axes
    if len(axes) != other.ndim:  # the statistic tells which shape it needs
        return values
    if not all(a.equals(b) for a, b in zip(axes, other.axes, strict=True)):
        raise ValueError(f"{call.name}: the arrays' labels differ; align them first")
    if key in _SECOND_SERIES and other.ndim < first.ndim and along == [0]:
        return values[:, None]
    return values.T if key == "labels" and along == [1, 0] else values


def _new_labels(call: Call, axis: str, size: int) -> Any:
    return np.ravel(call.settings["quantiles"]) if axis == "quantile" else np.arange(size)


def _as_xarray(call: Call, first: Any, result: Any, axes: Axes) -> Any:
    """A dim that comes twice, as in a covariance matrix, ends in `_2` the second time."""
    xr = import_module("xarray")
    dims: list[Hashable] = []
    new = {}
    for axis, size in zip(axes, result.shape, strict=True):
        dim = axis if isinstance(axis, str) else first.dims[axis]
        labels = _new_labels(call, axis, size) if isinstance(axis, str) else None
        if dim in dims:
            has_labels = labels is None and dim in getattr(first, "coords", ())
            dim, labels = f"{dim}_2", first[dim].values if has_labels else labels
        dims.append(dim)
        if labels is not None:
            new[dim] = labels
    if not hasattr(first, "coords"):
        return xr.Variable(dims, result, first.attrs)
    kept = {first.dims[axis] for axis in axes if not isinstance(axis, str)}
    dropped = [key for key, x in first.coords.items() if key in new or not set(x.dims) <= kept]
    coords = first.drop_vars(dropped).coords
    with errors_named(call.name):
        return xr.DataArray(result, coords, dims, first.name, first.attrs).assign_coords(new)


def _as_pandas(call: Call, first: Any, result: Any, axes: Axes) -> Any:
    """A result with three axes has its first two in a MultiIndex, as pandas' rolling `cov` has."""
    pd = import_module("pandas")
    if not axes or container_library(result):
        return result
    indexes = [
        pd.Index(_new_labels(call, axis, size), name=axis)
        if isinstance(axis, str)
        else first.axes[axis].view()
        for axis, size in zip(axes, result.shape, strict=True)
    ]
    if len(axes) == 1:
        own_name = first.name if first.ndim == 1 else None
        return pd.Series(result, indexes[0], name=own_name, copy=False).__finalize__(first)
    rows = indexes[0] if len(axes) == 2 else pd.MultiIndex.from_product(indexes[:-1])
    table = result.reshape(len(rows), result.shape[-1])
    return pd.DataFrame(table, rows, indexes[-1], copy=False).__finalize__(first)
