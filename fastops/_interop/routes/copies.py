"""Copying, joining, rolling, padding and repeating."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._interop.routes.conditions import (
    LONG_COPY,
    as_element,
    is_in_c_order,
    is_plain,
)
from fastops._interop.routes.planning import repays_plan_by_bytes
from fastops._interop.routes.table import SMALLEST, route
from fastops._kernels.copy.pieces import Piece, Span, assemble
from fastops._kernels.copy.regions import MAX_SOURCES
from fastops._kernels.copy.strided import copied
from fastops._ops.define import Ref, planned
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape.joining import cat
from fastops._ops.shape.padding import Widths, framed
from fastops._ops.shape.rearranging import repeat, repeat_interleave, roll
from fastops._plan.refs import new
from fastops._plan.strides import Shape

_COPIED = LONG_COPY // 8  # elements
_REPEATED = 1 << 16  # elements
_ROW_BYTES = 128  # that NumPy could copy in the time that it takes to start on a row
_MOST_PADDED_DIMS = 4  # each triples the pieces


def _copy(a: Any, order: Any) -> Any:
    if not is_plain(a) or a.nbytes < LONG_COPY or order not in ("C", "F", "K"):
        return None
    if order == "K" and not is_in_c_order(a):
        if not a.flags.f_contiguous:
            return None
        order = "F"
    if not repays_plan_by_bytes(a.nbytes, "copy", a.shape, a.strides):
        return None
    return copied(a.T).T if order == "F" else copied(a)


def _orders(d: Data) -> list[Call]:
    return [call(d.x), *(call(d.x, order=order) for order in "CFK")]


@route(ndarray.copy, smallest=_COPIED, samples=_orders, when="2 MB or more")
def _copy_method(a: ndarray, order: Any = "C") -> Any:
    return _copy(a, order)


@route(np.copy, smallest=_COPIED, samples=_orders, when="2 MB or more")
def _copy_function(a: Any, order: Any = "K") -> Any:
    return _copy(a, order)


@route(ndarray.flatten, smallest=_COPIED, samples=_orders, when="2 MB or more")
def _flatten(a: ndarray, order: Any = "C") -> Any:
    result = _copy(a, order) if order in ("C", "F") else None
    return None if result is None else result.ravel(order)


@planned("concatenate")
def _joined(arrays: Sequence[Ref], axis: int) -> Ref:
    return cat(arrays, axis)


@route(
    np.concatenate,
    smallest=_COPIED,
    samples=lambda d: [call([d.x, d.y, d.x], k) for k in (0, -1)] + [call([d.rows(3)] * 2, axis=1)],
    when="one dtype, and 2 MB or many short rows; `stack`, `append` and their kin call it",
)
def _concatenate(arrays: Any, /, axis: Any = 0, out: Any = None, **options: Any) -> Any:
    if type(arrays) not in (list, tuple) or len(arrays) > MAX_SOURCES or type(axis) is not int:
        return None
    if out is not None or options not in ({}, {"dtype": None, "casting": "same_kind"}):
        return None
    first = arrays[0]
    if type(first) is not ndarray:
        return None
    work = sum([x.nbytes for x in arrays if type(x) is ndarray])
    if axis % max(first.ndim, 1):
        work += _ROW_BYTES * math.prod(first.shape[:axis])
    if work < LONG_COPY:
        return None
    if not all(is_plain(x) and x.dtype == first.dtype and is_in_c_order(x) for x in arrays):
        return None
    if not repays_plan_by_bytes(work, "concatenate", axis, *[x.shape for x in arrays]):
        return None
    return _joined(arrays, axis)


def _as_ints(value: Any) -> tuple[int, ...]:
    if type(value) is int or isinstance(value, np.integer):
        return (int(value),)
    if type(value) not in (tuple, list) or not value:
        raise TypeError
    if not all(type(x) is int or isinstance(x, np.integer) for x in value):
        raise TypeError
    return tuple(map(int, value))


# The ops would run their first calls without a plan, which is slower than NumPy.
@planned("roll")
def _rolled(a: Ref, shifts: tuple[int, ...], axes: tuple[int, ...] | None) -> Ref:
    return roll(a, shifts, axes)


@route(
    np.roll,
    smallest=SMALLEST,
    samples=lambda d: [call(d.x, *x) for x in ((5,), (1, 0), (-1, 1), ((1, -2), (0, 1)))],
    when="once the same shape and shift have recurred",
)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if not is_plain(a) or not (axis is None or is_in_c_order(a)):
        return None
    shifts, axes = _as_ints(shift), None if axis is None else _as_ints(axis)
    if max(map(abs, shifts)) >> 62 or not repays_plan_by_bytes(
        a.nbytes, "roll", a.shape, shifts, axes
    ):
        return None
    return _rolled(a, shifts, axes)


# For each mode, where the margins before and after an axis start to read, and in which direction.
_MARGINS = {
    "edge": lambda n, before: (0, n - 1, 0),
    "wrap": lambda n, before: (n - before, 0, 1),
    "reflect": lambda n, before: (before, n - 2, -1),
    "symmetric": lambda n, before: (before - 1, n - 1, -1),
}


def _extended(shapes: Sequence[Shape], widths: Widths, mode: str) -> Iterator[Piece]:
    choices = []
    for n, (before, after) in zip(shapes[0], widths, strict=True):
        left, right, step = _MARGINS[mode](n, before)
        spans = Span(0, before, left, step), Span(before, n), Span(before + n, after, right, step)
        choices.append([span for span in spans if span.extent])
    return ((0, spans) for spans in itertools.product(*choices))


@planned("pad")
def _padded(a: Ref, filler: Ref | None, sides: tuple[int, ...], mode: str) -> Ref:
    widths = tuple(zip(sides[::2], sides[1::2], strict=True))
    result = new([n + sum(pair) for n, pair in zip(a.shape, widths, strict=True)], a.dtype)
    if filler is not None:
        return assemble(result, [a, filler], framed, widths)
    if any(max(pair) >= n for n, pair in zip(a.shape, widths, strict=True)):
        raise ValueError("pad: a margin would have to repeat the array")
    return assemble(result, [a], _extended, widths, mode)


def _sides(width: Any, ndim: int) -> tuple[int, ...]:
    """The widths before and after each axis in turn."""
    if type(width) in (tuple, list) and all(type(x) in (tuple, list) for x in width):
        if len(width) not in (1, ndim) or set(map(len, width)) != {2}:
            raise ValueError
        return _as_ints([x for pair in width for x in pair]) * (ndim // len(width))
    if len(sides := _as_ints(width)) > 2:
        raise ValueError
    return sides * (2 * ndim // len(sides))


def _paddings(d: Data) -> list[Call]:
    constants = call(d.x, 1), call(d.x, (2, 0), "constant", constant_values=7)
    return [*constants, *(call(d.x, ((1, 2), (3, 4)), mode=mode) for mode in _MARGINS)]


@route(
    np.pad,
    smallest=SMALLEST,
    samples=_paddings,
    when="one constant, `edge`, `wrap`, `reflect` and `symmetric`, once the shapes have recurred",
)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if not is_plain(array) or array.flags.fnc or array.ndim > _MOST_PADDED_DIMS:
        return None
    sides, filler = _sides(pad_width, array.ndim), None
    if mode == "constant":
        value = options.pop("constant_values", 0)
        if type(value) is float and array.dtype.kind in "iu":
            return None
        filler = as_element(value, array.dtype)
    elif mode not in _MARGINS:
        return None
    if options or min(sides) < 0:
        return None
    if not repays_plan_by_bytes(2 * array.nbytes, "pad", array.shape, sides, mode):
        return None
    return _padded(array, filler, sides, mode)


@route(
    np.tile,
    smallest=_REPEATED,
    samples=lambda d: [call(d.x, 5), call(d.x, (2, 1, 3))],
    when="results of 4 MB or more",
)
def _tile(A: Any, reps: Any) -> Any:
    counts = _as_ints(reps)
    if not is_plain(A) or min(counts) < 1 or max(counts) == 1:
        return None
    nbytes = A.nbytes * math.prod(counts)
    if nbytes < 2 * LONG_COPY or not repays_plan_by_bytes(nbytes, "tile", A.shape, counts):
        return None
    return repeat(A, (1,) * (A.ndim - len(counts)) + counts)


@route(
    np.repeat,
    smallest=_REPEATED,
    samples=lambda d: [
        call(d.x, 3),
        call(d.x, 3, axis=0),
        call(d.flat, d.indices(d.size, below=4)),
    ],
    when="short slices, many counts, or results of 4 MB or more",
)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if not is_plain(a) or not (axis is None or type(axis) is int):
        return None
    if type(repeats) is int:
        nbytes = a.nbytes * repeats
        slices = a.size if axis is None else math.prod(a.shape[: axis % a.ndim + 1])
        if nbytes < 2 * LONG_COPY and a.nbytes > slices * _ROW_BYTES // 4:
            return None
        if not repays_plan_by_bytes(nbytes, "repeat", a.shape, repeats, axis):
            return None
    elif not (is_plain(repeats) and repeats.dtype.kind == "i" and repeats.size >= 4 * SMALLEST):
        return None
    return repeat_interleave(a, repeats, axis)
