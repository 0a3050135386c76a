"""The scaled Bessel functions, squared: unlike the functions, the squares fall off as powers.

`rational` needs a finite interval, and takes a minute at these degrees. Least squares on points
that span the half line comes close to it.
"""

import decimal
from decimal import Decimal

import numpy as np
from mpmath import mp

from fits import F32, F64, Constants, Fit, Precision, rounded

POINTS = 120
MIDDLE = 8  # of the points, whose a / (a + MIDDLE) are Chebyshev's on [0, 1]
REWEIGHTINGS = 4
DIGITS = 160  # the normal equations square an already large condition number


def sample(order: int) -> np.ndarray:
    """Points a, and (exp(-a) I(order, a) / a**order)**2 at each."""
    points = [MIDDLE * mp.tan(mp.pi * (k + 0.5) / (2 * POINTS)) ** 2 for k in range(POINTS)]
    values = [(mp.besseli(order, a) * mp.exp(-a) / a**order) ** 2 for a in points]
    return np.array([[Decimal(str(each)) for each in row] for row in (points, values)])


def least_squares(basis: np.ndarray, values: np.ndarray, p: Precision) -> np.ndarray:
    """Each unknown is rounded as substitution finds it, so that the later ones make up for it."""
    rows = basis.T @ np.column_stack([basis, values])
    for k in reversed(range(len(rows))):
        rows[k] /= rows[k, k]
        rows[:k] -= np.outer(rows[:k, k], rows[k])
    found: list[Decimal] = []
    for k, row in enumerate(rows):
        found.append(Decimal(rounded(str(row[-1] - sum(row[:k] * found)), p.bits)))
    return np.array(found)


def square(order: int, degree: int, p: Precision) -> Fit:
    """P / Q, exact at 0. P - values Q, over the last round's values Q, is its relative error."""
    (points, values), start = sample(order), Decimal(4) ** -order
    count = degree - (2 * order + 1)
    powers = np.stack([points**k for k in range(1, degree + 1)], axis=1)
    basis = np.hstack([powers[:, :count], -values[:, None] * powers])
    by_power = np.argsort([*range(count), *range(degree)], kind="stable")
    below, found = (1 + points / MIDDLE) ** degree, np.empty(count + degree, object)
    for _ in range(REWEIGHTINGS):
        weights = 1 / (values * below)
        weighted = basis[:, by_power] * weights[:, None]
        found[by_power] = least_squares(weighted, (values - start) * weights, p)
        below = 1 + powers @ found[count:]
    fit = Fit(tuple(map(float, part)) for part in ([start, *found[:count]], [1, *found[count:]]))
    fit.error = float(max(abs((start + powers[:, :count] @ found[:count]) / below / values - 1)))
    fit.summary = (
        f"Degrees {count}/{degree} on [0, inf], error {fit.error * 2**p.bits:.3g} * 2**-{p.bits}"
    )
    return fit


def constants() -> Constants:
    for order, p, degree in ((0, F32, 8), (0, F64, 19), (1, F32, 9), (1, F64, 20)):
        with decimal.localcontext(prec=DIGITS):
            fit = square(order, degree, p)
        yield f"I{order}_SQUARE_{p.name}", fit
