"""The kernels that turn a row into signed integers in the same order, and back.

An *exact* key can be decoded: -0.0 comes before 0.0, and NaNs come last in the order of their bits.
A *tied* key is the same for both zeros and for all NaNs. A *word* is a tied key, or as many of its
leading bits as fit, above the element's index, so that sorting words is stable.

A kernel's first argument is the address of a `Row`. Kernels write keys and words in whole vectors,
up to `PADDING` bytes past the last one.
"""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from fastops._kernels.sort.partition import count_of, mask_bits
from fastops._kernels.sort.picks import picked_rank
from fastops._simd.lang import records, target
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    at_most,
    constant,
    isfinite,
    lane_numbers,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int

PADDING = 128
SHORT_ROW = 32  # the longest that `sort_across` takes
HAS_NAN, HAS_NEGATIVE_ZERO = 1, 2
_PREFETCH_BYTES = 2048


class Row(NamedTuple):
    data: Address
    step: Int
    length: Int
    flip: Int  # what tied keys are xored with
    base: Int  # a word holds `(key - base) >> shift` above `index_bits` bits
    shift: Int
    index_bits: Int
    first_index: Int


class Group(NamedTuple):
    row_steps: Annotated[Int, 3]  # in bytes, for the input, the values and the indices
    rows: Int
    medians: Int  # the first rank to write, or one of those in `picks`


class Limits(NamedTuple):
    bound: Int  # a tied key
    equals: Int  # how many keys that equal it to take
    capacity: Int  # of the list


class Blend(NamedTuple):
    keys: Annotated[Int, 2]  # exact
    weight: Float  # of the second


ROW_BYTES = records.layout_of(Row).itemsize


