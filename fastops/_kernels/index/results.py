"""Whole gathers and scatters: their results, their working precision, and their means."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind
from fastops._core.promotion import Typing
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._kernels.index.sites import ASSIGN, Sites, Update, scratch_for
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.overlap import is_same_view
from fastops._plan.refs import AnyArray, Ref, new
from fastops._plan.steps import Into, step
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


def gathered(sites: Sites, array: Ref) -> Ref:
    """The elements at the sites."""
    return sites.read(array, new(sites.pattern.shape, native(array.dtype)))


def scattered(
    sites: Sites,
    array: Ref,
    values: AnyArray,
    update: Update = ASSIGN,
    scale: AnyArray | None = None,
    include_self: bool = True,
) -> Ref:
    """The array with its sites updated. In place, only they are touched."""
    result = new(array.shape, native(array.dtype))
    arguments = sites, array, values, update, scale, include_self
    return step(_plan, result, *arguments, into=Into.ANY_DTYPE, over=[array], even_if_empty=True)


def _plan(result: Ref, sites: Sites, *arguments: Any) -> None:
    sites = sites.checked(result.shape) if result.buffer.is_argument else sites
    update_copy(result, sites, *arguments)


def update_copy(
    result: Any, sites: Sites, array: Any, values: AnyArray, update: Update, *settings: Any
) -> None:
    """Make `result`, which is the array itself or apart from it, the updated array."""
    dtype, in_place = native(array.dtype), is_same_view(result, array)
    if result.dtype != dtype and not in_place:
        own = scratch_for(result, array.shape, dtype)
        update_copy(own, sites, array, values, update, *settings)
        return copy_into(result, own)
    working = _working_dtype(dtype, update)
    if working is not dtype and _SPARSE * math.prod(sites.pattern.shape) >= array.size:
        wide = copied(array, working)
        _update(sites, wide, values, update, *settings)
        return copy_into(result, wide)
    if not in_place:
        copy_into(result, array)
    if working is dtype:
        return _update(sites, result, values, update, *settings)
    # Only the sites of `wide` are ever set, or used.
    wide, moved = (scratch_for(result, x, working) for x in (array.shape, sites.pattern.shape))
    sites.write(wide, sites.read(array, moved))
    _update(sites, wide, values, update, *settings)
    sites.write(result, sites.read(wide, moved))


def _update(
    sites: Sites,
    array: Any,
    values: AnyArray,
    update: Update,
    scale: AnyArray | None = None,
    include_self: bool = True,
) -> None:
    if not include_self:
        sites.write(array, update.start(native(array.dtype)))
    sites.write(array, values, update, scale)
    if update is MEAN:
        dtype = dt.INT32 if sites.indices[0].size < 2**31 else dt.INT64
        counts = scratch_for(array, array.shape, dtype)
        copy_into(counts, np.zeros((), dtype))
        sites.write(counts, np.ones((), dtype), SUM)
        _divide.run(array, counts, int(include_self), out=array)


def _working_dtype(dtype: DType, update: Update) -> DType:
    """Halves round once, and the mean of small integers does not overflow."""
    if dtype.kind in "iu":
        return dt.INT64 if update is MEAN and dtype.itemsize < 8 else dtype
    return dt.FLOAT32 if dtype.itemsize == 2 and update not in _EXACT else dtype
