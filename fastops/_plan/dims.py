"""Checking `dim` arguments. As in torch, a 0-d array has the dims 0 and -1."""

from typing import Any

from fastops._plan.operands import as_int


def one_dim(name: str, dim: Any, ndim: int) -> int:
    """`dim` counted from the front."""
    if type(dim) is int and -ndim <= dim < ndim:
        return dim % ndim
    dim, rank = as_int(name, "dim", dim), max(ndim, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"{name}: dim {dim} is out of range for a {ndim}-d array")
    return dim % rank


def many_dims(name: str, dim: Any, ndim: int) -> tuple[int, ...]:
    """The axes that an int or a sequence names, in order. None or an empty one names them all."""
    listed = () if dim is None else dim if isinstance(dim, list | tuple) else (dim,)
    axes = sorted(one_dim(name, each, ndim) for each in listed)
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: dim {tuple(listed)} names an axis twice")
    return tuple(axes) if axes and ndim else tuple(range(ndim))


def has_names(dim: Any) -> bool:
    """Whether it gives dims by name, as only an xarray object can have them."""
    listed = dim if isinstance(dim, list | tuple) else (dim,)
    return any(isinstance(each, str) for each in listed)
