"""`np.einsum` as matrix products and reductions."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._interop.routes.products import NUMBERS, checked, converted
from fastops._interop.routes.table import route
from fastops._kernels.copy.strided import contiguous
from fastops._ops.define import Ref, planned
from fastops._ops.linalg.einsum import einsum
from fastops._ops.samples import Call, Data, call
from fastops._plan.strides import Shape, miniature

_SMALLEST = 4096  # elements
# Trips of NumPy's loop, which has fast forms for two operands.
_LEAST_WORK, _LEAST_WORK_OF_TWO = 1 << 15, 1 << 17


@functools.lru_cache(maxsize=1024)
def _work(equation: str, *shapes: Shape) -> int:
    """At least so many trips. An ellipsis counts as one axis."""
    lengths: dict[str, int] = {}
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    for term, shape in zip(terms, shapes, strict=True):
        before, _, after = term.partition("...")
        stop = len(shape) - len(after)
        named = *shape[: len(before)], math.prod(shape[len(before) : stop]), *shape[stop:]
        for label, length in zip(f"{before}.{after}", named, strict=True):
            lengths[label] = max(length, lengths.get(label, 0))
    return math.prod(lengths.values())


@planned("einsum")
def _summed(equation: str, dtype: DType, arrays: Sequence[Ref]) -> Ref:
    # NumPy's own call on miniatures checks the equation by its rules, and shows its memory order.
    model = np.einsum(equation, *[miniature(x, dt.UINT8) for x in arrays])
    order = sorted(range(model.ndim), key=lambda axis: -model.strides[axis])
    result = einsum(equation, *[converted(x, dtype) for x in arrays])
    return contiguous(result.transpose(order), dtype).transpose(np.argsort(order).tolist())


def _samples(d: Data) -> list[Call]:
    a, b = d(400, 400), d(400, 400)
    pairs = [call(f"ij,{x}", a, b) for x in ("jk->ik", "kj->ki", "ij->i", "ij", "ji->ij")]
    stack, vectors = d(15000, 3, 3), d(15000, 3)
    return [
        *pairs,
        call("...ij,...j", stack, vectors),
        call("ni,nij,nj->n", vectors, stack, vectors),
    ]


@route(
    np.einsum,
    smallest=_SMALLEST,
    samples=_samples,
    when="an equation with two or more operands, and no keywords",
)
def _einsum(equation: Any, /, *arrays: Any, optimize: Any = False) -> Any:
    if type(equation) is not str or len(arrays) < 2 or optimize is not False:
        return None  # with `optimize`, the memory order depends on NumPy's path
    if not all(type(x) is ndarray and x.dtype in NUMBERS and x.size for x in arrays):
        return None
    least = _LEAST_WORK if len(arrays) > 2 else _LEAST_WORK_OF_TWO
    if _work(equation, *[x.shape for x in arrays]) < least:
        return None
    if (dtype := np.result_type(*arrays)) == dt.FLOAT16:
        return None  # NumPy rounds its partial sums
    return checked(_summed(equation, dtype, arrays), *arrays)
