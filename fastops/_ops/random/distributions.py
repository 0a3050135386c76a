"""Draws from distributions whose parameters are arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS, FLOATS_AND_COMPLEX, REAL_TO_FLOAT
from fastops._kernels.map.pointwise import Search
from fastops._kernels.random.counts import BINOMIAL, POISSON
from fastops._kernels.random.samplers import COIN, GUMBEL, UNIFORM
from fastops._ops.define import Out, Ref, Tensor, kernel, operator
from fastops._ops.index.searching import searchsorted
from fastops._ops.pointwise.arithmetic import mul
from fastops._ops.pointwise.comparison import lt
from fastops._ops.pointwise.division import div
from fastops._ops.random.drawing import (
    draw,
    floating,
    noise_for,
    probability,
    refuse,
    written_to,
)
from fastops._ops.random.factories import gaussian
from fastops._ops.reduce.extremes import amax
from fastops._ops.reduce.scans import cumsum
from fastops._ops.reduce.sorting import topk
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.factories import check_options, chosen_dtype
from fastops._ops.sizes import integers
from fastops._plan.operands import as_int, broadcast, check_out, require_index_out
from fastops._plan.strides import order_of
from fastops._simd.lang.complex import Number
from fastops._simd.lang.lanes import Lanes
from fastops._simd.math.logarithm import log

_bad_std = Search("normal", lambda x: ~(x >= 0), REAL_TO_FLOAT)
_bad_rate = Search("poisson", lambda x: ~(x >= 0), FLOATS)
_bad_chance = Search("bernoulli", lambda x: ~((x >= 0) & (x <= 1)), FLOATS)
_bad_weight = Search("multinomial", lambda x: ~((x >= 0) & (x < np.inf)), FLOATS)
_bad_peak = Search("multinomial", lambda x: x == 0, FLOATS)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | Ref)


def _deviation(name: str, std: Any) -> float:
    if not (std := as_double(name, "std", std)) >= 0:
        raise ValueError(f"{name}: std must be at least 0, got {std}")
    return std


@kernel("normal", FLOATS_AND_COMPLEX)
def _spread(noise: Number, mean: Number, std: Number) -> Number:
    return noise * std + mean


def _normals(d: Data) -> list[Call]:
    return [call(d.x, d.y), call(d.x, 2.0), call(1.0, d.y), call(1.0, 2.0, d.shape)]


@operator(
    is_random=True,
    domain=(0, 4),
    aten="normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor normal.float_float "
    "normal.Tensor_float_out normal.float_Tensor_out normal.Tensor_Tensor_out "
    "normal.float_float_out",
    samples=_normals,
)
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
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
    """Normal draws. `mean` and `std` broadcast, or they are two numbers and `size` is the shape."""
    name = "normal"
    check_options(name, layout, device, requires_grad)
    if size is not None:
        moments = as_double(name, "mean", mean), _deviation(name, std)
        shape, dtype = integers(name, "size", size), chosen_dtype(name, dtype, out)
        return gaussian(name, shape, dtype, generator, *moments, out=out)
    arrays: list[Any] = [x for x in (mean, std) if _is_array(x)]
    if not arrays or dtype is not None:
        raise TypeError(f"{name}: size is required with a dtype, or if mean and std are numbers")
    shape = broadcast(name, [x.shape for x in arrays])
    dtype = floating(name, arrays[0].dtype, dt.INEXACT)
    if _is_array(std):
        refuse(_bad_std, std, "every std must be at least 0")
    else:
        _deviation(name, std)
    if out is None:
        out = new_result(name, arrays, shape, dtype)
    noise = gaussian(name, shape, dt.compute_dtype(dtype), generator, model=out)
    return _spread.run(noise, mean, std, out=out)


@operator(is_random=True, writes="input", aten="normal_", samples=samples.matrix)
def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill `input` with normal draws."""
    moments = as_double("normal_", "mean", mean), _deviation("normal_", std)
    return gaussian("normal_", input.shape, input.dtype, generator, *moments, out=input)


