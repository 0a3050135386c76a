"""Sums and products along one axis: dot products, traces and Vandermonde matrices."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.solvers.blocked import fill
from fastops._kernels.solvers.formulas import conjugate
from fastops._ops.define import Ref, operator
from fastops._ops.linalg.contractions import product_dtype
from fastops._ops.reduce import totals
from fastops._ops.reduce.scans import cumprod
from fastops._ops.samples import Call, Data, call
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._simd.folds.basic import Sum
from fastops._simd.lang.complex import Number


def _dot_dtypes(name: str, given: tuple[DType, ...], _: DType | None) -> Dtypes:
    if (dtype := product_dtype(name, given)) not in dt.INEXACT:
        raise TypeError(f"{name}: not defined for {dtype}")
    return Dtypes((dt.compute_dtype(dtype),) * 2, (dtype,))


def _dot_term(x: Number, y: Number, settings: Any) -> Number:
    return conjugate(x) * y


_dot = Reduction("linalg.vecdot", Sum, _dot_dtypes, _dot_term)


def _pairs(d: Data) -> list[Call]:
    short = [call(x := d.rows(length), d(*x.shape)) for length in (3, 16)]
    return [call(d.x, d.y), call(d.x, d.y, dim=0), call(d.x, d.row), *short]


@operator(name="linalg.vecdot", aten="linalg_vecdot linalg_vecdot.out", samples=_pairs)
def vecdot(x: Ref, y: Ref, *, dim: int = -1) -> Ref:
    """The sum of conj(x) * y along `dim`, after the two have broadcast."""
    return _dot(x, operands.as_int("linalg.vecdot", "dim", dim), others=[y])


@operator(aten="trace trace.out", samples=lambda d: [call(d.x)])
def trace(input: Ref) -> Ref:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ValueError(f"trace: expected a matrix, got shape {input.shape}")
    return totals.sum(input.diagonal())


@operator(
    name="linalg.vander",
    aten="linalg_vander",
    samples=lambda d: [call(d(d.size // n), N=n) for n in (16, 4)],
    domain=(0.5, 1.5),
)
def vander(x: Ref, *, N: int | None = None) -> Ref:
    """The powers 0 to N - 1 of each element, on a new last axis. N defaults to the last length."""
    name = "linalg.vander"
    if (dtype := dt.canonical(name, x.dtype)) == dt.BOOL:
        raise TypeError(f"{name}: not defined for bool")
    x = x if x.ndim else x[None]
    if (count := x.shape[-1] if N is None else operands.as_int(name, "N", N)) < 2:
        raise ValueError(f"{name}: N must be at least 2, got {count}")
    result = new((*x.shape, count), totals.total_dtype(dtype, None))
    copy_into(result[..., 1:], cumprod(np.broadcast_to(x[..., None], (*x.shape, count - 1)), -1))
    fill(result[..., 0], 1)
    return result
