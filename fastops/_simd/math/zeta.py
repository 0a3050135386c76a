"""The Hurwitz zeta function and the polygamma functions. The constants are in ci/fits/zeta.py.

Both are sums of (q + k)**-(n + 1) over k = 0, 1, 2, ..., which are taken in float64.
"""

import math
from collections.abc import Callable

import numpy as np

from fastops._core.dtypes import FLOAT64, INT32, INT64
from fastops._simd.lang.floats import two_product
from fastops._simd.lang.flow import Variable, patch, repeat_while, select, steps
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    by_precision,
    constant,
    copysign,
    rint,
    sqrt,
    where,
)
from fastops._simd.math import power
from fastops._simd.math.coefficients import zeta as fits
from fastops._simd.math.exponential import exp
from fastops._simd.math.incomplete_gamma import stirling_ratio
from fastops._simd.math.logarithm import log1p
from fastops._simd.math.polynomial import horner
from fastops._simd.math.sinc import central_sinc

_LOW_ORDER = 16  # up to here, powers by squaring are accurate enough


def zeta(s: Lanes, q: Lanes) -> Lanes:
    dtype, tolerance = q.dtype, _tolerance(q)
    s, q = s.to(FLOAT64), q.to(FLOAT64)
    n = s - 1

    def positive(q: Lanes) -> Lanes:
        return power.pow(q, -n) * _scaled_sum(n, q, tolerance)

    value = _on_whole_line(positive, q, alternates=~_is_whole(0.5 * s))
    value = where((q < 0) & ~_is_whole(s), np.nan, value)
    value = where(_is_pole(q) | (s == 1), np.inf, value)
    return where((s >= 1) & (q == q), value, np.nan).to(dtype)


def polygamma(n: Lanes, x: Lanes) -> Lanes:
    """(-1)**(n + 1) n! zeta(n + 1, x), for a whole float64 n >= 2.

    Either factor may be out of range when the product is not, so Stirling's formula joins them:
    n! / q**n = (n / (e q))**n sqrt(2 pi n) stirling_ratio(n).
    """
    dtype, tolerance = x.dtype, _tolerance(x)
    x = x.to(FLOAT64)
    above, below = stirling_ratio(n)
    factor = sqrt(math.tau * n) * above / below
    high, low = two_product(n, fits.INVERSE_E[0])
    low = fma(n, fits.INVERSE_E[1], low)

    def positive(q: Lanes) -> Lanes:
        base = high / q
        lost = (fma(-base, q, high) + low) * math.e  # n times the relative error of the base
        root = power.pow(base, 0.5 * n)  # the whole power would overflow too early
        rest = (
            factor * exp(where(abs(lost) < 4, lost, 0)) * _scaled_sum(n, q, tolerance, whole=True)
        )
        return root * rest * root

    is_even = _is_whole(0.5 * n)
    value = where(_is_pole(x), np.inf, _on_whole_line(positive, x, alternates=is_even))
    return where(is_even, -value, value).to(dtype)


def trigamma(x: Lanes) -> Lanes:
    """1 / x**2 + trigamma(1 + x), or below zero (pi / sin(pi x))**2 - trigamma(1 - x).

    With t = 1 / (1 + |x|), the last term of either is t + t**2 R(t) for a rational R.
    """
    t = 1 / (1 + abs(x))
    above, below = by_precision(x, fits.TRIGAMMA_F32, fits.TRIGAMMA_F64)
    shifted = fma(t * (horner(t, above) / horner(t, below)), t, t)

    def reflected() -> tuple[Lanes, Lanes]:
        r = x - rint(x)
        return r * central_sinc(r), -shifted

    distance, rest = patch((x, shifted), x < 0, reflected)
    inverse = 1 / distance
    return fma(inverse, inverse, rest)


def _tolerance(x: Lanes) -> float:
    return by_precision(x, 2.0**-34, 2.0**-53)


def _is_whole(x: Lanes) -> Lanes:
    return rint(x) == x


def _is_pole(q: Lanes) -> Lanes:
    return (q <= 0) & _is_whole(q)


