"""NumPy's operators, ufuncs, casts and assignments."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls import scalars, views
from fastops._fusion.calls.powers import (
    power_formula,
)
from fastops._fusion.calls.samples import new_like, sample_of
from fastops._fusion.calls.scalars import Weak
from fastops._fusion.calls.table import Gives, Handler, handles
from fastops._fusion.errors import Unsupported
from fastops._fusion.instructions import OUT_OF_PLACE
from fastops._graph.nodes import Map, conversion
from fastops._interop.ufunc_formulas import plain_formula
from fastops._interop.ufunc_routes import route_of
from fastops._plan import operands, overlap
from fastops._plan.refs import Ref
from fastops._plan.steps import step
from fastops._simd.lang.flow import select

UFUNCS: dict[Any, np.ufunc] = {
    getattr(operator, name): getattr(np, ufunc)
    for name, ufunc in map(
        str.split,
        "add add,sub subtract,mul multiply,truediv divide,floordiv floor_divide,mod remainder,"
        "pow power,lshift left_shift,rshift right_shift,and_ bitwise_and,or_ bitwise_or,"
        "xor bitwise_xor,lt less,le less_equal,gt greater,ge greater_equal,eq equal,ne not_equal,"
        "neg negative,pos positive,invert invert,abs absolute".split(","),
    )
}
_OVERHEAD = 500


def mapped(work: Map, sample: Any, *given: Any) -> Ref:
    shape = operands.broadcast(work.name, [x.shape for x in given if type(x) is Ref])
    return step(work, new_like(sample, shape), *map(scalars.converted, given, work.dtypes))


@functools.cache
def handler_for(ufunc: np.ufunc) -> Handler | None:
    if not route_of(ufunc):
        return None

    def call(*given: Any, out: Any = None) -> Ref:
        (out,) = given[ufunc.nin :] or (out if type(out) is tuple else [out])
        result = _applied(ufunc, ufunc, *given[: ufunc.nin])
        return result if out is None else _into(out, result)

    return Handler(call, Gives.ELEMENTS, _OVERHEAD, True)


def _applied(spelling: Callable[..., Any], ufunc: np.ufunc, *inputs: Any) -> Ref:
    *dtypes, result = ufunc.resolve_dtypes((*map(scalars.dtype_or_weak_type, inputs), None))
    route = route_of(ufunc)
    assert route
    if len(set(dtypes)) > 1 or dtypes[0] not in route.takes or dt.is_bfloat16(dtypes[0]):
        is_square = ufunc is np.power and type(inputs[1]) is int and inputs[1] == 2
        if not (is_square and result in dt.COMPLEX and spelling is operator.pow):
            raise Unsupported(f"no kernel has {ufunc.__name__} of {dtypes[0]}")
    formula = power_formula(result, *inputs) if ufunc is np.power else plain_formula(route, result)
    if (sample := sample_of(spelling, *inputs)).dtype != result:
        raise Unsupported("NumPy has a rule of its own for these dtypes")
    return mapped(Map(ufunc.__name__, formula, tuple(dtypes)), sample, *inputs)


def _in_place(spelling: Any, target: Ref, value: Any) -> Ref:
    return _into(target, _applied(spelling, UFUNCS[spelling], target, value))


for _spelling, _ufunc in UFUNCS.items():
    handles(_spelling, gives=Gives.ELEMENTS, overhead=_OVERHEAD, is_pointwise=True)(
        functools.partial(_applied, _spelling, _ufunc)
    )
for _update, _spelling in OUT_OF_PLACE.items():
    if _spelling in UFUNCS:
        handles(_update, gives=Gives.ELEMENTS, overhead=_OVERHEAD)(
            functools.partial(_in_place, _spelling)
        )


def _into(out: Any, result: Ref) -> Ref:
    if type(out) is not Ref or not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise Unsupported("the result cannot be cast to its target")
    return write(out, result)


def _check_target(target: Ref) -> None:
    if not target.ndim:
        raise Unsupported("it writes a single element")
    is_folded = any(
        n > 1 and not step for n, step in zip(target.shape, target.strides, strict=True)
    )
    if not target.is_writable or is_folded or target.buffer.overlaps_itself:
        raise ValueError("the target is read-only, or overlaps itself")


def _assignable(value: Any, dtype: DType) -> Any:
    """The value as assignment converts it. That may check a number, but never an array."""
    kind = scalars.dtype_or_weak_type(value)
    if np.dtype(kind).kind == "c" and dtype not in dt.COMPLEX:
        raise Unsupported("it discards an imaginary part")
    if dt.is_bfloat16(dtype) or dt.is_bfloat16(np.dtype(kind)):
        raise Unsupported("bfloat16 has casts of its own")
    if type(value) not in (Ref, Weak):
        element = np.empty(1, dtype)
        with np.errstate(all="ignore"):
            element[:] = value
        return element[0]
    is_number = type(value) is Weak or not value.ndim
    if is_number and dtype in dt.INTEGER and kind is not int and not np.can_cast(kind, dtype):
        raise Unsupported("it needs the value of a number")
    return scalars.converted(value, dtype)


def write(target: Ref, value: Any) -> Ref:
    _check_target(target)
    value = _assignable(value, target.dtype)
    if type(value) is Ref:
        if overlap.is_same_view(value, target):
            return target
        np.broadcast_to(value, target.shape)
    return step(conversion(target.dtype), target, value)


@handles(operator.setitem, gives=Gives.ARRAY, overhead=300)
def _set_item(array: Ref, key: Any, value: Any) -> Ref:
    if type(key) is Ref:
        return _set_masked(array, key, value)
    target = views.item(array, key)
    if type(value) is Ref and value.ndim > target.ndim:
        raise Unsupported("the value has more dimensions than its target")
    are_lines = type(value) is Ref and target.ndim == value.ndim == 1
    if are_lines and value.strides != target.strides and overlap.may_share_elements(target, value):
        raise Unsupported("NumPy copies such an overlap element by element")
    return write(target, value)


def _check_mask(array: Ref, mask: Ref) -> None:
    if mask.dtype != dt.BOOL or not mask.ndim or mask.ndim != array.ndim:
        raise Unsupported("it indexes by an array")
    if mask.shape != array.shape:
        raise IndexError("the mask does not fit")


def _set_masked(array: Ref, mask: Ref, value: Any) -> Ref:
    if type(value) is Ref and value.ndim:
        raise Unsupported("the data decides where its values go")
    return put_selected(array, mask, value)


def selected(array: Ref, mask: Ref) -> Ref:
    """`array[mask]` with the other elements still there, for what only goes back through it."""
    _check_mask(array, mask)
    return _astype(array, array.dtype)


def put_selected(array: Ref, mask: Ref, value: Any) -> Ref:
    _check_mask(array, mask)
    _check_target(array)
    if overlap.may_share_elements(array, mask):
        raise Unsupported("the mask overlaps its array")
    is_rare = type(value) is Ref and value.ndim > 0
    work = Map("where", select, (dt.BOOL, array.dtype, array.dtype), is_rare)
    return step(work, array, mask, _assignable(value, array.dtype), array)


@handles("fill", gives=Gives.ARRAY, overhead=200)
def _fill(array: Ref, value: Any, /) -> None:
    if type(value) is Ref and value.ndim:
        raise Unsupported("it fills with an array")
    write(array, value)


@handles(np.copyto, gives=Gives.ARRAY, overhead=400)
def _copy_to(dst: Ref, src: Ref) -> None:
    if type(src) is not Ref or not src.ndim or not np.can_cast(src.dtype, dst.dtype, "same_kind"):
        raise Unsupported("NumPy has to check its cast")
    _set_item(dst, ..., src)


@handles(np.where, gives=Gives.ARRAY, overhead=1200, is_pointwise=True)
def _where(condition: Any, x: Any, y: Any, /) -> Ref:
    for each in condition, x, y:
        scalars.dtype_or_weak_type(each)
    sample = sample_of(np.where, condition, x, y)
    work = Map("where", select, (dt.BOOL, sample.dtype, sample.dtype))
    return mapped(work, sample, condition, x, y)


def _cast(sample: Any, array: Ref, value: Any) -> Ref:
    return step(
        conversion(sample.dtype), new_like(sample, array.shape), _assignable(value, sample.dtype)
    )


@handles("astype", gives=Gives.ARRAY, overhead=400, is_pointwise=True)
def _astype(array: Ref, dtype: Any, order: str = "K") -> Ref:
    if array.dtype in dt.COMPLEX and np.dtype(dtype).kind != "c":
        raise Unsupported("it discards an imaginary part")
    if order not in ("K", "C") or not array.ndim:
        raise Unsupported("it is no usual cast")
    return _cast(sample_of(np.ndarray.astype, array, dtype, order), array, array)


@handles("copy", gives=Gives.ARRAY, overhead=300)
def _copy(array: Ref, order: str = "C") -> Ref:
    return _astype(array, array.dtype, order)


@handles(np.copy, gives=Gives.ARRAY, overhead=400)
def _copy_alike(a: Ref, order: str = "K") -> Ref:
    return _astype(a, a.dtype, order)


@handles(np.full_like, gives=Gives.ARRAY, overhead=1500)
def _full_like(a: Ref, fill_value: Any, dtype: Any = None) -> Ref:
    sample = sample_of(np.empty_like, a, dtype)
    if not np.can_cast(sample_of(np.add, sample, fill_value).dtype, sample.dtype):
        raise Unsupported("NumPy has to check its cast")
    if type(fill_value) is Ref and fill_value.ndim:
        raise Unsupported("it fills with an array")
    return _cast(sample, a, fill_value)


for _function, _value in (np.zeros_like, False), (np.ones_like, True):
    handles(_function, gives=Gives.ARRAY, overhead=1500)(
        lambda a, dtype=None, *, _value=_value: _full_like(a, _value, dtype)
    )


@handles(np.clip, "clip", gives=Gives.ELEMENTS, overhead=2500)
def _clip(a: Ref, low: Any = None, high: Any = None, /, *, out: Any = None, **named: Any) -> Ref:
    if named and not (named.keys() == {"min", "max"} and low is high is None):
        raise Unsupported("it has unusual arguments")
    low, high = named.get("min", low), named.get("max", high)
    if type(a) is not Ref or low is high is None:
        raise Unsupported("it has unusual arguments")
    ufunc = np.minimum if low is None else np.maximum if high is None else np._core.umath.clip  # type: ignore[attr-defined]
    result = _applied(ufunc, ufunc, *(x for x in (a, low, high) if x is not None))
    return result if out is None else _into(out, result)


@handles(np.round, np.around, "round", gives=Gives.ELEMENTS, overhead=1500)
def _round(a: Ref, decimals: int = 0) -> Ref:
    """By NumPy's own steps."""
    if a.dtype not in (dt.FLOAT32, dt.FLOAT64) or type(decimals) is not int or abs(decimals) > 22:
        raise Unsupported("no kernel rounds like this")
    if not decimals:
        return _applied(np.rint, np.rint, a)
    if not a.flags.c_contiguous:
        raise Unsupported("its result has an order of its own")
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scaled = _applied(there, there, a, scale := 10.0 ** abs(decimals))
    return _applied(back, back, _applied(np.rint, np.rint, scaled), scale)


@handles(np.diff, gives=Gives.ARRAY, overhead=2000)
def _diff(a: Ref, n: int = 1, axis: int = -1) -> Ref:
    if type(n) is not int or n != 1 or a.dtype == dt.BOOL:
        raise Unsupported("it is no first difference of numbers")
    before = [slice(None)] * np.lib.array_utils.normalize_axis_index(axis, a.ndim)
    return _applied(np.subtract, np.subtract, a[*before, 1:], a[*before, :-1])


def outer(ufunc: np.ufunc, a: Ref, b: Ref, /) -> Ref:
    if not (route_of(ufunc) and type(a) is type(b) is Ref and a.ndim == b.ndim == 1):
        raise Unsupported("it is no outer product of vectors")
    return _applied(ufunc, ufunc, a[:, None], b)


handles(np.outer, gives=Gives.ARRAY, overhead=2000)(functools.partial(outer, np.multiply))
