"""Evaluating polynomials."""

from collections.abc import Sequence

from fastops._simd.lanes import Lanes, Operand, fma


def horner(x: Lanes, coefficients: Sequence[Operand]) -> Lanes:
    """c[0] + c[1] x + c[2] x**2 + ..., for at least two coefficients."""
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(total, x, coefficient)
    return total


def horner_in_pairs(x: Lanes, coefficients: Sequence[Operand]) -> Lanes:
    """(c[0] + c[1] x) + (c[2] + c[3] x) x**2 + ...: one more product, but half the latency."""
    evens, odds = coefficients[::2], coefficients[1::2]
    pairs = [fma(x, odd, even) for even, odd in zip(evens, odds, strict=False)]
    return horner(x * x, [*pairs, *evens[len(odds) :]])
