"""`Spec`, and `infer`, which takes and gives them."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core import trees
from fastops._core.dtypes import DType
from fastops._dispatch import wrappers
from fastops._inference.stand_ins import StandIn, follow_op
from fastops._plan import operands
from fastops._plan.refs import MAX_DIMS


@dataclasses.dataclass(frozen=True, init=False)
class Spec:
    """An array's shape and dtype, to stand for it in `infer`."""

    __module__ = "fastops"

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike) -> None:
        listed = shape if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)
        extents = tuple(operands.as_int("Spec", "each size", x) for x in listed)  # type: ignore[union-attr]
        if min(extents, default=0) < 0 or len(extents) > MAX_DIMS:
            raise ValueError(f"Spec: no array has the shape {extents}")
        if dtype is None:
            raise TypeError("Spec: expected a dtype, got None")
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", dt.canonical("Spec", dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError(f"{self!r} has no data: pass it to infer(function, ...)")


def infer(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The `Spec` of what `function(*args, **kwargs)` returns, or a tuple of them.

    `function` is an op or is made of ops, and `Spec`s may stand for arrays. Nothing is allocated or
    compiled. It raises what the real call would for these shapes and dtypes, and a ValueError if
    the result's shape depends on the data.

    >>> fo.infer(fo.sum, fo.Spec((1000, 3), "float32"), dim=0).shape
    (3,)
    """
    args, kwargs = trees.mapped(_as_stand_in, (args, kwargs))
    with wrappers.intercepted(follow_op):
        return trees.mapped(_as_spec, function(*args, **kwargs))


def _as_stand_in(leaf: Any) -> Any:
    """A 0-d array stays as it is, since it may be a size."""
    is_array = isinstance(leaf, np.ndarray) and type(leaf) is not StandIn
    if isinstance(leaf, Spec) or (is_array and operands.as_array("infer", leaf).ndim):
        return StandIn(leaf.shape, leaf.dtype)
    return leaf


def _as_spec(leaf: Any) -> Any:
    is_array = isinstance(leaf, StandIn | np.ndarray | np.generic)
    return Spec(leaf.shape, leaf.dtype) if is_array else leaf
