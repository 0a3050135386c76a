"""The task that reads or updates indexed elements, one two-dimensional tile at a time.

Its operands are the indexed array, the values that come from it or go to it, and the indices. It
checks each index as it uses it, and stops with a status of 1 at one that is out of range.
"""

import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple, TypeAlias

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._plan import grid
from fastops._plan.refs import MAX_DIMS
from fastops._simd.lang import target, trace
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant, where
from fastops._simd.lang.memory import CACHE_LINE, Pointer, finish_streaming
from fastops._simd.lang.records import Address, Int, Table

# `combine(element, value, scale)` gives the element's new value.
Combine: TypeAlias = Callable[[Number, Number, Number], Number]

ARRAY, VALUES, FIRST_INDEX = range(3)  # the operands
_BATCH = 256  # slices or elements that are found, and prefetched, before any is moved
_UNROLL = 4


class Row(enum.Enum):
    """What is known of a tile's rows."""

    STRIDED = enum.auto()  # nothing
    DENSE = enum.auto()  # contiguous values and indices, into one contiguous line of the array
    SLICE = enum.auto()  # one index a row; contiguous in the array and in the values
    FILLED = enum.auto()  # a slice with one value

    @property
    def is_slice(self) -> bool:
        return self in (Row.SLICE, Row.FILLED)


class Recipe(NamedTuple):
    """All that a task is compiled for."""

    dtypes: tuple[DType, ...]  # of each operand
    row: Row
    wraps: bool  # whether negative indices count from the end
    writes: bool
    combine: Combine | None  # None overwrites
    shared: bool  # whether blocks see the same indices, and each writes only the range it owns
    distant: bool  # whether single elements are likely to miss the cache
    streams: bool  # whether slices that are read go past the cache


class Plan(NamedTuple):
    tiles: Int
    tiles_per_block: Int
    # An `axes.table` that gives a tile's offset in each operand, its first row and column, and the
    # start of the range that it owns.
    tile_starts: Table
    rows: Int  # of a tile, like `cols`
    cols: Int
    all_rows: Int
    all_cols: Int
    row_steps: Table  # for each operand, like `col_steps`
    col_steps: Table
    pitches: Table  # for each index, the stride of the axis that it selects along
    bounds: Table  # and that axis's extent
    owned: Int  # the length of a block's range of the first index
    rows_ahead: Int  # how far to prefetch
    cols_ahead: Int
    sweep: Int  # bytes of the array's next line to prefetch for each element


class Arguments(NamedTuple):
    scale: Address  # 0-d
    operands: Annotated[Address, FIRST_INDEX + MAX_DIMS]


@grid.task
def task(plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, recipe: Recipe) -> None:
    operands = range(len(recipe.dtypes))
    bases = [arguments.operands[k] for k in operands]
    pairs = [(plan.row_steps[k], plan.col_steps[k]) for k in operands]
    pairs += [(plan.pitches[k], plan.bounds[k]) for k in operands[:-FIRST_INDEX]]
    scale = None
    if recipe.combine:
        scale = Pointer.at(arguments.scale, dt.canonical("index", recipe.dtypes[ARRAY])).load()

    first = block * plan.tiles_per_block
    for number in steps(first, at_most(first + plan.tiles_per_block, plan.tiles)):
        starts = [*bases, *[constant(0, dt.INT64)] * 3]
        *corners, row, col, owned_from = _add_offsets(plan.tile_starts, number, starts)
        tile = _Tile(recipe, plan, corners, pairs, owned_from, scale)
        rows = at_most(plan.all_rows - row, plan.rows)
        cols = at_most(plan.all_cols - col, plan.cols)
        if recipe.row.is_slice:
            tile.move_slices(rows, cols)
        elif recipe.distant:
            tile.move_distant_elements(rows, cols)
        else:
            tile.move_elements(rows, cols)
    if recipe.streams:
        finish_streaming()


