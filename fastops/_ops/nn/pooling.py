"""Max, average and adaptive pools in one to three dimensions, and max pools' gradients."""

import functools
from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.index.checking import check_indices
from fastops._kernels.pooling.backward import route_gradients
from fastops._kernels.pooling.forward import Pooling, pool, suits_a_reduction
from fastops._kernels.pooling.summaries import Average, Largest, LargestAndWhere
from fastops._ops.define import Ref, operator
from fastops._ops.nn import pool_checks as checks
from fastops._ops.nn import window_samples as samples
from fastops._ops.reduce.extremes import amax
from fastops._ops.reduce.totals import mean
from fastops._ops.settings import check_flags
from fastops._plan.operands import as_int
from fastops._plan.refs import new
from fastops._plan.steps import Host, step

_AVERAGED = dt.FLOATING | {dt.INT64, dt.UINT64}


def _check_dtype(name: str, x: Ref, dtypes: dt.DTypes) -> None:
    if dt.canonical(name, x.dtype) not in dtypes:
        raise TypeError(f"{name}: {x.dtype} is not supported")


def _pooled(pooling: Pooling, x: Ref) -> Any:
    if pooling.is_global and x.dtype.kind not in "iu" and suits_a_reduction(pooling, x):
        reduce = mean if pooling.kind is Average else amax
        return reduce(x, tuple(range(-len(pooling.axes), 0)), True)
    results = pool(pooling, x)
    return results if pooling.kind is LargestAndWhere else results[0]


def _max_pool(
    name: str, rank: int, x: Ref, window: checks.Window, ceil_mode: Any, return_indices: Any
) -> Any:
    _check_dtype(name, x, dt.REAL)
    check_flags(name, ceil_mode=ceil_mode, return_indices=return_indices)
    kind = LargestAndWhere if return_indices else Largest
    return _pooled(checks.sliding(name, kind, rank, x.shape, window, ceil_mode), x)


