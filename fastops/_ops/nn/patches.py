"""An image's sliding windows as the columns of a matrix, and back."""

import math
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.resample import patches
from fastops._ops.define import Ref, operator
from fastops._ops.samples import call
from fastops._ops.sizes import per_axis
from fastops._plan.operands import MAX_ELEMENTS
from fastops._plan.refs import new
from fastops._plan.steps import step

_Pair = tuple[int, int]
_DTYPES = dt.INEXACT | dt.BOOLEAN
_LEAST = {"kernel_size": 1, "dilation": 1, "padding": 0, "stride": 1}
_MAX_SETTING = 2**48  # leaves index arithmetic far from overflow


def _pair(name: str, argument: str, value: Any, least: int) -> _Pair:
    values = per_axis(name, argument, value)
    if len(values) not in (1, 2):
        raise ValueError(f"{name}: {argument} must be one integer or two, got {value}")
    pair = values[0], values[-1]
    if not (least <= pair[0] < _MAX_SETTING and least <= pair[1] < _MAX_SETTING):
        raise ValueError(f"{name}: {argument} must be from {least} to below 2**48, got {value}")
    return pair


def _axes(name: str, sizes: Sequence[int], *given: Any) -> tuple[Axis, ...]:
    window = [
        _pair(name, label, x, least)
        for (label, least), x in zip(_LEAST.items(), given, strict=True)
    ]
    axes = []
    for size, taps, dilation, padding, stride in zip(sizes, *window, strict=True):
        outputs = (size + 2 * padding - (taps - 1) * dilation - 1) // stride + 1
        if outputs < 1:
            raise ValueError(
                f"{name}: an image of size {sizes} with padding {window[2]} is too small "
                f"for a kernel of {window[0]} with dilation {window[1]}"
            )
        axes.append(Axis(size, outputs, taps, stride, dilation, padding))
    return tuple(axes)


def _checked_dtype(name: str, x: Ref, ndim: int) -> DType:
    """`x` has `ndim` dimensions after any batch."""
    dtype = dt.canonical(name, x.dtype)
    if dtype not in _DTYPES:
        raise TypeError(f"{name}: expected floats, complex numbers or bools, got {dtype}")
    if x.ndim not in (ndim, ndim + 1) or 0 in x.shape[-ndim:]:
        raise ValueError(
            f"{name}: expected {ndim} non-empty dimensions after any batch, got shape {x.shape}"
        )
    return dtype


def _check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(filter(None, shape)) >= MAX_ELEMENTS // 2:
        raise ValueError(f"{name}: shape {shape} has too many elements")


@operator(samples=lambda d: [call(d.image(2), 3, padding=1), call(d.image(2), 2, stride=2)])
def im2col(
    input: Ref,
    kernel_size: int | Sequence[int],
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
) -> Ref:
    """The sliding windows of images ([N,] C, H, W), as columns ([N,] C * taps, windows).

    This is `torch.nn.functional.unfold`; our `unfold` is the Tensor method. Padding is zeros.
    """
    name, x = "im2col", input
    dtype = _checked_dtype(name, x, 3)
    high, wide = _axes(name, x.shape[-2:], kernel_size, dilation, padding, stride)
    shape = (*x.shape[:-3], x.shape[-3] * high.taps * wide.taps, high.outputs * wide.outputs)
    _check_size(name, shape)
    return step(patches.cut, new(shape, dtype), x, high, wide)


@operator(
    samples=lambda d: [call(d(1, 36, d.size // 16), (d.n // 4, d.n // 4), 3, padding=1)],
    aten="col2im",
)
def fold(
    input: Ref,
    output_size: int | Sequence[int],
    kernel_size: int | Sequence[int],
    dilation: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
) -> Ref:
    """Add columns ([N,] C * taps, windows) into images ([N,] C, *output_size).

    This is the adjoint of `im2col`: where windows overlap, their values are summed. Half types are
    summed in float32, where torch rounds after each term.
    """
    name, x = "fold", input
    dtype, sizes = _checked_dtype(name, x, 2), _pair(name, "output_size", output_size, 0)
    high, wide = _axes(name, sizes, kernel_size, dilation, padding, stride)
    taps, windows = high.taps * wide.taps, high.outputs * wide.outputs
    if x.shape[-2] % taps or x.shape[-1] != windows:
        raise ValueError(
            f"{name}: expected a multiple of {taps} rows and {windows} columns, got shape {x.shape}"
        )
    shape = (*x.shape[:-2], x.shape[-2] // taps, *sizes)
    _check_size(name, shape)
    sums = step(patches.add_up, new(shape, dt.compute_dtype(dtype)), x, high, wide)
    return contiguous(sums, dtype)
