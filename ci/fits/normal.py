"""The tails of erfc and of the normal distribution, each as a bell curve times a rational.

The normal distribution's in float64 is gelu's, in erf.py.
"""

from mpmath import mp

from fits import F32, F64, Constants, Precision, Real, polynomial, rational, rounded


def tail_constants(
    name: str, p: Precision, variance: float, end: float, degrees: tuple[int, int]
) -> Constants:
    """The bell is 2**(-a**2 / step). The step is short, for exact products with any exponent."""
    bits, exp_degree = (16, 6) if p == F32 else (42, 11)
    step = rounded(2 * variance * mp.ln2, bits)
    reach, peak, unit = 0.5001 * step, 0.5 / variance, mp.sqrt(2 * variance)
    yield f"{name}_STEP_{p.name}", step
    yield f"{name}_DRIFT_{p.name}", mp.ln2 / step - 0.5 / variance
    bell = polynomial(lambda r: 2 ** (-r / step), -reach, reach, exp_degree, p, fixed=[1])
    yield f"{name}_BELL_{p.name}", bell

    def ratio(a: Real) -> Real:
        return peak * mp.erfc(a / unit) * 2 ** (a * a / step)

    yield f"{name}_RATIO_{p.name}", rational(ratio, 0, end, degrees, p, fixed=[peak])


def far_erfcx(z: Real) -> Real:
    """a erfcx(a), where z = 1 / a**2."""
    return mp.erfc(1 / mp.sqrt(z)) * mp.exp(1 / z) / mp.sqrt(z)


def constants() -> Constants:
    yield from tail_constants("NORMAL", F32, 1, 14.5, (4, 5))
    for p, end, degrees, far_degree in ((F32, 10.25, (4, 5), 3), (F64, 27.375, (10, 10), 5)):
        yield f"ERFC_END_{p.name}", end
        yield from tail_constants("ERFC", p, 0.5, end, degrees)
        yield f"FAR_ERFCX_{p.name}", polynomial(far_erfcx, 0, 1 / end**2, far_degree, p)