def key_dtype(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else dt.INT32


def special_keys(dtype: DType) -> tuple[int, int, int]:
    """The exact key of infinity, that of the usual NaN, and the tied key of every NaN."""
    largest = (1 << 8 * dtype.itemsize - 1) - 1
    offset = largest - _infinity(dtype)
    return _infinity(dtype) - offset, _bits_of(np.nan, dtype) - offset, largest


def _infinity(dtype: DType) -> int:
    return _bits_of(np.inf, dtype)


def _bits_of(value: float, dtype: DType) -> int:
    return int(np.array(value, dt.canonical("sort", dtype)).view(f"i{dtype.itemsize}"))


@functools.cache
def kernel(body: Callable[..., Lanes | None], dtype: DType) -> int:
    """The address of one of the functions below, for rows of this dtype."""
    return compile_kernel(lambda row, a, b: body(_Row(row, dtype), a, b)).address


class _Row:
    """A `Row` in traced code. Its elements are handled as signed integers with their bits."""

    def __init__(self, address: Lanes, dtype: DType) -> None:
        self.words = Pointer.at(address, INT64)
        self.fields = records.read(Row, self.words)
        self.dtype, self.keys = dt.canonical("sort", dtype), key_dtype(dtype)
        self.bits = np.dtype(f"i{dtype.itemsize}")
        self.largest = int(np.iinfo(self.bits).max)
        self.is_float = self.dtype in dt.FLOATING
        self.width = target.register_bytes() // self.keys.itemsize
        stored = self.bits if dtype.isnative else self.bits.newbyteorder()
        self.start = Pointer.at(self.fields.data, stored)
        self.step, self.length = self.fields.step, self.fields.length

    def at(self, index: Lanes) -> Pointer:
        return self.start.plus_bytes(index * self.step)

    def across(self, index: Lanes, row_step: Lanes, rows: Lanes) -> "_Row":
        """The elements at this index of `rows` rows."""
        column = copy.copy(self)
        column.start, column.step, column.length = self.at(index), row_step, rows
        return column

    def load(self, index: Lanes) -> Lanes:
        """A vector. Lanes past the end repeat the first."""
        left = self.length - index
        self.at(index).plus_bytes(_PREFETCH_BYTES).prefetch()

        def one_by_one() -> Lanes:
            buffer = Pointer.on_stack(self.bits, self.width)
            buffer.store(self.at(index).load().spread(self.width))
            for lane in steps(1, at_most(left, self.width)):
                buffer[lane] = self.at(index + lane).load()
            return buffer.load(self.width)

        dense = self.step == self.bits.itemsize
        return choose(dense, lambda: (self.start + index).load_some(left, self.width), one_by_one)

    def store(self, index: Lanes, bits: Lanes) -> None:
        left = self.length - index

        def one_by_one() -> None:
            buffer = Pointer.on_stack(self.bits, self.width)
            buffer.store(bits)
            for lane in steps(0, at_most(left, self.width)):
                self.at(index + lane).store(buffer[lane])

        dense = self.step == self.bits.itemsize
        choose(dense, lambda: (self.start + index).store_some(left, bits), one_by_one)

    def is_nan(self, bits: Lanes) -> Lanes:
        if not self.is_float:
            return constant(False, BOOL, bits.width)
        return (bits & self.largest) > _infinity(self.dtype)

    def exact_key(self, bits: Lanes) -> Lanes:
        if self.is_float:  # the subtraction wraps the negative NaNs around to the top
            bits = self._mirrored(bits) - (self.largest - _infinity(self.dtype))
        elif self.dtype == BOOL:
            bits = (bits != 0).to(self.bits)
        elif self.dtype.kind == "u":
            bits ^= ~self.largest
        return bits.to(self.keys)

    def decoded(self, key: Lanes) -> Lanes:
        bits = key.to(self.bits)
        if self.is_float:
            return self._mirrored(bits + (self.largest - _infinity(self.dtype)))
        return bits ^ ~self.largest if self.dtype.kind == "u" else bits

    def _mirrored(self, bits: Lanes) -> Lanes:
        return where(bits < 0, bits ^ self.largest, bits)

    def tied_key(self, bits: Lanes) -> Lanes:
        if self.is_float:
            size = bits & self.largest
            key = where(self.is_nan(bits), self.largest, where(bits < 0, -size, size)).to(self.keys)
        else:
            key = self.exact_key(bits)
        return key ^ self.fields.flip.to(self.keys)

    def word(self, bits: Lanes, index: Lanes) -> Lanes:
        offset = (self.tied_key(bits).to(INT64) - self.fields.base).view(UINT64)
        leading = (offset >> self.fields.shift.view(UINT64)).view(INT64)
        return ((leading << self.fields.index_bits) | index) ^ -(2**63)

    def index_in(self, word: Lanes) -> Lanes:
        return word & ((1 << self.fields.index_bits) - 1)

    def indices_where(self, mask: Lanes, first: Lanes) -> Iterator[Lanes]:
        """Loop over the elements of a loaded vector for which the mask holds."""
        with when(any_lane(mask)):
            inside = (1 << at_most(self.length - first, self.width)) - 1
            pending = Variable(mask_bits(mask) & inside)
            with repeat_while(lambda: pending.value != 0):
                bits = pending.value
                yield first + count_of(~bits & (bits - 1))
                pending.value = bits & (bits - 1)


def encode(row: _Row, keys: Lanes, _: Lanes) -> Lanes:
    """Write exact keys. Returns the `HAS_` flags."""
    nan, negative_zero = (Variable(constant(False, BOOL, row.width)) for _ in range(2))
    for index in steps(0, row.length, row.width):
        bits = row.load(index)
        (Pointer.at(keys, row.keys) + index).store(row.exact_key(bits))
        if row.is_float:
            nan.value |= row.is_nan(bits)
            negative_zero.value |= bits == ~row.largest
    flags = any_lane(negative_zero.value).to(INT64) * HAS_NEGATIVE_ZERO
    return flags | any_lane(nan.value).to(INT64) * HAS_NAN


def decode(row: _Row, keys: Lanes, _: Lanes) -> None:
    """Fill the row from exact keys, which may lie in the row itself."""
    for index in steps(0, row.length, row.width):
        key = (Pointer.at(keys, row.keys) + index).load_some(row.length - index, row.width)
        row.store(index, row.decoded(key))


def restore_zeros(row: _Row, values: Lanes, _: Lanes) -> None:
    """Give the zeros among the sorted `values` their signs in the row's order."""
    result = _Row(values, row.dtype)
    low, high = Variable(constant(0, INT64)), Variable(row.length)
    with repeat_while(lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        negative = result.tied_key(result.at(middle).load()) < 0
        low.value = where(negative, middle + 1, low.value)
        high.value = where(negative, high.value, middle)
    for first in steps(0, row.length, row.width):
        for index in row.indices_where((row.load(first) & row.largest) == 0, first):
            result.at(at_most(low.value, row.length - 1)).store(row.at(index).load())
            low.value += 1


def measure(row: _Row, _: Lanes, __: Lanes) -> Lanes:
    """Set the row's base to its least tied key. Returns the distance to the greatest."""
    first = row.tied_key(row.start.load()).spread(row.width)
    least, greatest = Variable(first), Variable(first)
    for index in steps(0, row.length, row.width):
        key = row.tied_key(row.load(index))
        least.value, greatest.value = at_most(least.value, key), at_least(greatest.value, key)
    low, high = (
        functools.reduce(pick, (lanes[lane] for lane in range(row.width))).to(INT64)
        for pick, lanes in ((at_most, least.value), (at_least, greatest.value))
    )
    row.words[Row._fields.index("base")] = low
    return high - low


def pack(row: _Row, words: Lanes, _: Lanes) -> Lanes:
    """Write the words of all elements."""
    for index in steps(0, row.length, row.width):
        indices = lane_numbers(INT64, row.width) + (row.fields.first_index + index)
        (Pointer.at(words, INT64) + index).store(row.word(row.load(index), indices))
    return constant(0, INT64)


def repack(row: _Row, address: Lanes, count: Lanes) -> Lanes:
    """Rebuild words from their indices. Returns whether they are then out of order."""
    words = Pointer.at(address, INT64)
    last, disorder = Variable(constant(-(2**63), INT64)), Variable(constant(False, BOOL))
    for position in steps(0, count):
        index = row.index_in(words[position])
        words[position] = word = row.word(row.at(index).load(), index)
        disorder.value |= word < last.value
        last.value = word
    return disorder.value.to(INT64)


def unpack(row: _Row, address: Lanes, results: Lanes) -> None:
    """Fill two adjacent `Row`s, of values (unless at null) and of indices, from words."""
    values, indices = _Row(results, row.dtype), _Row(results + ROW_BYTES, INT64)
    words, with_values = Pointer.at(address, INT64), values.fields.data != 0
    for position in steps(0, indices.length):
        index = row.index_in(words[position])
        indices.at(position).store(index)
        with when(with_values):
            values.at(position).store(row.at(index).load())


def sort_across(row: _Row, address: Lanes, group: Lanes) -> None:
    """Sort short rows, one in each lane: an element's rank is the count of those before it.

    `address` is that of the results, as for `unpack`. `group` is that of a `Group`.
    """
    values, indices = _Row(address, row.dtype), _Row(address + ROW_BYTES, INT64)
    row_steps, rows, pick = records.read(Group, Pointer.at(group, INT64))
    row_step, value_step, index_step = (row_steps[operand] for operand in range(3))
    width, with_values, with_indices = row.width, values.fields.data != 0, indices.fields.data != 0
    keys, order = (Pointer.on_stack(row.keys, SHORT_ROW * width) for _ in range(2))
    elements, starts = (
        Pointer.on_stack(row.bits, SHORT_ROW * width),
        Pointer.on_stack(row.keys, width),
    )
    for first in steps(0, rows, width):
        numbers = Variable(constant(0, row.keys, width))
        for index in steps(0, row.length):
            bits = row.across(index, row_step, rows).load(first)
            (elements + index * width).store(bits)
            (keys + index * width).store(row.tied_key(bits))
            numbers.value += (~row.is_nan(bits)).to(row.keys)
        for index in steps(0, row.length):
            key, rank = (
                (keys + index * width).load(width),
                Variable(index.to(row.keys).spread(width)),
            )
            for other in steps(0, index):
                rank.value -= ((keys + other * width).load(width) > key).to(row.keys)
            for other in steps(index + 1, row.length):
                rank.value += ((keys + other * width).load(width) < key).to(row.keys)
            starts.store(rank.value * width + lane_numbers(row.keys, width))
            for each in range(width):
                order[starts[each].to(INT64)] = index
        starts.store(picked_rank(pick, keys, row.length, numbers.value))
        for lane in steps(0, at_most(rows - first, width)):
            ranks = order + (starts[lane].to(INT64) * width + lane)
            for position in steps(0, indices.length):
                index = ranks[position * width].to(INT64)
                with when(with_indices):
                    indices.at(position).plus_bytes((first + lane) * index_step).store(index)
                with when(with_values):
                    element = elements[index * width + lane]
                    values.at(position).plus_bytes((first + lane) * value_step).store(element)


def column_minima(row: _Row, address: Lanes, columns: Lanes) -> Lanes:
    """Fold the row into whole lines of `columns`, and write the least tied key of each column.

    `columns` is the row's length or a multiple of 32. Returns the first line's `HAS_NAN`.
    """
    minima, nan = Pointer.at(address, row.keys), Variable(constant(False, BOOL, row.width))
    for column in steps(0, columns, row.width):
        bits = row.load(column)
        (minima + column).store(row.tied_key(bits))
        nan.value |= row.is_nan(bits)
    for line in steps(columns, row.length - columns + 1, columns):
        for column in steps(0, columns, row.width):
            key = row.tied_key(row.load(line + column))
            (minima + column).store(at_most((minima + column).load(row.width), key))
    return any_lane(nan.value).to(INT64) * HAS_NAN


def collect(row: _Row, address: Lanes, limits: Lanes) -> Lanes:
    """List the indices of the tied keys below a bound, and of the first few that equal it.

    `limits` is the address of its `Limits`. Returns the list's length.
    """
    found, given = Pointer.at(address, INT64), records.read(Limits, Pointer.at(limits, INT64))
    bound, equals, capacity = given.bound.to(row.keys), Variable(given.equals), given.capacity
    count = Variable(constant(0, INT64))
    for first in steps(0, row.length, row.width):
        keys = row.tied_key(row.load(first))
        with when(any_lane(keys <= bound)):
            wanted = (keys < bound) | ((keys == bound) & (equals.value > 0))
            for index in row.indices_where(wanted, first):
                equal = row.tied_key(row.at(index).load()) == bound
                found[count.value] = index
                taken = (~equal | (equals.value > 0)) & (count.value < capacity)
                count.value += taken.to(INT64)
                equals.value -= equal.to(INT64)
    return count.value


def find(row: _Row, key: Lanes, skipped: Lanes) -> Lanes:
    """The index of the element with this tied key that comes after `skipped` others."""
    first, left = Variable(constant(0, INT64)), Variable(skipped)
    result = Variable(constant(0, INT64))
    with repeat_while(lambda: (first.value < row.length) & (left.value >= 0)):
        equal = row.tied_key(row.load(first.value)) == key.to(row.keys)
        for index in row.indices_where(equal, first.value):
            result.value = where(left.value == 0, index, result.value)
            left.value -= 1
        first.value += row.width
    return result.value


def tally(row: _Row, key: Lanes, _: Lanes) -> Lanes:
    """How many elements have this tied key."""
    count = Variable(constant(0, INT64))
    for first in steps(0, row.length, row.width):
        equal = row.tied_key(row.load(first)) == key.to(row.keys)
        inside = (1 << at_most(row.length - first, row.width)) - 1
        count.value += count_of(mask_bits(equal) & inside)
    return count.value


def interpolate(row: _Row, position: Lanes, blend: Lanes) -> None:
    """Write one element. `blend` is the address of a `Blend`."""
    keys, weight = records.read(Blend, Pointer.at(blend, INT64))
    low, high = (row.decoded(keys[side]) for side in (0, 1))
    if row.dtype in (dt.FLOAT32, FLOAT64):
        a, b = (bits.view(row.dtype).to(FLOAT64) for bits in (low, high))
        gap, rest = b - a, 1 - weight
        between = where(weight < 0.5, a + weight * gap, b - rest * gap)
        between = where(isfinite(gap), between, rest * a + weight * b)
        low = where(weight == 0, low, between.to(row.dtype).bits)
    row.at(position).store(low)
