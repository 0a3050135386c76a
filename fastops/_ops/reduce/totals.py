"""Sums, products, means and counts."""

import functools
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Typing
from fastops._kernels.fold.reduction import Dtypes, Reduction, Rule
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Dims, OpKind, Ref, operator
from fastops._ops.samples import reductions, reductions_over_many
from fastops._plan.operands import as_int
from fastops._simd.folds import basic as folds
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import select


def total_dtype(given: DType, dtype: DType | None) -> DType:
    """Unless a dtype is asked for, bools and integers add up as int64, or as uint64 if they are."""
    if dtype is not None:
        return dtype
    return dt.INT64 if given in dt.INTEGRAL and given != dt.UINT64 else given


def dtype_for(name: str, input: Ref, dtype: Any, out: Any) -> Any:
    """Without a `dtype`, an `out` that is wider than the result gets all of its precision."""
    if dtype is not None or not isinstance(out, Ref):
        return dtype
    given, stored = (dt.canonical(name, x.dtype) for x in (input, out))
    widens = stored in dt.INEXACT and dt.promote(name, given, stored) != given
    return dt.promote(name, given, stored) if widens else None


def _totalling(takes: frozenset[DType]) -> Rule:
    def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
        result = total_dtype(given[0], dtype)
        if result not in takes:
            hint = "; give a floating-point dtype" if result in dt.INTEGRAL else ""
            raise TypeError(f"{name}: not defined for {given[0] if dtype is None else dtype}{hint}")
        return Dtypes((given[0] if dtype is None else dtype,), (result,))

    return rule


_ANY_DTYPE, _AVERAGING = _totalling(dt.ALL), _totalling(dt.INEXACT)
_sum = Reduction("sum", folds.Sum, _ANY_DTYPE)
_nansum = Reduction("nansum", folds.NanSum, _ANY_DTYPE)
_prod = Reduction("prod", folds.Product, _ANY_DTYPE)
_mean = Reduction("mean", folds.Mean, _AVERAGING)
_nanmean = Reduction("nanmean", folds.ignoring_nan(folds.Mean), _AVERAGING)


@functools.cache
def _integral_nansum(dtype: DType) -> Reduction:
    """NaN must go before the conversion, which would make a number of it."""

    def formula(x: Number, settings: Any) -> Number:
        return convert(select(x == x, x, x.like(0)), dtype)

    return Reduction("nansum", folds.Sum, lambda name, given, _: Dtypes(given, (dtype,)), formula)


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions_over_many,
    aten="sum.IntList_out sum.dim_IntList",
    summary="total",
)
def sum(
    input: Ref,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Ref | None = None,
) -> Ref:
    """The sum over `dim`, or over everything. The input is first converted to `dtype`, if given.

    >>> x = np.array([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])
    >>> fo.sum(x)
    array(21.)
    >>> fo.sum(x, dim=1)
    array([ 9., 12.])
    """
    return _sum(input, dim, keepdim, dtype_for("sum", input, dtype, out))


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="total")
def nansum(
    input: Ref,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Ref | None = None,
) -> Ref:
    """`sum`, with NaN counting as zero."""
    if dtype is not None and (integral := dt.canonical("nansum", dtype)) in dt.INTEGRAL:
        return _integral_nansum(integral)(input, dim, keepdim)
    return _nansum(input, dim, keepdim, dtype_for("nansum", input, dtype, out))


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions_over_many,
    aten="mean mean.dim mean.out",
    summary="total",
)
def mean(
    input: Ref,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Ref | None = None,
) -> Ref:
    """The mean over `dim`, or over everything. Integers need a floating-point `dtype`.

    >>> x = np.array([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])
    >>> fo.mean(x, dim=0, keepdim=True)
    array([[2.5, 3.5, 4.5]])
    """
    return _mean(input, dim, keepdim, dtype_for("mean", input, dtype, out))


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="total")
def nanmean(
    input: Ref,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Ref | None = None,
) -> Ref:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    return _nanmean(input, dim, keepdim, dtype_for("nanmean", input, dtype, out))


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions,
    domain=(0.999, 1.001),
    aten="prod prod.dim_int",
    summary="itself",
)
def prod(
    input: Ref,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Ref | None = None,
) -> Ref:
    """The product along `dim`, or of everything."""
    dim = dim if dim is None else as_int("prod", "dim", dim)
    return _prod(input, dim, keepdim, dtype_for("prod", input, dtype, out))


_count_nonzero = Reduction("count_nonzero", folds.Count, lambda *_: Dtypes((dt.BOOL,), (dt.INT64,)))


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="count")
def count_nonzero(input: Ref, dim: Dims = None) -> Ref:
    """How many elements are not zero, over `dim` or over everything."""
    return _count_nonzero(input, dim)


def _truth(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    return Dtypes((dt.BOOL,), (dt.UINT8 if given[0] == dt.UINT8 else dt.BOOL,))


_all, _any = Reduction("all", folds.Min, _truth), Reduction("any", folds.Max, _truth)


@functools.cache
def _truth_of_each(name: str) -> Pointwise:
    def rule(name: str, kinds: Sequence[Kind]) -> Typing:
        return Typing((dt.BOOL,), dt.UINT8 if kinds[0].dtype == dt.UINT8 else dt.BOOL, dt.BOOL)

    return Pointwise(name, lambda x: x, rule)


def _run_logical(reduction: Reduction, input: Ref, dim: Dims, keepdim: bool) -> Ref:
    if isinstance(dim, list | tuple) and not dim:  # for these two, no dims are not all dims
        return _truth_of_each(reduction.name).run(input)
    return reduction(input, dim, keepdim)


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="itself")
def all(input: Ref, dim: Dims = None, keepdim: bool = False) -> Ref:
    """Whether no element is zero. The result is bool, or uint8 for uint8."""
    return _run_logical(_all, input, dim, keepdim)


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions_over_many,
    aten="any any.all_out any.dim any.dims",
    summary="itself",
)
def any(input: Ref, dim: Dims = None, keepdim: bool = False) -> Ref:
    """Whether some element is not zero. The result is bool, or uint8 for uint8."""
    return _run_logical(_any, input, dim, keepdim)
