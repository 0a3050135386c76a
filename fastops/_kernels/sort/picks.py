"""Which element of a sorted row to take: a fixed rank from 0, or one that depends on the row."""

from fastops._simd.lang.flow import Variable, choose, select, steps
from fastops._simd.lang.lanes import Lanes, at_least, where
from fastops._simd.lang.memory import Pointer

MEDIAN, MEDIAN_OF_NUMBERS, MODE = -1, -2, -3


def picked_rank(pick: Lanes, keys: Pointer, length: Lanes, numbers: Lanes) -> Lanes:
    """For a short row in each lane, of whose `length` tied keys so many are `numbers`, not NaN."""
    width, size = numbers.width, length.to(numbers.dtype)

    def last_of_mode() -> Lanes:
        best = Variable((numbers.like(0), numbers.like(0)))
        for index in steps(0, length):
            key = (keys + index * width).load(width)
            less, equal = Variable(numbers.like(0)), Variable(numbers.like(0))
            for other in steps(0, length):
                less.value += ((keys + other * width).load(width) < key).to(numbers.dtype)
                equal.value += ((keys + other * width).load(width) == key).to(numbers.dtype)
            first, most = best.value
            wins = (equal.value > most) | ((equal.value == most) & (less.value < first))
            best.value = select(wins, (less.value, equal.value), (first, most))
        return best.value[0] + best.value[1] - 1

    middle = where((pick == MEDIAN) & (numbers < size), numbers, at_least(numbers - 1, 0) >> 1)
    return choose(pick == MODE, last_of_mode, lambda: where(pick < 0, middle, pick.to(size.dtype)))
