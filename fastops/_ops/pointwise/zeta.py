"""The Hurwitz zeta function and the polygamma functions."""

from collections.abc import Sequence

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import Kind
from fastops._core.promotion import REAL_TO_FLOAT, Typing
from fastops._ops.define import ArrayLike, Out, Tensor, kernel, operator, pointwise
from fastops._plan.operands import as_int
from fastops._simd.lang.flow import patch
from fastops._simd.lang.lanes import Lanes, rint, where
from fastops._simd.math import zeta as simd
from fastops._simd.math.gamma import digamma

_HIGHEST_ORDER = 2**53  # the kernels hold n in a float64


@pointwise(
    REAL_TO_FLOAT,
    name="special.zeta",
    max_ulp=4096,
    aten="special_zeta",
    takes_self=True,
    domain=(1.5, 6),
)
def zeta(input: Lanes, other: Lanes) -> Lanes:
    """The Hurwitz zeta function: the sum of (other + k)**-input over k = 0, 1, 2, ...

    It is NaN for `input` < 1, and inf for `input` = 1 and where `other` is 0 or a negative integer.
    Any other negative `other` needs a whole `input`.
    """
    return simd.zeta(input, other)


def _promote_input(name: str, kinds: Sequence[Kind]) -> Typing:
    """The order takes no part in promotion."""
    typing = REAL_TO_FLOAT(name, kinds[1:])
    return typing._replace(inputs=(dt.FLOAT64, *typing.inputs))


_polygamma_kernel = kernel("polygamma", _promote_input)
_LOW_ORDERS = {
    0: _polygamma_kernel(lambda n, input: digamma(input)),
    1: _polygamma_kernel(lambda n, input: simd.trigamma(input)),
}
_higher_order = _polygamma_kernel(lambda n, input: simd.polygamma(n, input))


@_polygamma_kernel
def _any_order(n: Lanes, input: Lanes) -> Lanes:
    """For the ufunc, in which n is data."""
    value = patch(digamma(input), n == 1, lambda: simd.trigamma(input))
    value = patch(value, n > 1, lambda: simd.polygamma(n, input))
    return where((n >= 0) & (n <= _HIGHEST_ORDER) & (rint(n) == n), value, np.nan)


@operator(
    _any_order,
    aliases=["special.polygamma"],
    in_place=True,
    max_ulp=4096,
    aten="polygamma special_polygamma",
    domain=(0.25, 4),
)
def polygamma(n: int, input: ArrayLike, *, out: Out = None) -> Tensor:
    """The n-th derivative of `digamma`, for 0 <= n <= 2**53.

    For n >= 1 it is (-1)**(n + 1) inf at 0 and the negative integers.
    """
    n = as_int("polygamma", "n", n)
    if not 0 <= n <= _HIGHEST_ORDER:
        raise ValueError(f"polygamma: n must be between 0 and 2**53, got {n}")
    return _LOW_ORDERS.get(n, _higher_order).run(n, input, out=out)
