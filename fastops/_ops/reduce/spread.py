"""Variances, standard deviations and logsumexp."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._ops.settings import as_double
from fastops._simd.folds import basic as folds


def _is_flag(value: Any) -> bool:
    return type(value) is bool or (np.ndim(value) == 0 and value in (False, True))


class _Spread:
    def __init__(self, name: str, fold: type[folds.Fold], with_mean: bool) -> None:
        def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
            if given[0] not in dt.INEXACT:
                raise TypeError(f"{name}: not defined for {given[0]}")
            return Dtypes(given, (dt.real_dtype(given[0]), given[0] if with_mean else None))

        self.name, self.reduction = name, Reduction(name, fold, rule)

    def run(
        self, input: Any, dim: Any, unbiased: Any, keepdim: bool, correction: Any, out: Any
    ) -> Any:
        if type(dim) is bool and unbiased is None:  # torch's `var(input, unbiased)`
            dim, unbiased = None, dim
        if unbiased is not None and (correction is not None or not _is_flag(unbiased)):
            raise TypeError(f"{self.name}: give either a correction or a bool for unbiased")
        if correction is None:
            correction = 1 if unbiased is None else int(unbiased)
        settings = (as_double(self.name, "correction", correction),)
        return self.reduction.run(input, dim, keepdim, None, out, settings)


_var, _var_mean = _Spread("var", folds.Variance, False), _Spread("var_mean", folds.Variance, True)
_std, _std_mean = _Spread("std", folds.Deviation, False), _Spread("std_mean", folds.Deviation, True)


@operator(aten="var.out")
def var(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The sum of squares about the mean, over n - correction. The correction defaults to 1."""
    return _var.run(input, dim, unbiased, keepdim, correction, out)


@operator()
def std(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The square root of `var`."""
    return _std.run(input, dim, unbiased, keepdim, correction, out)


@operator()
def var_mean(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`, in one pass."""
    return _var_mean.run(input, dim, unbiased, keepdim, correction, out)


@operator()
def std_mean(
    input: ArrayLike,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: tuple[Tensor, Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`, in one pass."""
    return _std_mean.run(input, dim, unbiased, keepdim, correction, out)


def _to_float(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    result = given[0] if given[0] in dt.INEXACT else dt.get_default_dtype()
    return Dtypes((result,), (result,))


_logsumexp = Reduction("logsumexp", folds.LogSumExp, _to_float)


@operator()
def logsumexp(input: ArrayLike, dim: Dims, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """log(sum(exp(input))) over `dim`, without overflow."""
    return _logsumexp.run(input, dim, keepdim, None, out)
