"""Planning a convolution on the kernels for packed weights, whatever its operands' layouts."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.packed import convolution as packed
from fastops._kernels.packed import winograd
from fastops._kernels.packed.panels import is_a_matrix
from fastops._ops.define import Ref, planned
from fastops._plan.refs import new
from fastops._plan.steps import Host

_MOST_BYTES = 16 << 20  # of packed weights, and of the images that are transposed at one go


def convolve_packed(
    result: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    axes: tuple[Axis, ...],
    residual: Ref | None,
    activation: Activation | None,
) -> None:
    def channels_last(x: Any) -> Any:
        return np.moveaxis(x if x.ndim > len(axes) + 1 else x[None], 1, -1)

    residual = None if residual is None else channels_last(residual)
    result, input = channels_last(result), channels_last(input)
    out = result if is_a_matrix(result) else new(result.shape, result.dtype)
    operands = out, input, weight, bias, axes, residual, activation
    packed.convolve(*operands, Host(_without_winograd, *operands, raises=False))
    if out is not result:
        copy_into(result, out)


@planned("convolution", writes="result")
def _without_winograd(
    result: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    axes: tuple[Axis, ...],
    residual: Ref | None,
    activation: Activation | None,
) -> Ref:
    packed.convolve(result, input, weight, bias, axes, residual, activation, None)
    return result


def _images_at_once(result: Ref, input: Ref) -> int:
    return _MOST_BYTES // (result[0].nbytes + input[0].nbytes)


def winograd_pays(result: Ref, input: Ref, weight: Ref, axes: tuple[Axis, ...]) -> bool:
    """For a batch in one group, even if the call must pack the weight and transpose the images."""
    fits = result.dtype == dt.FLOAT32 and packed.can_pack(result.dtype, weight.shape, 1)
    images = min(len(input), _images_at_once(result, input))
    if not (fits and images and weight.nbytes <= _MOST_BYTES):
        return False
    pixels = input[:images].transpose(0, *range(2, input.ndim), 1)
    return winograd.pays(axes, pixels, len(weight), with_copies=True)


def convolve_by_winograd(
    result: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    axes: tuple[Axis, ...],
    residual: Ref | None,
    activation: Activation | None,
) -> None:
    panels, count = packed.pack(weight, 1), _images_at_once(result, input)
    for first in range(0, len(input), count):
        part = slice(first, first + count)
        own = None if residual is None else residual[part]
        convolve_packed(result[part], input[part], panels, bias, axes, own, activation)
