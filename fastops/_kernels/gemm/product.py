"""out = activation(alpha * a @ b + beta * addend), for batches of matrices with any strides."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.axes import Axis
from fastops._kernels.copy.strided import copied, copy_into
from fastops._kernels.gemm import plans
from fastops._kernels.gemm.jobs import Matrix, working_dtype
from fastops._kernels.gemm.tasks import Operands
from fastops._plan import grid
from fastops._plan.describing import describing
from fastops._plan.strides import Layout, broadcast_strides, layout_of
from fastops._runtime import threads

Strides: TypeAlias = tuple[int, ...]


def product(
    name: str,
    a: np.ndarray,
    b: np.ndarray,
    out: np.ndarray,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    addend: np.ndarray | None = None,
    activation: str | None = None,
) -> None:
    """Multiply checked arrays of one dtype: (..., m, k) and (..., k, n) into (..., m, n).

    Batches and the addend broadcast. The addend may be `out` itself, and is not read if `beta` is
    0; no other element of `out` may be one of an input. `activation` is "relu" or "gelu".
    """
    if not out.size or describing():
        return
    addend = native(addend) if addend is not None and beta != 0 else None
    a, b = native(a), native(b)
    result = out if out.dtype.isnative else grid.empty(out.shape, a.dtype)
    layouts = [None if x is None else layout_of(x) for x in (a, b, result, addend)]
    plan = _cached_plan(*layouts, activation, threads.get_num_threads())
    plan.run(a, b, result, addend, factors(name, a.dtype, alpha, beta))
    if result is not out:
        copy_into(out, result)


def native(array: np.ndarray) -> np.ndarray:
    """The array, copied if its bytes are swapped."""
    return array if array.dtype.isnative else copied(array)


def factors(name: str, dtype: DType, alpha: complex, beta: complex) -> np.ndarray:
    """The factors as a plan takes them. Floats are truncated for an integer dtype, as in torch."""
    try:
        return (_factors if alpha else _factors.__wrapped__)(dtype, alpha, beta)  # as keys, -0 == 0
    except (ArithmeticError, ValueError):
        raise ValueError(f"{name}: alpha={alpha!r} and beta={beta!r} must fit {dtype}") from None


@functools.lru_cache(maxsize=256, typed=True)
def _factors(dtype: DType, *given: complex) -> np.ndarray:
    working = working_dtype(_computed_as(dtype))
    if dtype in dt.INTEGER:
        info, values = np.iinfo(dtype), [int(x.real) for x in given]
        if not all(min(info.min, -info.max) <= x <= info.max for x in values):
            raise OverflowError
        return np.array([x % 2**64 for x in (*values, 1)], dt.UINT64).astype(working)
    with np.errstate(over="raise", under="ignore"):
        return np.array([*given, 1], working)


def _computed_as(dtype: DType) -> DType:
    """Wrapping sums and products have the same bits with either sign, so kernels are shared."""
    return np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype


def plan_for(
    dtype: DType,
    shape: Sequence[int],
    depth: int,
    strides: Sequence[Strides | None],
    activation: str | None,
    thread_count: int,
    conjugate: bool = False,
) -> plans.Plan:
    """The plan for a result of shape (..., m, n) that is not empty.

    `strides` are those of a, b, out and the addend, each broadcast to that many dimensions.
    """
    *batch, rows, cols = shape
    steps = [each or (0,) * len(shape) for each in strides]
    stored = _computed_as(dtype)
    problem = plans.Problem(
        stored,
        stored,
        rows,
        cols,
        depth,
        tuple(map(Axis, batch, zip(*steps, strict=True))),
        Operands(*(Matrix(0, *each[-2:]) for each in steps)),
        adds=strides[3] is not None,
        activation=None if dtype.kind == "u" else activation,
        conjugate=conjugate and dtype in dt.COMPLEX,
    )
    return plans.plan(problem, thread_count)


@functools.lru_cache(maxsize=1024)
def _cached_plan(
    a: Layout,
    b: Layout,
    out: Layout,
    addend: Layout | None,
    activation: str | None,
    thread_count: int,
) -> plans.Plan:
    strides = [layout and broadcast_strides(layout, len(out[1])) for layout in (a, b, out, addend)]
    return plan_for(a[0], out[1], a[1][-1], strides, activation, thread_count)
