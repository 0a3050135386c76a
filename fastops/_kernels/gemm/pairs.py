"""bfloat16 products by the CPU's dot product, which takes two terms of the depth at once.

Each pair of neighbouring terms travels as the bits of one float32. The instruction rounds as two
FMAs do, but flushes subnormals. So a block with a tiny value takes the two FMAs.
"""

import functools

from fastops._core.dtypes import BOOL, FLOAT32, UINT16, UINT32, DType, is_bfloat16
from fastops._kernels.gemm.jobs import Job, Matrix
from fastops._kernels.gemm.kernels import multiply_in_tiles
from fastops._kernels.gemm.packing import Order, Packing, pack_columns
from fastops._simd.lang import target, trace
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.lang.records import compile_for
from fastops._simd.tuning import TUNING

HEADER_BYTES = CACHE_LINE  # before the panels. Its first word says whether they hold a tiny value
# The code of 2**-56. Products of larger values are multiples of 2**-126, and so are their sums.
_LEAST_SAFE = (127 - 56) << 7
_WIDTH = 16  # pairs in a vector


def serves(dtype: DType, a: Order, b: Order, depth: int) -> bool:
    can = is_bfloat16(dtype) and TUNING.multiplies_pairs and target.has_bfloat16_dot()
    return can and a == "rows" and b != "scattered" and depth % 2 == 0


def _add_by_dot(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    operands = [total.ir, a.bits.ir, b.bits.ir]
    return Lanes(trace.call("llvm.x86.avx512bf16.dpbf16ps.512", total.ir.type, operands), FLOAT32)


def _add_by_fma(total: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """In the dot product's order, so that the choice between them changes no other bit."""
    a_high, b_high = ((x.bits & -0x10000).view(FLOAT32) for x in (a, b))
    a_low, b_low = ((x.bits << 16).view(FLOAT32) for x in (a, b))
    return fma(a_low, b_low, fma(a_high, b_high, total))


def _has_tiny(matrix: Matrix, rows: Lanes, cols: Lanes) -> Lanes:
    """Whether dense rows hold a value between 0 and the least safe one."""
    least = Variable(constant(0xFFFF, UINT16, 2 * _WIDTH))
    for row in steps(0, rows):
        for col in steps(0, cols, 2 * _WIDTH):
            codes = (matrix.row(row, UINT16) + col).load_some(cols - col, 2 * _WIDTH)
            least.value = at_most(least.value, (codes << 1) - 1)  # drops the sign, and wraps a 0
    return any_lane(least.value < 2 * _LEAST_SAFE - 1)


def _interleave_rows(job: Packing) -> None:
    """Pack a source whose rows are dense. The job counts its rows in pairs."""
    for pair in steps(0, job.rows):
        for first in steps(0, job.cols, job.panel):
            line = Pointer.at(job.target, UINT32) + (first * job.rows + pair * job.panel)
            for col in steps(first, at_most(first + job.panel, job.cols), _WIDTH):
                rows = [job.source.row(2 * pair + k, UINT16) + col for k in range(2)]
                for row in rows:
                    row.plus_bytes(job.source.row_step * 8).prefetch()
                low, high = (row.load_some(job.cols - col, _WIDTH).to(UINT32) for row in rows)
                line[col - first] = low | high << 16


@functools.cache
def packer(order: Order) -> int:
    """The address of a kernel for a `Packing`."""

    def pack(job: Packing) -> None:
        words = job._replace(target=job.target + HEADER_BYTES, rows=job.rows >> 1)
        if order == "rows":
            _interleave_rows(words)
        else:
            source = job.source._replace(row_step=2 * job.source.row_step)
            pack_columns(words._replace(source=source), FLOAT32, Pointer.__setitem__)
        panels, rest = job.cols // job.panel, job.cols % job.panel
        whole = Matrix(words.target, 4 * job.panel, 2)
        last = whole.moved(panels * words.rows, 0)
        found = _has_tiny(whole, panels * words.rows, 2 * job.panel)
        Pointer.at(job.target, BOOL).store(found | _has_tiny(last, words.rows, 2 * rest))

    return compile_for(Packing, pack)


@functools.cache
def tiles(rows: int, vectors: int) -> int:
    """A kernel like `kernels.tiles`, for a bfloat16 `a` and a `b` from `packer`."""

    def multiply(job: Job) -> None:
        panels = Matrix(job.b.address + HEADER_BYTES, 0, 2 * job.depth)
        words = job._replace(b=panels, depth=job.depth >> 1)
        by = functools.partial(multiply_in_tiles, words, FLOAT32, rows, vectors)
        tiny = Pointer.at(job.b.address, BOOL).load() | _has_tiny(job.a, job.rows, job.depth)
        choose(tiny, lambda: by(_add_by_fma), lambda: by(_add_by_dot))

    return compile_for(Job, multiply)
