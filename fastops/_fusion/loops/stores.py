"""Writes to elements and slices, as if the value were computed in full first."""

import functools
import operator
from collections.abc import Sequence

from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import arrays
from fastops._fusion.loops.machine import current, require
from fastops._fusion.loops.numbers import cast
from fastops._fusion.loops.values import IS_READ_ONLY, Array, Scalar, Value, dtype_of, total, word
from fastops._simd.lang.flow import select, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, where


def store(target: Array, value: Value) -> None:
    """`target[...] = value`. A target with no axes is an element."""
    machine, dtype = current(), dtype_of(target)
    require(target.owner & IS_READ_ONLY == 0)
    if not (target.shape and arrays.is_array(value)):
        value = Scalar(target.type, cast(value, dtype))
    if target.shape:
        _store_slice(target, value)
    else:
        if machine.is_tentative:
            machine.log(arrays.place_of(target))
        arrays.place_of(target).store(value.number)
    machine.writes += 1


def _store_slice(target: Array, value: Value) -> None:
    source, machine = arrays.lazy(value), current()
    if dtype_of(value).kind == "c" != dtype_of(target).kind:
        raise Unsupported("it discards an imaginary part")
    if len(source.shape) > len(target.shape):
        raise Unsupported("the value has more dimensions than its target")
    for extent, given in zip(target.shape[::-1], source.shape[::-1], strict=False):
        require((word(given) == extent) | (word(given) == 1))
    arrays.begin_pass(target.shape, source.operations)
    if type(value) is Array and len(target.shape) == 1:
        _require_no_cascade(target, source.arrays[0])
    spare = arrays.new(target.type, target.shape) if source.arrays else None
    for index in arrays.indices(target.shape) if machine.is_tentative else ():
        machine.log(arrays.place_of(target, index))
    if spare is None:
        return arrays.fill(target, source)
    own = arrays.lazy(target).arrays[0]
    overlaps = functools.reduce(
        operator.or_, (_meets(own, x) & ~_is_same(own, x) for x in source.arrays)
    )
    address, *strides = select(
        overlaps, *((x.address, *map(word, x.strides)) for x in (spare, target))
    )
    arrays.fill(Array(target.type, address, target.shape, tuple(strides), target.owner), source)
    with when(overlaps):
        arrays.fill(target, arrays.lazy(spare))


def _span(array: Array) -> tuple[Lanes, Lanes]:
    reaches = [(word(n) - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    low = total(array.address, (at_most(x, 0) for x in reaches))
    return low, total(array.address + dtype_of(array).itemsize, (at_least(x, 0) for x in reaches))


def _meets(a: Array, b: Array) -> Lanes:
    (low, high), (start, end) = _span(a), _span(b)
    return (low < end) & (start < high)


def _is_same(target: Array, other: Array) -> Lanes:
    """Whether each element is read just where it is written."""
    strides: Sequence[Lanes | int] = (0,) * (len(target.shape) - len(other.shape)) + other.strides
    is_alike = dtype_of(target).itemsize == dtype_of(other).itemsize
    matches = (word(x) == y for x, y in zip(target.strides, strides, strict=True))
    return functools.reduce(operator.and_, matches, (target.address == other.address) & is_alike)


def _require_no_cascade(target: Array, source: Array) -> None:
    """NumPy copies a vector element by element, and may read what it wrote if the steps differ."""
    size, steps_of = dtype_of(target).itemsize, [word(x.strides[0]) for x in (target, source)]
    if dtype_of(source).itemsize != size:
        return require(~_meets(target, source))
    with when(
        _meets(target, source) & (steps_of[0] * steps_of[1] > 0) & (steps_of[0] != steps_of[1])
    ):
        is_target_denser = abs(steps_of[0]) < abs(steps_of[1])
        low, high = select(is_target_denser, _span(target), _span(source))
        for at in steps(0, target.shape[0]):
            written, read = (arrays.place_of(x, [at]).address for x in (target, source))
            sparse = where(is_target_denser, read, written)
            require((sparse + size <= low) | (sparse >= high) | (written == read))
