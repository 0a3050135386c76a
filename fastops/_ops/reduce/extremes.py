"""Largest and smallest elements. NaN beats every number, and the first of equals is the one."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._ops.pointwise import selection
from fastops._ops.results import ValuesAndIndices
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


def _locate(reduction: Reduction, input: Any, dim: Any, keepdim: bool, out: Any) -> Any:
    if out is not None:
        indices = out[-1] if isinstance(out, tuple | list) and out else out
        require_index_out(reduction.name, indices)
    dim = dim if dim is None else as_int(reduction.name, "dim", dim)
    return reduction.run(input, dim, keepdim, None, out)


@operator(aten="amax.out")
def amax(input: ArrayLike, dim: Dims = (), keepdim: bool = False, *, out: Out = None) -> Tensor:
    """The largest element over `dim`, or over everything."""
    return _amax.run(input, dim, keepdim, None, out)


@operator(aten="amin.out")
def amin(input: ArrayLike, dim: Dims = (), keepdim: bool = False, *, out: Out = None) -> Tensor:
    """The smallest element over `dim`, or over everything."""
    return _amin.run(input, dim, keepdim, None, out)


@operator(aten="argmax argmax.out")
def argmax(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of the first largest element along `dim`, or in the flattened input."""
    return _locate(_argmax, input, dim, keepdim, out)


@operator(aten="argmin.out")
def argmin(
    input: ArrayLike, dim: int | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened input."""
    return _locate(_argmin, input, dim, keepdim, out)


class _ThreeForms:
    def __init__(
        self, name: str, fold: type[folds.Fold], located: type[folds.Fold], pairwise: Any
    ) -> None:
        self.name, self.pairwise = name, pairwise
        self.whole = _extreme(name, fold, values=True, indices=False)
        self.along = _extreme(name, located, values=True, indices=True)

    def run(self, input: Any, dim: Any, keepdim: bool, other: Any, out: Any) -> Any:
        if other is None and isinstance(dim, int | np.integer):
            return ValuesAndIndices(*_locate(self.along, input, dim, keepdim, out))
        if other is None and dim is None:
            return self.whole.run(input, None, keepdim, None, out)
        if (other is None) == (dim is None) or keepdim or isinstance(dim, tuple):
            raise TypeError(f"{self.name}: expected one integer dim, or else another array")
        return self.pairwise(input, dim if other is None else other, out=out)


_max = _ThreeForms("max", folds.Max, folds.ArgMax, selection.maximum)
_min = _ThreeForms("min", folds.Min, folds.ArgMin, selection.minimum)


@operator(aten="max.dim_max max.other max.out")
def max(
    input: ArrayLike,
    dim: ArrayLike | None = None,
    keepdim: bool = False,
    *,
    other: ArrayLike | None = None,
    out: Any = None,
) -> Any:
    """The largest element, (values, indices) along an int `dim`, or `maximum` of two arrays."""
    return _max.run(input, dim, keepdim, other, out)


@operator(aten="min.dim_min min.other min.out")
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
