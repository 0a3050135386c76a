"""Planning and running a convolution: the tile, the blocks and the scratch memory."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import threads
from fastops._engine.conv.task import AXES, MAX_DEPTH, AxisPlan, Plan, panel_pitch, task
from fastops._engine.conv.window import Axis, Window
from fastops._engine.gemm.tile import tile_shape, vector_width
from fastops._engine.grid import Grid
from fastops._engine.staging import new_scratch, round_up
from fastops._simd.memory import CACHE_LINE

_WINDOW_BYTES = 128 << 10
_SUMS_BYTES = 256 << 10
_BOX_BYTES = 2 << 10  # for each filter; enough to repay staging the weights
_DEPTHWISE_BOX_BYTES = 16 << 10  # the window and the sums stay in the first cache
_DEPTHWISE_TILE = 1, 8  # each input meets one weight, so the tile only has to hide latency
_FEWEST_FILTERS = 32  # in a block; enough to repay staging the window
_ENOUGH_BLOCKS = 64
_NO_BIAS = np.zeros(1, dt.COMPLEX128)  # zero in every dtype


class _Strided(NamedTuple):
    axis: Axis
    input_step: int = 0
    output_step: int = 0


def convolve(
    input: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None,
    out: np.ndarray,
    axes: tuple[Axis, ...],
    groups: int,
) -> None:
    """Fill a non-empty `out`. The weight is in C order. Only the input may be byte-swapped."""
    layout = input.dtype, input.strides, out.strides, weight.shape[:2]
    grid, *room = _plan(*layout, len(input), axes, groups, threads.get_num_threads())
    bias, bias_step = (_NO_BIAS, 0) if bias is None else (bias, bias.strides[0])
    grid.run(input, weight, bias, out, bias_step, new_scratch(*room))


@functools.lru_cache(maxsize=512)
def _plan(
    stored: DType,
    input_steps: tuple[int, ...],
    output_steps: tuple[int, ...],
    weight_shape: tuple[int, int],
    batch: int,
    space: tuple[Axis, ...],
    groups: int,
    most_seats: int,
) -> tuple[Grid, int, int]:
    """The grid, its seats, and the bytes of scratch memory for each."""
    dtype = dt.compute_dtype(dt.canonical("convolution", stored))
    filters, channels, width = weight_shape[0] // groups, weight_shape[1], vector_width(dtype)
    strided = [
        _Strided(Axis(batch, batch), input_steps[0], output_steps[0]),
        *_merged(list(map(_Strided, space, input_steps[2:], output_steps[2:]))),
    ]
    axes = [each.axis for each in strided]
    rows, vectors = _tile_for(dtype, filters)
    window = _window_for(axes, dtype, _DEPTHWISE_BOX_BYTES if rows == 1 else _BOX_BYTES)
    boxes = [-(-axis.outputs // box) for axis, box in zip(axes, window.box, strict=True)]
    starts, taps = window.vector_starts(), math.prod(axis.taps for axis in axes)

    per_channel = window.planes * window.channel_pitch
    chunk = _even_part(
        channels, min(_WINDOW_BYTES // (per_channel * dtype.itemsize), MAX_DEPTH // taps)
    )
    sums_pitch = (round_up(starts[-1] + width, width) // width | 1) * width
    wanted_parts = -(-_ENOUGH_BLOCKS // (groups * math.prod(boxes)))
    most_filters = max(filters // wanted_parts, _FEWEST_FILTERS)
    most_filters = min(most_filters, _SUMS_BYTES // ((sums_pitch + MAX_DEPTH) * dtype.itemsize))
    block_filters = rows * _even_part(-(-filters // rows), -(-most_filters // rows))
    group_blocks = math.prod(boxes) * -(-filters // block_filters)
    block_groups = _even_part(groups, groups * group_blocks // _ENOUGH_BLOCKS)

    sums_at = chunk * per_channel + width  # the last vector may overhang
    panel_at = sums_at + block_filters * sums_pitch
    elements = panel_at + block_filters * panel_pitch(dtype)
    plan = Plan(
        groups=groups,
        groups_per_block=block_groups,
        filters=filters,
        filters_per_block=block_filters,
        channels=channels,
        chunk=chunk,
        taps=taps,
        depth=_even_part(chunk * taps, MAX_DEPTH),
        input_step=input_steps[1],
        output_step=output_steps[1],
        planes=window.planes,
        channel_pitch=window.channel_pitch,
        vectors=len(starts),
        seat_bytes=round_up(elements * dtype.itemsize, CACHE_LINE),
        sums_at=sums_at,
        sums_pitch=sums_pitch,
        panel_at=panel_at,
    )
    words = list(plan)
    shapes = zip(window.box, boxes, window.spans, window.pitches, strict=True)
    for (axis, *byte_steps), shape in zip(strided, shapes, strict=True):
        words += AxisPlan(axis.inputs, axis.outputs, axis.stride, *shape, *byte_steps)
    words += [*window.shifts(), *starts, *window.offsets(chunk).tolist()]

    blocks = group_blocks * -(-groups // block_groups)
    results = groups * filters * math.prod(axis.outputs for axis in axes)
    nanoseconds = results * (0.3 + channels * taps / (4 * width))
    seats = min(blocks, most_seats)
    grid = Grid(task(stored, rows, vectors), blocks, nanoseconds, words, seats)
    return grid, seats, plan.seat_bytes


def _merged(space: list[_Strided]) -> list[_Strided]:
    """Exactly three axes. Neighbours that the kernel does not slide along become one long one."""
    kept: list[_Strided] = []
    for inner in space:
        length = inner.axis.inputs
        if inner.axis.is_pointwise and length == 1:
            continue
        follows = kept and kept[-1][1:] == (length * inner.input_step, length * inner.output_step)
        if follows and inner.axis.is_pointwise and kept[-1].axis.is_pointwise:
            length *= kept.pop().axis.inputs
            inner = inner._replace(axis=Axis(length, length))
        kept.append(inner)
    return [_Strided(Axis(1, 1))] * (AXES - 1 - len(kept)) + kept


def _tile_for(dtype: DType, filters: int) -> tuple[int, int]:
    rows, vectors = tile_shape(dtype)
    return _DEPTHWISE_TILE if 2 * filters < rows or filters == 1 else (rows, vectors)


def _window_for(axes: Sequence[Axis], dtype: DType, box_bytes: int) -> Window:
    """The window of the largest box, up to this size, in which one channel fits."""
    positions, width = box_bytes // dtype.itemsize, vector_width(dtype)
    while True:
        window = Window(axes, _box(axes, positions), width)
        size = window.planes * window.channel_pitch * dtype.itemsize
        if size <= _WINDOW_BYTES or positions <= width:
            return window
        positions //= 2


def _box(axes: Sequence[Axis], positions: int) -> list[int]:
    """Long rows, but several of them where neighbouring rows share their input."""
    box: list[int] = []
    high = axes[-2]
    lines = min(high.outputs, 4) if high.taps > 1 and positions >= 256 else 1
    for axis in reversed(axes):
        box.insert(0, _even_part(axis.outputs, positions if box else positions // lines))
        positions //= box[0]
    return box


def _even_part(total: int, most: int) -> int:
    """The size that cuts `total` most evenly into the fewest parts of at most `most`, or 1."""
    parts = -(-total // max(most, 1))
    return -(-total // parts)
