"""Representative calls of every op, for the code that runs over the whole registry."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._ops.define import PointwiseOp
from fastops._ops.samples import Call, Data

# For the pointwise ops' required arguments that are not arrays.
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
_OPTIONAL_OPERANDS = "min", "max", "input", "other"


def sample_arguments(name: str, array: Callable[[int], np.ndarray]) -> list[Any]:
    """Positional arguments for the op. `array(i)` gives the operand at position i."""
    arguments: list[Any] = []
    for position, each in enumerate(inspect.signature(OPS[name].function).parameters.values()):
        if each.default is not each.empty and each.name not in _OPTIONAL_OPERANDS:
            break
        if each.name in _SETTINGS:
            arguments.append(_SETTINGS[each.name])
        elif each.name == "condition":
            arguments.append(array(position).real > 0.5)
        elif each.name == "weight" and OPS[name].whole_axes:  # one for each channel
            arguments.append(np.full(1, 0.25).astype(arguments[0].dtype))
        else:
            arguments.append(array(position))
    return arguments


def original(name: str) -> str:
    """The op that an alias or an in-place variant stands for."""
    name = OPS[name].in_place_of or name
    return OPS[name].alias_of or name


def calls(name: str, dtype: DTypeLike, elements: int) -> Iterator[Call]:
    """(args, kwargs) with seeded, valid data, which torch's reference takes too.

    The first call is the most typical, and raises a TypeError if the op lacks this dtype. The
    others try further shapes and settings, which some dtypes may lack. The main array has very
    roughly this many elements. Calls may share arrays: copy any that you write to.
    """
    name = original(name)
    data = Data(dt.canonical(name, dtype), elements, *OPS[name].domain)
    if isinstance(OPS[name].function, PointwiseOp):
        args = sample_arguments(name, lambda _: data(*data.shape))
        # Its default bounds, -1 and 1, do not fit an unsigned dtype.
        bounds = (0, 2) if (name, data.dtype.kind) == ("hardtanh", "u") else ()
        yield (*args, *bounds), {}
    if samples := OPS[name].samples:
        yield from samples(data)
