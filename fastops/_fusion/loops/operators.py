"""Python's operators on any values."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._fusion.calls.pointwise import UFUNCS
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import arrays, folds, numbers, stores
from fastops._fusion.loops.cells import first_of
from fastops._fusion.loops.machine import current, require
from fastops._fusion.loops.values import (
    Array,
    Constant,
    Lazy,
    Range,
    Scalar,
    Union,
    Value,
    Zip,
    dtype_of,
    integer,
    word,
)
from fastops._simd.lang.flow import select
from fastops._simd.lang.lanes import Lanes, at_most


def by_case(function: Callable[..., Value], *given: Value) -> Value:
    """`function(*given)`, with a branch for each kind that a `Union` among them may have."""
    if not (union := _first_union(given)):
        return function(*given)

    def case(option: Value) -> Value:
        result = by_case(function, *_with_option(given, union, option))
        return Constant(None) if result is None else arrays.kept(result)

    tag_of = current().layout.tag
    options = union.options.items()
    return first_of(*((union.tag == tag_of(k), functools.partial(case, x)) for k, x in options))


def _parts(value: Value) -> Any:
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value if type(value) in (tuple, list) else ()


def _first_union(value: Value) -> Union | None:
    if type(value) is Union:
        return value
    return next(filter(None, map(_first_union, _parts(value))), None)


def _with_option(value: Value, union: Union, option: Value) -> Value:
    parts = [_with_option(x, union, option) for x in _parts(value)]
    if not parts:
        return option if value is union else value
    return slice(*parts) if type(value) is slice else type(value)(parts)


def either(condition: Lanes, yes: Value, no: Value) -> Value:
    if type(yes) is type(no) is Scalar and yes.type is no.type:
        return Scalar(yes.type, select(condition, yes.number, no.number))
    return first_of((condition, lambda: yes), (None, lambda: no))


def truth(value: Value) -> Lanes:
    return by_case(lambda x: Scalar(bool, numbers.truth(x)), value).number


def pointwise(spelling: Any, ufunc: np.ufunc, *given: Value) -> Value:
    if len(given) != ufunc.nin or ufunc.nout != 1:
        raise Unsupported(f"{ufunc.__name__} has unusual arguments")
    if not any(map(arrays.is_array, given)):
        return numbers.applied(spelling, ufunc, *given)
    result, operands, formula = numbers.prepared(spelling, ufunc, given)
    return arrays.mapped(result, formula, operands)


def operate(spelling: Any, *given: Value) -> Value:
    if spelling is operator.matmul:
        return by_case(folds.product, *given)
    return by_case(functools.partial(pointwise, spelling, UFUNCS[spelling]), *given)


def update(spelling: Any, old: Value, value: Value) -> Value:
    """What `old += value` and its kin give. An array is changed in place."""
    if type(old) is not Array:
        return operate(spelling, old, value)
    result = operate(spelling, old, value)
    if type(result) is not Lazy or not np.can_cast(dtype_of(result), dtype_of(old), "same_kind"):
        raise Unsupported("the result cannot be cast to its target")
    stores.store(old, result)
    return old


def length(value: Value) -> Lanes:
    match value:
        case Range():
            return value.count
        case Zip(parts):
            return functools.reduce(at_most, map(length, parts))
        case Array() | Lazy():
            return word(value.shape[0])
    raise Unsupported("it runs over what is no range or plain array")


def item_at(sequence: Value, at: Lanes) -> Value:
    """For a position below its `length`."""
    if type(sequence) is Range:
        return integer(sequence.start + at * sequence.step)
    if type(sequence) is Zip:
        return tuple(item_at(x, at) for x in sequence.parts)
    first, *strides = sequence.strides
    return arrays.as_value(arrays.view(sequence, sequence.shape[1:], strides, at * first))


def unpacked(value: Value, count: int) -> tuple[Value, ...]:
    if type(value) in (Array, Range):
        require(length(value) == count)
        return tuple(item_at(value, word(at)) for at in range(count))
    if type(value) is not tuple or len(value) != count:
        raise Unsupported("it unpacks what is no tuple or array of that length")
    return value


def get_item(owner: Value, key: Value) -> Value:
    if type(owner) is tuple:
        return _of_tuple(owner, key)
    array = arrays.kept(owner)
    if type(array) is not Array:
        raise Unsupported("it indexes what is no plain array or tuple")
    if arrays.is_array(key):
        return arrays.taken(array, key)
    return arrays.as_value(arrays.selected(array, key))


def _of_tuple(items: tuple[Value, ...], key: Value) -> Value:
    known = getattr(key, "literal", None)
    if type(known) is int and -len(items) <= known < len(items):
        return items[known]
    if not items:
        raise Unsupported("it indexes an empty tuple")
    at, (found, *others) = arrays.position(numbers.index_of(key), len(items)), arrays.kept(items)
    for index, item in enumerate(others, 1):
        found = either(at == index, item, found)
    return found


def set_item(owner: Value, key: Value, value: Value) -> None:
    if type(owner) is not Array:
        raise Unsupported("it assigns to an item of what is no plain array")
    stores.store(arrays.selected(owner, key), value)


def update_item(spelling: Any, owner: Value, key: Value, old: Value, value: Value) -> None:
    if arrays.is_array(key) or type(owner) is not Array:
        raise Unsupported("it updates more than a slice of a plain array")
    if type(old) is Array:
        update(spelling, old, value)
    else:
        set_item(owner, key, operate(spelling, old, value))
