"""The ATen overloads that are not simply one of our functions. Each has ATen's arguments.

`overloads.py` has already dropped those that concern devices, strides and gradients.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import fastops as fo
from fastops._export.graph import Overload
from fastops._kernels.copy.strided import contiguous, copied

ADAPTERS: dict[str, Overload] = {}  # by overload, or by name for all of its overloads
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _adapts(names: str, **facts: bool) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            ADAPTERS[name] = Overload(name.partition(".")[0], function, **facts)
        return function

    return register


@_adapts("alias detach lift_fresh contiguous", may_alias=True)
def _alias(self: Any) -> Any:
    return self


@_adapts("to", may_alias=True)
def _to(self: Any, dtype: Any = None, copy: bool = False, other: Any = None) -> Any:
    """The reader has made a copy of each one that is not the tensor itself."""
    return self


@_adapts("type_as", may_alias=True)
def _type_as(self: Any, other: Any) -> Any:
    return self


@_adapts("_to_copy clone")
def _to_copy(self: Any, dtype: Any = None) -> Any:
    return fo.to_copy(self, dtype=dtype)


@_adapts("view.default _unsafe_view", may_alias=True)
def _view(self: Any, size: Any) -> Any:
    """Where our strides differ from torch's, this may have to copy."""
    return fo.reshape(self, size)


@_adapts("view_as reshape_as", may_alias=True)
def _view_as(self: Any, other: Any) -> Any:
    return fo.reshape(self, other.shape)


@_adapts("view.dtype", may_alias=True)
def _view_dtype(self: Any, dtype: Any) -> Any:
    is_dense = self.itemsize == dtype.itemsize or self.strides[-1:] == (self.itemsize,)
    return fo.view(self if is_dense else copied(self), dtype=dtype)


@_adapts("view_as_complex", may_alias=True)
def _view_as_complex(self: Any) -> Any:
    *outer, inner = self.strides
    is_paired = inner == self.itemsize and not any(step % (2 * inner) for step in outer)
    return fo.view_as_complex(self if is_paired else contiguous(self, self.dtype))


@_adapts("expand_as", may_alias=True)
def _expand_as(self: Any, other: Any) -> Any:
    return fo.expand(self, other.shape)


@_adapts("sym_size")
def _size(self: Any, dim: int) -> int:
    return self.shape[dim]


@_adapts("new_zeros new_empty new_empty_strided")
def _new_zeros(self: Any, size: Any, dtype: Any = None, stride: Any = None) -> Any:
    return _new_full(self, size, 0, dtype)


@_adapts("new_ones")
def _new_ones(self: Any, size: Any, dtype: Any = None) -> Any:
    return _new_full(self, size, 1, dtype)


@_adapts("new_full")
def _new_full(self: Any, size: Any, fill_value: Any, dtype: Any = None) -> Any:
    return fo.full(size, fill_value, dtype=self.dtype if dtype is None else dtype)


@_adapts("zero empty_like")
def _zero(self: Any, dtype: Any = None) -> Any:
    return _new_full(self, self.shape, 0, dtype)


@_adapts("empty empty_permuted empty_strided")
def _empty(size: Any, dtype: Any = None, stride: Any = None, physical_layout: Any = None) -> Any:
    """Zeros, so that no file can read what the process left in memory."""
    return fo.zeros(size, dtype=dtype)


@_adapts("einsum")
def _einsum(equation: str, tensors: Any, path: Any = None) -> Any:
    return fo.einsum(equation, *tensors)


def is_einsum_a_view(equation: str) -> bool:
    """Whether it has one operand and sums over nothing, so that torch returns a view."""
    given, arrow, kept = equation.replace(" ", "").partition("->")
    letters = given.replace(".", "")
    return "," not in given and (
        set(given) == set(kept) if arrow else len(set(letters)) == len(letters)
    )


@_adapts("einsum_view", may_alias=True)
def _einsum_view(self: Any, equation: str) -> Any:
    given, arrow, kept = equation.replace(" ", "").replace("...", ".").partition("->")
    rest = "".join(chr(0x100 + at) for at in range(self.ndim - len(given) + 1))
    kept = kept if arrow else "".join(sorted(given))
    given, kept = given.replace(".", rest), kept.replace(".", rest)
    for letter in kept:
        while given.count(letter) > 1:
            self = fo.diagonal(self, 0, given.index(letter), given.rindex(letter))
            head, _, tail = given.rpartition(letter)
            given = head.replace(letter, "", 1) + tail + letter
    return fo.permute(self, [given.index(x) for x in kept])


@_adapts("tensordot")
def _tensordot(self: Any, other: Any, dims_self: Any, dims_other: Any) -> Any:
    return fo.tensordot(self, other, (dims_self, dims_other))


@_adapts("embedding")
def _embedding(weight: Any, indices: Any, padding_idx: int = -1) -> Any:
    return fo.embedding(indices, weight)


@_adapts("embedding_bag")
def _embedding_bag(weight: Any, indices: Any, offsets: Any, mode: int = 0, **settings: Any) -> Any:
    """Without the other three results, which only gradients need."""
    named: Any = ("sum", "mean", "max")[mode]
    return fo.embedding_bag(indices, weight, offsets, mode=named, **settings)


@_adapts("_embedding_bag _embedding_bag_forward_only")
def _core_embedding_bag(
    weight: Any, indices: Any, offsets: Any, padding_idx: int = -1, **settings: Any
) -> Any:
    """Here -1 is no row, rather than the last."""
    padding = None if padding_idx < 0 else padding_idx
    return _embedding_bag(weight, indices, offsets, padding_idx=padding, **settings)


