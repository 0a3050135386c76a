"""Whole gathers and scatters: their `out`, their working precision, and their means."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Typing
from fastops._kernels.copy.destination import allocate, checked_out
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._kernels.index.sites import ASSIGN, Sites, Update
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan import grid, operands
from fastops._plan.describing import describing
from fastops._plan.overlap import is_same_view, may_overlap
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.fused_multiply import multiply_add
from fastops._simd.lang.lanes import Lanes, at_least, maximum, minimum


def _add(element: Number, value: Number, scale: Number) -> Number:
    return element + value


def _add_scaled(element: Number, value: Number, scale: Number) -> Number:
    return multiply_add(value, scale, element)


def _multiply(element: Number, value: Number, scale: Number) -> Number:
    return element * value


def _larger(element: Lanes, value: Lanes, scale: Lanes) -> Lanes:
    return maximum(element, value)


def _smaller(element: Lanes, value: Lanes, scale: Lanes) -> Lanes:
    return minimum(element, value)


SUM = Update(_add, _add)
SCALED_SUM = Update(_add_scaled, _add)
MEAN = Update(_add, _add)  # a sum, which `scattered` divides
PRODUCT = Update(_multiply, None, 1)  # regrouped, it could overflow where the plain loop does not
LARGEST = Update(_larger, _larger, -math.inf)
SMALLEST = Update(_smaller, _smaller, math.inf)

_EXACT = ASSIGN, LARGEST, SMALLEST
_SPARSE = 8  # elements of the array for each site, from which only the sites are converted


def _with_counts(name: str, kinds: Sequence[Kind]) -> Typing:
    dtype = kinds[0].dtype
    return Typing((dtype, dt.real_dtype(dtype), dt.real_dtype(dtype)), dtype, dtype)


def _mean(total: Number, count: Lanes, extra: Lanes) -> Number:
    """Integers round down."""
    count = at_least(count + extra, 1)
    if isinstance(total, Complex) or total.is_float:
        return total / count
    return total // count - (total % count < 0).to(total.dtype)


_divide = Pointwise("mean", _mean, _with_counts)


def gathered(sites: Sites, array: ndarray, out: Any, inputs: Sequence[Any]) -> Any:
    """The elements at the sites: in `out`, or in a new array of the inputs' type."""
    name, shape, dtype = sites.name, sites.pattern.shape, native(array.dtype)
    if out is None:
        return operands.like_inputs(sites.read(array, allocate(name, shape, dtype)), inputs)
    target = checked_out(name, out, shape, dtype)
    if target.dtype != dtype or may_overlap(target, array, *sites.indices):
        copy_into(target, sites.read(array, grid.empty(shape, dtype)))
    else:
        sites.check(array)
        sites.read(array, target)
    return out


def scattered(
    sites: Sites,
    array: ndarray,
    values: ndarray,
    out: Any,
    inputs: Sequence[Any],
    update: Update = ASSIGN,
    scale: ndarray | None = None,
    include_self: bool = True,
) -> Any:
    """The array with its sites updated: in `out`, or in a new array of the inputs' type."""
    name, dtype = sites.name, native(array.dtype)
    if out is None:
        result = allocate(name, array.shape, dtype)
        if not describing():
            _update_copy(sites, array, result, values, update, scale, include_self)
        return operands.like_inputs(result, inputs)

    target = checked_out(name, out, array.shape, dtype)
    if describing():
        return out
    sites.check(array)
    if may_overlap(target, values):
        values = copied(values)
    if may_overlap(target, *sites.indices):
        sites = Sites(name, sites.pattern, [copied(index) for index in sites.indices])
    if is_same_view(target, array):
        result = array = target
    elif target.dtype == dtype and not may_overlap(target, array):
        result = target
    else:
        result = grid.empty(array.shape, dtype)
    _update_copy(sites, array, result, values, update, scale, include_self)
    if result is not target:
        copy_into(target, result)
    return out


def _update_copy(
    sites: Sites, array: ndarray, result: ndarray, values: ndarray, update: Update, *settings: Any
) -> None:
    """Make `result`, which is the array itself or apart from it, the updated array."""
    dtype = native(array.dtype)
    working = _working_dtype(dtype, update)
    if working is not dtype and _SPARSE * math.prod(sites.pattern.shape) >= array.size:
        wide = copied(array, working)
        _update(sites, wide, values, update, *settings)
        return copy_into(result, wide)
    if result is not array:
        copy_into(result, array)
    if working is dtype:
        return _update(sites, result, values, update, *settings)
    # Only the sites of `wide` are ever set, or used.
    wide, moved = grid.empty(array.shape, working), grid.empty(sites.pattern.shape, working)
    sites.write(wide, sites.read(array, moved))
    _update(sites, wide, values, update, *settings)
    sites.write(result, sites.read(wide, moved))


def _update(
    sites: Sites,
    array: ndarray,
    values: ndarray,
    update: Update,
    scale: ndarray | None,
    include_self: bool,
) -> None:
    if not include_self:
        sites.write(array, update.start(native(array.dtype)))
    sites.write(array, values, update, scale)
    if update is MEAN:
        counts = np.zeros(array.shape, dt.INT32 if sites.indices[0].size < 2**31 else dt.INT64)
        sites.write(counts, np.ones((), counts.dtype), SUM)
        _divide.run(array, counts, int(include_self), out=array)


def _working_dtype(dtype: DType, update: Update) -> DType:
    """Halves round once, and the mean of small integers does not overflow."""
    if dtype.kind in "iu":
        return dt.INT64 if update is MEAN and dtype.itemsize < 8 else dtype
    return dt.FLOAT32 if dtype.itemsize == 2 and update not in _EXACT else dtype
