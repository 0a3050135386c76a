"""A pointwise formula on single values, inlined in Numba code."""

from collections.abc import Sequence
from typing import Any

import numba
from numba.core import cgutils
from numba.np.numpy_support import as_dtype

from fastops._dtypes import COMPLEX, DType, Kind, compute_dtype, real_dtype
from fastops._engine.loops import Input, apply
from fastops._engine.pointwise import Pointwise
from fastops._simd import trace
from fastops._simd.complex import Complex, Number
from fastops._simd.convert import convert
from fastops._simd.lanes import Lanes


def emit_formula(
    kernel: Pointwise, kinds: Sequence[Kind], builder: Any, values: Sequence[Any], types: Any
) -> Any:
    """From an intrinsic: the kernel's result for LLVM `values` of these Numba `types`."""
    targets, result, _ = kernel.typing(tuple(kinds))
    stored = [as_dtype(kind) for kind in types]
    inputs = [Input(*dtypes, uniform=False) for dtypes in zip(stored, targets, strict=True)]
    with trace.recording(builder):
        numbers = [_from_numba(builder, *pair) for pair in zip(values, stored, strict=True)]
        answer = convert(apply(kernel.formula_for(result), inputs, numbers), result)
    if isinstance(answer, Complex):
        return cgutils.make_anonymous_struct(builder, [part.ir for part in answer])
    return answer.ir


def numba_type(dtype: DType) -> Any:
    return numba.from_dtype(compute_dtype(dtype))


def _from_numba(builder: Any, value: Any, dtype: DType) -> Number:
    if dtype in COMPLEX:
        return Complex(*(Lanes(builder.extract_value(value, i), real_dtype(dtype)) for i in (0, 1)))
    return Lanes(value, dtype)
