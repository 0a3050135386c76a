"""Handing over results that were computed in memory of their own, and the copies that takes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import grid, operands
from fastops._engine.describing import describing
from fastops._engine.map.pointwise import Pointwise
from fastops._promotion import Promote

_copy = Pointwise("copy", lambda x: x, Promote(dt.ALL))
_SMALL = 4096  # elements that NumPy copies faster than we start to


def contiguous(array: ndarray, dtype: DType) -> ndarray:
    """The array in C order and in a dtype of the same or a higher category; itself if it is."""
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    if array.dtype == dtype and array.size < _SMALL and not describing():
        return array.copy()
    return _copy.run(array, out=grid.empty(array.shape, dtype))


def deliver(name: str, result: ndarray, out: Any, inputs: Sequence[Any]) -> Any:
    """The result as the inputs' type of array, or `out` with the result in it."""
    if out is None:
        return operands.like_inputs(result, inputs)
    target = operands.as_out(name, out)
    operands.check_out(name, target, result.shape, result.dtype)
    _copy.run(result, out=target)
    return out


def deliver_all(
    name: str, results: Sequence[ndarray], out: Any, inputs: Sequence[Any]
) -> Sequence[Any]:
    """`deliver` for several results, whose shapes may differ."""
    if out is None:
        return [operands.like_inputs(result, inputs) for result in results]
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"{name}: out must be a tuple of {len(results)} arrays")
    targets = [operands.as_out(name, each) for each in out]
    for target, result in zip(targets, results, strict=True):
        operands.check_out(name, target, result.shape, result.dtype)
    if any(np.shares_memory(a, b) for a, b in itertools.combinations(targets, 2)):
        raise ValueError(f"{name}: the outputs overlap each other")
    for target, result in zip(targets, results, strict=True):
        _copy.run(result, out=target)
    return out
