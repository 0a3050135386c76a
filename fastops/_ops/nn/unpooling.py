"""Putting a max pool's values back where they came from."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.index.checking import check_indices
from fastops._kernels.pooling.backward import route_gradients
from fastops._ops.define import Ref, operator
from fastops._ops.nn import window_samples as samples
from fastops._ops.nn.layer_checks import expect_shape, shared_dtype
from fastops._ops.samples import Call, Data, call
from fastops._ops.sizes import per_axis
from fastops._plan.refs import new
from fastops._plan.steps import Host, step


def _setting(name: str, label: str, value: Any, rank: int, least: int) -> tuple[int, ...]:
    values = per_axis(name, label, value)
    if len(values) not in (1, rank) or min(values) < least:
        raise ValueError(
            f"{name}: {label} must be 1 or {rank} integers from {least} up, got {value}"
        )
    return values * (rank // len(values))


def _plane(name: str, pooled: Sequence[int], window: Sequence[Any], wanted: Any) -> Sequence[int]:
    """The shape that was pooled."""
    (kernel_size, stride, padding), rank = window, len(pooled)
    kernel = _setting(name, "kernel_size", kernel_size, rank, 1)
    strides = kernel if stride is None else _setting(name, "stride", stride, rank, 1)
    axes = zip(pooled, kernel, strides, _setting(name, "padding", padding, rank, 0), strict=True)
    usual = tuple((n - 1) * by + taps - 2 * pad for n, taps, by, pad in axes)
    if wanted is None:
        return usual
    sizes = per_axis(name, "output_size", wanted)
    sizes = sizes[2:] if len(sizes) == rank + 2 else sizes
    if len(sizes) != rank or any(abs(sizes[k] - usual[k]) >= strides[k] for k in range(rank)):
        raise ValueError(f"{name}: output_size {wanted} must be within a stride of {usual}")
    return sizes


def _unpool(name: str, rank: int, x: Ref, indices: Ref, window: Sequence[Any], size: Any) -> Ref:
    dtype = shared_dtype(name, [x])
    if dt.canonical(name, indices.dtype) != dt.INT64:
        raise TypeError(f"{name}: indices must be int64, got {indices.dtype}")
    if x.ndim - rank not in (1, 2) or 0 in x.shape[1:]:
        raise ValueError(
            f"{name}: expected {rank + 1} or {rank + 2} dims, of which only the first may be "
            f"empty, got shape {x.shape}"
        )
    expect_shape(name, "indices", indices, x.shape)
    plane = _plane(name, x.shape[-rank:], window, size)
    result, area = new((*x.shape[:-rank], *plane), dt.compute_dtype(dtype)), math.prod(plane)
    refusal = Host(functools.partial(check_indices, negative=False), name, indices, area)
    operands = contiguous(x, dtype), contiguous(indices, dt.INT64)
    return contiguous(step(route_gradients, result, *operands, area, refusal, False), dtype)


def _samples(d: Data, dims: int) -> list[Call]:
    return [call(values, indices, 2) for (values, _, indices), _ in samples.unpooling(d, dims)]


@operator(samples=lambda d: _samples(d, 1))
def max_unpool1d(
    input: Ref,
    indices: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    output_size: Sequence[int] | None = None,
) -> Ref:
    """Undo `max_pool1d` on an input of ([N,] C, L). See `max_unpool2d`."""
    return _unpool("max_unpool1d", 1, input, indices, (kernel_size, stride, padding), output_size)


@operator(samples=lambda d: _samples(d, 2), aten="max_unpool2d")
def max_unpool2d(
    input: Ref,
    indices: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    output_size: Sequence[int] | None = None,
) -> Ref:
    """Zeros, with each element of an input of ([N,] C, H, W) at its index in its flattened plane.

    Of equal indices the last wins. `output_size` picks among the sizes that pool to the input's.
    """
    return _unpool("max_unpool2d", 2, input, indices, (kernel_size, stride, padding), output_size)


@operator(samples=lambda d: _samples(d, 3), aten="max_unpool3d")
def max_unpool3d(
    input: Ref,
    indices: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    output_size: Sequence[int] | None = None,
) -> Ref:
    """Undo `max_pool3d` on an input of ([N,] C, D, H, W). See `max_unpool2d`."""
    return _unpool("max_unpool3d", 3, input, indices, (kernel_size, stride, padding), output_size)