def _coins(name: str, input: Tensor, p: Any, generator: Generator | None, out: Out) -> Tensor:
    """Zeros and ones with the input's shape and dtype."""
    if (dtype := dt.canonical(name, input.dtype)) in dt.COMPLEX:
        raise TypeError(f"{name}: not defined for {dtype}")
    if not _is_array(p):
        where: Any = {"model": input, "order": order_of(input), "out": out}
        return draw(name, COIN, input.shape, dtype, generator, probability(name, p), **where)
    if broadcast(name, [input.shape, p.shape]) != input.shape:
        raise ValueError(f"{name}: p of shape {p.shape} does not broadcast to {input.shape}")
    computed = dt.compute_dtype(floating(name, p.dtype))
    if out is not None:
        check_out(name, out, input.shape, dtype)
    refuse(_bad_chance, p, "every probability must be between 0 and 1")
    noise = draw(name, UNIFORM, input.shape, computed, generator, model=input)
    if out is None:
        out = new_result(name, [noise], input.shape, dtype, order_of(input))
    return lt(noise, p, out=out)


@operator(
    is_random=True,
    domain=(0, 1),
    aten="bernoulli bernoulli.out bernoulli.p",
    samples=lambda d: [call(d.x), call(d.x, 0.25)],
)
def bernoulli(
    input: Tensor,
    p: Tensor | float | None = None,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """1 with the probability in each element of `input`, or with `p` if given; else 0."""
    return _coins("bernoulli", input, input if p is None else p, generator, out)


@operator(
    is_random=True,
    writes="input",
    domain=(0, 1),
    aten="bernoulli_.float bernoulli_.Tensor",
    samples=lambda d: [call(d.x, 0.25), call(d.x, d.y)],
)
def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill `input` with 1 with probability `p`, which broadcasts, and else with 0."""
    return _coins("bernoulli_", input, p, generator, input)


@operator(is_random=True, domain=(0, 30), aten="poisson poisson.out", samples=samples.matrix)
def poisson(input: Tensor, generator: Generator | None = None, *, out: Out = None) -> Tensor:
    """A Poisson draw for each rate in `input`, in its dtype."""
    dtype = floating("poisson", input.dtype)
    refuse(_bad_rate, input, "every rate must be at least 0")
    return draw("poisson", POISSON, input.shape, dtype, generator, operands=[input], out=out)


@operator(
    is_random=True,
    domain=(0, 1),
    aten="binomial binomial.out",
    samples=lambda d: [call(d.indices(*d.shape, below=100).astype(d.dtype), d.x)],
)
def binomial(
    count: Tensor, prob: Tensor, generator: Generator | None = None, *, out: Out = None
) -> Tensor:
    """The successes in `count` trials that each have probability `prob`. The two broadcast."""
    name = "binomial"
    dtype, other = floating(name, count.dtype), floating(name, prob.dtype)
    if dtype != other:
        raise TypeError(f"{name}: expected arrays of one dtype, got {dtype} and {other}")
    shape = broadcast(name, [count.shape, prob.shape])
    return draw(name, BINOMIAL, shape, dtype, generator, operands=[count, prob], out=out)


@kernel("multinomial", FLOATS)
def _score(weight: Lanes, gumbel: Lanes) -> Lanes:
    return log(weight) + gumbel


def _weights(d: Data) -> list[Call]:
    return [call(d.x, 1), call(d.x, 4), call(d.row, d.size, True)]


@operator(is_random=True, domain=(1, 4), aten="multinomial multinomial.out", samples=_weights)
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """Indices into a vector of weights, or into each row of a matrix, in proportion to them.

    Without `replacement`, an index of weight 0 comes only once a row has no others left.
    """
    name = "multinomial"
    dtype, count = floating(name, input.dtype), as_int(name, "num_samples", num_samples)
    check_flags(name, replacement=replacement)
    require_index_out(name, out)
    if input.ndim not in (1, 2) or not input.shape[-1]:
        raise ValueError(f"{name}: expected a vector or rows of weights, got shape {input.shape}")
    if count < 1 or (count > input.shape[-1] and not replacement):
        manner = "with" if replacement else "without"
        raise ValueError(f"{name}: cannot draw {count} of {input.shape[-1]} {manner} replacement")
    refuse(_bad_weight, input, "every weight must be finite and at least 0")
    refuse(_bad_peak, peaks := amax(input, -1, True), "each row needs a weight above 0")
    if count > 1 and not replacement:
        # The order of log(weight) + Gumbel noise is that of drawing one after another.
        scores = _score.run(input, noise_for(name, GUMBEL, input, generator))
        return written_to(name, topk(scores, count).indices, out)
    # Only float64 weights can sum to more, or less, than float64 holds in full.
    totals = cumsum(div(input, peaks) if dtype == dt.FLOAT64 else input, -1, dtype=dt.FLOAT64)
    shares = draw(name, UNIFORM, (*input.shape[:-1], count), dt.FLOAT64, generator, model=input)
    return written_to(name, searchsorted(totals, mul(shares, totals[..., -1:]), right=True), out)
