"""A plain call of any pointwise op, for the code that runs over the whole registry."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core.registry import OPS
from fastops._ops.define import PointwiseOp

# Required arguments that are not arrays.
_SETTINGS = {
    "alpha": 1.5,
    "beta": 2.0,
    "dtype": np.dtype(np.float64),
    "input_scale": 1.0,
    "is_result": False,
    "lambd": 0.5,
    "n": 2,
    "negative_slope": 0.125,
    "p": 3,
    "scale": 1.0,
    "self_is_result": False,
    "threshold": 1,
    "value": 7,
}
_OPTIONAL_OPERANDS = {"clamp": ("min", "max"), "where": ("input", "other")}


def pointwise_names() -> list[str]:
    """The pointwise ops, without aliases and in-place variants."""
    entries = (entry for entry in OPS.values() if isinstance(entry.function, PointwiseOp))
    return sorted(entry.name for entry in entries if entry.alias_of is None)


def sample_arguments(name: str, array: Callable[[int], np.ndarray]) -> list[Any]:
    """Positional arguments for the op. `array(i)` gives the operand at position i."""
    arguments: list[Any] = []
    for position, each in enumerate(inspect.signature(OPS[name].function).parameters.values()):
        if each.default is not each.empty and each.name not in _OPTIONAL_OPERANDS.get(name, ()):
            break
        if each.name in _SETTINGS:
            arguments.append(_SETTINGS[each.name])
        elif each.name == "condition":
            arguments.append(array(position).real > 0.5)
        elif (name, each.name) == ("prelu", "weight"):
            arguments.append(np.full(1, 0.25).astype(arguments[0].dtype))
        else:
            arguments.append(array(position))
    return arguments
