"""Medians and quantiles, by selection."""

import math
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import EmptyReductionError
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Description, Job
from fastops._kernels.sort.sorting import run
from fastops._kernels.sort.tasks import INTERPOLATIONS
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.reduce.sorting import indexed_length, ordered_dtype
from fastops._ops.results import ValuesAndIndices
from fastops._ops.settings import check_flags
from fastops._plan import dims, operands
from fastops._plan.describing import is_placeholder

_WHOLE_MEDIAN = Job(tasks.quantiles, kept=1, interpolation=INTERPOLATIONS.index("lower"))
_HALF = np.array([0.5])
_QUANTILE_DTYPES = frozenset[DType]({dt.FLOAT32, dt.FLOAT64})
_LONGEST_IN_FLOAT32 = 2**24  # beyond it, float32 cannot hold every rank


def _reduced(shape: tuple[int, ...], dim: int | None, keepdim: bool) -> tuple[int, ...]:
    gone = range(len(shape)) if dim is None else (dim,)
    return tuple(1 if x in gone else n for x, n in enumerate(shape) if keepdim or x not in gone)


def describe_median(
    name: str, dtype: DType, shape: tuple[int, ...], dim: Any, keepdim: Any
) -> Description:
    dtype = ordered_dtype(name, dtype, dt.REAL)
    check_flags(name, keepdim=keepdim)
    if dim is None:
        return Description(_reduced(shape, dim, keepdim), (dtype,), dim, _WHOLE_MEDIAN)
    dim = dims.one_dim(name, dim, len(shape))
    if not indexed_length(name, shape, dim):
        raise EmptyReductionError(f"{name}: cannot reduce over an empty axis of shape {shape}")
    job = Job(tasks.median, indices=True, kept=1)
    return Description(_reduced(shape, dim, keepdim), (dtype, dt.INT64), dim, job)


def _median_of_nothing(dtype: DType) -> float:
    """NaN, converted as torch does on x86."""
    if dtype in dt.FLOATING:
        return math.nan
    return np.iinfo(dtype).min if dtype.itemsize >= 4 else 0


@operator()
def median(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Any = None
) -> Any:
    """The lower median, or NaN if there is one; (values, indices) along a `dim`."""
    if dim is not None:
        return ValuesAndIndices(*run(describe_median, "median", input, (dim, keepdim), out))
    array = input if type(input) is np.ndarray else operands.as_tensor("median", input)
    if not array.size:
        dtype = ordered_dtype("median", array.dtype, dt.REAL)
        array = np.full((1,) * array.ndim, _median_of_nothing(dtype), dtype)
    result = run(describe_median, "median", array, (dim, keepdim), out, _HALF)[0]
    return result if input is array or out is not None else operands.like_inputs(result, [input])


def describe_quantile(
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    q_shape: tuple[int, ...],
    dim: Any,
    keepdim: Any,
    interpolation: Any,
) -> Description:
    dtype = ordered_dtype(name, dtype, _QUANTILE_DTYPES)
    dim = dim if dim is None else dims.one_dim(name, dim, len(shape))
    check_flags(name, keepdim=keepdim)
    if not isinstance(interpolation, str):
        raise TypeError(f"{name}: interpolation must be a string, got {interpolation!r}")
    if interpolation not in INTERPOLATIONS:
        raise ValueError(
            f"{name}: interpolation must be one of {INTERPOLATIONS}, got {interpolation!r}"
        )
    if len(q_shape) > 1:
        raise ValueError(f"{name}: q must be a number or 1-d, got shape {q_shape}")
    if 0 in shape:
        raise ValueError(f"{name}: the input is empty (shape {shape})")
    length = math.prod(shape if dim is None else shape[dim : dim + 1])
    job = Job(
        tasks.quantiles,
        kept=math.prod(q_shape),
        interpolation=INTERPOLATIONS.index(interpolation),
        skips_nan=name == "nanquantile",
        single_ranks=dtype == dt.FLOAT32 and length <= _LONGEST_IN_FLOAT32,
    )
    return Description((*q_shape, *_reduced(shape, dim, keepdim)), (dtype,), dim, job)


def _fractions(name: str, q: Any) -> Tensor:
    """`q` as a float64 array of our own."""
    if type(q) is float and 0 <= q <= 1:
        return np.array(q)
    given = operands.as_array(name, q)
    if dt.canonical(name, given.dtype) not in dt.REAL:
        raise TypeError(f"{name}: q must be real, got {given.dtype}")
    if is_placeholder(given):
        return given
    fractions = given.astype(dt.FLOAT64)
    for fraction in fractions.ravel().tolist():
        if not 0 <= fraction <= 1:
            raise ValueError(f"{name}: q must be between 0 and 1, got {fraction}")
    return fractions


def _quantile(
    name: str, input: Any, q: Any, dim: Any, keepdim: Any, interpolation: Any, out: Any
) -> Tensor:
    fractions = _fractions(name, q)
    settings = fractions.shape, dim, keepdim, interpolation
    result = run(describe_quantile, name, input, settings, out, fractions)[0]
    return operands.like_inputs(result, [q]) if out is None else result


@operator(aten="quantile")
def quantile(
    input: ArrayLike,
    q: ArrayLike,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
    out: Out = None,
) -> Tensor:
    """The `q`th quantiles along `dim`, or of everything. A 1-d `q` gives the first dim."""
    return _quantile("quantile", input, q, dim, keepdim, interpolation, out)


@operator(aten="nanquantile")
def nanquantile(
    input: ArrayLike,
    q: ArrayLike,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
    out: Out = None,
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile("nanquantile", input, q, dim, keepdim, interpolation, out)
