"""Arcsine and arctangent, each as f(t) = t + t**3 P(t**2)."""

from mpmath import mp

from fits import PRECISIONS, Constants, Fit, Function, Precision, Real, polynomial


def odd_tail(function: Function, end: Real, degree: int, precision: Precision) -> Fit:
    """P for t up to `end`, with the least relative error in f."""

    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return polynomial(
        lambda z: (ratio(z) - 1) / z, 0, end**2, degree, precision, lambda z: z / ratio(z)
    )


def constants() -> Constants:
    for p, asin_degree, atan_degree in zip(PRECISIONS, (4, 11), (7, 18), strict=True):
        yield f"ASIN_{p.name}", odd_tail(mp.asin, 0.5, asin_degree, p)
        yield f"ATAN_{p.name}", odd_tail(mp.atan, 1, atan_degree, p)
