"""Views with new strides: broadcasts, windows, diagonals, and any that the caller spells out."""

import functools
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from fastops._ops.define import OpKind, Ref, Tensor, operator
from fastops._ops.samples import call
from fastops._ops.shape import samples
from fastops._ops.shape.splitting import SKIP
from fastops._ops.sizes import check_shape, integers, unpacked
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int
from fastops._plan.storage import is_writable, restrided, storage_of
from fastops._plan.strides import Shape


@functools.lru_cache(maxsize=512)
def _broadcast_layout(
    name: str, old: Shape, old_strides: Shape, itemsize: int, size: Shape
) -> tuple[Shape, Shape]:
    added = len(size) - len(old)
    pairs = list(zip(old, size[added:], strict=False))
    if added < 0 or any(have != 1 and want not in (have, -1) for have, want in pairs):
        raise ValueError(f"{name}: cannot broadcast shape {old} to {size}")
    shape = (*size[:added], *(have if want == -1 else want for have, want in pairs))
    check_shape(name, shape, itemsize)
    kept = zip(old, shape[added:], old_strides, strict=True)
    return shape, (0,) * added + tuple(stride if have == now else 0 for have, now, stride in kept)


def expanded(name: str, array: Tensor, size: Any) -> Tensor:
    size = integers(name, "size", size)
    shape, strides = _broadcast_layout(name, array.shape, array.strides, array.itemsize, size)
    return restrided(array, shape, strides)


@functools.lru_cache(maxsize=512)
def spelled_layout(name: str, shape: Shape, steps: Shape, itemsize: int) -> tuple[Shape, int]:
    """The strides in bytes, and the bytes from the view's first element to its end."""
    check_shape(name, shape, itemsize)
    if len(steps) != len(shape):
        raise ValueError(f"{name}: size {shape} and stride {steps} differ in length")
    strides = tuple(step * itemsize for step in steps)
    if not all(0 <= stride < 2**63 for stride in strides):
        raise ValueError(f"{name}: stride {steps} is negative or too large")
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return strides, 0 if 0 in shape else last + itemsize


def strided(name: str, array: Tensor, size: Any, stride: Any, offset: int | None) -> Tensor:
    shape, steps = integers(name, "size", size), integers(name, "stride", stride)
    itemsize = array.itemsize
    strides, reach = spelled_layout(name, shape, steps, itemsize)
    if offset is not None and (offset := as_int(name, "storage_offset", offset)) < 0:
        raise ValueError(f"{name}: storage_offset must not be negative, got {offset}")
    if isinstance(array, Ref):  # good for its shape alone: a Ref knows nothing of its base buffer
        return array.restrided(shape, strides)
    storage, start = storage_of(name, array)
    if offset is not None:
        start = start % itemsize + offset * itemsize  # an unaligned array's elements stay whole
    if reach and not 0 <= start <= storage.nbytes - reach:
        raise ValueError(
            f"{name}: size {shape} with stride {steps} from offset {start // itemsize} reaches "
            f"outside a buffer of {storage.nbytes // itemsize} elements"
        )
    result = ndarray(shape, array.dtype, storage, start if reach else 0, strides)
    if not is_writable(array):
        result.setflags(write=False)
    return result


@functools.lru_cache(maxsize=512)
def _window_layout(
    name: str, old: Shape, old_strides: Shape, itemsize: int, dim: int, size: int, step: int
) -> tuple[Shape, Shape]:
    axis = one_dim(name, dim, len(old))
    length = old[axis] if old else 1
    if not 0 <= size <= length:
        raise ValueError(f"{name}: size {size} does not fit dim {dim} of length {length}")
    if step <= 0:
        raise ValueError(f"{name}: step must be positive, got {step}")
    if not old:
        return (size,), (itemsize,)
    shape, strides = [*old, size], [*old_strides, old_strides[axis]]
    shape[axis] = (length - size) // step + 1
    if shape[axis] > 1:
        strides[axis] *= step
    check_shape(name, tuple(shape), itemsize)
    return tuple(shape), tuple(strides)


def windows(name: str, array: Tensor, dim: int, size: int, step: int) -> Tensor:
    if not type(dim) is type(size) is type(step) is int:
        dim = as_int(name, "dim", dim)
        size, step = as_int(name, "size", size), as_int(name, "step", step)
    layout = _window_layout(name, array.shape, array.strides, array.itemsize, dim, size, step)
    return restrided(array, *layout)


def diagonal_of(name: str, array: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    offset = as_int(name, "offset", offset)
    rows, cols = one_dim(name, dim1, array.ndim), one_dim(name, dim2, array.ndim)
    if rows == cols:
        raise ValueError(f"{name}: dim1 {dim1} and dim2 {dim2} are the same axis")
    if offset:  # NumPy's own is a C int
        array = array[(*SKIP[cols if offset > 0 else rows], slice(abs(offset), None))]
    result = array.diagonal(0, rows, cols)
    if isinstance(result, ndarray) and is_writable(array):  # NumPy makes it read-only
        try:
            result.setflags(write=True)
        except ValueError:  # the buffer's owner has been locked since
            return result
    return result


@operator(kind=OpKind.VIEW, samples=samples.broadcasts, aten="expand")
def expand(self: Tensor, *size: int | Sequence[int], implicit: bool = False) -> Tensor:
    """A view that repeats axes of length 1 and adds leading ones: `expand(x, 4, -1)`.

    -1 keeps a length. The view is writable if the input is, although its elements share memory.
    """
    return expanded("expand", self, unpacked(size))


@operator(kind=OpKind.VIEW, samples=samples.broadcasts)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, with the size as one sequence."""
    return expanded("broadcast_to", input, size)


@operator(kind=OpKind.VIEW, sees_whole_buffer=True, samples=samples.strides, aten="as_strided")
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of the input's base buffer. One that would reach outside it is a ValueError.

    `stride` and `storage_offset` count elements. The offset is from the start of the buffer, and
    by default the input's own.
    """
    return strided("as_strided", input, size, stride, storage_offset)


@operator(aten="unfold", kind=OpKind.VIEW, samples=lambda d: [call(d.x, 1, 4, 2)])
def unfold(self: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of windows of `size`, one every `step` along `dimension`, each on a new last axis.

    This is `Tensor.unfold`. `torch.nn.functional.unfold` is `im2col`.
    """
    return windows("unfold", self, dimension, size, step)


@operator(aten="diagonal", kind=OpKind.VIEW, samples=samples.matrix)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A writable view of the elements `[i, i + offset]` of two axes, on a new last axis."""
    return diagonal_of("diagonal", input, offset, dim1, dim2)


@operator(name="linalg.diagonal", aten="linalg_diagonal", kind=OpKind.VIEW, samples=samples.matrix)
def matrix_diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`diagonal`, by default of the last two axes."""
    return diagonal_of("linalg.diagonal", A, offset, dim1, dim2)