def _avg_pool(
    name: str,
    rank: int,
    x: Ref,
    window: checks.Window,
    ceil_mode: Any,
    count_include_pad: Any,
    divisor: Any = None,
) -> Ref:
    _check_dtype(name, x, _AVERAGED)
    check_flags(name, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    if divisor is not None:
        divisor = as_int(name, "divisor_override", divisor)
        if not divisor or abs(divisor) >= 2**63 or (divisor < 0 and x.dtype.kind == "u"):
            raise ValueError(f"{name}: cannot divide {x.dtype} by divisor_override={divisor}")
    pooling = checks.sliding(
        name, Average, rank, x.shape, window, ceil_mode, count_include_pad, divisor or 0
    )
    return _pooled(pooling, x)


def _adaptive_avg_pool(name: str, rank: int, x: Ref, output_size: Any) -> Ref:
    _check_dtype(name, x, dt.FLOATING)
    sizes = checks.output_sizes(name, rank, output_size)
    return _pooled(checks.adaptive(name, Average, x.shape, sizes), x)


def _adaptive_max_pool(name: str, rank: int, x: Ref, output_size: Any, indices: Any) -> Any:
    _check_dtype(name, x, dt.FLOATING)
    sizes = checks.output_sizes(name, rank, output_size)
    check_flags(name, return_indices=indices)
    kind = LargestAndWhere if indices else Largest
    return _pooled(checks.adaptive(name, kind, x.shape, sizes), x)


def _max_pool_backward(name: str, rank: int, gradients: Ref, x: Ref, indices: Ref) -> Ref:
    for each in (gradients, x):
        _check_dtype(name, each, dt.FLOATING)
    dtype = dt.canonical(name, x.dtype)
    if dt.canonical(name, gradients.dtype) != dtype:
        raise TypeError(f"{name}: grad_output is {gradients.dtype}, but the input is {x.dtype}")
    if dt.canonical(name, indices.dtype) != dt.INT64:
        raise TypeError(f"{name}: indices must be int64, got {indices.dtype}")
    size = checks.backward_plane(name, rank, gradients.shape, x.shape, indices.shape)
    refusal = Host(functools.partial(check_indices, negative=False), name, indices, size)
    operands = contiguous(gradients, dtype), contiguous(indices, dt.INT64)
    sums = step(route_gradients, new(x.shape, dt.compute_dtype(dtype)), *operands, size, refusal)
    return contiguous(sums, dtype)


@operator(samples=lambda d: samples.max_pools(d, 1))
def max_pool1d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of an input of ([N,] C, L). See `max_pool2d`."""
    window = kernel_size, stride, padding, dilation
    return _max_pool("max_pool1d", 1, input, window, ceil_mode, return_indices)


@operator(samples=lambda d: samples.max_pools(d, 2), aten="max_pool2d_with_indices")
def max_pool2d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of an input of ([N,] C, H, W).

    `stride` defaults to `kernel_size`. A NaN beats every number, and padding never wins.
    `return_indices` adds each winner's position in its flattened plane: the first of equal values,
    or the last NaN. Channels-last memory gives channels-last results.

    >>> fo.max_pool2d(np.arange(16.0).reshape(1, 4, 4), kernel_size=2)
    array([[[ 5.,  7.],
            [13., 15.]]])
    """
    window = kernel_size, stride, padding, dilation
    return _max_pool("max_pool2d", 2, input, window, ceil_mode, return_indices)


@operator(samples=lambda d: samples.max_pools(d, 3), aten="max_pool3d_with_indices")
def max_pool3d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of an input of ([N,] C, D, H, W). See `max_pool2d`."""
    window = kernel_size, stride, padding, dilation
    return _max_pool("max_pool3d", 3, input, window, ceil_mode, return_indices)


@operator(samples=lambda d: samples.pools(d, 1), aten="avg_pool1d")
def avg_pool1d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Ref:
    """The mean of each window of an input of ([N,] C, L). See `avg_pool2d`."""
    window = kernel_size, stride, padding, 1
    return _avg_pool("avg_pool1d", 1, input, window, ceil_mode, count_include_pad)


@operator(samples=lambda d: samples.pools(d, 2), aten="avg_pool2d")
def avg_pool2d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Ref:
    """The mean of each window of an input of ([N,] C, H, W).

    `stride` defaults to `kernel_size`. Padding is zeros, which count towards the divisor if
    `count_include_pad`. `divisor_override` replaces every divisor. 64-bit integers round toward
    zero. Channels-last memory gives a channels-last result.
    """
    window = kernel_size, stride, padding, 1
    return _avg_pool("avg_pool2d", 2, input, window, ceil_mode, count_include_pad, divisor_override)


@operator(samples=lambda d: samples.pools(d, 3), aten="avg_pool3d")
def avg_pool3d(
    input: Ref,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Ref:
    """The mean of each window of an input of ([N,] C, D, H, W). See `avg_pool2d`.

    Unlike torch, this takes half types, and a kernel that fits only the padded input.
    """
    window = kernel_size, stride, padding, 1
    return _avg_pool("avg_pool3d", 3, input, window, ceil_mode, count_include_pad, divisor_override)


@operator(samples=lambda d: samples.adaptive_pools(d, 1), aten="adaptive_avg_pool1d")
def adaptive_avg_pool1d(input: Ref, output_size: int | Sequence[int | None]) -> Ref:
    """Average an input of ([N,] C, L) to `output_size`. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool("adaptive_avg_pool1d", 1, input, output_size)


@operator(samples=lambda d: samples.adaptive_pools(d, 2), aten="_adaptive_avg_pool2d")
def adaptive_avg_pool2d(input: Ref, output_size: int | Sequence[int | None]) -> Ref:
    """Average an input of ([N,] C, H, W) to `output_size`.

    Along an axis, output i covers floor(i * size / outputs) up to ceil((i + 1) * size / outputs).
    A size of None keeps the input's.
    """
    return _adaptive_avg_pool("adaptive_avg_pool2d", 2, input, output_size)


@operator(samples=lambda d: samples.adaptive_pools(d, 3), aten="_adaptive_avg_pool3d")
def adaptive_avg_pool3d(input: Ref, output_size: int | Sequence[int | None]) -> Ref:
    """Average an input of ([N,] C, D, H, W) to `output_size`. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool("adaptive_avg_pool3d", 3, input, output_size)


@operator(samples=lambda d: samples.adaptive_pools(d, 1), aten="adaptive_max_pool1d")
def adaptive_max_pool1d(
    input: Ref, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """`max_pool1d` over the windows of `adaptive_avg_pool1d`."""
    return _adaptive_max_pool("adaptive_max_pool1d", 1, input, output_size, return_indices)


@operator(samples=lambda d: samples.adaptive_pools(d, 2))
def adaptive_max_pool2d(
    input: Ref, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """`max_pool2d` over the windows of `adaptive_avg_pool2d`."""
    return _adaptive_max_pool("adaptive_max_pool2d", 2, input, output_size, return_indices)


@operator(samples=lambda d: samples.adaptive_pools(d, 3))
def adaptive_max_pool3d(
    input: Ref, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """`max_pool3d` over the windows of `adaptive_avg_pool3d`."""
    return _adaptive_max_pool("adaptive_max_pool3d", 3, input, output_size, return_indices)


@operator(samples=lambda d: samples.unpooling(d, 2), aten="adaptive_max_pool2d_backward")
def adaptive_max_pool2d_backward(grad_output: Ref, self: Ref, indices: Ref) -> Ref:
    """The gradient at `self`: zeros, with `grad_output` added at the pool's `indices`.

    It serves `max_pool2d` too. Unlike torch, it checks the indices, and half types round once.
    """
    return _max_pool_backward("adaptive_max_pool2d_backward", 2, grad_output, self, indices)


@operator(samples=lambda d: samples.unpooling(d, 3), aten="adaptive_max_pool3d_backward")
def adaptive_max_pool3d_backward(grad_output: Ref, self: Ref, indices: Ref) -> Ref:
    """The gradient at `self`: zeros, with `grad_output` added at the pool's `indices`.

    It serves `max_pool3d` too. Unlike torch, it checks the indices, and half types round once.
    """
    return _max_pool_backward("adaptive_max_pool3d_backward", 3, grad_output, self, indices)
