"""`np.matmul` and `@` on our products, where they beat NumPy's."""

from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._interop.ufunc_routes import COMPUTE_BOUND
from fastops._ops.samples import call

# NumPy has no BLAS for these. For other floats it calls BLAS once for each matrix of a stack.
_SLOW_IN_NUMPY = dt.INTEGER | {dt.FLOAT16}
_SMALL_MATRIX, _MANY_MATRICES = 64 * 64, 16


@route(np.matmul, smallest=COMPUTE_BOUND, samples=lambda d: [call(*d.batched_products()[-1])])
def _matmul(a: Any, b: Any) -> Any:
    inputs = a, b
    if not (type(a) is type(b) is np.ndarray) or a.dtype != b.dtype:
        return None
    if any(x.ndim > 3 and not x.flags.c_contiguous for x in inputs):
        return None  # NumPy would keep the order of the stack's axes
    if a.dtype not in _SLOW_IN_NUMPY and not (
        a.dtype in (dt.FLOAT32, dt.FLOAT64) and _is_stack(a, b)
    ):
        return None
    if a.dtype.kind == "f" and underflow_matters():
        return None
    result = OPS["matmul"].function(a, b)
    if a.dtype.kind == "f" and not OPS["isfinite"].function(result).all():
        return None  # NumPy may warn
    return result if result.ndim else result[()]


def _is_stack(a: np.ndarray, b: np.ndarray) -> bool:
    if min(a.ndim, b.ndim) < 2:
        return False
    sizes = [x.shape[-2] * x.shape[-1] for x in (a, b)]
    many = any(x.size >= _MANY_MATRICES * size for x, size in zip((a, b), sizes, strict=True))
    return many and max(sizes) <= _SMALL_MATRIX
