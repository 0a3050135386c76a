"""A model's convolution, whose weight was packed when it was loaded. Channels come last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._kernels.copy.strided import copy_into
from fastops._kernels.packed.convolution import convolve
from fastops._kernels.packed.panels import is_a_matrix
from fastops._ops.define import Ref, planned
from fastops._ops.nn.convolution import Forward, Settings, described
from fastops._plan.refs import new
from fastops._plan.steps import Host, Into, step


@planned("convolution")
def packed_convolution(
    input: Ref,
    packed: Ref,
    shape: Sequence[int],
    pad: Sequence[int] = (),
    bias: Ref | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Ref:
    """`padded_convolution`, for a weight that had this shape before it was packed."""
    rank, settings = len(shape) - 2, Settings(stride, padding, dilation, groups, pad=pad)
    weight = packed.restrided(shape, [0] * len(shape))
    plain, axes, groups = described("convolution", rank, (input, weight, bias), settings)
    order = [*range(plain.ndim)]
    order.append(order.pop(-1 - rank))
    result, plan = new(plain.shape, plain.dtype, order), _Packed(axes, groups)
    return step(plan, result, input, packed, bias, None, into=Into.ANY_STRIDES)


class _Packed(Forward):
    def __call__(
        self, result: Ref, input: Ref, weight: Ref, bias: Ref | None, residual: Ref | None
    ) -> None:
        def channels_last(x: Any) -> Any:
            return np.moveaxis(x if x.ndim > len(self.axes) + 1 else x[None], 1, -1)

        residual = None if residual is None else channels_last(residual)
        result, input = channels_last(result), channels_last(input)
        out = result if is_a_matrix(result) else new(result.shape, result.dtype)
        redo = Host(_without_winograd, out, input, weight, bias, residual, self, raises=False)
        convolve(out, input, weight, bias, self.axes, residual, self.activation, redo)
        if out is not result:
            copy_into(result, out)


@planned("convolution", writes="result")
def _without_winograd(
    result: Ref, input: Ref, weight: Ref, bias: Ref | None, residual: Ref | None, step: _Packed
) -> Ref:
    convolve(result, input, weight, bias, step.axes, residual, step.activation, None)
    return result
