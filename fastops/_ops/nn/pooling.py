"""Max, average and adaptive pools in one to three dimensions, and max pools' gradients."""

from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._kernels.common.delivery import deliver
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.index.checking import check_indices
from fastops._kernels.pooling.backward import route_gradients
from fastops._kernels.pooling.forward import Pooling, pool, suits_a_reduction
from fastops._kernels.pooling.summaries import Average, Largest, LargestAndWhere
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.nn import pool_checks as checks
from fastops._ops.pointwise.casting import converter
from fastops._ops.reduce.extremes import amax
from fastops._ops.reduce.totals import mean
from fastops._ops.settings import check_flags
from fastops._plan import grid
from fastops._plan.operands import as_array, as_int, like_inputs

_AVERAGED = dt.FLOATING | {dt.INT64, dt.UINT64}


def _input(name: str, input: Any, dtypes: dt.DTypes) -> Tensor:
    x = as_array(name, input)
    if x.dtype not in dtypes and dt.canonical(name, x.dtype) not in dtypes:
        raise TypeError(f"{name}: {x.dtype} is not supported")
    return x


def _run(name: str, pooling: Pooling, x: Tensor, input: Any, out: Out = None) -> Any:
    if pooling.is_global and x.dtype.kind not in "iu" and suits_a_reduction(pooling, x):
        reduce = mean if pooling.kind is Average else amax
        return deliver(name, reduce(x, tuple(range(-len(pooling.axes), 0)), True), out, (input,))
    results = pool(pooling, x)
    if pooling.kind is LargestAndWhere:
        return tuple([like_inputs(result, (input,)) for result in results])
    return deliver(name, results[0], out, (input,))


def _max_pool(
    name: str,
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    return_indices: Any,
) -> Any:
    x = _input(name, input, dt.REAL)
    if type(ceil_mode) is not bool or type(return_indices) is not bool:
        check_flags(name, ceil_mode=ceil_mode, return_indices=return_indices)
    window = checks.window(name, kernel_size, stride, padding, dilation)
    kind = LargestAndWhere if return_indices else Largest
    return _run(name, checks.sliding(name, kind, rank, x.shape, window, ceil_mode), x, input)


