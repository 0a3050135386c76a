"""Signs and magnitudes."""

from fastops import _dtypes as dt
from fastops._ops.define import pointwise
from fastops._promotion import REAL_TO_FLOAT, Promote
from fastops._simd import lanes
from fastops._simd.complex import Number
from fastops._simd.lanes import Lanes, where


@pointwise(Promote(dt.NUMERIC), aliases=["negative"], twin=True)
def neg(input: Number) -> Number:
    """-input."""
    return -input


@pointwise(Promote(dt.ORDERED), twin=True)
def sign(input: Lanes) -> Lanes:
    """1 where positive, -1 where negative, else 0. NaN gives 0."""
    if input.dtype == dt.BOOL:
        return input
    return where(input < 0, -1, (input > 0).to(input.dtype))


@pointwise(REAL_TO_FLOAT, twin=True)
def copysign(input: Lanes, other: Lanes) -> Lanes:
    """The magnitude of `input` with the sign of `other`."""
    return lanes.copysign(input, other)
