"""Sums, products, means and counts."""

from typing import Any

from numpy.typing import DTypeLike

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine.operands import as_int, as_tensor, like_inputs
from fastops._engine.reduction import Dtypes, Reduction, Rule
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._simd import folds


def total_dtype(given: DType, dtype: DType | None) -> DType:
    """Unless a dtype is asked for, bools and integers add up as int64, or as uint64 if they are."""
    if dtype is not None:
        return dtype
    return dt.INT64 if given in dt.INTEGRAL and given != dt.UINT64 else given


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


@operator()
def sum(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """The sum over `dim`, or over everything. The input is first converted to `dtype`, if given."""
    return _sum.run(input, dim, keepdim, dtype, out)


@operator()
def nansum(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """`sum`, with NaN counting as zero."""
    return _nansum.run(input, dim, keepdim, dtype, out)


@operator()
def mean(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """The mean over `dim`, or over everything. Integers need a floating-point `dtype`."""
    return _mean.run(input, dim, keepdim, dtype, out)


@operator()
def nanmean(
    input: ArrayLike,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    return _nanmean.run(input, dim, keepdim, dtype, out)


@operator()
def prod(
    input: ArrayLike,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """The product along `dim`, or of everything."""
    return _prod.run(input, dim if dim is None else as_int("prod", "dim", dim), keepdim, dtype, out)


_count_nonzero = Reduction("count_nonzero", folds.Count, lambda *_: Dtypes((dt.BOOL,), (dt.INT64,)))


@operator()
def count_nonzero(input: ArrayLike, dim: Dims = None, *, out: Out = None) -> Tensor:
    """How many elements are not zero, over `dim` or over everything."""
    return _count_nonzero.run(input, dim, out=out)


def _truth(name: str, given: tuple[DType, ...], dtype: None) -> Dtypes:
    return Dtypes((dt.BOOL,), (dt.UINT8 if given[0] == dt.UINT8 else dt.BOOL,))


_all, _any = Reduction("all", folds.Min, _truth), Reduction("any", folds.Max, _truth)


def _run_logical(reduction: Reduction, input: Any, dim: Dims, keepdim: bool, out: Out) -> Tensor:
    if isinstance(dim, list | tuple) and not dim:  # for these two, no dims are not all dims
        with_unit_axis = as_tensor(reduction.name, input)[..., None]
        return like_inputs(reduction.run(with_unit_axis, -1, out=out), [input] * (out is None))
    return reduction.run(input, dim, keepdim, None, out)


@operator()
def all(input: ArrayLike, dim: Dims = None, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """Whether no element is zero. The result is bool, or uint8 for uint8."""
    return _run_logical(_all, input, dim, keepdim, out)


@operator()
def any(input: ArrayLike, dim: Dims = None, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """Whether some element is not zero. The result is bool, or uint8 for uint8."""
    return _run_logical(_any, input, dim, keepdim, out)
