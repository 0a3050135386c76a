"""exp, exp2 and expm1 next to zero."""

from mpmath import mp

from fits import PRECISIONS, Constants, Real, polynomial, split

# The integer part is rounded from an inexact product, so the rest can be a little over a half.
_HALF = 0.5001


def _expm1_over_x(x: Real) -> Real:
    return mp.expm1(x) / x


def constants() -> Constants:
    yield "LOG2_E", 1 / mp.ln2
    reach = _HALF * mp.ln2
    for p, degree in zip(PRECISIONS, (6, 11), strict=True):
        yield f"LN2_{p.name}", split(mp.ln2, p)
        yield f"EXP_{p.name}", polynomial(mp.exp, -reach, reach, degree, p, fixed=[1, 1])
        yield f"EXP2_{p.name}", polynomial(lambda r: 2**r, -_HALF, _HALF, degree, p, fixed=[1])
        yield f"EXPM1_{p.name}", polynomial(_expm1_over_x, -reach, reach, degree - 1, p, fixed=[1])
