"""The shapes and dtypes of results, without data."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion import trees
from fastops._fusion.tracer import Tracer
from fastops._plan import operands

_MAX_DIMS = 64


@dataclasses.dataclass(frozen=True, init=False)
class Spec:
    """An array's shape and dtype, to stand for it in `infer`."""

    __module__ = "fastops"

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike) -> None:
        listed = shape if isinstance(shape, Sequence) or np.ndim(shape) else (shape,)
        extents = tuple(operands.as_int("Spec", "each size", x) for x in listed)  # type: ignore[union-attr]
        if min(extents, default=0) < 0 or len(extents) > _MAX_DIMS:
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
    """
    tracer = Tracer("infer", has_data=False)
    leaves, outline = trees.flatten((args, kwargs))
    given = [tracer.argument(x) if _stands_for_array(x) else x for x in leaves]
    results, outline = trees.flatten(tracer.run(function, *trees.rebuild(outline, given)))
    is_array = (tracer.is_array(x) or isinstance(x, np.ndarray | np.generic) for x in results)
    specs = (
        Spec(x.shape, x.dtype) if it_is else x for x, it_is in zip(results, is_array, strict=True)
    )
    return trees.rebuild(outline, specs)


def _stands_for_array(leaf: Any) -> bool:
    """A 0-d array stays as it is, since it may be a size."""
    if isinstance(leaf, np.ndarray):
        return operands.as_array("infer", leaf).ndim > 0
    return isinstance(leaf, Spec)
