"""A 3 x 3 convolution by Winograd's F(2, 3): 16 products for a 2 x 2 tile of outputs, not 36.

A block transforms the weights as it goes, so they take no more room than the direct kernel's, and
the two can share them. Its differences turn an infinity into NaN, and can overflow early, so it
returns a status if any sum is not finite.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.common.staging import new_scratch, scratch_of
from fastops._kernels.conv.window import Axis
from fastops._kernels.packed.images import Arguments, Geometry, store
from fastops._kernels.packed.strips import Cut, Epilogue, Job, Kernels, Rows, Strips, part_bounds
from fastops._plan import grid
from fastops._plan.steps import Host
from fastops._runtime import threads
from fastops._simd.lang.flow import Variable, select, steps
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, constant, isnan, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Int
from fastops._simd.lang.target import vector_width

_POINTS = 16
_CHUNK = 128  # of the channels
_MOST_TILES, _FEWEST_TILES = 96, 48  # in a block; fewer do not repay transforming the weights
_BLOCK_BYTES = 256 << 10  # of its transformed input


class Plan(NamedTuple):
    cut: Cut  # of the tiles
    kernels: Kernels
    tile_blocks: Int
    panel_blocks: Int
    geometry: Geometry
    panels: Int
    chunk: Int
    # The scratch holds inputs, weights and sums, each for one point after another. In elements:
    tile_pitch: Int
    input_pitch: Int
    weight_pitch: Int
    sum_pitch: Int
    worker_bytes: Int


def pays(space: Sequence[Axis], input: Any, filters: int, with_copies: bool = False) -> bool:
    fits = [(x.taps, x.stride, x.dilation) for x in space] == [(3, 1, 1)] * 2
    if not fits or input.shape[-1] < vector_width(input.dtype):
        return False
    (high, wide), (images, *_, channels) = space, input.shape
    tiles = images * ceil_div(high.outputs, 2) * ceil_div(wide.outputs, 2)
    # In multiplications for a channel and a filter. Each transform takes the time of about 64.
    cost = tiles * (_POINTS + 64 / channels + 64 / filters) + 64
    if with_copies:  # of the weights into panels, and of each pixel to channels-last and back
        cost += 400 + tiles * (160 / channels + 160 / filters)
    return cost < 0.85 * 9 * images * high.outputs * wide.outputs


def convolve(geometry: Geometry, arguments: Arguments, epilogue: Epilogue, redo: Host) -> None:
    (_, panels, _, span), dtype = arguments.weights.shape, arguments.out.dtype
    high, wide, channels = geometry[:3]
    tiles = len(arguments.out) * ceil_div(high.outputs, 2) * ceil_div(wide.outputs, 2)
    cut, line = Cut.of(tiles, dtype, span), CACHE_LINE // dtype.itemsize
    most = min(
        max(_BLOCK_BYTES // (_POINTS * channels * dtype.itemsize), _FEWEST_TILES), _MOST_TILES
    )
    tile_blocks, panel_blocks = _blocks(cut, most, panels, span)
    block_tiles = ceil_div(cut.strips, tile_blocks) * cut.height
    chunk = ceil_div(channels, ceil_div(channels, _CHUNK))

    def pitch(elements: int) -> int:
        """An odd number of lines, so that the points fall in different sets of the cache."""
        return (ceil_div(elements, line) | 1) * line

    pitches = pitch(block_tiles * pitch(channels)), pitch(chunk * span), pitch(block_tiles * span)
    plan = Plan(
        cut,
        Kernels.of(cut, dtype, span, Epilogue()),
        tile_blocks,
        panel_blocks,
        geometry,
        panels,
        chunk,
        pitch(channels),
        *pitches,
        _POINTS * sum(pitches) * dtype.itemsize,
    )
    blocks = tile_blocks * panel_blocks
    workers = min(blocks, threads.get_num_threads())
    nanoseconds = tiles * _POINTS * channels * panels * span / (4 * vector_width(dtype))
    arguments = arguments._replace(scratch=new_scratch(workers, plan.worker_bytes))
    task = _task(dtype, span, epilogue).address
    grid.Grid(task, blocks, nanoseconds, plan, workers).launch(arguments, redo)


def _blocks(cut: Cut, most_tiles: int, panels: int, span: int) -> tuple[int, int]:
    """The cut with which the last thread should finish soonest. Each repeats a transform."""
    workers = threads.get_num_threads()
    fewest = ceil_div(cut.strips, min(most_tiles + most_tiles // 4, _MOST_TILES) // cut.height)

    def duration(parts: tuple[int, int]) -> float:
        tiles = ceil_div(cut.strips, parts[0]) * cut.height
        filters = ceil_div(panels, parts[1]) * span
        return (ceil_div(parts[0] * parts[1], workers) + 0.25) * (tiles + 4) * (filters + 4)

    more = 1, 2, 3, 4, 6, 8, 12, 16, 32
    by_tiles = {min(x, cut.strips) for x in (fewest + 1, *(fewest * k for k in more))}
    return min(((x, y) for x in sorted(by_tiles) for y in more if y <= panels), key=duration)


def _of_input(x: Sequence[Lanes]) -> list[Lanes]:
    return [x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]]


def _of_weights(x: Sequence[Lanes]) -> list[Lanes]:
    ends = x[0] + x[2]
    return [x[0], (ends + x[1]) * 0.5, (ends - x[1]) * 0.5, x[2]]


def _of_sums(x: Sequence[Lanes]) -> list[Lanes]:
    return [x[0] + x[1] + x[2], x[1] - x[2] - x[3]]


def _both_ways(
    transform: Callable[[Sequence[Lanes]], list[Lanes]], side: int, load: Callable[[int], Lanes]
) -> list[Lanes]:
    """Down the columns of a square and then along its rows. Squares are in row-major order."""
    columns = [transform([load(row * side + col) for row in range(side)]) for col in range(side)]
    return [x for row in zip(*columns, strict=True) for x in transform(row)]


@grid.task
def _task(
    plan: Plan,
    arguments: Arguments,
    block: Lanes,
    worker: Lanes,
    dtype: DType,
    span: int,
    epilogue: Epilogue,
) -> Lanes:
    work = _Block(plan, arguments, block // plan.panel_blocks, worker, dtype, span)
    work.transform_input()
    for panel in steps(*part_bounds(plan.panels, block % plan.panel_blocks, plan.panel_blocks)):
        for channel in steps(0, plan.geometry.channels, plan.chunk):
            work.multiply(panel, channel)
        work.finish(at_most(panel * span, plan.geometry.filters - span), epilogue)
    return any_lane(isnan(work.check.value)).to(dt.INT64)


class _Block:
    def __init__(
        self, plan: Plan, arguments: Arguments, part: Lanes, worker: Lanes, dtype: DType, span: int
    ) -> None:
        self._plan, self._arguments, self._dtype, self._span = plan, arguments, dtype, span
        self._width, self._geometry = vector_width(dtype), plan.geometry
        self._strips = Strips(
            plan.cut, *part_bounds(plan.cut.strips, part, plan.tile_blocks), _MOST_TILES
        )
        self._inputs = scratch_of(worker, arguments.scratch, plan.worker_bytes, dtype)
        self._weights = self._inputs + _POINTS * plan.input_pitch
        self._sums = self._weights + _POINTS * plan.weight_pitch
        self._corners = Pointer.on_stack(dt.INT64, 3 * _MOST_TILES)  # an image, a row and a column
        self.check = Variable(constant(0, dtype, self._width))  # NaN once a sum is not finite

    def transform_input(self) -> None:
        plan, geometry, arguments, width = self._plan, self._geometry, self._arguments, self._width
        high, wide = geometry.high, geometry.wide
        down, across = high.outputs + 1 >> 1, wide.outputs + 1 >> 1
        for tile in steps(0, self._strips.rows):
            index = self._strips.first_row + tile
            line = index // across
            image, top, left = corner = line // down, line % down * 2, index % across * 2
            for axis, place in enumerate(corner):
                self._corners[3 * tile + axis] = place
            pixels = Pointer.on_stack(dt.INT64, _POINTS)
            for point in range(_POINTS):
                row, col = top + point // 4 - high.padding, left + point % 4 - wide.padding
                pixel = geometry.input.at(arguments.input, image, row, col)
                pixels[point] = where(high.has(row) & wide.has(col), pixel, arguments.zeros)
            to = self._inputs + tile * plan.tile_pitch
            self._strips.addresses[tile] = to.address
            for channel in steps(0, geometry.channels, width):
                channel = at_most(channel, geometry.channels - width)
                self._transform_vector(to, pixels, channel)

    def _transform_vector(self, to: Pointer, pixels: Pointer, channel: Lanes) -> None:
        def load(point: int) -> Lanes:
            return (Pointer.at(pixels[point], self._dtype) + channel).load(self._width)

        for point, value in enumerate(_both_ways(_of_input, 4, load)):
            (to + (point * self._plan.input_pitch + channel)).store(value)

    def multiply(self, panel: Lanes, channel: Lanes) -> None:
        """Add one chunk of the channels to the sums of one panel."""
        plan, span, size = self._plan, self._span, self._dtype.itemsize
        channels = self._geometry.channels
        count, tap_pitch = at_most(channels - channel, plan.chunk), channels * span
        source = Pointer.at(self._arguments.weights, self._dtype) + panel * 9 * tap_pitch
        first = source + channel * span
        for at in steps(0, count * span, self._width):
            self._transform_weights(self._weights + at, first + at, tap_pitch)

        ahead = source + where(channel + count < channels, (channel + count) * span, 9 * tap_pitch)
        run = Pointer.on_stack(dt.INT64, 2)
        run[0], run[1] = channel * size, count
        nothing = Rows(self._arguments.zeros, count.like(0))
        for point in steps(0, _POINTS):
            sums = Rows((self._sums + point * plan.sum_pitch).address, count.like(span * size))
            tap = ahead + at_most(point, 8) * tap_pitch
            job = Job(
                rows=self._strips.addresses.address,
                offset=point * plan.input_pitch * size,
                runs=run.address,
                run_count=count.like(1),
                panel=(self._weights + point * plan.weight_pitch).address,
                ahead=self._strips.fetching(tap.address, count * (span * size)),
                prior=select(channel == 0, nothing, sums),
                residual=nothing,
                target=sums,
            )
            self._strips.multiply(plan.kernels, job)

    def _transform_weights(self, to: Pointer, source: Pointer, tap_pitch: Lanes) -> None:
        found = _both_ways(_of_weights, 3, lambda tap: (source + tap * tap_pitch).load(self._width))
        for point, value in enumerate(found):
            (to + point * self._plan.weight_pitch).store(value)

    def finish(self, first_filter: Lanes, epilogue: Epilogue) -> None:
        for tile in steps(0, self._strips.rows):
            image, top, left = (self._corners[3 * tile + axis] for axis in range(3))
            for at in steps(0, self._span, self._width):
                sums = self._sums + (tile * self._span + at)
                self._finish_vector(sums, (image, top, left), first_filter + at, epilogue)

    def _finish_vector(
        self, sums: Pointer, corner: tuple[Lanes, ...], filter: Lanes, epilogue: Epilogue
    ) -> None:
        geometry, arguments = self._geometry, self._arguments
        dtype, width = self._dtype, self._width
        values = _both_ways(_of_sums, 4, lambda k: (sums + k * self._plan.sum_pitch).load(width))
        self.check.value += ((values[0] + values[1]) + (values[2] + values[3])) * 0
        image, top, left = corner
        rows = top, at_most(top + 1, geometry.high.outputs - 1)
        cols = left, at_most(left + 1, geometry.wide.outputs - 1)
        places = [(image, row, col) for row in rows for col in cols]
        bias = (Pointer.at(arguments.bias, dtype) + filter).load(width)
        store(geometry, arguments, epilogue, places, filter, [x + bias for x in values])
