"""Planning a convolution: the kernel, the blocks and the scratch memory.

The shapes alone fix the kernel and its chunk of channels, and with them the order of every sum.
So boxes and filters can be dealt out to suit the layout and the threads, and no bit changes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, even_share, round_up
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.common.staging import new_scratch
from fastops._kernels.conv import depthwise, general
from fastops._kernels.conv.block import AXES, Arguments, AxisPlan, Plan, Source
from fastops._kernels.conv.epilogue import finisher
from fastops._kernels.conv.general import MAX_DEPTH
from fastops._kernels.conv.window import Axis, Window
from fastops._kernels.gemm.tile import tile_shape
from fastops._plan.grid import Grid
from fastops._plan.refs import Ref
from fastops._runtime import threads
from fastops._runtime.threads import WORK_PER_WORKER
from fastops._simd.lang import target
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.target import has_32_registers, vector_width

_WINDOW_BYTES = 256 << 10
_SUMS_BYTES = 512 << 10  # with the staged weights
_BOX_BYTES = 4 << 10  # for each filter; enough to repay staging the weights
_THIN_BOX_BYTES = 16 << 10  # where a group has few filters; the window stays in the first cache
_SMALLEST_BOX_BYTES = 1 << 10
_INTERLEAVED_VECTORS = 3  # of channels that a depthwise block stages from channels-last input
_THIN_TILE = 1, 8
_FEWEST_FILTERS = 32  # in a block; enough to repay staging the window
_BLOCKS_PER_WORKER = 4
_TINY = 2000  # nanoseconds of work; less does not repay compiling a kernel to suit it
_NO_BIAS = np.zeros(1, dt.COMPLEX128)  # zero in every dtype


class _Strided(NamedTuple):
    axis: Axis
    input_step: int = 0
    output_step: int = 0
    residual_step: int = 0


class _Problem(NamedTuple):
    source: Source
    dtype: DType  # to compute in
    axes: list[Axis]
    groups: int
    filters: int  # in a group
    channels: int
    taps: int
    wanted_blocks: int
    is_tiny: bool

    def boxes(self, window: Window) -> list[int]:
        return [
            ceil_div(axis.outputs, box) for axis, box in zip(self.axes, window.box, strict=True)
        ]

    def window(self, box_bytes: int, shares: int) -> Window:
        """For boxes of at most this size, smaller if `shares` blocks each are not enough."""
        while True:
            window = _window_for(self.axes, self.dtype, box_bytes)
            enough = shares * math.prod(self.boxes(window)) >= self.wanted_blocks
            if enough or box_bytes <= _SMALLEST_BOX_BYTES:
                return window
            box_bytes //= 2


class _Method(NamedTuple):
    """A kernel, and how it wants its work cut. Sizes are in elements."""

    task: int
    window: Window
    chunk: int
    depth: int
    filters_per_block: int
    overhang: int  # of a tile, beyond the window
    starts: Sequence[int] = ()
    sums_pitch: int = 0
    panel_pitch: int = 0


def convolve(
    out: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    space: tuple[Axis, ...],
    groups: int,
    residual: Ref | None = None,
    activation: Activation | None = None,
) -> None:
    """Fill a non-empty `out`. The weight is in C order. Only the input may be byte-swapped.

    A `residual` has the shape of `out`. It and the `activation` are for float32 and float64.
    """
    residual_steps = (0,) * out.ndim if residual is None else residual.strides
    stored, batch, input_steps, output_steps = input.dtype, len(input), input.strides, out.strides
    dtype, most_workers = dt.compute_dtype(out.dtype), threads.get_num_threads()
    filters, channels = len(weight) // groups, weight.shape[1]
    taps = math.prod(axis.taps for axis in space)
    results = batch * groups * filters * math.prod(axis.outputs for axis in space)
    nanoseconds = results * (0.3 + channels * taps / (4 * vector_width(dtype)))
    wanted = min(_BLOCKS_PER_WORKER * most_workers, 1 + int(nanoseconds // WORK_PER_WORKER))

    strided = [
        _Strided(Axis(batch, batch), input_steps[0], output_steps[0], residual_steps[0]),
        *_merged(list(map(_Strided, space, input_steps[2:], output_steps[2:], residual_steps[2:]))),
    ]
    is_tiny = nanoseconds < _TINY
    channels_last = input_steps[1] == stored.itemsize != strided[-1].input_step
    can_transpose = dtype in dt.FLOATING and groups * channels >= vector_width(dtype)
    source = Source(stored, channels_last and can_transpose and not is_tiny)
    axes = [each.axis for each in strided]
    problem = _Problem(source, dtype, axes, groups, filters, channels, taps, wanted, is_tiny)
    method = _method_for(problem, [Axis(batch, batch), *space])

    window, boxes = method.window, problem.boxes(method.window)
    group_blocks = math.prod(boxes) * ceil_div(filters, method.filters_per_block)
    together = max(method.chunk // channels, 1)
    rounds = ceil_div(groups, together)
    block_groups = together * even_share(rounds, rounds * group_blocks // (2 * wanted))
    sums_at = method.chunk * window.channel_size + method.overhang
    panel_at = sums_at + method.filters_per_block * method.sums_pitch
    elements = panel_at + method.filters_per_block * method.panel_pitch
    inner = strided[-1]
    residual_step = None if residual is None else inner.residual_step
    plan = Plan(
        groups=groups,
        groups_per_block=block_groups,
        filters=filters,
        filters_per_block=method.filters_per_block,
        channels=channels,
        chunk=method.chunk,
        taps=taps,
        depth=method.depth,
        input_step=input_steps[1],
        output_step=output_steps[1],
        residual_step=residual_steps[1],
        finish=finisher(dtype, activation, inner.output_step, residual_step),
        planes=window.planes,
        channel_pitch=window.channel_pitch,
        vectors=len(method.starts),
        worker_bytes=round_up(elements * dtype.itemsize, CACHE_LINE) + CACHE_LINE,  # `next_block`
        sums_at=sums_at,
        sums_pitch=method.sums_pitch,
        panel_at=panel_at,
        axes=_axis_plans(strided, window, boxes),
        shifts=window.shifts(),
        starts=method.starts,
        offsets=window.offsets(method.chunk),
    )
    blocks = group_blocks * ceil_div(groups, block_groups)
    workers = min(blocks, most_workers)
    arguments = Arguments(
        input=input,
        weight=weight,
        bias=_NO_BIAS if bias is None else bias,
        bias_step=0 if bias is None else bias.strides[0],
        residual=residual,
        output=out,
        scratch=new_scratch(workers, plan.worker_bytes),
    )
    Grid(method.task, blocks, nanoseconds, plan, workers).launch(arguments)


def _axis_plans(strided: list[_Strided], window: Window, boxes: list[int]) -> list[AxisPlan]:
    return [
        AxisPlan(
            inputs=axis.inputs,
            outputs=axis.outputs,
            taps=axis.taps,
            stride=axis.stride,
            box=window.box[k],
            boxes=boxes[k],
            span=window.spans[k],
            pitch=window.pitches[k],
            input_step=input_step,
            output_step=output_step,
            residual_step=residual_step,
        )
        for k, (axis, input_step, output_step, residual_step) in enumerate(strided)
    ]


def _method_for(problem: _Problem, unmerged: list[Axis]) -> _Method:
    """Which axes merge depends on the layout, so they have no say in the order of the sums."""
    thin = problem.filters < 4 and not problem.is_tiny
    box_bytes, window_bytes = _THIN_BOX_BYTES if thin else _BOX_BYTES, _WINDOW_BYTES
    if problem.taps == 1 and not thin:  # no halo to repay, and much to prefetch into the same cache
        box_bytes, window_bytes = box_bytes // 2, window_bytes // 2
    channel_size = _window_for(unmerged, problem.dtype, box_bytes).channel_size
    most = min(window_bytes // (channel_size * problem.dtype.itemsize), MAX_DEPTH // problem.taps)
    high = unmerged[-2]
    has_columns = 1 < high.taps <= depthwise.MAX_HEIGHT and 2 * high.outputs > depthwise.ROWS
    if thin and problem.channels <= most and has_columns and problem.axes[-2:] == unmerged[-2:]:
        return _depthwise(problem)
    tile = _THIN_TILE if thin else _tile_for(problem)
    return _general(problem, box_bytes, even_share(problem.channels, most), *tile)


def _general(problem: _Problem, box_bytes: int, chunk: int, rows: int, vectors: int) -> _Method:
    dtype, filters, width = problem.dtype, problem.filters, vector_width(problem.dtype)
    window = problem.window(box_bytes, problem.groups * ceil_div(filters, 2 * _FEWEST_FILTERS))
    starts, panel_pitch = window.vector_starts(), general.panel_pitch(dtype)
    sums_pitch = (round_up(starts[-1] + width, width) // width | 1) * width
    parts = ceil_div(problem.wanted_blocks, problem.groups * math.prod(problem.boxes(window)))
    most = max(ceil_div(filters, parts), _FEWEST_FILTERS)
    most = min(most, _SUMS_BYTES // ((sums_pitch + panel_pitch) * dtype.itemsize))
    block_filters = rows * even_share(ceil_div(filters, rows), ceil_div(most, rows))
    task, depth = general.task(problem.source, rows, vectors).address, chunk * problem.taps
    depth = even_share(depth, MAX_DEPTH)
    return _Method(
        task, window, chunk, depth, block_filters, width, starts, sums_pitch, panel_pitch
    )


def _depthwise(problem: _Problem) -> _Method:
    """Groups are staged several at a time if their planes are small or interleaved."""
    width, channels = vector_width(problem.dtype), problem.channels
    together = (
        ceil_div(_INTERLEAVED_VECTORS * width, channels) if problem.source.channels_last else 1
    )
    box_bytes = _BOX_BYTES // 2 if problem.source.channels_last else _THIN_BOX_BYTES
    window = problem.window(box_bytes, ceil_div(problem.groups, together))
    fitting = _THIN_BOX_BYTES // (channels * window.channel_size * problem.dtype.itemsize)
    chunk = channels * min(max(together, fitting), problem.groups)
    task = depthwise.task(problem.source, window.places(-2)).address
    overhang = round_up(depthwise.ROWS * window.pitches[-2] + width, width)
    return _Method(task, window, chunk, channels * problem.taps, problem.filters, overhang)


def _merged(space: list[_Strided]) -> list[_Strided]:
    """Exactly three axes. Neighbours that the kernel does not slide along become one long one."""
    kept: list[_Strided] = []
    for inner in space:
        length = inner.axis.inputs
        if inner.axis.is_pointwise and length == 1:
            continue
        follows = kept and kept[-1][1:] == tuple(length * step for step in inner[1:])
        if follows and inner.axis.is_pointwise and kept[-1].axis.is_pointwise:
            length *= kept.pop().axis.inputs
            inner = inner._replace(axis=Axis(length, length))
        kept.append(inner)
    return [_Strided(Axis(1, 1))] * (AXES - 1 - len(kept)) + kept


def _tile_for(problem: _Problem) -> tuple[int, int]:
    """Of the shapes with as many sums as the product's tile, the one that wastes the least."""
    rows, vectors = tile_shape(problem.dtype)
    if rows != 6 or problem.dtype not in dt.FLOATING or problem.is_tiny:
        return rows, vectors
    if problem.taps == 1 and problem.filters >= 10 * rows:  # this is a matrix product
        return rows, vectors
    heights = (8, 6, 4) if has_32_registers() else (6, 4)
    straddles_lines = problem.taps > 1 and target.register_bytes() == CACHE_LINE
    load_cost = 2.5 if straddles_lines else 0.5 if has_32_registers() else 0.25
    best = min(heights, key=lambda rows: round_up(problem.filters, rows) * (1 + load_cost / rows))
    return best, rows * vectors // best


def _window_for(axes: Sequence[Axis], dtype: DType, box_bytes: int) -> Window:
    """The window of the largest box, up to this size, in which one channel fits."""
    positions, width = box_bytes // dtype.itemsize, vector_width(dtype)
    while True:
        window = Window(axes, _box(axes, positions), width)
        if window.channel_size * dtype.itemsize <= _WINDOW_BYTES or positions <= width:
            return window
        positions //= 2


def _box(axes: Sequence[Axis], positions: int) -> list[int]:
    """Long rows, but several of them where neighbouring rows share their input."""
    box: list[int] = []
    high = axes[-2]
    lines = min(high.outputs, depthwise.ROWS) if high.taps > 1 and positions >= 256 else 1
    for axis in reversed(axes):
        box.insert(0, even_share(axis.outputs, positions if box else positions // lines))
        positions //= box[0]
    return box
