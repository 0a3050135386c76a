"""Converting between dtypes, and asking about promotion."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._core.promotion import Promote, Typing
from fastops._kernels.copy.strided import copied
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import ArrayLike, OpKind, Out, Ref, Tensor, operator, planned, pointwise
from fastops._ops.samples import call
from fastops._plan.operands import as_array, as_operand, hand_back, kind_of
from fastops._simd.lang.complex import Number


@functools.cache
def converter(name: str, dtype: DType | None) -> Pointwise:
    """The kernel that copies to `dtype`, or to the input's own."""
    if dtype is None:
        return Pointwise(name, lambda x: x, Promote(dt.ALL))
    return Pointwise(name, lambda x: x, lambda _, kinds: Typing((kinds[0].dtype,), dtype, dtype))


def in_dtype(name: str, x: Ref, dtype: DType) -> Ref:
    return x if x.dtype == dtype else converter(name, dtype).run(x)


def _dtype(name: str, dtype: DTypeLike) -> DType:
    try:
        return dt.CANONICAL[dtype]
    except (KeyError, TypeError):
        pass
    if dtype is None:  # NumPy would take it for float64
        raise TypeError(f"{name}: expected a dtype, got None")
    return dt.canonical(name, dtype)


@pointwise(Promote(dt.ALL))
def identity(x: Number) -> Number:
    """A copy."""
    return x


@operator(converter("cast", None))
def cast(x: ArrayLike, dtype: DTypeLike, *, out: Out = None) -> Tensor:
    """A copy with each element converted to `dtype`. Floats truncate and integers wrap."""
    return converter("cast", _dtype("cast", dtype)).run(x, out=out)


@operator(converter("to_copy", None), aten="_to_copy _to_copy.out")
def to_copy(
    self: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: bool | None = None,
    non_blocking: bool = False,
    memory_format: str | None = None,
    out: Out = None,
) -> Tensor:
    """A copy, converted to `dtype` if given. `memory_format="contiguous_format"` gives C order.

    `layout`, `device`, `pin_memory` and `non_blocking` mean nothing for NumPy arrays.
    """
    copy = converter("to_copy", None if dtype is None else dt.canonical("to_copy", dtype))
    order = str(memory_format).removeprefix("torch.")
    if order not in ("None", "preserve_format", "contiguous_format"):
        raise ValueError(f"to_copy: unsupported memory_format {memory_format!r}")
    if order == "contiguous_format" and out is None:
        return _in_c_order(self, None if dtype is None else dt.canonical("to_copy", dtype))
    return copy.run(self, out=out)


@planned("to_copy")
def _in_c_order(x: Ref, dtype: DType | None) -> Ref:
    return copied(x, dtype)


def _autocast(name: str, value: ArrayLike, sources: Any, dtype: DTypeLike, out: Out) -> Tensor:
    if dt.canonical(name, as_array(name, value).dtype) in sources:
        return converter(name, _dtype(name, dtype)).run(value, out=out)
    return hand_back(name, value) if out is None else converter(name, None).run(value, out=out)


@operator(
    aten="_autocast_to_full_precision",
    samples=lambda d: [call(d.x, False, True)],
    kind=OpKind.POINTWISE,
    may_return_input=True,
)
def autocast_to_full_precision(
    self: ArrayLike, cuda_enabled: bool, cpu_enabled: bool, *, out: Out = None
) -> Tensor:
    """A half type as float32, if `cpu_enabled`. Anything else is handed back."""
    sources = dt.HALF if cpu_enabled else ()
    return _autocast("autocast_to_full_precision", self, sources, dt.FLOAT32, out)


@operator(
    aten="_autocast_to_reduced_precision",
    samples=lambda d: [call(d.x, False, True, *[np.dtype("f2")] * 2)],
    kind=OpKind.POINTWISE,
    may_return_input=True,
)
def autocast_to_reduced_precision(
    self: ArrayLike,
    cuda_enabled: bool,
    cpu_enabled: bool,
    cuda_dtype: DTypeLike,
    cpu_dtype: DTypeLike,
    *,
    out: Out = None,
) -> Tensor:
    """float32 as `cpu_dtype`, if `cpu_enabled`. Anything else is handed back."""
    sources = [dt.FLOAT32] if cpu_enabled else []
    return _autocast("autocast_to_reduced_precision", self, sources, cpu_dtype, out)


def _kind(value: Any) -> DType | Kind:
    """A dtype stands for an array with dims, whose `Kind` takes longer to make than the call."""
    if type(value) is np.ndarray and value.ndim:
        return value.dtype
    return kind_of("result_type", as_operand("result_type", value))


@functools.cache
def _result_type(a: DType | Kind, b: DType | Kind, default: DType) -> DType:
    """`default` only keys the cache."""
    name = "result_type"
    kinds = (x if isinstance(x, Kind) else Kind(dt.canonical(name, x), Tier.ARRAY) for x in (a, b))
    return dt.common_dtype(name, kinds)


@operator(samples=lambda d: [call(d.x, d.y)], takes_out=False)
def result_type(tensor: ArrayLike, other: ArrayLike) -> DType:
    """The dtype that arithmetic on two arrays or numbers gives."""
    return _result_type(_kind(tensor), _kind(other), dt.get_default_dtype())


@operator(samples=lambda d: [call(d.dtype, np.dtype("f4"))], takes_out=False)
def promote_types(type1: DTypeLike, type2: DTypeLike) -> DType:
    """The smallest dtype of the higher category that holds both: int64 and float16 give float16."""
    name = "promote_types"
    return dt.promote(name, _dtype(name, type1), _dtype(name, type2))


@operator(samples=lambda d: [call(d.dtype, np.dtype("f4"))], takes_out=False)
def can_cast(from_: DTypeLike, to: DTypeLike) -> bool:
    """Whether `out=` allows the conversion: bool, integer, float and complex never step down."""
    return dt.castable(_dtype("can_cast", from_), _dtype("can_cast", to))
