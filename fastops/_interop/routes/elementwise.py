"""Functions that are no ufuncs but work an element at a time, and `count_nonzero`."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._core.registry import OPS
from fastops._interop import ufunc_calls
from fastops._interop.routes.conditions import (
    NUMBERS,
    SINGLE_AND_DOUBLE,
    as_element,
    can_write,
    is_in_c_order,
    is_plain,
)
from fastops._interop.routes.indexing import nonzero
from fastops._interop.routes.planning import repays_plan_by_bytes
from fastops._interop.routes.table import SMALLEST, route
from fastops._interop.ufunc_calls import typed_kernel, underflow_matters
from fastops._kernels.map.loops import Flagged
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.samples import Call, Data, call
from fastops._plan.dims import one_dim
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import Lanes, isfinite, isinf, isnan, rint, where

_MOST_DECIMALS = 22  # whose power of ten is exact
_MOST_DIFFERENCES = 4
_LONG_CAST = 2 << 20  # bytes read and written


class _Flagging(Pointwise):
    """Its formula flags the elements that NumPy might warn of, and `run` then gives None."""

    def __init__(self, name: str, formula: Callable[..., Any], given: DType, result: DType) -> None:
        given, result = dt.canonical(name, given), dt.canonical(name, result)
        super().__init__(name, formula, lambda _, x: Typing((given,) * len(x), result, result))

    def _conclude(self, result: Any, status: int) -> Any:
        return None if status else result


def _has_plain_order(a: Any) -> bool:
    """Whether our result has the layout that NumPy gives when it keeps the input's."""
    return is_plain(a) and (a.flags.forc or is_in_c_order(a))


@route(
    np.where,
    smallest=1 << 15,
    samples=lambda d: [call(d.mask, d.x, 0.0), call(d.mask, d.row, d.y), call(d.mask)],
)
def _where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    x, y = choices
    kinds = ufunc_calls.dtype_or_weak_type(x), ufunc_calls.dtype_or_weak_type(y)
    if type(condition) is not ndarray or kinds[0] is None or kinds[1] is None:
        return None
    if (dtype := np.result_type(x, y)) not in NUMBERS:
        return None
    operands = [condition, ufunc_calls.as_array(x, dtype), ufunc_calls.as_array(y, dtype)]
    kernel = typed_kernel("where", select, (dt.BOOL, dtype, dtype, dtype))
    if all(each.flags.c_contiguous for each in operands):
        return kernel.run(*operands)
    return kernel.run(*operands, out=ufunc_calls.numpys_layout(operands, dtype))


@functools.cache
def _cast(given: DType, result: DType) -> Pointwise:
    def formula(x: Lanes) -> Any:
        if result.kind in "iu" and given.kind == "f":
            # The bounds round inwards, if at all.
            limits = np.iinfo(result)
            return Flagged(x, [~((x > float(limits.min - 1)) & (x < float(limits.max + 1)))])
        if result.kind == "f" and not np.can_cast(given, result):
            overflows = isinf(convert(x, result))
            return Flagged(x, [overflows & isfinite(x) if x.is_float else overflows])
        return x

    return _Flagging("astype", formula, given, result)


@route(
    ndarray.astype,
    smallest=1 << 19,
    samples=lambda d: [call(d.x, x) for x in ("f2", "f4", "f8", int, "i1", bool, complex)],
    when="casts that give no warning",
)
def _astype(a: ndarray, dtype: Any, *, copy: Any = True) -> Any:
    if not _has_plain_order(a) or type(copy) is not bool:
        return None
    result = np.dtype(dtype)
    # `long long` equals `long`, and a dtype with metadata the one without.
    if result not in NUMBERS or result is not dt.canonical("astype", result):
        return None
    if a.dtype.kind == "c" or (result.kind == "c" and not np.can_cast(a.dtype, result)):
        return None
    if result == a.dtype and not copy:
        return None
    is_slow = dt.FLOAT16 in (a.dtype, result)
    if not is_slow and a.size * (a.itemsize + result.itemsize) < _LONG_CAST:
        return None
    if a.dtype.kind == result.kind == "f" and underflow_matters():
        return None
    return _cast(a.dtype, result).run(a)


