"""Forward transforms of a few points that are held in registers."""

import cmath
import math

from fastops._simd.complex import Complex
from fastops._simd.lanes import Lanes, Operand, intrinsic


def _add_product(a: Lanes, b: Operand, total: Lanes) -> Lanes:
    """Fused where the CPU can. Elsewhere a true `fma` would be a call to libm."""
    return intrinsic("fmuladd", a, b, total)


def rotated(z: Complex, by: Complex | complex) -> Complex:
    return Complex(
        _add_product(z.real, by.real, -(z.imag * by.imag)),
        _add_product(z.real, by.imag, z.imag * by.real),
    )


def plus_and_minus_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a + ib and a - ib."""
    return Complex(a.real - b.imag, a.imag + b.real), Complex(a.real + b.imag, a.imag - b.real)


def butterfly(points: list[Complex]) -> list[Complex]:
    """The transform of an odd number of points, or of a power of two."""
    count = len(points)
    if count % 2:
        return _odd_butterfly(points)
    evens, odds = butterfly(points[::2]), butterfly(points[1::2])
    pairs = []
    for k, (even, odd) in enumerate(zip(evens, odds, strict=True)):
        if 4 * k == count:
            pairs.append(plus_and_minus_i(even, odd)[::-1])
        else:
            turned = rotated(odd, cmath.exp(-2j * math.pi * k / count)) if k else odd
            pairs.append((even + turned, even - turned))
    return [pair[half] for half in (0, 1) for pair in pairs]


def _odd_butterfly(points: list[Complex]) -> list[Complex]:
    """Points j and -j share a cosine and, but for its sign, a sine. So do bins k and -k."""
    count, first = len(points), points[0]
    half = range(1, count // 2 + 1)
    sums = {j: points[j] + points[-j] for j in half}
    gaps = {j: points[j] - points[-j] for j in half}
    bins = [sum(sums.values(), first)] * count
    for k in half:
        even, odd = first, None
        for j in half:
            angle = 2 * math.pi * math.remainder(j * k, count) / count
            even = _add_multiple(sums[j], math.cos(angle), even)
            odd = _add_multiple(gaps[j], math.sin(angle), odd)
        assert odd is not None
        bins[-k], bins[k] = plus_and_minus_i(even, odd)
    return bins


def _add_multiple(z: Complex, factor: float, total: Complex | None) -> Complex:
    if total is None:
        return z * factor
    return Complex(*(_add_product(a, factor, b) for a, b in zip(z, total, strict=True)))
