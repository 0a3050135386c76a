"""Quantiles and ranks in long windows, one strand at a time.

The strand is sorted once. For ranks, a tree then counts how often each distinct value is in the
window. For quantiles, a tree of bits marks the window's places in the sorted list.
"""

import functools
from collections.abc import Iterator

import numpy as np

from fastops._core.dtypes import FLOAT64, INT32, INT64, UINT8
from fastops._kernels.window.radix import sorted_pairs, value_of
from fastops._kernels.window.short_order import quantile_of, rank_of
from fastops._kernels.window.tiles import Job, Rows
from fastops._simd.lang import records
from fastops._simd.lang.bits import leading_zeros, ones
from fastops._simd.lang.flow import Variable, choose, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, constant, isnan, lane_numbers, where
from fastops._simd.lang.memory import Pointer, table

LONGEST_WINDOW = 2**31 - 1  # counts are int32
_BITS = 4
_CHILDREN = 1 << _BITS


def scratch_words(rows: int) -> int:
    """Two lists of keys with their rows, and a tree of up to 1 + 16/15 int32 for each row."""
    return 5 * rows + rows // 16 + 4 * _CHILDREN


class _Tree:
    """How often each number up to `largest` is present.

    A node has, for each of its children, the count of all in the children before that one. Node n's
    children start at node 16 n + 1.
    """

    def __init__(self, memory: Pointer, largest: Lanes) -> None:
        memory = Pointer(memory.ir, INT32)
        self._nodes, self._words = Rows(memory, _CHILDREN), Rows(memory, 1)
        self._top_shift = (63 - leading_zeros(largest | 1)) & -_BITS
        above = ((1 << self._top_shift) - 1) // (_CHILDREN - 1)  # nodes over the last level
        for node in steps(0, above + (largest >> _BITS) + 1):
            self._nodes[node] = constant(0, INT32, _CHILDREN)

    def _path(self, number: Lanes) -> Iterator[tuple[Lanes, Lanes]]:
        """Each node from the root down, and its child that holds the number."""
        node = Variable(number.like(0))
        for done in steps(0, self._top_shift + 1, _BITS):
            child = (number >> (self._top_shift - done)) & (_CHILDREN - 1)
            yield node.value, child
            node.value = node.value * _CHILDREN + 1 + child

    def change(self, number: Lanes, sign: int) -> None:
        for node, child in self._path(number):
            counts = self._nodes[node]
            is_after = lane_numbers(INT32, _CHILDREN) > child.to(INT32)
            self._nodes[node] = counts + where(is_after, counts.like(sign), 0)

    def count_below(self, number: Lanes) -> Lanes:
        total = Variable(number.like(0))
        for node, child in self._path(number):
            total.value += self._words[node * _CHILDREN + child].to(INT64)
        return total.value


def _nth_one(word: Lanes, index: Lanes) -> Lanes:
    """The place of a set bit, counted from the lowest."""
    place = index.like(0)
    for half in (32, 16, 8):
        lower = ones((word >> place) & ((1 << half) - 1))
        is_higher = (lower - 1 - index) >> 63
        place, index = place + (is_higher & half), index - (is_higher & lower)
    in_byte = [([k for k in range(8) if byte >> k & 1] + [0] * 8)[:8] for byte in range(256)]
    places = Rows(table([k for each in in_byte for k in each], UINT8), 1)
    return place + places[((word >> place) & 255) * 8 + index].to(INT64)


