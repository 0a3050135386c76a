"""Fractional max pooling, from Graham's paper of that name."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._kernels.pooling.fractional import pool
from fastops._kernels.random.samplers import UNIFORM
from fastops._ops.define import Ref, Tensor, operator, planned
from fastops._ops.random.drawing import draw, floating
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.sizes import is_listed, per_axis
from fastops._plan import refs
from fastops._plan.steps import step
from fastops._plan.strides import Shape


@planned("fractional_max_pool")
def _pooled(input: Ref, shifts: Ref, window: Shape, sizes: Shape, with_indices: bool) -> Any:
    shape = (*input.shape[: -len(sizes)], *sizes)
    values = refs.new(shape, dt.canonical("fractional_max_pool", input.dtype))
    results = values, refs.new(shape, dt.INT64) if with_indices else None
    step(pool, results, input, shifts, window)
    return results if with_indices else values


def _for_each_axis(name: str, label: str, values: tuple[Any, ...], dims: int) -> tuple[Any, ...]:
    if len(values) not in (1, dims) or not all(0 < x < math.inf for x in values):
        raise ValueError(f"{name}: {label} must be 1 or {dims} positive numbers, got {values}")
    return values * (dims // len(values))


def _output_sizes(name: str, lengths: Shape, size: Any, ratio: Any) -> Shape:
    if size is not None:
        size = per_axis(name, "output_size", size)
    elif ratio is None:
        raise ValueError(f"{name}: give either output_size or output_ratio")
    else:
        listed = ratio if is_listed(ratio) else [ratio]
        ratios = tuple(as_double(name, "output_ratio", x) for x in listed)
        ratios = _for_each_axis(name, "output_ratio", ratios, len(lengths))
        size = tuple(int(n * x) for n, x in zip(lengths, ratios, strict=True))
    return _for_each_axis(name, "output_size", size, len(lengths))


def _fractional(
    dims: int,
    input: Tensor,
    kernel_size: Any,
    size: Any,
    ratio: Any,
    return_indices: bool,
    shifts: Tensor | None,
    generator: Generator | None,
) -> Any:
    name = f"fractional_max_pool{dims}d"
    dtype = floating(name, input.dtype)
    check_flags(name, return_indices=return_indices)
    if input.ndim - dims not in (1, 2) or 0 in input.shape[-dims - 1 :]:
        raise ValueError(
            f"{name}: expected {dims + 1} non-empty dims after any batch, got shape {input.shape}"
        )
    lengths = input.shape[-dims:]
    window = _for_each_axis(name, "kernel_size", per_axis(name, "kernel_size", kernel_size), dims)
    sizes = _output_sizes(name, lengths, size, ratio)
    if any(m + k - 1 > n for m, k, n in zip(sizes, window, lengths, strict=True)):
        raise ValueError(f"{name}: {sizes} windows of size {window} do not fit in {lengths}")
    wanted = (*(1, *input.shape[:-dims])[-2:], dims)
    if shifts is None:
        shifts = draw(name, UNIFORM, wanted, dtype, generator, model=input)
    elif dt.canonical(name, shifts.dtype) != dtype:
        raise TypeError(f"{name}: _random_samples must be {dtype}, got {shifts.dtype}")
    elif shifts.shape[1:] != wanted[1:] or len(shifts) < wanted[0]:
        raise ValueError(f"{name}: _random_samples must have shape {wanted}, got {shifts.shape}")
    return _pooled(input, shifts, window, sizes, bool(return_indices))


def _images(d: Data, dims: int) -> list[Call]:
    image, ratio = d.image(dims), (0.7,) * dims
    return [call(image, 2, output_ratio=ratio), call(image, 3, 2, return_indices=True)]


@operator(is_random=True, samples=lambda d: _images(d, 2))
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    output_size: int | Sequence[int] | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
    *,
    generator: Generator | None = None,
) -> Any:
    """`max_pool2d` to a given size, over windows that lie a random whole step apart.

    `_random_samples`, of shape (N, C, 2) and from [0, 1), replaces the draw.
    """
    settings = kernel_size, output_size, output_ratio, return_indices
    return _fractional(2, input, *settings, _random_samples, generator)


@operator(is_random=True, samples=lambda d: _images(d, 3))
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    output_size: int | Sequence[int] | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
    *,
    generator: Generator | None = None,
) -> Any:
    """`fractional_max_pool2d` for volumes. `_random_samples` has shape (N, C, 3)."""
    settings = kernel_size, output_size, output_ratio, return_indices
    return _fractional(3, input, *settings, _random_samples, generator)
