"""Exponents, significands and exact arithmetic of floats.

AVX-512 has instructions for the first two. The portable spellings give the same bits.
"""

import numpy as np

from fastops._core.dtypes import INT32, DType
from fastops._simd.lang import target, trace
from fastops._simd.lang.bits import unsigned
from fastops._simd.lang.flow import patch
from fastops._simd.lang.fused_multiply import fma, fma_if_cheap
from fastops._simd.lang.lanes import Lanes, Operand, concatenate, constant, matched, where

_CURRENT_ROUNDING = 4
_AROUND_ONE = 0b1111  # vgetmant's mode for a significand in [3/4, 3/2), or NaN below zero


def fast_two_sum(large: Operand, small: Lanes) -> tuple[Lanes, Lanes]:
    """`two_sum` where `large` is zero or at least the size of `small`."""
    total = large + small
    return total, small - (total - large)


def two_product(a: Lanes, b: Operand) -> tuple[Lanes, Lanes]:
    """a * b, and exactly what its rounding lost, barring underflow."""
    product = a * b
    return product, fma(a, b, -product)


def nearest_integer(x: Lanes, factor: Operand = 1.0) -> Lanes:
    """rint(x * factor) for a product below 2**21 in size. SSE2 has no instruction to round."""
    shifter = shifter_for(x.dtype)
    return fma_if_cheap(x, factor, shifter) - shifter


def power_of_two(n: Lanes) -> Lanes:
    """2**n for an integer-valued n in the range of normal exponents."""
    return exponent_field(n + shifter_for(n.dtype, biased_by=0)).view(n.dtype)


def scale2(x: Lanes, n: Lanes, below_two: bool = False) -> Lanes:
    """x * 2**n for an integer-valued n, |n| <= 252 in float32 and 2044 in float64.

    The result may overflow or be subnormal. It is rounded once if x * 2**(n/2) is normal.
    `below_two` promises that |x| < 2, which saves instructions.
    """
    x, n = matched(x, n)
    info = np.finfo(x.dtype)
    if _fills_avx512_registers(x):
        # vscalef is 20 times slower when it underflows to zero, unless n is -inf.
        exponent = n if below_two else n + _avx512("getexp", x)
        return _avx512("scalef", x, where(exponent < info.minexp - info.nmant - 1, -np.inf, n))
    # The low bits hold the sum of two factors' exponent fields.
    both = unsigned(n + shifter_for(x.dtype, biased_by=info.maxexp - 1))
    first = both >> 1
    return x * (first << info.nmant).view(x.dtype) * ((both - first) << info.nmant).view(x.dtype)


def decompose(x: Lanes) -> tuple[Lanes, Lanes]:
    """(m, k) with x = m * 2**k and 3/4 <= m < 3/2.

    Where x is not positive and finite, m + k is log(x): -inf, inf or NaN. m is finite unless that
    is NaN.
    """
    if _fills_avx512_registers(x):
        m = _avx512("getmant", x, mode=_AROUND_ONE)
        return m, _avx512("getexp", x) - _avx512("getexp", m)
    info = np.finfo(x.dtype)

    def unusual() -> tuple[Lanes, Lanes]:
        m, k = _decompose_normal(x * 2.0**info.nmant)
        k = where(x < np.inf, k - info.nmant, x)
        return m, where(x > 0, k, where(x == 0, x.like(-np.inf), np.nan))

    lowest, beyond = (_bits_of(each, x.dtype) for each in (info.tiny, np.inf))
    return patch(_decompose_normal(x), unsigned(x) - lowest >= beyond - lowest, unusual)


def _decompose_normal(x: Lanes) -> tuple[Lanes, Lanes]:
    """Subtracting the bits of 3/4 moves the step in the exponent field from 1 to 3/4."""
    info, start = np.finfo(x.dtype), _bits_of(0.75, x.dtype)
    fraction = (1 << info.nmant) - 1
    if x.dtype.itemsize == 4:
        offset = x.bits - start
        k = (offset >> info.nmant).to(x.dtype)
    else:  # AVX2 can neither shift nor convert a signed 64-bit integer
        offset, shifter = unsigned(x) + (_bits_of(1, x.dtype) - start), shifter_for(x.dtype)
        biased = (offset >> info.nmant) | _bits_of(shifter, x.dtype)
        k = biased.view(x.dtype) - (shifter + info.maxexp - 1)
    return ((offset & fraction) + start).view(x.dtype), k


def shifter_for(dtype: DType, biased_by: int | None = None) -> float:
    """Floats around this one step by 1, so adding it leaves an integer n in the low bits.

    With `biased_by`, they hold the exponent field of 2**(n + biased_by) instead.
    """
    info = np.finfo(dtype)
    return 1.5 * 2.0**info.nmant + (0 if biased_by is None else info.maxexp - 1 + biased_by)


def exponent_field(shifted: Lanes) -> Lanes:
    """The low bits of a sum with a shifter, moved to where a float keeps its exponent."""
    return shifted.bits << np.finfo(shifted.dtype).nmant


def _bits_of(value: float | np.floating, dtype: DType) -> int:
    return int(np.array(value, dtype).view(f"u{dtype.itemsize}"))


def _fills_avx512_registers(x: Lanes) -> bool:
    return target.has_avx512() and x.width * x.dtype.itemsize >= 64


def _avx512(instruction: str, *operands: Lanes, mode: int | None = None) -> Lanes:
    """An unmasked AVX-512 instruction, one register at a time."""
    dtype = operands[0].dtype
    count = 64 // dtype.itemsize
    name = f"llvm.x86.avx512.mask.{instruction}.{'ps' if count == 16 else 'pd'}.512"
    modes = [] if mode is None else [constant(mode, INT32)]
    every_lane = constant(-1, np.dtype(f"i{count // 8}"))
    results: list[Lanes] = []
    for start in range(0, operands[0].width, count):
        parts = [operand[start : start + count] for operand in operands]
        arguments = [*parts, *modes, parts[0], every_lane, constant(_CURRENT_ROUNDING, INT32)]
        value = trace.call(name, parts[0].ir.type, [x.ir for x in arguments], len(results) == 0)
        results.append(Lanes(value, dtype))
    return concatenate(results)
