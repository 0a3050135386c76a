"""Evaluating polynomials."""

from collections.abc import Sequence

from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import Lanes, Operand


def horner(x: Lanes, coefficients: Sequence[Operand]) -> Lanes:
    """c[0] + c[1] x + c[2] x**2 + ..., for at least two coefficients.

    The last step decides most of the error, so it is fused even where that is dear.
    """
    total = coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = fma_if_cheap(total, x, coefficient)
    return fma(total, x, coefficients[0])


def horner_in_pairs(x: Lanes, coefficients: Sequence[Operand]) -> Lanes:
    """(c[0] + c[1] x) + (c[2] + c[3] x) x**2 + ...: one more product, but half the latency."""
    evens, odds = coefficients[::2], coefficients[1::2]
    pairs = [fma_if_cheap(x, odd, even) for even, odd in zip(evens, odds, strict=False)]
    return horner(x * x, [*pairs, *evens[len(odds) :]])
