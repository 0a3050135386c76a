"""`roll`, `pad` and `concatenate`, as mosaics of views."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fastops._fusion.calls.samples import new_like, sample_of
from fastops._fusion.calls.table import Gives, handles
from fastops._fusion.errors import Unsupported
from fastops._graph.mosaics import MOST_BOXES, Mosaic
from fastops._plan.refs import Ref, as_ref, new
from fastops._plan.steps import step

# Along one axis: a piece's length, and its part of the input. None stands for the constant.
Run = tuple[int, slice | None]


def _pieced(
    name: str, result: Ref, array: Ref, axes: Sequence[Sequence[Run]], fill: Any = 0
) -> Ref:
    placed = [
        [(start, *run) for start, run in zip(_starts(runs), runs, strict=False) if run[0]]
        for runs in axes
    ]
    corners, pieces = [], list[Any]()
    for box in itertools.islice(itertools.product(*placed), 2 * MOST_BOXES + 1):
        corner, shape, parts = zip(*box, strict=True)
        source = as_ref(np.array(fill, array.dtype)) if None in parts else array[parts]
        corners.append(corner)
        pieces.append(np.broadcast_to(source, shape))
    if len(pieces) > 2 * MOST_BOXES:
        raise Unsupported("it has too many pieces")
    return step(Mosaic(name, corners), result, *pieces)


def _starts(runs: Sequence[Run]) -> list[int]:
    return list(itertools.accumulate((length for length, _ in runs), initial=0))


def _integers(values: Any) -> np.ndarray:
    if (array := np.array(values)).dtype.kind != "i":
        raise Unsupported("it needs integers")
    return array


@handles(np.roll, gives=Gives.ARRAY, overhead=6000)
def _roll(a: Ref, shift: Any, axis: Any = None) -> Ref:
    if not a.ndim or (axis is None and a.ndim > 1):
        raise Unsupported("it rolls the flattened array")
    pairs = np.broadcast(
        _integers(shift), normalize_axis_tuple(axis or 0, a.ndim, allow_duplicate=True)
    )
    if pairs.ndim > 1 or (axis is not None and not np.size(axis)):
        raise Unsupported("it has unusual arguments")
    shifts = [0] * a.ndim
    for by, along in pairs:
        shifts[along] = (shifts[along] + int(by)) % a.shape[along]
    runs = [
        [(k, slice(n - k, n)), (n - k, slice(n - k))] for k, n in zip(shifts, a.shape, strict=True)
    ]
    return _pieced("roll", new_like(sample_of(np.empty_like, a), a.shape), a, runs)


def _margins(mode: str, extent: int, before: int, after: int) -> tuple[slice | None, slice | None]:
    if mode == "constant":
        return None, None
    if mode == "edge":
        return slice(1), slice(-1, None)
    skipped = mode == "reflect"  # the edge itself
    if mode not in ("wrap", "reflect", "symmetric") or max(before, after) > extent - skipped:
        raise Unsupported(f"no kernel pads in mode {mode!r} so far")
    if mode == "wrap":
        return slice(extent - before, extent), slice(after)
    last = -1 - skipped
    return slice(before + skipped - 1, 0 if skipped else None, -1), slice(last, last - after, -1)


@handles(np.pad, gives=Gives.ARRAY, overhead=15000)
def _pad(array: Ref, pad_width: Any, mode: str = "constant", **named: Any) -> Ref:
    fill = named.pop("constant_values", 0) if mode == "constant" else 0
    widths = _integers(pad_width)
    if named or not array.ndim or widths.ndim > 2 or type(fill) not in (bool, int, float):
        raise Unsupported("it has unusual arguments")
    if widths.min(initial=0) < 0:
        raise ValueError("a width is negative")
    with np.errstate(all="ignore"):
        fill = np.pad(np.zeros(0, array.dtype), (1, 0), constant_values=fill)[0]
    runs = []
    for extent, (before, after) in zip(
        array.shape, np.broadcast_to(widths, (array.ndim, 2)).tolist(), strict=True
    ):
        left, right = _margins(mode, extent, before, after)
        runs.append([(before, left), (extent, slice(None)), (after, right)])
    is_fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    order = range(array.ndim)[::-1] if is_fortran else None
    return _pieced(
        "pad", new([_starts(x)[-1] for x in runs], array.dtype, order), array, runs, fill
    )


@handles(np.concatenate, gives=Gives.ARRAY, overhead=900)
def _concatenate(arrays: Sequence[Ref], /, axis: int = 0) -> Ref:
    are_alike = type(arrays) in (list, tuple) and 0 < len(arrays) <= MOST_BOXES
    are_alike = are_alike and all(type(x) is Ref and x.dtype == arrays[0].dtype for x in arrays)
    if not are_alike or axis is None or min(min(x.shape, default=0) for x in arrays) < 1:
        raise Unsupported("it joins no arrays of one dtype")
    first = arrays[0]
    axis = normalize_axis_index(axis, first.ndim)
    if len({(x.shape[:axis], x.ndim, x.shape[axis + 1 :]) for x in arrays}) > 1:
        raise ValueError("the shapes differ")
    *starts, total = itertools.accumulate((x.shape[axis] for x in arrays), initial=0)
    corners = [tuple(start * (k == axis) for k in range(first.ndim)) for start in starts]
    shape = (*first.shape[:axis], total, *first.shape[axis + 1 :])
    return step(
        Mosaic("concatenate", corners),
        new_like(sample_of(np.concatenate, arrays, axis), shape),
        *arrays,
    )
