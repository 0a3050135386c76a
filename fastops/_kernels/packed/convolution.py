"""Packing a convolution's weights, and choosing its kernel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core.dtypes import DType
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.packed import depthwise, direct, panels, winograd
from fastops._kernels.packed.images import Arguments, Geometry
from fastops._kernels.packed.patches import (
    patches_of,
)
from fastops._kernels.packed.strips import Epilogue
from fastops._plan.refs import Ref
from fastops._plan.steps import Host


def _is_depthwise(shape: Sequence[int], groups: int) -> bool:
    filters, channels, *taps = shape
    return (filters, channels) == (groups, 1) and len(taps) < 3 and max(taps) <= depthwise.MAX_TAPS


def can_pack(dtype: DType, shape: Sequence[int], groups: int) -> bool:
    if not (3 <= len(shape) <= 5 and all(shape) and groups > 0 and shape[0] % groups == 0):
        return False
    return panels.can_pack(dtype, groups if _is_depthwise(shape, groups) else shape[0] // groups)


def pack(weight: Any, groups: int) -> Any:
    if _is_depthwise(weight.shape, groups):
        packed = panels.aligned_empty((math.prod(weight.shape[2:]), groups), weight.dtype)
        copy_into(packed, weight.reshape(groups, -1).T)
        return packed
    return panels.pack(np.moveaxis(weight.reshape(groups, -1, *weight.shape[1:]), 2, -1))


def convolve(
    out: Ref,
    input: Ref,
    weights: Ref,
    bias: Ref | None,
    space: Sequence[Axis],
    residual: Ref | None,
    activation: Activation | None,
    redo: Host | None,
) -> None:
    """Arrays are (batch, *space, channels), with any strides, except that `out` `is_a_matrix`.

    Winograd's method is used only with a `redo`, which is called if it meets what is not finite.
    """
    bias = None if bias is None else contiguous(bias, out.dtype)
    is_whole = weights.ndim == 4 and len(weights) == 1
    if weights.ndim == 2:
        depthwise.convolve(*_as_images(out, input, weights, bias, space, residual, activation))
    elif redo and is_whole and winograd.pays(space, input, out.shape[-1]):
        images = _as_images(out, input, weights, bias, space, residual, activation)
        winograd.convolve(*images, redo)
    else:
        direct.multiply(out, patches_of(input, space), weights, bias, residual, activation)


def _as_images(
    out: Ref,
    input: Ref,
    weights: Ref,
    bias: Ref | None,
    space: Sequence[Axis],
    residual: Any,
    activation: Activation | None,
) -> tuple[Geometry, Arguments, Epilogue]:
    input = panels.with_dense_rows(input)
    residual = None if residual is None else panels.with_dense_rows(residual)
    if len(space) == 1:
        out, input, space = out[:, None], input[:, None], [Axis(1, 1), *space]
        residual = None if residual is None else residual[:, None]
    zeros = np.zeros(max(input.shape[-1], out.shape[-1]), out.dtype)
    arguments = Arguments(input, weights, zeros if bias is None else bias, residual, out, zeros)
    geometry = Geometry.of(out, input, residual, space)
    return geometry, arguments, Epilogue(residual is not None, activation)
