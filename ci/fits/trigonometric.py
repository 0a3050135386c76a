"""Sine, cosine and tangent, and the constants that reduce their angles."""

from mpmath import mp

from fits import PRECISIONS, Constants, Real, polynomial, rational, split

CHUNK_BITS = 48
CHUNKS = 25  # five from the place that matters to the largest float64


def sine(z: Real) -> Real:
    """sin(r) = r + r**3 sine(r**2)."""
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def cosine(z: Real) -> Real:
    """cos(r) = 1 + r**2 cosine(r**2)."""
    return (mp.cos(mp.sqrt(z)) - 1) / z


def tangent(z: Real) -> Real:
    """tan(r) = r tangent(r**2)."""
    return mp.tan(mp.sqrt(z)) / mp.sqrt(z)


def two_over_pi() -> list[float]:
    """Whole numbers c with 2 / pi = sum(c[k] * 2**(-CHUNK_BITS * (k + 1)))."""
    with mp.workprec(CHUNK_BITS * (CHUNKS + 2)):
        digits = int(mp.ldexp(2 / mp.pi, CHUNK_BITS * CHUNKS))
    return [float((digits >> CHUNK_BITS * k) % 2**CHUNK_BITS) for k in reversed(range(CHUNKS))]


def constants() -> Constants:
    yield "CHUNK_BITS", CHUNK_BITS
    yield "TWO_OVER_PI_CHUNKS", two_over_pi()
    # The quotient by pi / 2 is inexact, so up to `limit` the remainder can pass pi / 4 a little.
    for p, limit, degree, degrees in zip(
        PRECISIONS, (2.0**20, 2.0**42), (2, 5), ((2, 2), (3, 4)), strict=True
    ):
        (inverse,) = split(2 / mp.pi, p, parts=1)
        end = (mp.pi / 4 + limit * abs(inverse * mp.pi / 2 - 1)) ** 2
        yield f"QUICK_LIMIT_{p.name}", limit
        yield f"HALF_PI_{p.name}", split(mp.pi / 2, p, parts=3)
        yield f"SIN_{p.name}", polynomial(sine, 0, end, degree, p, lambda z: z / (1 + z * sine(z)))
        yield (
            f"COS_{p.name}",
            polynomial(cosine, 0, end, degree, p, lambda z: z / (1 + z * cosine(z))),
        )
        yield f"TAN_{p.name}", rational(tangent, 0, end, degrees, p, fixed=[1])
