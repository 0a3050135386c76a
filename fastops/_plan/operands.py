"""Checking what users pass: operands, shapes and `out`."""

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._core.tensors import untensored
from fastops._plan.overlap import overlaps_itself
from fastops._plan.refs import Ref
from fastops._runtime.heap_types import like_its_base

_PYTHON_DTYPES = {bool: dt.BOOL, int: dt.INT64, float: dt.FLOAT64, complex: dt.COMPLEX128}
PLAIN_TYPES = frozenset({np.ndarray, *_PYTHON_DTYPES})
MAX_ELEMENTS = 2**60


@like_its_base
class ResultSubclass(np.ndarray):
    """The base of array types that a result takes from its inputs."""


class ContainerFound(Exception):
    """An argument is more than an array. The op's front catches this; nothing is written yet."""


def container_library(value: Any) -> str | None:
    """The name of xarray, pandas or dask for that library's arrays. None of them is imported."""
    return _library_of(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _library_of(kind: type) -> str | None:
    roots = (base.__module__.partition(".")[0] for base in kind.__mro__)
    found = next((root for root in roots if root in ("xarray", "pandas", "dask")), None)
    return found if hasattr(kind, "__array__") else None


def as_array(name: str, value: Any) -> Any:
    """`value` as a plain ndarray of a dtype that we have, without a copy where there is data.

    Here and below, a `Ref` counts as a plain ndarray.
    """
    if type(value) is not np.ndarray and type(value) is not Ref:
        refuse_mask(name, value)
        if container_library(value):
            raise ContainerFound
        try:
            value = np.asarray(untensored(name, value))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if value.dtype not in dt.CANONICAL:
        dt.canonical(name, value.dtype)
    return value


def refuse_mask(name: str, value: Any) -> None:
    masked = sys.modules.get("numpy.ma")  # slow to import, and without it there are no masks
    if masked and isinstance(value, masked.MaskedArray):
        raise TypeError(f"{name}: masked arrays are not supported; their mask would be lost")


def as_operand(name: str, value: Any) -> Any:
    """A plain ndarray or a Python number. NumPy's scalars are 0-d arrays."""
    if type(value) in _PYTHON_DTYPES:
        return value
    if not isinstance(value, np.generic):
        for number in (int, float, complex):
            if isinstance(value, number):
                return number(value)  # type: ignore[arg-type]
    if value is None:
        raise TypeError(f"{name}: expected an array or a number, got None")
    return as_array(name, value)


def as_tensor(name: str, value: Any) -> Any:
    """`as_array`, but a Python number takes the dtype that `torch.tensor` gives it."""
    if type(value) is np.ndarray and value.dtype in dt.CANONICAL:
        return value
    operand = as_operand(name, value)
    if type(operand) not in _PYTHON_DTYPES:
        return operand
    dtype = dt.common_dtype(name, [kind_of(name, operand)])
    if dtype == dt.INT64 and not -(2**63) <= operand < 2**63:
        raise ValueError(f"{name}: an integer of {operand.bit_length()} bits does not fit int64")
    with np.errstate(over="ignore"):
        return np.asarray(storable(name, operand, dtype)).astype(dtype)


def as_int(name: str, argument: str, value: Any) -> int:
    if type(value) is int:
        return value
    is_wrong_ref = type(value) is Ref and (value.ndim or value.dtype.kind not in "iu")
    if not (isinstance(value, bool | np.bool_) or is_wrong_ref):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    is_array = isinstance(value, np.ndarray | Ref) and value.ndim
    shown = f"an array of shape {value.shape}" if is_array else repr(value)
    raise TypeError(f"{name}: {argument} must be an integer, got {shown}")


def hand_back(name: str, value: Any) -> Any:
    """The result of an op that has nothing to do: the array itself."""
    if type(value) is np.ndarray and value.dtype in dt.CANONICAL:
        return value
    array = as_array(name, value)
    return value if isinstance(value, ResultSubclass) else array


def kind_of(name: str, operand: Any) -> Kind:
    if type(operand) not in _PYTHON_DTYPES:
        return Kind(
            dt.canonical(name, operand.dtype), Tier.ARRAY if operand.ndim else Tier.ZERO_DIM
        )
    if type(operand) is not int:
        return Kind(_PYTHON_DTYPES[type(operand)], Tier.PYTHON)
    return Kind(dt.INT64, Tier.PYTHON, bounds_of(operand))


def bounds_of(value: int) -> tuple[int, int]:
    if value < 0:
        return -1 << min((~value).bit_length(), 65), -1
    return 0, (1 << min(value.bit_length(), 65)) - 1


def storable(name: str, operand: Any, target: DType) -> Any:
    """The operand as native code can read it: an int past int64 becomes a 0-d array."""
    if type(operand) is not int or -(2**63) <= operand < 2**63:
        return operand
    if 0 < operand < 2**64:
        return np.array(operand, dt.UINT64)
    if target in dt.INTEGER or operand.bit_length() > 1023:
        raise ValueError(f"{name}: an integer of {operand.bit_length()} bits does not fit {target}")
    return np.array(float(operand))


def stored_dtype(operand: Any) -> DType:
    return operand.dtype if hasattr(operand, "dtype") else _PYTHON_DTYPES[type(operand)]


def like_inputs(result: Any, inputs: Sequence[Any]) -> Any:
    """An ndarray result as the `ResultSubclass` type of an input, if one has such a type."""
    if type(result) is np.ndarray:
        for value in inputs:
            if isinstance(value, ResultSubclass):
                return result.view(type(value))
    return result


def broadcast(name: str, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(str(shape) for shape in shapes if shape)
                raise ValueError(f"{name}: shapes {listed} do not broadcast")
    if math.prod(result) > MAX_ELEMENTS:
        raise ValueError(f"{name}: shape {tuple(result)} has too many elements")
    return tuple(result)


def as_out(name: str, out: Any) -> Any:
    if not isinstance(out, np.ndarray | Ref):
        raise TypeError(f"{name}: can only write to an ndarray, got {type(out).__name__}")
    return as_array(name, out)


def check_out(name: str, out: np.ndarray | Ref, shape: tuple[int, ...], result: DType) -> None:
    if not dt.castable(result, dt.canonical(name, out.dtype)):
        raise TypeError(f"{name}: cannot write a {result} result to an output of {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"{name}: the result has shape {shape}, but the output has {out.shape}")
    if not out.flags.writeable:
        raise ValueError(f"{name}: the output is read-only")
    is_folded = out.buffer.overlaps_itself if isinstance(out, Ref) else overlaps_itself(out)
    if is_folded:
        raise ValueError(f"{name}: the output overlaps itself (strides {out.strides})")


def require_index_out(name: str, out: Any) -> None:
    """A narrower dtype would pass `can_cast`, and silently hold wrong indices."""
    if isinstance(out, np.ndarray | Ref) and dt.canonical(name, out.dtype) != dt.INT64:
        raise TypeError(f"{name}: indices need an output of int64, got {out.dtype}")


def require_room_for_indices(name: str, out: np.ndarray | Ref, length: int) -> None:
    """Refuse a dtype that would round or wrap some index below `length`."""
    dtype = dt.real_dtype(dt.canonical(name, out.dtype))
    digits = 8 if dt.is_bfloat16(dtype) else np.finfo(dtype).nmant + 1 if dtype.kind == "f" else 0
    if length - 1 > (2**digits if digits else dt.largest(dtype)):
        raise TypeError(f"{name}: an output of {out.dtype} cannot hold indices up to {length - 1}")
