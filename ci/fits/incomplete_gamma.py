"""The factor x**a exp(-x) / Gamma(a + 1), and Temme's expansion of the incomplete gamma ratios."""

from mpmath import mp

from fits import F64, Constants, Real, polynomial, rational

_TEMME_TERMS = 26


def stirling_ratio(t: Real) -> Real:
    """Gamma(a + 1) over Stirling's sqrt(2 pi a) (a / e)**a, for a = 1 / t."""
    a = 1 / t
    return mp.gamma(a + 1) / (mp.sqrt(2 * mp.pi * a) * (a / mp.e) ** a)


def atanh_rest(z: Real) -> Real:
    """2 atanh(s) = 2 s + s**3 atanh_rest(s**2)."""
    s = mp.sqrt(z)
    return 2 * (mp.atanh(s) - s) / s**3


def temme_series(count: int) -> list[Real]:
    """The Taylor coefficients of eta / u, where eta**2 / 2 = u - log(1 + u).

    Differentiating gives u u' = eta (1 + u), whose powers of eta yield u's coefficients in turn.
    """
    u = [mp.zero, mp.one]
    for n in range(2, count + 1):
        u.append(u[n - 1] / (n + 1) - mp.fsum(u[k] * u[n + 1 - k] for k in range(2, n)) / 2)
    quotient = [mp.one]
    for n in range(1, count):
        quotient.append(-mp.fsum(u[k + 1] * quotient[n - k] for k in range(1, n + 1)))
    return quotient


def constants() -> Constants:
    yield "STIRLING_RATIO", rational(stirling_ratio, 0, 1, (8, 8), F64, fixed=[1])
    # 1 / Gamma(1 + a) = 1 + a P(a)
    inverse = polynomial(lambda a: (mp.rgamma(1 + a) - 1) / a, 0, 1, 14, F64, lambda a: 1)
    yield "INVERSE_FACTORIAL", inverse
    yield "ATANH_REST", polynomial(atanh_rest, 0, 0.25, 13, F64)
    yield "TEMME", temme_series(_TEMME_TERMS + 1)[1:]
