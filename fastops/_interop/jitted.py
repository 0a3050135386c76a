"""Pointwise ops on scalars inside users' own `@njit` functions."""

import functools
import inspect
from typing import Any

import numba
from numba.extending import typeof_impl

from fastops._engine.scalars import scalar_function
from fastops._ops.define import PointwiseOp


@functools.cache
def _dispatcher(op: PointwiseOp) -> Any:
    """Inlined, so that LLVM vectorises the formula with the loop around it."""
    public = list(inspect.signature(op).parameters)
    function = scalar_function(op._kernel, op.__name__, operand_names=public, with_defaults=True)
    return numba.njit(forceinline=True, error_model="numpy", fastmath=False)(function)


@typeof_impl.register(PointwiseOp)
def _type_of(op: PointwiseOp, context: Any) -> Any:
    return numba.typeof(_dispatcher(op))
