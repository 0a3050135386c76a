"""Folds of the elements that share a label.

A block folds a split of some lines into a table with a row for each label. The lines share their
labels, so each has a lane. The tables, the *parts*, are then merged in order and finished.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import INT64, UINT64, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.strided_copy import Extents, Tile, call_copy, copy_kernel
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.lines import tiles
from fastops._kernels.lines.tiles import FEWEST_LANES, MOST_LANES, TILE, Blocks, Window
from fastops._plan import grid
from fastops._plan.refs import Ref, new
from fastops._plan.steps import Host, step
from fastops._runtime.threads import get_num_threads
from fastops._simd.folds.groups import GroupFold, State, wide_dtype
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, opaque
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import Address, Int, Table

_WORD = INT64.itemsize
_ENOUGH_BLOCKS, _SMALLEST_SPLIT, _MERGED_AT_ONCE = 32, 32768, 2048
_FEWEST_FOR_VECTORS = 4  # lines
_BATCH, _AHEAD = 8, 256  # elements to read at once, and to prefetch
_TABLE_BYTES = 256 << 10  # which stay in the second cache


class _Plan(NamedTuple):
    blocks: Blocks
    lane_steps: Annotated[Int, 2]  # of the values and the parts
    runs: Table  # where the values and the labels of each run start
    run: Int  # elements that lie evenly apart
    steps: Annotated[Int, 2]  # within a run
    length: Int
    splits: Int
    split_length: Int
    first_position: Int
    groups: Int
    field_bytes: Int  # of a part
    worker_bytes: Int
    copy_values: Int
    copy_words: Int


class _Arguments(NamedTuple):
    values: Address
    labels: Address
    parts: Address
    scratch: Address


class _Merging(NamedTuple):
    parts: Annotated[Address, INT64]
    result: Address
    count: Int
    size: Int
    ddof: Int


def check_labels(name: str, labels: Any, groups: int) -> None:
    if labels.size and (largest := int(labels.max())) >= groups:
        raise ValueError(f"{name}: label {largest} is out of range for num_labels={groups}")


def fold_groups(
    name: str, kind: type[GroupFold], values: Ref, labels: Ref, groups: int, first_position: int
) -> Ref:
    """The meta of the parts: (splits, fields, *other axes, groups). Labelled axes come last."""
    others = values.shape[: values.ndim - labels.ndim]
    lines, length = max(math.prod(others), 1), labels.size
    # A split should have many more elements than its table has rows, but two are worth more.
    affordable = max(length // (16 * groups + 16), min(length // (2 * groups + 2), 2))
    wanted = ceil_div(_ENOUGH_BLOCKS, ceil_div(lines, FEWEST_LANES))
    splits = max(min(wanted, affordable, values.size // _SMALLEST_SPLIT), 1)
    parts = new((splits, kind.fields, *others, groups), INT64)
    return step(_plan_folding, parts, name, kind, values, labels, first_position)


def merge_parts(
    kind: type[GroupFold], parts: Ref, given: DType, result: DType | None, ddof: int
) -> Ref:
    """The meta of the finished groups, or without a `result` dtype, of one part for all."""
    shape = (1, *parts.shape[1:]) if result is None else parts.shape[2:]
    merged = new(shape, INT64 if result is None else result)
    return step(_plan_merging, merged, kind, parts, wide_dtype(given), result, ddof)


def _runs(shape: Sequence[int], *strides: Sequence[int]) -> list[Axis]:
    """`axes.merged`, but in C order, which is the order of the positions."""
    walk: list[Axis] = []
    for axis in reversed(list(map(Axis, shape, zip(*strides, strict=True)))):
        if walk and axis.steps == tuple(x * walk[-1].extent for x in walk[-1].steps):
            walk[-1] = Axis(walk[-1].extent * axis.extent, walk[-1].steps)
        elif axis.extent > 1:
            walk.append(axis)
    return walk or [Axis(1, (0, 0))]


def _plan_folding(
    parts: Ref, name: str, kind: type[GroupFold], values: Ref, labels: Ref, first_position: int
) -> None:
    splits, fields, *others, groups = parts.shape
    row_bytes = (groups + 1) * fields * _WORD
    width = tiles.WIDTH if math.prod(others) >= _FEWEST_FOR_VECTORS else 1
    most = min(max(_TABLE_BYTES // row_bytes // width, 1) * width, MOST_LANES) if width > 1 else 1
    strides = values.strides[: len(others)], parts.strides[2:-1]
    blocks, count, across = tiles.blocks_of(others, strides, values.itemsize, most)
    inner, *outer = _runs(labels.shape, values.strides[len(others) :], labels.strides)
    plan = _Plan(
        blocks=blocks,
        lane_steps=across.steps,
        runs=axes.table(outer),
        run=inner.extent,
        steps=inner.steps,
        length=labels.size,
        splits=splits,
        split_length=ceil_div(labels.size, splits),
        first_position=first_position,
        groups=groups,
        field_bytes=parts.strides[1],
        worker_bytes=round_up(row_bytes * blocks.lanes, CACHE_LINE) + 4 * CACHE_LINE,
        copy_values=tiles.staging_kernel(across, 0, values.itemsize) if width > 1 else 0,
        copy_words=copy_kernel(_WORD),
    )
    workers = min(get_num_threads(), count * splits)
    scratch = new([workers * plan.worker_bytes], dt.UINT8)
    task = _fold(kind, values.dtype, labels.dtype, width)
    nanoseconds = values.size * (0.4 if width > 1 else 1) + parts.size
    grid.Grid(task.address, count * splits, nanoseconds, plan, workers).launch(
        _Arguments(values, labels, parts, scratch), Host(check_labels, name, labels, groups)
    )


def _plan_merging(
    merged: Ref, kind: type[GroupFold], parts: Ref, wide: DType, result: DType | None, ddof: int
) -> None:
    size = math.prod(parts.shape[2:])
    blocks = grid.Grid(
        _merge(kind, wide, result).address, ceil_div(size, _MERGED_AT_ONCE), 0.3 * parts.size
    )
    blocks.launch(_Merging(contiguous(parts, INT64), merged, len(parts), size, ddof))


@grid.task
def _fold(
    plan: _Plan,
    arguments: _Arguments,
    block: Lanes,
    worker: Lanes,
    kind: type[GroupFold],
    dtype: DType,
    label_dtype: DType,
    width: int,
) -> Lanes:
    """The status tells of a label that is too large. Those and negative ones get a spare row."""
    # One line is computed in two lanes, since LLVM would make branches of scalar choices.
    fold, split = kind(wide_dtype(dtype), max(width, 2)), block % plan.splits
    (offset, part_offset), lines = plan.blocks.locate(block // plan.splits, 2)
    lanes = plan.blocks.lanes if width > 1 else constant(1, INT64)
    table = (arguments.scratch + worker * plan.worker_bytes + CACHE_LINE - 1) & -CACHE_LINE
    empty, value_step, label_step = fold.start(), plan.steps[0], plan.steps[1]

    def cells(row: Lanes, lane: Lanes | int) -> list[Pointer]:
        first = table + (row * kind.fields * lanes + lane) * _WORD
        return [Pointer.at(first, x.dtype) + lanes * k for k, x in enumerate(empty)]

    def keep(places: list[Pointer], state: State) -> None:
        for place, value in zip(places, state, strict=True):
            place.store(value if width > 1 else opaque(value)[0])

    def take(places: list[Pointer], x: Any, position: Lanes) -> None:
        before: Any = tuple(place.load(width).spread(fold.width) for place in places)
        x = opaque(x.to(fold.dtype).spread(fold.width))
        keep(places, fold.step(before, x, position.spread(fold.width)))

    for row in steps(0, plan.groups + 1):
        for lane in steps(0, lines, width):
            keep(cells(row, lane), empty)
    compared = UINT64 if label_dtype.kind == "u" else INT64
    largest, done = Variable(constant(0, compared)), Variable(split * plan.split_length)

    def row_of(labels: Lanes, at: Lanes) -> Lanes:
        label = Pointer.at(labels + at * label_step, label_dtype).load().to(compared)
        largest.value = at_least(largest.value, label)
        return at_most(label.view(UINT64), plan.groups.view(UINT64)).view(INT64)

    def take_scalars(values: Lanes, labels: Lanes, count: Lanes, position: Lanes) -> None:
        """A batch is read before any store, since a load may wait for earlier stores' addresses."""
        whole = count & -_BATCH
        for start, stop, size in (0, whole, _BATCH), (whole, count, 1):
            for at in steps(start, stop, size):
                for array, stride in (values, value_step), (labels, label_step):
                    Pointer.at(array + (at + _AHEAD) * stride, dt.UINT8).prefetch()
                rows = [row_of(labels, at + k) for k in range(size)]
                xs = [Pointer.at(values + (at + k) * value_step, dtype).load() for k in range(size)]
                for k, (row, x) in enumerate(zip(rows, xs, strict=True)):
                    take(cells(row, 0), x, position + at + k)

    def take_vectors(values: Lanes, labels: Lanes, count: Lanes, position: Lanes) -> None:
        view = Tile(values, value_step, plan.lane_steps[0])
        window = Window(dtype, view, Extents(count, lines), plan.copy_values)
        window.fetch()
        for at in steps(0, count):
            row = row_of(labels, at)
            for lane in steps(0, lines, width):
                window.prefetch(at, lane)
                x = window.at(at, lane).load_some(lines - lane, width)
                take(cells(row, lane), x, position + at)

    stop = at_most(done.value + plan.split_length, plan.length)
    with repeat_while(lambda: done.value < stop):
        first, within = done.value, done.value % plan.run
        to_values, to_labels = tiles.offsets_at(plan.runs, 2, first // plan.run)
        values = arguments.values + offset + to_values + within * value_step
        labels = arguments.labels + to_labels + within * label_step
        count = at_most(stop - first, plan.run - within)
        position = plan.first_position + first
        if width > 1:
            count = at_most(count, TILE // lines)
        (take_vectors if width > 1 else take_scalars)(values, labels, count, position)
        done.value = first + count

    word = constant(_WORD, INT64)
    for field in steps(0, kind.fields):
        part = arguments.parts + (split * kind.fields + field) * plan.field_bytes + part_offset
        ours = Tile(table + field * lanes * _WORD, word, lanes * (kind.fields * _WORD))
        theirs = Tile(part, plan.lane_steps[1], word)
        call_copy(plan.copy_words, theirs, ours, Extents(lines, plan.groups))
    return (largest.value >= plan.groups.view(compared)).to(INT64)


@grid.task
def _merge(
    plan: None,
    arguments: _Merging,
    block: Lanes,
    worker: Lanes,
    kind: type[GroupFold],
    wide: DType,
    result: DType | None,
) -> None:
    parts, merged, count, size, ddof = arguments
    fold = kind(wide, target.vector_width(INT64))
    stop = at_most((block + 1) * _MERGED_AT_ONCE, size)
    for at in steps(block * _MERGED_AT_ONCE, stop, fold.width):
        state = Variable(fold.start())
        for index in steps(0, count):
            part = tuple(
                (parts + (index * kind.fields + k) * size + at)
                .load_some(stop - at, fold.width)
                .view(x.dtype)
                for k, x in enumerate(fold.start())
            )
            state.value = fold.merge(state.value, part)
        if result is not None:
            finished = fold.finish(state.value, ddof.to(dt.FLOAT64))
            (Pointer.at(merged, result) + at).store_some(stop - at, finished)
            continue
        for field, value in enumerate(state.value):
            (Pointer.at(merged, value.dtype) + size * field + at).store_some(stop - at, value)
