"""Medians and quantiles, by selection."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copied
from fastops._kernels.fold.reduction import EmptyReductionError
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Job
from fastops._kernels.sort.sorting import sort_rows
from fastops._kernels.sort.tasks import INTERPOLATIONS
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.reduce.index_out import check_index_out
from fastops._ops.reduce.sorting import SAMPLE_DOMAIN, indexed_length, ordered_dtype
from fastops._ops.results import ValuesAndIndices
from fastops._ops.samples import reductions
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


@operator(kind=OpKind.REDUCTION, samples=reductions, domain=SAMPLE_DOMAIN)
def median(input: Ref, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The lower median, or NaN if there is one; (values, indices) along a `dim`."""
    shape, dtype = input.shape, ordered_dtype("median", input.dtype, dt.REAL)
    check_flags("median", keepdim=keepdim)
    if dim is None:
        row = input if input.size else as_ref(np.full(1, _median_of_nothing(dtype), dtype))
        return sort_rows(_WHOLE_MEDIAN, row, dim, _reduced(shape, dim, keepdim), as_ref(_HALF))[0]
    dim = dims.one_dim("median", dim, input.ndim)
    if not (length := indexed_length("median", shape, dim)):
        raise EmptyReductionError(f"median: cannot reduce over an empty axis of shape {shape}")
    check_index_out("median", out, length)
    job = Job(tasks.median, indices=True, kept=1)
    return ValuesAndIndices(*sort_rows(job, input, dim, _reduced(shape, dim, keepdim)))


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
