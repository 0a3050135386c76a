"""The `_copy` form of each view: the same elements, in C order in memory of their own."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from fastops._dispatch.call import deliver
from fastops._kernels.copy.strided import copied
from fastops._ops.define import Dims, Out, Tensor, operator
from fastops._ops.samples import call
from fastops._ops.shape import reshaping, restriding, samples, splitting, views


def _new(name: str, view: Tensor) -> Tensor:
    try:
        return copied(view)
    except MemoryError:
        raise MemoryError(f"{name}: no memory for shape {view.shape} of {view.dtype}") from None


def _copy(name: str, input: Tensor, out: Out, make_view: Any = None, *arguments: Any) -> Tensor:
    """A copy of `make_view(name, input, *arguments)`, or of the whole input."""
    view = make_view(name, input, *arguments) if make_view else input
    return _new(name, view) if out is None else deliver(name, view, out)


def _copies(name: str, input: Tensor, out: Any, make_views: Any, *arguments: Any) -> Any:
    parts = make_views(name, input, *arguments)
    if out is None:
        return tuple([_new(name, part) for part in parts])
    deliver(name, parts, out)
    return out


@operator(aten="alias_copy.out", samples=samples.matrix)
def alias_copy(input: Tensor, *, out: Out = None) -> Tensor:
    """A copy in C order."""
    return _copy("alias_copy", input, out)


@operator(aten="detach_copy.out", samples=samples.matrix)
def detach_copy(input: Tensor, *, out: Out = None) -> Tensor:
    """A copy in C order. NumPy arrays have no gradients to detach from."""
    return _copy("detach_copy", input, out)


@operator(aten="lift_fresh_copy.out", samples=samples.matrix)
def lift_fresh_copy(self: Tensor, *, out: Out = None) -> Tensor:
    """A copy in C order."""
    return _copy("lift_fresh_copy", self, out)


@operator(aten="as_strided_copy.out", sees_whole_buffer=True, samples=samples.strides)
def as_strided_copy(
    input: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """`as_strided`, as a new array in C order."""
    return _copy("as_strided_copy", input, out, restriding.strided, size, stride, storage_offset)


@operator(aten="expand_copy.out", samples=samples.broadcasts)
def expand_copy(
    input: Tensor, size: Sequence[int], *, implicit: bool = False, out: Out = None
) -> Tensor:
    """`expand`, as a new array in C order."""
    return _copy("expand_copy", input, out, restriding.expanded, size)


@operator(aten="permute_copy.out", samples=samples.permutations)
def permute_copy(input: Tensor, dims: Sequence[int], *, out: Out = None) -> Tensor:
    """`permute`, as a new array in C order."""
    return _copy("permute_copy", input, out, views.permuted, dims)


@operator(aten="transpose_copy.int_out", samples=samples.swaps)
def transpose_copy(input: Tensor, dim0: int, dim1: int, *, out: Out = None) -> Tensor:
    """`transpose`, as a new array in C order."""
    return _copy("transpose_copy", input, out, views.transposed, dim0, dim1)


@operator(aten="t_copy.out", samples=samples.matrix)
def t_copy(input: Tensor, *, out: Out = None) -> Tensor:
    """`t`, as a new array in C order."""
    return _copy("t_copy", input, out, views.matrix_transposed)


@operator(aten="select_copy.int_out", samples=samples.selections)
def select_copy(input: Tensor, dim: int, index: int, *, out: Out = None) -> Tensor:
    """`select`, as a new array in C order."""
    return _copy("select_copy", input, out, splitting.selected, dim, index)


@operator(aten="slice_copy.Tensor_out", samples=samples.slices)
def slice_copy(
    input: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Out = None,
) -> Tensor:
    """`slice`, as a new array in C order."""
    return _copy("slice_copy", input, out, splitting.sliced, dim, start, end, step)


@operator(aten="squeeze_copy.dim_out", samples=samples.squeezes)
def squeeze_copy(input: Tensor, dim: Dims = None, *, out: Out = None) -> Tensor:
    """`squeeze`, as a new array in C order."""
    return _copy("squeeze_copy", input, out, reshaping.squeezed, dim)


@operator(aten="unsqueeze_copy.out", samples=samples.unsqueezes)
def unsqueeze_copy(input: Tensor, dim: int, *, out: Out = None) -> Tensor:
    """`unsqueeze`, as a new array in C order."""
    return _copy("unsqueeze_copy", input, out, reshaping.unsqueezed, dim)


@operator(aten="view_copy.out", samples=samples.reshapes)
def view_copy(
    input: Tensor,
    size: Sequence[int] | DTypeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """`view` in a shape or as a dtype, as a new array in C order. Any strides will do."""
    name = "view_copy"
    if (size is None) == (dtype is None):
        raise TypeError(f"{name}: give either a size or a dtype")
    is_viewable = out is not None and input.flags.c_contiguous and input.dtype.isnative
    array = input if is_viewable else _new(name, input)
    if size is None or reshaping.names_a_dtype(size):
        view = reshaping.reinterpreted(name, array, dtype if size is None else size)
    else:
        view = array.reshape(reshaping.new_shape(name, array, size))
    return view if out is None else deliver(name, view, out)


@operator(aten="split_copy.Tensor_out", samples=samples.splits)
def split_copy(
    input: Tensor,
    split_size: int | Sequence[int],
    dim: int = 0,
    *,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """`split`, as new arrays in C order. `out` has an array for each piece."""
    return _copies("split_copy", input, out, splitting.pieces, split_size, dim)


@operator(aten="unbind_copy.int_out", samples=samples.matrix)
def unbind_copy(
    input: Tensor, dim: int = 0, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """`unbind`, as new arrays in C order. `out` has an array for each position."""
    return _copies("unbind_copy", input, out, splitting.unbound, dim)


@operator(
    aten="split_with_sizes_copy split_with_sizes_copy.out",
    samples=lambda d: [call(d.x, [2, d.n - 2])],
)
def split_with_sizes_copy(
    input: Tensor, split_sizes: Sequence[int], dim: int = 0, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """`split_with_sizes`, as new arrays in C order. `out` has an array for each piece."""
    return _copies("split_with_sizes_copy", input, out, splitting.listed_pieces, split_sizes, dim)


@operator(aten="narrow_copy narrow_copy.out", samples=samples.slices)
def narrow_copy(input: Tensor, dim: int, start: int, length: int, *, out: Out = None) -> Tensor:
    """`narrow`, as a new array in C order."""
    return _copy("narrow_copy", input, out, splitting.narrowed, dim, start, length)


@operator(aten="diagonal_copy diagonal_copy.out", samples=samples.matrix)
def diagonal_copy(
    input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, *, out: Out = None
) -> Tensor:
    """`diagonal`, as a new array in C order."""
    return _copy("diagonal_copy", input, out, restriding.diagonal_of, offset, dim1, dim2)


@operator(aten="unfold_copy unfold_copy.out", samples=lambda d: [call(d.x, 1, 4, 2)])
def unfold_copy(input: Tensor, dimension: int, size: int, step: int, *, out: Out = None) -> Tensor:
    """`unfold`, as a new array in C order."""
    return _copy("unfold_copy", input, out, restriding.windows, dimension, size, step)


@operator(aten="view_as_real_copy view_as_real_copy.out", samples=samples.matrix)
def view_as_real_copy(input: Tensor, *, out: Out = None) -> Tensor:
    """`view_as_real`, as a new array in C order."""
    return _copy("view_as_real_copy", input, out, views.as_pairs)


@operator(aten="view_as_complex_copy view_as_complex_copy.out", samples=lambda d: [call(d.rows(2))])
def view_as_complex_copy(input: Tensor, *, out: Out = None) -> Tensor:
    """`view_as_complex`, as a new array in C order. Any strides will do."""
    name = "view_as_complex_copy"
    pairs = input if input.strides[-1:] == (input.itemsize,) else _new(name, input)
    return _copy(name, pairs, out, views.from_pairs)
