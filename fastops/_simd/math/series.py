"""Polynomials in forms that do not stall the CPU."""

from collections.abc import Sequence

import numpy as np

from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math.polynomial import horner

_LEADING = 4
_LONGEST_CHAIN = 10


def split_horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """`horner`, with the even and the odd powers of a long polynomial as two independent chains.

    The two may cancel, so the leading terms, which decide the error, stay in one.
    """
    if len(coefficients) <= _LONGEST_CHAIN:
        return horner(x, coefficients)
    leading, rest = coefficients[:_LEADING], coefficients[_LEADING:]
    square = x * x
    return horner(x, [*leading, horner(square, rest[0::2]), horner(square, rest[1::2])])


def padded_square(x: Lanes) -> Lanes:
    """x**2 plus a term that is lost beside 1. A subnormal square costs Intel CPUs 100 cycles."""
    return fma_if_cheap(x, x, float(np.finfo(x.dtype).eps) / 2048)


def odd_series(x: Lanes, square: Lanes, coefficients: Sequence[float]) -> Lanes:
    """x + x**3 P(x**2), without forming a cube that might be subnormal."""
    return fma(x, square * split_horner(square, coefficients), x)
