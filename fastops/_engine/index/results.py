"""Whole gathers and scatters: their `out`, their working precision, and their means."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import DType, Kind
from fastops._engine import grid, operands
from fastops._engine.copy.strided import copy_into
from fastops._engine.describing import describing
from fastops._engine.index.sites import ASSIGN, Sites, Update
from fastops._engine.map.pointwise import Pointwise
from fastops._promotion import Typing
from fastops._simd.complex import Complex, Number, multiply_add
from fastops._simd.lanes import Lanes, at_least, maximum, minimum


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
    name, shape, dtype = sites.name, sites.pattern.shape, _native(array.dtype)
    if out is None:
        return operands.like_inputs(sites.read(array, _empty(name, shape, dtype)), inputs)
    (target,) = operands.as_outs(name, out, shape, [dtype])
    if target.dtype != dtype or _overlaps(target, array, *sites.indices):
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
    name, dtype = sites.name, _native(array.dtype)
    working = _working_dtype(dtype, update)
    if out is None:
        target = _empty(name, array.shape, dtype)
    else:
        (target,) = operands.as_outs(name, out, array.shape, [dtype])
    if describing():
        return operands.like_inputs(target, inputs) if out is None else out

    in_place = out is not None and _is_same_view(target, array)
    direct = target.dtype == dtype
    if out is not None:
        sites.check(array)
        direct &= in_place or not _overlaps(target, array)
        if _overlaps(target, values):
            values = values.copy()
        if _overlaps(target, *sites.indices):
            sites = Sites(name, sites.pattern, [index.copy() for index in sites.indices])
    result = target if direct or in_place else grid.empty(array.shape, dtype)
    sparse = _SPARSE * math.prod(sites.pattern.shape) < array.size
    if not in_place and (working == dtype or sparse):
        copy_into(result, array)

    if working == dtype:
        _update(sites, result, values, update, scale, include_self)
    elif sparse:  # pages of `wide` that hold no site are never touched
        wide, moved = grid.empty(array.shape, working), grid.empty(sites.pattern.shape, working)
        sites.write(wide, sites.read(array, moved))
        _update(sites, wide, values, update, scale, include_self)
        sites.write(result, sites.read(wide, moved))
    else:
        copy_into(wide := grid.empty(array.shape, working), array)
        _update(sites, wide, values, update, scale, include_self)
        copy_into(result, wide)
    if result is not target:
        copy_into(target, result)
    return operands.like_inputs(target, inputs) if out is None else out


def _update(
    sites: Sites,
    array: ndarray,
    values: ndarray,
    update: Update,
    scale: ndarray | None,
    include_self: bool,
) -> None:
    if not include_self:
        sites.write(array, update.start(_native(array.dtype)))
    sites.write(array, values, update, scale)
    if update is MEAN:
        counts = np.zeros(array.shape, dt.INT32 if sites.indices[0].size < 2**31 else dt.INT64)
        sites.write(counts, np.ones((), counts.dtype), SUM)
        _divide.run(array, counts, int(include_self), out=array)


def _working_dtype(dtype: DType, update: Update) -> DType:
    """Halves round once, and the mean of small integers does not overflow."""
    if update is MEAN and dtype.kind in "iu" and dtype.itemsize < 8:
        return dt.INT64
    return dtype if update in (ASSIGN, LARGEST, SMALLEST) else dt.compute_dtype(dtype)


def _native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def _empty(name: str, shape: tuple[int, ...], dtype: DType) -> ndarray:
    try:
        return grid.empty(shape, dtype)
    except ValueError:
        raise ValueError(f"{name}: shape {shape} is too large for an array") from None


def _overlaps(target: ndarray, *others: ndarray) -> bool:
    return any(np.may_share_memory(target, other) for other in others)


def _is_same_view(a: ndarray, b: ndarray) -> bool:
    return a is b or (a.dtype, a.strides, a.ctypes.data) == (b.dtype, b.strides, b.ctypes.data)