def _on_whole_line(positive: Callable[[Lanes], Lanes], q: Lanes, alternates: Lanes) -> Lanes:
    """Extend a sum to negative q. `alternates` says that the terms there are negative.

    The terms on either side of zero are sums that start at q's distances from the integers around
    it, and those on the left stop short of the sum at 1 - q. One copy of the code takes all three.
    """
    negative, offset = q < 0, q - rint(q)
    starts = where(negative, 1 - q, q), abs(offset), 1 - abs(offset)
    slots = [Variable(start) for start in starts]
    for index in steps(0, where(any_lane(negative), constant(3, INT64), 1)):
        total = positive(where(index == 0, starts[0], where(index == 1, *starts[1:])))
        for position, slot in enumerate(slots):
            slot.value = where(index == position, total, slot.value)
    main, near, far = (slot.value for slot in slots)

    def both_sides() -> Lanes:
        overflows = near == np.inf  # and the other sums may too, but they are smaller
        even = where(overflows, near, near + far - main)
        odd = where(overflows, near * offset, copysign(near - far, offset) + main)
        return where(alternates, where(abs(offset) == 0.5, main, odd), even)

    return patch(main, negative, both_sides)


def _scaled_sum(n: Lanes, q: Lanes, tolerance: float, whole: bool = False) -> Lanes:
    """q**n zeta(n + 1, q) for positive n and q, which is near 1 / q + 1 / n.

    Terms are added until the Euler-Maclaurin formula can supply the rest. The ratio in its error
    falls as w = q + k grows, and while that ratio is large the terms fall fast, so no lane takes
    more than about 20 steps. NaN takes none. `whole` promises that n is a whole number.
    """
    inverse = 1 / q
    # The weight is (q / w)**n, and the next term is weight / w.
    state = Variable((q.like(0), q.like(1), inverse))
    count = Variable(constant(0, FLOAT64))

    def unfinished() -> Lanes:
        total, weight, reciprocal = state.value
        term = weight * reciprocal
        return term * _tail_error(n, reciprocal) > tolerance * (total + term)

    def advance() -> tuple[Lanes, Lanes, Lanes]:
        total, weight, reciprocal = state.value
        total, reciprocal = fma(weight, reciprocal, total), 1 / (q + count.value)

        def any_power() -> Lanes:
            return exp(-n * log1p(count.value * inverse))

        if not whole:
            return total, any_power(), reciprocal
        low_power = power.integer_pow(q * reciprocal, at_most(n, _LOW_ORDER).to(INT32))
        return total, patch(low_power, n > _LOW_ORDER, any_power), reciprocal

    active = Variable(unfinished() & (n > 0) & (q > 0))
    with repeat_while(lambda: any_lane(active.value)):
        count.value += 1
        state.value = select(active.value, advance(), state.value)
        active.value &= unfinished()
    total, weight, reciprocal = state.value
    tail = where(weight == 0, 0, weight * _tail(at_most(n, 1e300), reciprocal))
    return where(inverse == np.inf, inverse, total + tail)


def _tail(n: Lanes, reciprocal: Lanes) -> Lanes:
    """w**n zeta(n + 1, w), from 1 / w, by the Euler-Maclaurin formula:

    1 / n + 1 / (2 w) + sum(B(2 j) / (2 j)! (n + 1) ... (n + 2 j - 1) / w**(2 j))
    """
    start = n * reciprocal
    total = n.like(fits.EULER_MACLAURIN[-1])
    for j in reversed(range(1, len(fits.EULER_MACLAURIN))):
        growth = fma(reciprocal, 2 * j, start) * fma(reciprocal, 2 * j + 1, start)
        total = fma(total, growth, fits.EULER_MACLAURIN[j - 1])
    return fma(fma(total, start + reciprocal, 0.5), reciprocal, 1 / n)


def _tail_error(n: Lanes, reciprocal: Lanes) -> Lanes:
    """About ((n + 13) / (2 pi w))**25: the first term that `_tail` leaves out, over 1 / w."""
    ratio = fma(n, 1 / math.tau, 13 / math.tau) * reciprocal
    square = ratio * ratio
    fifth = square * square * ratio
    tenth = fifth * fifth
    return tenth * tenth * fifth
