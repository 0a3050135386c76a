"""Running sums, products and extremes."""

from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.scan.scanning import Recurrence, Rule, Scanning
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.reduce.totals import dtype_for, total_dtype
from fastops._ops.results import ValuesAndIndices
from fastops._simd.folds import scans


def _totalling(exact: type[scans.Scan], inexact: type[scans.Scan]) -> Rule:
    def rule(name: str, given: DType, dtype: DType | None) -> Recurrence:
        result = total_dtype(given, dtype)
        element = given if dtype is None else dtype
        return Recurrence(exact if result in dt.INTEGRAL else inexact, element, (result,))

    return rule


_cumsum = Scanning("cumsum", _totalling(scans.Sum, scans.Sum))
_cumprod = Scanning("cumprod", _totalling(scans.IntegerProduct, scans.Product))


@operator(in_place=True, aten="cumsum.out")
def cumsum(
    input: ArrayLike, dim: int, *, dtype: DTypeLike | None = None, out: Out = None
) -> Tensor:
    """The running sum along `dim`. The input is first converted to `dtype`, if given."""
    return _cumsum.run(input, dim, dtype_for("cumsum", input, dtype, out), out)


@operator(in_place=True, aten="cumprod")
def cumprod(
    input: ArrayLike, dim: int, *, dtype: DTypeLike | None = None, out: Out = None
) -> Tensor:
    """The running product along `dim`. The input is first converted to `dtype`, if given."""
    return _cumprod.run(input, dim, dtype_for("cumprod", input, dtype, out), out)


def _extreme(scan: type[scans.Scan]) -> Rule:
    def rule(name: str, given: DType, dtype: DType | None) -> Recurrence:
        if given not in dt.ORDERED:
            raise TypeError(f"{name}: not defined for {given}")
        return Recurrence(scan, given, (given, dt.INT64))

    return rule


_cummax, _cummin = Scanning("cummax", _extreme(scans.Max)), Scanning("cummin", _extreme(scans.Min))


@operator()
def cummax(input: ArrayLike, dim: int, *, out: Any = None) -> ValuesAndIndices:
    """The largest element so far along `dim`, and its index. NaN and later equals win."""
    return ValuesAndIndices(*_cummax.run(input, dim, None, out))


@operator()
def cummin(input: ArrayLike, dim: int, *, out: Any = None) -> ValuesAndIndices:
    """The smallest element so far along `dim`, and its index. NaN and later equals win."""
    return ValuesAndIndices(*_cummin.run(input, dim, None, out))


def _logarithmic(name: str, given: DType, dtype: DType | None) -> Recurrence:
    if given not in dt.INEXACT:
        raise TypeError(f"{name}: not defined for {given}")
    return Recurrence(
        scans.ComplexLogSumExp if given in dt.COMPLEX else scans.LogSumExp, given, (given,)
    )


_logcumsumexp = Scanning("logcumsumexp", _logarithmic)


@operator(aten="_logcumsumexp logcumsumexp")
def logcumsumexp(input: ArrayLike, dim: int, *, out: Out = None) -> Tensor:
    """log(cumsum(exp(input))) along `dim`, without overflow."""
    return _logcumsumexp.run(input, dim, None, out)
