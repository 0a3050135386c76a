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
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._jit import native
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, words_at
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis, add_offsets
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.common.tile_moves import stage
from fastops._kernels.copy.strided import zeroed
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._plan import grid
from fastops._plan.grid import arguments_at, plan_of
from fastops._plan.refs import Ref, as_ref, new
from fastops._plan.steps import Into, step
from fastops._simd.folds import basic as folds
from fastops._simd.lang import records, target
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import steps
from fastops._simd.lang.lanes import Lanes, at_most, lane_numbers
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int, Table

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
SETTINGS = 4


class Settings(NamedTuple):
    values: Sequence[Lanes]  # the first `SETTINGS`
    table: Pointer  # any that follow


# `binning(x, settings, bins)` gives each element's bin, or `bins` for none, in the dtype of `bins`.
Binning: TypeAlias = Callable[[Lanes, Settings, Lanes], Lanes]
_EachInput: TypeAlias = Annotated[Int, 2]  # the elements and their weights


class _Plan(NamedTuple):
    loop: Int
    inputs: Int
    bins: Int
    copy_step: Int  # bins from one copy of a block's table to the next, or 0 if there is one
    blocks: Int
    block_bytes: Int
    pieces: Int
    rows: Int  # of a piece
    cols: Int
    all_rows: Int
    all_cols: Int
    piece_axes: Table  # an `axes.table` of the inputs' offsets and a piece's first row and column
    itemsizes: _EachInput
    copy_kernels: _EachInput  # null for an input that is not staged
    row_steps: _EachInput
    col_steps: _EachInput


class _Arguments(NamedTuple):
    tables: Address
    settings: Address
    inputs: Annotated[Address, 2]


class _Piece(NamedTuple):
    """The argument of the loop."""

    inputs: Annotated[Address, 2]  # contiguous
    length: Int
    table: Address
    bins: Int
    copy_step: Int
    settings: Annotated[Address, dt.FLOAT64]


_plan_at, _arguments_at, _piece_at = map(records.view, (_Plan, _Arguments, _Piece))
_piece_on_stack = on_stack(records.layout_of(_Piece).itemsize)
_four_words, _scratch_on_stack = on_stack(4 * WORD_BYTES), on_stack(2 * PIECE * WORD_BYTES)


def _fill(
    binning: Binning, inputs: tuple[DType, ...], counter: DType, index: DType, piece: _Piece
) -> None:
    source, *weights = (Pointer.at(piece.inputs[k], dtype) for k, dtype in enumerate(inputs))
    table, found = Pointer.at(piece.table, counter), Pointer.on_stack(index, _BATCH)
    settings = Settings([piece.settings[k] for k in range(SETTINGS)], piece.settings + SETTINGS)
    length = piece.length
    bins, width = piece.bins.to(index), target.register_bytes() // 4
    copies = (lane_numbers(index, width) & _COPIES - 1) * piece.copy_step.to(index)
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
def _fill_from_piece(work: int, number: int, table: int) -> None:
    plan, arguments = _plan_at(plan_of(work)), _arguments_at(arguments_at(work))
    address, scratch, corner = _piece_on_stack(), _scratch_on_stack(), words_at(_four_words())
    corner[0], corner[1], corner[2], corner[3] = arguments.inputs[0], arguments.inputs[1], 0, 0
    add_offsets(plan.piece_axes, 4, number, corner)
    piece, rows = _piece_at(address), min(plan.rows, plan.all_rows - corner[2])
    cols = min(plan.cols, plan.all_cols - corner[3])
    for k in range(plan.inputs):
        piece.inputs[k] = scratch + k * PIECE * WORD_BYTES if plan.copy_kernels[k] else corner[k]
        if plan.copy_kernels[k]:
            view = corner[k], plan.row_steps[k], plan.col_steps[k]
            stage(plan.copy_kernels[k], view, piece.inputs[k], plan.itemsizes[k], rows, cols, True)
    piece.length, piece.table, piece.settings = rows * cols, table, arguments.settings
    piece.bins, piece.copy_step = plan.bins, plan.copy_step
    call(plan.loop, address, 0, 0)


def _run_block(work: int, block: int, worker: int) -> int:
    plan, tables = _plan_at(plan_of(work)), _arguments_at(arguments_at(work)).tables
    start, stop = plan.pieces * block // plan.blocks, plan.pieces * (block + 1) // plan.blocks
    for piece in range(start, stop):
        _fill_from_piece(work, piece, tables + block * plan.block_bytes)
    return 0


