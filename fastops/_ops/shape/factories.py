"""The options of the ops that create arrays."""

from collections.abc import Sequence
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._plan.operands import as_out
from fastops._plan.refs import AnyArray
from fastops._plan.strides import order_of

_CHANNELS_LAST = {"channels_last": (0, 2, 3, 1), "channels_last_3d": (0, 2, 3, 4, 1)}


def check_options(name: str, layout: Any, device: Any, requires_grad: bool) -> None:
    """torch's options are taken where they describe a NumPy array."""
    if layout is not None and str(layout).removeprefix("torch.") != "strided":
        raise ValueError(f"{name}: the only layout is 'strided', got {layout!r}")
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise ValueError(f"{name}: the only device is 'cpu', got {device!r}")
    if requires_grad:
        raise ValueError(f"{name}: requires_grad must be False, as arrays have no gradients")


def chosen_dtype(name: str, dtype: Any, out: Any, otherwise: DType | None = None) -> DType:
    """`dtype`, else that of `out`, else `otherwise`, else the default one."""
    if dtype is not None:
        return dt.canonical(name, dtype)
    if out is not None:
        return dt.canonical(name, as_out(name, out).dtype)
    return dt.get_default_dtype() if otherwise is None else dt.canonical(name, otherwise)


def chosen_order(
    name: str, memory_format: Any, ndim: int, model: AnyArray | None = None
) -> Sequence[int] | None:
    """The axes from the outermost in memory to the innermost, or None for C order."""
    if memory_format is None:
        return None if model is None else order_of(model)
    format = str(memory_format).removeprefix("torch.")
    if format == "contiguous_format":
        return None
    if format == "preserve_format" and model is not None:
        return order_of(model)
    if format not in _CHANNELS_LAST or len(_CHANNELS_LAST[format]) != ndim:
        raise ValueError(f"{name}: unsupported memory_format {memory_format!r} for {ndim} dims")
    return _CHANNELS_LAST[format]
