"""Medians, quantiles and other order statistics."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copied
from fastops._kernels.fold.reduction import EmptyReductionError
from fastops._kernels.sort import picks, ranks, tasks
from fastops._kernels.sort.jobs import Job
from fastops._kernels.sort.sorting import sort_rows
from fastops._kernels.sort.tasks import INTERPOLATIONS
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.reduce.index_out import check_index_out
from fastops._ops.reduce.sorting import SAMPLE_DOMAIN, indexed_length, ordered_dtype
from fastops._ops.results import ValuesAndIndices
from fastops._ops.samples import along_axes, call, reductions
from fastops._ops.settings import check_flags
from fastops._plan import dims, operands
from fastops._plan.refs import as_ref
from fastops._plan.steps import on_host

_WHOLE_MEDIAN = Job(tasks.quantiles, kept=1, interpolation=INTERPOLATIONS.index("lower"))
_HALF = np.array([0.5])
_QUANTILE_DTYPES = frozenset[DType]({dt.FLOAT32, dt.FLOAT64})
_LONGEST_IN_FLOAT32 = 2**24  # beyond it, float32 cannot hold every rank


def _reduced(shape: tuple[int, ...], dim: int | None, keepdim: bool) -> tuple[int, ...]:
    gone = range(len(shape)) if dim is None else (dim,)
    return tuple(1 if x in gone else n for x, n in enumerate(shape) if keepdim or x not in gone)


def _median_of_nothing(dtype: DType) -> float:
    """NaN, converted as torch does on x86."""
    if dtype in dt.FLOATING:
        return math.nan
    return np.iinfo(dtype).min if dtype.itemsize >= 4 else 0


def _one_of_each_row(
    name: str, pick: int, input: Ref, dim: Any, keepdim: Any, out: Any
) -> ValuesAndIndices[Ref]:
    shape, dim = input.shape, dims.one_dim(name, dim, input.ndim)
    check_flags(name, keepdim=keepdim)
    if not (length := indexed_length(name, shape, dim)):
        raise EmptyReductionError(f"{name}: cannot reduce over an empty axis of shape {shape}")
    if pick >= length:
        raise ValueError(f"{name}: k={pick + 1} is out of range for a dim of {length} elements")
    check_index_out(name, out, length)
    task = {picks.MEDIAN: tasks.median, picks.MODE: ranks.mode}.get(pick, ranks.ranked)
    job = Job(task, indices=True, kept=1, pick=pick)
    return ValuesAndIndices(*sort_rows(job, input, dim, _reduced(shape, dim, keepdim)))


def _median(name: str, input: Ref, dim: Any, keepdim: Any, out: Any) -> Any:
    dtype = ordered_dtype(name, input.dtype, dt.REAL)
    skips_nan = name == "nanmedian" and dtype in dt.FLOATING
    if dim is not None:
        pick = picks.MEDIAN_OF_NUMBERS if skips_nan else picks.MEDIAN
        return _one_of_each_row(name, pick, input, dim, keepdim, out)
    check_flags(name, keepdim=keepdim)
    row = input if input.size else as_ref(np.full(1, _median_of_nothing(dtype), dtype))
    job = _WHOLE_MEDIAN._replace(skips_nan=skips_nan)
    return sort_rows(job, row, dim, _reduced(input.shape, dim, keepdim), as_ref(_HALF))[0]


@operator(kind=OpKind.REDUCTION, samples=reductions, domain=SAMPLE_DOMAIN)
def median(input: Ref, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The lower median, or NaN if there is one; (values, indices) along a `dim`."""
    return _median("median", input, dim, keepdim, out)


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions,
    domain=SAMPLE_DOMAIN,
    aten="nanmedian nanmedian.dim nanmedian.dim_values nanmedian.out",
)
def nanmedian(input: Ref, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """`median` of the elements that are not NaN, or NaN if there are none."""
    return _median("nanmedian", input, dim, keepdim, out)


@operator(
    kind=OpKind.REDUCTION,
    samples=lambda d: [call(d.x, d.n // 3), *along_axes(d, 1)],
    domain=SAMPLE_DOMAIN,
    aten="kthvalue kthvalue.values",
)
def kthvalue(
    input: Ref, k: int, dim: int = -1, keepdim: bool = False, *, out: tuple[Ref, Ref] | None = None
) -> ValuesAndIndices[Ref]:
    """The `k`th element of a stable `sort` along `dim`, counting from 1, and its index."""
    ordered_dtype("kthvalue", input.dtype, dt.REAL)
    if (k := operands.as_int("kthvalue", "k", k)) < 1:
        raise ValueError(f"kthvalue: k counts from 1, got {k}")
    return _one_of_each_row("kthvalue", k - 1, input, dim, keepdim, out)


@operator(
    kind=OpKind.REDUCTION,
    samples=lambda d: [call(d.labels(*d.shape)), *along_axes(d)],
    aten="mode mode.values",
)
def mode(
    input: Ref, dim: int = -1, keepdim: bool = False, *, out: tuple[Ref, Ref] | None = None
) -> ValuesAndIndices[Ref]:
    """The most common value along `dim`, the least if several tie, and its last index.

    All NaNs count as one value, which is the greatest.
    """
    ordered_dtype("mode", input.dtype)
    return _one_of_each_row("mode", picks.MODE, input, dim, keepdim, out)


def _quantiles(name: str, input: Ref, q: Ref, dim: Any, keepdim: Any, interpolation: Any) -> Ref:
    shape, dtype = input.shape, ordered_dtype(name, input.dtype, _QUANTILE_DTYPES)
    dim = dim if dim is None else dims.one_dim(name, dim, len(shape))
    check_flags(name, keepdim=keepdim)
    if not isinstance(interpolation, str):
        raise TypeError(f"{name}: interpolation must be a string, got {interpolation!r}")
    if interpolation not in INTERPOLATIONS:
        raise ValueError(
            f"{name}: interpolation must be one of {INTERPOLATIONS}, got {interpolation!r}"
        )
    if q.ndim > 1:
        raise ValueError(f"{name}: q must be a number or 1-d, got shape {q.shape}")
    if 0 in shape:
        raise ValueError(f"{name}: the input is empty (shape {shape})")
    length = math.prod(shape if dim is None else shape[dim : dim + 1])
    job = Job(
        tasks.quantiles,
        kept=q.size,
        interpolation=INTERPOLATIONS.index(interpolation),
        skips_nan=name == "nanquantile",
        single_ranks=dtype == dt.FLOAT32 and length <= _LONGEST_IN_FLOAT32,
    )
    return sort_rows(job, input, dim, (*q.shape, *_reduced(shape, dim, keepdim)), q)[0]


def _planned_quantiles(name: str) -> Callable[..., Any]:
    @planned(name)
    def quantiles(input: Ref, q: Ref, dim: Any, keepdim: Any, interpolation: Any) -> Ref:
        return _quantiles(name, input, q, dim, keepdim, interpolation)

    return quantiles


_quantile, _nanquantile = map(_planned_quantiles, ("quantile", "nanquantile"))


def _fractions(name: str, q: Any) -> Any:
    """`q` as a checked float64 array of our own. As data, its values share one plan."""
    if type(q) is float and 0 <= q <= 1:
        return np.array(q)
    given = operands.as_array(name, q)
    if dt.canonical(name, given.dtype) not in dt.REAL:
        raise TypeError(f"{name}: q must be real, got {given.dtype}")
    if isinstance(given, Ref):
        on_host(_check_fractions, name, fractions := copied(given, dt.FLOAT64))
    else:
        _check_fractions(name, fractions := given.astype(dt.FLOAT64))
    return fractions


def _check_fractions(name: str, fractions: Tensor) -> None:
    for fraction in fractions.ravel().tolist():
        if not 0 <= fraction <= 1:
            raise ValueError(f"{name}: q must be between 0 and 1, got {fraction}")


@operator(
    kind=OpKind.REDUCTION,
    samples=lambda d: reductions(d, 0.25),
    domain=SAMPLE_DOMAIN,
    aten="quantile",
)
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
    out: Out = None,
) -> Tensor:
    """The `q`th quantiles along `dim`, or of everything. A 1-d `q` gives the first dim."""
    return _quantile(input, _fractions("quantile", q), dim, keepdim, interpolation, out=out)


@operator(
    kind=OpKind.REDUCTION,
    samples=lambda d: reductions(d, 0.25),
    domain=SAMPLE_DOMAIN,
    aten="nanquantile",
)
def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: Literal["linear", "lower", "higher", "midpoint", "nearest"] = "linear",
    out: Out = None,
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _nanquantile(input, _fractions("nanquantile", q), dim, keepdim, interpolation, out=out)
