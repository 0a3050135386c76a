"""Reductions and products of short arrays."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import arrays, numbers
from fastops._fusion.loops.arrays import ELLIPSIS, NONE, WIDTH
from fastops._fusion.loops.machine import require
from fastops._fusion.loops.values import NUMBERS, Lazy, Scalar, Value, dtype_of, word
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, map_lanes, select, steps
from fastops._simd.lang.lanes import Lanes, constant, isnan, maximum, minimum, sqrt

_Combine = Callable[[Number, Number], Number]
_COMBINE: dict[str, _Combine] = {"sum": operator.add, "mean": operator.add, "prod": operator.mul}
_COMBINE |= {"max": maximum, "min": minimum, "any": operator.or_, "all": operator.and_}
REDUCTIONS = tuple(_COMBINE)
_WIDER = {dt.FLOAT32: dt.FLOAT64, dt.COMPLEX64: dt.COMPLEX128}


def _start(name: str, dtype: DType) -> Number:
    value: Any = name in ("prod", "all")
    if name in ("max", "min") and dtype != dt.BOOL:
        ends = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        value = ends[name == "min"]
    return convert(
        constant(value or (name == "min" and dtype == dt.BOOL), dt.real_dtype(dtype)), dtype
    )


def _axes(axis: Value, rank: int) -> list[int]:
    if axis == NONE:
        return list(range(rank))
    given = [getattr(x, "literal", None) for x in (axis if type(axis) is tuple else [axis])]
    if not (given and all(type(x) is int and -rank <= x < rank for x in given)):
        raise Unsupported("its axis is not written out")
    if len({x % rank for x in given}) < len(given):  # type: ignore[operator]
        raise Unsupported("it repeats an axis")
    return sorted(x % rank for x in given)  # type: ignore[operator]


def reduced(name: str, a: Value, axis: Value = NONE) -> Value:
    if not arrays.is_array(a) or (dtype_of(a).kind == "c" and name in ("max", "min")):
        raise Unsupported(f"it takes the {name} of what is no real array")
    source, axes = arrays.lazy(a), _axes(axis, len(a.shape))
    result = numbers.type_from(getattr(np, name), numbers.sample_of(a))
    count, dtype = arrays.size_of([a.shape[x] for x in axes]), NUMBERS[result]
    if name in ("max", "min", "mean"):
        require(count > 0)
    if len(a.shape) - len(axes) > 1:
        arrays.require_c_order(source.arrays)
    dtype = _WIDER.get(dtype, dtype) if name in ("sum", "mean") else dtype

    def finish(total: Number) -> Number:
        return total / count.to(dt.FLOAT64) if name == "mean" else total

    return _folded(source, axes, _start(name, dtype), _COMBINE[name], result, finish)


def _folded(
    source: Lazy,
    axes: Sequence[int],
    start: Number,
    combine: _Combine,
    result: type,
    finish: Callable[[Number], Number] = lambda total: total,
) -> Value:
    """Vectors lie along the last axis, whether that is kept or folded."""
    *outer, last = source.shape
    folded = [n for at, n in enumerate(outer) if at in axes]
    others = [n for at, n in enumerate(outer) if at not in axes]
    keeps_last = len(outer) not in axes
    arrays.begin_pass(source.shape, source.operations)
    shape = [*others, last] if keeps_last else others
    if shape:
        arrays.begin_pass(shape)
    out: Any = arrays.new(result, shape) if shape else None

    def add(total: Variable, place: list[Lanes], inner: list[Lanes], at: Lanes, width: int) -> None:
        parts = iter(place), iter(inner)
        index = [*(next(parts[axis in axes]) for axis in range(len(outer))), at]
        term = convert(source.element(index, -1, width), start.dtype).spread(width)
        total.value = combine(total.value, term)

    def across(place: list[Lanes]) -> Number:
        totals = {width: Variable(start.spread(width)) for width in (WIDTH, 1)}
        for inner in arrays.indices(folded):
            for at, width in arrays.vectors(last):
                add(totals[width], place, inner, at, width)
        total = totals[WIDTH].value
        while total.width > 1:
            halves = slice(total.width // 2), slice(total.width // 2, None)
            total = combine(*(map_lanes(operator.itemgetter(x), total) for x in halves))
        return convert(finish(combine(total, totals[1].value)), NUMBERS[result])

    if not shape:
        return Scalar(result, across([]))
    for place in arrays.indices(others):
        if not keeps_last:
            arrays.place_of(out, place).store(across(place))
            continue
        for at, width in arrays.vectors(last):
            total = Variable(start.spread(width))
            for inner in arrays.indices(folded):
                add(total, place, inner, at, width)
            arrays.place_of(out, [*place, at]).store(finish(total.value))
    return out


def product(a: Value, b: Value) -> Value:
    """`a @ b`, which for vectors and matrices is also `np.dot`."""
    if not all(arrays.is_array(x) and len(x.shape) <= 2 for x in (a, b)):
        raise Unsupported("it multiplies what is no vector or matrix")
    result = numbers.type_from(np.matmul, numbers.sample_of(a), numbers.sample_of(b))
    dtype, axis = NUMBERS[result], len(a.shape) - 1
    require(word(a.shape[-1]) == b.shape[0])
    if len(b.shape) == 2:
        a = arrays.selected(arrays.computed(a), (ELLIPSIS, NONE))
    if axis:  # its elements are used several times
        b = arrays.computed(b)
    terms = arrays.mapped(result, lambda x, y: convert(x, dtype) * convert(y, dtype), (a, b))
    return _folded(terms, [axis], _start("sum", dtype), operator.add, result)


def norm(x: Value) -> Value:
    if not arrays.is_array(x) or dtype_of(x).kind != "f":
        raise Unsupported("it takes the norm of what is no real array")
    squares, axes = arrays.mapped(x.type, lambda each: each * each, [x]), range(len(x.shape))
    return _folded(squares, axes, _start("sum", dtype_of(x)), operator.add, x.type, sqrt)


def position_of(is_better: Callable[[Any, Any], Any], a: Value) -> Value:
    """`argmax` or `argmin` of a vector. The first NaN wins."""
    if not arrays.is_array(a) or len(a.shape) != 1 or dtype_of(a).kind == "c":
        raise Unsupported("it searches what is no real vector")
    source = arrays.lazy(a)
    arrays.begin_pass(a.shape, source.operations)
    require(word(a.shape[0]) > 0)
    best = Variable((source.element([word(0)], -1, 1), word(0)))
    for at in steps(1, a.shape[0]):
        x, (old, _) = source.element([at], -1, 1), best.value
        best.value = select(is_better(x, old) | (isnan(x) & ~isnan(old)), (x, at), best.value)
    return Scalar(np.intp, best.value[1])