@functools.cache
def _loop(binning: Binning, inputs: tuple[DType, ...], counter: DType, index: DType) -> int:
    return records.compile_for(_Piece, functools.partial(_fill, binning, inputs, counter, index))


def _plan(tables: Ref, binning: Binning, inputs: Sequence[Ref], settings: Ref) -> None:
    """`tables` has an axis each for the blocks, their copies, and the bins with a spare one."""
    zeroed(tables)
    (blocks, copies, slots), shape = tables.shape, inputs[0].shape
    if 0 in shape:
        return
    pair = inputs[0], inputs[-1]  # without weights, the input stands in for them
    walk = axes.merged((Axis(n, tuple(x.strides[k] for x in pair)) for k, n in enumerate(shape)), 2)
    inner, outer, *rest = walk if len(walk) > 1 else (*walk, Axis(1, (0, 0)))
    cols = min(inner.extent, PIECE)
    rows = 1 if cols > PIECE // 16 else min(outer.extent, PIECE // cols)
    pieces = [
        Axis(ceil_div(inner.extent, cols), (*(x * cols for x in inner.steps), 0, cols)),
        Axis(ceil_div(outer.extent, rows), (*(x * rows for x in outer.steps), rows, 0)),
        *(Axis(axis.extent, (*axis.steps, 0, 0)) for axis in rest),
    ]
    index = dt.UINT32 if slots <= 1 << 30 else dt.UINT64
    plan = _Plan(
        loop=_loop(binning, tuple(x.dtype for x in inputs), tables.dtype, index),
        inputs=len(inputs),
        bins=slots - 1,
        copy_step=slots * (copies > 1),
        blocks=blocks,
        block_bytes=tables.nbytes // blocks,
        pieces=math.prod(x.extent for x in pieces),
        rows=rows,
        cols=cols,
        all_rows=outer.extent,
        all_cols=inner.extent,
        piece_axes=axes.table(pieces),
        itemsizes=[x.itemsize for x in pair],
        copy_kernels=[
            copy_kernel(x.itemsize) if rows > 1 or (cols > 1 and stride != x.itemsize) else 0
            for x, stride in zip(pair, inner.steps, strict=True)
        ],
        row_steps=outer.steps,
        col_steps=inner.steps,
    )
    work = grid.Grid(native.address_of(_run_block), blocks, 0.7 * math.prod(shape), plan)
    work.launch(_Arguments(tables=tables, settings=settings, inputs=pair))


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
    inputs: Sequence[Ref],
    bins: int,
    result: DType,
    settings: Ref | None = None,
) -> Ref:
    """The meta: the totals of `bins` bins. The inputs are the elements, and any weights.

    `settings` holds at least `SETTINGS` contiguous float64 values for `binning`.
    """
    elements = inputs[0].size
    affordable = min(elements // _ELEMENTS_PER_BIN, _MOST_TABLE_BYTES // WORD_BYTES) // (bins + 1)
    copies = _COPIES if elements >= BLOCK and bins <= _MOST_COPIED_BINS else 1
    blocks = max(min(elements // BLOCK, affordable // copies, _MOST_BLOCKS), 1)
    blocks = 1 << blocks.bit_length() - 1  # which most thread counts share evenly
    exact = result == dt.FLOAT64 or (result == dt.FLOAT32 and elements <= 1 << 24)
    if not elements or (len(inputs) == 1 and exact and blocks * copies == 1):
        counter = result
    else:
        counter = dt.FLOAT64 if len(inputs) > 1 else dt.INT64
    # The system may grant more memory than it has, and kill us on using it.
    if (size := blocks * copies * (bins + 1) * counter.itemsize) > _physical_memory():
        raise MemoryError(f"{name}: {bins} bins need {size} bytes")
    settings = as_ref(np.zeros(SETTINGS)) if settings is None else settings
    tables = new((blocks, copies, bins + 1), counter)
    step(_plan, tables, binning, inputs, settings, into=Into.NOTHING)
    totals = tables.reshape(-1, bins + 1)[:, :-1]
    return totals[0] if len(totals) == 1 and counter == result else _add_up(totals, 0, dtype=result)
