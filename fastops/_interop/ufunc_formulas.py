"""A route's formula with the floating-point flags that NumPy's own loop would raise.

The hardware's flags are no use: a formula computes both sides of every choice.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._interop.ufunc_routes import Route
from fastops._kernels.map.loops import Flagged
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import choose, leaves
from fastops._simd.lang.lanes import Lanes, any_lane, constant, isfinite, isinf, isnan

# The status bits are NumPy's divide, overflow, underflow and invalid, then this one of ours: only
# NumPy can say what this call does.
ASK_NUMPY = 1 << 4


def plain_formula(route: Route, result: DType) -> Callable[..., Number]:
    if isinstance(route.formula, str):
        return OPS[route.formula].function._kernel.formula_for(result)  # type: ignore[attr-defined]
    return route.formula


def flagged_formula(route: Route, result: DType, underflow: bool = False) -> Callable[..., Flagged]:
    formula = plain_formula(route, result)

    def flagged(*inputs: Number) -> Flagged:
        value = formula(*inputs)
        rounded = convert(value, result).spread(inputs[0].width)
        never = constant(False, dt.BOOL, rounded.width)
        if isinstance(inputs[0], Complex):
            return Flagged(value, [*[never] * 4, _is_extreme(inputs, rounded)])
        if route.is_scipys:
            return Flagged(value, [])
        divide, overflow, invalid = _errors(route, inputs, rounded, never)
        tiny = _underflows(route, inputs, value, rounded, result) if underflow else never
        refused = route.refuses(*inputs) if route.refuses else never
        return Flagged(value, [divide, overflow, tiny, invalid, refused])

    return flagged


def _every(masks: Iterable[Lanes]) -> Lanes:
    return functools.reduce(operator.and_, masks)


def _errors(
    route: Route, inputs: Sequence[Lanes], result: Lanes, never: Lanes
) -> tuple[Lanes, ...]:
    pole = route.pole(*inputs) if route.pole else never
    overflow, invalid = (
        mask(*inputs, result) if mask else never for mask in (route.overflow, route.invalid)
    )
    if not result.is_float:
        return pole, overflow, never

    def classify() -> tuple[Lanes, ...]:
        floats = [x for x in inputs if x.is_float]
        blown_up = _every([isinf(result), *map(isfinite, floats)])
        new_nan = _every([isnan(result), *(~isnan(x) for x in floats)])
        return blown_up & pole, (blown_up & ~pole) | overflow, new_nan | invalid

    return choose(any_lane(~isfinite(result)), classify, lambda: (never, overflow, invalid), False)


def _underflows(
    route: Route, inputs: Sequence[Lanes], value: Lanes, rounded: Lanes, result: DType
) -> Lanes:
    """A result below the normal range that is not exact."""
    inexact = rounded != value if result == dt.FLOAT16 else rounded != 0
    if route.vanishes:
        inexact |= (value == 0) & _every([route.vanishes(*inputs), *map(isfinite, inputs)])
    return inexact & (abs(value) < float(np.finfo(result).tiny))


def _is_extreme(inputs: Sequence[Complex], result: Number) -> Lanes:
    """Which flags NumPy raises for complex numbers depends on its steps, outside moderate sizes."""
    parts = [part for part in leaves((*inputs, result)) if part.is_float]
    limit = float(np.finfo(parts[0].dtype).max) ** 0.25
    return ~_every(abs(part) < limit for part in parts)
