"""All that we tune for each kind of CPU. What a CPU can do at all is in `lang.target`."""

from typing import NamedTuple

from fastops._simd.lang import target


class Tuning(NamedTuple):
    # An output this large is written past the cache, since it would only push the inputs out.
    streamed_bytes: int
    # Whether streaming to several planes at once pays. Zen does that at a third of the speed.
    streams_to_planes: bool
    # Whether to prefetch contiguous memory. Intel's own prefetcher stops at each page and fills
    # only L2, while Zen's does better unaided.
    prefetches_rows: bool
    prefetches_panels: bool  # of a matrix product
    bytes_ahead_across: int  # to prefetch in each of several long rows that are reduced together
    # Whether sums give some additions to the multipliers. Zen's adders also do the conversions.
    adds_by_fma: bool
    # Whether bfloat16's dot product beats two FMAs. On Intel's cores it is no faster.
    multiplies_pairs: bool
    # A product's packed block: its most terms in float32, and its size, about half of L2.
    block_depth: int
    block_bytes: int


# By whether the CPU is a Zen, and whether it has AVX-512. Others, such as ARM's, take the last row.
_TABLE = {
    (True, True): Tuning(16 << 20, False, False, False, 1024, True, True, 1024, 512 << 10),
    (True, False): Tuning(16 << 20, False, False, True, 128, True, False, 384, 192 << 10),
    (False, True): Tuning(8 << 20, True, True, False, 128, False, False, 1024, 512 << 10),
    (False, False): Tuning(8 << 20, True, True, True, 128, False, False, 384, 192 << 10),
}
TUNING = _TABLE[target.is_zen(), target.has_avx512()]
STREAMED_BYTES = TUNING.streamed_bytes
