"""The register tile: a small block of a matrix product, summed without touching memory."""

from collections.abc import Callable, Sequence

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, constant
from fastops._simd.lang.target import has_32_registers, vector_width

Reader = Callable[[Lanes, int], Number]
Adder = Callable[[Number, Number, Number], Number]  # such as `add_product`


def tile_shape(dtype: DType) -> tuple[int, int]:
    """Rows and vectors whose sums fit the registers, beside a row of `b` and a value of `a`."""
    if has_32_registers():
        return (6, 2) if dtype in dt.COMPLEX else (6, 4)
    if dtype in dt.COMPLEX:
        return (5, 1) if target.has_fma() else (4, 1)
    is_fused = target.has_fma() and dtype in dt.FLOATING  # else products need registers too
    return (6, 2) if is_fused else (4, 2)


def tile_shape_for(dtype: DType, cols: int) -> tuple[int, int]:
    """The usual shape, or a wider one if that spares a narrow matrix a last tile of one vector.

    Such a tile has too few sums to keep the FMA units busy.
    """
    rows, vectors = tile_shape(dtype)
    tiles, rest = divmod(ceil_div(cols, vector_width(dtype)), vectors)
    if rest == 1 and 0 < tiles < vectors and dtype in dt.FLOATING and target.has_fma():
        return (5, 5) if has_32_registers() else (4, 3)
    return rows, vectors


def narrowest_tile(dtype: DType, vectors: int) -> int:
    """The fewest vectors in a last tile, where `tile_shape_for` has chosen `vectors`."""
    return 1 if vectors == tile_shape(dtype)[1] else 3


def add_product(total: Number, a: Number, b: Number) -> Number:
    """total + a * b, fused where the CPU can: elsewhere `fma` is a library call."""
    if isinstance(total, Complex):
        real = add_product(add_product(total.real, a.real, b.real), -a.imag, b.imag)
        return Complex(real, add_product(add_product(total.imag, a.real, b.imag), a.imag, b.real))
    return fma(a, b, total) if total.is_float and target.has_fma() else total + a * b


def accumulate(
    depth: Lanes | int,
    a: Reader,
    b: Reader,
    rows: int,
    vectors: int,
    start: Sequence[Sequence[Number]] | None = None,
    unroll: int = 1,
    each_trip: Callable[[Lanes], None] = lambda k: None,
    add: Adder = add_product,
) -> list[list[Number]]:
    """start[row][vector] plus a(k, row) * b(k, vector) for each k below `depth`, in that order.

    `a` gives a scalar, or a vector as wide as `b`'s. `start` defaults to zeros.
    """
    if start is None:
        start = [[b(constant(0, dt.INT64), 0).like(0)] * vectors] * rows
    sums = [[Variable(value) for value in line] for line in start]

    def add_term(k: Lanes) -> None:
        right = [b(k, vector) for vector in range(vectors)]
        for row, line in enumerate(sums):
            left = a(k, row).spread(right[0].width)
            for total, value in zip(line, right, strict=True):
                total.value = add(total.value, left, value)

    whole = depth if unroll == 1 else depth - depth % unroll
    for k in steps(0, whole, unroll):
        each_trip(k)
        for offset in range(unroll):
            add_term(k + offset)
    if unroll > 1:
        for k in steps(whole, depth):
            add_term(k)
    return [[total.value for total in line] for line in sums]
