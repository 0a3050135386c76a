"""Log-odds, and the terms of entropies."""

import math

from fastops._core.promotion import REAL_TO_FLOAT
from fastops._ops.define import (
    ArrayLike,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
)
from fastops._ops.samples import call
from fastops._ops.settings import real_number
from fastops._simd.lang.lanes import Lanes, at_most, isnan, where
from fastops._simd.math import logit as simd
from fastops._simd.math.logarithm import log, log1p


@kernel("logit", REAL_TO_FLOAT)
def _logit(input: Lanes) -> Lanes:
    return simd.logit(input)


@kernel("logit", REAL_TO_FLOAT)
def _clamped_logit(input: Lanes, eps: Parameter) -> Lanes:
    return simd.logit(where(input < eps, eps, at_most(input, 1 - eps)))


@operator(
    _logit,
    aliases=["special.logit"],
    in_place=True,
    max_ulp=3.5,
    aten="logit.out",
    domain=(0.05, 0.95),
    samples=lambda d: [call(d.x, 1e-6)],
)
def logit(input: ArrayLike, eps: float | None = None, *, out: Out = None) -> Tensor:
    """log(input / (1 - input)), or NaN outside [0, 1]. It keeps its relative accuracy near 0.5.

    Unless `eps` is None or negative, `input` is first clamped to [eps, 1 - eps]. As in torch,
    1 - eps is rounded, so an `eps` under 3e-8 (6e-17 in float64) leaves logit(1) infinite.
    """
    if eps is None or real_number("logit", "eps", eps) < 0:
        return _logit.run(input, out=out)
    return _clamped_logit.run(input, eps, out=out)


@pointwise(REAL_TO_FLOAT, name="special.entr", max_ulp=3.5, aten="special_entr", domain=(0.25, 4))
def entr(input: Lanes) -> Lanes:
    """-input log(input). It is 0 at 0, and -inf for negative input."""
    return where(input < 0, -math.inf, where(input == 0, 0, -input * log(abs(input))))


@pointwise(
    REAL_TO_FLOAT,
    aliases=["special.xlogy"],
    in_place=True,
    max_ulp=3.5,
    aten="special_xlogy xlogy.Tensor",
    takes_self=True,
    domain=(0.25, 4),
)
def xlogy(input: Lanes, other: Lanes) -> Lanes:
    """input log(other). Where `input` is 0 it is 0, unless `other` is NaN."""
    return where((input == 0) & ~isnan(other), 0, input * log(other))


@pointwise(
    REAL_TO_FLOAT,
    name="special.xlog1py",
    max_ulp=3.5,
    aten="special_xlog1py",
    takes_self=True,
    domain=(0.25, 4),
)
def xlog1py(input: Lanes, other: Lanes) -> Lanes:
    """input log1p(other). Where `input` is 0 it is 0, unless `other` is NaN."""
    return where((input == 0) & ~isnan(other), 0, input * log1p(other))
