"""Copies of packed pixels of a few channels: mirroring them, and splitting them into planes."""

import functools

import numpy as np

from fastops._core.dtypes import INT64, UINT8
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import Extents, Tile, compile_copy
from fastops._kernels.copy.runs import AHEAD
from fastops._simd.lang.flow import steps, when
from fastops._simd.lang.lanes import at_least, constant, shuffle
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.tuning import TUNING

_MOST_PLANES = 4
_VECTOR = 16  # bytes; wider byte shuffles take several instructions on most CPUs


def pixel_copy_kernel(rows: Axis, cols: Axis, itemsize: int, streams: bool) -> int | None:
    """A `copy_kernel` for tiles along these axes, if they hold such pixels."""
    size = cols.extent * itemsize
    strides = [rows.steps[0], abs(rows.steps[1]), cols.steps[0], abs(cols.steps[1])]
    if 2 * size <= _VECTOR and strides == [size, size, itemsize, itemsize]:
        return _mirror(itemsize, size, rows.steps[1] < 0, cols.steps[1] < 0)
    packed = rows.steps[1] == itemsize and cols.steps == (itemsize, rows.extent * itemsize)
    if packed and rows.extent <= _MOST_PLANES and itemsize <= 8 and size >= CACHE_LINE:
        return _splitter(itemsize, rows.extent, streams and TUNING.streams_to_planes)
    return None


@functools.cache
def _splitter(itemsize: int, planes: int, streams: bool) -> int:
    """Reads each pixel once. A tile has a row for every plane."""
    dtype, width = np.dtype(f"u{itemsize}"), CACHE_LINE // itemsize

    def move(target: Tile, source: Tile, extents: Extents) -> None:
        corner, pixels = Pointer.at(target.address, dtype), Pointer.at(source.address, dtype)
        step, cols = target.row_step, extents.cols
        aligned = ((corner.address | step) & (CACHE_LINE - 1) == 0) & streams
        whole = cols & -width
        for col in steps(0, whole, width):
            start = pixels + col * planes
            start.plus_bytes(AHEAD).prefetch(width * planes)
            packed = start.load_raw(width * planes)
            for plane in range(planes):
                to = corner.plus_bytes(step * plane) + col
                with when(~aligned):
                    to.plus_bytes(AHEAD // 2).prefetch()
                to.store_some(constant(width, INT64), packed[plane::planes], aligned)
        for col in steps(whole, cols):
            for plane in range(planes):
                corner.plus_bytes(step * plane)[col] = pixels[col * planes + plane]

    return compile_copy(move)


@functools.cache
def _mirror(itemsize: int, size: int, mirrors_pixels: bool, mirrors_channels: bool) -> int:
    def rearrange(to: Pointer, pixel: Pointer, width: int) -> None:
        """Move the pixels that fit in `width` bytes. The next ones overwrite what is left over."""
        count, starts = width // size, range(0, size, itemsize)
        places = [width - size * (n + 1) if mirrors_pixels else size * n for n in range(count)]
        channels = starts[::-1] if mirrors_channels else starts
        order = [at + x + byte for at in places for x in channels for byte in range(itemsize)]
        window = (pixel + (size - width if mirrors_pixels else 0)).load_raw(width)
        to.store_raw(shuffle(order + [0] * (width - len(order)), window))

    def move(target: Tile, source: Tile, extents: Extents) -> None:
        to, origin = Pointer.at(target.address, UINT8), Pointer.at(source.address, UINT8)
        origin += itemsize - size if mirrors_channels else 0
        total, stride = extents.rows * size, _VECTOR // size * size
        by_vectors = at_least(total - _VECTOR + stride, 0) // stride * stride
        for at in steps(0, by_vectors, stride):
            rearrange(to + at, origin + (-at if mirrors_pixels else at), _VECTOR)
        for at in steps(by_vectors, total, size):
            rearrange(to + at, origin + (-at if mirrors_pixels else at), size)

    return compile_copy(move)
