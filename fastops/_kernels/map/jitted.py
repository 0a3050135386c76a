"""Pointwise ops on scalars inside users' own `@njit` functions."""

import functools
import inspect
from typing import Any

import numba

from fastops._kernels.map.scalars import arguments_of, scalar_function


@functools.cache
def dispatcher_of(op: Any) -> Any:
    """Inlined, so that LLVM vectorises the formula with the loop around it."""
    public = list(inspect.signature(op).parameters)
    # A kernel may serve only some settings of its op. Then they stay at their defaults.
    operands = len(arguments_of(op._kernel)) - len(op._kernel.parameters)
    has_settings = public[operands:][: len(op._kernel.parameters)] == op._kernel.parameters
    function = scalar_function(op._kernel, op.__name__, public, with_defaults=has_settings)
    return numba.njit(forceinline=True, error_model="numpy", fastmath=False)(function)
