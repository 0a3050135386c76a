"""Pointwise ops on xarray objects.

xarray's own arithmetic, run on blanks that have only a shape, gives the result's dims, coords, name
and attrs under the options in force. The op then fills in the values.
"""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from fastops._interop.labels import errors_named, unshared, values_of, with_gaps_as_nan
from fastops._plan.operands import as_array, container_library

_Labelled = xr.Dataset | xr.DataArray | xr.Variable


class _Blank:
    """A duck array without elements. It does what xarray's broadcasting asks of one."""

    dtype = np.dtype(np.float64)
    __array_ufunc__ = None

    def __init__(self, shape: tuple[Any, ...]) -> None:
        self.shape, self.ndim = shape, len(shape)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _Blank(tuple(args[1])) if function is np.broadcast_to else NotImplemented

    def __getitem__(self, new_axes: tuple[Any, ...]) -> "_Blank":
        return _Blank((1,) * new_axes.count(None) + self.shape)

    def transpose(self, order: tuple[int, ...]) -> "_Blank":
        return _Blank(tuple(self.shape[axis] for axis in order))

    def __neg__(self) -> "_Blank":
        return self

    def __add__(self, other: Any) -> "_Blank":
        shapes = self.shape, getattr(other, "shape", ())
        padded = [(1,) * (max(map(len, shapes)) - len(shape)) + shape for shape in shapes]
        return _Blank(tuple(b if a == 1 else a for a, b in zip(*padded, strict=True)))

    __radd__ = __add__


def leads(operands: list[Any]) -> bool:
    """As in arithmetic, a pandas object that comes first takes one array's values by position."""
    ours = [x for x in operands if container_library(x) == "xarray"]
    first = next(x for x in operands if container_library(x) in ("xarray", "pandas"))
    if first is ours[0] or ours[1:] or not isinstance(ours[0], xr.DataArray | xr.Variable):
        return True
    return any(container_library(x) == "dask" for x in (*operands, ours[0].data))


def pointwise(
    name: str, op: Callable[..., Any], operands: list[Any], out: Any, with_number: bool
) -> Any:
    """`with_number` tells `x + 1` from `-x`, which need not keep the same attrs and encoding."""
    operands = [x if _has_labels(x) else _plain(name, x) for x in operands]
    kinds = (xr.Dataset, xr.DataArray)  # in arithmetic, a Dataset is the left side of the join
    indexed = [at for kind in kinds for at, x in enumerate(operands) if isinstance(x, kind)]
    aligned = list(operands)
    with errors_named(name):
        if indexed[1:]:
            join = xr.get_options()["arithmetic_join"]
            joined = xr.align(*(operands[at] for at in indexed), join=join, copy=False)
            for at, x in zip(indexed, joined, strict=True):
                aligned[at] = x
        blanks = [_blanked(x) for x in aligned if isinstance(x, _Labelled)]
        blanks += [x for x in aligned if not isinstance(x, _Labelled)]
        blanks += [0] * with_number
        model = functools.reduce(operator.add, blanks) if blanks[1:] else -blanks[0]

    def computed(like: Any, before: list[Any], after: list[Any]) -> Any:
        values = [_laid_out(name, *pair, like.dims) for pair in zip(before, after, strict=True)]
        result = op(*values, out=out)
        return result if out is not None else unshared(result, values)

    if not isinstance(model, xr.Dataset):
        result = computed(model, operands, aligned)
        return result if out is not None else _filled(name, model, result)
    if out is not None:
        raise TypeError(f"{name}: a Dataset's variables cannot be written to one out")
    results = {}
    for key in model.data_vars:
        before, after = ([_member(x, key) for x in each] for each in (operands, aligned))
        like = model.variables[key]
        results[key] = _filled(name, like, computed(like, before, after)).data
    return model.copy(data=results)


def _has_labels(x: Any) -> bool:
    return isinstance(x, _Labelled) or container_library(x) == "pandas"


def _plain(name: str, operand: Any) -> Any:
    values = values_of(name, operand)
    return values if container_library(values) else as_array(name, values)


def _blanked(x: Any) -> Any:
    if isinstance(x, xr.Dataset):
        return x.copy(data={key: _Blank(x.variables[key].shape) for key in x.data_vars})
    if isinstance(x, xr.IndexVariable):  # which holds nothing but a pandas Index
        return x.copy(data=np.zeros(x.shape))
    if isinstance(getattr(x, "variable", x), xr.IndexVariable):
        x = x.astype(x.dtype)  # now a plain Variable
    return x.copy(deep=False, data=_Blank(x.shape))


def _member(x: Any, key: Hashable) -> Any:
    """The operand for one variable of a Dataset. A Series or a DataFrame goes by its keys."""
    if isinstance(x, xr.Dataset):
        return x.variables[key] if key in x.data_vars else np.nan
    if container_library(x) == "pandas" and hasattr(x, "keys"):
        return x.get(key, np.nan)
    return x


def _laid_out(name: str, before: Any, after: Any, dims: tuple[Hashable, ...]) -> Any:
    """The values, ready to broadcast by position. A 0-d array stays one, as promotion needs."""
    if isinstance(after, _Labelled):
        variable = with_gaps_as_nan(name, before, getattr(after, "variable", after))
        first = min(map(dims.index, variable.dims), default=len(dims))
        after = variable if variable.dims == dims[first:] else variable.set_dims(dims[first:])
    return values_of(name, after)


def _filled(name: str, model: Any, values: Any) -> Any:
    if np.isnan(values.shape).any():  # Dask's unknown sizes, which equal only themselves
        model.data.shape = values.shape
    if values.shape != model.shape:
        raise ValueError(
            f"{name}: the result has shape {values.shape}, but the labels have {model.shape}"
        )
    return model.copy(deep=False, data=values)
