"""NumPy's and SciPy's ufuncs that have a kernel, and where their meaning differs from the op's."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._simd.lang import bits
from fastops._simd.lang.lanes import Lanes, copysign, isfinite, isinf, isnan, rint, where
from fastops._simd.math import bessel, cylinder, division, gamma, quantile, zeta

Mask = Callable[..., Lanes]
_NUMPY_FLOATS = frozenset({dt.FLOAT16, dt.FLOAT32, dt.FLOAT64})

# Elements below which NumPy is as quick, given the few microseconds that the detour takes.
MEMORY_BOUND, COMPUTE_BOUND = 1 << 17, 1 << 13


# For a single such exponent, np.power is a multiplication, a division or a square root.
EXACT_EXPONENTS = (-1, 0, 0.5, 1, 2)


@dataclasses.dataclass(frozen=True, eq=False)
class Route:
    """How one ufunc runs on our kernels."""

    formula: str | Callable[..., Lanes]  # an op's name, or a formula of NumPy's own
    takes: frozenset[DType] = dt.ORDERED
    smallest: int = MEMORY_BOUND
    accelerates: frozenset[DType] = frozenset()  # the loops that `accelerate` replaces
    is_scipys: bool = False
    # Masks of the inputs, for NumPy's warnings. An infinity from finite inputs is a division by
    # zero at a `pole` and otherwise an overflow; a NaN from no NaN is invalid.
    pole: Mask | None = None
    overflow: Mask | None = None  # further cases; these two also get the result
    invalid: Mask | None = None
    vanishes: Mask | None = None  # where a result of zero is an underflow
    refuses: Mask | None = None  # where NumPy raises


def _arithmetic(formula: str, **masks: Any) -> Route:
    return Route(formula, dt.ALL, accelerates=frozenset({dt.FLOAT16}), **masks)


def _math(formula: str, takes: frozenset[DType] = dt.INEXACT, **masks: Any) -> Route:
    return Route(formula, takes, COMPUTE_BOUND, _NUMPY_FLOATS, **masks)


def _scipys(formula: str | Callable[..., Lanes]) -> Route:
    return Route(formula, dt.FLOATING, COMPUTE_BOUND, is_scipys=True)


def _nonzero(x: Lanes, *_: Lanes) -> Lanes:
    return x != 0


def _negative_integer_exponent(x: Lanes, y: Lanes) -> Lanes:
    return (y < 0) & (not y.is_float)


def _sign(x: Lanes) -> Lanes:
    return where(isnan(x), x, where(x < 0, -1, (x > 0).to(x.dtype)))


def _heaviside(x: Lanes, at_zero: Lanes) -> Lanes:
    return where(isnan(x), x, where(x == 0, at_zero, (x > 0).to(x.dtype)))


def _remainder(a: Lanes, b: Lanes) -> Lanes:
    left = division.remainder(a, b)
    return where(left == 0, copysign(0.0, b), left) if a.is_float else where(b == 0, 0, left)


def _fmod(a: Lanes, b: Lanes) -> Lanes:
    return division.fmod(a, b) if a.is_float else where(b == 0, 0, division.fmod(a, b))


def _zero_divisor(a: Lanes, b: Lanes) -> Lanes:
    return b == 0


def _quotient_wraps(a: Lanes, b: Lanes, result: Lanes) -> Lanes:
    return (a < 0) & (a == -a) & (b == -1) & (not a.is_float)


def _quotient_is_infinite(a: Lanes, b: Lanes, result: Lanes) -> Lanes:
    """NumPy then subtracts infinities."""
    return isinf(a / b) & isfinite(a) & (b != 0) if a.is_float else a != a


def _gap_overflows(a: Lanes, b: Lanes, result: Lanes) -> Lanes:
    return isinf(a - b) & isfinite(a) & isfinite(b)


def _either_nan(a: Lanes, b: Lanes, result: Lanes) -> Lanes:
    return isnan(a) | isnan(b)


_SAME_NAME = (
    "floor ceil trunc maximum minimum fmax fmin copysign positive "
    "isnan isinf isfinite signbit bitwise_and bitwise_or bitwise_xor"
)
_SAME_NAME_MATH = "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh"
_clip = np._core.umath.clip  # type: ignore[attr-defined]

ROUTES: dict[np.ufunc, Route] = {
    **{getattr(np, name): Route(name) for name in _SAME_NAME.split()},
    **{getattr(np, name): _math(name) for name in _SAME_NAME_MATH.split()},
    np.add: _arithmetic("add"),
    np.subtract: _arithmetic("sub"),
    np.multiply: _arithmetic("mul"),
    np.square: _arithmetic("square"),
    np.negative: Route("neg"),
    np.conjugate: Route("conj"),
    np.absolute: Route("abs", dt.ALL),
    np.fabs: Route("abs"),
    _clip: Route("clamp", dt.REAL),
    np.nextafter: Route("nextafter", overflow=lambda x, _, result: isfinite(x) & isinf(result)),
    np.rint: Route("round"),
    np.sign: Route(_sign),
    np.heaviside: Route(_heaviside, smallest=COMPUTE_BOUND),
    np.equal: Route("eq"),
    np.not_equal: Route("ne"),
    np.less: Route("lt"),
    np.less_equal: Route("le"),
    np.greater: Route("gt"),
    np.greater_equal: Route("ge"),
    np.logical_not: Route(lambda x: x == 0),
    np.logical_and: Route(lambda a, b: (a != 0) & (b != 0)),
    np.logical_or: Route(lambda a, b: (a != 0) | (b != 0)),
    np.logical_xor: Route(lambda a, b: (a != 0) ^ (b != 0)),
    np.invert: Route("bitwise_not"),
    np.left_shift: Route("bitwise_left_shift"),
    np.right_shift: Route("bitwise_right_shift"),
    np.bitwise_count: Route(lambda x: bits.ones(abs(x))),
    np.gcd: Route("gcd", smallest=COMPUTE_BOUND),
    np.lcm: Route(division.lcm, smallest=COMPUTE_BOUND),
    np.divide: _arithmetic("div", pole=_zero_divisor),
    np.reciprocal: Route("reciprocal", dt.FLOATING, pole=lambda x: x == 0),
    np.floor_divide: Route(
        "floor_divide",
        smallest=COMPUTE_BOUND,
        pole=_zero_divisor,
        overflow=_quotient_wraps,
        invalid=_quotient_is_infinite,
    ),
    np.remainder: Route(_remainder, smallest=COMPUTE_BOUND, pole=_zero_divisor),
    np.fmod: Route(_fmod, smallest=COMPUTE_BOUND, pole=_zero_divisor),
    **dict.fromkeys([np.radians, np.deg2rad], Route("deg2rad", smallest=COMPUTE_BOUND)),
    **dict.fromkeys([np.degrees, np.rad2deg], Route("rad2deg", smallest=COMPUTE_BOUND)),
    np.sqrt: Route("sqrt", dt.INEXACT, 4 * COMPUTE_BOUND, frozenset({dt.FLOAT16})),
    np.cbrt: _math("cbrt"),
    np.hypot: _math("hypot"),
    np.arctan2: _math("atan2", vanishes=_nonzero),
    np.exp: _math("exp", vanishes=_nonzero),
    np.exp2: _math("exp2", vanishes=_nonzero),
    np.expm1: _math("expm1"),
    np.ldexp: Route("ldexp", dt.REAL, COMPUTE_BOUND),
    np.log: _math("log", pole=lambda x: x == 0),
    np.log2: _math("log2", pole=lambda x: x == 0),
    np.log10: _math("log10", pole=lambda x: x == 0),
    np.log1p: _math("log1p", pole=lambda x: x == -1),
    np.arctanh: _math("atanh", pole=lambda x: abs(x) == 1),
    np.power: _math(
        "pow",
        dt.REAL,
        pole=lambda x, y: (x == 0) & x.is_float,
        vanishes=_nonzero,
        refuses=_negative_integer_exponent,
    ),
    np.float_power: _math("pow", dt.FLOATING, vanishes=_nonzero, pole=lambda x, y: x == 0),
    np.logaddexp: _math("logaddexp", overflow=_gap_overflows, invalid=_either_nan),
    np.logaddexp2: _math("logaddexp2", overflow=_gap_overflows, invalid=_either_nan),
}


def _hurwitz_zeta(s: Lanes, q: Lanes) -> Lanes:
    """SciPy looks for a pole in each argument before it looks for NaN in the other."""
    at_pole = (s == 1) | (isnan(s) & (q <= 0) & (rint(q) == q))
    undefined = isinf(s) & (q > 1) & (q <= 1e8)  # beyond which it changes method, and gives 0
    return where(at_pole, np.inf, where(undefined, np.nan, zeta.zeta(s, q)))


_SAME_IN_SCIPY = (
    "erf erfc erfcx ndtr ndtri log_ndtr psi i0e logit entr xlogy xlog1py gammainc gammaincc"
)

# The ufuncs of scipy.special, by name, so that SciPy is never imported. Where an argument is zero,
# infinite or NaN they give SciPy's value, even if that is not the limit.
SCIPY_ROUTES = {
    **{name: _scipys(name) for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{name: _scipys(f"special.{name}") for name in _SAME_IN_SCIPY.split()},
    "expit": _scipys("sigmoid"),
    "log_expit": _scipys("logsigmoid"),
    "erfinv": _scipys(lambda x: where(x == 0, 0, quantile.erfinv(x))),
    "gammaln": _scipys(lambda x: where(isinf(x), x, gamma.lgamma(x))),
    "i0": _scipys(lambda x: where(isinf(x), np.nan, bessel.i0(x))),
    "i1": _scipys(lambda x: where(isinf(x), np.nan, where(x == 0, 0, bessel.i1(x)))),
    "i1e": _scipys(lambda x: where(x == 0, 0, bessel.i1e(x))),
    "j0": _scipys(lambda x: where(isinf(x), np.nan, cylinder.j(0, x))),
    "j1": _scipys(lambda x: where(isinf(x), np.nan, cylinder.j(1, x))),
    "y0": _scipys(lambda x: where(isinf(x), np.nan, cylinder.y(0, x))),
    "y1": _scipys(lambda x: where(isinf(x), np.nan, cylinder.y(1, x))),
    **{f"k{n}": _scipys(f"special.modified_bessel_k{n}") for n in (0, 1)},
    **{f"k{n}e": _scipys(f"special.scaled_modified_bessel_k{n}") for n in (0, 1)},
    "_zeta": _scipys(_hurwitz_zeta),  # which scipy.special.zeta calls when it has a q
}


def route_of(ufunc: np.ufunc) -> Route | None:
    name, scipys = ufunc.__name__, sys.modules.get("scipy.special._ufuncs")
    if name in SCIPY_ROUTES and getattr(scipys, name, None) is ufunc:
        return SCIPY_ROUTES[name]
    return ROUTES.get(ufunc)
