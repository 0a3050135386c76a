"""Indexing and assignment with masks and arrays of integers, and the functions that do the same."""

import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._interop.routes.conditions import (
    LONG_COPY,
    NUMBERS,
    as_element,
    can_write,
    is_plain,
)
from fastops._interop.routes.planning import repays_plan_by_bytes
from fastops._interop.routes.screening import any_exceeds
from fastops._interop.routes.table import DONE, route
from fastops._kernels.copy.strided import copy_into
from fastops._kernels.index.checking import check_indices
from fastops._kernels.index.listed import MOST_LISTS, read_listed, write_listed
from fastops._kernels.search.marks import mark
from fastops._kernels.search.masked import fill_marked, replace_marked, select_marked
from fastops._kernels.search.nonzero import nonzero_indices
from fastops._ops.index.gathering import take_along_dim
from fastops._ops.index.indexing import index
from fastops._ops.samples import Call, Data, call
from fastops._plan import grid
from fastops._plan.dims import one_dim
from fastops._plan.operands import ResultSubclass

# The fewest indices that repay a call, by what NumPy spends on each.
_FEW_SLICES = 2048  # of rows, or from several lists
_FEW_ELEMENTS = 1 << 16  # from one list
_SHORT_MASK = 1 << 15  # elements, like the next
_LONG_MASK = 1 << 19  # from which we win however few elements are true
_INDICES = frozenset(dt.INTEGER - {dt.UINT64})
_WHOLE = slice(None)

Lists = tuple[ndarray, ...]


def _leading_arrays(a: ndarray, key: Any) -> tuple[ndarray, Lists]:
    """The arrays that a key starts with, and the view that its slices and ints leave for them."""
    if type(key) is not tuple:
        return a, (key,) if type(key) is ndarray else ()
    count = next((k for k, x in enumerate(key) if type(x) is not ndarray), len(key))
    arrays, rest = key[:count], key[count:]
    if not (arrays and rest):
        return a, arrays
    if not all(type(x) in (slice, int) or x is ... for x in rest):
        return a, ()
    axes = sum([x.ndim if x.dtype == dt.BOOL else 1 for x in arrays])
    return a[(_WHOLE,) * axes + rest], arrays


def _is_mask_for(a: ndarray, arrays: Lists) -> bool:
    mask = arrays[0]
    is_mask = len(arrays) == 1 and mask.dtype == dt.BOOL and mask.ndim > 0
    return is_mask and mask.shape == a.shape[: mask.ndim]


def _is_worth_marking(mask: ndarray) -> bool:
    """NumPy skips quickly over runs of false."""
    if mask.size < _SHORT_MASK or not mask.flags.c_contiguous:
        return False
    return mask.size >= _LONG_MASK or int(np.count_nonzero(mask)) >= _FEW_SLICES


def _as_lists(a: ndarray, arrays: Lists, fewest: float = _FEW_ELEMENTS) -> tuple[ndarray, Lists]:
    """The operands of `read_listed`, with no lists if it cannot serve or would not win."""
    first = arrays[0]
    if _is_mask_for(a, arrays):
        if np.count_nonzero(first) < _FEW_SLICES or not a[(0,) * first.ndim].flags.c_contiguous:
            return a, ()
        rows = a.reshape((-1, *a.shape[first.ndim :]), copy=False)
        return rows, (first.ravel().nonzero()[0],)
    if len(arrays) > min(a.ndim, MOST_LISTS) or first.dtype not in _INDICES or not first.ndim:
        return a, ()
    is_enough = first.size >= (fewest if a.ndim == 1 else _FEW_SLICES)
    if not is_enough and first.size * math.prod(a.shape[len(arrays) :]) * a.itemsize < LONG_COPY:
        return a, ()
    for each in arrays:
        is_list = each.ndim == 1 or each.flags.c_contiguous
        if not is_list or each.shape != first.shape or each.dtype != first.dtype:
            return a, ()
    is_dense = a.ndim == len(arrays) or a[(0,) * len(arrays)].flags.c_contiguous
    return a, arrays if is_dense and (is_enough or a.ndim > 1) else ()