class _Marks:
    """A set of places below `size`, with a cursor that makes it quick to find one near the last.

    The leaves have a bit for each place. Any other node has one for each child that is not empty,
    and node n's children start at node 64 n + 1.
    """

    def __init__(self, memory: Pointer, size: Lanes) -> None:
        depth = (63 - leading_zeros(size | 1)) // 6
        self._nodes, self._first_leaf = Rows(memory, 1), ((1 << 6 * depth) - 1) // 63
        for node in steps(0, self._first_leaf + (size >> 6) + 1):
            self._nodes[node] = size.like(0)
        self._cursor, self._before = Variable(self._first_leaf), Variable(size.like(0))

    def change(self, place: Lanes, sign: int) -> None:
        """Add a place that is absent, or remove one that is present."""
        leaf = self._first_leaf + (place >> 6)
        self._before.value += (leaf < self._cursor.value).to(INT64) * sign

        def flip(node: Lanes, bit: Lanes) -> Lanes:
            """Returns whether the parent must follow."""
            old = self._nodes[node]
            self._nodes[node] = new = old ^ (1 << bit)
            return (old if sign > 0 else new) == 0

        with when(flip(leaf, place & 63), likely=False):
            node = Variable(leaf)
            with repeat_while(lambda: node.value > 0):
                parent = (node.value - 1) >> 6
                node.value = where(flip(parent, (node.value - 1) & 63), parent, 0)

    def _move(self, is_up: bool) -> None:
        """Take the cursor to the next leaf that is not empty. There must be one."""
        node = self._cursor
        choices = Variable(node.value.like(0))
        with repeat_while(lambda: choices.value == 0):
            bit, node.value = (node.value - 1) & 63, (node.value - 1) >> 6
            choices.value = self._nodes[node.value] & (-2 << bit if is_up else (1 << bit) - 1)
        with repeat_while(lambda: node.value < self._first_leaf):
            nearest = choices.value & -choices.value if is_up else choices.value
            node.value = 64 * node.value + 64 - leading_zeros(nearest)
            choices.value = self._nodes[node.value]

    def nth(self, index: Lanes) -> Lanes:
        """The place at this position in order. So many must be present."""
        before = self._before

        def leaf() -> Lanes:
            return self._nodes[self._cursor.value]

        with repeat_while(lambda: before.value > index):
            self._move(is_up=False)
            before.value -= ones(leaf())
        with repeat_while(lambda: before.value + ones(leaf()) <= index):
            before.value += ones(leaf())
            self._move(is_up=True)
        return (self._cursor.value - self._first_leaf) * 64 + _nth_one(leaf(), index - before.value)


def _slide(job: Job, is_rank: bool) -> None:
    tile, window, rows = Rows(job.first, 1), job.window, job.window + job.outputs
    scratch = Pointer(job.scratch.ir, INT64)
    ordered, size, free = sorted_pairs(tile, rows, scratch)
    pairs, numbers = Rows(ordered, 1), Rows(free, 1)
    last, previous = Variable(rows.like(0)), Variable(pairs[rows.like(0)])
    for at in steps(0, size):
        key, row = pairs[2 * at], pairs[2 * at + 1]
        last.value += (key != previous.value).to(INT64)
        previous.value, numbers[row] = key, last.value if is_rank else at

    memory = scratch + ((4 * rows + _CHILDREN - 1) & -_CHILDREN)
    tree = _Tree(memory, last.value + 1) if is_rank else _Marks(memory, size)
    count = Variable(rows.like(0))

    def change(row: Lanes, sign: int) -> None:
        with when(~isnan(tile[row]), likely=True):
            tree.change(numbers[row], sign)
            count.value += sign

    def result(new: Lanes) -> Lanes:
        present = count.value.to(FLOAT64)
        if isinstance(tree, _Marks):
            return quantile_of(job, present, lambda k: value_of(pairs[2 * tree.nth(k)]))
        below, not_above = (tree.count_below(numbers[new] + k) for k in (0, 1))
        return rank_of(job, tile[new], present, below + not_above - count.value)

    for row in steps(0, window):
        change(row, 1)
    for old in steps(0, job.outputs):
        new = old + window
        change(old, -1)
        change(new, 1)
        exists = ~isnan(tile[new]) if is_rank else count.value > 0
        tile[old] = choose(
            exists, functools.partial(result, new), lambda: constant(np.nan, FLOAT64)
        )


@functools.cache
def kernel(is_rank: bool) -> int:
    """A kernel of a `Job` that is one lane wide, and has `scratch_words`."""
    return records.compile_for(Job, lambda job: _slide(job, is_rank))
