"""torch's tensors as ndarrays. torch is never imported: without it, there are none."""

import sys
from typing import Any

from fastops._core import dtypes as dt


def untensored(name: str, value: Any) -> Any:
    """The ndarray over a tensor's memory. Anything else is handed back."""
    torch: Any = sys.modules.get("torch")
    is_tensor = isinstance(value, getattr(torch, "Tensor", ()))  # torch may be half imported
    if not is_tensor:
        return value
    if not value.is_cpu:
        raise TypeError(f"{name}: the tensor is on the device {value.device}; call cpu() first")
    if value.is_quantized:
        raise TypeError(f"{name}: quantized tensors are not supported; call dequantize() first")
    if value.is_nested:
        raise TypeError(f"{name}: nested tensors are not supported; call unbind() first")
    if value.layout != torch.strided:
        raise TypeError(f"{name}: {value.layout} tensors are not supported; call to_dense() first")
    try:
        plain = value.detach().resolve_conj().resolve_neg()
        if plain.dtype == torch.bfloat16:
            array = plain.view(torch.int16).numpy().view(dt.bfloat16())
        else:
            array = plain.numpy()
    except (TypeError, RuntimeError) as error:  # a dtype that NumPy lacks, or no memory of its own
        kind = f"{type(value).__name__} of {value.dtype}"
        raise TypeError(f"{name}: cannot take this {kind}: {error}") from None
    if value.is_conj() or value.is_neg():
        array.flags.writeable = False  # NumPy has no lazy sign, and a write to the copy is lost
    return array
