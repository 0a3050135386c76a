"""The hyperbolic functions and their inverses near zero, scaled to suit their formulas."""

from mpmath import mp

from fits import PRECISIONS, Constants, Real, polynomial, split


def sinh(z: Real) -> Real:
    """2 sinh(d / 2) = d + d**3 sinh(d**2)."""
    half = mp.sqrt(z) / 2
    return (mp.sinh(half) / half - 1) / z


def cosh(z: Real) -> Real:
    """2 cosh(d / 2) = 2 + d**2 cosh(d**2)."""
    return 2 * (mp.cosh(mp.sqrt(z) / 2) - 1) / z


def coth(z: Real) -> Real:
    """r coth(r) / 2 = 1 / 2 + r**2 coth(r**2)."""
    return (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / (2 * z)


def atanh(z: Real) -> Real:
    """atanh(s) = s + s**3 atanh(s**2)."""
    return (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def log1p(f: Real) -> Real:
    """log(1 + f) = f + f**2 log1p(f)."""
    return (mp.log1p(f) - f) / f**2


def constants() -> Constants:
    end = mp.ln2 * 1.001  # the quotient by ln(2) is inexact
    for p, degrees in zip(PRECISIONS, ((2, 2, 1), (4, 4, 4)), strict=True):
        yield f"TWO_LN2_{p.name}", split(2 * mp.ln2, p)
        yield f"SINH_{p.name}", polynomial(sinh, 0, end**2, degrees[0], p, lambda z: z)
        yield f"COSH_{p.name}", polynomial(cosh, 0, end**2, degrees[1], p, lambda z: z / 2)
        yield f"COTH_{p.name}", polynomial(coth, 0, (end / 4) ** 2, degrees[2], p, lambda z: 2 * z)
    low, high = mp.sqrt(0.5) - 1.0001, mp.sqrt(2) - 0.9999
    for p, degrees in zip(PRECISIONS, ((2, 7), (7, 18)), strict=True):
        yield f"ATANH_{p.name}", polynomial(atanh, 0, 0.234**2, degrees[0], p, lambda z: z)
        yield (
            f"LOG1P_{p.name}",
            polynomial(log1p, low, high, degrees[1], p, lambda f: f**2 / mp.log1p(f)),
        )
