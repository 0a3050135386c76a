"""Keeping intermediate results in range."""

import math
from typing import NamedTuple

import numpy as np

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import patch, select
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, at_least, at_most, by_precision, isinf, where


def is_infinite(z: Complex) -> Lanes:
    """As in C, an infinite part counts even beside a NaN."""
    return isinf(z.real) | isinf(z.imag)


def larger_part(z: Complex) -> Lanes:
    return at_least(abs(z.real), abs(z.imag))


def squared_modulus(z: Complex) -> Lanes:
    return fma(z.real, z.real, z.imag * z.imag)


class Moderated(NamedTuple):
    value: Complex  # z * 2**-shift, or 1 if z is infinite
    shift: Lanes  # infinite if z is
    root: Lanes  # 2**(shift / 2)


def moderate(z: Complex) -> Moderated:
    """Scale z so that its squared modulus neither overflows nor underflows."""
    limit, shift = by_precision(z.real, (2.0**56, 96), (2.0**500, 600))
    size, like = larger_part(z), z.real.like

    def rescale() -> Moderated:
        scaled = Moderated(z * 2.0**-shift, like(shift), like(2.0 ** (shift // 2)))
        enlarged = Moderated(z * 2.0**shift, like(-shift), like(2.0 ** (-shift // 2)))
        infinite = Moderated(z.like(1), like(math.inf), like(math.inf))
        return select(is_infinite(z), infinite, select(size > 1, scaled, enlarged))

    extreme = ~(size <= limit) | ((size < 1 / limit) & (size != 0))
    return patch(Moderated(z, like(0), like(1)), extreme, rescale)


def shed_growth(x: Lanes, factor: Complex, base: float = math.e) -> tuple[Lanes, Complex]:
    """An x and a factor with the same product base**x * factor, for which base**x is finite.

    Where x has to change, it stays large enough for base**-x to be negligible.
    """
    limit = int(-math.log(np.finfo(x.dtype).tiny, base))
    step = 3 * limit // 4  # two steps make the least subnormal overflow

    growth = math.exp(step) if base == math.e else base**step

    def shed() -> tuple[Lanes, Complex]:
        rest, grown = x, factor
        for _ in range(2):
            grown = grown * where(rest > limit, x.like(growth), 1)
            rest = where(rest > limit, rest - step, rest)
        return at_most(rest, limit), grown

    return patch((x, factor), x > limit, shed)
