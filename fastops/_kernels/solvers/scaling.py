"""Scaling the rows and columns of a matrix by powers of two, so that it can be factored in range.

Dividing by the largest of each row and then of each column would do only for a matrix without
zeros. The scales come from an `assignment` instead, which suits any matrix.
"""

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.solvers import assignment

_HIGHEST_EXPONENT = 900  # of a right-hand side, which leaves the solution room to grow
_MODERATE_EXPONENT = 16  # leaves room below for any finite condition number


class Scaled:
    """`matrices`, in double precision, stand for a batch whose rows and columns they scale.

    Unless they are `triangular`, both are also put in an order in which no pivot can come from
    another block of a block triangular matrix. Elements that are not finite have no say.
    """

    def __init__(self, a: ndarray, triangular: bool = False) -> None:
        with np.errstate(all="ignore"):
            u, v, reaches, unpaired = assignment.solve(-np.log2(_sizes(a)), not triangular)
        self._rows, self._cols = (np.rint(x).astype(dt.INT64)[:, :, None] for x in (u, v))
        self._order = np.argsort(-reaches, kind="stable") if np.ptp(reaches, 1).any() else None
        matrices = times_power_of_two(_widened(a), self._rows + self._cols.mT)
        matrices[unpaired] = 0  # singular by its zeros alone, which rounding must not hide
        self.matrices = _rows_in_order(_rows_in_order(matrices, self._order).mT, self._order).mT

    def determinant_exponents(self) -> ndarray:
        """Of the powers of two that turn the determinants of `matrices` into the batch's."""
        return -(self._rows + self._cols).sum((1, 2))

    def right_hand_sides(self, b: ndarray) -> tuple[ndarray, ndarray]:
        """Those for `matrices`, and the exponents by which each column was moved into range."""
        sizes = _sizes(b)
        exponents, counts = np.frexp(sizes)[1] + self._rows, sizes != 0
        highest = exponents.max(1, keepdims=True, where=counts, initial=-(2**40))
        lowest = exponents.min(1, keepdims=True, where=counts, initial=2**40)
        shifts = np.maximum((highest + lowest) // 2, highest - _HIGHEST_EXPONENT)
        sides = times_power_of_two(_widened(b), self._rows - shifts)
        return _rows_in_order(sides, self._order), shifts

    def solution(self, x: ndarray, shifts: ndarray) -> ndarray:
        """The batch's, from the solution for `matrices` and `right_hand_sides`."""
        back = None if self._order is None else np.argsort(self._order)
        return times_power_of_two(_rows_in_order(x, back), self._cols + shifts)


def of_moderate_size(matrices: ndarray) -> ndarray:
    """Each times a power of two, so that its norms are far from the ends of the range."""
    _, exponents = np.frexp(_sizes(matrices).max((-2, -1), keepdims=True))
    return times_power_of_two(matrices, _MODERATE_EXPONENT - exponents)


def times_power_of_two(x: ndarray, exponents: ndarray) -> ndarray:
    result, exponents = np.empty(x.shape, x.dtype), exponents.clip(-9999, 9999).astype(dt.INT32)
    with np.errstate(all="ignore"):
        np.ldexp(x.real, exponents, out=result.real)
        if x.dtype in dt.COMPLEX:
            np.ldexp(x.imag, exponents, out=result.imag)
    return result


def _rows_in_order(x: ndarray, order: ndarray | None) -> ndarray:
    return x if order is None else x[np.arange(len(x))[:, None], order]


def _widened(x: ndarray) -> ndarray:
    with np.errstate(all="ignore"):
        return x.astype(np.result_type(x.dtype, dt.FLOAT64), copy=False)


def _sizes(x: ndarray) -> ndarray:
    """Of each element's larger part, or 0 if it is not finite."""
    sizes = np.maximum(abs(x.real), abs(x.imag)) if x.dtype in dt.COMPLEX else abs(x)
    return _widened(np.where(np.isfinite(sizes), sizes, 0))