def _add_offsets(table: Pointer, position: Lanes, starts: Sequence[Lanes]) -> tuple[Lanes, ...]:
    """`axes.add_offsets` in traced code."""
    rest, offsets = Variable(position), Variable(tuple(starts))
    for axis in steps(0, table[0]):
        words = table + 1 + axis * (1 + len(starts))
        rest.value, index = rest.value // words[0], rest.value % words[0]
        offsets.value = tuple(x + index * words[1 + k] for k, x in enumerate(offsets.value))
    return offsets.value


class _Tile:
    def __init__(
        self,
        recipe: Recipe,
        plan: Plan,
        corners: Sequence[Lanes],
        pairs: Sequence[tuple[Lanes, Lanes]],
        owned_from: Lanes,
        scale: Number,
    ) -> None:
        self._recipe, self._plan = recipe, plan
        self._owned_from, self._scale = owned_from, scale
        self._corners = [Pointer.at(*each) for each in zip(corners, recipe.dtypes, strict=True)]
        self._steps: list[tuple[Lanes, Lanes | int]] = list(pairs[: len(corners)])
        self._indexed: list[tuple[Lanes | int, Lanes]] = list(pairs[len(corners) :])
        if recipe.row is Row.DENSE:
            known = 0, *(dtype.itemsize for dtype in recipe.dtypes[VALUES:])
            self._steps = [(pairs[k][0], step) for k, step in enumerate(known)]
            self._indexed = [(recipe.dtypes[ARRAY].itemsize, self._indexed[0][1])]

    def _at(self, operand: int, row: Lanes, col: Lanes) -> Pointer:
        row_step, col_step = self._steps[operand]
        return self._corners[operand].plus_bytes(row * row_step).plus_bytes(col * col_step)

    def _locate(self, row: Lanes, col: Lanes) -> tuple[Pointer, Lanes]:
        """The indexed element, and whether it is this block's."""
        element, is_ours = self._at(ARRAY, row, col), constant(True, dt.BOOL)
        for k, (pitch, bound) in enumerate(self._indexed):
            index = self._at(FIRST_INDEX + k, row, col).load().to(dt.INT64)
            if self._recipe.wraps:
                index += (index >> 63) & bound
            with when(~_within(index, bound), likely=False):
                trace.emit().ret(constant(1, dt.INT64).ir)
            element = element.plus_bytes(index * pitch)
            if self._recipe.shared and k == 0:
                is_ours = _within(index - self._owned_from, self._plan.owned)
        return element, is_ours

    def _move(self, element: Pointer, values: Pointer, width: int) -> None:
        if not self._recipe.writes:
            return values.store(element.load(width))
        new = values.load().spread(width) if self._recipe.row is Row.FILLED else values.load(width)
        if self._recipe.combine:
            old = element.load(width)
            new = self._recipe.combine(old, convert(new, old.dtype), self._scale)
        element.store(new)

    def _prefetch_inputs(self, row: Lanes, col: Lanes) -> None:
        for operand in range(VALUES, len(self._corners)):
            later = self._at(operand, row + self._plan.rows_ahead, col + self._plan.cols_ahead)
            later.prefetch()

    def _columns(self, row: Lanes, first: Lanes, end: Lanes) -> Iterator[Lanes]:
        """`steps`, unrolled and with prefetching."""
        next_line, whole = self._at(ARRAY, row + 1, row.like(0)), end - (end - first & _UNROLL - 1)
        for col in steps(first, whole, _UNROLL):
            next_line.plus_bytes(col * self._plan.sweep).prefetch()
            self._prefetch_inputs(row, col)
            yield from (col + offset for offset in range(_UNROLL))
        yield from steps(whole, end)

    def move_elements(self, rows: Lanes, cols: Lanes) -> None:
        for row in steps(0, rows):
            for col in self._columns(row, row.like(0), cols):
                self._move(self._locate(row, col)[0], self._at(VALUES, row, col), 1)

    def move_distant_elements(self, rows: Lanes, cols: Lanes) -> None:
        """A store that misses the cache holds up those behind it, while prefetches overlap."""
        for row in steps(0, rows):
            for first in steps(0, cols, _BATCH):
                batch = _Batch(self._recipe.dtypes)
                for col in self._columns(row, first, at_most(first + _BATCH, cols)):
                    (element, is_ours), value = self._locate(row, col), self._at(VALUES, row, col)
                    Pointer.at(where(is_ours, element.address, value.address), dt.UINT8).prefetch()
                    batch.add_if(is_ours, element, value)
                for at in steps(0, batch.count.value):
                    self._move(*batch[at], 1)

    def move_slices(self, rows: Lanes, cols: Lanes) -> None:
        zero = constant(0, dt.INT64)
        for first in steps(0, rows, _BATCH):
            batch = _Batch(self._recipe.dtypes)
            for row in steps(first, at_most(first + _BATCH, rows)):
                element, is_ours = self._locate(row, zero)
                batch.add_if(is_ours, element, self._at(VALUES, row, zero))
            for at in steps(0, batch.count.value):
                later = batch[at_most(at + self._plan.rows_ahead, batch.count.value - 1)]
                if self._recipe.streams:
                    self._stream_slice(*batch[at], later[ARRAY], cols)
                else:
                    self._move_slice(*batch[at], later, cols)

    def _move_slice(
        self, elements: Pointer, values: Pointer, later: Sequence[Pointer], cols: Lanes
    ) -> None:
        def move(col: Lanes, width: int) -> None:
            source = values if self._recipe.row is Row.FILLED else values + col
            self._move(elements + col, source, width)

        width = target.register_bytes() // elements.dtype.itemsize
        whole = cols & -width
        for col in steps(0, whole, width):
            for pointer in later:
                (pointer + col).prefetch()
            move(col, width)
        for pointer in later:
            (pointer + (cols - 1)).prefetch()
        with when(whole != cols):
            for part in (width >> level for level in range(1, width.bit_length())):
                with when((cols & part) != 0):
                    move(cols & -2 * part, part)

    def _stream_slice(
        self, elements: Pointer, values: Pointer, later: Pointer, cols: Lanes
    ) -> None:
        """A long slice of bytes. The whole cache lines in it are not read before being written."""
        size = cols * elements.dtype.itemsize
        elements, values, later = (Pointer(x.ir, dt.UINT8) for x in (elements, values, later))
        head = -values.address & CACHE_LINE - 1
        tail = head + (size - head & -CACHE_LINE)
        self._move_slice(elements, values, [later], head)
        for at in steps(head, tail, CACHE_LINE):
            (later + at).prefetch()
            line, always = (elements + at).load(CACHE_LINE), constant(True, dt.BOOL)
            (values + at).store_some(at.like(CACHE_LINE), line, stream=always)
        self._move_slice(elements + tail, values + tail, [later + tail], size - tail)


class _Batch:
    """The addresses of elements and of their values, listed without a branch."""

    def __init__(self, dtypes: Sequence[DType]) -> None:
        self._dtypes, self.count = dtypes, Variable(constant(0, dt.INT64))
        self._lists = [Pointer.on_stack(dt.INT64, _BATCH) for _ in (ARRAY, VALUES)]

    def add_if(self, condition: Lanes, element: Pointer, value: Pointer) -> None:
        count = self.count.value
        self._lists[ARRAY][count], self._lists[VALUES][count] = element.address, value.address
        self.count.value = count + condition.to(dt.INT64)

    def __getitem__(self, at: Lanes) -> tuple[Pointer, Pointer]:
        element, value = (Pointer.at(self._lists[k][at], self._dtypes[k]) for k in (ARRAY, VALUES))
        return element, value


def _within(index: Lanes, bound: Lanes) -> Lanes:
    return index.view(dt.UINT64) < bound.view(dt.UINT64)
