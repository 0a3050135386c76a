"""Questions about an array whose answers are Python's own numbers."""

from typing import Any

from fastops._ops.define import Ref, Tensor, operator
from fastops._ops.samples import Call, Data, call
from fastops._plan.dims import one_dim
from fastops._plan.refs import DependsOnData
from fastops._plan.storage import storage_of


def _samples(d: Data) -> list[Call]:
    return [call(d.x)]


def _in_memory(name: str, input: Tensor) -> Tensor:
    """`infer` and `fuse` know the shape of a result, but not where it will lie."""
    if type(input) is Ref:
        raise DependsOnData(f"{name}: the answer depends on the array's memory")
    return input


def _per_dim(name: str, values: tuple[int, ...], dim: int | None) -> Any:
    if dim is not None and not values:
        raise IndexError(f"{name}: a 0-d array has no dim {dim}")
    return values if dim is None else values[one_dim(name, dim, len(values))]


def _in_elements(name: str, input: Tensor, nbytes: int) -> int:
    if nbytes % input.itemsize:
        raise ValueError(f"{name}: {nbytes} bytes are no whole number of {input.dtype} elements")
    return nbytes // input.itemsize


@operator(aten="sym_size.int", takes_out=False, samples=_samples)
def size(input: Tensor, dim: int | None = None) -> Any:
    """The shape, or the length of one dim."""
    return _per_dim("size", input.shape, dim)


@operator(aten="sym_stride.int", takes_out=False, samples=_samples)
def stride(input: Tensor, dim: int | None = None) -> Any:
    """The strides in elements, or that of one dim."""
    strides = _in_memory("stride", input).strides
    return _per_dim("stride", tuple(_in_elements("stride", input, x) for x in strides), dim)


@operator(aten="sym_storage_offset", takes_out=False, samples=_samples)
def storage_offset(input: Tensor) -> int:
    """How many elements into its memory a view starts, as `as_strided` counts them."""
    name = "storage_offset"
    return _in_elements(name, input, storage_of(name, _in_memory(name, input))[1])


@operator(aten="sym_is_contiguous", takes_out=False, samples=_samples)
def is_contiguous(input: Tensor, memory_format: str = "contiguous_format") -> Any:
    """Whether the elements lie without gaps: in C order, or with the channels last."""
    ranks = {"contiguous_format": None, "channels_last": 4, "channels_last_3d": 5}
    spelled = str(memory_format).removeprefix("torch.")
    if spelled not in ranks:
        raise ValueError(f"is_contiguous: unknown memory_format {memory_format!r}")
    if ranks[spelled] is None:
        return _in_memory("is_contiguous", input).flags.c_contiguous
    if input.ndim != ranks[spelled]:
        return False
    return is_contiguous(input.transpose(0, *range(2, input.ndim), 1))


@operator(
    aten="_local_scalar_dense",
    takes_out=False,
    samples=lambda d: [call(d(1))],
)
def item(input: Tensor) -> Any:
    """The one element, as a Python number."""
    if input.size != 1:
        raise ValueError(f"item: expected one element, got shape {input.shape}")
    return _in_memory("item", input).item()


@operator(aten="numel sym_numel", takes_out=False, samples=_samples)
def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.size


@operator(aten="is_complex", takes_out=False, samples=_samples)
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return input.dtype.kind == "c"


@operator(aten="is_floating_point", takes_out=False, samples=_samples)
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return input.dtype.kind not in "biuc"


@operator(aten="is_signed", takes_out=False, samples=_samples)
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.kind not in "bu"


@operator(aten="is_same_size", takes_out=False, samples=lambda d: [call(d.x, d.y)])
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


@operator(aten="is_nonzero", takes_out=False, samples=lambda d: [call(d(1))])
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    if input.size != 1:
        raise ValueError(f"is_nonzero: expected one element, got shape {input.shape}")
    return bool(input)
