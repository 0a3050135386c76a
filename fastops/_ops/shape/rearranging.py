"""Reversing, rotating and repeating along axes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy import eager, ramp
from fastops._kernels.copy.pieces import Piece, Span, assemble, whole
from fastops._kernels.copy.repeats import repeat_slices, running_totals
from fastops._kernels.copy.strided import contiguous, copied, copy_into, native
from fastops._ops.define import Dims, OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.index.gathering import index_select
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.views import distinct_dims
from fastops._ops.sizes import integers, unpacked
from fastops._plan import grid
from fastops._plan.dims import many_dims, one_dim
from fastops._plan.operands import as_int, as_tensor
from fastops._plan.refs import DependsOnData, SameArray
from fastops._plan.steps import host_step, is_deferred
from fastops._plan.strides import Shape, order_of

Moves = tuple[tuple[int, int], ...]  # axes, each with a shift between 0 and its extent

_AXES_PER_PASS = 4  # of a roll, in which each one doubles the number of pieces
_MANY_ROWS = 16
_SHORT_RUN = 4  # repeats, on average


def _dense(array: SameArray) -> SameArray:
    return contiguous(array, native(array.dtype))


@operator(
    direct_at_first=True,
    samples=lambda d: [call(d.x, [1]), call(d.x, [0]), call(d.rows(3), [1])],
    aten="flip",
)
def flip(input: Ref, dims: Sequence[int]) -> Ref:
    """A copy with the order along each of `dims` reversed."""
    listed = integers("flip", "dims", dims)
    axes = many_dims("flip", listed, input.ndim) if listed else ()
    key = [slice(None, None, -1 if axis in axes else 1) for axis in range(input.ndim)]
    result = new_result("flip", [input], input.shape, native(input.dtype), order_of(input))
    return eager.write(copy_into, result, input[(*key, ...)])


def _flipped_along(name: str, array: Ref, axis: int) -> Ref:
    if array.ndim <= axis:
        raise ValueError(f"{name}: expected over {axis} dims, got shape {array.shape}")
    return flip(array, [axis])


@operator(aten="fliplr", direct_at_first=True, samples=samples.matrix)
def fliplr(input: Ref) -> Ref:
    """A copy with the second axis reversed."""
    return _flipped_along("fliplr", input, 1)


@operator(aten="flipud", direct_at_first=True, samples=samples.matrix)
def flipud(input: Ref) -> Ref:
    """A copy with the first axis reversed."""
    return _flipped_along("flipud", input, 0)


@operator(aten="rot90 rot90.out", direct_at_first=True, samples=samples.matrix)
def rot90(input: Ref, k: int = 1, dims: Sequence[int] = (0, 1)) -> Ref:
    """A copy turned by `k` right angles, from the first of the two `dims` toward the second."""
    turns, axes = as_int("rot90", "k", k) % 4, distinct_dims("rot90", "dims", dims, input.ndim)
    if len(axes) != 2:
        raise ValueError(f"rot90: expected two dims, got {dims}")
    result = flip(input, [[], axes[1:], axes, axes[:1]][turns])
    return result.swapaxes(*axes) if turns % 2 else result


def _rotated(shapes: Sequence[Shape], moves: Moves) -> Iterator[Piece]:
    choices = [[span] for span in whole(shapes[0])]
    for axis, shift in moves:
        rest = shapes[0][axis] - shift
        choices[axis] = [Span(0, shift, rest), Span(shift, rest)]
    return ((0, spans) for spans in itertools.product(*choices))


def _moves(shape: Shape, shifts: tuple[int, ...], dims: tuple[int, ...]) -> Moves:
    if not shape:
        raise IndexError(f"roll: a 0-d array has no dim {dims[0]}")
    totals = [0] * len(shape)
    for dim, shift in zip(dims, shifts, strict=True):
        axis = one_dim("roll", dim, len(shape))
        totals[axis] = (totals[axis] + shift) % max(shape[axis], 1)
    return tuple((axis, shift) for axis, shift in enumerate(totals) if shift)


def _roll(array: Ref, shifts: tuple[int, ...], dims: tuple[int, ...]) -> Ref:
    if not (moves := _moves(array.shape, shifts, dims)):
        return copied(array)
    array = array if array.dtype.isnative else copied(array)
    for first in range(0, len(moves), _AXES_PER_PASS):
        result = new_result("roll", [array], array.shape, array.dtype)
        array = assemble(result, [array], _rotated, moves[first : first + _AXES_PER_PASS])
    return array


@operator(direct_at_first=True, samples=lambda d: [call(d.x, 3, 1), call(d.x, 3, 0), call(d.x, 3)])
def roll(input: Ref, shifts: int | Sequence[int], dims: Dims = None) -> Ref:
    """A copy with elements moved `shifts` places along `dims`, those at the end to the front.

    Without `dims`, the array is rolled as if it were flat.
    """
    amounts = integers("roll", "shifts", shifts)
    listed = () if dims is None else integers("roll", "dims", dims)
    if len(amounts) != max(len(listed), 1):
        raise ValueError(f"roll: expected a shift for each of dims {dims}, got {shifts}")
    if not listed:
        return _roll(_dense(input).reshape(-1), amounts, (0,)).reshape(input.shape)
    return _roll(input, amounts, listed)


def _spread(target: Any, array: Any, extents: Sequence[tuple[int, bool]]) -> None:
    """Split the target's axes into these extents. Those marked True are the array's own."""
    kept = [(extent, own) for extent, own in extents if extent > 1]  # so at most 63 remain
    source = array.reshape([extent if own else 1 for extent, own in kept])
    copy_into(target.reshape([extent for extent, _ in kept]), source)


@operator(aten="repeat repeat.out", samples=lambda d: [call(d.x, (2, 2))])
def repeat(self: Tensor, *repeats: int | Sequence[int], out: Out = None) -> Tensor:
    """The whole array repeated this often along each axis, like `np.tile`.

    Extra counts at the front add axes.
    """
    return _repeat(self, unpacked(repeats), out=out)  # a key cannot hold a tuple in a tuple


@planned("repeat", direct_at_first=True)
def _repeat(self: Ref, repeats: Any) -> Ref:
    counts = integers("repeat", "repeats", repeats)
    if len(counts) < self.ndim:
        raise ValueError(f"repeat: a {self.ndim}-d array needs as many repeats, got {counts}")
    return _tiled("repeat", self, counts)


@operator(aten="tile", direct_at_first=True, samples=lambda d: [call(d.x, (2, 2))])
def tile(input: Ref, dims: Sequence[int]) -> Ref:
    """`repeat`, but too few counts apply to the last axes, as in `np.tile`."""
    counts = integers("tile", "dims", dims)
    return _tiled("tile", input, (1,) * (input.ndim - len(counts)) + counts)


def _tiled(name: str, array: Ref, counts: tuple[int, ...]) -> Ref:
    if min(counts, default=0) < 0:
        raise ValueError(f"{name}: repeats must not be negative, got {counts}")
    pairs = list(zip(counts, (1,) * (len(counts) - array.ndim) + array.shape, strict=True))
    shape = tuple([count * extent for count, extent in pairs])
    extents = [x for count, n in pairs for x in ((count, False), (n, True))]
    result = new_result(name, [array], shape, native(array.dtype))
    return eager.write(_spread, result, array, extents)


def _as_counts(repeats: Any) -> Tensor:
    if type(repeats) is int and abs(repeats) < 2**63:
        return np.array(repeats)
    counts = as_tensor("repeat_interleave", repeats)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"repeat_interleave: repeats must be integers, got {counts.dtype}")
    if counts.ndim > 1:
        raise ValueError(f"repeat_interleave: repeats must be 0-d or 1-d, got {counts.shape}")
    return counts


def _check_count(count: int) -> int:
    if count < 0:
        raise ValueError(f"repeat_interleave: repeats must not be negative, got {count}")
    return count


def _running_totals(counts: Tensor) -> Tensor:
    if (ends := running_totals(contiguous(counts, dt.INT64))) is None:
        _check_count(int(counts.min()))
        raise ValueError(f"repeat_interleave: {sum(counts.tolist())} repeats are too many")
    return ends


def _positions(counts: Tensor, dtype: DType) -> Tensor:
    result = new_result("repeat_interleave", [counts], counts.shape, dtype)
    ramp.write_integers(result, 0, 1)
    return result


def _repeat_by_counts(target: Tensor, array: Tensor, ends: Tensor, axis: int) -> None:
    """Many rows with short runs share one index, and gathering by it has no branches."""
    total = target.shape[axis]
    has_many_rows = axis == array.ndim - 1 and array.size >= _MANY_ROWS * len(ends)
    if not has_many_rows or total > _SHORT_RUN * len(ends):
        return repeat_slices(target, _dense(array), ends, axis)
    index = grid.empty((total,), dt.INT64)
    repeat_slices(index, _positions(ends, dt.INT64), ends, 0)
    index_select(array, axis, index, out=target)


def _repeat_at_run_time(target: Tensor, array: Tensor, counts: Tensor, axis: int) -> None:
    copy_into(target, repeat_interleave(array, counts, axis, output_size=target.shape[axis]))


@operator(
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(d.x, by, dim) for by in (2, d.indices(d.n, below=4)) for dim in (0, 1)],
)
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along `dim` repeated, like `np.repeat`: all equally often, or each by its count.

    Without `dim` the input is flattened. With one argument, that holds the counts for 0, 1, 2, ...
    """
    name, array = "repeat_interleave", input
    counts = _as_counts(array if repeats is None else repeats)
    if repeats is None:
        if array.ndim != 1:
            raise ValueError(f"{name}: repeats must be 1-d, got shape {array.shape}")
        array = _positions(array, dt.INT32 if native(array.dtype) == dt.INT32 else dt.INT64)
    if dim is None:
        array, dim = _dense(array).reshape(-1), 0
    elif not array.ndim:
        raise IndexError(f"{name}: a 0-d array has no dim {dim}")
    axis = one_dim(name, dim, array.ndim)
    before, extent, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if counts.size not in (1, extent):
        raise ValueError(f"{name}: got {counts.size} repeats for {extent} slices along dim {dim}")
    expected = None if output_size is None else as_int(name, "output_size", output_size)

    def result(total: int) -> Tensor:
        if expected not in (None, total) or total < 0:
            raise ValueError(f"{name}: output_size is {expected}, but the repeats give {total}")
        return new_result(name, [array, counts], (*before, total, *after), native(array.dtype))

    if is_deferred([array, counts]) and (isinstance(counts, Ref) or counts.size > 1):
        if expected is None:
            raise DependsOnData(f"{name}: the result's shape depends on the data")
        return host_step(_repeat_at_run_time, result(expected), array, counts, axis)
    if counts.size <= 1:
        count = _check_count(counts.item()) if counts.size else 0
        extents = [(n, True) for n in array.shape]
        extents.insert(axis + 1, (count, False))
        return eager.write(_spread, result(count * extent), array, extents)
    ends = _running_totals(counts)
    _repeat_by_counts(target := result(int(ends[-1])), array, ends, axis)
    return target
