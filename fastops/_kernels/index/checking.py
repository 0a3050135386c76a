"""Checking that indices are in range."""

from collections.abc import Sequence

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import Typing
from fastops._kernels.map.pointwise import Search
from fastops._plan.refs import AnyArray, Ref
from fastops._plan.steps import Host


def _in_int64(name: str, kinds: Sequence[Kind]) -> Typing:
    return Typing((dt.INT64,) * len(kinds), dt.BOOL, dt.INT64)


any_outside = Search("index", lambda index, low, end: (index < low) | (index >= end), _in_int64)


def check_indices(name: str, indices: AnyArray, bound: int, *, negative: bool) -> None:
    """Raise unless each integer is in [0, bound), or in [-bound, bound) if `negative`.

    For a `Ref`, that is left for run time.
    """
    if not indices.size:
        return
    if 0 in indices.strides:
        indices = indices[tuple(slice(None if stride else 1) for stride in indices.strides)]
    low = -bound if negative and indices.dtype.kind == "i" else 0  # a huge uint64 reads as negative
    if isinstance(indices, Ref):
        refusal = Host(_refuse, name, indices, low, bound, negative)
        any_outside.if_found(refusal, indices, low, bound)
    elif any_outside.run(indices, low, bound):
        _refuse(name, indices, low, bound, negative)


def _refuse(name: str, indices: ndarray, low: int, bound: int, negative: bool) -> None:
    smallest = int(indices.min())
    value = smallest if smallest < low else int(indices.max())
    hint = "; negative indices are not allowed" if value < 0 and not negative else ""
    raise IndexError(f"{name}: index {value} is out of range for size {bound}{hint}")
