"""Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".

It scrambles a counter under a key. So an element's bits depend on its position alone, and not on
blocks, threads or the width of a vector.
"""

from typing import NamedTuple

from fastops._core.dtypes import INT64, UINT64, DType
from fastops._simd.lang import trace
from fastops._simd.lang.lanes import Lanes, lane_numbers, llvm_type, shuffle
from fastops._simd.lang.memory import Pointer

KEY_LENGTH = 3  # floats in [0, 1). Each gives 32 bits: two are Philox's key, one is in its counter.
LOW_HALF = 2**32 - 1
_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def read_key(floats: Pointer) -> tuple[Lanes, ...]:
    return tuple((floats[at] * 2.0**32).to(INT64).view(UINT64) for at in range(KEY_LENGTH))


def _scrambled(key: tuple[Lanes, ...], position: Lanes, attempt: Lanes) -> tuple[Lanes, Lanes]:
    """A 32-bit word has a 64-bit lane, which suits the widening product. High halves are junk."""
    first, second, last = key
    a, b, c, d = position, position >> 32, attempt, last
    for _ in range(_ROUNDS):
        left, right = (a & LOW_HALF) * _MULTIPLIERS[0], (c & LOW_HALF) * _MULTIPLIERS[1]
        a, b, c, d = (right >> 32) ^ b ^ first, right, (left >> 32) ^ d ^ second, left
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return (a & LOW_HALF) | (b << 32), (c & LOW_HALF) | (d << 32)


class Stream(NamedTuple):
    """The bits for a vector of elements. The first is at `start`, a multiple of `width`."""

    key: tuple[Lanes, ...]
    start: Lanes
    width: int
    word: DType  # uint32 or uint64
    dtype: DType  # of the result, or of its parts if it is complex

    def positions(self) -> Lanes:
        return lane_numbers(UINT64, self.width) + self.start.view(UINT64)

    def words(self) -> Lanes:
        """One for each element. Neighbours share the 128 bits of a counter."""
        sharing = 16 // self.word.itemsize
        count, first = self.width // sharing, self.start.view(UINT64) // sharing
        halves = _scrambled(self.key, lane_numbers(UINT64, count) + first, first.like(0))
        pairs = shuffle([lane + half for lane in range(count) for half in (0, count)], *halves)
        return Lanes(trace.emit(0).bitcast(pairs.ir, llvm_type(self.word, self.width)), self.word)

    def more(self, attempt: Lanes) -> tuple[Lanes, Lanes]:
        """Two further uint64 words for each element, for each `attempt` from 1 up."""
        return _scrambled(self.key, self.positions(), attempt.view(UINT64))
