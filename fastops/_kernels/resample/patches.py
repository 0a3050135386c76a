"""Copying an image's sliding windows into columns, and adding columns back into an image.

Each tap of the window pairs a rectangle of its own plane of columns with a lattice of pixels. The
rectangles are clipped beforehand, so that no loop tests for padding.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.runs import moved_as
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.resample.vectors import read, widest
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._simd.lang.flow import map_lanes, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, shuffle, where
from fastops._simd.lang.memory import Pointer

_BLOCK_BYTES = 128 << 10  # of columns
_BAND_BYTES = 16 << 10  # of an image, which every tap goes over
_WIDEST = 16


class _Plan(NamedTuple):
    """`_Range`s follow: for each tap along the width, then each band and tap along the height."""

    planes: Any
    block_planes: Any
    bands: Any
    band_rows: Any  # of what is written: columns or image
    height: Any
    width: Any
    rows: Any  # of windows
    cols: Any
    high_taps: Any
    wide_taps: Any
    high_stride: Any
    wide_stride: Any


class _Range(NamedTuple):
    """The windows along an axis in which one tap is not padding."""

    first: Any
    number: Any
    pixel: Any  # of the first


def _cover(
    rows: Lanes, cols: Lanes, width: int, visit: Callable[[Lanes, Lanes, int], None]
) -> None:
    """`visit(row, col, width)` over a rectangle, with ever narrower vectors at its right."""
    for row in steps(0, where(cols >= width, rows, 0)):
        for col in steps(0, cols & -width, width):
            visit(row, col, width)
    while width := width // 2:
        with when((cols & width) != 0):
            for row in steps(0, rows):
                visit(row, cols & -2 * width, width)


def _clear(start: Pointer, count: Lanes, rows: Lanes | None = None, pitch: Lanes | int = 0) -> None:
    def visit(row: Lanes, col: Lanes, width: int) -> None:
        (start + row * pitch + col).store(constant(0, dt.UINT8, width))

    _cover(count.like(1) if rows is None else rows, count, widest(start.dtype, _WIDEST), visit)


class _Block:
    """`stride` is the one along the width, or 0 if vectors do not serve it."""

    def __init__(
        self, image: DType, columns: DType, stride: int, work: Lanes, block: Lanes
    ) -> None:
        words, arguments = grid.traced_plan_and_arguments(work)
        self.plan = plan = read(_Plan, words)
        self._ranges, self._band = words + len(_Plan._fields), block % plan.bands
        self._first = block // plan.bands * plan.block_planes
        self._image, self._columns = (
            Pointer.at(arguments[0], image),
            Pointer.at(arguments[1], columns),
        )
        self.top, self.stride = self._band * plan.band_rows, stride or plan.wide_stride
        self.width = widest(image, _WIDEST) if stride else 1
        self.pitch = plan.high_stride * plan.width

    def planes(self) -> Iterator[tuple[Lanes, Pointer]]:
        plan = self.plan
        for plane in steps(self._first, at_most(self._first + plan.block_planes, plan.planes)):
            yield plane, self._image + plane * plan.height * plan.width

    def taps(self, plane: Lanes) -> Iterator[tuple[Pointer, _Range, _Range]]:
        """Each tap's plane of columns, and its ranges along the height and the width."""
        plan, size = self.plan, len(_Range._fields)
        for i in steps(0, plan.high_taps):
            high = read(
                _Range, self._ranges + (plan.wide_taps + self._band * plan.high_taps + i) * size
            )
            for j in steps(0, plan.wide_taps):
                tap = (plane * plan.high_taps + i) * plan.wide_taps + j
                wide = read(_Range, self._ranges + j * size)
                yield self._columns + tap * plan.rows * plan.cols, high, wide


def _every_other(start: Pointer, width: int) -> Any:
    """Two loads that overlap by one element, so as to end at the last that is wanted."""
    order = [2 * k + (2 * k >= width) for k in range(width)]
    halves = start.load(width), (start + (width - 1)).load(width)
    return map_lanes(functools.partial(shuffle, order), *halves)


def _cut_block(dtype: DType, stride: int, work: Lanes, number: Lanes, _: Lanes) -> None:
    block = _Block(dtype, dtype, stride, work, number)
    plan = block.plan
    begin, end = (
        at_most(x, plan.rows) * plan.cols for x in (block.top, block.top + plan.band_rows)
    )

    def copy(source: Pointer, target: Pointer, row: Lanes, col: Lanes, width: int) -> None:
        start = source + row * block.pitch + col * block.stride
        values = _every_other(start, width) if stride == 2 and width > 1 else start.load(width)
        (target + row * plan.cols + col).store(values)

    for plane, image in block.planes():
        for columns, high, wide in block.taps(plane):
            rows = where(wide.number > 0, high.number, 0)
            first = where(rows > 0, high.first * plan.cols + wide.first, end)
            stop = where(rows > 0, first + (rows - 1) * plan.cols + wide.number, end)
            source = image + high.pixel * plan.width + wide.pixel
            _clear(columns + begin, first - begin)
            _cover(rows, wide.number, block.width, functools.partial(copy, source, columns + first))
            _clear(columns + first + wide.number, plan.cols - wide.number, rows - 1, plan.cols)
            _clear(columns + stop, end - stop)


