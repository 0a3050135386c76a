"""The inverse of erf."""

import functools
from statistics import NormalDist

from mpmath import mp

from fits import F32, F64, Constants, Fit, Precision, Real, rational, rounded

CENTRE_END = 7.5  # of -log(1 - x**2), which leaves the tails one uniform input in 3600
TAIL_START = 2.75  # of sqrt(-log(1 - x)), a little before the centre ends


def erfcinv(rest: Real) -> Real:
    """Newton's steps on log(erfc), from a guess cut short so that every machine has the same."""
    with mp.workdps(45):
        guess = -NormalDist().inv_cdf(max(float(rest / 2), 5e-324)) / mp.sqrt(2)
        y = mp.mpf(rounded(guess, 24))
        for _ in range(2 if rest > 1e-300 else 4):
            value = mp.erfc(y)
            y += mp.log(value / rest) * value * mp.exp(y * y) * mp.sqrt(mp.pi) / 2
        return y


@functools.cache
def quotient(w: Real) -> Real:
    """erfinv(x) / x, where w = -log(1 - x**2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return erfcinv(1 - x) / x


def centre(p: Precision, start: Real, degrees: tuple[int, int]) -> Fit:
    """The R of quotient(w) = start + w R(w)."""
    return rational(
        lambda w: (quotient(w) - start) / w, 0, CENTRE_END, degrees, p, lambda w: w / quotient(w)
    )


def tail(p: Precision, end: float, degrees: tuple[int, int]) -> Fit:
    """The R of erfcinv(exp(-s**2)) = s + R(s - TAIL_START), for s up to `end`."""

    def correction(offset: Real) -> Real:
        s = TAIL_START + offset
        return erfcinv(mp.exp(-s * s)) - s

    return rational(correction, 0, end - TAIL_START, degrees, p, lambda t: 1 / (TAIL_START + t))


def constants() -> Constants:
    start = mp.sqrt(mp.pi) / 2
    yield "CENTRE_START", start
    yield "CENTRE_END", CENTRE_END
    yield "CENTRE_F32", centre(F32, start, (3, 4))
    yield "CENTRE_F64", centre(F64, start, (8, 8))
    yield "TAIL_START", TAIL_START
    yield "TAIL_F32", tail(F32, 10.2, (2, 3))
    yield "TAIL_F64", tail(F64, 27.3, (9, 9))