@functools.cache
def _rounding(dtype: DType, decimals: int) -> Pointwise:
    def formula(x: Lanes) -> Flagged:
        scale = 10.0 ** abs(decimals)
        rounded = rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale
        return Flagged(rounded, [isinf(rounded) & isfinite(x)])

    return _Flagging("round", formula, dtype, dtype)


@route(
    np.round,
    np.around,
    smallest=1 << 15,
    samples=lambda d: [call(d.x, 2), call(d.x * 100, decimals=-1)],
    when="float32 and float64, with `decimals`",
)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    if not _has_plain_order(a) or a.dtype not in SINGLE_AND_DOUBLE or out is not None:
        return None
    if type(decimals) is not int or not 0 < abs(decimals) <= _MOST_DECIMALS or underflow_matters():
        return None
    return _rounding(a.dtype, decimals).run(a)


def _replaced(x: Lanes, nan: Lanes, posinf: Lanes, neginf: Lanes) -> Lanes:
    return where(isnan(x), nan, where(isinf(x), where(x > 0, posinf, neginf), x))


@route(
    np.nan_to_num,
    smallest=1 << 14,
    samples=lambda d: [call(d.x), call(d.x, nan=-1, posinf=9.5, neginf=0), call(d.x, copy=False)],
    when="real floats",
)
def _nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not _has_plain_order(x) or x.dtype.kind != "f" or type(copy) is not bool:
        return None
    if not (copy or can_write(x)):
        return None
    limit = dt.largest(x.dtype)
    values = nan, limit if posinf is None else posinf, -limit if neginf is None else neginf
    kernel = typed_kernel("nan_to_num", _replaced, (x.dtype,) * 5)
    return kernel.run(x, *[as_element(v, x.dtype) for v in values], out=None if copy else x)


@functools.cache
def _differences(dtype: DType) -> Pointwise:
    def formula(*shifted: Lanes) -> Any:
        values = shifted
        while len(values) > 1:
            values = tuple(b - a for a, b in itertools.pairwise(values))
        if dtype not in SINGLE_AND_DOUBLE:
            return values[0]
        huge = [abs(x) > dt.largest(dtype) / 2**_MOST_DIFFERENCES for x in shifted]
        return Flagged(values[0], [functools.reduce(operator.or_, huge)])

    return _Flagging("diff", formula, dtype, dtype)


@route(
    np.diff,
    smallest=1 << 18,
    samples=lambda d: [call(d.x), call(d.x, axis=0), call(d.flat, 3)],
    when="up to four times over, without `prepend` and `append`",
)
def _diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    if (
        not is_plain(a)
        or not is_in_c_order(a)
        or not (a.dtype in SINGLE_AND_DOUBLE or a.dtype.kind in "iu")
    ):
        return None
    if type(n) is not int or type(axis) is not int or not 0 < n <= _MOST_DIFFERENCES:
        return None
    axis = one_dim("diff", axis, a.ndim)
    if (length := a.shape[axis] - n) < 1:
        return None
    before = (slice(None),) * axis
    return _differences(a.dtype).run(*[a[(*before, slice(k, k + length))] for k in range(n + 1)])


def _along_axes(d: Data) -> list[Call]:
    x = d.x * d.mask
    return [call(x), call(x, 0), call(x, axis=-1, keepdims=True)]


_COUNT = type(np.count_nonzero(np.zeros(1)))  # an int before NumPy 2.3


@route(
    np.count_nonzero,
    smallest=1 << 15,
    samples=_along_axes,
    when="along one axis, or all of an array of floats",
)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    if type(a) is not ndarray or (axis is None and (keepdims or a.dtype.kind in "biu")):
        return None
    if not is_plain(a) or not a.flags.c_contiguous or type(keepdims) is not bool:
        return None
    if not (axis is None or type(axis) is int) or not repays_plan_by_bytes(
        a.nbytes, "count", a.shape
    ):
        return None
    counts = OPS["count_nonzero"].function(a, axis)
    if axis is None:
        return _COUNT(counts[()])
    return np.expand_dims(counts, axis) if keepdims else counts[()]


@route(
    np.outer, smallest=4 * SMALLEST, samples=lambda d: [call(d.flat[: 4 * SMALLEST], d.row[:32])]
)
def _outer(a: Any, b: Any) -> Any:
    if not (is_plain(a) and is_plain(b)):
        return None
    return ufunc_calls.try_call(np.multiply, [a.ravel()[:, None], b.ravel()], {})