def _add_block(dtype: DType, stride: int, work: Lanes, number: Lanes, _: Lanes) -> None:
    block = _Block(dt.compute_dtype(dtype), dtype, stride, work, number)
    plan = block.plan

    def add(source: Pointer, target: Pointer, row: Lanes, col: Lanes, width: int) -> None:
        values = (source + row * plan.cols + col).load(width)
        start = target + row * block.pitch + col * block.stride
        if stride != 2 or width == 1:
            return start.store(start.load(width) + values)
        # Two vectors, which share an element that gains zero. No sum is -0, so zero changes none.
        sums = []
        for shift in (0, width - 1):
            order = [width if k % 2 else k // 2 for k in range(shift, shift + width)]
            spaced = map_lanes(lambda x, order=order: shuffle(order, x, x.like(0)), values)
            sums.append((start + shift).load(width) + spaced)
        start[0], start[width - 1] = sums

    for plane, image in block.planes():
        rows = at_least(at_most(plan.height - block.top, plan.band_rows), 0)
        _clear(image + block.top * plan.width, rows * plan.width)
        for columns, high, wide in block.taps(plane):
            source = columns + high.first * plan.cols + wide.first
            target = image + high.pixel * plan.width + wide.pixel
            _cover(high.number, wide.number, block.width, functools.partial(add, source, target))


@functools.cache
def _task(body: Callable[..., None], dtype: DType, stride: int) -> int:
    return compile_kernel(functools.partial(body, dtype, stride)).address


def _ranges(axis: Axis, pixels: tuple[Any, Any], windows: tuple[Any, Any]) -> list[int]:
    """Each tap's `_Range` within these bounds, which may be columns of a bound for each band."""
    origins = np.arange(axis.taps) * axis.dilation - axis.padding
    first, stop = (np.clip(-((origins - bound) // axis.stride), *windows) for bound in pixels)
    return np.stack([first, stop - first, origins + first * axis.stride], -1).ravel().tolist()


@functools.lru_cache(maxsize=256)
def _grid(adds: bool, dtype: DType, planes: int, high: Axis, wide: Axis) -> grid.Grid:
    size = high.taps * wide.taps * high.outputs * wide.outputs
    written = high.inputs if adds else high.outputs
    rows = max(_BAND_BYTES // (wide.inputs * dtype.itemsize * (1 if adds else high.stride)), 4)
    tops = np.arange(0, written, rows)[:, None]
    band, pixels, windows = (
        (tops, np.minimum(tops + rows, written)),
        (0, high.inputs),
        (0, high.outputs),
    )
    ranges = _ranges(wide, (0, wide.inputs), (0, wide.outputs))
    ranges += _ranges(high, band, windows) if adds else _ranges(high, pixels, band)
    together = max(_BLOCK_BYTES * len(tops) // (size * dtype.itemsize), 1)
    geometry = high.inputs, wide.inputs, high.outputs, wide.outputs, high.taps, wide.taps
    plan = _Plan(planes, together, len(tops), rows, *geometry, high.stride, wide.stride)
    stride = wide.stride if wide.stride <= 2 else 0
    task = _task(_add_block if adds else _cut_block, dtype, stride)
    nanoseconds = planes * (size * (0.3 if stride else 0.7) + 0.1 * adds * written * wide.inputs)
    return grid.Grid(task, ceil_div(planes, together) * len(tops), nanoseconds, [*plan, *ranges])


def cut(image: ndarray, columns: ndarray, high: Axis, wide: Axis) -> None:
    """Fill contiguous `columns` with the windows of the image's last two axes."""
    if columns.size and not describing():
        moved, planes = moved_as(columns.itemsize), image.size // (high.inputs * wide.inputs)
        _grid(False, moved, planes, high, wide).run(contiguous(image, columns.dtype), columns)


def added_up(
    columns: ndarray, shape: tuple[int, ...], high: Axis, wide: Axis, dtype: DType
) -> ndarray:
    """The image of this shape whose pixels are the sums of their places in the windows."""
    image = grid.empty(shape, dt.compute_dtype(dtype))
    if image.size and not describing():
        planes = image.size // (high.inputs * wide.inputs)
        _grid(True, dtype, planes, high, wide).run(image, contiguous(columns, dtype))
    return contiguous(image, dtype)
