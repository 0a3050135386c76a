"""The error function and the tail of the normal distribution."""

import functools

from mpmath import mp

from fits import F32, F64, Constants, Precision, Real, polynomial, rational, rounded

erfc = functools.cache(mp.erfc)


def erf_constants(p: Precision, end: float, log_degree: int, exp_degree: int) -> Constants:
    def weight(a: Real) -> Real:
        """From an error in log2(erfc(a)) / a to the relative error of erf(a)."""
        return a * mp.ln2 * erfc(a) / (1 - erfc(a))

    yield f"ERF_END_{p.name}", end
    slope = polynomial(lambda a: mp.log(erfc(a), 2) / a, 0, end, log_degree, p, weight)
    yield f"LOG2_ERFC_{p.name}", slope
    yield f"EXP2M1_{p.name}", polynomial(lambda r: (2**r - 1) / r, -0.5, 0.5, exp_degree, p)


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
    yield from erf_constants(F32, 4.0, 7, 5)
    yield from erf_constants(F64, 5.9375, 23, 10)
    yield from tail_constants(F32, 14.5, 16, 5, (4, 4))
    yield from tail_constants(F64, 38.75, 42, 11, (10, 10))
