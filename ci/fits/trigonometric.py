"""Sine, cosine and tangent, and the constants that reduce their angles."""

from mpmath import mp

from fits import F64, PRECISIONS, Constants, Function, Real, polynomial, rational, split

ROW_STEP = 32  # between the exponents of two rows of QUARTER_TURNS


def sine(z: Real) -> Real:
    """sin(r) = r + r**3 sine(r**2)."""
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def cosine(z: Real) -> Real:
    """cos(r) = 1 + r**2 cosine(r**2)."""
    return (mp.cos(mp.sqrt(z)) - 1) / z


def tangent(z: Real) -> Real:
    """tan(r) = r + r**3 tangent(r**2)."""
    return (mp.tan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def relative(tail: Function) -> Function:
    """The weight that turns an error in tail(z) into the relative error of 1 + z tail(z)."""
    return lambda z: z / (1 + z * tail(z))


def quarter_turns(exponent: int) -> tuple[float, ...]:
    """2**exponent / (pi / 2) modulo 4, as four floats. The first is a multiple of 2**-51."""
    with mp.workprec(1400):
        quarters = mp.ldexp(2 / mp.pi, exponent) % 4
        head = mp.ldexp(mp.nint(mp.ldexp(quarters, 51)), -51)
        return float(head), *split(quarters - head, F64, parts=3)


def constants() -> Constants:
    yield "ROW_STEP", ROW_STEP
    yield "QUARTER_TURNS", [quarter_turns(e) for e in range(-ROW_STEP, 1024 - 51, ROW_STEP)]
    # The quotient by pi / 2 is inexact, so up to `limit` the remainder can pass pi / 4 a little.
    for p, limit, degree, degrees in zip(
        PRECISIONS, (2.0**20, 2.0**42), (2, 5), ((1, 2), (3, 3)), strict=True
    ):
        (inverse,) = split(2 / mp.pi, p, parts=1)
        end = (mp.pi / 4 + limit * abs(inverse * mp.pi / 2 - 1)) ** 2
        yield f"QUICK_LIMIT_{p.name}", limit
        yield f"HALF_PI_{p.name}", split(mp.pi / 2, p, parts=3)
        yield f"SIN_{p.name}", polynomial(sine, 0, end, degree, p, relative(sine))
        yield f"COS_{p.name}", polynomial(cosine, 0, end, degree, p, relative(cosine))
        yield f"TAN_{p.name}", rational(tangent, 0, end, degrees, p, relative(tangent))
