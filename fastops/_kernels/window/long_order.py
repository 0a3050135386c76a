"""Quantiles and ranks in long windows, one strand at a time.

A radix sort numbers the strand's distinct values in order. A tree then counts how often each number
is in the window, so that a step costs the logarithm of the window to base 16.
"""

import functools
from collections.abc import Iterator

import numpy as np

from fastops._core.dtypes import FLOAT64, INT32, INT64
from fastops._kernels.sort.partition import count_of, mask_bits
from fastops._kernels.window.short_order import quantile_of, rank_of
from fastops._kernels.window.tiles import Job, Rows
from fastops._simd.lang import records
from fastops._simd.lang.bits import leading_zeros
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.lanes import Lanes, constant, isnan, lane_numbers, where
from fastops._simd.lang.memory import Pointer

LONGEST_WINDOW = 2**31 - 1  # counts are int32
_BYTE = 256
_BITS = 4
_CHILDREN = 1 << _BITS
_SIGN = -(2**63)


def scratch_words(rows: int) -> int:
    """Two lists of keys with their rows, and a tree of up to 1 + 16/15 int32 for each row."""
    return 5 * rows + rows // 16 + 4 * _CHILDREN


def _key(x: Lanes) -> Lanes:
    """Bits that sort as the floats do, when read as unsigned."""
    bits = (x + 0.0).bits
    return bits ^ ((bits >> 63) | _SIGN)


def _sorted(values: Rows, rows: Lanes, scratch: Pointer) -> tuple[Pointer, Pointer]:
    """Pairs of a key and its row in order, and as much memory that is free again."""
    starts = Rows(Pointer.on_stack(INT64, 8 * _BYTE), 1)
    for at in steps(0, 8 * _BYTE, _CHILDREN):
        (starts.start + at).store_raw(constant(0, INT64, _CHILDREN))
    for row in steps(0, rows):
        key = _key(values[row])
        scratch[2 * row], scratch[2 * row + 1] = key, row
        for k in range(8):
            starts[k * _BYTE + ((key >> 8 * k) & 255)] += 1
    lists = Variable((scratch.address, (scratch + 2 * rows).address))
    for byte in steps(0, 8):
        source, to = (Rows(Pointer.at(address, INT64), 2) for address in lists.value)
        own, total = Rows(starts.start + byte * _BYTE, 1), Variable(rows.like(0))
        with when(own[(source[rows.like(0)][0] >> 8 * byte) & 255] < rows):  # unless all agree
            for digit in steps(0, _BYTE):
                own[digit], total.value = total.value, total.value + own[digit]
            for at in steps(0, rows):
                digit = ((source.start + 2 * at).load_raw(1) >> 8 * byte) & 255
                place = own[digit]
                own[digit], to[place] = place + 1, source[at]
            lists.value = lists.value[::-1]
    ordered, free = lists.value
    return Pointer.at(ordered, INT64), Pointer.at(free, INT64)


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

    def add(self, number: Lanes, times: Lanes) -> None:
        for node, child in self._path(number):
            counts = self._nodes[node]
            is_after = lane_numbers(INT32, _CHILDREN) > child.to(INT32)
            self._nodes[node] = counts + where(is_after, times.to(INT32), 0)

    def count_below(self, number: Lanes) -> Lanes:
        total = Variable(number.like(0))
        for node, child in self._path(number):
            total.value += self._words[node * _CHILDREN + child].to(INT64)
        return total.value

    def nth(self, index: Lanes) -> Lanes:
        """The number at this position in order. So many must be present."""
        node, number, rest = map(Variable, (index.like(0), index.like(0), index.to(INT32)))
        for _ in steps(0, self._top_shift + 1, _BITS):
            child = count_of(mask_bits(self._nodes[node.value] <= rest.value)) - 1
            rest.value -= self._words[node.value * _CHILDREN + child]
            node.value = node.value * _CHILDREN + 1 + child
            number.value = number.value * _CHILDREN + child
        return number.value


def _slide(job: Job, is_rank: bool) -> None:
    tile, window, rows = Rows(job.first, 1), job.window, job.window + job.outputs
    scratch = Pointer(job.scratch.ir, INT64)
    ordered, free = _sorted(tile, rows, scratch)
    pairs, numbers = Rows(ordered, 1), Rows(free, 1)
    distinct = Rows(Pointer((free + rows).ir, FLOAT64), 1)
    last, previous = Variable(rows.like(0)), Variable(pairs[rows.like(0)])
    for at in steps(0, rows):
        key, row = pairs[2 * at], pairs[2 * at + 1]
        last.value += (key != previous.value).to(INT64)
        previous.value, numbers[row] = key, last.value
        distinct[last.value] = (key ^ ((~key >> 63) | _SIGN)).view(FLOAT64)

    tree = _Tree(scratch + ((4 * rows + _CHILDREN - 1) & -_CHILDREN), last.value + 1)
    count = Variable(rows.like(0))

    def change(row: Lanes, sign: int) -> None:
        times = (~isnan(tile[row])).to(INT64) * sign
        tree.add(numbers[row], times)
        count.value += times

    for row in steps(0, window):
        change(row, 1)
    for old in steps(0, job.outputs):
        new = old + window
        change(old, -1)
        change(new, 1)
        size = count.value.to(FLOAT64)
        if is_rank:
            below, not_above = (tree.count_below(numbers[new] + k) for k in (0, 1))
            tile[old] = rank_of(job, tile[new], size, below + not_above - count.value)
        else:
            tile[old] = choose(
                count.value > 0,
                lambda: quantile_of(job, size, lambda k: distinct[tree.nth(k)]),  # noqa: B023
                lambda: constant(np.nan, FLOAT64),
            )


@functools.cache
def kernel(is_rank: bool) -> int:
    """A kernel of a `Job` that is one lane wide, and has `scratch_words`."""
    return records.compile_for(Job, lambda job: _slide(job, is_rank))
