"""The classical orthogonal polynomials, in float64 whatever the dtype.

The degree is data: it is truncated, and a negative one gives 0.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from fastops._core.dtypes import FLOAT64
from fastops._simd.lang.flow import Variable, patch, repeat_while, select
from fastops._simd.lang.fused_multiply import fma_if_cheap
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_least,
    clamp,
    constant,
    isinf,
    isnan,
    trunc,
    where,
)

# From k, x and the state at degree k to the next state. A state's second part is the polynomial.
Step: TypeAlias = Callable[[Lanes, Lanes, Lanes, Lanes], tuple[Lanes, Lanes]]

_MOST_STEPS = 2.0**24  # of a recurrence, which cannot be interrupted
_HUGE = 2.0**600  # its square overflows, but one step from 1 does not
_HEADROOM = 2.0**200


def chebyshev(kind: str, x: Lanes, n: Lanes, shifted: bool = False) -> Lanes:
    """Kind "t", "u", "v" or "w", at 2 x - 1 if it is `shifted`. It takes log2(n) steps.

    (x + s)**n = T(n) + s U(n - 1), where s**2 = x**2 - 1. That power is taken by squaring, which
    keeps its accuracy near ±1, and the other kinds are T(n) plus a multiple of U(n - 1).
    """

    def positive(x: Lanes, n: Lanes) -> Lanes:
        x, less, more = (2 * x - 1, 2 * (x - 1), 2 * x) if shifted else (x, x - 1, x + 1)
        square = less * more
        leading_bit = (n.bits & (-1 << 52)).view(FLOAT64)
        state = Variable((x, x.like(1), leading_bit, n - leading_bit))
        with repeat_while(lambda: any_lane(state.value[2] > 1)):
            t, u, bit, rest = state.value
            t, u = fma_if_cheap(t, t, square * u * u), 2 * t * u
            raised = fma_if_cheap(x, t, square * u), fma_if_cheap(x, u, t), rest - bit / 2
            t, u, rest = select(rest >= bit / 2, raised, (t, u, rest))
            state.value = select(bit > 1, (t, u, bit / 2, rest), state.value)
        t, u, *_ = state.value
        value = t if kind == "t" else fma_if_cheap({"u": x, "v": less, "w": more}[kind], u, t)
        return where(n == 0, 1, value)

    return _of_any_degree(positive, x, n, highest=2.0**53)


def hermite_h(k: Lanes, x: Lanes, before: Lanes, value: Lanes) -> tuple[Lanes, Lanes]:
    return value, 2 * (x * value - k * before)


def hermite_he(k: Lanes, x: Lanes, before: Lanes, value: Lanes) -> tuple[Lanes, Lanes]:
    return value, x * value - k * before


def laguerre(k: Lanes, x: Lanes, change: Lanes, value: Lanes) -> tuple[Lanes, Lanes]:
    """Carrying the difference between degrees keeps it accurate near 0."""
    change = fma_if_cheap(k, change, -x * value) * (1 / (k + 1))
    return change, value + change


def legendre(k: Lanes, x: Lanes, before: Lanes, value: Lanes) -> tuple[Lanes, Lanes]:
    """In this form it is exact at ±1."""
    product = x * value
    return value, fma_if_cheap(product - before, k / (k + 1), product)


def by_recurrence(step: Step, x: Lanes, n: Lanes) -> Lanes:
    """The polynomial that n such steps make of 1."""

    def positive(x: Lanes, n: Lanes) -> Lanes:
        value = _recur(step, x, n, rescales=False)

        def without_overflow() -> Lanes:
            """An infinite term makes later ones NaN, whatever their true size and sign."""
            found = _recur(step, clamp(x, -_HUGE, _HUGE), n, rescales=True)
            return where(abs(x) > _HUGE, found * math.inf, found)

        return patch(value, (isinf(value) | isnan(value)) & ~isnan(x), without_overflow)

    return _of_any_degree(positive, x, n, _MOST_STEPS)


def _recur(step: Step, x: Lanes, n: Lanes, rescales: bool) -> Lanes:
    """With `rescales`, the state is kept within 1, and its size is carried apart."""
    degree, state = Variable(constant(0, FLOAT64)), Variable((x.like(0), x.like(1)))
    result, scale = Variable(x.like(1)), Variable(x.like(1 / _HEADROOM))
    with repeat_while(lambda: any_lane(n > degree.value)):
        other, value = step(degree.value, x, *state.value)
        reached = value
        if rescales:
            reached = where(value == 0, value, value * scale.value * _HEADROOM)
            size = at_least(at_least(abs(other), abs(value)), 1)
            other, value, scale.value = other / size, value / size, scale.value * size
        result.value = where(n > degree.value, reached, result.value)
        state.value = other, value
        degree.value += 1
    return result.value


def _of_any_degree(
    positive: Callable[[Lanes, Lanes], Lanes], x: Lanes, n: Lanes, highest: float
) -> Lanes:
    """Extend a function of whole degrees from 0 to `highest`. Above those it is NaN."""
    n = trunc(n.to(FLOAT64))
    valid = (n >= 0) & (n <= highest)
    value = positive(x.to(FLOAT64), where(valid, n, 0))
    return where(valid, value, where(n < 0, n.like(0), math.nan)).to(x.dtype)
