"""NumPy's reductions and products."""

import functools
import operator
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls import pointwise
from fastops._fusion.calls.samples import new_like, sample_of
from fastops._fusion.calls.table import HANDLERS, Gives, handles
from fastops._fusion.errors import Unsupported
from fastops._interop.routes.reducers import REDUCERS, Reducer
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.linalg import products
from fastops._plan import overlap
from fastops._plan.refs import Ref

_FLOATS = dt.FLOAT32, dt.FLOAT64


@functools.cache
def _reduction(name: str, reducer: Reducer, element: DType, result: DType) -> Reduction:
    results = (None, result) if reducer.gives_index else (result,)
    return Reduction(name, reducer.fold, lambda *_: Dtypes((element,), results))


def _reduce(function: Any, a: Ref, axis: Any = None, *, keepdims: Any = False, **named: Any) -> Ref:
    reducer = REDUCERS[function]
    ddof = named.pop("ddof", 0) if reducer.power == 2 else 0
    if not {"dtype"}.issuperset(named) or type(keepdims) is not bool or type(ddof) is not int:
        raise Unsupported("it has unusual arguments")
    if not a.ndim or a.dtype not in reducer.takes - dt.HALF or axis == ():
        raise Unsupported(f"no kernel reduces {a.dtype} as NumPy does")
    sample = sample_of(function, a, axis, keepdims=keepdims, **named)
    element = a.dtype if reducer.gives_index else sample.dtype
    if named.get("dtype") is not None and not (
        element in _FLOATS and np.can_cast(a.dtype, element)
    ):
        raise Unsupported("it casts its elements")
    kernel = _reduction(function.__name__, reducer, element, sample.dtype)
    result = kernel(a, axis, keepdims, settings=(float(ddof),))
    if not 0 <= ddof < a.size // result.size:
        raise Unsupported("it has no degrees of freedom")
    result.strides = new_like(sample, result.shape).strides
    return result


for _function, _reducer in REDUCERS.items():
    if not (_reducer.if_nan or _reducer.nan_becomes is not None):  # those may warn or raise
        _methods = [_function.__name__] * hasattr(np.ndarray, _function.__name__)
        _overhead = 12000 if _reducer.power == 2 else 4000 if _function is np.mean else 2000
        handles(_function, *_methods, gives=Gives.ARRAY_OR_SCALAR, overhead=_overhead)(
            functools.partial(_reduce, _function)
        )


@handles(np.linalg.norm, gives=Gives.ARRAY_OR_SCALAR, overhead=3000)
def _norm(x: Ref, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Ref:
    """By NumPy's own steps, so that it overflows where that does."""
    is_length = ord is None or (ord == 2 and (type(axis) is int or x.ndim == 1))
    if x.dtype not in _FLOATS or not is_length or not (axis is None or type(axis) is int):
        raise Unsupported("it is no length of real vectors")
    total = _reduce(np.sum, HANDLERS[operator.mul].function(x, x), axis, keepdims=keepdims)
    return pointwise.handler_for(np.sqrt).function(total)  # type: ignore[union-attr]


@handles(operator.matmul, np.matmul, gives=Gives.ARRAY_OR_SCALAR, overhead=900)
def _matmul(a: Ref, b: Ref, /) -> Ref:
    """On our threads, since those of a BLAS would spin against the next kernel."""
    if not (type(a) is type(b) is Ref and a.ndim and b.ndim and a.dtype == b.dtype in _FLOATS):
        raise Unsupported("it is no product of floats of one dtype")
    if a.ndim > 1 and overlap.is_same_view(a.mT, b):
        raise Unsupported("BLAS does half of the work for a symmetric product")
    stacks = [[abs(n) for n in x.strides[:-2]] for x in (a, b)]
    if any(x != sorted(x, reverse=True) for x in stacks):
        raise Unsupported("its result has an order of its own")
    return products.matmul(a, b)


@handles(np.dot, "dot", gives=Gives.ARRAY_OR_SCALAR, overhead=700)
def _dot(a: Ref, b: Ref, /) -> Ref:
    if any(type(x) is not Ref or x.ndim > 2 for x in (a, b)):
        raise Unsupported("it is no product of matrices or vectors")
    return _matmul(a, b)