def _avg_pool(
    name: str,
    rank: int,
    input: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: Any,
    count_include_pad: Any,
    divisor: Any = None,
    out: Out = None,
) -> Tensor:
    x = _input(name, input, _AVERAGED)
    if type(ceil_mode) is not bool or type(count_include_pad) is not bool:
        check_flags(name, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    if divisor is not None:
        divisor = as_int(name, "divisor_override", divisor)
        if not divisor or abs(divisor) >= 2**63 or (divisor < 0 and x.dtype.kind == "u"):
            raise ValueError(f"{name}: cannot divide {x.dtype} by divisor_override={divisor}")
    window = checks.window(name, kernel_size, stride, padding, 1)
    pooling = checks.sliding(
        name, Average, rank, x.shape, window, ceil_mode, count_include_pad, divisor or 0
    )
    return _run(name, pooling, x, input, out)


def _adaptive_avg_pool(name: str, rank: int, input: Any, output_size: Any) -> Tensor:
    x, sizes = _input(name, input, dt.FLOATING), checks.output_sizes(name, rank, output_size)
    return _run(name, checks.adaptive(name, Average, x.shape, sizes), x, input)


def _adaptive_max_pool(name: str, rank: int, input: Any, output_size: Any, indices: Any) -> Any:
    x, sizes = _input(name, input, dt.FLOATING), checks.output_sizes(name, rank, output_size)
    check_flags(name, return_indices=indices)
    kind = LargestAndWhere if indices else Largest
    return _run(name, checks.adaptive(name, kind, x.shape, sizes), x, input)


def _max_pool_backward(name: str, rank: int, inputs: tuple[Any, Any, Any], out: Out) -> Tensor:
    gradients, x = (_input(name, each, dt.FLOATING) for each in inputs[:2])
    indices, dtype = as_array(name, inputs[2]), dt.canonical(name, x.dtype)
    if dt.canonical(name, gradients.dtype) != dtype:
        raise TypeError(f"{name}: grad_output is {gradients.dtype}, but the input is {x.dtype}")
    if dt.canonical(name, indices.dtype) != dt.INT64:
        raise TypeError(f"{name}: indices must be int64, got {indices.dtype}")
    size = checks.backward_plane(name, rank, gradients.shape, x.shape, indices.shape)
    sums = grid.empty(x.shape, dt.compute_dtype(dtype))
    if not route_gradients(sums, contiguous(gradients, dtype), contiguous(indices, dt.INT64), size):
        check_indices(name, indices, size, negative=False)
    result = sums if sums.dtype == dtype else converter(name, dtype).run(sums)
    return deliver(name, result, out, inputs)


@operator()
def max_pool1d(
    input: ArrayLike,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of an input of ([N,] C, L). See `max_pool2d`."""
    return _max_pool(
        "max_pool1d", 1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@operator()
def max_pool2d(
    input: ArrayLike,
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
    """
    return _max_pool(
        "max_pool2d", 2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@operator()
def max_pool3d(
    input: ArrayLike,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each window of an input of ([N,] C, D, H, W). See `max_pool2d`."""
    return _max_pool(
        "max_pool3d", 3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices
    )


@operator()
def avg_pool1d(
    input: ArrayLike,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of an input of ([N,] C, L). See `avg_pool2d`."""
    return _avg_pool(
        "avg_pool1d", 1, input, kernel_size, stride, padding, ceil_mode, count_include_pad
    )


@operator()
def avg_pool2d(
    input: ArrayLike,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The mean of each window of an input of ([N,] C, H, W).

    `stride` defaults to `kernel_size`. Padding is zeros, which count towards the divisor if
    `count_include_pad`. `divisor_override` replaces every divisor. 64-bit integers round toward
    zero. Channels-last memory gives a channels-last result.
    """
    return _avg_pool(
        "avg_pool2d",
        2,
        input,
        kernel_size,
        stride,
        padding,
        ceil_mode,
        count_include_pad,
        divisor_override,
        out,
    )


@operator()
def avg_pool3d(
    input: ArrayLike,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The mean of each window of an input of ([N,] C, D, H, W). See `avg_pool2d`.

    Unlike torch, this takes half types, and a kernel that fits only the padded input.
    """
    return _avg_pool(
        "avg_pool3d",
        3,
        input,
        kernel_size,
        stride,
        padding,
        ceil_mode,
        count_include_pad,
        divisor_override,
        out,
    )


@operator()
def adaptive_avg_pool1d(input: ArrayLike, output_size: int | Sequence[int | None]) -> Tensor:
    """Average an input of ([N,] C, L) to `output_size`. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool("adaptive_avg_pool1d", 1, input, output_size)


@operator()
def adaptive_avg_pool2d(input: ArrayLike, output_size: int | Sequence[int | None]) -> Tensor:
    """Average an input of ([N,] C, H, W) to `output_size`.

    Along an axis, output i covers floor(i * size / outputs) up to ceil((i + 1) * size / outputs).
    A size of None keeps the input's.
    """
    return _adaptive_avg_pool("adaptive_avg_pool2d", 2, input, output_size)


@operator()
def adaptive_avg_pool3d(input: ArrayLike, output_size: int | Sequence[int | None]) -> Tensor:
    """Average an input of ([N,] C, D, H, W) to `output_size`. See `adaptive_avg_pool2d`."""
    return _adaptive_avg_pool("adaptive_avg_pool3d", 3, input, output_size)


@operator()
def adaptive_max_pool2d(
    input: ArrayLike, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """`max_pool2d` over the windows of `adaptive_avg_pool2d`."""
    return _adaptive_max_pool("adaptive_max_pool2d", 2, input, output_size, return_indices)


@operator()
def adaptive_max_pool3d(
    input: ArrayLike, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """`max_pool3d` over the windows of `adaptive_avg_pool3d`."""
    return _adaptive_max_pool("adaptive_max_pool3d", 3, input, output_size, return_indices)


@operator(aten="adaptive_max_pool2d_backward")
def adaptive_max_pool2d_backward(
    grad_output: ArrayLike, self: ArrayLike, indices: ArrayLike, *, out: Out = None
) -> Tensor:
    """The gradient at `self`: zeros, with `grad_output` added at the pool's `indices`.

    It serves `max_pool2d` too. Unlike torch, it checks the indices, and half types round once.
    """
    return _max_pool_backward("adaptive_max_pool2d_backward", 2, (grad_output, self, indices), out)


@operator(aten="adaptive_max_pool3d_backward")
def adaptive_max_pool3d_backward(
    grad_output: ArrayLike, self: ArrayLike, indices: ArrayLike, *, out: Out = None
) -> Tensor:
    """The gradient at `self`: zeros, with `grad_output` added at the pool's `indices`.

    It serves `max_pool3d` too. Unlike torch, it checks the indices, and half types round once.
    """
    return _max_pool_backward("adaptive_max_pool3d_backward", 3, (grad_output, self, indices), out)
