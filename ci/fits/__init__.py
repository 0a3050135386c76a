"""Minimax fits and split constants, for the scripts beside this file.

Functions are evaluated by mpmath and the linear algebra runs on `Decimal`s, so every machine gets
the same bits. A function is never evaluated at 0 or at an end of its interval.
"""

import decimal
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from mpmath import mp

mp.dps = decimal.getcontext().prec = 90

Real: TypeAlias = Any  # an mpmath number or a Python one
Function: TypeAlias = Callable[[Real], Real]
Constants: TypeAlias = Iterator[tuple[str, Any]]

_POINTS = 400
_REWEIGHTINGS = 6
_CONVERGED = Decimal("1.0001")


class Precision(NamedTuple):
    name: str
    bits: int  # of the significand


F32, F64 = PRECISIONS = Precision("F32", 24), Precision("F64", 53)


class Fit(tuple):
    """Coefficients from the constant term up, or a numerator's and a denominator's."""

    error: float  # the largest weighted error, with the coefficients as rounded
    summary: str


def rounded(value: Real, bits: int) -> float:
    """The nearest number with this many significant bits."""
    value = mp.mpf(value)
    with mp.workprec(bits):
        return float(+value)


def split(
    value: Real, precision: Precision, parts: int = 2, bits: int | None = None
) -> tuple[float, ...]:
    """Floats that sum to `value`. With `bits`, all but the last are short, for exact products."""
    pieces: list[float] = []
    for length in [bits or precision.bits] * (parts - 1) + [precision.bits]:
        pieces.append(rounded(value - mp.fsum(pieces), length))
    return tuple(pieces)


def polynomial(
    function: Function,
    low: Real,
    high: Real,
    degree: int,
    precision: Precision,
    weight: Function | None = None,
    fixed: Sequence[Real] = (),
) -> Fit:
    """The P that minimises the largest |weight (P - function)|; by default, the relative error.

    `fixed` prescribes the first coefficients.
    """
    points, values, weights = _sample(function, low, high, weight)
    basis = np.stack([points**power for power in range(degree + 1)], axis=1)
    found = _rounded_minimax(basis * weights[:, None], values * weights, precision, fixed)
    error = max(abs(weights * (basis @ found - values)))
    return _fit(map(float, found), error, f"Degree {degree}", low, high, precision)


def rational(
    function: Function,
    low: Real,
    high: Real,
    degrees: tuple[int, int],
    precision: Precision,
    weight: Function | None = None,
    fixed: Sequence[Real] = (),
) -> Fit:
    """(P, Q) with Q(0) = 1, so that P / Q fits as in `polynomial`. `fixed` starts P.

    P - function Q is linear in the coefficients. Dividing it by the last round's Q makes it the
    error of P / Q.
    """
    points, values, weights = _sample(function, low, high, weight)
    above = np.stack([points**power for power in range(degrees[0] + 1)], axis=1)
    below = np.stack([points**power for power in range(1, degrees[1] + 1)], axis=1)
    basis, count = np.hstack([above, -values[:, None] * below]), degrees[0] + 1
    known, scale = np.array([_decimal(each) for each in fixed], object), weights
    for _ in range(_REWEIGHTINGS):
        rest = values - basis[:, : len(known)] @ known
        free = _minimax(basis[:, len(known) :] * scale[:, None], rest * scale)
        scale = weights / abs(1 + below @ free[-degrees[1] :])
    found = _rounded_minimax(basis * scale[:, None], values * scale, precision, fixed)
    error = max(abs(weights * (above @ found[:count] / (1 + below @ found[count:]) - values)))
    parts = tuple(map(float, found[:count])), (1.0, *map(float, found[count:]))
    return _fit(parts, error, f"Degrees {degrees[0]}/{degrees[1]}", low, high, precision)


def _fit(
    coefficients: Any, error: Decimal, shape: str, low: Real, high: Real, precision: Precision
) -> Fit:
    fit = Fit(coefficients)
    fit.error = float(error)
    fit.summary = (
        f"{shape} on [{float(low):.6g}, {float(high):.6g}], "
        f"error {fit.error * 2**precision.bits:.3g} * 2**-{precision.bits}"
    )
    return fit


def _decimal(value: Real) -> Decimal:
    return Decimal(mp.nstr(mp.mpf(value), mp.dps))


def _sample(function: Function, low: Real, high: Real, weight: Function | None) -> np.ndarray:
    """Chebyshev points, with the function's value and the weight at each."""
    middle, radius = (mp.mpf(low) + high) / 2, (mp.mpf(high) - low) / 2
    rows = []
    for index in range(_POINTS):
        point = middle - radius * mp.cospi(mp.mpf(index + 0.5) / _POINTS)
        value = function(point)
        rows.append([point, value, abs(weight(point) if weight else 1 / value)])
    return np.array([[_decimal(each) for each in row] for row in rows]).T


def _rounded_minimax(
    basis: np.ndarray, values: np.ndarray, precision: Precision, fixed: Sequence[Real]
) -> np.ndarray:
    """Round one coefficient at a time, and fit the later ones again to make up for it."""
    found = []
    for index in range(basis.shape[1]):
        best = fixed[index] if index < len(fixed) else str(_minimax(basis[:, index:], values)[0])
        found.append(Decimal(rounded(best, precision.bits)))
        values = values - basis[:, index] * found[-1]
    return np.array(found)


def _minimax(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The c that minimises max |values - basis @ c|, by the dual simplex method.

    It levels the error on one point more than there are unknowns, then swaps in the worst point.
    Unlike Remez's rule, the swap does not need the errors to alternate in sign.
    """
    size = basis.shape[1] + 1
    chosen = [int((index + 0.3) * _POINTS / size) for index in range(size)]

    def inverse_for(signs: np.ndarray) -> np.ndarray:
        return _inverse(np.column_stack([basis[chosen] * signs[:, None], [Decimal(1)] * size]))

    signs = np.array([Decimal(1 if index else -2) * (-1) ** index for index in range(size)])
    signs = np.array([Decimal(1).copy_sign(each) for each in inverse_for(signs)[-1] * signs])
    inverse, targets = inverse_for(signs), values[chosen] * signs
    for _ in range(100 * size):
        solution = inverse @ targets
        errors = values - basis @ solution[:-1]
        worst = np.argmax(abs(errors))
        if abs(errors[worst]) <= solution[-1] * _CONVERGED + Decimal("1e-60"):
            return solution[:-1]
        sign = Decimal(1).copy_sign(errors[worst])
        shares = np.append(basis[worst] * sign, Decimal(1)) @ inverse
        _, leaving = min((inverse[-1, i] / share, i) for i, share in enumerate(shares) if share > 0)
        column = inverse[:, leaving] / shares[leaving]
        inverse = inverse - np.outer(column, shares)
        inverse[:, leaving], targets[leaving] = column, values[worst] * sign
    raise ArithmeticError("the fit does not converge")


def _inverse(matrix: np.ndarray) -> np.ndarray:
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for index in range(size):
        pivot = index + np.argmax(abs(rows[index:, index]))
        rows[[index, pivot]] = rows[[pivot, index]]
        unit = rows[index] / rows[index, index]
        rows = rows - np.outer(rows[:, index], unit)
        rows[index] = unit
    return rows[:, size:]
