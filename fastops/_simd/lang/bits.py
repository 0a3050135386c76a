"""Counting bits, and the integer arithmetic built on it."""

import numpy as np

from fastops._core.dtypes import BOOL
from fastops._simd.lang import trace
from fastops._simd.lang.flow import Variable, repeat_while
from fastops._simd.lang.lanes import Lanes, any_lane, at_least, at_most, constant, intrinsic, where


def unsigned(x: Lanes) -> Lanes:
    return x.view(np.dtype(f"u{x.dtype.itemsize}"))


def _count_zeros(name: str, x: Lanes) -> Lanes:
    zero_is_undefined = constant(False, BOOL).ir
    full_name = f"llvm.{name}.{trace.mangled(x.ir.type)}"
    return Lanes(trace.call(full_name, x.ir.type, [x.ir, zero_is_undefined], cost=6), x.dtype)


def leading_zeros(x: Lanes) -> Lanes:
    return _count_zeros("ctlz", x)


def ones(x: Lanes) -> Lanes:
    return intrinsic("ctpop", x, cost=6)


def gcd(a: Lanes, b: Lanes) -> Lanes:
    """The binary algorithm, which needs no division. The result is unsigned."""
    x, y = unsigned(abs(a)), unsigned(abs(b))

    def twos(value: Lanes) -> Lanes:
        return _count_zeros("cttz", value) & (8 * value.dtype.itemsize - 1)  # 0 for 0

    odd, other = Variable(at_least(x, y)), Variable(at_most(x, y))
    odd.value >>= twos(odd.value)
    with repeat_while(lambda: any_lane(other.value != 0), trips=6 * a.dtype.itemsize):
        reduced = where(other.value == 0, odd.value, other.value >> twos(other.value))
        larger, odd.value = at_least(odd.value, reduced), at_most(odd.value, reduced)
        other.value = larger - odd.value
    return odd.value << twos(x | y)
