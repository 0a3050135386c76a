"""Conversions between any two dtypes. In registers, half types are float32 or their raw bits."""

import numpy as np

from fastops._core.dtypes import (
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALF,
    INT32,
    INT64,
    INTEGER,
    UINT16,
    UINT32,
    UINT64,
    DType,
    is_bfloat16,
    real_dtype,
)
from fastops._simd.lang import target
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.lanes import Lanes, copysign, isnan, opaque, where

_EXPONENT_GAP = (127 - 15) << 23  # between float32's and float16's biases, in float32's bits
_EXTRA_BITS = 23 - 10


def from_half_bits(bits: Lanes, dtype: DType) -> Lanes:
    """uint16 codes of a half type as float32."""
    if is_bfloat16(dtype):
        widened = (bits.to(UINT32) << 16).view(FLOAT32)
        widened.fits_bfloat16 = True
        return widened
    if target.has_float16_conversion():
        return opaque(bits.view(FLOAT16).to(FLOAT32))  # or LLVM would try to compute in float16
    code = (bits & 0x7FFF).to(INT32)
    rebias = where(code >= 0x7C00, code.like(2 * _EXPONENT_GAP), _EXPONENT_GAP)
    normal = ((code << _EXTRA_BITS) + rebias).view(FLOAT32)
    magnitude = where(code < 0x0400, code.to(FLOAT32) * 2.0**-24, normal)
    return copysign(magnitude, (bits.to(UINT32) << 16).view(FLOAT32))


def to_half_bits(x: Lanes, dtype: DType) -> Lanes:
    """Real lanes, rounded once, as uint16 codes of a half type."""
    x = _to_odd_float32(x)
    bits = x.view(UINT32)
    if is_bfloat16(dtype) and x.fits_bfloat16:
        return (bits >> 16).to(UINT16)
    if is_bfloat16(dtype):
        return where(isnan(x), (bits >> 16) | 0x40, _shift_to_nearest(bits, 16)).to(UINT16)
    if target.has_float16_conversion():
        return x.to(FLOAT16).view(UINT16)
    size = abs(x)
    normal = _shift_to_nearest(size.view(UINT32) - _EXPONENT_GAP, _EXTRA_BITS)
    subnormal = (size + 0.5).view(UINT32) & 0x7FF  # next to 0.5, float32 steps by 2**-24
    code = where(size < 2.0**-14, subnormal, where(size < 2.0**16, normal, 0x7C00))
    return (where(isnan(x), 0x7E00, code) | ((bits >> 16) & 0x8000)).to(UINT16)


def _shift_to_nearest(bits: Lanes, count: int) -> Lanes:
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def _to_odd_float32(x: Lanes) -> Lanes:
    """Round to float32 so that an inexact result is odd, which makes a second rounding safe."""
    if x.dtype == FLOAT32 or x.dtype.itemsize < 4:
        return x.to(FLOAT32)
    wide = x.to(FLOAT64)
    nearest = wide.to(FLOAT32)
    back = nearest.to(FLOAT64)
    toward_zero = nearest.bits - (abs(back) > abs(wide)).to(INT32)
    return (toward_zero | (back != wide).to(INT32)).view(FLOAT32)


def _float_to_integer(x: Lanes, dtype: DType) -> Lanes:
    """Truncate and wrap. NaN and what int32 or int64 cannot hold give its minimum, as on x86."""
    via = INT32 if np.can_cast(dtype, INT32) else INT64
    lowest = int(np.iinfo(via).min)
    wide = where((x >= lowest) & (x < -lowest), x.to(via), lowest).to(dtype)
    return where((x >= 2.0**63) & (x < 2.0**64), x.to(UINT64), wide) if dtype == UINT64 else wide


def convert(x: Number, dtype: DType) -> Number:
    """`x` rounded to `dtype`, in the dtype that `dtype` computes in."""
    if dtype == BOOL:
        return x if x.dtype == BOOL else x != 0
    if dtype in COMPLEX:
        parts = x if isinstance(x, Complex) else (x, x.like(0))
        return Complex(*(part.to(real_dtype(dtype)) for part in parts))
    x = x.real if isinstance(x, Complex) else x
    if dtype in HALF:
        return from_half_bits(to_half_bits(x, dtype), dtype)
    return _float_to_integer(x, dtype) if x.is_float and dtype in INTEGER else x.to(dtype)
