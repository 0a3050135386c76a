"""The activations that draw random numbers."""

from collections.abc import Sequence

from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import FLOATS, Typing
from fastops._kernels.copy.strided import copied
from fastops._kernels.random.samplers import GUMBEL, UNIFORM
from fastops._ops.define import Out, Parameter, Tensor, kernel, operator, target
from fastops._ops.index.scattering import scatter
from fastops._ops.nn.softmax import softmax
from fastops._ops.pointwise.rectifiers import leaky_relu
from fastops._ops.random.drawing import floating, noise_for
from fastops._ops.random.generators import check_generator
from fastops._ops.reduce.extremes import argmax
from fastops._ops.samples import call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape.creation import zeros_like
from fastops._plan.dims import one_dim
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, where


def _like_input(name: str, kinds: Sequence[Kind]) -> Typing:
    """Beside a half array the noise is float32, which must not widen the result."""
    input, noise = (kind.dtype for kind in kinds)
    return Typing((input, noise), input, noise)


@kernel("rrelu", _like_input)
def _leaking(input: Lanes, share: Lanes, lower: Parameter, span: Parameter) -> Lanes:
    return where(input > 0, input, input * fma(share, span, lower))


@operator(
    is_random=True,
    in_place=True,
    aten="rrelu rrelu_",
    samples=lambda d: [call(d.x, training=True), call(d.x)],
)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper], or outside training with their mean."""
    name = "rrelu"
    floating(name, input.dtype)
    lower, upper = as_double(name, "lower", lower), as_double(name, "upper", upper)
    if not lower <= upper:
        raise ValueError(f"{name}: lower must be at most upper, got {lower} and {upper}")
    check_flags(name, training=training)
    check_generator(name, generator)
    out = target(name, input, inplace, out)
    if not training:
        return leaky_relu(input, (lower + upper) / 2, out=out)
    shares = noise_for(name, UNIFORM, input, generator)
    return _leaking.run(input, shares, lower, upper - lower, out=out)


@kernel("gumbel_softmax", FLOATS)
def _perturbed(logits: Lanes, gumbel: Lanes, tau: Parameter) -> Lanes:
    return (logits + gumbel) / tau


@operator(is_random=True, samples=lambda d: [call(d.x), call(d.x, 0.5, True, dim=0)])
def gumbel_softmax(
    logits: Tensor,
    tau: float = 1,
    hard: bool = False,
    eps: float = 1e-10,
    dim: int = -1,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """softmax((logits + Gumbel noise) / tau), or if `hard` a one at its peak. `eps` is unused."""
    name = "gumbel_softmax"
    tau, dim = as_double(name, "tau", tau), one_dim(name, dim, logits.ndim)
    check_flags(name, hard=hard)
    scores = _perturbed.run(logits, noise_for(name, GUMBEL, logits, generator), tau)
    dtype = dt.canonical(name, logits.dtype)
    if hard and logits.size:
        return scatter(zeros_like(logits), dim, argmax(scores, dim, True), value=1)
    soft = softmax(scores, dim)
    return soft if soft.dtype == dtype else copied(soft, dtype)
