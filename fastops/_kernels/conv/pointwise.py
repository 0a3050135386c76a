"""A convolution with one tap, as the weights times the input's planes.

Only models take this way. Its sums are in another order, which depends on the layout.
"""

from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.gemm.product import factors, multiply
from fastops._kernels.gemm.weights import active_weights
from fastops._plan.refs import Ref


def is_a_product(out: Ref, space: Sequence[Axis], groups: int) -> bool:
    is_unpadded = all(not x.padding and x.outputs == ceil_div(x.inputs, x.stride) for x in space)
    fits = groups == 1 and is_unpadded and all(x.taps == 1 for x in space)
    is_plain = out.dtype in (dt.FLOAT32, dt.FLOAT64) and out.flags.c_contiguous
    return fits and is_plain and active_weights() is not None


def multiply_planes(
    out: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    space: Sequence[Axis],
    residual: Ref | None,
    activation: Activation | None,
) -> None:
    def planes(x: Ref) -> Ref:
        return contiguous(x, out.dtype).reshape(*x.shape[:2], -1)

    multiply(
        out.reshape(*out.shape[:2], -1),
        weight.reshape(weight.shape[:2]),
        planes(input[(..., *(slice(None, None, x.stride) for x in space))]),
        None if bias is None else bias[:, None],
        factors("convolution", out.dtype, 1, int(bias is not None)),
        None if residual is None else planes(residual),
        activation,
    )
