"""Bilinear forms, and the grids of affine maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS
from fastops._kernels.copy.strided import contiguous, copied
from fastops._ops.define import Ref, kernel, operator
from fastops._ops.linalg.products import baddbmm, bmm, linear
from fastops._ops.nn.layer_checks import expect_shape, shared_dtype, widened
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.reshaping import reshaped
from fastops._ops.sizes import per_axis
from fastops._plan.refs import as_ref, check_size, new
from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes


def _bilinear_samples(d: Data) -> list[Call]:
    side = max(d.n // 16, 2)
    return [call(d(d.n, side), d(d.n, side), d(side, side, side), d(side))]


@operator(samples=_bilinear_samples, aten="bilinear")
def bilinear(input1: Ref, input2: Ref, weight: Ref, bias: Ref | None = None) -> Ref:
    """input1 @ weight[o] @ input2 + bias[o] for each o, on inputs of (..., I) and (..., J)."""
    name = "bilinear"
    dtype = shared_dtype(name, [input1, input2, weight, bias], dt.NUMERIC)
    if weight.ndim != 3:
        raise ValueError(f"{name}: weight must be 3-d, got shape {weight.shape}")
    (outputs, first, second), batch = weight.shape, input1.shape[:-1]
    expect_shape(name, "input1", input1, (*batch, first))
    expect_shape(name, "input2", input2, (*batch, second))
    expect_shape(name, "bias", bias, (outputs,))
    rows = math.prod(batch)
    left, right = reshaped(input1, (rows, first)), reshaped(input2, (rows, second))
    if first > second:  # summing over the longer side first leaves less to hold
        left, right, weight, first, second = right, left, weight.mT, second, first
    partial = linear(widened(right), reshaped(widened(weight), (outputs * first, second)))
    factors = partial.reshape(rows, outputs, first), widened(left)[..., None]
    result = bmm(*factors) if bias is None else baddbmm(widened(bias)[:, None], *factors)
    return contiguous(result, dtype).reshape(*batch, outputs)


@kernel("affine_grid", FLOATS)
def _moved(start: Lanes, slope: Lanes, position: Lanes) -> Lanes:
    return multiply_add(slope, position, start)


def _grid_samples(d: Data) -> list[Call]:
    shapes = {dims: d.image(dims, dims).shape for dims in (2, 3)}
    return [call(d(2, dims, dims + 1), shape, False) for dims, shape in shapes.items()]


@operator(samples=_grid_samples, aten="affine_grid_generator")
def affine_grid(theta: Ref, size: Sequence[int], align_corners: bool | None = None) -> Ref:
    """The grid for `grid_sample` that maps each pixel (x, y) to theta @ (x, y, 1).

    `theta` is (N, 2, 3) for a `size` of (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W). Coordinates
    run from -1 to 1 across the image, or with `align_corners`, between its outer pixels' centres.
    """
    name, aligned = "affine_grid", False if align_corners is None else align_corners
    dtype, size = shared_dtype(name, [theta]), per_axis(name, "size", size)
    check_flags(name, align_corners=aligned)
    if len(size) not in (4, 5) or min(size) < 1:
        raise ValueError(f"{name}: size must be 4 or 5 positive integers, got {size}")
    samples, _, *sides = size
    rank, wide = len(sides), dt.compute_dtype(dtype)
    expect_shape(name, "theta", theta, (samples, rank, rank + 1))
    check_size(shape := (samples, *sides, rank), wide.itemsize)

    # One axis is added at a time. After the first, a whole row of points is the inner loop.
    theta, row = contiguous(theta, wide), sides[-1] * rank
    points = theta[..., rank]
    for axis, side in enumerate(reversed(sides)):
        centres = np.arange(1 - side, side, 2) / max(side - int(aligned), 1)
        slope: Any = theta[:, None, :, axis]
        if axis:
            slope = copied(np.broadcast_to(slope, (samples, sides[-1], rank)))
            slope, points = slope.reshape(samples, 1, 1, row), points.reshape(samples, -1, row)
        positions = as_ref(centres.astype(wide).reshape(side, *[1] * (points.ndim - 1)))
        grown = new((samples, side, *points.shape[1:]), wide)
        points = _moved.run(points[:, None], slope, positions, out=grown)
    return contiguous(points, dtype).reshape(shape)
