"""Handing over results that were computed in memory of their own, and the copies that takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import byte_bounds

from fastops._kernels.copy.destination import checked_out
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._plan import operands
from fastops._plan.overlap import is_same_view


def deliver(name: str, result: ndarray, out: Any, inputs: Sequence[Any]) -> Any:
    """The result as the inputs' type of array, or `out` with the result in it."""
    if out is None:
        return operands.like_inputs(result, inputs)
    target = checked_out(name, out, result.shape, native(result.dtype))
    if not is_same_view(target, result):
        copy_into(target, copied(result) if np.may_share_memory(target, result) else result)
    return out


def deliver_all(
    name: str, results: Sequence[ndarray], out: Any, inputs: Sequence[Any]
) -> Sequence[Any]:
    """`deliver` for several results, whose shapes may differ. None may share memory with `out`."""
    if out is None:
        return [operands.like_inputs(result, inputs) for result in results]
    for target, result in zip(checked_outs(name, out, results), results, strict=True):
        copy_into(target, result)
    return out


def checked_outs(name: str, out: Any, results: Sequence[ndarray]) -> list[ndarray]:
    """The plain arrays in `out`, which has one for each result."""
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"{name}: out must be a tuple of {len(results)} arrays")
    targets = [
        checked_out(name, each, result.shape, native(result.dtype))
        for each, result in zip(out, results, strict=True)
    ]
    if _any_overlap(targets):
        raise ValueError(f"{name}: the outputs overlap each other")
    return targets


def _any_overlap(arrays: list[ndarray]) -> bool:
    """There may be thousands, so each meets only those whose span of memory reaches its own."""
    if len(arrays) == 2:
        return np.shares_memory(arrays[0], arrays[1])
    reaching: list[tuple[int, ndarray]] = []
    for (start, end), at in sorted((byte_bounds(x), at) for at, x in enumerate(arrays)):
        reaching = [each for each in reaching if each[0] > start]
        if any(np.shares_memory(arrays[at], other) for _, other in reaching):
            return True
        reaching.append((end, arrays[at]))
    return False
