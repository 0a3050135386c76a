"""Broadcasting arrays together, and listing the ways to choose among their elements."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._kernels.copy import eager
from fastops._kernels.copy.strided import copied
from fastops._kernels.index.enumerations import Band, list_band, list_combinations
from fastops._ops.define import ArrayLike, OpKind, Ref, Tensor, operator
from fastops._ops.index.gathering import take
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.factories import check_options, chosen_dtype
from fastops._ops.shape.joining import stack
from fastops._ops.shape.restriding import expanded
from fastops._ops.shape.stacking import unpacked_arrays
from fastops._ops.sizes import check_ndim, check_shape, integers
from fastops._plan.operands import as_int, as_tensor, broadcast, like_inputs
from fastops._plan.refs import new
from fastops._plan.steps import Into, step
from fastops._plan.storage import restrided


@operator(takes_out=False, samples=lambda d: [call(d.shape, (d.n,))])
def broadcast_shapes(*shapes: int | Sequence[int]) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    name = "broadcast_shapes"
    listed = [integers(name, "a shape", shape) for shape in shapes]
    for shape in listed:
        check_shape(name, shape, 1)
    return broadcast(name, listed)


@operator(aten="broadcast_tensors", kind=OpKind.VIEW, samples=lambda d: [call(d.x, d.row)])
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """A view of each array, expanded to the shape that they broadcast to."""
    shape = broadcast("broadcast_tensors", [x.shape for x in tensors])
    return tuple([expanded("broadcast_tensors", x, shape) for x in tensors])


def _mesh(name: str, vectors: Sequence[Any], axes: Sequence[int]) -> list[Any]:
    """A view of each vector that runs along its axis of the grid."""
    if not vectors:
        raise ValueError(f"{name}: expected at least one array")
    check_ndim(name, len(vectors))
    dtype = dt.canonical(name, vectors[0].dtype)
    for each in vectors:
        if each.ndim > 1:
            raise ValueError(f"{name}: expected 0-d or 1-d arrays, got shape {each.shape}")
        if dt.canonical(name, each.dtype) != dtype:
            raise TypeError(f"{name}: expected arrays of one dtype, got {dtype} and {each.dtype}")
    shape = tuple([vectors[axes.index(k)].size for k in range(len(axes))])
    check_shape(name, shape, dtype.itemsize)
    return [
        restrided(x, shape, [sum(x.strides) * (k == axis) for k in range(len(shape))])
        for x, axis in zip(vectors, axes, strict=True)
    ]


def _two_vectors(d: Data) -> list[Call]:
    return [call(d.row, d(d.n))]


@operator(aten="meshgrid meshgrid.indexing", kind=OpKind.VIEW, samples=_two_vectors)
def meshgrid(
    *tensors: ArrayLike, indexing: Literal["ij", "xy"] | None = None
) -> tuple[Tensor, ...]:
    """A view of each vector, repeated along the axes of the others.

    The default is "ij", where NumPy's is "xy", which swaps the first two axes.
    """
    if indexing not in (None, "ij", "xy"):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    given = unpacked_arrays(tensors)
    axes = list(range(len(given)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    views = _mesh("meshgrid", [as_tensor("meshgrid", x) for x in given], axes)
    return tuple([like_inputs(view, given) for view in views])


def _check_vector(name: str, array: Ref) -> None:
    if array.ndim != 1:
        raise ValueError(f"{name}: expected a 1-d array, got shape {array.shape}")


@operator(aten="cartesian_prod", samples=_two_vectors, may_return_input=True)
def cartesian_prod(*tensors: Ref) -> Ref:
    """The rows of `itertools.product` over the vectors. A single vector is handed back."""
    for each in tensors:
        _check_vector("cartesian_prod", each)
    views = _mesh("cartesian_prod", tensors, range(len(tensors)))
    return tensors[0] if len(views) == 1 else stack(views, -1).reshape(views[0].size, len(views))


@operator(aten="combinations", samples=lambda d: [call(d.row), call(d(12), 4, True)])
def combinations(input: Ref, r: int = 2, with_replacement: bool = False) -> Ref:
    """The rows of `itertools.combinations`, or of `combinations_with_replacement`."""
    name, r = "combinations", as_int("combinations", "r", r)
    _check_vector(name, input)
    check_flags(name, with_replacement=with_replacement)
    if r < 0:
        raise ValueError(f"{name}: r must not be negative, got {r}")
    if not r:
        return copied(input[:0])
    pool = input.size + (r - 1) * bool(with_replacement)
    if min(r, pool - r) > 64:  # so there are over 2**64, and counting them could take minutes
        raise ValueError(f"{name}: there are too many ways to choose {r} of {input.size}")
    indices = new((math.comb(pool, r), r), dt.INT64)
    return take(input, step(list_combinations, indices, input.size, with_replacement))


def _triangle_indices(name: str, row: Any, col: Any, offset: Any, dtype: Any) -> Tensor:
    rows, cols = as_int(name, "row", row), as_int(name, "col", col)
    offset = min(max(as_int(name, "offset", offset), -rows), cols)
    if (dtype := chosen_dtype(name, dtype, None, dt.INT64)) not in (dt.INT32, dt.INT64):
        raise TypeError(f"{name}: dtype must be int32 or int64, got {dtype}")
    most = 2**31 if dtype == dt.INT32 else 2**61
    if not (0 <= rows <= most and 0 <= cols <= most):
        raise ValueError(f"{name}: row and col must be from 0 to {most}, got {rows} and {cols}")
    low, high = (-rows, offset + 1) if name == "tril_indices" else (offset, cols)
    band = Band(rows, cols, low, high)
    result = new_result(name, (), (2, band.elements_above(rows)), dtype)
    return eager.write(list_band, result, band, into=Into.SAME_LAYOUT)


def _sides(d: Data) -> list[Call]:
    return [call(d.n, d.n), call(d.n, d.n, 1, dtype=dt.INT32)]


@operator(aten="tril_indices tril_indices.out", samples=_sides)
def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps, as a 2 by N array."""
    check_options("tril_indices", layout, device, requires_grad)
    return _triangle_indices("tril_indices", row, col, offset, dtype)


@operator(aten="triu_indices triu_indices.out", samples=_sides)
def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps, as a 2 by N array."""
    check_options("triu_indices", layout, device, requires_grad)
    return _triangle_indices("triu_indices", row, col, offset, dtype)
