"""The functions and methods that a compiled loop can call. Handlers take `values`."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import arrays, folds, numbers, operators
from fastops._fusion.loops.arrays import NONE
from fastops._fusion.loops.machine import require
from fastops._fusion.loops.numbers import cast, index_of, sample_of, type_from
from fastops._fusion.loops.operators import either, operate, pointwise, truth
from fastops._fusion.loops.sequences import LARGEST
from fastops._fusion.loops.values import (
    NUMBERS,
    Array,
    Constant,
    Range,
    Scalar,
    Value,
    Word,
    Zip,
    dtype_of,
    integer,
    literal,
    word,
)
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import ceil, floor, rint, trunc

_HANDLERS: dict[Any, Callable[..., Value]] = {}  # by function, or by a method's name


def _handles(*keys: Any) -> Callable[[Any], Any]:
    def register(handler: Any) -> Any:
        _HANDLERS.update(dict.fromkeys(keys, handler))
        return handler

    return register


def handler_for_method(name: str) -> Callable[..., Value] | None:
    return _HANDLERS.get(name)


def handler_for(callee: Any) -> Callable[..., Value] | None:
    if type(callee) is np.ufunc and callee is not np.matmul:
        return lambda *given: pointwise(callee, callee, *given)
    is_hashable = type(callee) in (type, type(len), type(np.sum), type(np.ones))
    return _HANDLERS.get(callee) if is_hashable else None


def call(handler: Callable[..., Value], given: list[Value], named: dict[str, Value]) -> Value:
    try:
        inspect.signature(handler).bind(*given, **named)
    except TypeError:
        raise Unsupported("a call has an argument that native loops do not take") from None

    def concrete(*each: Value) -> Value:
        return handler(*each[: len(given)], **dict(zip(named, each[len(given) :], strict=True)))

    return operators.by_case(concrete, *given, *named.values())


def attribute(name: str, owner: Value) -> Value:
    """One of `ATTRIBUTES`."""
    if name in ("real", "imag") and type(owner) is Scalar and type(owner.number) is Complex:
        part = type_from(getattr, sample_of(owner), name)
        return Scalar(part, getattr(owner.number, name))
    if arrays.is_array(owner):
        match name:
            case "shape":
                return tuple(map(integer, owner.shape))
            case "size":
                return integer(arrays.size_of(owner.shape))
            case "ndim":
                return integer(len(owner.shape))
            case "dtype":
                return Constant(dtype_of(owner))
            case "T":
                array = arrays.kept(owner)
                return arrays.view(array, array.shape[::-1], array.strides[::-1])
    raise Unsupported(f"it reads .{name} of a number or an array")


ATTRIBUTES = "real", "imag", "shape", "size", "ndim", "dtype", "T"

# Python's own.


@_handles(range)
def _range(first: Value, second: Value = None, step: Value = None, /) -> Range:
    given = (integer(0), first) if second is None else (first, second)
    start, stop, stride = map(index_of, (*given, step or integer(1)))
    for x in start, stop, stride:
        require((x > -LARGEST) & (x < LARGEST))
    require(stride != 0)
    return Range(start, stop, stride, arrays.trips(start, stop, stride))


def iterated(callee: Any, *given: Value) -> Value:
    """`sequences.sequence` on values, for the three functions that it knows."""
    first = word(0)
    if callee is enumerate and len(given) == 2:
        items, start = given
        given, first = (items,), _range(start, start).start
    parts: Any = arrays.kept(given)
    counts = list(map(operators.length, parts))
    if callee is zip and parts:
        return Zip(parts)
    if callee is zip or len(parts) != 1:
        raise Unsupported(f"{callee.__name__} has unusual arguments")
    if callee is enumerate:
        require(counts[0] < LARGEST)
        return Zip((Range(first, first + counts[0], word(1), counts[0]), *parts))
    if type(items := parts[0]) is Range:
        last = operators.item_at(items, items.count - 1).number
        return Range(last, items.start - items.step, -items.step, items.count)
    return arrays.selected(parts[0], _backwards())


def _backwards() -> slice:
    return slice(NONE, NONE, integer(-1))


@_handles(len)
def _len(value: Value, /) -> Value:
    if type(value) not in (tuple, Range, Zip) and not arrays.is_array(value):
        raise Unsupported("it takes the len of something other than a plain array or tuple")
    return integer(len(value) if type(value) is tuple else operators.length(value))


def _extreme(is_better: Any, first: Value, /, *others: Value) -> Value:
    best, *rest = (
        (first, *others) if others or type(first) not in (tuple, list) else first or [NONE]
    )
    if not rest:
        raise Unsupported("it takes the `min` or `max` of one argument")
    for each in rest:
        best = either(truth(operate(is_better, each, best)), each, best)
    return best


def _converted(kind: type, value: Value, /) -> Value:
    return Scalar(kind, cast(value, NUMBERS[kind]))


def _rounded(rounding: Any, value: Value, /) -> Value:
    return _converted(int, Scalar(float, rounding(numbers.exact_float(value))))


@_handles(round)
def _round(value: Value, /) -> Value:
    type_from(round, sample_of(value))  # NumPy's bools have none
    return _rounded(rint, value)


@_handles(complex)
def _complex(real: Value, imag: Value = None, /) -> Value:
    if imag is None:
        return _converted(complex, real)
    return Scalar(complex, Complex(cast(real, dt.FLOAT64), cast(imag, dt.FLOAT64)))


@_handles(divmod)
def _divmod(a: Value, b: Value, /) -> Value:
    return operate(operator.floordiv, a, b), operate(operator.mod, a, b)


_HANDLERS |= {x: functools.partial(_converted, x) for x in NUMBERS if x is not complex}
_HANDLERS |= {
    min: functools.partial(_extreme, operator.lt),
    max: functools.partial(_extreme, operator.gt),
    abs: lambda x, /: operate(operator.abs, x),
    pow: lambda x, y, /: operate(operator.pow, x, y),
    math.floor: functools.partial(_rounded, floor),
    math.ceil: functools.partial(_rounded, ceil),
    math.trunc: lambda x, /: type_from(math.trunc, sample_of(x)) and _rounded(trunc, x),
}


def _from_math(ufunc: np.ufunc, *given: Value) -> Value:
    """`math` raises where NumPy gives inf or NaN."""
    spelling = operator.pow if ufunc is np.power else ufunc
    found = pointwise(spelling, ufunc, *(_converted(np.float64, x) for x in given)).number
    if found.is_float:
        numbers.require_finite(found)
    return Scalar(float if found.is_float else bool, found)


for _name in (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh degrees exp exp2 expm1 fabs "
    "fmod hypot isfinite isinf isnan log log10 log1p log2 pow radians sin sinh sqrt tan tanh"
).split():
    _HANDLERS[getattr(math, _name)] = functools.partial(_from_math, getattr(np, _name))

# NumPy's.

for _name in folds.REDUCTIONS:
    _handles(_name, getattr(np, _name))(functools.partial(folds.reduced, _name))
_HANDLERS |= {np.amax: _HANDLERS["max"], np.amin: _HANDLERS["min"]}
_handles("argmax", np.argmax)(functools.partial(folds.position_of, operator.gt))
_handles("argmin", np.argmin)(functools.partial(folds.position_of, operator.lt))
_handles("dot", np.dot, np.matmul)(folds.product)
_handles(np.linalg.norm)(folds.norm)


@_handles("outer")
def _outer(ufunc: Constant, a: Value, b: Value) -> Value:
    if not all(arrays.is_array(x) and len(x.shape) == 1 for x in (a, b)):
        raise Unsupported("it is no outer product of vectors")
    column = arrays.selected(arrays.computed(a), (arrays.ELLIPSIS, NONE))
    return pointwise(ufunc.value, ufunc.value, column, b)


_handles(np.outer)(functools.partial(_outer, Constant(np.multiply)))


@_handles(np.flip)
def _flip(m: Value) -> Value:
    if not arrays.is_array(m):
        raise Unsupported("it flips what is no array")
    return operators.get_item(m, (_backwards(),) * len(m.shape))


@_handles(np.where)
def _where(condition: Value, x: Value, y: Value, /) -> Value:
    if not any(map(arrays.is_array, (condition, x, y))):
        raise Unsupported("it makes an array with no axes")
    result = type_from(np.where, *map(sample_of, (condition, x, y)))
    dtype = NUMBERS[result]

    def formula(mask: Any, *options: Any) -> Any:
        return select(convert(mask, dt.BOOL), *(convert(each, dtype) for each in options))

    options = (each if arrays.is_array(each) else _converted(result, each) for each in (x, y))
    return arrays.mapped(result, formula, [condition, *options])


@_handles(np.clip, "clip")
def _clip(a: Value, low: Value, high: Value, /) -> Value:
    if dtype_of(a).kind != "f" or a.type is float:
        raise Unsupported("it clips what is no NumPy float")
    return pointwise(np.clip, np._core.umath.clip, a, low, high)  # type: ignore[attr-defined]


def _element_type(dtype: Value, default: type) -> type:
    if dtype == NONE:
        return default
    if type(dtype) is not Constant:
        raise Unsupported("its dtype is no type")
    found = type_from(np.empty, 1, dtype.value)
    if np.dtype(dtype.value) != NUMBERS[found]:
        raise Unsupported("its dtype is byte-swapped, or has a shape")
    return found


def _filled(value: int, shape: Value, dtype: Value = NONE) -> Array:
    extents: list[Word] = [
        index_of(x) for x in (shape if type(shape) in (tuple, list) else [shape])
    ]
    if not extents:
        raise Unsupported("it makes an array with no axes")
    for extent in extents:
        require(word(extent) >= 0)
    arrays.begin_pass(extents)
    result = arrays.new(_element_type(dtype, np.float64), extents)
    arrays.fill(result, arrays.lazy(literal(value)), is_dense=True)
    return result


def _filled_like(value: int, like: Value, /, dtype: Value = NONE) -> Array:
    if not arrays.is_array(like):
        raise Unsupported("it makes an array with no axes")
    arrays.require_c_order(arrays.lazy(like).arrays)
    dtype = Constant(_element_type(dtype, like.type))
    return _filled(value, attribute("shape", like), dtype)


for _name, _value in ("empty", 0), ("zeros", 0), ("ones", 1):
    _HANDLERS[getattr(np, _name)] = functools.partial(_filled, _value)
    _HANDLERS[getattr(np, f"{_name}_like")] = functools.partial(_filled_like, _value)


@_handles("astype")
def _astype(array: Value, dtype: Value) -> Value:
    result = _element_type(dtype, np.float64)
    if not arrays.is_array(array) or dtype_of(array).kind == "c" != NUMBERS[result].kind:
        raise Unsupported("it is no usual cast")
    return arrays.mapped(result, lambda x: convert(x, NUMBERS[result]), [array])


@_handles("copy", np.copy)
def _copy(a: Value) -> Value:
    return arrays.kept(_astype(a, Constant(dtype_of(a))))


@_handles(np.array)
def _array(items: Value, /, dtype: Value = NONE) -> Value:
    if type(items) not in (tuple, list) or not items or any(type(x) is not Scalar for x in items):
        raise Unsupported("it makes an array of more than numbers")
    kind = _element_type(dtype, type_from(np.array, list(map(sample_of, items))))
    result = arrays.new(kind, [len(items)])
    for at, item in enumerate(items):
        arrays.place_of(result, [at]).store(cast(item, NUMBERS[kind]))
    return result