@_adapts("_weight_norm")
def _weight_norm(v: Any, g: Any, dim: int = 0) -> Any:
    """A `dim` of -1 means the norm of the whole."""
    axes = [x for x in range(v.ndim) if dim == -1 or x != dim % v.ndim]
    norm = fo.linalg.vector_norm(v, 2, axes, keepdim=True) if axes else fo.abs(v)
    return fo.mul(v, fo.div(g, norm))


@_adapts("stft.default")
def _stft(self: Any, **settings: Any) -> Any:
    """`torch.stft` has already padded the signal."""
    return fo.stft(self, center=False, **settings)


@_adapts("_unique2 unique_dim")
def _unique(self: Any, dim: int | None = None, **_: Any) -> Any:
    return fo.unique(self, return_inverse=True, return_counts=True, dim=dim)


@_adapts("repeat_interleave.Tensor")
def _repeat_interleave(repeats: Any, output_size: int | None = None) -> Any:
    positions = fo.arange(repeats.shape[0], dtype=repeats.dtype)
    return fo.repeat_interleave(positions, repeats, output_size=output_size)


@_adapts("fill_diagonal")
def _fill_diagonal(self: Any, fill_value: Any, wrap: bool = False) -> Any:
    rows, *others = (
        fo.arange(n).reshape(-1, *[1] * (self.ndim - 1 - axis)) for axis, n in enumerate(self.shape)
    )
    rows = fo.remainder(rows, self.shape[1] + 1) if wrap else rows
    is_on = functools.reduce(fo.logical_and, [fo.eq(rows, x) for x in others])
    return fo.masked_fill(self, is_on, fill_value)


@_adapts("max_unpool2d")
def _max_unpool2d(self: Any, indices: Any, output_size: Any) -> Any:
    plane = fo.zeros((*self.shape[:-2], math.prod(output_size)), dtype=self.dtype)
    plane = fo.scatter(plane, -1, fo.flatten(indices, -2), fo.flatten(self, -2))
    return fo.unflatten(plane, -1, output_size)


@_adapts("_safe_softmax")
def _safe_softmax(self: Any, dim: int, dtype: Any = None) -> Any:
    is_hidden = fo.all(fo.isneginf(self), dim, keepdim=True)
    return fo.masked_fill(fo.softmax(self, dim, dtype=dtype), is_hidden, 0)


@_adapts("_native_batch_norm_legit.no_stats")
def _batch_norm(input: Any, **settings: Any) -> Any:
    return fo.batch_norm(input, None, None, **settings)


@_adapts("cdist _cdist_forward")
def _cdist(x1: Any, x2: Any, p: float = 2, compute_mode: Any = None) -> Any:
    return fo.cdist(x1, x2, p)


@_adapts("_unsafe_index")
def _index(self: Any, indices: Any) -> Any:
    return fo.index(self, indices)


@_adapts("grid_sampler grid_sampler_2d grid_sampler_3d")
def _grid_sampler(
    input: Any, grid: Any, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Any:
    mode: Any = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    padding: Any = ("zeros", "border", "reflection")[padding_mode]
    return fo.grid_sample(input, grid, mode, padding, align_corners)


def _padding(mode: Any) -> Callable[..., Any]:
    return lambda self, padding: fo.pad(self, padding, mode)


def _with_indices(name: str) -> Callable[..., Any]:
    return lambda self, **settings: getattr(fo, name)(self, **settings, return_indices=True)


def _resizing(mode: Any, antialias: bool = False) -> Callable[..., Any]:
    def resize(
        input: Any, output_size: Any, scale_factors: Any, align_corners: bool | None = None
    ) -> Any:
        return fo.interpolate(
            input, output_size, scale_factors, mode, align_corners, antialias=antialias
        )

    return resize


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _adapts(f"max_pool{_rank}d_with_indices")(_with_indices(f"max_pool{_rank}d"))
    _adapts(f"adaptive_max_pool{_rank}d")(_with_indices(f"adaptive_max_pool{_rank}d"))
    _adapts(f"reflection_pad{_rank}d")(_padding("reflect"))
    _adapts(f"replication_pad{_rank}d")(_padding("replicate"))
    _adapts(f"upsample_nearest{_rank}d.vec")(_resizing("nearest"))
    _adapts(f"_upsample_nearest_exact{_rank}d.vec")(_resizing("nearest-exact"))
    _adapts(f"upsample_{_linear}{_rank}d.vec")(_resizing(_linear))
_adapts("upsample_bicubic2d.vec")(_resizing("bicubic"))
_adapts("_upsample_bilinear2d_aa.vec")(_resizing("bilinear", True))
_adapts("_upsample_bicubic2d_aa.vec")(_resizing("bicubic", True))


@_adapts("_assert_scalar")
def _assert_scalar(self: Any, assert_msg: str = "an assertion failed") -> None:
    if not self:
        raise ValueError(f"the model rejects this input: {assert_msg!s:.500}")


_adapts("_assert_async", needs_data=True)(_assert_scalar)


@_adapts("sym_constrain_range sym_constrain_range_for_size")
def _constrain(size: int, min: int | None = None, max: int | None = None) -> None:
    is_within = (min is None or min <= size) and (max is None or size <= max)
    _assert_scalar(is_within, f"a size of {size} is not from {min} to {max}")


@_adapts("higher_order.cond", needs_data=True)
def _cond(condition: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
    return (if_true if condition else if_false)(*operands)


@_adapts("higher_order.while_loop", needs_data=True)
def _while_loop(condition: Any, body: Any, carried: Any, others: Any) -> Any:
    first = carried
    while condition(*carried, *others)[0]:
        carried = body(*carried, *others)
    if carried is first:  # a node's results are never its arguments
        return [fo.clone(x) if hasattr(x, "shape") else x for x in carried]
    return carried
