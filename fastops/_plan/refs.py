"""`Ref`: an array as an op's meta and plan see it, with a layout but no data yet."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import DType, real_dtype
from fastops._plan.strides import Shape, dense_strides, reshaped_strides
from fastops._runtime.capi import is_writable

MAX_DIMS = 64


class DependsOnData(ValueError):
    """The values in an array were needed, and only its layout is known."""


class Buffer:
    """Memory that a call will have: an argument's, a constant's, or `size` new bytes."""

    __slots__ = (
        *("data", "is_aligned", "is_argument", "is_result", "is_viewed", "is_zeroed"),
        *("overlaps", "overlaps_itself", "size", "writers"),
    )

    def __init__(self, size: int = 0, data: ndarray | None = None) -> None:
        self.size, self.data = size, data
        self.is_argument = False  # the caller's memory, which a call that raises must not write
        self.is_result = False  # a new array that the caller gets; set before any step is planned
        self.is_zeroed = False  # a step may set this for a result, which then needs no filling
        self.is_aligned = True
        self.overlaps_itself = False  # known only for an argument that is written
        self.is_viewed = False  # whether it has more than one Ref
        self.writers = 0  # steps
        self.overlaps: dict[Buffer, bool] = {}  # other arguments, and whether they start together


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    aligned: bool
    writeable: bool

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous


class Ref:
    """It has an ndarray's attributes and views. Whatever needs values raises `DependsOnData`."""

    __slots__ = ("buffer", "dtype", "is_writable", "offset", "shape", "strides")
    __array_ufunc__ = None

    def __init__(
        self,
        buffer: Buffer,
        dtype: DType,
        shape: Shape,
        strides: Shape,
        offset: int = 0,  # in bytes, from the buffer's first element
        is_writable: bool = True,
    ) -> None:
        self.buffer, self.dtype, self.shape, self.strides = buffer, dtype, shape, strides
        self.offset, self.is_writable = offset, is_writable

    def __repr__(self) -> str:
        return f"an array of shape {self.shape}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def flags(self) -> Flags:
        moving = [(n, step) for n, step in zip(self.shape, self.strides, strict=True) if n != 1]
        alignment, is_empty = self.dtype.alignment, 0 in self.shape
        misplaced = self.offset % alignment or any(step % alignment for _, step in moving)
        return Flags(
            is_empty or _is_dense(moving[::-1], self.itemsize),
            is_empty or _is_dense(moving, self.itemsize),
            is_empty or (self.buffer.is_aligned and not misplaced),
            self.is_writable,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def restrided(
        self, shape: Sequence[int], strides: Sequence[int], shift: int = 0, dtype: Any = None
    ) -> Ref:
        """Any view, starting `shift` bytes on. The caller sees that it stays within this one."""
        if len(shape) > MAX_DIMS:
            raise ValueError(f"an array has at most {MAX_DIMS} dims, got {len(shape)}")
        self.buffer.is_viewed = True
        layout = self.dtype if dtype is None else dtype, tuple(shape), tuple(strides)
        return Ref(self.buffer, *layout, self.offset + shift, self.is_writable)

    def __getitem__(self, key: Any) -> Ref:
        """Ints, slices, None and one `...`. A single element is a 0-d view."""
        parts = list(key) if type(key) is tuple else [key]
        rest = [slice(None)] * (self.ndim - sum(x is not None and x is not ... for x in parts))
        at = next((at for at, x in enumerate(parts) if x is ...), len(parts))
        parts[at : at + 1] = rest
        axes, shape, strides, shift = list(zip(self.shape, self.strides, strict=True)), [], [], 0
        for part in parts:
            extent, stride = (1, 0) if part is None else axes.pop(0)
            chosen = range(extent)[slice(None) if part is None else part]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
                shift += stride * chosen.start if chosen else 0
            else:
                shift += stride * chosen
        return self.restrided(shape, strides, shift)

    def reshape(self, *shape: Any, copy: bool = False) -> Ref:
        """A view, or a ValueError if the strides allow none."""
        extents = _listed(shape)
        if -1 in extents and 0 not in extents:
            extents[extents.index(-1)] = self.size // -math.prod(extents)
        if math.prod(extents) != self.size or min(extents, default=0) < 0:
            raise ValueError(f"cannot reshape {self} into {tuple(extents)}")
        if self.shape == tuple(extents):
            return self
        return self.restrided(
            extents, reshaped_strides((self.dtype, self.shape, self.strides), extents)
        )

    def transpose(self, *axes: Any) -> Ref:
        order = _listed(axes) if axes else range(self.ndim)[::-1]
        return self.restrided([self.shape[k] for k in order], [self.strides[k] for k in order])

    def swapaxes(self, a: int, b: int) -> Ref:
        order = list(range(self.ndim))
        order[a], order[b] = order[b], order[a]
        return self.transpose(order)

    T = property(transpose)
    mT = property(lambda self: self.swapaxes(-1, -2))

    def squeeze(self, axis: Any = None) -> Ref:
        ones = (k for k, n in enumerate(self.shape) if n == 1)
        dropped = set(ones) if axis is None else {k % self.ndim for k in _listed([axis])}
        return self.reshape([n for k, n in enumerate(self.shape) if k not in dropped])

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Ref:
        rows = _moveaxis(self, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
        *shape, m, n = rows.shape
        return rows.restrided([*shape, min(m, n)], [*rows.strides[:-2], sum(rows.strides[-2:])])

    def view(self, dtype: Any) -> Ref:
        """The same bytes. If the dtype's size differs, the contiguous last axis makes up for it."""
        dtype, shape, strides = np.dtype(dtype), list(self.shape), list(self.strides)
        if dtype.itemsize != self.itemsize:
            is_dense = shape and (strides[-1] == self.itemsize or shape[-1] == 1 or not self.size)
            if not is_dense or shape[-1] * self.itemsize % dtype.itemsize:
                raise ValueError(f"{self} with strides {self.strides} has no view as {dtype}")
            shape[-1], strides[-1] = shape[-1] * self.itemsize // dtype.itemsize, dtype.itemsize
        return self.restrided(shape, strides, dtype=dtype)

    @property
    def real(self) -> Ref:
        return self._part(0) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Ref:
        assert self.dtype.kind == "c"
        return self._part(self.itemsize // 2)

    def _part(self, shift: int) -> Ref:
        dtype = real_dtype(self.dtype.newbyteorder("="))
        dtype = dtype if self.dtype.isnative else dtype.newbyteorder()
        return self.restrided(self.shape, self.strides, shift, dtype)

    def _needs_data(self, *_: Any, **__: Any) -> NoReturn:
        raise DependsOnData("the result's shape depends on the data")

    __array__ = __bool__ = __index__ = __float__ = __complex__ = item = tolist = _needs_data

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _NUMPY_FUNCTIONS.get(function, self._needs_data)(*args, **kwargs)


AnyArray: TypeAlias = ndarray | Ref
SameArray = TypeVar("SameArray", ndarray, Ref)


def _listed(values: Sequence[Any]) -> list[int]:
    is_nested = len(values) == 1 and isinstance(values[0], Sequence)
    return list(map(operator.index, values[0] if is_nested else values))


def _is_dense(innermost_first: list[tuple[int, int]], itemsize: int) -> bool:
    for extent, stride in innermost_first:
        if stride != itemsize:
            return False
        itemsize *= extent
    return True


def _broadcast_to(array: Ref, shape: Sequence[int]) -> Ref:
    strides = [0] * (len(shape) - array.ndim)
    for extent, own, stride in zip(shape[len(strides) :], array.shape, array.strides, strict=True):
        if own not in (1, extent):
            raise ValueError(f"{array} does not broadcast to {tuple(shape)}")
        strides.append(0 if own == 1 else stride)
    view = array.restrided(shape, strides)
    view.is_writable = False
    return view


def _moveaxis(array: Ref, source: Any, destination: Any) -> Ref:
    sources, places = ([k % array.ndim for k in _listed([x])] for x in (source, destination))
    order = [k for k in range(array.ndim) if k not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return array.transpose(order)


_NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: _broadcast_to,
    np.moveaxis: _moveaxis,
    np.ndim: operator.attrgetter("ndim"),
    np.shape: operator.attrgetter("shape"),
    np.size: operator.attrgetter("size"),
}


def new(shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> Ref:
    """A dense array for a result or for scratch. `order` lists its axes from the outermost."""
    shape = tuple(shape)
    check_size(shape, dtype.itemsize)
    strides = dense_strides(shape, dtype.itemsize, order or ())
    return Ref(Buffer(math.prod(shape) * dtype.itemsize), dtype, shape, strides)


class ImpossibleShape(ValueError):
    """No array can have it. The dispatcher adds the op's name."""


def check_size(shape: Shape, itemsize: int) -> None:
    if len(shape) > MAX_DIMS:
        raise ImpossibleShape(f"shape {shape} has more than {MAX_DIMS} dims")
    if min(shape, default=0) < 0:
        raise ImpossibleShape(f"shape {shape} has a negative length")
    if math.prod(filter(None, shape)) * itemsize >= 2**63:
        raise ImpossibleShape(f"shape {shape} has too many elements")


def argument(array: ndarray) -> Ref:
    """For an array that each call brings anew."""
    buffer, flags = Buffer(), array.flags
    buffer.is_argument, buffer.is_aligned = True, flags.aligned
    dtype = array.dtype
    if dtype.metadata is not None:  # which is not in the plan's key
        dtype = np.dtype(dtype.type).newbyteorder(dtype.byteorder)
    return Ref(buffer, dtype, array.shape, array.strides, 0, is_writable(array))


def as_ref(array: AnyArray) -> Ref:
    """An ndarray becomes a constant of the plan, so it must never change."""
    if isinstance(array, Ref):
        return array
    return Ref(Buffer(data=array), array.dtype, array.shape, array.strides, is_writable=False)
