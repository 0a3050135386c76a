"""A model's convolution, whose weight was packed when it was loaded. Channels come last."""

from collections.abc import Sequence

from fastops._ops.define import Ref, planned
from fastops._ops.nn.convolution import Forward, Settings, described
from fastops._ops.nn.packed_steps import convolve_packed
from fastops._plan.refs import new
from fastops._plan.steps import Into, step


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
        convolve_packed(result, input, weight, bias, self.axes, residual, self.activation)
