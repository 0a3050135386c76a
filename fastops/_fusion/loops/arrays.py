"""Views and elements of arrays, and their pointwise expressions."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

from fastops._core import dtypes as dt
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops.machine import MOST_ELEMENTS, current, require
from fastops._fusion.loops.numbers import index_of
from fastops._fusion.loops.values import (
    IS_WHOLE,
    NUMBERS,
    SLOTS,
    Array,
    Constant,
    Lazy,
    Scalar,
    Value,
    Word,
    dtype_of,
    total,
    word,
)
from fastops._simd.lang.complex import Number
from fastops._simd.lang.flow import choose, map_lanes, steps
from fastops._simd.lang.lanes import Lanes, clamp, concatenate, where
from fastops._simd.lang.memory import Pointer

WIDTH = 8  # lanes; more would leave a long tail on short rows
NONE, ELLIPSIS = Constant(None), Constant(...)
_CALL_COST, _ELEMENT_COST = 1000, 4  # for `spend`, the second allowing for the slowest operation


def is_array(value: Value) -> bool:
    return type(value) in (Array, Lazy)


def _is_one(extent: Word) -> bool:
    return type(extent) is int and extent == 1


def view(array: Array, shape: Sequence[Word], strides: Sequence[Word], offset: Word = 0) -> Array:
    address, owner = array.address + offset, array.owner & ~IS_WHOLE
    return Array(array.type, address, tuple(shape), tuple(strides), owner)


def place_of(array: Array, index: Sequence[Word] = ()) -> Pointer:
    """The index is that of the last axes."""
    pairs = zip(index[::-1], array.strides[::-1], strict=False)
    return Pointer.at(total(array.address, (at * step for at, step in pairs)), dtype_of(array))


def position(index: Lanes, extent: Word) -> Lanes:
    """From the start, for an index that may count from the end."""
    found = where(index < 0, index + extent, index)
    require(found.view(dt.UINT64) < word(extent).view(dt.UINT64))
    return found


def _sliced(part: slice, extent: Word) -> tuple[Lanes, Lanes, Word]:
    """The first position, the count and the step."""
    step = word(1) if part.step == NONE else index_of(part.step)
    require((step != 0) & (step > -(2**31)) & (step < 2**31))
    low = where(step < 0, word(-1), 0)
    ends = []
    for bound, is_stop in (part.start, False), (part.stop, True):
        if bound == NONE:
            ends.append(low + where((step < 0) ^ is_stop, word(extent), 0))
        else:
            at = index_of(bound)
            ends.append(clamp(where(at < 0, at + extent, at), low, low + extent))
    count = trips(ends[0], ends[1], step)
    return where(count > 0, ends[0], 0), count, step


def trips(start: Lanes, stop: Lanes, step: Lanes) -> Lanes:
    distance = where(step < 0, start - stop, stop - start)
    return where(distance > 0, (distance - 1) // abs(step) + 1, 0)


def selected(array: Array, key: Value) -> Array:
    """`array[key]` for integers, slices, None and `...`. One element comes with no axes."""
    parts = list(key) if type(key) is tuple else [key]
    rest = len(array.shape) - sum(x not in (NONE, ELLIPSIS) for x in parts)
    if rest < 0 or parts.count(ELLIPSIS) > 1:
        raise Unsupported("it has too many indices")
    at = parts.index(ELLIPSIS) if (has_dots := ELLIPSIS in parts) else len(parts)
    parts[at : at + 1] = [ELLIPSIS] * rest
    axes, offset = list(zip(array.shape, array.strides, strict=True)), word(0)
    kept: list[tuple[Word, Word]] = []
    for part in parts:
        extent, stride = (1, 0) if part == NONE else axes.pop(0)
        if type(part) is slice:
            first, count, step = _sliced(part, extent)
            offset += first * stride
            kept.append((count, where(count > 0, word(step), 1) * stride))
        elif part in (NONE, ELLIPSIS):
            kept.append((extent, stride))
        else:
            offset += position(index_of(part), extent) * stride
    if has_dots and not kept:
        raise Unsupported("it makes an array with no axes")
    return view(array, [x for x, _ in kept], [x for _, x in kept], offset)


def as_value(part: Array) -> Value:
    return part if part.shape else Scalar(part.type, place_of(part).load())


def lazy(value: Value) -> Lazy:
    """Any number or array in that form. An axis of length 1 broadcasts."""
    dtype, writes = dtype_of(value), current().writes
    if type(value) is Scalar:
        return Lazy(value.type, (), lambda *_: value.number, (), writes)
    if type(value) is Lazy:
        if value.writes != writes:
            raise Unsupported("a function writes in the middle of an expression")
        return value
    axes = zip(value.shape, value.strides, strict=True)
    strides = [0 if _is_one(n) else where(word(n) == 1, 0, word(step)) for n, step in axes]
    array = view(value, value.shape, strides)

    def element(index: list[Lanes], axis: int, width: int) -> Number:
        first = place_of(array, index)
        if width == 1 or -axis > len(strides) or type(step := strides[axis]) is int:
            return first.load()

        def gathered() -> Number:
            parts = [first.plus_bytes(step * lane).load() for lane in range(width)]
            return map_lanes(lambda *lanes: concatenate(lanes), *parts)

        return choose(word(step) == dtype.itemsize, lambda: first.load(width), gathered)

    return Lazy(value.type, value.shape, element, (array,), writes)


def _broadcast(a: Word, b: Word) -> Word:
    if a is b or _is_one(a) or _is_one(b):
        return b if _is_one(a) else a
    require((word(a) == b) | (word(a) == 1) | (word(b) == 1))
    return where(word(a) == 1, word(b), a)


def mapped(result: type, formula: Callable[..., Number], given: Sequence[Value]) -> Lazy:
    parts = list(map(lazy, given))
    rank = max(len(x.shape) for x in parts)
    shapes = [(1,) * (rank - len(x.shape)) + x.shape for x in parts]
    shape = tuple(functools.reduce(_broadcast, x) for x in zip(*shapes, strict=True))
    current().spend(_CALL_COST)

    def element(index: list[Lanes], axis: int, width: int) -> Number:
        return formula(*(x.element(index, axis, width).spread(width) for x in parts))

    arrays = tuple(x for each in parts for x in each.arrays)
    operations = 1 + sum(x.operations for x in parts)
    return Lazy(result, shape, element, arrays, current().writes, operations)


def size_of(shape: Sequence[Word]) -> Lanes:
    return functools.reduce(operator.mul, shape, word(1))


def begin_pass(shape: Sequence[Word], operations: int = 0) -> None:
    """Before any loop over these elements. A large one is for the kernels that use threads."""
    for count in range(len(shape)):
        is_small = size_of(shape[: count + 1]) <= MOST_ELEMENTS
        current().require_small(is_small & (word(shape[count]) <= MOST_ELEMENTS))
    current().spend(_CALL_COST + size_of(shape) * (_ELEMENT_COST * max(operations, 2)))


def indices(shape: Sequence[Word]) -> Iterator[list[Lanes]]:
    """Nested loops."""
    if not shape:
        yield []
        return
    for at in steps(0, shape[0]):
        for rest in indices(shape[1:]):
            yield [at, *rest]


def vectors(extent: Word) -> Iterator[tuple[Lanes, int]]:
    """A loop over whole vectors, and one over the elements that are left."""
    whole = word(extent) & -WIDTH
    if type(extent) is not int or extent >= WIDTH:
        yield from ((at, WIDTH) for at in steps(0, whole, WIDTH))
    yield from ((at, 1) for at in steps(whole, extent))


def fill(target: Array, value: Lazy, is_dense: bool = False) -> None:
    for outer in indices(target.shape[:-1]):
        for at, width in vectors(target.shape[-1]):
            first, number = place_of(target, [*outer, at]), value.element([*outer, at], -1, width)
            _store(first, number.spread(width), None if is_dense else word(target.strides[-1]))


def _store(first: Pointer, number: Number, step: Lanes | None) -> None:
    def scatter() -> None:
        for lane in range(number.width):
            first.plus_bytes(step * lane).store(map_lanes(lambda x: x[lane], number))  # type: ignore[operator]  # noqa: B023

    if step is None or number.width == 1:
        return first.store(number)
    choose(step == first.dtype.itemsize, lambda: first.store(number), scatter)


def new(kind: type, shape: Sequence[Word]) -> Array:
    """In C order, with any content. `begin_pass` must have seen a shape this large."""
    address, slot = current().allocate()
    size = NUMBERS[kind].itemsize
    strides = [size_of(shape[axis + 1 :]) * size for axis in range(len(shape))]
    owner = slot | size_of(shape) * size << SLOTS | IS_WHOLE
    return Array(kind, address, tuple(shape), tuple(strides), owner)


def computed(value: Value) -> Array:
    """An array as it is, or a new one with a lazy value's elements."""
    if type(value) is Array:
        return value
    if type(value) is not Lazy:
        raise Unsupported("it takes for an array what is none")
    begin_pass(value.shape, value.operations)
    fill(result := new(value.type, value.shape), lazy(value), is_dense=True)
    return result


def require_c_order(arrays: Sequence[Array]) -> None:
    """NumPy's result follows its operands' order in memory, and ours is always C's."""
    for array in arrays:
        steps = [abs(word(x)) for x in array.strides]
        for at, inner in enumerate(steps):
            for outer in steps[:at]:
                require((outer >= inner) | (outer == 0))


def kept(value: Value) -> Value:
    """A value in the form in which it can outlast its expression."""
    if type(value) is tuple:
        return tuple(map(kept, value))
    if type(value) is not Lazy:
        return value
    require_c_order(value.arrays)
    return computed(value)


def taken(array: Array, index: Value) -> Array:
    """`array[index]` for a vector and an array of integers."""
    if len(array.shape) != 1 or dtype_of(index) not in dt.INTEGER:
        raise Unsupported("it indexes by a mask, or along several axes")
    source = lazy(index)
    begin_pass(index.shape, source.operations)
    result = new(array.type, index.shape)
    require_c_order(source.arrays)
    for each in indices(index.shape):
        at = position(index_of(Scalar(index.type, source.element(each, -1, 1))), array.shape[0])
        place_of(result, each).store(place_of(array, [at]).load())
    return result
