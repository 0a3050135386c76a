"""Medians and quantiles, by selection."""

import functools
import math
from typing import Any, Literal

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import dims, operands, sort_tasks, sorting
from fastops._engine.reduction import EmptyReductionError
from fastops._engine.sort_tasks import INTERPOLATIONS
from fastops._engine.sorting import Job
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.results import ValuesAndIndices
from fastops._ops.sorting import Description, check_flags, indexed_length, ordered_dtype, run

_WHOLE_MEDIAN = Job(sort_tasks.quantiles, count=1, interpolation=INTERPOLATIONS.index("lower"))
_HALF = np.array([0.5])
_QUANTILE_DTYPES = frozenset[DType]({dt.FLOAT32, dt.FLOAT64})
_LONGEST_IN_FLOAT32 = 2**24  # beyond it, float32 cannot hold every rank


def _reduced(shape: tuple[int, ...], dim: int | None, keepdim: bool) -> tuple[int, ...]:
    gone = range(len(shape)) if dim is None else (dim,)
    return tuple(1 if x in gone else n for x, n in enumerate(shape) if keepdim or x not in gone)


@functools.lru_cache(maxsize=256)
def describe_median(dtype: DType, shape: tuple[int, ...], dim: int, keepdim: bool) -> Description:
    dtype, dim = ordered_dtype("median", dtype, dt.REAL), dims.one_dim("median", dim, len(shape))
    if not indexed_length("median", shape, dim):
        raise EmptyReductionError(f"median: cannot reduce over an empty axis of shape {shape}")
    job = Job(sort_tasks.median, indices=True, count=1)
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
    array = operands.as_tensor("median", input)
    check_flags("median", keepdim=keepdim)
    if dim is not None:
        dim = operands.as_int("median", "dim", dim)
        description = describe_median(array.dtype, array.shape, dim, keepdim)
        return ValuesAndIndices(*run("median", description, input, array, out))

    def compute(result: Tensor) -> None:
        if array.size:
            sorting.run(_WHOLE_MEDIAN, array, None, result, None, _HALF)
        else:
            result[...] = _median_of_nothing(result.dtype)

    dtype, shape = ordered_dtype("median", array.dtype, dt.REAL), (1,) * array.ndim * bool(keepdim)
    return sorting.fill("median", input, array, shape, (dtype,), out, compute)[0]


@functools.lru_cache(maxsize=256)
def describe_quantile(
    name: str,
    dtype: DType,
    shape: tuple[int, ...],
    q_shape: tuple[int, ...],
    dim: int | None,
    keepdim: bool,
    interpolation: str,
) -> tuple[tuple[int, ...], DType, int | None, Job]:
    dtype = ordered_dtype(name, dtype, _QUANTILE_DTYPES)
    dim = dim if dim is None else dims.one_dim(name, dim, len(shape))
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
        sort_tasks.quantiles,
        count=math.prod(q_shape),
        interpolation=INTERPOLATIONS.index(interpolation),
        skips_nan=name == "nanquantile",
        single_ranks=dtype == dt.FLOAT32 and length <= _LONGEST_IN_FLOAT32,
    )
    return (*q_shape, *_reduced(shape, dim, keepdim)), dtype, dim, job


def _fractions(name: str, q: Any) -> Tensor:
    """`q` as a float64 array of our own."""
    if type(q) is float and 0 <= q <= 1:
        return np.array(q)
    given = operands.as_array(name, q)
    if dt.canonical(name, given.dtype) not in dt.REAL:
        raise TypeError(f"{name}: q must be real, got {given.dtype}")
    fractions = given.astype(dt.FLOAT64)
    for fraction in fractions.ravel().tolist():
        if not 0 <= fraction <= 1:
            raise ValueError(f"{name}: q must be between 0 and 1, got {fraction}")
    return fractions


def _quantile(
    name: str, input: Any, q: Any, dim: Any, keepdim: Any, interpolation: Any, out: Any
) -> Tensor:
    array, fractions = operands.as_tensor(name, input), _fractions(name, q)
    dim = dim if dim is None else operands.as_int(name, "dim", dim)
    check_flags(name, keepdim=keepdim)
    if not isinstance(interpolation, str):
        raise TypeError(f"{name}: interpolation must be a string, got {interpolation!r}")
    shape, dtype, dim, job = describe_quantile(
        name, array.dtype, array.shape, fractions.shape, dim, keepdim, interpolation
    )
    compute = functools.partial(sorting.run, job, array, dim, quantiles=fractions)
    result = sorting.fill(name, input, array, shape, (dtype,), out, compute)[0]
    return operands.like_inputs(result, [q]) if out is None else result


@operator()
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


@operator()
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
