"""The error function and the tail of the normal distribution."""

import functools

from mpmath import mp

from fits import F32, F64, Constants, Precision, Real, polynomial, rational, rounded

erfc = functools.cache(mp.erfc)


def slope(a: Real) -> Real:
    return mp.log(erfc(a), 2) / a


def slope_weight(a: Real) -> Real:
    """From an error in `slope` to the relative error of erf(a)."""
    return a * mp.ln2 * erfc(a) / (1 - erfc(a))


def erf_constants() -> Constants:
    single_end, double_end = 4.0, 5.9375  # where erf has rounded to 1
    yield "ERF_END_F32", single_end
    yield "ERF_END_F64", double_end
    yield "SLOPE_F32", polynomial(slope, 0, single_end, 7, F32, slope_weight)
    start = -2 / mp.sqrt(mp.pi) / mp.ln2
    yield "SLOPE_START_F64", start
    rest = rational(
        lambda a: (slope(a) - start) / a, 0, double_end, (7, 7), F64, lambda a: a * slope_weight(a)
    )
    yield "SLOPE_REST_F64", rest
    for p, degree in ((F32, 5), (F64, 10)):
        yield f"EXP2M1_{p.name}", polynomial(lambda r: (2**r - 1) / r, -0.5, 0.5, degree, p)


def tail_constants(
    p: Precision, end: float, bits: int, exp_degree: int, degrees: tuple[int, int]
) -> Constants:
    """`bits` is short enough for the step's product with any exponent to be exact."""
    step = rounded(2 * mp.ln2, bits)
    reach = 0.5001 * step
    yield f"BELL_STEP_{p.name}", step
    yield f"BELL_DRIFT_{p.name}", mp.ln2 / step - 0.5
    bell = polynomial(lambda r: 2 ** (-r / step), -reach, reach, exp_degree, p, fixed=[1])
    yield f"BELL_{p.name}", bell
    ratio = rational(lambda a: mp.ncdf(-a) * 2 ** (a * a / step), 0, end, degrees, p, fixed=[0.5])
    yield f"TAIL_RATIO_{p.name}", ratio


def constants() -> Constants:
    yield from erf_constants()
    yield from tail_constants(F32, 14.5, 16, 5, (4, 4))
    yield from tail_constants(F64, 38.75, 42, 11, (10, 10))
