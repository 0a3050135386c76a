"""The formula for `np.power`, by what is known of the exponent."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls.scalars import Weak
from fastops._fusion.errors import Unsupported
from fastops._interop.ufunc_routes import EXACT_EXPONENTS
from fastops._ops.pointwise import power
from fastops._plan.refs import Ref
from fastops._simd.lang.lanes import Lanes, sqrt, where

_LARGEST_MULTIPLIED = 12  # exponent; each multiplication adds up to half a unit of error


def power_formula(dtype: DType, base: Any, exponent: Any) -> Callable[..., Any]:
    if type(exponent) is Weak and exponent.kind is int:
        raise Unsupported("it needs the value of the exponent")
    if not any(type(x) is Ref and x.ndim for x in (base, exponent)):
        raise Unsupported("scalars have a power function of their own")
    is_known = type(exponent) not in (Ref, Weak)
    if dtype in dt.INTEGER and not (is_known and exponent >= 0):
        raise Unsupported("a negative exponent would raise")
    if not is_known:
        is_single = type(exponent) is Weak or not exponent.ndim
        return (
            power.by_value((*EXACT_EXPONENTS, 3, 4)) if is_single else power.general_power.formula
        )
    return known_power(exponent)


def known_power(exponent: Any) -> Callable[..., Any]:
    if exponent in EXACT_EXPONENTS:
        return power.SHORTCUTS[exponent].formula
    if exponent in range(3, _LARGEST_MULTIPLIED + 1):
        return _multiplied(int(exponent))
    return _HALF_POWERS.get(exponent, power.general_power.formula)


@functools.cache
def _multiplied(exponent: int) -> Callable[[Lanes, Lanes], Lanes]:
    def formula(x: Lanes, _: Lanes) -> Lanes:
        result = x
        for bit in f"{exponent:b}"[1:]:
            result = result * result * x if bit == "1" else result * result
        return result

    return formula


# As in inverse-square laws. C's `pow` takes -inf for inf here.
_HALF_POWERS: dict[Any, Callable[[Lanes, Lanes], Lanes]] = {
    1.5: lambda x, _: where(x == -np.inf, np.inf, x * sqrt(x)),
    -1.5: lambda x, _: where(x == -np.inf, 0, 1 / sqrt(x) / x),
}
