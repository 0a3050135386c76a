"""Arrays of powers: of one base, and of each element of a vector."""

import functools
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import Typing
from fastops._kernels.copy.powers import write_powers
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Out, Ref, Tensor, operator
from fastops._ops.elements import fitted
from fastops._ops.pointwise.power import general_power
from fastops._ops.samples import call
from fastops._ops.settings import as_double, check_flags
from fastops._ops.shape.allocation import new_result
from fastops._ops.shape.factories import check_options
from fastops._ops.shape.ranges import checked_range, interpolate
from fastops._plan.operands import as_int, as_out, check_out
from fastops._plan.refs import new
from fastops._plan.steps import step
from fastops._simd.lang.complex import Number
from fastops._simd.lang.lanes import rint, where


def _power(base: Number, exponent: Number, result_dtype: DType) -> Number:
    power = general_power.formula(base, exponent)
    if result_dtype in dt.INTEGER:  # which would truncate 99.99999999999999 to 99
        return where(abs(power - rint(power)) <= abs(power) * 2.0**-50, rint(power), power)
    return power


@functools.cache
def _powers(working: DType, result: DType) -> Pointwise:
    typing = Typing((working, working), result, working)
    return Pointwise("logspace", _power, lambda name, kinds: typing, long_chain=True)


@operator(
    aten="logspace logspace.out logspace.Tensor_Tensor logspace.Tensor_Tensor_out "
    "logspace.Tensor_Scalar logspace.Tensor_Scalar_out logspace.Scalar_Tensor "
    "logspace.Scalar_Tensor_out",
    samples=lambda d: [call(0, 2, d.size, dtype=d.dtype)],
)
def logspace(
    start: Tensor | complex,
    end: Tensor | complex,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """`base` to the powers `linspace(start, end, steps)`, computed in float64 and rounded once.

    An integer dtype truncates the ends, and then each element.
    """
    name = "logspace"
    check_options(name, layout, device, requires_grad)
    first, last, steps, dtype = checked_range(name, start, end, steps, dtype, out)
    base = as_double(name, "base", base)
    if dtype == dt.BOOL:
        raise TypeError(f"{name}: unsupported dtype {dtype}")
    is_real = dtype.kind != "c" or (base > 0 and not (first.imag or last.imag))
    working = dt.FLOAT64 if is_real else dt.COMPLEX128
    ends = dt.INT64 if dtype in dt.INTEGER and steps > 1 else working
    first, last = fitted(name, "start", first, ends), fitted(name, "end", last, ends)
    if out is not None:
        check_out(name, as_out(name, out), (steps,), dtype)
    exponents = new_result(name, [out], (steps,), working)
    if steps:
        interpolate(exponents, first, last)
    return _powers(working, dtype).run(base, exponents, out=out)


@operator(aten="vander", samples=lambda d: [call(d.row), call(d.row, 4, True)], domain=(0.99, 1.01))
def vander(x: Ref, N: int | None = None, increasing: bool = False) -> Ref:
    """The Vandermonde matrix, with the columns x**(N - 1), ..., x, 1. Integers give int64."""
    name = "vander"
    check_flags(name, increasing=increasing)
    if x.ndim != 1:
        raise ValueError(f"{name}: expected a 1-d array, got shape {x.shape}")
    if (count := x.size if N is None else as_int(name, "N", N)) < 0:
        raise ValueError(f"{name}: N must not be negative, got {count}")
    dtype = dt.INT64 if x.dtype.kind in "biu" else dt.canonical(name, x.dtype)
    return step(write_powers, new((x.size, count), dtype), x, increasing)
