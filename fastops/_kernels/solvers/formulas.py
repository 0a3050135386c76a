"""The arithmetic that all the factorisations share, for real and complex lanes alike."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastops._kernels.gemm.tile import add_product
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.floats import decompose, scale2
from fastops._simd.lang.flow import Variable, leaves, map_lanes, select
from fastops._simd.lang.lanes import Lanes, at_least, at_most, clamp, isfinite, where
from fastops._simd.math.cmath.scaling import larger_part
from fastops._simd.math.hypot import hypot
from fastops._simd.math.logarithm import log

NEEDS_SCALING = -1  # in place of a matrix's first bad diagonal element


def minus_product(x: Number, a: Number, b: Number) -> Number:
    return add_product(x, -a, b)


def conjugate(x: Number) -> Number:
    return x.conjugate() if isinstance(x, Complex) else x


def real_part(x: Number) -> Lanes:
    return x.real if isinstance(x, Complex) else x


def as_number(real: Lanes, like: Number) -> Number:
    return Complex(real, real.like(0)) if isinstance(like, Complex) else real


def pivot_rank(x: Number) -> Lanes:
    """An integer that grows with the size of x. NaN ranks first, so it never looks singular."""
    return abs(abs(x.real) + abs(x.imag) if isinstance(x, Complex) else x).bits


def nonzero(pivot: Number) -> Number:
    """A divisor for the pivot's column. Below a zero pivot all is zero, and must stay so."""
    return select(pivot == 0, pivot.like(1), pivot)


def largest_bits(most: Lanes, x: Number) -> Lanes:
    """The larger of `most` and the sizes of x's parts, as bits, where NaN is the largest."""
    return functools.reduce(at_least, [abs(part).bits for part in leaves(x)], most)


def are_finite(x: Number) -> Lanes:
    return isfinite(x.real) & isfinite(x.imag) if isinstance(x, Complex) else isfinite(x)


def unit_near(bits: Lanes) -> Lanes:
    """A power of two near the size with these bits. It and its inverse are normal numbers."""
    size = bits.view(np.dtype(f"f{bits.dtype.itemsize}"))
    tiny = float(np.finfo(size.dtype).smallest_normal)
    return clamp((bits & size.like(math.inf).bits).view(size.dtype), tiny, 1 / tiny)


class Extremes(NamedTuple):
    """The least and the greatest of some sizes, as the bits that `largest_bits` gives."""

    least: Lanes
    most: Lanes

    @staticmethod
    def of_nothing(like: Lanes) -> "Extremes":
        return Extremes(like.like(math.inf).bits, like.like(0).bits)

    def including(self, bits: Lanes) -> "Extremes":
        return Extremes(at_most(self.least, bits), at_least(self.most, bits))

    def sizes(self) -> tuple[Lanes, Lanes]:
        real = np.dtype(f"f{self.least.dtype.itemsize}")
        return self.least.view(real), self.most.view(real)

    def differ_by(self, factor: float) -> Lanes:
        least, most = self.sizes()
        return least * factor < most

    def near_the_ends(self) -> Lanes:
        """Whether a product or quotient of three such sizes may leave the range."""
        least, most = self.sizes()
        _, limit = scale_limits(least)
        return ((most > limit) | ((least < 1 / limit) & (least > 0))) & isfinite(most)


def scale_limits(like: Lanes) -> tuple[float, float]:
    """The largest ratio between rows, and the largest size, that LU takes without scaling."""
    return 2.0 ** (4 * like.dtype.itemsize), 2.0 ** (np.finfo(like.dtype).maxexp // 3)


def largest_size(most: Lanes, x: Number) -> Lanes:
    """Like `largest_bits` but in floats, which is faster and passes over NaN."""
    return functools.reduce(at_least, map(abs, leaves(x)), most)


def may_need_scaling(least_on_diagonal: Lanes, most: Lanes) -> Lanes:
    """A quick test that spares most matrices `needs_scaling`: each line meets the diagonal."""
    ratio, limit = scale_limits(most)
    return (least_on_diagonal * ratio < at_least(most, ratio / limit)) | (most > limit)


def needs_scaling(rows: Extremes, cols: Extremes) -> Lanes:
    """Whether LU must not take the matrix as it is, from the largest element of each line.

    Rows of very different sizes mislead the choice of pivots, and their multipliers underflow. The
    columns' sizes matter only near the ends of the range. Scaling cannot help a matrix that has a
    row of zeros or is not finite.
    """
    least, most = rows.sizes()
    uneven = rows.differ_by(scale_limits(least)[0]) & (least > 0) & isfinite(most)
    return uneven | cols.near_the_ends()


def reflector(head: Number, norm: Lanes) -> tuple[Lanes, Number, Number]:
    """LAPACK's beta and tau for a column with this head, and what scales the rest of it to v."""
    beta = where(real_part(head) < 0, norm, -norm)
    gap = head - beta
    if isinstance(gap, Complex):
        return beta, -gap / beta, gap.conjugate() / (gap.real * gap.real + gap.imag * gap.imag)
    return beta, -gap / beta, 1 / gap


class Determinant:
    """A product of pivots, with its exponent held apart so that no partial product overflows."""

    def __init__(self, sign: Number) -> None:
        self._product = Variable((sign, real_part(sign).like(0)))

    def multiply(self, pivot: Number) -> None:
        significand, exponent = self._product.value
        factor, shift = _normalised(pivot)
        significand, carry = _normalised(significand * factor)
        self._product.value = significand, exponent + shift + carry

    def value(self) -> Number:
        significand, exponent = self._product.value
        limit = 2 * (np.finfo(exponent.dtype).maxexp - 2)
        exponent = clamp(exponent, -limit, limit)
        return map_lanes(lambda part: scale2(part + 0.0, exponent), significand)  # 0, never -0

    def sign_and_log(self) -> tuple[Number, Lanes]:
        x, exponent = self._product.value
        sign: Number
        if isinstance(x, Complex):
            size = hypot(*x)
            sign = select(size == 0, x.like(0), x / size)
        else:
            size, sign = abs(x), where(x > 0, 1, where(x < 0, -1, x.like(0)))
        return sign, log(size) + exponent * math.log(2)


def _normalised(x: Number) -> tuple[Number, Lanes]:
    """(m, k) with x = m * 2**k and m near 1. Zeros, infinities and NaNs stay in m."""
    _, exponent = decompose(larger_part(x) if isinstance(x, Complex) else abs(x))
    exponent = where(isfinite(exponent), exponent, 0)
    return map_lanes(lambda part: scale2(part, -exponent), x), exponent
