"""log(1 + f) for -1/4 <= f <= 1/2. Each weight gives the relative error of that logarithm."""

from mpmath import mp

from fits import F32, F64, PRECISIONS, Constants, Real, polynomial, rounded, split


def _log1p_tail(f: Real) -> Real:
    return (mp.log1p(f) - f) / f**2


def _atanh_tail(z: Real) -> Real:
    """The P in 2 atanh(s) = 2 s + s**3 P(s**2)."""
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def constants() -> Constants:
    yield "LOG1P_F32", polynomial(_log1p_tail, -0.25, 0.5, 8, F32, lambda f: f**2 / mp.log1p(f))
    yield "ATANH_F64", polynomial(_atanh_tail, 0, 0.04, 6, F64, lambda z: z / 2)
    for p in PRECISIONS:
        yield f"LOG2_E_{p.name}", split(1 / mp.ln2, p)
        for name, value in ("LOG10_2", mp.log10(2)), ("LOG10_E", 1 / mp.ln10):
            # Both parts are positive, so that an infinite multiple of their sum is not NaN.
            high = mp.fadd(value, 0, prec=p.bits, rounding="d")
            yield f"{name}_{p.name}", (high, rounded(value - high, p.bits))
