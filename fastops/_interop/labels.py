"""What the ops on pandas' and on xarray's objects share."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastops._core.tensors import untensored
from fastops._plan.operands import container_library


def values_of(name: str, operand: Any) -> Any:
    """The NumPy or Dask array under a labelled object or a tensor. All else is handed back."""
    library = container_library(operand)
    if library == "xarray":
        if not hasattr(type(operand), "data"):
            kind = type(operand).__name__
            if kind != "Dataset":
                raise TypeError(f"{name}: cannot take a {kind}")
            raise TypeError(f"{name}: only pointwise ops take a Dataset, and those given dim names")
        return values_of(name, operand.data)
    if library == "pandas":
        for dtype in operand.dtypes if operand.ndim == 2 else [operand.dtype]:
            if not isinstance(dtype, np.dtype):  # nullable, categorical and the like
                raise TypeError(f"{name}: unsupported pandas dtype {dtype}; convert it with astype")
        return np.asarray(operand)
    return untensored(name, operand)


def with_gaps_as_nan(name: str, before: Any, after: Any) -> Any:
    """Alignment makes floats of integers that lack a label, but objects of bools: floats too."""
    if before.dtype != bool or after.dtype != object:
        return after
    if name == "where" or name.startswith(("logical_", "bitwise_")):
        raise TypeError(
            f"{name}: a bool operand lacks some labels, which are neither true nor false; "
            "align it first, with a fill_value"
        )
    return after.astype(np.float64)


def unshared(result: Any, inputs: Iterable[Any]) -> Any:
    """An op with nothing to do hands back its input, but arithmetic gives new memory."""
    if not isinstance(result, np.ndarray):
        return result
    shares = any(isinstance(x, np.ndarray) and np.may_share_memory(result, x) for x in inputs)
    return np.array(result, copy=shares or None)


@contextlib.contextmanager
def errors_named(name: str) -> Iterator[None]:
    """Put the op's name on a library's own error, which keeps its type."""
    try:
        yield
    except (TypeError, ValueError, NotImplementedError) as error:
        error.args = (f"{name}: {error}",)
        raise
