"""Evaluating polynomials whose single chain of multiplications would stall the CPU."""

from collections.abc import Sequence

from fastops._simd.lanes import Lanes
from fastops._simd.polynomial import horner

_LEADING = 4
_LONGEST_CHAIN = 10


def split_horner(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """`horner`, with the even and the odd powers as two independent chains.

    The two may cancel, so the leading terms, which decide the error, stay in one.
    """
    if len(coefficients) <= _LONGEST_CHAIN:
        return horner(x, coefficients)
    leading, rest = coefficients[:_LEADING], coefficients[_LEADING:]
    square = x * x
    return horner(x, [*leading, horner(square, rest[0::2]), horner(square, rest[1::2])])
