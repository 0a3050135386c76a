"""torch's rules for the shapes and dtypes of indices, shared by the gathers and the scatters."""

from fastops._kernels.index.plans import Pattern
from fastops._plan.refs import SameArray


def as_indices(name: str, index: SameArray, *, int32: bool = True) -> SameArray:
    """An empty array may have any dtype, as `[]` does."""
    if index.size and (index.dtype.kind != "i" or index.itemsize < (4 if int32 else 8)):
        wanted = "int32 or int64" if int32 else "int64"
        raise TypeError(f"{name}: indices must be {wanted}, got {index.dtype}")
    return index


def as_index_vector(name: str, index: SameArray, *, int32: bool = True) -> SameArray:
    as_indices(name, index, int32=int32)
    if index.ndim > 1:
        raise ValueError(f"{name}: the index must be 0-d or 1-d, got shape {index.shape}")
    return index


def along(shape: tuple[int, ...], axis: int, wraps: bool = False) -> Pattern:
    """Each position has an index of its own, which replaces its coordinate along `axis`."""
    kept = tuple(None if k == axis else k for k in range(len(shape)))
    return Pattern(shape, kept, (axis,), wraps=wraps)


def of_elements(name: str, shape: tuple[int, ...], axis: int, index: tuple[int, ...]) -> Pattern:
    """The pattern of `gather` and `scatter`."""
    if 0 not in index:
        if max(len(index), 1) != max(len(shape), 1):
            raise ValueError(f"{name}: the index {index} and the input {shape} differ in rank")
        if any(n > most and k != axis for k, (n, most) in enumerate(zip(index, shape))):  # noqa: B905
            raise ValueError(
                f"{name}: the index {index} is larger than the input {shape} outside dim {axis}"
            )
    return along(index, axis)


def of_slices(shape: tuple[int, ...], axis: int, index: tuple[int, ...]) -> Pattern:
    """The axes of the index take the place of `axis`."""
    kept = *range(axis), *[None] * len(index), *range(axis + 1, len(shape))
    after = shape[axis + 1 :]
    return Pattern((*shape[:axis], *index, *after), kept, (axis,), len(after))
