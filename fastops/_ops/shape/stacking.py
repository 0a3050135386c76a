"""NumPy's ways to add axes and to join arrays, as torch has them."""

from collections.abc import Sequence
from typing import Any

from fastops._kernels.copy import eager
from fastops._kernels.copy.strided import copy_into
from fastops._ops.define import ArrayLike, OpKind, Ref, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape import samples
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.joining import common_dtype, joined
from fastops._ops.shape.triangles import clear
from fastops._plan.operands import as_tensor, like_inputs
from fastops._plan.refs import SameArray
from fastops._plan.strides import Shape


def unpacked_arrays(values: Sequence[Any]) -> Sequence[Any]:
    """`f([a, b])` means `f(a, b)`. A list of numbers, or of lists, is one array."""
    items = values[0] if len(values) == 1 and isinstance(values[0], list | tuple) else ()
    return items if items and all(hasattr(x, "shape") for x in items) else values


def _at_least(ndim: int, array: SameArray) -> SameArray:
    if array.ndim >= ndim:
        return array
    matrix: Shape = (1,) * (min(ndim, 2) - array.ndim) + array.shape
    return array.reshape((*matrix, 1) if ndim == 3 else matrix)


def _each_at_least(ndim: int, values: Sequence[Any]) -> Any:
    name, arrays = f"atleast_{ndim}d", unpacked_arrays(values)
    views = [like_inputs(_at_least(ndim, as_tensor(name, x)), [x]) for x in arrays]
    return views[0] if arrays is values and len(views) == 1 else tuple(views)


@operator(aten="atleast_1d atleast_1d.Sequence", kind=OpKind.VIEW, samples=samples.matrix)
def atleast_1d(*tensors: ArrayLike) -> Any:
    """A view with at least one axis. Several arrays, or a list of them, give a tuple."""
    return _each_at_least(1, tensors)


@operator(aten="atleast_2d atleast_2d.Sequence", kind=OpKind.VIEW, samples=samples.matrix)
def atleast_2d(*tensors: ArrayLike) -> Any:
    """`atleast_1d` for two axes. A vector becomes a row."""
    return _each_at_least(2, tensors)


@operator(aten="atleast_3d atleast_3d.Sequence", kind=OpKind.VIEW, samples=samples.matrix)
def atleast_3d(*tensors: ArrayLike) -> Any:
    """`atleast_2d`, and then a last axis of length 1 for a matrix."""
    return _each_at_least(3, tensors)


def _pairs(d: Data) -> list[Call]:
    return [call([d.x, d.y]), call([d.flat, d.flat])]


@operator(aten="hstack hstack.out", direct_at_first=True, samples=_pairs)
def hstack(tensors: Sequence[Ref], *, out: Ref | None = None) -> Ref:
    """The arrays joined along their second axis, or vectors end to end."""
    arrays = [_at_least(1, x) for x in tensors]
    return joined("hstack", arrays, 1 if arrays and arrays[0].ndim > 1 else 0, out)


@operator(
    aliases=["row_stack"],
    aten="vstack vstack.out row_stack row_stack.out",
    direct_at_first=True,
    samples=_pairs,
)
def vstack(tensors: Sequence[Ref], *, out: Ref | None = None) -> Ref:
    """The arrays joined along their first axis, with vectors as rows."""
    return joined("vstack", [_at_least(2, x) for x in tensors], 0, out)


@operator(aten="dstack dstack.out", direct_at_first=True, samples=_pairs)
def dstack(tensors: Sequence[Ref], *, out: Ref | None = None) -> Ref:
    """The arrays joined along their third axis, after `atleast_3d`."""
    return joined("dstack", [_at_least(3, x) for x in tensors], 2, out)


@operator(aten="column_stack column_stack.out", direct_at_first=True, samples=_pairs)
def column_stack(tensors: Sequence[Ref], *, out: Ref | None = None) -> Ref:
    """The arrays joined along their second axis, with vectors as columns."""
    columns = [x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors]
    return joined("column_stack", columns, 1, out)


def _place_blocks(target: Any, blocks: Sequence[Any]) -> None:
    clear(target)
    row = col = 0
    for block in blocks:
        rows, cols = block.shape
        copy_into(target[row : row + rows, col : col + cols], block)
        row, col = row + rows, col + cols


@operator(
    aten="block_diag block_diag.out", direct_at_first=True, samples=lambda d: [call(d.x, d.y)]
)
def block_diag(*tensors: Ref) -> Ref:
    """A matrix with these matrices along its diagonal and zeros elsewhere. A vector is a row."""
    name = "block_diag"
    blocks = [_at_least(2, x) for x in tensors or [as_tensor(name, 0.0).reshape(1)[:0]]]
    for block in blocks:
        if block.ndim > 2:
            raise ValueError(f"{name}: expected at most 2 dims, got shape {block.shape}")
    shape = sum(x.shape[0] for x in blocks), sum(x.shape[1] for x in blocks)
    result = new_result(name, tensors, shape, common_dtype(name, blocks)[0])
    return eager.write(_place_blocks, result, blocks)
