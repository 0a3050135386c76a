"""Counting elements, or adding up their weights, in bins.

Each block fills a table of its own, and the tables are then added in order. Where bins are few, a
block deals its elements out to several copies of the table, since an addition to a bin has to wait
for the one before.
"""

import functools
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._jit import native
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis, add_offsets
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.common.tile_moves import move
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._plan import grid
from fastops._plan.grid import arguments_of, plan_of
from fastops._plan.strides import Layout
from fastops._simd.folds import basic as folds
from fastops._simd.lang import target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import steps
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import Lanes, at_most, lane_numbers
from fastops._simd.lang.memory import Pointer

# All in elements. Weighted sums depend on these, and on nothing about the machine's threads.
PIECE = 2048
BLOCK = 32768
_MOST_BLOCKS = 128
_ELEMENTS_PER_BIN = 8  # at least, in all tables together, so that adding these up costs little
_COPIES = 4
_MOST_COPIED_BINS = 1024  # four copies still fit the first cache
_MOST_TABLE_BYTES = 8 << 20
_BATCH = 256  # elements whose bins are found before any is counted
_AHEAD = 2048  # bytes to prefetch
NO_SETTINGS = (0.0,) * 4
_SETTINGS = len(NO_SETTINGS)

# `binning(x, settings, bins)` gives each element's bin, or `bins` for none, in the dtype of `bins`.
Binning: TypeAlias = Callable[[Lanes, Sequence[Lanes], Lanes], Lanes]

# The plan. An `axes.table` of the pieces follows it: the input's and the weights' offsets, and the
# piece's first row and column. The call's arguments are below.
_PLAN = struct(
    **dict.fromkeys(("loop", "inputs", "pieces", "rows", "cols", "all_rows", "all_cols"), np.intp),
    **dict.fromkeys(("itemsizes", "copy_kernels", "row_steps", "col_steps"), (np.intp, 2)),
)
_TABLES, _BLOCKS, _BLOCK_BYTES, _BINS, _COPY_STEP, _FIRST_SETTING = range(6)
_FIRST_INPUT = _FIRST_SETTING + _SETTINGS
_PLAN_BYTES, _plan_at = _PLAN.itemsize, view_as(_PLAN)
_four_words, _scratch_on_stack = on_stack(4 * WORD_BYTES), on_stack(2 * PIECE * WORD_BYTES)


def _fill(
    binning: Binning,
    inputs: tuple[DType, ...],
    counter: DType,
    index: DType,
    work: Lanes,
    addresses: Lanes,
    length: Lanes,
) -> None:
    """`addresses` holds those of the contiguous elements, of their weights, and of the table."""
    arguments, words = grid.traced_plan_and_arguments(work)[1], Pointer.at(addresses, dt.INT64)
    source, *weights = (Pointer.at(words[k], dtype) for k, dtype in enumerate(inputs))
    table, found = Pointer.at(words[2], counter), Pointer.on_stack(index, _BATCH)
    settings = [arguments[_FIRST_SETTING + k].view(dt.FLOAT64) for k in range(_SETTINGS)]
    bins, width = arguments[_BINS].to(index), target.register_bytes() // 4
    copies = (lane_numbers(index, width) & _COPIES - 1) * arguments[_COPY_STEP].to(index)
    for first in steps(0, length, _BATCH):
        count = at_most(length - first, _BATCH)
        for at in steps(0, count, width):
            for pointer in (source, *weights):
                (pointer + first + at).plus_bytes(_AHEAD).prefetch(width)
            x = (source + first + at).load_some(count - at, width)
            (found + at).store(binning(x, settings, bins) + copies)

        def tally(at: Lanes, first: Lanes = first) -> None:
            bin = table + found[at].to(dt.INT64)
            bin.store(bin.load() + (convert(weights[0][first + at], counter) if weights else 1))

        whole = count & -8
        for at in steps(0, whole, 8):
            for offset in range(8):
                tally(at + offset)
        for at in steps(whole, count):
            tally(at)


@helper
def _fill_from_piece(work: int, piece: int, table: int) -> None:
    plan, address, scratch = _plan_at(plan_of(work)), _four_words(), _scratch_on_stack()
    words = words_at(address)
    words[0], words[1] = arguments_of(work)[_FIRST_INPUT], arguments_of(work)[_FIRST_INPUT + 1]
    words[2] = words[3] = 0
    add_offsets(plan_of(work) + _PLAN_BYTES, 4, piece, words)
    rows, cols = min(plan.rows, plan.all_rows - words[2]), min(plan.cols, plan.all_cols - words[3])
    for k in range(plan.inputs):
        if plan.copy_kernels[k]:
            dense = scratch + k * PIECE * WORD_BYTES, cols * plan.itemsizes[k], plan.itemsizes[k]
            move(
                plan.copy_kernels[k],
                dense,
                (words[k], plan.row_steps[k], plan.col_steps[k]),
                rows,
                cols,
            )
            words[k] = dense[0]
    words[2] = table
    call(plan.loop, work, address, rows * cols)


