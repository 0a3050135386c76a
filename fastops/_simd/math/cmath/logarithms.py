"""Logarithms: log|z| + i arg z, cut along the negative real axis."""

import math
from collections.abc import Callable

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.floats import two_product
from fastops._simd.lang.flow import select
from fastops._simd.lang.fused_multiply import fma, two_sum
from fastops._simd.lang.lanes import Lanes, isnan, where
from fastops._simd.math import logarithm
from fastops._simd.math.cmath.exponentials import exp
from fastops._simd.math.cmath.scaling import moderate
from fastops._simd.math.inverse_trigonometric import atan2


def _log(
    z: Complex,
    real_log: Callable[[Lanes], Lanes],
    log_of_base: float,
    excess: Lanes | None = None,
) -> Complex:
    """`excess` is a small term to add to |z|**2.

    Near |z| = 1 the rounding of |z|**2 would swamp its logarithm, so it is kept as head + tail:
    log(head + tail) = log(head) + tail / head, and 2 - head will do for 1 / head.
    """
    (x, y), shift, _ = moderate(z)
    (xx, xx_error), (yy, yy_error) = two_product(x, x), two_product(y, y)
    head, sum_error = two_sum(xx, yy)
    tail = sum_error + (xx_error + yy_error)
    tail = tail if excess is None else tail + excess
    correction = where((head < 2) & (shift == 0), tail * (2 - head), 0)
    doubled = fma(correction, 1 / log_of_base, real_log(head))
    real = fma(shift, math.log(2) / log_of_base, 0.5 * doubled)
    return Complex(real, atan2(z.imag, z.real) * (1 / log_of_base))


def log(z: Complex) -> Complex:
    return _log(z, logarithm.log, 1)


def log2(z: Complex) -> Complex:
    return _log(z, logarithm.log2, math.log(2))


def log10(z: Complex) -> Complex:
    return _log(z, logarithm.log10, math.log(10))


def log1p(z: Complex) -> Complex:
    """With 1 + x = u + e exactly, |1 + z|**2 = |u + iy|**2 + e (2u + e)."""
    u, e = two_sum(z.real.like(1), z.real)
    return _log(Complex(u, z.imag), logarithm.log, 1, excess=e * fma(u, 2, e))


def logaddexp(a: Complex, b: Complex) -> Complex:
    """high + log1p(exp(low - high)), ordered by real part. The angle is not wrapped."""
    low, high = select(a.real < b.real, (a, b), (b, a))
    gap = low - high
    # Equal infinities would subtract to NaN.
    result = high + log1p(exp(Complex(where(a.real == b.real, 0, gap.real), gap.imag)))
    result = select(high.real == -math.inf, low, result)
    undefined = isnan(a.real) | isnan(a.imag) | isnan(b.real) | isnan(b.imag)
    return select(undefined, a.like(complex(math.nan, math.nan)), result)
