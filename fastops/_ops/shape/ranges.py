"""Vectors of evenly spaced numbers. The ops are direct, as those in `creation.py` are."""

import cmath
import math
import sys
from typing import Any

from numpy import ndarray
from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._dispatch.call import deliver
from fastops._kernels.copy import ramp
from fastops._ops.define import Out, Ref, Tensor, operator
from fastops._ops.elements import fitted, number
from fastops._ops.samples import call
from fastops._ops.shape.allocation import can_write_now, new_result
from fastops._ops.shape.factories import check_options, chosen_dtype
from fastops._plan.operands import as_int
from fastops._plan.steps import host_step


def new_vector(name: str, length: int, dtype: DType, out: Out) -> ndarray:
    """Contiguous memory for the result: `out` itself if that will do."""
    if out is not None and can_write_now(name, out, (length,), dtype, ()) and out.flags.forc:
        return out
    return new_result(name, [out], (length,), dtype)


def _finite_real(label: str, value: Any) -> Any:
    if type(value) is int and abs(value) < 2**63:
        return value
    real = number("arange", label, value)
    if type(real) is complex:
        raise TypeError(f"arange: {label} must be real, got {real}")
    if not abs(real) <= sys.float_info.max:
        raise ValueError(f"arange: {label} must be finite, got {real}")
    return real if type(real) is float else int(real)


def _count(start: float, end: float, step: float) -> int:
    if not step:
        raise ValueError("arange: step must not be zero")
    if end < start if step > 0 else end > start:
        raise ValueError(f"arange: a step of {step} leads from {start} away from {end}")
    if type(start) is type(end) is type(step) is int:
        return int(-((start - end) // step))
    if not (count := (float(end) - start) / step) < 2**63:
        raise ValueError(f"arange: from {start} to {end} by {step} is too many elements")
    return math.ceil(count)


@operator(
    aten="arange.out arange.start_out arange.start_step",
    samples=lambda d: [call(0, d.size, step, dtype=d.dtype) for step in (1, 1.0)],
)
def arange(
    start: Tensor | float | None = None,
    end: Tensor | float | None = None,
    step: Tensor | float = 1,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """`start + i * step`, up to but without `end`. `arange(n)` counts from 0.

    Integers give int64, and any float the default dtype. Floats are computed in float64 and
    rounded once. As in torch, an integer dtype truncates `start` and `step`, and wraps.
    """
    check_options("arange", layout, device, requires_grad)
    if end is None:
        start, end = 0, start
    given = 0 if start is None else start, end, step
    first, last, gap = map(_finite_real, ("start", "end", "step"), given)
    all_integers = type(first) is type(last) is type(gap) is int
    dtype = chosen_dtype("arange", dtype, out, dt.INT64 if all_integers else None)
    if dtype.kind in "bc":
        raise TypeError(f"arange: unsupported dtype {dtype}")
    length = _count(first, last, gap)
    if dtype.kind in "iu":
        if min(first, last) < -(2**63) or max(first, last) > 2 ** (63 + (dtype == dt.UINT64)):
            raise ValueError(f"arange: the range from {first} to {last} does not fit {dtype}")
        if dtype.itemsize == 8 and not all_integers:  # only here does torch truncate, then count
            if abs(gap) < 1:
                raise ValueError(f"arange: step {gap} is zero as {dtype}")
            length = _count(int(first), int(last), int(gap))
        vector = new_vector("arange", length, dtype, out)
        ramp.write_integers(vector, int(first), int(gap))
    else:
        vector = new_vector("arange", length, dtype, out)
        ramp.write_floats(vector, first, gap)
    return vector if out is None or vector is out else deliver("arange", vector, out)


def _toward_zero(value: int) -> float:
    """As a float that is no larger, and so still fits the integer's dtype."""
    return math.nextafter(value, 0) if abs(float(value)) > abs(value) else float(value)


def interpolate(vector: ndarray, start: Any, end: Any) -> None:
    """Each half is measured from its own end, which makes the result symmetric."""
    length, is_integral = len(vector), vector.dtype.kind in "biu"
    first, last = (_toward_zero(start), _toward_zero(end)) if is_integral else (start, end)
    if length > 2:
        gaps, half = length - 1, length // 2
        step = (last - first) / gaps
        if cmath.isinf(step):  # perhaps only the distance overflowed
            step = last / gaps - first / gaps
        ramp.write_floats(vector[:half], first, step)
        ramp.write_floats(vector[half:], last, step, half - gaps)
    if length <= 2 or is_integral or not cmath.isfinite(step):
        if isinstance(vector, Ref):
            host_step(_set_ends, vector, start, end)
        else:
            _set_ends(vector, start, end)


def _set_ends(vector: ndarray, start: Any, end: Any) -> None:
    vector[-1], vector[0] = end, start


def checked_range(
    name: str, start: Any, end: Any, steps: Any, dtype: Any, out: Out
) -> tuple[Any, Any, int, DType]:
    """The ends as Python numbers, the number of steps, and the result's dtype."""
    first, last = number(name, "start", start), number(name, "end", end)
    if (steps := as_int(name, "steps", steps)) < 0:
        raise ValueError(f"{name}: steps must not be negative, got {steps}")
    is_complex = type(first) is complex or type(last) is complex
    natural = dt.complex_dtype(dt.get_default_dtype()) if is_complex else None
    dtype = chosen_dtype(name, dtype, out, natural)
    if is_complex and dtype.kind != "c":
        raise TypeError(f"{name}: complex ends need a complex dtype, got {dtype}")
    return first, last, steps, dtype


@operator(samples=lambda d: [call(0, 100, d.size, dtype=d.dtype)])
def linspace(
    start: Tensor | complex,
    end: Tensor | complex,
    steps: int,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included.

    They are computed in float64 and rounded once. An integer dtype truncates the ends, and then
    each element.
    """
    name = "linspace"
    check_options(name, layout, device, requires_grad)
    first, last, steps, dtype = checked_range(name, start, end, steps, dtype, out)
    if dtype.kind == "b" and steps > 1:
        raise TypeError(f"{name}: unsupported dtype {dtype}")
    first = fitted(name, "start", first, dtype) if steps else 0
    last = fitted(name, "end", last, dtype) if steps > 1 else first
    vector = new_vector(name, steps, dtype, out)
    if steps:
        interpolate(vector, first, last)
    return vector if out is None or vector is out else deliver(name, vector, out)