def _keys(d: Data) -> list[tuple[ndarray, Any]]:
    rows, many = d.rows(4), d.indices(d.size, below=d.size) - d.size // 2
    some = d.indices(d.size // 4, below=len(rows))
    pairs = tuple(d.indices(2, d.size // 4))
    masks = [(d.x, d.mask), (rows, some % 2 == 0), (d(*d.shape, 3), d.mask)]
    return [*masks, (d.flat, many), (rows, some), (rows, (some, slice(1, 3))), (d.x, pairs)]


@route(
    ndarray.__getitem__,
    smallest=_SHORT_MASK,
    samples=lambda d: [call(*x) for x in [*_keys(d), (d.x, (_WHOLE, d.indices(8 * d.n)))]],
    when="a mask or up to three integer arrays on the first axes, and `a[:, columns]`",
)
def _getitem(a: ndarray, key: Any) -> Any:
    if not is_plain(a):
        return None
    a, arrays = _leading_arrays(a, key)
    if not arrays:
        return _columns(a, *key) if type(key) is tuple and len(key) == a.ndim == 2 else None
    if arrays[0].shape == a.shape and _is_mask_for(a, arrays):
        return select_marked(a, mark("index", arrays[0])) if _is_worth_marking(arrays[0]) else None
    a, lists = _as_lists(a, arrays)
    return read_listed(a, lists) if lists and a.size else None


def _columns(a: ndarray, rows: Any, columns: Any) -> Any:
    if type(rows) is not slice or type(columns) is not ndarray or columns.dtype != dt.INT64:
        return None
    a = a[rows]
    nbytes = len(a) * columns.size * a.itemsize
    if columns.ndim != 1 or nbytes < 2 * LONG_COPY or a.strides[1] != a.itemsize:
        return None
    if not repays_plan_by_bytes(nbytes, "columns", a.shape, columns.size):
        return None
    # NumPy puts the indexed axis outermost in memory.
    return index(a, (None, columns), out=grid.empty((columns.size, len(a)), a.dtype).T)


def _assignments(d: Data) -> list[Call]:
    calls = [call(a, key, value) for a, key in _keys(d) for value in (3, d(*a[key].shape))]
    return [*calls, call(d(4 * d.n, d.n + 2), np.s_[:, 1:-1], d(4 * d.n, d.n))]


@route(
    ndarray.__setitem__,
    smallest=_SHORT_MASK,
    samples=_assignments,
    when="a mask or up to three integer arrays on the first axes, and slices of 2 MB or more",
)
def _setitem(a: ndarray, key: Any, value: Any) -> Any:
    if not is_plain(a):
        return None
    a, arrays = _leading_arrays(a, key)
    if not arrays:
        return _assign_slice(a, key, value)
    if arrays[0].shape == a.shape and _is_mask_for(a, arrays):
        return _assign_masked(a, arrays[0], value) if _is_worth_marking(arrays[0]) else None
    a, lists = _as_lists(a, arrays, math.inf)
    if not lists or lists[0].size < _FEW_SLICES or (values := _values_for(a, lists, value)) is None:
        return None
    write_listed(a, lists, values)
    return DONE


def _is_castable(value: ndarray, dtype: np.dtype[Any]) -> bool:
    return value.dtype == dtype or (value.dtype in NUMBERS and np.can_cast(value.dtype, dtype))


def _assign_slice(a: ndarray, key: Any, value: Any) -> Any:
    if type(value) is not ndarray or value.nbytes < LONG_COPY:
        return None
    parts = key if type(key) is tuple else (key,)
    if not all(type(x) in (slice, int) or x is ... for x in parts):
        return None
    target = a[key]
    if target.shape != value.shape or not _is_castable(value, a.dtype):
        return None
    if not can_write(target, value) or not repays_plan_by_bytes(
        value.nbytes, "assign", value.shape
    ):
        return None
    copy_into(target, value)
    return DONE


def _assign_masked(a: ndarray, mask: ndarray, value: Any) -> Any:
    if type(value) is not ndarray or not value.ndim:
        if not can_write(a, mask):
            return None
        element = as_element(value, a.dtype)
        fill_marked(a, mark("index", mask), element)
        return DONE
    if value.ndim != 1 or not _is_castable(value, a.dtype) or not can_write(a, mask, value):
        return None
    if (marks := mark("index", mask)).total != len(value):
        return None
    replace_marked(a, marks, np.ascontiguousarray(value, a.dtype))
    return DONE


def _values_for(a: ndarray, lists: Lists, value: Any) -> ndarray | None:
    """The values for `write_listed`, if it can write them. Raises at an index out of range."""
    row = a.shape[len(lists) :]
    if type(value) is not ndarray or not value.ndim:
        value = np.full(row, as_element(value, a.dtype))
    elif value.shape not in (row, lists[0].shape + row) or not _is_castable(value, a.dtype):
        return None
    elif lists[0].strides[0] <= 0 or (lists[0].ndim > 1 and not value.flags.c_contiguous):
        return None  # NumPy might visit repeated indices in another order
    if not a.size or not can_write(a, value, *lists):
        return None
    for each, bound in zip(lists, a.shape, strict=False):
        check_indices("index", each, bound, negative=True)
    return np.ascontiguousarray(value, a.dtype)


_COMBINED = {np.add: operator.add, np.subtract: operator.sub}
# Adding less than half the gap between the largest floats cannot overflow.
_HARMLESS = {dt.FLOAT32: 2.0**102, dt.FLOAT64: 2.0**969}


@route(
    np.ufunc.at,
    smallest=4 * _FEW_SLICES,
    samples=lambda d: [
        call(ufunc, a, key, value)
        for a, key in _keys(d)[3:]
        for ufunc, value in ((np.add, d(*a[key].shape)), (np.subtract, 1))
    ],
    when="`add` and `subtract`, with up to three integer arrays on the first axes",
)
def _at(ufunc: np.ufunc, a: Any, key: Any, value: Any) -> Any:
    if ufunc not in _COMBINED or not is_plain(a):
        return None
    if a.dtype not in _HARMLESS and a.dtype not in dt.INTEGER:
        return None
    # Here a Python number counts as int64 or float64, and the sum is cast back.
    given = np.asarray(value).dtype
    is_whole = type(value) is int and abs(value) <= 2**24 and a.dtype != dt.UINT64
    if not (is_whole or np.can_cast(given, a.dtype)):
        return None
    if type(key) is tuple:
        key = tuple([np.asarray(x) if isinstance(x, ResultSubclass) else x for x in key])
    a, arrays = _leading_arrays(a, key)
    if not arrays or arrays[0].dtype == dt.BOOL:
        return None
    a, lists = _as_lists(a, arrays, 2 * _FEW_ELEMENTS if given == a.dtype else _FEW_SLICES)
    if not lists or (values := _values_for(a, lists, value)) is None:
        return None
    if a.dtype in _HARMLESS and any_exceeds.run(values, _HARMLESS[a.dtype]):
        return None
    write_listed(a, lists, values, _COMBINED[ufunc])
    return DONE


def _takes(d: Data) -> list[Call]:
    many, rows = d.indices(*d.shape, below=d.size), d.indices(d.size, below=d.size // 4)
    return [call(d.x, many), call(d.rows(4), rows, axis=0), call(d.x, d.indices(4 * d.n), 1)]


@route(np.take, smallest=2 * _FEW_ELEMENTS, samples=_takes, when='`mode="raise"`, without `out`')
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    if not (is_plain(a) and is_plain(indices)) or out is not None or mode != "raise":
        return None
    if axis is None:
        a, axis = a.reshape(-1, copy=False), 0
    if type(axis) is not int or indices.dtype not in _INDICES:
        return None
    axis = one_dim("take", axis, a.ndim)
    nbytes = a.nbytes // a.shape[axis] * indices.size
    if not axis:
        if indices.size * a.ndim < 2 * _FEW_ELEMENTS and nbytes < LONG_COPY:
            return None
        a, lists = _as_lists(a, (indices,))
        return read_listed(a, lists) if lists else None
    if nbytes < LONG_COPY or indices.dtype != dt.INT64:
        return None
    if not repays_plan_by_bytes(nbytes, "take", a.shape, indices.shape, axis):
        return None
    return index(a, (*[None] * axis, indices))


@route(
    np.take_along_axis,
    smallest=4 * _FEW_SLICES,
    samples=lambda d: [call(d.x, d.indices(*d.shape) - 3, axis) for axis in (0, -1)],
)
def _take_along_axis(arr: Any, indices: Any, axis: Any) -> Any:
    if not (is_plain(arr) and is_plain(indices)) or type(axis) is not int:
        return None
    if indices.size < _FEW_SLICES or not indices.flags.c_contiguous:
        return None
    if not repays_plan_by_bytes(32 * indices.size, "along", arr.shape, indices.shape, axis):
        return None
    return take_along_dim(arr, indices, axis)


def _masks(d: Data) -> list[Call]:
    return [call(x) for x in (d.mask, d.x * d.mask, d.flat > 0)]


@route(np.nonzero, smallest=_FEW_ELEMENTS, samples=_masks)
def nonzero(a: Any) -> Any:
    if not is_plain(a) or not a.flags.c_contiguous:
        return None
    if a.dtype == dt.BOOL and a.ndim == 1 and a.size < _FEW_ELEMENTS:
        return None
    return tuple(nonzero_indices("nonzero", a).T)


@route(np.flatnonzero, smallest=_FEW_ELEMENTS, samples=_masks)
def _flatnonzero(a: Any) -> Any:
    found = nonzero(a.reshape(-1, copy=False)) if is_plain(a) else None
    return found and found[0]
