"""Large matrices, halved until the strip kernels suit them. The rest is matrix products.

All arrays are (batch, rows, columns). Those that are written are parts of a `workspace`.
"""

import numpy as np

from fastops._core.dtypes import COMPLEX, DType
from fastops._core.intmath import ceil_div, round_up
from fastops._core.promotion import Promote
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.gemm.product import product
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.solvers import strips
from fastops._plan.refs import Ref, new
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.target import pair_width

LARGEST_WHOLE = 256  # rows of a matrix that the strip kernels take in one piece
_PANEL = 64  # columns; whole strips in every dtype
_FEW_COLUMNS = 32  # of a right-hand side, for which packing the triangle does not pay

_conjugate = Pointwise("conj", lambda z: z.conjugate(), Promote(COMPLEX))


def padded(columns: int, dtype: DType) -> int:
    return round_up(columns, pair_width(dtype))


def pitch_for(columns: int, dtype: DType) -> int:
    """Elements from one row to the next, so that the rows do not crowd into a few cache sets."""
    line = CACHE_LINE // dtype.itemsize
    return columns + (line if columns % (8 * line) == 0 else 0)


def workspace(batch: int, rows: int, columns: int, dtype: DType) -> Ref:
    """Uninitialised scratch memory, whose rows start on cache lines."""
    return new((batch, rows, pitch_for(columns, dtype)), dtype)[:, :, :columns]


def fill(target: Ref, value: int) -> None:
    copy_into(target, np.array(value, target.dtype))


def conjugated(a: Ref) -> Ref:
    return _conjugate.run(a) if a.dtype.kind == "c" else a


def adjoint(a: Ref) -> Ref:
    return conjugated(a).swapaxes(-1, -2)


def _half(size: int) -> int:
    return ceil_div(size, 2 * _PANEL) * _PANEL


def _subtract_product(name: str, x: Ref, a: Ref, b: Ref) -> None:
    product(name, a, b, x, alpha=-1, beta=1, addend=x)


def substitute(name: str, a: Ref, x: Ref, upper: bool, unit: bool = False) -> None:
    """x = inverse(triangle of a) @ x."""
    _, n, k = x.shape
    if n <= LARGEST_WHOLE or k <= _FEW_COLUMNS:
        order = slice(None, None, -1 if upper else 1)
        return strips.substitute(a[:, order, order], x[:, order], unit)
    top, bottom = slice(_half(n)), slice(_half(n), n)
    early, late = (bottom, top) if upper else (top, bottom)
    substitute(name, a[:, early, early], x[:, early], upper, unit)
    _subtract_product(name, x[:, late], a[:, late, early], x[:, early])
    substitute(name, a[:, late, late], x[:, late], upper, unit)


def lu(name: str, work: Ref, signs: Ref, first: int, last: int, pivots: Ref | None = None) -> None:
    """Factor these columns with partial pivoting. Rows are swapped over their whole length."""
    if work.shape[1] - first <= LARGEST_WHOLE or last - first <= _PANEL:
        return strips.lu(work, first, last, signs, pivots)
    middle = first + _half(last - first)
    left, right = slice(first, middle), slice(middle, last)
    lu(name, work, signs, first, middle, pivots)
    substitute(name, work[:, left, left], work[:, left, right], upper=False, unit=True)
    _subtract_product(name, work[:, middle:, right], work[:, middle:, left], work[:, left, right])
    lu(name, work, signs, middle, last, pivots)


def cholesky(name: str, a: Ref) -> None:
    """Replace each matrix by its upper factor. What is below the diagonal has no effect."""
    n = a.shape[1]
    if n <= LARGEST_WHOLE:
        return strips.cholesky(a)
    top, bottom = slice(_half(n)), slice(_half(n), n)
    cholesky(name, a[:, top, top])
    substitute(name, adjoint(a[:, top, top]), a[:, top, bottom], upper=False)
    _subtract_upper(name, a[:, bottom, bottom], adjoint(a[:, top, bottom]), a[:, top, bottom])
    fill(a[:, bottom, top], 0)
    cholesky(name, a[:, bottom, bottom])


def _subtract_upper(name: str, x: Ref, a: Ref, b: Ref) -> None:
    """x -= a @ b, leaving out most of what is below the diagonal."""
    n = x.shape[1]
    if n <= LARGEST_WHOLE:
        return _subtract_product(name, x, a, b)
    half = _half(n)
    _subtract_upper(name, x[:, :half, :half], a[:, :half], b[:, :, :half])
    _subtract_product(name, x[:, :half, half:], a[:, :half], b[:, :, half:])
    _subtract_upper(name, x[:, half:, half:], a[:, half:], b[:, :, half:])
