"""The Euler-Maclaurin tail of the Hurwitz zeta function, and trigamma."""

import functools

from mpmath import mp

from fits import F64, PRECISIONS, Constants, Real, rational, split


@functools.cache
def trigamma_rest(t: Real) -> Real:
    """trigamma(1 / t) = t + t**2 trigamma_rest(t)."""
    with mp.workdps(40):
        return (mp.psi(1, 1 / t) - t) / t**2


def constants() -> Constants:
    yield "EULER_MACLAURIN", [mp.bernoulli(k) / mp.factorial(k) for k in range(2, 25, 2)]
    yield "INVERSE_E", split(1 / mp.e, F64)
    for p, degrees in zip(PRECISIONS, ((3, 3), (8, 8)), strict=True):
        yield f"TRIGAMMA_{p.name}", rational(trigamma_rest, 0, 1, degrees, p, fixed=[0.5])
