"""The Bessel functions J, Y and K of orders 0 and 1, and Airy's Ai, which has order 1/3.

Near 0 the fits are of power series. Far from it they are of Hankel's expansions, in t = 8 / x.
They are least-squares fits, since minimax ones would take minutes.
"""

import decimal
import functools
from collections.abc import Callable
from decimal import Decimal

import numpy as np
from mpmath import mp

from fits import PRECISIONS, Constants, Fit, Function, Real, split
from fits.bessel import DIGITS, REWEIGHTINGS, least_squares

POINTS = 64
SAMPLED_DIGITS = 32
SERIES_TERMS = 24
WAVES_FROM, DECAY_FROM = 2, 1  # the x at which Hankel's expansions take over
J_WAVES_FROM = 5  # up to here J has a second polynomial, which is far quicker
AIRY_SERIES = -2.125, 1.3125  # just past where 2/3 |x|**1.5 reaches those

# The variable, the value to fit, and the weight of its error.
Sample = Callable[[Real], tuple[Real, Real, Real]]


def fitted(
    name: str, sample: Sample, low: Real, high: Real, degrees: tuple[int, int], ratio: bool = False
) -> Constants:
    """A polynomial for each precision, or with `ratio` two of one degree, P and Q with Q(0) = 1."""
    with mp.workdps(SAMPLED_DIGITS):
        shares = (mp.sinpi(mp.mpf(k + 0.5) / (2 * POINTS)) ** 2 for k in range(POINTS))
        rows = [[Decimal(str(y)) for y in sample(low + (high - low) * s)] for s in shares]
    points, values, weights = np.array(rows).T
    for p, degree in zip(PRECISIONS, degrees, strict=True):
        with decimal.localcontext(prec=DIGITS):
            powers = np.stack([points**k for k in range(degree + 1)], axis=1)
            higher = powers[:, 1:] if ratio else powers[:, :0]
            basis = np.hstack([powers, -values[:, None] * higher])
            by_power = np.argsort([*range(degree + 1), *range(higher.shape[1])], kind="stable")
            below, found = np.full(POINTS, Decimal(1)), np.empty(basis.shape[1], object)
            for _ in range(REWEIGHTINGS + 1 if ratio else 1):
                scale = weights / below
                weighted = basis[:, by_power] * scale[:, None]
                found[by_power] = least_squares(weighted, values * scale, p)
                above, rest = np.split(found, [degree + 1])
                below = 1 + higher @ rest
            error = float(max(abs(weights * (powers @ above / below - values))))
        top = tuple(map(float, above))
        fit = Fit((top, (1.0, *map(float, rest))) if ratio else top)
        fit.summary = f"Degree {degree}, error {error * 2**p.bits:.3g} * 2**-{p.bits}"
        yield f"{name}_{p.name}", fit


def power_series(order: int, sign: int, z: Real, digammas: bool = False) -> Real:
    """J (sign -1) or I (sign 1) over x**order, at z = x**2.

    With `digammas`, it is the series that Y and K add to log(x) times that one.
    """
    total, term = 0, mp.mpf(2) ** -order
    factor = mp.euler - mp.ln2 - mp.mpf(order) / 2
    for k in range(1, SERIES_TERMS):
        total += term * factor if digammas else term
        term *= sign * z / (4 * k * (k + order))
        factor -= mp.mpf(2 * k + order) / (2 * k * (k + order))
    return total


def near_zero(name: str, function: Function, end: int, degrees: tuple[int, int]) -> Constants:
    return fitted(name, lambda z: (z, function(z), 1), 0, end**2, degrees)


def series(order: int) -> Constants:
    def times(factor: Real, sign: int, digammas: bool = False) -> Function:
        return lambda z: factor * power_series(order, sign, z, digammas)

    yield from near_zero(f"J{order}", times(1, -1), WAVES_FROM, (5, 9))
    middle = mp.mpf(WAVES_FROM + J_WAVES_FROM) / 2
    yield from fitted(
        f"J{order}_MIDDLE",
        lambda x: (x - middle, mp.besselj(order, x), 1),
        WAVES_FROM,
        J_WAVES_FROM,
        (10, 17),
    )
    for part, digammas in (("LOG", False), ("REST", True)):
        y, k = times(2 / mp.pi, -1, digammas), times(2 * order - 1, 1, digammas)
        yield from near_zero(f"Y{order}_{part}", y, WAVES_FROM, (5, 9))
        yield from near_zero(f"K{order}_{part}", k, DECAY_FROM, (4, 7))


def expansions(name: str, order: Real) -> Constants:
    """K and J + iY over their leading terms are one function, on two axes."""

    @functools.cache
    def hankel(t: Real) -> Real:
        return mp.hyp2f0(0.5 + order, 0.5 - order, -t / 16)

    def modulus(t: Real) -> tuple[Real, Real, Real]:
        return t * t, (abs(hankel(1j * t)) ** 2 - 1) / (t * t), t * t / 2

    def phase(t: Real) -> tuple[Real, Real, Real]:
        return t * t, mp.arg(hankel(1j * t)) / t, t

    def decay(t: Real) -> tuple[Real, Real, Real]:
        return t, (hankel(t) ** 2 - 1) / t, t / (2 * hankel(t) ** 2)

    yield from fitted(f"MODULUS_{name}", modulus, 0, 8 / WAVES_FROM, (3, 9), ratio=True)
    yield from fitted(f"PHASE_{name}", phase, 0, 8 / WAVES_FROM, (3, 9), ratio=True)
    yield from fitted(f"DECAY_{name}", decay, 0, 8 / DECAY_FROM, (3, 8), ratio=True)


def constants() -> Constants:
    yield "WAVES_FROM", WAVES_FROM
    yield "J_WAVES_FROM", J_WAVES_FROM
    yield "DECAY_FROM", DECAY_FROM
    for order in (0, 1):
        yield from series(order)
        yield from expansions(str(order), order)
    yield "AIRY_SERIES", AIRY_SERIES
    yield "TWO_THIRDS", split(mp.mpf(2) / 3, PRECISIONS[1])
    yield from fitted(
        "AIRY", lambda x: (x, mp.airyai(x), 1 / mp.airyai(max(x, -1))), *AIRY_SERIES, (13, 23)
    )
    yield from expansions("THIRD", mp.mpf(1) / 3)
