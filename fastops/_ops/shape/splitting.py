"""Views of parts of an array along one axis."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from fastops._core.intmath import ceil_div
from fastops._ops.define import ArrayLike, OpKind, Tensor, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape import samples
from fastops._ops.sizes import integers, is_listed, per_axis
from fastops._plan.dims import one_dim
from fastops._plan.operands import as_int
from fastops._plan.refs import MAX_DIMS

# What goes before an index for it to apply to each axis.
SKIP: list[Any] = [(slice(None),) * axis for axis in range(MAX_DIMS)]


def _axis(name: str, array: Tensor, dim: int) -> int:
    if type(dim) is int and 0 <= dim < array.ndim:
        return dim
    if not array.ndim:
        raise IndexError(f"{name}: dim {dim} is out of range for a 0-d array")
    return one_dim(name, dim, array.ndim)


def selected(name: str, array: Tensor, dim: int, index: int) -> Tensor:
    axis, index = _axis(name, array, dim), as_int(name, "index", index)
    length = array.shape[axis]
    if not -length <= index < length:
        raise IndexError(f"{name}: index {index} is out of range for dim {dim} of length {length}")
    return array[(*SKIP[axis], index, ...)]


def sliced(
    name: str, array: Tensor, dim: int, start: int | None, end: int | None, step: int
) -> Tensor:
    axis, step = _axis(name, array, dim), as_int(name, "step", step)
    if step <= 0:
        raise ValueError(f"{name}: step must be positive, got {step}")
    start = None if start is None else as_int(name, "start", start)
    end = None if end is None else as_int(name, "end", end)
    if step > array.shape[axis]:  # it takes one element at most, but could overflow the stride
        step = array.shape[axis] + 1
    return array[(*SKIP[axis], slice(start, end, step))]


def narrowed(name: str, array: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    axis = _axis(name, array, dim)
    start, length = as_int(name, "start", start), as_int(name, "length", length)
    whole = array.shape[axis]
    if not -whole <= start <= whole:
        raise IndexError(f"{name}: start {start} is out of range for dim {dim} of length {whole}")
    first = start + whole if start < 0 else start
    if not 0 <= length <= whole - first:
        raise ValueError(
            f"{name}: length {length} from start {start} does not fit dim {dim} of length {whole}"
        )
    return array[(*SKIP[axis], slice(first, first + length))]


def _between(array: Tensor, axis: int, edges: Iterable[int]) -> list[Tensor]:
    skip = SKIP[axis]
    return [array[(*skip, slice(start, stop))] for start, stop in pairwise(edges)]


def _even_pieces(array: Tensor, axis: int, size: int) -> list[Tensor]:
    return _between(array, axis, range(0, array.shape[axis] + size, size))


def listed_pieces(name: str, array: Tensor, sizes: Any, dim: int) -> list[Tensor]:
    axis, sizes = _axis(name, array, dim), integers(name, "the sizes", sizes)
    length = array.shape[axis]
    if sum(sizes) != length or (sizes and min(sizes) < 0):
        raise ValueError(f"{name}: sizes {sizes} do not divide up dim {dim} of length {length}")
    return _between(array, axis, accumulate(sizes, initial=0))


def pieces(name: str, array: Tensor, size: int | Sequence[int], dim: int) -> list[Tensor]:
    if isinstance(size, (list, tuple)):
        return listed_pieces(name, array, size, dim)
    axis, size = _axis(name, array, dim), as_int(name, "the size", size)
    length = array.shape[axis]
    if size < 0 or (length and not size):
        raise ValueError(f"{name}: cannot cut dim {dim} of length {length} into pieces of {size}")
    return _even_pieces(array, axis, size) if length else [array[...]]


def unbound(name: str, array: Tensor, dim: int) -> list[Tensor]:
    axis = _axis(name, array, dim)
    if array.ndim == 1:  # iterating would give scalars
        return [array[index, ...] for index in range(len(array))]
    return list(array.transpose(axis, *range(axis), *range(axis + 1, array.ndim)))


@operator(kind=OpKind.VIEW, samples=samples.selections, aten="select.int")
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of position `index` along `dim`, without that axis."""
    return selected("select", input, dim, index)


