"""Running sums, products and extremes."""

from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.scan.scanning import Recurrence, Rule, Scanning
from fastops._ops.define import OpKind, Ref, operator
from fastops._ops.reduce.index_out import check_index_out
from fastops._ops.reduce.totals import dtype_for, total_dtype
from fastops._ops.results import ValuesAndIndices
from fastops._ops.samples import along_axes
from fastops._simd.folds import scans


def _totalling(exact: type[scans.Scan], inexact: type[scans.Scan]) -> Rule:
    def rule(name: str, given: DType, dtype: DType | None) -> Recurrence:
        result = total_dtype(given, dtype)
        element = given if dtype is None else dtype
        return Recurrence(exact if result in dt.INTEGRAL else inexact, element, (result,))

    return rule


_cumsum = Scanning("cumsum", _totalling(scans.Sum, scans.Sum))
_cumprod = Scanning("cumprod", _totalling(scans.IntegerProduct, scans.Product))


@operator(kind=OpKind.SCAN, in_place=True, samples=along_axes, aten="cumsum cumsum.out")
def cumsum(input: Ref, dim: int, *, dtype: DTypeLike | None = None, out: Ref | None = None) -> Ref:
    """The running sum along `dim`. The input is first converted to `dtype`, if given.

    >>> fo.cumsum([1.0, 2.0, 3.0], dim=0)
    array([1., 3., 6.])
    """
    return _cumsum(input, dim, dtype_for("cumsum", input, dtype, out))


@operator(
    kind=OpKind.SCAN, in_place=True, samples=along_axes, domain=(0.999, 1.001), aten="cumprod"
)
def cumprod(input: Ref, dim: int, *, dtype: DTypeLike | None = None, out: Ref | None = None) -> Ref:
    """The running product along `dim`. The input is first converted to `dtype`, if given."""
    return _cumprod(input, dim, dtype_for("cumprod", input, dtype, out))


def _extreme(scan: type[scans.Scan]) -> Rule:
    def rule(name: str, given: DType, dtype: DType | None) -> Recurrence:
        if given not in dt.ORDERED:
            raise TypeError(f"{name}: not defined for {given}")
        return Recurrence(scan, given, (given, dt.INT64))

    return rule


_cummax, _cummin = Scanning("cummax", _extreme(scans.Max)), Scanning("cummin", _extreme(scans.Min))


def _with_indices(scanning: Scanning, input: Ref, dim: int, out: Any) -> ValuesAndIndices[Ref]:
    results = ValuesAndIndices(*scanning(input, dim))
    check_index_out(scanning.name, out, (input.shape or (1,))[dim])
    return results


@operator(kind=OpKind.SCAN, samples=along_axes)
def cummax(input: Ref, dim: int, *, out: tuple[Ref, Ref] | None = None) -> ValuesAndIndices[Ref]:
    """The largest element so far along `dim`, and its index. NaN and later equals win."""
    return _with_indices(_cummax, input, dim, out)


@operator(kind=OpKind.SCAN, samples=along_axes)
def cummin(input: Ref, dim: int, *, out: tuple[Ref, Ref] | None = None) -> ValuesAndIndices[Ref]:
    """The smallest element so far along `dim`, and its index. NaN and later equals win."""
    return _with_indices(_cummin, input, dim, out)


def _logarithmic(name: str, given: DType, dtype: DType | None) -> Recurrence:
    if given not in dt.INEXACT:
        raise TypeError(f"{name}: not defined for {given}")
    return Recurrence(
        scans.ComplexLogSumExp if given in dt.COMPLEX else scans.LogSumExp, given, (given,)
    )


_logcumsumexp = Scanning("logcumsumexp", _logarithmic)


@operator(kind=OpKind.SCAN, samples=along_axes, aten="_logcumsumexp logcumsumexp")
def logcumsumexp(input: Ref, dim: int) -> Ref:
    """log(cumsum(exp(input))) along `dim`, without overflow."""
    return _logcumsumexp(input, dim)
