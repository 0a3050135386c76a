"""The smooth activations. An infinite input gives the limit."""

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS, FLOATS_AND_COMPLEX, TO_FLOAT, Promote
from fastops._ops.define import (
    ArrayLike,
    Out,
    Parameter,
    Tensor,
    kernel,
    operator,
    pointwise,
    target,
)
from fastops._ops.samples import call
from fastops._ops.settings import is_tanh_form, real_number
from fastops._plan import operands
from fastops._plan.dims import one_dim
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, clamp, where
from fastops._simd.math import cmath, erf, exponential, hyperbolic, logistic
from fastops._simd.math.hypot import hypot

# Klambauer et al., "Self-Normalizing Neural Networks": these keep mean 0 and variance 1.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_NUMBERS_TO_FLOAT = Promote(dt.NUMERIC, to_float=True)


@pointwise(
    TO_FLOAT,
    aliases=["special.expit"],
    in_place=True,
    max_ulp=3.5,
    long_chain=True,
    aten="sigmoid sigmoid.out special_expit",
)
def sigmoid(input: Number) -> Number:
    """1 / (1 + exp(-input)).

    >>> fo.sigmoid([-1.0, 0.0, 1.0])
    array([0.26894142, 0.5       , 0.73105858])
    """
    return cmath.sigmoid(input) if isinstance(input, Complex) else logistic.sigmoid(input)


@pointwise(FLOATS_AND_COMPLEX, inplace_flag=True, max_ulp=8, long_chain=True, aten="silu")
def silu(input: Number) -> Number:
    """input * sigmoid(input)."""
    return cmath.silu(input) if isinstance(input, Complex) else logistic.silu(input)


@pointwise(FLOATS, inplace_flag=True, max_ulp=8, long_chain=True, aten="mish")
def mish(input: Lanes) -> Lanes:
    """input * tanh(softplus(input))."""
    return logistic.mish(input)


@pointwise(FLOATS, max_ulp=8, aten="log_sigmoid")
def logsigmoid(input: Lanes) -> Lanes:
    """log(sigmoid(input))."""
    return -logistic.softplus(-input)


@kernel("gelu", FLOATS)
def _gelu(input: Lanes) -> Lanes:
    return erf.gelu(input)


@kernel("gelu", FLOATS)
def _gelu_tanh(input: Lanes) -> Lanes:
    return logistic.gelu_tanh(input)


@operator(_gelu, max_ulp=8, aten="gelu gelu.out", samples=lambda d: [call(d.x, approximate="tanh")])
def gelu(input: ArrayLike, approximate: str = "none", *, out: Out = None) -> Tensor:
    """input * Phi(input), where Phi is the standard normal distribution function.

    `approximate="tanh"` replaces Phi(x) by (1 + tanh(sqrt(2 / pi) (x + 0.044715 x**3))) / 2.

    >>> fo.gelu([-1.0, 0.0, 1.0])
    array([-0.15865525,  0.        ,  0.84134475])
    """
    return (_gelu_tanh if is_tanh_form("gelu", approximate) else _gelu).run(input, out=out)


@kernel("softplus", FLOATS)
def _softplus(input: Lanes, threshold: Parameter = 20.0) -> Lanes:
    return where(input > threshold, input, logistic.softplus(input))


@kernel("softplus", FLOATS)
def _scaled_softplus(input: Lanes, beta: Parameter, threshold: Parameter) -> Lanes:
    return where(input * beta > threshold, input, logistic.scaled_softplus(input, beta))


@operator(_softplus, max_ulp=8, aten="softplus")
def softplus(
    input: ArrayLike, beta: float = 1.0, threshold: float = 20.0, *, out: Out = None
) -> Tensor:
    """log(1 + exp(beta * input)) / beta, or `input` where beta * input > threshold."""
    if real_number("softplus", "beta", beta) == 1:
        return _softplus.run(input, threshold, out=out)
    return _scaled_softplus.run(input, beta, threshold, out=out)


@kernel("elu", FLOATS)
def _elu(
    input: Lanes, alpha: Parameter = 1.0, scale: Parameter = 1.0, input_scale: Parameter = 1.0
) -> Lanes:
    return where(input > 0, input * scale, exponential.expm1(input * input_scale) * (alpha * scale))


@operator(_elu, in_place=True, max_ulp=8, aten="elu elu.out")
def elu(
    input: ArrayLike,
    alpha: float = 1.0,
    inplace: bool = False,
    *,
    scale: float = 1.0,
    input_scale: float = 1.0,
    out: Out = None,
) -> Tensor:
    """scale * input where input > 0, else scale * alpha * (exp(input_scale * input) - 1)."""
    return _elu.run(input, alpha, scale, input_scale, out=target("elu", input, inplace, out))


@pointwise(FLOATS, inplace_flag=True, in_place=True, max_ulp=8)
def selu(input: Lanes) -> Lanes:
    """`elu` with alpha = 1.67326... and scale = 1.05070..."""
    negative = exponential.expm1(input) * (SELU_ALPHA * SELU_SCALE)
    positive = fma(input, SELU_SCALE - 1, input)  # the rounded scale would misplace overflow
    return where(input > 0, positive, negative)


@kernel("celu", FLOATS)
def _celu(input: Lanes, alpha: Parameter = 1.0) -> Lanes:
    return where(input > 0, input, alpha * exponential.expm1(input / alpha))


@operator(_celu, in_place=True, max_ulp=8, aten="celu celu_ celu.out")
def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False, *, out: Out = None) -> Tensor:
    """`input` where it is positive, else alpha * (exp(input / alpha) - 1)."""
    if real_number("celu", "alpha", alpha) == 0:
        raise ValueError("celu: alpha must not be 0")
    return _celu.run(input, alpha, out=target("celu", input, inplace, out))


@pointwise(_NUMBERS_TO_FLOAT, max_ulp=2)
def softsign(input: Number) -> Number:
    """input / (1 + |input|)."""
    if isinstance(input, Complex):
        divisor = 1 + hypot(*input)
        return Complex(input.real / divisor, input.imag / divisor)
    bounded = clamp(input, -(2.0**60), 2.0**60)
    return bounded / (1 + abs(bounded))


@pointwise(_NUMBERS_TO_FLOAT, max_ulp=8, long_chain=True)
def tanhshrink(input: Number) -> Number:
    """input - tanh(input)."""
    return input - cmath.tanh(input) if isinstance(input, Complex) else hyperbolic.tanhshrink(input)


@kernel("glu", FLOATS)
def _glu(value: Lanes, gate: Lanes) -> Lanes:
    return logistic.gate(value, gate)


@operator(max_ulp=8, aten="glu glu.out", samples=lambda d: [call(d.x), call(d.x, 0)])
def glu(input: ArrayLike, dim: int = -1, *, out: Out = None) -> Tensor:
    """a * sigmoid(b), where a and b are the first and second halves of `input` along `dim`."""
    array = input if isinstance(input, operands.ResultSubclass) else operands.as_array("glu", input)
    if not array.ndim:
        raise ValueError("glu: cannot halve a 0-d array")
    dim = one_dim("glu", dim, array.ndim)
    half, odd = divmod(array.shape[dim], 2)
    if odd:
        raise ValueError(f"glu: dim {dim} must have an even size, got {array.shape[dim]}")
    before = (slice(None),) * dim
    return _glu.run(array[(*before, slice(half))], array[(*before, slice(half, None))], out=out)
