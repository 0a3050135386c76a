"""The logarithm of the gamma function, and its derivative."""

from fastops._core import dtypes as dt
from fastops._core.promotion import REAL_TO_FLOAT, Promote
from fastops._ops.define import ArrayLike, Out, Parameter, Tensor, kernel, operator, pointwise
from fastops._plan.operands import as_int
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math import gamma as simd


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.gammaln"],
    in_place=True,
    max_ulp=5,
    aten="lgamma special_gammaln",
    domain=(0.25, 4),
)
def lgamma(input: Lanes) -> Lanes:
    """log|gamma(input)|, which is inf at zero, the negative integers and both infinities.

    Below zero, where it has roots between the poles, the bound is in ULP of the largest of the
    result, 1 and lgamma(1 - input).
    """
    return simd.lgamma(input)


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.digamma", "special.psi"],
    in_place=True,
    max_ulp=5,
    aten="digamma special_digamma special_psi",
    domain=(0.25, 4),
)
def digamma(input: Lanes) -> Lanes:
    """The derivative of `lgamma`: -inf at 0, inf at -0, and NaN at the negative integers and -inf.

    The bound holds at the positive root, where torch loses digits. Below zero, where there is a
    root between any two poles, it is in ULP of the larger of the result and log(3 - input).
    """
    return simd.digamma(input)


@kernel("mvlgamma", Promote(dt.REAL, to_float=True))
def _mvlgamma(input: Lanes, p: Parameter) -> Lanes:
    return simd.multivariate_lgamma(input, p)


@operator(
    _mvlgamma,
    aliases=["special.multigammaln"],
    in_place=True,
    max_ulp=5,
    aten="mvlgamma special_multigammaln",
    domain=(1.5, 6),
)
def mvlgamma(input: ArrayLike, p: int, *, out: Out = None) -> Tensor:
    """The logarithm of the multivariate gamma function in `p` dimensions, from 1 to 2**20.

    It is p (p - 1) log(pi) / 4 plus lgamma(input - j / 2) for each j < p. The domain is
    input > (p - 1) / 2. Outside it the result is still that sum, as in torch, and each term has
    the error of `lgamma`.
    """
    p = as_int("mvlgamma", "p", p)
    if not 1 <= p <= simd.MOST_DIMENSIONS:
        raise ValueError(f"mvlgamma: p must be from 1 to {simd.MOST_DIMENSIONS}, got {p}")
    return _mvlgamma.run(input, p, out=out)
