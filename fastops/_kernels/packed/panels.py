"""Packed weights: panels of as many filters as a tile has columns, with the filters innermost.

The last panel overlaps the one before, so that no kernel has a partial vector.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.copy.strided import copied, copy_into
from fastops._plan.refs import Ref, new
from fastops._runtime.capi import address_of
from fastops._simd.lang import target
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.target import vector_width

_SLAB_BYTES = 8 << 20


def can_pack(dtype: DType, filters: int) -> bool:
    return dtype in (dt.FLOAT32, dt.FLOAT64) and filters >= vector_width(dtype)


def tile_heights() -> dict[int, int]:
    """For each width in vectors, the rows whose sums fit the registers. The best comes first."""
    if target.has_32_registers():
        return {4: 6, 3: 8, 2: 8, 1: 8}
    return {2: 6, 3: 4, 1: 8} if target.has_fma() else {2: 4, 1: 8}


def span_for(dtype: DType, filters: int) -> int:
    """The filters in a panel: what repeats the least work, given that narrow tiles load more."""
    width = vector_width(dtype)
    costs = {
        vectors * width: round_up(filters, vectors * width) * (1.8 if vectors == 1 else 1.05**rank)
        for rank, vectors in enumerate(tile_heights())
        if vectors * width <= filters
    }
    return min(costs, key=costs.__getitem__)


def pack(weight: Any, release: Callable[[], None] = lambda: None) -> Any:
    """From (groups, filters, *depth) to (groups, panels, depth, span), for an ndarray or a `Ref`.

    `release` is called whenever a good part of `weight` has been read.
    """
    groups, filters, *depth = weight.shape
    span = span_for(weight.dtype, filters)
    allocate = new if type(weight) is Ref else aligned_empty
    packed: Any = allocate((groups, ceil_div(filters, span), *depth, span), weight.dtype)
    whole, together = filters // span, ceil_div(_SLAB_BYTES, packed[:, 0].nbytes)
    panels = np.moveaxis(weight[:, : whole * span].reshape(groups, whole, span, *depth), 2, -1)
    copy_into(packed[:, whole:], np.moveaxis(weight[:, None, -span:], 2, -1))
    for first in range(0, whole, together):
        part = slice(first, min(first + together, whole))
        copy_into(packed[:, part], panels[:, part])
        release()
    return packed.reshape(groups, -1, math.prod(depth), span)


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> ndarray:
    memory = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return ndarray(shape, dtype, memory, -address_of(memory) % CACHE_LINE)


def with_dense_rows(x: Ref) -> Ref:
    """Itself if its last axis is contiguous and its bytes are native, and else a copy."""
    is_dense = x.shape[-1] == 1 or x.strides[-1] == x.itemsize
    return x if is_dense and x.dtype.isnative else copied(x)


def is_a_matrix(x: Ref) -> bool:
    """Whether it has dense rows, at one step from each other over all its leading axes."""
    try:
        return x.reshape(-1, x.shape[-1]).strides[1] == x.itemsize and x.dtype.isnative
    except ValueError:
        return False


def as_matrix(x: Any, shape: tuple[int, ...]) -> Ref:
    """Broadcast to `shape`, as such a matrix."""
    x = np.broadcast_to(x, shape)
    return (x if is_a_matrix(x) else copied(x)).reshape(-1, shape[-1])
