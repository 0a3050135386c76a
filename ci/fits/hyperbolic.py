"""The hyperbolic functions near zero, scaled as fastops/_simd/hyperbolic.py uses them."""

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


def constants() -> Constants:
    end = mp.ln2 * 1.001  # the quotient by ln(2) is inexact
    for p, degrees in zip(PRECISIONS, ((2, 2, 1), (4, 4, 4)), strict=True):
        yield f"TWO_LN2_{p.name}", split(2 * mp.ln2, p)
        yield f"SINH_{p.name}", polynomial(sinh, 0, end**2, degrees[0], p, lambda z: z)
        yield f"COSH_{p.name}", polynomial(cosh, 0, end**2, degrees[1], p, lambda z: z / 2)
        yield f"COTH_{p.name}", polynomial(coth, 0, (end / 4) ** 2, degrees[2], p, lambda z: 2 * z)
