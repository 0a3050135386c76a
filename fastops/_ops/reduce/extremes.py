"""Largest and smallest elements. NaN beats every number, and the first of equals is the one."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import ArrayLike, Dims, OpKind, Ref, operator, planned
from fastops._ops.pointwise import selection
from fastops._ops.results import ValuesAndIndices
from fastops._ops.samples import Call, Data, call, reductions, reductions_over_many
from fastops._plan.dims import has_names
from fastops._plan.operands import as_int, require_index_out
from fastops._simd.folds import basic as folds


def _extreme(name: str, fold: type[folds.Fold], values: bool, indices: bool) -> Reduction:
    def rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
        if given[0] not in (dt.ORDERED if values else dt.REAL):
            raise TypeError(f"{name}: not defined for {given[0]}")
        return Dtypes(given, (given[0] if values else None, dt.INT64 if indices else None))

    return Reduction(name, fold, rule, needs_elements=True)


_amax, _amin = _extreme("amax", folds.Max, True, False), _extreme("amin", folds.Min, True, False)
_argmax = _extreme("argmax", folds.ArgMax, values=False, indices=True)
_argmin = _extreme("argmin", folds.ArgMin, values=False, indices=True)


def _locate(reduction: Reduction, input: Ref, dim: Any, keepdim: bool, out: Any) -> Any:
    if out is not None:
        indices = out[-1] if isinstance(out, tuple | list) and out else out
        require_index_out(reduction.name, indices)
    dim = dim if dim is None else as_int(reduction.name, "dim", dim)
    return reduction(input, dim, keepdim)


@operator(
    kind=OpKind.REDUCTION, samples=reductions_over_many, aten="amax amax.out", summary="extreme"
)
def amax(input: Ref, dim: Dims = (), keepdim: bool = False) -> Ref:
    """The largest element over `dim`, or over everything."""
    return _amax(input, dim, keepdim)


@operator(
    kind=OpKind.REDUCTION, samples=reductions_over_many, aten="amin amin.out", summary="extreme"
)
def amin(input: Ref, dim: Dims = (), keepdim: bool = False) -> Ref:
    """The smallest element over `dim`, or over everything."""
    return _amin(input, dim, keepdim)


@operator(kind=OpKind.REDUCTION, samples=reductions, aten="argmax argmax.out", summary="extreme")
def argmax(
    input: Ref, dim: int | None = None, keepdim: bool = False, *, out: Ref | None = None
) -> Ref:
    """The index of the first largest element along `dim`, or in the flattened input.

    >>> x = np.array([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])
    >>> fo.argmax(x, dim=1)
    array([1, 2])
    """
    return _locate(_argmax, input, dim, keepdim, out)


@operator(kind=OpKind.REDUCTION, samples=reductions, aten="argmin argmin.out", summary="extreme")
def argmin(
    input: Ref, dim: int | None = None, keepdim: bool = False, *, out: Ref | None = None
) -> Ref:
    """The index of the first smallest element along `dim`, or in the flattened input."""
    return _locate(_argmin, input, dim, keepdim, out)


class _ThreeForms:
    """`max` and `min` are direct ops, because their second argument is a dim or an operand."""

    def __init__(
        self, name: str, fold: type[folds.Fold], located: type[folds.Fold], pairwise: Any
    ) -> None:
        whole = _extreme(name, fold, values=True, indices=False)
        along = _extreme(name, located, values=True, indices=True)

        @planned(name)
        def reduce(input: Ref, dim: Any, keepdim: bool, *, out: Any = None) -> Any:
            if dim is None:
                return whole(input, None, keepdim)
            return ValuesAndIndices(*_locate(along, input, dim, keepdim, out))

        self.name, self.reduce, self.pairwise = name, reduce, pairwise

    def run(self, input: Any, dim: Any, keepdim: bool, other: Any, out: Any) -> Any:
        if other is None and (dim is None or isinstance(dim, int | np.integer) or has_names(dim)):
            return self.reduce(input, dim, keepdim, out=out)
        if (other is None) == (dim is None) or keepdim or isinstance(dim, tuple):
            raise TypeError(f"{self.name}: expected one integer dim, or else another array")
        return self.pairwise(input, dim if other is None else other, out=out)


_max = _ThreeForms("max", folds.Max, folds.ArgMax, selection.maximum)
_min = _ThreeForms("min", folds.Min, folds.ArgMin, selection.minimum)


def _samples_of_each_form(d: Data) -> list[Call]:
    return [*reductions(d), call(d.x, d.y)]


@operator(
    kind=OpKind.REDUCTION,
    samples=_samples_of_each_form,
    aten="max.dim max.dim_max max.other max.out",
    summary="extreme",
)
def max(
    input: ArrayLike,
    dim: ArrayLike | None = None,
    keepdim: bool = False,
    *,
    other: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """The largest element, (values, indices) along an int `dim`, or `maximum` of two arrays.

    >>> x = np.array([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])
    >>> fo.max(x)
    array(6.)
    >>> values, indices = fo.max(x, dim=1)
    >>> values, indices
    (array([5., 6.]), array([1, 2]))
    """
    return _max.run(input, dim, keepdim, other, out)


@operator(
    kind=OpKind.REDUCTION,
    samples=_samples_of_each_form,
    aten="min.dim min.dim_min min.other min.out",
    summary="extreme",
)
def min(
    input: ArrayLike,
    dim: ArrayLike | None = None,
    keepdim: bool = False,
    *,
    other: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """The smallest element, (values, indices) along an int `dim`, or `minimum` of two arrays."""
    return _min.run(input, dim, keepdim, other, out)
