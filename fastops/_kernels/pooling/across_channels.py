"""Pooling with a channel in each lane, which suits windows of any shape.

Channels-last memory is read where it is. Planes are first transposed, a band at a time, into a
buffer that has the channels last.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from fastops._core.dtypes import INT64
from fastops._kernels.pooling.summaries import Summary
from fastops._kernels.pooling.windows import Block, Window, read_block
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.kernel import call_kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer

_COLUMNS = 256  # whose windows are worked out together, for every row to use
_SCRATCH = 3  # the argument after the input and the two results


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


def _results(summary: Summary, block: Block, offset: Lanes) -> list[Pointer]:
    return [Pointer.at(block.arguments[1 + k], x) + offset for k, x in enumerate(summary.results)]


@functools.cache
def channels_last_task(summary: Summary, width: int) -> int:
    """Its extra words are the channels, at least `width`, and the input's four other strides."""

    def task(work: Lanes, number: Lanes, worker: Lanes) -> None:
        block = read_block(work, number)
        channels, item_step, *strides = (block.extras[k] for k in range(5))
        depth, rows, columns = block.axes
        outputs = depth.outputs * rows.outputs * columns.outputs * channels
        for item in steps(block.first_item, block.stop_item):
            source = Pointer.at(block.arguments[0] + item * item_step, summary.dtype)
            results = _results(summary, block, item * outputs)
            _pool_box(summary, width, block, _Image(source, strides, results, channels))

    return compile_kernel(task).address


def _move(
    copy_kernel: Lanes, to: Sequence[Lanes], source: Sequence[Lanes], *extents: Lanes
) -> None:
    words = Pointer.on_stack(INT64, 8)
    for k, word in enumerate((*to, *source, *extents)):
        words[k] = word
    call_kernel(copy_kernel, words.address, (words + 3).address, (words + 6).address)


def _view(corner: Pointer, position_step: Lanes, plane_step: Lanes) -> tuple[Lanes, ...]:
    return corner.address, position_step * corner.dtype.itemsize, plane_step * corner.dtype.itemsize


@functools.cache
def transposing_task(summary: Summary, width: int) -> int:
    """An item is `width` planes, and a block's outputs are adjacent within each.

    The extra words are the planes and the scratch bytes of a worker, then a strided copy and an
    offset into that scratch for the input and for each result.
    """

    def task(work: Lanes, number: Lanes, worker: Lanes) -> None:
        block = read_block(work, number)
        aligned = (block.arguments[_SCRATCH] + (CACHE_LINE - 1)) & -CACHE_LINE
        planes, scratch = block.extras[0], aligned + worker * block.extras[1]
        dtypes = summary.dtype, *summary.results
        copy_kernels = [block.extras[2 + 2 * k] for k in range(len(dtypes))]
        staged, *pooled = (
            Pointer.at(scratch + block.extras[3 + 2 * k], x) for k, x in enumerate(dtypes)
        )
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
            count = at_most(planes - plane, width)
            source = Pointer.at(block.arguments[0], summary.dtype) + (plane * inputs + first)
            views = _view(staged, lanes, one), _view(source, one, inputs)
            _move(copy_kernels[0], *views, last - first + 1, count)
            _pool_box(summary, width, block, image)
            results = _results(summary, block, plane * outputs + first_output)
            for copy_kernel, result, buffer in zip(copy_kernels[1:], results, pooled, strict=True):
                views = _view(result, one, outputs), _view(buffer, lanes, one)
                _move(copy_kernel, *views, last_output - first_output + 1, count)

    return compile_kernel(task).address
