"""A convolution with one tap, as the weights times the input's planes."""

import math
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.intmath import ceil_div
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.gemm.product import factors, multiply
from fastops._plan.refs import Ref, new

_SHORTEST_SIDE = 32


def is_a_product(out: Ref, weight: Ref, space: Sequence[Axis], groups: int) -> bool:
    """By the shapes alone, since the sums are then in another order."""
    is_unpadded = all(not x.padding and x.outputs == ceil_div(x.inputs, x.stride) for x in space)
    fits = groups == 1 and is_unpadded and all(x.taps == 1 for x in space)
    is_large = min(*weight.shape[:2], math.prod(out.shape[2:])) >= _SHORTEST_SIDE
    return fits and is_large and out.dtype in (dt.FLOAT32, dt.FLOAT64)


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
        try:
            return x.reshape(*x.shape[:2], -1)
        except ValueError:
            return contiguous(x, out.dtype).reshape(*x.shape[:2], -1)

    dense = out if out.flags.c_contiguous else new(out.shape, out.dtype)
    multiply(
        dense.reshape(*out.shape[:2], -1),
        weight.reshape(weight.shape[:2]),
        planes(input[(..., *(slice(None, None, x.stride) for x in space))]),
        None if bias is None else bias[:, None],
        factors("convolution", out.dtype, 1, int(bias is not None)),
        None if residual is None else planes(residual),
        activation,
    )
    if dense is not out:
        copy_into(out, dense)
