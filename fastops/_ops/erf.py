"""The error function."""

from fastops._ops.define import pointwise
from fastops._promotion import REAL_TO_FLOAT
from fastops._simd import erf as simd
from fastops._simd.lanes import Lanes


@pointwise(REAL_TO_FLOAT, aliases=["special.erf"], twin=True, max_ulp=3.5)
def erf(input: Lanes) -> Lanes:
    """The integral of 2 exp(-t**2) / sqrt(pi) from 0 to `input`."""
    return simd.erf(input)
