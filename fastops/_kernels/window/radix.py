"""Sorting a strand's values together with their rows."""

import numpy as np

from fastops._core.dtypes import FLOAT64, INT64, UINT64
from fastops._kernels.window.tiles import Rows
from fastops._simd.lang.bits import leading_zeros
from fastops._simd.lang.flow import Variable, repeat_while, steps
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant
from fastops._simd.lang.memory import Pointer

_BITS = 11
_DIGITS = 1 << _BITS
_LEADING_BITS = 3 * _BITS  # which leave most data nearly sorted
_MOVES_EACH = 4  # that insertion may take, before all bits are sorted on
_LARGEST = 2**63 - 1


def _flipped(bits: Lanes) -> Lanes:
    """Between a float's bits and a *key*: an integer that sorts as the float does."""
    return bits ^ ((bits >> 63) & _LARGEST)


def value_of(key: Lanes) -> Lanes:
    return _flipped(key).view(FLOAT64)


def _pass(lists: Variable, count: Lanes, least: Lanes, shift: Lanes) -> None:
    """Sort the first list into the second by one digit, and swap them."""
    source, to = (Rows(Pointer.at(address, INT64), 2) for address in lists.value)
    starts, total = Rows(Pointer.on_stack(INT64, _DIGITS), 1), Variable(count.like(0))

    def digit_of(at: Lanes) -> Lanes:
        gap = (source.start + 2 * at).load_raw(1) - least
        return (gap.view(UINT64) >> shift.view(UINT64)).view(INT64) & (_DIGITS - 1)

    for digit in steps(0, _DIGITS, 16):
        (starts.start + digit).store_raw(constant(0, INT64, 16))
    for at in steps(0, count):
        starts[digit_of(at)] += 1
    for digit in steps(0, _DIGITS):
        starts[digit], total.value = total.value, total.value + starts[digit]
    for at in steps(0, count):
        digit = digit_of(at)
        place = starts[digit]
        starts[digit], to[place] = place + 1, source[at]
    lists.value = lists.value[::-1]


def _insert(start: Pointer, count: Lanes) -> Lanes:
    """Finish a list that is nearly sorted, or give up. Returns whether it is sorted."""
    pairs, words = Rows(start, 2), Rows(start, 1)
    at, moves = Variable(count.like(1)), Variable(count * _MOVES_EACH)
    with repeat_while(lambda: (at.value < count) & (moves.value > 0)):
        pair, key, to = pairs[at.value], words[2 * at.value], Variable(at.value)
        with repeat_while(lambda: (to.value > 0) & (words[2 * at_least(to.value - 1, 0)] > key)):
            pairs[to.value] = pairs[to.value - 1]
            to.value -= 1
        pairs[to.value] = pair
        moves.value -= at.value - to.value
        at.value += 1
    return at.value >= count


def sorted_pairs(values: Rows, rows: Lanes, scratch: Pointer) -> tuple[Pointer, Lanes, Pointer]:
    """Pairs of a key and its row in order, without NaN; how many; and a free half of the scratch.

    The scratch has four words for each row.
    """
    count = Variable(rows.like(0))
    low, high = Variable(constant(np.inf, FLOAT64)), Variable(constant(-np.inf, FLOAT64))
    for row in steps(0, rows):
        x = values[row] + 0.0  # -0.0 becomes 0.0
        scratch[2 * count.value], scratch[2 * count.value + 1] = _flipped(x.bits), row
        count.value += (x == x).to(INT64)
        low.value, high.value = at_most(low.value, x), at_least(high.value, x)
    least = _flipped(low.value.bits)
    bits = 64 - leading_zeros((_flipped(high.value.bits) - least) | 1)
    lists = Variable((scratch.address, (scratch + 2 * rows).address))
    lowest, is_sorted = Variable(at_least(bits - _LEADING_BITS, 0)), Variable(count.value < 2)
    with repeat_while(lambda: ~is_sorted.value):
        for shift in steps(lowest.value, bits, _BITS):
            _pass(lists, count.value, least, shift)
        is_sorted.value = _insert(Pointer.at(lists.value[0], INT64), count.value)
        lowest.value = 0
    ordered, free = lists.value
    return Pointer.at(ordered, INT64), count.value, Pointer.at(free, INT64)
