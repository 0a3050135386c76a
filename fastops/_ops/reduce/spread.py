"""Variances, standard deviations and logsumexp."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import Dims, OpKind, Ref, operator
from fastops._ops.samples import along_axes, reductions_over_many
from fastops._ops.settings import as_double
from fastops._simd.folds import basic as folds
from fastops._simd.folds.norms import ScaledDeviation


def _is_flag(value: Any) -> bool:
    return type(value) is bool or (np.ndim(value) == 0 and value in (False, True))


class _Spread:
    def __init__(self, name: str, fold: type[folds.Fold], with_mean: bool) -> None:
        def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
            if given[0] not in dt.INEXACT:
                raise TypeError(f"{name}: not defined for {given[0]}")
            return Dtypes(given, (dt.real_dtype(given[0]), given[0] if with_mean else None))

        self.name, self.reduction = name, Reduction(name, fold, rule)
        self.in_double = Reduction(name, ScaledDeviation if fold is folds.Deviation else fold, rule)

    def __call__(self, input: Ref, dim: Any, unbiased: Any, keepdim: bool, correction: Any) -> Any:
        if type(dim) is bool and unbiased is None:  # torch's `var(input, unbiased)`
            dim, unbiased = None, dim
        if unbiased is not None and (correction is not None or not _is_flag(unbiased)):
            raise TypeError(f"{self.name}: give either a correction or a bool for unbiased")
        if correction is None:
            correction = 1 if unbiased is None else int(unbiased)
        settings = (as_double(self.name, "correction", correction),)
        is_double = dt.canonical(self.name, input.dtype) in (dt.FLOAT64, dt.COMPLEX128)
        reduction = self.in_double if is_double else self.reduction
        return reduction(input, dim, keepdim, settings=settings)


_var, _var_mean = _Spread("var", folds.Variance, False), _Spread("var_mean", folds.Variance, True)
_std, _std_mean = _Spread("std", folds.Deviation, False), _Spread("std_mean", folds.Deviation, True)


@operator(
    kind=OpKind.REDUCTION,
    samples=reductions_over_many,
    aten="var.correction var.dim var.out",
    summary="spread",
)
def var(
    input: Ref,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Ref:
    """The sum of squares about the mean, over n - correction. The correction defaults to 1.

    >>> fo.var([1.0, 3.0])
    array(2.)
    >>> fo.var([1.0, 3.0], correction=0)  # as np.var
    array(1.)
    """
    return _var(input, dim, unbiased, keepdim, correction)


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="spread")
def std(
    input: Ref,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Ref:
    """The square root of `var`."""
    return _std(input, dim, unbiased, keepdim, correction)


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="spread")
def var_mean(
    input: Ref,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Ref, Ref]:
    """`var` and `mean`, in one pass."""
    return _var_mean(input, dim, unbiased, keepdim, correction)


@operator(kind=OpKind.REDUCTION, samples=reductions_over_many, summary="spread")
def std_mean(
    input: Ref,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Ref, Ref]:
    """`std` and `mean`, in one pass."""
    return _std_mean(input, dim, unbiased, keepdim, correction)


def _to_float(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    result = given[0] if given[0] in dt.INEXACT else dt.get_default_dtype()
    return Dtypes((result,), (result,))


_logsumexp = Reduction("logsumexp", folds.LogSumExp, _to_float)


@operator(
    kind=OpKind.REDUCTION,
    aliases=["special.logsumexp"],
    samples=along_axes,
    summary="logsumexp",
    aten="special_logsumexp special_logsumexp.out",
)
def logsumexp(input: Ref, dim: Dims, keepdim: bool = False) -> Ref:
    """log(sum(exp(input))) over `dim`, without overflow."""
    return _logsumexp(input, dim, keepdim)