def _run_block(work: int, block: int, worker: int) -> int:
    pieces, arguments = _plan_at(plan_of(work)).pieces, arguments_of(work)
    blocks = arguments[_BLOCKS]
    for piece in range(pieces * block // blocks, pieces * (block + 1) // blocks):
        _fill_from_piece(work, piece, arguments[_TABLES] + block * arguments[_BLOCK_BYTES])
    return 0


@functools.cache
def _loop(binning: Binning, inputs: tuple[DType, ...], counter: DType, index: DType) -> int:
    return compile_kernel(functools.partial(_fill, binning, inputs, counter, index)).address


@functools.lru_cache(maxsize=1024)
def _grid(
    binning: Binning, layouts: tuple[Layout, ...], counter: DType, index: DType, blocks: int
) -> grid.Grid:
    inputs, shape = tuple(x[0] for x in layouts), layouts[0][1]
    pair = layouts[0], layouts[-1]  # without weights, the input stands in for them
    walk = axes.merged((Axis(n, (pair[0][2][k], pair[1][2][k])) for k, n in enumerate(shape)), 2)
    inner, outer, *rest = walk if len(walk) > 1 else (*walk, Axis(1, (0, 0)))
    cols = min(inner.extent, PIECE)
    rows = 1 if cols > PIECE // 16 else min(outer.extent, PIECE // cols)
    pieces = [
        Axis(ceil_div(inner.extent, cols), (*(step * cols for step in inner.steps), 0, cols)),
        Axis(ceil_div(outer.extent, rows), (*(step * rows for step in outer.steps), rows, 0)),
        *(Axis(axis.extent, (*axis.steps, 0, 0)) for axis in rest),
    ]
    itemsizes = [x[0].itemsize for x in pair]
    words = [_loop(binning, inputs, counter, index), len(inputs)]
    words += [
        math.prod(x.extent for x in pieces),
        rows,
        cols,
        outer.extent,
        inner.extent,
        *itemsizes,
    ]
    for size, step in zip(itemsizes, inner.steps, strict=True):
        words.append(copy_kernel(size) if rows > 1 or (cols > 1 and step != size) else 0)
    words += [*outer.steps, *inner.steps, *axes.table(pieces)]
    return grid.Grid(native.address_of(_run_block), blocks, 0.7 * math.prod(shape), words)


class _Plan(NamedTuple):
    grid: grid.Grid
    arguments: tuple[int, ...]  # from `_BLOCKS` to `_COPY_STEP`
    tables: int
    counter: DType


@functools.lru_cache(maxsize=1024)
def _plan(binning: Binning, layouts: tuple[Layout, ...], bins: int, result: DType) -> _Plan:
    elements = math.prod(layouts[0][1])
    affordable = min(elements // _ELEMENTS_PER_BIN, _MOST_TABLE_BYTES // WORD_BYTES) // (bins + 1)
    copies = _COPIES if elements >= BLOCK and bins <= _MOST_COPIED_BINS else 1
    blocks = max(min(elements // BLOCK, affordable // copies, _MOST_BLOCKS), 1)
    blocks = 1 << blocks.bit_length() - 1  # which most thread counts share evenly
    if len(layouts) > 1:
        counter = dt.FLOAT64
    else:
        exact = result == dt.FLOAT64 or (result == dt.FLOAT32 and elements <= 1 << 24)
        counter = result if exact and blocks * copies == 1 else dt.INT64
    index = dt.UINT32 if bins < 1 << 30 else dt.UINT64
    arguments = blocks, copies * (bins + 1) * counter.itemsize, bins, (bins + 1) * (copies > 1)
    return _Plan(
        _grid(binning, layouts, counter, index, blocks), arguments, blocks * copies, counter
    )


def _zeros(name: str, tables: int, bins: int, dtype: DType) -> ndarray:
    """Tables with a spare bin. The system may grant more than it has, and kill us on using it."""
    size = tables * (bins + 1) * dtype.itemsize
    if size > _physical_memory():
        raise MemoryError(f"{name}: {bins} bins need {size} bytes")
    return np.zeros(tables * (bins + 1), dtype)


@functools.cache
def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):
        return sys.maxsize


_add_up = Reduction("histogram", folds.Sum, lambda _, given, result: Dtypes(given, (result,)))


def histogram(
    name: str,
    binning: Binning,
    inputs: Sequence[ndarray],
    bins: int,
    result: DType,
    settings: tuple[float, ...] = NO_SETTINGS,
) -> ndarray:
    """The totals of `bins` bins. The inputs are the elements, and any weights."""
    if not inputs[0].size:
        return _zeros(name, 1, bins, result)[:-1]
    plan = _plan(binning, tuple([(x.dtype, x.shape, x.strides) for x in inputs]), bins, result)
    tables = _zeros(name, plan.tables, bins, plan.counter)
    plan.grid.run(tables, *plan.arguments, *settings, inputs[0], inputs[-1])
    if plan.tables == 1 and plan.counter == result:
        return tables[:-1]
    return _add_up.run(tables.reshape(plan.tables, -1)[:, :-1], 0, dtype=result)
