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
from fastops._kernels.copy.strided import contiguous, native
from fastops._kernels.resample.vectors import widest
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang.flow import map_lanes, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, shuffle, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, Table, read

_BLOCK_BYTES = 128 << 10  # of columns
_BAND_BYTES = 16 << 10  # of an image, which every tap goes over
_WIDEST = 16


class _Plan(NamedTuple):
    planes: Int
    block_planes: Int
    bands: Int
    band_rows: Int  # of what is written: columns or image
    height: Int
    width: Int
    rows: Int  # of windows
    cols: Int
    high_taps: Int
    wide_taps: Int
    high_stride: Int
    wide_stride: Int
    high_ranges: Table  # a `_Range` for each band and tap
    wide_ranges: Table  # and for each tap


class _Arguments(NamedTuple):
    image: Address
    columns: Address


class _Range(NamedTuple):
    """The windows along an axis in which one tap is not padding."""

    first: Int
    number: Int
    pixel: Int  # of the first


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
        self,
        plan: _Plan,
        arguments: _Arguments,
        block: Lanes,
        image: DType,
        columns: DType,
        stride: int,
    ) -> None:
        self.plan, self._band = plan, block % plan.bands
        self._first = block // plan.bands * plan.block_planes
        self._image = Pointer.at(arguments.image, image)
        self._columns = Pointer.at(arguments.columns, columns)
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
            high = read(_Range, plan.high_ranges + (self._band * plan.high_taps + i) * size)
            for j in steps(0, plan.wide_taps):
                tap = (plane * plan.high_taps + i) * plan.wide_taps + j
                wide = read(_Range, plan.wide_ranges + j * size)
                yield self._columns + tap * plan.rows * plan.cols, high, wide


def _every_other(start: Pointer, width: int) -> Any:
    """Two loads that overlap by one element, so as to end at the last that is wanted."""
    order = [2 * k + (2 * k >= width) for k in range(width)]
    halves = start.load(width), (start + (width - 1)).load(width)
    return map_lanes(functools.partial(shuffle, order), *halves)


@grid.task
def _cut_block(
    plan: _Plan, arguments: _Arguments, number: Lanes, _: Lanes, dtype: DType, stride: int
) -> None:
    block = _Block(plan, arguments, number, dtype, dtype, stride)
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


@grid.task
def _add_block(
    plan: _Plan, arguments: _Arguments, number: Lanes, _: Lanes, dtype: DType, stride: int
) -> None:
    block = _Block(plan, arguments, number, dt.compute_dtype(dtype), dtype, stride)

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


def _ranges(axis: Axis, pixels: tuple[Any, Any], windows: tuple[Any, Any]) -> ndarray:
    """Each tap's `_Range` within these bounds, which may be columns of a bound for each band."""
    origins = np.arange(axis.taps) * axis.dilation - axis.padding
    first, stop = (np.clip(-((origins - bound) // axis.stride), *windows) for bound in pixels)
    return np.stack([first, stop - first, origins + first * axis.stride], -1)


def _launch(adds: bool, dtype: DType, image: Ref, columns: Ref, high: Axis, wide: Axis) -> None:
    planes = image.size // (high.inputs * wide.inputs)
    size = high.taps * wide.taps * high.outputs * wide.outputs
    written = high.inputs if adds else high.outputs
    rows = max(_BAND_BYTES // (wide.inputs * dtype.itemsize * (1 if adds else high.stride)), 4)
    tops = np.arange(0, written, rows)[:, None]
    band, pixels, windows = (
        (tops, np.minimum(tops + rows, written)),
        (0, high.inputs),
        (0, high.outputs),
    )
    together = max(_BLOCK_BYTES * len(tops) // (size * dtype.itemsize), 1)
    plan = _Plan(
        planes=planes,
        block_planes=together,
        bands=len(tops),
        band_rows=rows,
        height=high.inputs,
        width=wide.inputs,
        rows=high.outputs,
        cols=wide.outputs,
        high_taps=high.taps,
        wide_taps=wide.taps,
        high_stride=high.stride,
        wide_stride=wide.stride,
        high_ranges=_ranges(high, band, windows) if adds else _ranges(high, pixels, band),
        wide_ranges=_ranges(wide, (0, wide.inputs), (0, wide.outputs)),
    )
    stride = wide.stride if wide.stride <= 2 else 0
    task = (_add_block if adds else _cut_block)(dtype, stride).address
    nanoseconds = planes * (size * (0.3 if stride else 0.7) + 0.1 * adds * written * wide.inputs)
    blocks = ceil_div(planes, together) * len(tops)
    grid.Grid(task, blocks, nanoseconds, plan).launch(_Arguments(image=image, columns=columns))


def cut(columns: Ref, image: Ref, high: Axis, wide: Axis) -> None:
    """Fill contiguous `columns` with the windows of the image's last two axes."""
    image = contiguous(image, columns.dtype)
    _launch(False, moved_as(columns.itemsize), image, columns, high, wide)


def add_up(image: Ref, columns: Ref, high: Axis, wide: Axis) -> None:
    """Sum each pixel's places in the windows, into a contiguous image of the compute dtype."""
    dtype = native(columns.dtype)
    _launch(True, dtype, image, contiguous(columns, dtype), high, wide)
