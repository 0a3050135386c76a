"""out = activation(alpha * a @ b + beta * addend + residual), for batches with any strides."""

import functools
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.common.axes import Axis
from fastops._kernels.common.epilogues import Activation
from fastops._kernels.copy.strided import copied, copy_into, native
from fastops._kernels.gemm import plans
from fastops._kernels.gemm.jobs import Matrix, working_dtype
from fastops._kernels.gemm.tasks import Operands
from fastops._kernels.packed import direct
from fastops._kernels.packed.panels import with_dense_rows
from fastops._kernels.packed.weights import active_weights
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, new
from fastops._plan.steps import Into, step
from fastops._plan.strides import broadcast_strides, layout_of
from fastops._runtime import threads
from fastops._simd.lang.target import vector_width
from fastops._simd.tuning import STREAMED_BYTES

_LEAST_CUT_SIDE = 256  # of `a`, to repay a second launch


def product(
    name: str,
    a: AnyArray,
    b: AnyArray,
    out: AnyArray,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    addend: AnyArray | None = None,
) -> None:
    """Multiply checked arrays of one dtype: (..., m, k) and (..., k, n) into (..., m, n).

    Batches and the addend broadcast. The addend may be `out` itself, and is not read if `beta` is
    0; no other element of `out` may be one of an input.

    In a meta or a plan function, call this on `Ref`s: it leaves a step, with `alpha` and `beta`
    as constants. In a host function, call it on ndarrays: it runs at once. For a new result, code
    in `_ops` can call `matmul` and its kin on either.
    """
    arguments = a, b, addend if beta != 0 else None, factors(name, a.dtype, alpha, beta)
    if isinstance(out, Ref):
        step(multiply, out, *arguments, into=Into.ANY_STRIDES)
    elif out.size:
        multiply(out, *arguments)


def multiply(
    out: AnyArray,
    a: AnyArray,
    b: AnyArray,
    addend: AnyArray | None,
    scales: AnyArray,
    residual: AnyArray | None = None,
    activation: Activation | None = None,
    conjugate: bool = False,
) -> None:
    """The plan function of `product`, for an `out` that is not empty. `scales` are `factors`.

    An `activation` sees unsigned integers as signed. `conjugate` applies to `a`, in a single dot
    product.
    """
    a, b, addend, residual = map(with_native_bytes, (a, b, addend, residual))
    if _by_packed_weights(out, a, b, addend, scales, residual, activation):
        return
    if cut := _ragged_edge(out, a):
        for part in slice(cut), slice(cut, None):
            added, carried = (
                x if x is None else np.broadcast_to(x, out.shape)[..., part]
                for x in (addend, residual)
            )
            multiply(out[..., part], a, b[..., part], added, scales, carried, activation)
        return
    allocate = new if isinstance(out, Ref) else grid.empty
    result = out if out.dtype.isnative else allocate(out.shape, a.dtype)
    layouts = tuple([None if x is None else layout_of(x) for x in (a, b, result, addend, residual)])
    plan = _plan_for(layouts, activation, conjugate, threads.get_num_threads())
    plan.apply(a, b, result, addend, residual, scales)
    if result is not out:
        copy_into(out, result)


def _ragged_edge(out: AnyArray, a: AnyArray) -> int:
    """Where to cut off a narrow product's last column or two, or 0.

    In a tile they would cost a whole vector. As dot products they cost another read of `a`, which
    pays while that is in the cache.
    """
    if out.dtype not in (dt.FLOAT32, dt.FLOAT64) or a.dtype != out.dtype:
        return 0
    vectors, spare = divmod(out.shape[-1], width := vector_width(out.dtype))
    is_ragged = 2 <= vectors <= 5 and 0 < spare <= width // 8
    suits = min(a.shape[-2:]) >= _LEAST_CUT_SIDE and a.nbytes <= STREAMED_BYTES
    is_dense = a.strides[-1] == out.strides[-1] == a.itemsize
    return vectors * width if is_ragged and suits and is_dense else 0


def _by_packed_weights(
    out: Any, a: Any, b: Any, addend: Any, scales: Any, residual: Any, activation: Activation | None
) -> bool:
    """Plan the product if `b` is a weight of the model at hand, and nothing is scaled."""
    weights = active_weights()
    if not (weights and weights.has(b) and out.dtype == b.dtype):
        return False
    factors = scales.buffer.data if type(scales) is Ref else scales
    if factors is None or factors[0] != 1 or (addend is not None and factors[1] != 1):
        return False
    if any(x is not None and x.buffer is out.buffer for x in (addend, residual)):
        return False
    rows: Any = np.broadcast_to(with_dense_rows(a), (*out.shape[:-1], a.shape[-1]))
    direct.multiply(out, rows, weights.packed(b), addend, residual, activation)
    return True


def with_native_bytes(array: Any) -> Any:
    """The array, copied if its bytes are swapped. None stays None."""
    return array if array is None or array.dtype.isnative else copied(array)


def factors(name: str, dtype: DType, alpha: complex, beta: complex) -> np.ndarray:
    """The factors as a plan takes them. Floats are truncated for an integer dtype, as in torch."""
    try:
        return (_factors if alpha else _factors.__wrapped__)(dtype, alpha, beta)  # as keys, -0 == 0
    except (ArithmeticError, ValueError):
        raise ValueError(f"{name}: alpha={alpha!r} and beta={beta!r} must fit {dtype}") from None


@functools.lru_cache(maxsize=256, typed=True)
def _factors(dtype: DType, *given: complex) -> np.ndarray:
    dtype = native(dtype)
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


@functools.lru_cache(maxsize=1024)  # host functions have no call cache to keep their plans
def _plan_for(
    layouts: tuple[Any, ...], activation: Activation | None, conjugate: bool, thread_count: int
) -> plans.Plan:
    """`layouts` are those of a, b, out, the addend and the residual. The last two may be None."""
    (dtype, (*_, depth), _), _, (_, shape, _), addend, residual = layouts
    *batch, rows, cols = shape
    steps = [broadcast_strides(x, len(shape)) if x else (0,) * len(shape) for x in layouts]
    stored = _computed_as(dtype)
    problem = plans.Problem(
        stored,
        stored,
        rows,
        cols,
        depth,
        tuple(map(Axis, batch, zip(*steps, strict=True))),
        Operands(*(Matrix(0, *each[-2:]) for each in steps)),
        adds=addend is not None,
        has_residual=residual is not None,
        activation=activation,
        conjugate=conjugate and dtype in dt.COMPLEX,
    )
    return plans.plan(problem, thread_count)
