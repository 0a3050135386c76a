"""The long logarithms behind pow, and a first guess at a cube root."""

from mpmath import mp

from fits import F32, PRECISIONS, Constants, Precision, Real, polynomial, rounded, split

_REACH = 0.04  # of z = s**2, where s = (m - 1) / (m + 1) and 3/4 <= m <= 3/2
_SLOPE = 2 / mp.ln2


def _log2_over_s(z: Real) -> Real:
    """log2(m) = 2 atanh(s) / log(2) = slope (s + s**3 / 3 + s**5 / 5 + ...)."""
    return _SLOPE * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def _after_two_terms(z: Real) -> Real:
    return (_log2_over_s(z) - _SLOPE * (1 + z / 3)) / z**2


def _logarithms(p: Precision, degree: int) -> Constants:
    def after_rounded_slope(z: Real) -> Real:
        return _log2_over_s(z) - rounded(_SLOPE, p.bits)

    short = polynomial(after_rounded_slope, 0, _REACH, degree + 1, p, lambda z: 1 / _SLOPE)
    long = polynomial(_after_two_terms, 0, _REACH, degree, p, lambda z: z**2 / _SLOPE)
    yield f"SLOPE_{p.name}", split(_SLOPE, p)
    yield f"THIRD_OF_SLOPE_{p.name}", split(_SLOPE / 3, p)
    yield f"AFTER_ONE_TERM_{p.name}", short
    yield f"AFTER_TWO_TERMS_{p.name}", long


def constants() -> Constants:
    for p, degree in zip(PRECISIONS, (3, 7), strict=True):
        yield from _logarithms(p, degree)
    yield "INVERSE_CBRT", polynomial(lambda m: 1 / mp.cbrt(m), 0.75, 1.5, 5, F32)
    up, down = mp.cbrt(2), 1 / mp.cbrt(2)
    # The parabola through 2**(-j/3) at j = -1, 0 and 1.
    yield "INVERSE_CBRT_OF_TWO", (1.0, (down - up) / 2, (down + up) / 2 - 1)
