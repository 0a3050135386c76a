"""Pooling with a channel in each lane, which suits windows of any shape.

Channels-last memory is read where it is. Planes are first transposed, a band at a time, into a
buffer that has the channels last.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from fastops._core.dtypes import INT64
from fastops._kernels.common.strided_copy import Extents, Tile, call_copy
from fastops._kernels.pooling.summaries import Summary
from fastops._kernels.pooling.windows import Arguments, Block, Tiling, Window, locate_block
from fastops._plan import grid
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int

_COLUMNS = 256  # whose windows are worked out together, for every row to use


class ChannelsLastPlan(NamedTuple):
    tiling: Tiling
    channels: Int
    item_step: Int  # of the input, in bytes
    steps: Annotated[Int, 3]


class TransposingPlan(NamedTuple):
    tiling: Tiling
    planes: Int
    worker_bytes: Int
    # For the input and each result: its `copy_kernel`, and where it lies in a worker's scratch.
    copy_kernels: Annotated[Int, 3]
    offsets: Annotated[Int, 3]


class _Image(NamedTuple):
    """One item. Steps are in bytes; the results are dense."""

    source: Pointer
    steps: Sequence[Lanes]
    results: Sequence[Pointer]
    channels: Lanes


def _pool_pixel(
    summary: Summary, width: int, block: Block, image: _Image, windows: Sequence[Window], at: Lanes
) -> None:
    (depth, rows, columns), (slab, band, run) = block.axes, windows
    first = (slab.start * rows.size + band.start) * columns.size + run.start
    for channel in steps(0, image.channels, width):
        channel = at_most(channel, image.channels - width)  # the last overlaps the one before
        state = Variable(summary.start(first.spread(width)))
        for z in steps(slab.start, slab.stop, depth.dilation):
            for y in steps(band.start, band.stop, rows.dilation):
                row = (image.source + channel).plus_bytes(z * image.steps[0] + y * image.steps[1])
                for x in steps(run.start, run.stop, columns.dilation):
                    tap = row.plus_bytes(x * image.steps[2]).load(width)
                    position = (z * rows.size + y) * columns.size + x
                    state.value = summary.add(state.value, tap, position)
        found = summary.finish(state.value, (slab.weight * band.weight, run.weight), block.divisor)
        for result, values in zip(image.results, found, strict=True):
            (result + (at * image.channels + channel)).store(values)


def _pool_box(summary: Summary, width: int, block: Block, image: _Image) -> None:
    depth, rows, columns = block.axes
    runs = Pointer.on_stack(INT64, 3 * _COLUMNS)
    for left in steps(columns.first, columns.stop, _COLUMNS):
        count = at_most(columns.stop - left, _COLUMNS)
        for x in steps(0, count):
            for field, value in enumerate(columns.window(left + x)):
                runs[3 * x + field] = value
        for z in steps(depth.first, depth.stop):
            slab = depth.window(z)
            for y in steps(rows.first, rows.stop):
                band, at = rows.window(y), (z * rows.outputs + y) * columns.outputs + left
                for x in steps(0, count):
                    run = Window(*(runs[3 * x + field] for field in range(3)))
                    _pool_pixel(summary, width, block, image, (slab, band, run), at + x)


def _results(summary: Summary, arguments: Arguments, offset: Lanes) -> list[Pointer]:
    return [Pointer.at(arguments.results[k], x) + offset for k, x in enumerate(summary.results)]


@grid.task
def channels_last_task(
    plan: ChannelsLastPlan,
    arguments: Arguments,
    number: Lanes,
    _: Lanes,
    summary: Summary,
    width: int,
) -> None:
    """There are at least `width` channels."""
    block = locate_block(plan.tiling, number)
    channels, strides = plan.channels, [plan.steps[k] for k in range(3)]
    depth, rows, columns = block.axes
    outputs = depth.outputs * rows.outputs * columns.outputs * channels
    for item in steps(block.first_item, block.stop_item):
        source = Pointer.at(arguments.input + item * plan.item_step, summary.dtype)
        results = _results(summary, arguments, item * outputs)
        _pool_box(summary, width, block, _Image(source, strides, results, channels))


def _view(corner: Pointer, position_step: Lanes, plane_step: Lanes) -> Tile:
    size = corner.dtype.itemsize
    return Tile(corner.address, position_step * size, plane_step * size)


@grid.task
def transposing_task(
    plan: TransposingPlan,
    arguments: Arguments,
    number: Lanes,
    worker: Lanes,
    summary: Summary,
    width: int,
) -> None:
    """An item is `width` planes, and a block's outputs are adjacent within each."""
    block = locate_block(plan.tiling, number)
    scratch = arguments.scratch + worker * plan.worker_bytes
    dtypes = summary.dtype, *summary.results
    copy_kernels = [plan.copy_kernels[k] for k in range(len(dtypes))]
    staged, *pooled = (Pointer.at(scratch + plan.offsets[k], x) for k, x in enumerate(dtypes))
    one, lanes = constant(1, INT64), constant(width, INT64)
    first = last = first_output = last_output = constant(0, INT64)
    inputs, outputs, strides = one, one, list[Lanes]()
    for axis in block.axes[::-1]:
        strides.insert(0, inputs * (width * summary.dtype.itemsize))
        first += inputs * at_least(axis.bounds(axis.first)[0], 0)
        last += inputs * (at_most(axis.bounds(axis.stop - 1)[1], axis.size) - 1)
        first_output += outputs * axis.first
        last_output += outputs * (axis.stop - 1)
        inputs, outputs = inputs * axis.size, outputs * axis.outputs
    shifted = [buffer + first_output * -width for buffer in pooled]
    image = _Image(staged + first * -width, strides, shifted, lanes)

    for plane in steps(block.first_item * width, block.stop_item * width, width):
        count = at_most(plan.planes - plane, width)
        source = Pointer.at(arguments.input, summary.dtype) + (plane * inputs + first)
        views = _view(staged, lanes, one), _view(source, one, inputs)
        call_copy(copy_kernels[0], *views, Extents(last - first + 1, count))
        _pool_box(summary, width, block, image)
        results = _results(summary, arguments, plane * outputs + first_output)
        for kernel, result, buffer in zip(copy_kernels[1:], results, pooled, strict=True):
            views = _view(result, one, outputs), _view(buffer, lanes, one)
            call_copy(kernel, *views, Extents(last_output - first_output + 1, count))
