"""Advanced indexing: several arrays of indices or masks, broadcast together."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from fastops._core import dtypes as dt
from fastops._dispatch.call import deliver
from fastops._kernels.copy.strided import native
from fastops._kernels.index import results
from fastops._kernels.index.plans import Pattern
from fastops._kernels.index.results import gathered, scattered, update_copy
from fastops._kernels.index.sites import ASSIGN, Sites, Update
from fastops._kernels.search.nonzero import nonzero_indices
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.index.index_patterns import as_indices
from fastops._ops.index.masks import masked_fill, masked_select
from fastops._ops.index.scattering import as_values
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._plan import grid, operands
from fastops._plan.refs import AnyArray, DependsOnData, new
from fastops._plan.steps import Into, is_deferred, on_host, step

_Indices: TypeAlias = Sequence[AnyArray | None]


def _is_mask(index: AnyArray | None) -> bool:
    return index is not None and index.dtype.char in "?B"


def _is_whole_mask(listed: _Indices, array: AnyArray) -> bool:
    """Whether the index is one bool for each element, which needs no list of coordinates."""
    mask = listed[0] if len(listed) == 1 else None
    return mask is not None and (mask.dtype, mask.shape) == (dt.BOOL, array.shape)


def _sites(name: str, shape: tuple[int, ...], listed: Sequence[Any]) -> Sites:
    """A mask stands for the coordinates of its true elements, and for just one if it is a `Ref`."""
    if all(each is None for each in listed):
        raise ValueError(f"{name}: at least one index is needed, got {listed!r}")
    indices: list[AnyArray] = []
    axes: list[int] = []
    lone_masks: list[tuple[int, ...]] = []  # the shapes that 0-d masks broadcast the others with
    axis = first = 0
    for index in listed:
        width = index.ndim if index is not None and _is_mask(index) else 1
        if axis + width > len(shape):
            raise IndexError(f"{name}: too many indices for an array of shape {shape}")
        if index is None:
            first += not (axes or lone_masks)
        elif not _is_mask(index):
            indices.append(as_indices(name, index))
        elif index.shape != shape[axis : axis + width]:
            raise IndexError(f"{name}: the mask {index.shape} does not match {shape} at dim {axis}")
        elif isinstance(index, Ref):
            indices += [new((), dt.INT64)] * width
        elif width:
            indices.extend(nonzero_indices(name, index).T)
        else:
            lone_masks.append((int(index.any()),))
        if index is not None:
            axes.extend(range(axis, axis + width))
        axis += width
    shapes = (*(index.shape for index in indices), *lone_masks)
    return Sites(name, _pattern(name, shape, tuple(axes), first, shapes), indices)


def _pattern(
    name: str,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    first: int,
    index_shapes: tuple[tuple[int, ...], ...],
) -> Pattern:
    """The indices' axes replace the indexed ones if those are adjacent, and else come first."""
    try:
        common = operands.broadcast(name, index_shapes)
    except ValueError as error:
        raise IndexError(str(error)) from None
    others = [axis for axis in range(len(shape)) if axis not in axes]
    at = first if axes == tuple(range(first, first + len(axes))) else 0
    kept = *others[:at], *[None] * len(common), *others[at:]
    extents = [shape[axis] for axis in others]
    return Pattern((*extents[:at], *common, *extents[at:]), kept, axes, len(others) - at, True)


@operator(
    aten="index.Tensor index.Tensor_out",
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(d.x, x) for x in ([d.indices(d.n)], [*d.indices(2, d.n)], [d.mask])],
)
def index(input: Tensor, indices: Sequence[Tensor | None], *, out: Out = None) -> Tensor:
    """`input[indices]` for arrays of integers or bools, with None for a whole axis.

    Negative indices count from the end. As in torch, a uint8 array is a mask.
    """
    if not any(map(_is_mask, indices)):
        return _index(input, indices, out=out)
    if is_deferred([input, indices]):
        raise DependsOnData("index: the result's shape depends on the data")
    if _is_whole_mask(indices, input):
        result = masked_select(input, indices[0])
    else:
        sites = _sites("index", input.shape, indices)
        result = sites.read(input, grid.empty(sites.pattern.shape, native(input.dtype)))
    return result if out is None else deliver("index", result, out)


@planned("index")
def _index(input: Ref, indices: Sequence[Ref | None]) -> Ref:
    return gathered(_sites("index", input.shape, indices), input)


def _check_values(values: tuple[int, ...], shape: tuple[int, ...]) -> None:
    pairs = zip(reversed(values), reversed(shape), strict=False)
    if len(values) > len(shape) or any(given not in (1, needed) for given, needed in pairs):
        raise ValueError(f"index_put: values of shape {values} do not broadcast to {shape}")


def _puts(d: Data) -> list[Call]:
    return [
        call(d.x, [d.rng.permutation(d.n)] * count, values, accumulate)
        for count, values in ((1, d.y), (2, d.row))
        for accumulate in (False, True)
    ]


@operator(in_place=True, aten="index_put index_put.out", samples=_puts)
def index_put(
    input: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor | complex,
    accumulate: bool = False,
    *,
    out: Out = None,
) -> Tensor:
    """The input with `values`, broadcast, at the elements that `index` would read.

    Where indices repeat, the last one wins, or with `accumulate` all are added to the input.
    """
    return _index_put(input, indices, as_values("index_put", values, input), accumulate, out=out)


@planned("index_put")
def _index_put(input: Ref, indices: Sequence[Ref | None], values: Ref, accumulate: bool) -> Ref:
    check_flags("index_put", accumulate=accumulate)
    if values.shape in ((), (1,)) and not accumulate and _is_whole_mask(indices, input):
        return masked_fill(input, indices[0], values.reshape(()))
    sites, update = _sites("index_put", input.shape, indices), results.SUM if accumulate else ASSIGN
    if not any(map(_is_mask, indices)):
        _check_values(values.shape, sites.pattern.shape)
        return scattered(sites, input, values, update)

    def plan(result: Ref, *arguments: Any) -> None:
        is_out = result.buffer.is_argument
        on_host(_put_through_masks, result, *arguments, is_out, raises=not is_out)

    result, arguments = new(input.shape, native(input.dtype)), (input, indices, values, update)
    return step(plan, result, *arguments, into=Into.ANY_DTYPE, over=[input], even_if_empty=True)


def _put_through_masks(
    result: Tensor, array: Tensor, indices: _Indices, values: Tensor, update: Update, is_out: bool
) -> None:
    """If the result `is_out`, every error is raised before anything is written."""
    sites = _sites("index_put", array.shape, indices)
    _check_values(values.shape, sites.pattern.shape)
    update_copy(result, sites.checked(array.shape) if is_out else sites, array, values, update)
