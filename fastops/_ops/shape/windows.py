"""The windows of spectral analysis. Half of each is computed, in float64, and then mirrored."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS
from fastops._kernels.copy import ramp
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Parameter, Tensor, kernel, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.factories import check_options, chosen_dtype
from fastops._plan.operands import as_int
from fastops._simd.lang.lanes import Lanes, sqrt
from fastops._simd.math import bessel, exponential, trigonometric


@kernel("window", FLOATS)
def _triangle(i: Lanes, middle: Parameter) -> Lanes:
    return i / middle


@kernel("window", FLOATS)
def _cosines(i: Lanes, middle: Parameter, a: Parameter, b: Parameter, c: Parameter) -> Lanes:
    """A sum of cosines as a polynomial in the half angle's sine, so that the ends do not cancel."""
    sine = trigonometric.sin(i / middle * (math.pi / 2))
    square = sine * sine
    return a + square * (b + c * square)


@kernel("window", FLOATS)
def _kaiser(i: Lanes, middle: Parameter, beta: Parameter) -> Lanes:
    """The scaled Bessel functions do not overflow, however large beta is."""
    rise = i / middle
    x = beta * sqrt(rise * (2 - rise))
    return bessel.i0e(x) / bessel.i0e(beta) * exponential.exp(x - beta)


def _window(
    name: str, length: Any, periodic: Any, dtype: Any, rising_half: Pointwise, *settings: float
) -> Tensor:
    length, dtype = as_int(name, "window_length", length), chosen_dtype(name, dtype, None)
    check_flags(name, periodic=periodic)
    if dtype not in dt.FLOATING:
        raise TypeError(f"{name}: expected a floating-point dtype, got {dtype}")
    if length < 0:
        raise ValueError(f"{name}: window_length must not be negative, got {length}")
    window = new_result(name, (), (length,), dtype)
    if length < 2:
        copy_into(window, np.ones((), dtype))
        return window
    period = length if periodic else length - 1
    half = period // 2 + 1
    positions = new_result(name, (), (half,), dt.FLOAT64)
    ramp.write_floats(positions, 0, 1)
    rising_half.run(positions, period / 2, *settings, out=window[:half])
    copy_into(window[half:], window[period - length + 1 : period - half + 1][::-1])
    return window


def _lengths(d: Data) -> list[Call]:
    return [call(d.size, dtype=d.dtype)]


def _overloads(name: str, *variants: str) -> str:
    return " ".join([name, f"{name}.out", *(f"{name}.{x} {name}.{x}_out" for x in variants)])


@operator(aten=_overloads("hann_window", "periodic"), samples=_lengths)
def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """sin(pi n / N)**2, where N is the length if `periodic`, and else one less."""
    name = "hann_window"
    check_options(name, layout, device, requires_grad)
    return _window(name, window_length, periodic, dtype, _cosines, 0.0, 1.0, 0.0)


@operator(
    aten=_overloads("hamming_window", "periodic", "periodic_alpha", "periodic_alpha_beta"),
    samples=_lengths,
)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """alpha - beta cos(2 pi n / N), with N as in `hann_window`."""
    name = "hamming_window"
    check_options(name, layout, device, requires_grad)
    alpha, beta = as_double(name, "alpha", alpha), as_double(name, "beta", beta)
    return _window(name, window_length, periodic, dtype, _cosines, alpha - beta, 2 * beta, 0.0)


@operator(aten=_overloads("blackman_window", "periodic"), samples=_lengths)
def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """0.42 - 0.5 cos(2 pi n / N) + 0.08 cos(4 pi n / N), with N as in `hann_window`."""
    name = "blackman_window"
    check_options(name, layout, device, requires_grad)
    return _window(name, window_length, periodic, dtype, _cosines, 0.0, 0.36, 0.64)


@operator(aten=_overloads("bartlett_window", "periodic"), samples=_lengths)
def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The triangle 1 - |2 n / N - 1|, with N as in `hann_window`."""
    name = "bartlett_window"
    check_options(name, layout, device, requires_grad)
    return _window(name, window_length, periodic, dtype, _triangle)


@operator(aten=_overloads("kaiser_window", "periodic", "beta"), samples=_lengths)
def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """i0(beta sqrt(1 - (2 n / N - 1)**2)) / i0(beta), with N as in `hann_window`."""
    name = "kaiser_window"
    check_options(name, layout, device, requires_grad)
    beta = abs(as_double(name, "beta", beta))
    return _window(name, window_length, periodic, dtype, _kaiser, beta)
