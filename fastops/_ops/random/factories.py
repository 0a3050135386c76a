"""New arrays of uniform and normal draws, and permutations."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.random.filling import shuffle
from fastops._kernels.random.samplers import (
    NARROW_INTEGER,
    NORMAL,
    PLACE,
    UNIFORM,
    WIDE_INTEGER,
    digits_of,
)
from fastops._ops.define import Out, Tensor, operator
from fastops._ops.random.drawing import draw, floating, written_to
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape import samples
from fastops._ops.shape.factories import check_options, chosen_dtype, chosen_order
from fastops._ops.sizes import integers, is_listed, unpacked
from fastops._plan.operands import as_int
from fastops._plan.strides import Shape

_NARROW_SPAN = 2**26  # up to here, a 32-bit word is seldom drawn again


def _uniform(name: str, shape: Shape, dtype: DType, generator: Any, **where: Any) -> Tensor:
    return draw(name, UNIFORM, shape, floating(name, dtype, dt.INEXACT), generator, **where)


def gaussian(
    name: str,
    shape: Shape,
    dtype: DType,
    generator: Generator | None,
    mean: float = 0.0,
    std: float = 1.0,
    **where: Any,
) -> Tensor:
    """The parts of a complex draw have half the variance each. `where` is for `draw`."""
    dtype = floating(name, dtype, dt.INEXACT)
    std = std * math.sqrt(0.5) if dtype in dt.COMPLEX else std
    return draw(name, NORMAL, shape, dtype, generator, mean, std, **where)


def _check_holds(name: str, dtype: DType, low: int, high: int) -> None:
    """Refuse a dtype that would round or wrap some integer from `low` to `high`."""
    if dtype in dt.COMPLEX:
        raise TypeError(f"{name}: not defined for {dtype}")
    if dtype in dt.FLOATING:
        least, most = -(2 ** digits_of(dtype)), 2 ** digits_of(dtype)
    else:
        least, most = (0, 1) if dtype == dt.BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if low < least or high > most:
        raise ValueError(f"{name}: {dtype} cannot hold every integer from {low} to {high}")


def _whole(
    name: str, shape: Shape, dtype: DType, generator: Any, low: Any, high: Any, **where: Any
) -> Tensor:
    """A lone bound is the upper one."""
    low, high = (None, low) if high is None else (low, high)
    low, high = as_int(name, "low", 0 if low is None else low), as_int(name, "high", high)
    if low >= high:
        raise ValueError(f"{name}: low must be less than high, got {low} and {high}")
    _check_holds(name, dtype, low, high - 1)
    span = high - low
    if span == 2**64:
        raise ValueError(f"{name}: high - low must be less than 2**64")
    sampler, words = (NARROW_INTEGER, 2**32) if span <= _NARROW_SPAN else (WIDE_INTEGER, 2**64)
    return draw(name, sampler, shape, dtype, generator, low, span, words % span, **where)


def _like(name: str, input: Tensor, memory_format: Any, out: Out) -> dict[str, Any]:
    order = chosen_order(name, memory_format, input.ndim, input)
    return {"model": input, "order": order, "out": out}


def _shapes(d: Data) -> list[Call]:
    return [call(d.shape, dtype=d.dtype)]


@operator(is_random=True, aten="rand rand.generator rand.out rand.generator_out", samples=_shapes)
def rand(
    *size: int | Sequence[int],
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """Uniform draws from [0, 1), in the default dtype unless told: `rand(2, 3)`."""
    check_options("rand", layout, device, requires_grad)
    shape, dtype = integers("rand", "size", unpacked(size)), chosen_dtype("rand", dtype, out)
    return _uniform("rand", shape, dtype, generator, out=out)


@operator(
    is_random=True, aten="randn randn.generator randn.out randn.generator_out", samples=_shapes
)
def randn(
    *size: int | Sequence[int],
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """Normal draws with mean 0 and variance 1, in the default dtype unless told.

    >>> x = fo.randn(2, 3, generator=np.random.default_rng(0))
    >>> x.shape, x.dtype
    ((2, 3), dtype('float32'))
    """
    check_options("randn", layout, device, requires_grad)
    shape, dtype = integers("randn", "size", unpacked(size)), chosen_dtype("randn", dtype, out)
    return gaussian("randn", shape, dtype, generator, out=out)


@operator(
    is_random=True,
    aten="randint randint.generator randint.low randint.low_generator randint.out "
    "randint.generator_out randint.low_out randint.low_generator_out",
    samples=lambda d: [call(0, 2, d.shape, dtype=d.dtype), call(100, d.shape)],
)
def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """Integers from [low, high), in int64 unless told. `randint(high, size)` starts at 0."""
    name = "randint"
    check_options(name, layout, device, requires_grad)
    high, lengths = (None, high) if size is None else (high, size)
    if not is_listed(lengths):
        raise TypeError(f"{name}: size must be a sequence of integers, got {lengths!r}")
    shape, dtype = integers(name, "size", lengths), chosen_dtype(name, dtype, out, dt.INT64)
    return _whole(name, shape, dtype, generator, low, high, out=out)


@operator(is_random=True, aten="rand_like rand_like.generator", samples=samples.matrix)
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """`rand` with the input's shape, and unless told its dtype and memory order."""
    name = "rand_like"
    check_options(name, layout, device, requires_grad)
    dtype = chosen_dtype(name, dtype, None, input.dtype)
    return _uniform(name, input.shape, dtype, generator, **_like(name, input, memory_format, out))


@operator(is_random=True, aten="randn_like randn_like.generator", samples=samples.matrix)
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """`randn` with the input's shape, and unless told its dtype and memory order."""
    name = "randn_like"
    check_options(name, layout, device, requires_grad)
    dtype = chosen_dtype(name, dtype, None, input.dtype)
    return gaussian(name, input.shape, dtype, generator, **_like(name, input, memory_format, out))


@operator(
    is_random=True,
    aten="randint_like randint_like.generator randint_like.low_dtype "
    "randint_like.low_generator_dtype randint_like.Tensor",
    samples=lambda d: [call(d.x, 2), call(d.x, 1, 2)],
)
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """`randint` with the input's shape, and unless told its dtype and memory order."""
    name = "randint_like"
    check_options(name, layout, device, requires_grad)
    dtype = chosen_dtype(name, dtype, None, input.dtype)
    where = _like(name, input, memory_format, out)
    return _whole(name, input.shape, dtype, generator, low, high, **where)


@operator(
    is_random=True,
    aten="randperm randperm.generator randperm.out randperm.generator_out",
    samples=lambda d: [call(d.size)],
)
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """The integers from 0 to n - 1 in a random order, in int64 or in any real `dtype`."""
    name = "randperm"
    check_options(name, layout, device, requires_grad)
    n, dtype = as_int(name, "n", n), chosen_dtype(name, dtype, out, dt.INT64)
    if dtype == dt.BOOL:
        raise TypeError(f"{name}: not defined for bool")
    _check_holds(name, dtype, 0, n - 1)
    shuffle(places := draw(name, PLACE, (n,), dt.INT64, generator, model=out))
    return written_to(name, contiguous(places, dtype), out)