@operator(name="slice", kind=OpKind.VIEW, samples=samples.slices, aten="slice.Tensor")
def slice_along(
    self: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """The view `start:end:step` along `dim`. Bounds are clamped, and `step` is positive."""
    return sliced("slice", self, dim, start, end, step)


@operator(kind=OpKind.VIEW, samples=samples.slices)
def narrow(input: Tensor, dim: int, start: int | ArrayLike, length: int) -> Tensor:
    """A view of `length` positions from `start` along `dim`. They must all exist."""
    return narrowed("narrow", input, dim, start, length)


@operator(kind=OpKind.VIEW, samples=samples.splits)
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of one length along `dim`, the last perhaps shorter, or of each of the listed lengths.

    NumPy's `split` takes a count or positions instead.
    """
    return tuple(pieces("split", tensor, split_size_or_sections, dim))


@operator(kind=OpKind.VIEW, samples=lambda d: [call(d.x, [2, d.n - 2])], aten="split_with_sizes")
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of the listed lengths along `dim`, which must add up to its length."""
    return tuple(listed_pieces("split_with_sizes", input, split_sizes, dim))


@operator(kind=OpKind.VIEW, samples=lambda d: [call(d.x, 4, dim) for dim in (0, 1)])
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of one length along `dim`, the last perhaps shorter."""
    axis, chunks = _axis("chunk", input, dim), as_int("chunk", "chunks", chunks)
    if chunks <= 0:
        raise ValueError(f"chunk: chunks must be positive, got {chunks}")
    if length := input.shape[axis]:
        return tuple(_even_pieces(input, axis, ceil_div(length, chunks)))
    try:
        return (input[...],) * chunks
    except (MemoryError, OverflowError):
        raise MemoryError(f"chunk: no memory for {chunks} chunks") from None


@operator(kind=OpKind.VIEW, samples=samples.matrix)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along `dim`, without that axis."""
    return tuple(unbound("unbind", input, dim))


def _sections(name: str, array: Tensor, axis: int, count: int) -> tuple[Tensor, ...]:
    if count <= 0:
        raise ValueError(f"{name}: the number of sections must be positive, got {count}")
    size, longer = divmod(array.shape[axis], count)
    try:
        sizes = [size + 1] * longer + [size] * (count - longer)
    except (MemoryError, OverflowError):
        raise MemoryError(f"{name}: no memory for {count} sections") from None
    return tuple(_between(array, axis, accumulate(sizes, initial=0)))


def _one_of(name: str, *spellings: Any) -> Any:
    """torch documents `indices_or_sections`, but takes only `sections` or `indices` by keyword."""
    given = [x for x in spellings if x is not None]
    if len(given) != 1:
        raise TypeError(f"{name}: give the sections or the indices once, got {len(given)} values")
    return given[0]


def _cut(name: str, array: Tensor, axis: int, how: Any, evenly: bool) -> tuple[Tensor, ...]:
    if is_listed(how):
        edges = 0, *per_axis(name, "each index", how), array.shape[axis]
        return tuple(_between(array, axis, edges))
    count, length = as_int(name, "sections", how), array.shape[axis]
    if evenly and count > 0 and length % count:
        raise ValueError(f"{name}: dim {axis} of length {length} has no {count} equal sections")
    return _sections(name, array, axis, count)


def _cut_evenly(name: str, array: Tensor, ndim: int, axis: int, *how: Any) -> tuple[Tensor, ...]:
    if array.ndim < ndim:
        raise ValueError(f"{name}: expected at least {ndim} dims, got shape {array.shape}")
    return _cut(name, array, axis, _one_of(name, *how), evenly=True)


def _quarters(d: Data) -> list[Call]:
    return [call(d.x.reshape(4, -1, 4), how) for how in (4, [1, 3])]


@operator(
    aten="tensor_split.sections tensor_split.indices tensor_split.tensor_indices_or_sections",
    kind=OpKind.VIEW,
    samples=_quarters,
)
def tensor_split(
    input: Tensor,
    indices_or_sections: ArrayLike | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """So many views along `dim`, or those between the listed positions, like `np.array_split`."""
    name = "tensor_split"
    how = _one_of(name, indices_or_sections, sections, indices)
    return _cut(name, input, _axis(name, input, dim), how, evenly=False)


@operator(aten="hsplit.int hsplit.array", kind=OpKind.VIEW, samples=_quarters)
def hsplit(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | None = None,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """`tensor_split` along the second axis, or along a vector. Sections must be equal."""
    return _cut_evenly(
        "hsplit", input, 1, int(input.ndim > 1), indices_or_sections, sections, indices
    )


@operator(aten="vsplit.int vsplit.array", kind=OpKind.VIEW, samples=_quarters)
def vsplit(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | None = None,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """`tensor_split` along the first of two or more axes. Sections must be equal."""
    return _cut_evenly("vsplit", input, 2, 0, indices_or_sections, sections, indices)


@operator(aten="dsplit.int dsplit.array", kind=OpKind.VIEW, samples=_quarters)
def dsplit(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | None = None,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """`tensor_split` along the third axis. Sections must be equal."""
    return _cut_evenly("dsplit", input, 3, 2, indices_or_sections, sections, indices)
