"""One filter for each channel. A tile is a few outputs along a row, for a vector of channels."""

from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.gemm.tile import add_product
from fastops._kernels.packed.images import Arguments, Geometry, store
from fastops._kernels.packed.strips import Epilogue, part_bounds
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int
from fastops._simd.lang.target import vector_width

MAX_TAPS = 32  # along an axis; those of a row are unrolled
_TILE = 7
_BLOCK_NANOSECONDS = 4000


class Plan(NamedTuple):
    geometry: Geometry
    across: Int  # tiles in a row
    tiles: Int
    blocks: Int


def convolve(geometry: Geometry, arguments: Arguments, epilogue: Epilogue) -> None:
    """The weights are (height, width, channels)."""
    out, high, wide = arguments.out, geometry.high, geometry.wide
    across = ceil_div(wide.outputs, _TILE)
    tiles = len(out) * high.outputs * across
    nanoseconds = out.size * (0.1 + high.taps * wide.taps / (4 * vector_width(out.dtype)))
    blocks = min(ceil_div(int(nanoseconds) + 1, _BLOCK_NANOSECONDS), tiles)
    task = _task(out.dtype, wide.taps, wide.stride, wide.dilation, epilogue).address
    grid.Grid(task, blocks, nanoseconds, Plan(geometry, across, tiles, blocks)).launch(arguments)


@grid.task
def _task(
    plan: Plan,
    arguments: Arguments,
    block: Lanes,
    worker: Lanes,
    dtype: DType,
    taps: int,
    stride: int,
    dilation: int,
    epilogue: Epilogue,
) -> None:
    geometry, width = plan.geometry, vector_width(dtype)
    high, wide, channels = geometry[:3]
    readers: dict[int, list[tuple[int, int]]] = {}  # for each column of input
    for output in range(_TILE):
        for tap in range(taps):
            readers.setdefault(output * stride + tap * dilation, []).append((output, tap))
    columns = sorted(readers)
    pixels = Pointer.on_stack(dt.INT64, MAX_TAPS * len(columns))

    def find_pixels(image: Lanes, top: Lanes, left: Lanes) -> None:
        for line in steps(0, high.taps):
            row = top + line * high.dilation
            for index, col in enumerate(columns):
                pixel = geometry.input.at(arguments.input, image, row, left + col)
                is_inside = high.has(row) & wide.has(left + col)
                pixels[line * len(columns) + index] = where(is_inside, pixel, arguments.zeros)

    def sums_at(channel: Lanes) -> list[Lanes]:
        bias = (Pointer.at(arguments.bias, dtype) + channel).load(width)
        sums = [Variable(bias) for _ in range(_TILE)]
        for line in steps(0, high.taps):
            first = Pointer.at(arguments.weights, dtype) + (line * taps * channels + channel)
            weights = [(first + tap * channels).load(width) for tap in range(taps)]
            for index, col in enumerate(columns):
                pixel = Pointer.at(pixels[line * len(columns) + index], dtype)
                value = (pixel + channel).load(width)
                for output, tap in readers[col]:
                    sums[output].value = add_product(sums[output].value, value, weights[tap])
        return [x.value for x in sums]

    for tile in steps(*part_bounds(plan.tiles, block, plan.blocks)):
        line = tile // plan.across
        image, row = line // high.outputs, line % high.outputs
        first = at_least(at_most(tile % plan.across * _TILE, wide.outputs - _TILE), 0)
        find_pixels(image, row * high.stride - high.padding, first * stride - wide.padding)
        places = [(image, row, at_most(first + k, wide.outputs - 1)) for k in range(_TILE)]
        for channel in steps(0, channels, width):
            channel = at_most(channel, channels - width)
            store(geometry, arguments, epilogue, places, channel, sums_at(channel))
