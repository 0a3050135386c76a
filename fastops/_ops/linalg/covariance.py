"""Covariance and correlation matrices. Each row is a variable, and each column an observation."""

from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS_AND_COMPLEX
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.solvers.blocked import adjoint, fill
from fastops._kernels.solvers.formulas import real_part
from fastops._ops.define import Ref, kernel, operator
from fastops._ops.linalg.products import matmul
from fastops._ops.linalg.vectors import vecdot
from fastops._ops.pointwise.arithmetic import mul, sub
from fastops._ops.pointwise.casting import in_dtype
from fastops._ops.pointwise.power import sqrt
from fastops._ops.reduce import totals
from fastops._ops.reduce.spread import std_mean
from fastops._ops.samples import Call, Data, call
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import host_step
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import map_lanes
from fastops._simd.lang.lanes import clamp


@kernel("cov", FLOATS_AND_COMPLEX)
def _over(x: Number, divisor: Number) -> Number:
    return x / real_part(divisor)


@kernel("corrcoef", FLOATS_AND_COMPLEX)
def _correlation(x: Number, one: Number, other: Number) -> Number:
    return map_lanes(lambda part: clamp(part, -1, 1), x / (real_part(one) * real_part(other)))


@kernel("corrcoef", FLOATS_AND_COMPLEX)
def _standardised(x: Number, mean: Number, deviation: Number) -> Number:
    return (x - mean) / real_part(deviation)


def _variables(name: str, input: Ref, *weights: Ref) -> tuple[Ref, DType]:
    """As a matrix in the dtype to compute in, with the result's dtype."""
    if input.ndim > 2:
        raise ValueError(f"{name}: expected at most 2 dims, got shape {input.shape}")
    if dt.canonical(name, input.dtype) == dt.BOOL:
        raise TypeError(f"{name}: not defined for bool")
    x = input[(None,) * (2 - input.ndim)]
    dtype = dt.common_dtype(name, [operands.kind_of(name, each) for each in (x, *weights)])
    dtype = dtype if dtype in dt.INEXACT else dt.get_default_dtype()
    return in_dtype(name, x, dt.compute_dtype(dtype)), dtype


def _hermitian_product(a: Ref, b: Ref) -> Ref:
    """a @ b^H, without the imaginary parts that rounding leaves in the variances."""
    result = matmul(a, adjoint(b))
    if result.dtype in dt.COMPLEX:
        fill(result.diagonal().imag, 0)
    return result


def _scatter(x: Ref) -> Ref:
    """The sums of the products of the deviations."""
    centred = sub(x, totals.mean(x, 1, True))
    return _hermitian_product(centred, centred)


def _check_weights(label: str, weights: Ref, kind: str, count: int) -> None:
    dtype = dt.canonical("cov", weights.dtype)
    if dtype not in (dt.INTEGER if kind == "integers" else dt.FLOATING):
        raise TypeError(f"cov: {label} must be {kind}, got {dtype}")
    if weights.ndim > 1 or weights.size != count:
        raise ValueError(f"cov: {count} observations cannot have {label} of shape {weights.shape}")


def _find_divisor(
    divisor: ndarray, total: ndarray, lost: Any, correction: int, *given: ndarray
) -> None:
    """`lost` over the total is the weight of one degree of freedom."""
    for weights in given:
        if weights.size and not (least := weights.min()) >= 0:
            raise ValueError(f"cov: weights must not be negative or NaN, got {least}")
    if total == 0 and given[0].size:
        raise ValueError("cov: the weights sum to zero")
    with np.errstate(all="ignore"):
        divisor[...] = np.maximum(total - correction * (lost / total), 0)


def _weighted(x: Ref, fweights: Ref | None, aweights: Ref | None, correction: int) -> Ref:
    given = [each.reshape(each.size) for each in (fweights, aweights) if each is not None]
    first, *others = (contiguous(each, dt.FLOAT64) for each in given)
    weights = mul(first, *others) if others else first
    total = totals.sum(weights)
    lost = total if aweights is None else vecdot(weights, others[0] if others else first)
    divisor = host_step(_find_divisor, new((), dt.FLOAT64), total, lost, correction, *given)
    weights = contiguous(weights, x.dtype)
    centred = sub(x, _over.run(vecdot(weights, x), total)[:, None])
    return _over.run(_hermitian_product(mul(centred, weights), centred), divisor)


def _samples(d: Data) -> list[Call]:
    return [call(d(32, d.size // 32)), call(d.x), call(d.rows(4).T), call(d.flat)]


@operator(aten="cov", samples=lambda d: [*_samples(d), call(d.x, fweights=d.indices(d.n) + 1)])
def cov(
    input: Ref, *, correction: int = 1, fweights: Ref | None = None, aweights: Ref | None = None
) -> Ref:
    """The covariances of the rows, or the variance of a single one.

    `fweights` say how often each column was observed, and `aweights` how much it counts.
    """
    x, dtype = _variables("cov", input, *([] if aweights is None else [aweights]))
    correction, count = operands.as_int("cov", "correction", correction), x.shape[1]
    if fweights is not None:
        _check_weights("fweights", fweights, "integers", count)
    if aweights is not None:
        _check_weights("aweights", aweights, "floats", count)
    if fweights is None and aweights is None:
        result = _over.run(_scatter(x), max(count - correction, 0))
    else:
        result = _weighted(x, fweights, aweights, correction)
    return contiguous(result, dtype).squeeze()


@operator(aten="corrcoef", samples=_samples)
def corrcoef(input: Ref) -> Ref:
    """Pearson's correlation of each pair of rows, within -1 and 1."""
    x, dtype = _variables("corrcoef", input)
    deviation, mean = std_mean(x, 1, keepdim=True, correction=0)
    scores = _standardised.run(x, mean, deviation)  # whose squares are in range
    scatter = _hermitian_product(scores, scores)
    if len(x) == 1:
        return contiguous(_over.run(scatter, scatter), dtype).squeeze()
    spreads = sqrt(scatter.diagonal().real)
    return contiguous(_correlation.run(scatter, spreads[:, None], spreads), dtype)
