"""The classical orthogonal polynomials. The degree `n` is an operand, and broadcasts."""

from collections.abc import Callable
from typing import Any

from fastops._core.promotion import REAL_TO_FLOAT
from fastops._ops.define import Formula, pointwise
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import orthogonal

_OVERLOADS = "", ".out", ".x_scalar", ".x_scalar_out", ".n_scalar", ".n_scalar_out"


def _polynomial(name: str) -> Callable[[Formula], Any]:
    aten = " ".join(f"special_{name}{overload}" for overload in _OVERLOADS)
    return pointwise(REAL_TO_FLOAT, name=f"special.{name}", aten=aten)


@_polynomial("chebyshev_polynomial_t")
def chebyshev_polynomial_t(x: Lanes, n: Lanes) -> Lanes:
    """Chebyshev's polynomial of the first kind: cos(n a) at x = cos(a)."""
    return orthogonal.chebyshev("t", x, n)


@_polynomial("chebyshev_polynomial_u")
def chebyshev_polynomial_u(x: Lanes, n: Lanes) -> Lanes:
    """Chebyshev's polynomial of the second kind: sin((n + 1) a) / sin(a) at x = cos(a)."""
    return orthogonal.chebyshev("u", x, n)


@_polynomial("chebyshev_polynomial_v")
def chebyshev_polynomial_v(x: Lanes, n: Lanes) -> Lanes:
    """Chebyshev's polynomial of the third kind: cos((n + 1/2) a) / cos(a / 2) at x = cos(a)."""
    return orthogonal.chebyshev("v", x, n)


@_polynomial("chebyshev_polynomial_w")
def chebyshev_polynomial_w(x: Lanes, n: Lanes) -> Lanes:
    """Chebyshev's polynomial of the fourth kind: sin((n + 1/2) a) / sin(a / 2) at x = cos(a)."""
    return orthogonal.chebyshev("w", x, n)


@_polynomial("shifted_chebyshev_polynomial_t")
def shifted_chebyshev_polynomial_t(x: Lanes, n: Lanes) -> Lanes:
    """`chebyshev_polynomial_t` of degree `n` at 2 x - 1."""
    return orthogonal.chebyshev("t", x, n, shifted=True)


@_polynomial("shifted_chebyshev_polynomial_u")
def shifted_chebyshev_polynomial_u(x: Lanes, n: Lanes) -> Lanes:
    """`chebyshev_polynomial_u` of degree `n` at 2 x - 1."""
    return orthogonal.chebyshev("u", x, n, shifted=True)


@_polynomial("shifted_chebyshev_polynomial_v")
def shifted_chebyshev_polynomial_v(x: Lanes, n: Lanes) -> Lanes:
    """`chebyshev_polynomial_v` of degree `n` at 2 x - 1."""
    return orthogonal.chebyshev("v", x, n, shifted=True)


@_polynomial("shifted_chebyshev_polynomial_w")
def shifted_chebyshev_polynomial_w(x: Lanes, n: Lanes) -> Lanes:
    """`chebyshev_polynomial_w` of degree `n` at 2 x - 1."""
    return orthogonal.chebyshev("w", x, n, shifted=True)


@_polynomial("hermite_polynomial_h")
def hermite_polynomial_h(x: Lanes, n: Lanes) -> Lanes:
    """The physicists' Hermite polynomial of degree `n`, whose weight is exp(-x**2)."""
    return orthogonal.by_recurrence(orthogonal.hermite_h, x, n)


@_polynomial("hermite_polynomial_he")
def hermite_polynomial_he(x: Lanes, n: Lanes) -> Lanes:
    """The probabilists' Hermite polynomial of degree `n`, whose weight is exp(-x**2 / 2)."""
    return orthogonal.by_recurrence(orthogonal.hermite_he, x, n)


@_polynomial("laguerre_polynomial_l")
def laguerre_polynomial_l(x: Lanes, n: Lanes) -> Lanes:
    """The Laguerre polynomial of degree `n`."""
    return orthogonal.by_recurrence(orthogonal.laguerre, x, n)


@_polynomial("legendre_polynomial_p")
def legendre_polynomial_p(x: Lanes, n: Lanes) -> Lanes:
    """The Legendre polynomial of degree `n`."""
    return orthogonal.by_recurrence(orthogonal.legendre, x, n)
