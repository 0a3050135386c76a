"""What the random ops share. All of it works on ndarrays and on `Ref`s."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch.call import deliver
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.map.pointwise import Search
from fastops._kernels.random.filling import Sampler, fill
from fastops._ops.random.generators import new_key
from fastops._ops.settings import as_double
from fastops._ops.shape.allocation import can_write_now, new_result
from fastops._plan import steps
from fastops._plan.refs import Ref, as_ref
from fastops._plan.strides import Shape


def draw(
    name: str,
    sampler: Sampler,
    shape: Shape,
    dtype: DType,
    generator: Generator | None,
    *settings: float,
    operands: Sequence[Any] = (),
    model: Any = None,
    order: Sequence[int] | None = None,
    out: Any = None,
) -> Any:
    """An array of draws, with its axes in `order`. They are made in C order whatever that is.

    It is a `Ref` if a call on the operands, which broadcast to `shape`, or on `model` is recorded.
    """
    related = (*operands, model, out)
    is_direct = can_write_now(name, out, shape, dtype, operands) and out.flags.c_contiguous
    is_direct = is_direct and not steps.is_deferred(related)
    result = out if is_direct else new_result(name, related, shape, dtype)
    is_deferred = type(result) is Ref
    arrays: Any = map(as_ref, operands) if is_deferred else operands
    dense = [contiguous(np.broadcast_to(x, shape), dtype) for x in arrays]
    fill(result, sampler, new_key(name, generator, is_deferred), dense, settings)
    if order is None or out is not None:
        return written_to(name, result, out)
    copy_into(ordered := new_result(name, related, shape, dtype, order), result)
    return ordered


def noise_for(
    name: str, sampler: Sampler, input: Any, generator: Generator | None, *settings: float
) -> Any:
    """A draw for each element of a floating-point array, in the dtype that it computes in."""
    dtype = dt.compute_dtype(floating(name, input.dtype))
    return draw(name, sampler, input.shape, dtype, generator, *settings, model=input)


def written_to(name: str, result: Any, out: Any) -> Any:
    return result if out is None or out is result else deliver(name, result, out)


def floating(name: str, dtype: Any, allowed: frozenset[DType] = dt.FLOATING) -> DType:
    if (dtype := dt.canonical(name, dtype)) not in allowed:
        raise TypeError(f"{name}: not defined for {dtype}; it needs a floating-point dtype")
    return dtype


def probability(name: str, p: Any) -> float:
    if not 0 <= (p := as_double(name, "p", p)) <= 1:
        raise ValueError(f"{name}: p must be between 0 and 1, got {p}")
    return p


def refuse(search: Search, array: Any, requirement: str) -> None:
    """Raise a ValueError if the search finds an element, now or when the plan runs."""

    def fail() -> None:
        raise ValueError(f"{search.name}: {requirement}")

    if steps.is_deferred([array]):
        search.if_found(steps.Host(fail), array)
    elif search.run(array):
        fail()
