"""The `_copy` form of each view: the same elements, in C order in memory of their own."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._kernels.common.delivery import checked_outs, deliver
from fastops._kernels.copy.strided import copied, copy_into
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._ops.shape import reshaping, restriding, splitting, views
from fastops._ops.sizes import like
from fastops._plan.operands import as_tensor
from fastops._plan.overlap import may_overlap


def _new(name: str, view: ndarray) -> ndarray:
    try:
        return copied(view)
    except MemoryError:
        raise MemoryError(f"{name}: no memory for shape {view.shape} of {view.dtype}") from None


def _copy(name: str, input: Any, out: Out, make_view: Any, *arguments: Any) -> ndarray:
    """A copy of `make_view(name, array, *arguments)`."""
    view = make_view(name, as_tensor(name, input), *arguments)
    return like(input, _new(name, view)) if out is None else deliver(name, view, out, ())


def _copies(name: str, input: Any, out: Any, make_views: Any, *arguments: Any) -> Any:
    array = as_tensor(name, input)
    parts = make_views(name, array, *arguments)
    if out is None:
        return splitting.each_like(input, [_new(name, part) for part in parts])
    targets = checked_outs(name, out, parts)
    if may_overlap(array, *targets):
        parts = [copied(part) for part in parts]
    for target, part in zip(targets, parts, strict=True):
        copy_into(target, part)
    return out


def _whole(name: str, array: ndarray) -> ndarray:
    return array


@operator(aten="alias_copy.out")
def alias_copy(input: ArrayLike, *, out: Out = None) -> Tensor:
    """A copy in C order."""
    return _copy("alias_copy", input, out, _whole)


@operator(aten="detach_copy.out")
def detach_copy(input: ArrayLike, *, out: Out = None) -> Tensor:
    """A copy in C order. NumPy arrays have no gradients to detach from."""
    return _copy("detach_copy", input, out, _whole)


@operator(aten="lift_fresh_copy.out")
def lift_fresh_copy(self: ArrayLike, *, out: Out = None) -> Tensor:
    """A copy in C order."""
    return _copy("lift_fresh_copy", self, out, _whole)


@operator(aten="as_strided_copy.out")
def as_strided_copy(
    input: ArrayLike,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """`as_strided`, as a new array in C order."""
    return _copy("as_strided_copy", input, out, restriding.strided, size, stride, storage_offset)


@operator(aten="expand_copy.out")
def expand_copy(
    input: ArrayLike, size: Sequence[int], *, implicit: bool = False, out: Out = None
) -> Tensor:
    """`expand`, as a new array in C order."""
    return _copy("expand_copy", input, out, restriding.expanded, size)


@operator(aten="permute_copy.out")
def permute_copy(input: ArrayLike, dims: Sequence[int], *, out: Out = None) -> Tensor:
    """`permute`, as a new array in C order."""
    return _copy("permute_copy", input, out, views.permuted, dims)


@operator(aten="transpose_copy.int_out")
def transpose_copy(input: ArrayLike, dim0: int, dim1: int, *, out: Out = None) -> Tensor:
    """`transpose`, as a new array in C order."""
    return _copy("transpose_copy", input, out, views.transposed, dim0, dim1)


@operator(aten="t_copy.out")
def t_copy(input: ArrayLike, *, out: Out = None) -> Tensor:
    """`t`, as a new array in C order."""
    return _copy("t_copy", input, out, views.matrix_transposed)


@operator(aten="select_copy.int_out")
def select_copy(input: ArrayLike, dim: int, index: int, *, out: Out = None) -> Tensor:
    """`select`, as a new array in C order."""
    return _copy("select_copy", input, out, splitting.selected, dim, index)


@operator(aten="slice_copy.Tensor_out")
def slice_copy(
    input: ArrayLike,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Out = None,
) -> Tensor:
    """`slice`, as a new array in C order."""
    return _copy("slice_copy", input, out, splitting.sliced, dim, start, end, step)


@operator(aten="squeeze_copy.dim_out")
def squeeze_copy(input: ArrayLike, dim: Dims = None, *, out: Out = None) -> Tensor:
    """`squeeze`, as a new array in C order."""
    return _copy("squeeze_copy", input, out, reshaping.squeezed, dim)


@operator(aten="unsqueeze_copy.out")
def unsqueeze_copy(input: ArrayLike, dim: int, *, out: Out = None) -> Tensor:
    """`unsqueeze`, as a new array in C order."""
    return _copy("unsqueeze_copy", input, out, reshaping.unsqueezed, dim)


@operator(aten="view_copy.out")
def view_copy(
    input: ArrayLike,
    size: Sequence[int] | DTypeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Out = None,
) -> Tensor:
    """`view` in a shape or as a dtype, as a new array in C order. Any strides will do."""
    name = "view_copy"
    array = as_tensor(name, input)
    if (size is None) == (dtype is None):
        raise TypeError(f"{name}: give either a size or a dtype")
    if out is None or not (array.flags.c_contiguous and array.dtype.isnative):
        array = _new(name, array)
    if size is None or reshaping.names_a_dtype(size):
        view = reshaping.reinterpreted(name, array, dtype if size is None else size)
    else:
        view = array.reshape(reshaping.new_shape(name, array, size))
    return like(input, view) if out is None else deliver(name, view, out, ())


@operator(aten="split_copy.Tensor_out")
def split_copy(
    input: ArrayLike,
    split_size: int | Sequence[int],
    dim: int = 0,
    *,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """`split`, as new arrays in C order. `out` has an array for each piece."""
    return _copies("split_copy", input, out, splitting.pieces, split_size, dim)


@operator(aten="unbind_copy.int_out")
def unbind_copy(
    input: ArrayLike, dim: int = 0, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """`unbind`, as new arrays in C order. `out` has an array for each position."""
    return _copies("unbind_copy", input, out, splitting.unbound, dim)
