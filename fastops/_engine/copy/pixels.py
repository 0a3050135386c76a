"""Mirroring packed rows of a few bytes, as in a flipped image or RGB to BGR, by byte shuffles."""

import functools

from fastops._dtypes import INT64, UINT8
from fastops._engine.axes import Axis
from fastops._simd.flow import steps
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_least, shuffle
from fastops._simd.memory import Pointer

_VECTOR = 16  # bytes; wider byte shuffles take several instructions on most CPUs


def pixel_mover(rows: Axis, cols: Axis, itemsize: int) -> int | None:
    """A `mover` for tiles that are dense on both sides but reversed in the source, if these are."""
    size = cols.extent * itemsize
    paces = [rows.steps[0], abs(rows.steps[1]), cols.steps[0], abs(cols.steps[1])]
    if 2 * size > _VECTOR or paces != [size, size, itemsize, itemsize]:
        return None
    return _mover(itemsize, size, rows.steps[1] < 0, cols.steps[1] < 0)


@functools.cache
def _mover(itemsize: int, size: int, mirrors_pixels: bool, mirrors_channels: bool) -> int:
    def rearrange(to: Pointer, pixel: Pointer, width: int) -> None:
        """Move the pixels that fit in `width` bytes. The next ones overwrite what is left over."""
        count, starts = width // size, range(0, size, itemsize)
        places = [width - size * (n + 1) if mirrors_pixels else size * n for n in range(count)]
        channels = starts[::-1] if mirrors_channels else starts
        order = [at + x + byte for at in places for x in channels for byte in range(itemsize)]
        window = (pixel + (size - width if mirrors_pixels else 0)).load_raw(width)
        to.store_raw(shuffle(order + [0] * (width - len(order)), window))

    def move(target: Lanes, source: Lanes, extents: Lanes) -> None:
        to, origin = (Pointer.at(Pointer.at(view, INT64)[0], UINT8) for view in (target, source))
        origin += itemsize - size if mirrors_channels else 0
        total, stride = Pointer.at(extents, INT64)[0] * size, _VECTOR // size * size
        by_vectors = at_least(total - _VECTOR + stride, 0) // stride * stride
        for at in steps(0, by_vectors, stride):
            rearrange(to + at, origin + (-at if mirrors_pixels else at), _VECTOR)
        for at in steps(by_vectors, total, size):
            rearrange(to + at, origin + (-at if mirrors_pixels else at), size)

    return compile_kernel(move).address
