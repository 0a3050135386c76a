"""Norms over windows: power pools, and local response normalisation."""

import math
from collections.abc import Sequence
from typing import Any

from fastops._core.promotion import FLOATS
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.pooling.forward import pool
from fastops._kernels.pooling.summaries import Average, Largest
from fastops._ops.define import Parameter, Ref, kernel, operator
from fastops._ops.nn import pool_checks as checks
from fastops._ops.nn.layer_checks import shared_dtype, widened
from fastops._ops.pointwise import power, sign
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape.reshaping import reshaped
from fastops._plan.operands import as_int
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math.power import pow


def _lp_pool(name: str, rank: int, x: Ref, p: Any, size: Any, stride: Any, ceil_mode: Any) -> Ref:
    dtype = shared_dtype(name, [x])
    check_flags(name, ceil_mode=ceil_mode)
    if not (p := as_double(name, "norm_type", p)):
        raise ValueError(f"{name}: norm_type must not be 0")
    kind = Largest if math.isinf(p) else Average
    windows = checks.sliding(name, kind, rank, x.shape, (size, stride, 0, 1), ceil_mode, True)
    if p == math.inf:
        return pool(windows, sign.abs(x))[0]
    if p == -math.inf:
        return sign.neg(pool(windows, sign.neg(sign.abs(x)))[0])
    means = pool(windows, power.pow(widened(x), p))[0]
    norms = power.pow(mul(means, float(math.prod(axis.taps for axis in windows.axes))), 1 / p)
    return norms if norms.dtype == dtype else contiguous(norms, dtype)


def _samples(d: Data, dims: int) -> list[Call]:
    return [call(d.image(dims), 2, 2), call(d.image(dims), 3, 3, 2)]


@operator(samples=lambda d: _samples(d, 1), domain=(0.25, 4))
def lp_pool1d(
    input: Ref,
    norm_type: float,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Ref:
    """The p-norm of each window of an input of ([N,] C, L). See `lp_pool2d`."""
    return _lp_pool("lp_pool1d", 1, input, norm_type, kernel_size, stride, ceil_mode)


@operator(samples=lambda d: _samples(d, 2), domain=(0.25, 4))
def lp_pool2d(
    input: Ref,
    norm_type: float,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Ref:
    """sum(x**p) ** (1 / p) over each window of an input of ([N,] C, H, W).

    As in torch, x keeps its sign unless p is infinite, and a window that `ceil_mode` cuts short is
    scaled up to a whole one.
    """
    return _lp_pool("lp_pool2d", 2, input, norm_type, kernel_size, stride, ceil_mode)


@operator(samples=lambda d: _samples(d, 3), domain=(0.25, 4))
def lp_pool3d(
    input: Ref,
    norm_type: float,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    ceil_mode: bool = False,
) -> Ref:
    """The p-norm of each window of an input of ([N,] C, D, H, W). See `lp_pool2d`."""
    return _lp_pool("lp_pool3d", 3, input, norm_type, kernel_size, stride, ceil_mode)


@kernel("local_response_norm", FLOATS)
def _damped(x: Lanes, squares: Lanes, alpha: Parameter, beta: Parameter, k: Parameter) -> Lanes:
    return x / pow(squares * alpha + k, beta)


@operator(samples=lambda d: [call(d.image(2), 5), call(d.image(1), 2)])
def local_response_norm(
    input: Ref, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0
) -> Ref:
    """input / (k + alpha * m)**beta, where m is the mean square of `size` neighbouring channels.

    The input is (N, C, ...), and channels beyond its ends count as zeros.
    """
    name = "local_response_norm"
    dtype, size = shared_dtype(name, [input]), as_int(name, "size", size)
    numbers = [as_double(name, *pair) for pair in (("alpha", alpha), ("beta", beta), ("k", k))]
    if input.ndim < 3:
        raise ValueError(f"{name}: the input needs at least 3 dims, got shape {input.shape}")
    if size < 1:
        raise ValueError(f"{name}: size must be positive, got {size}")
    if not input.size:
        return copied(input)
    x = reshaped(widened(input), (len(input), 1, input.shape[1], math.prod(input.shape[2:])))
    windows = checks.sliding(
        name, Average, 2, x.shape, ((size, 1), 1, (size // 2, 0), 1), False, True
    )
    squares = pool(windows, mul(x, x))[0][:, :, : input.shape[1]]  # an even size gives one more
    return contiguous(_damped.run(x, squares, *numbers), dtype).reshape(input.shape)
