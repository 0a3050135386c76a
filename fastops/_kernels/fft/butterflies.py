"""Forward transforms of a few points that are held in registers."""

import math

from fastops._simd.lang.complex import Complex
from fastops._simd.lang.lanes import Lanes, Operand, intrinsic


def _add_product(a: Lanes, b: Operand, total: Lanes) -> Lanes:
    """Fused where the CPU can. Elsewhere a true `fma` would be a call to libm."""
    return intrinsic("fmuladd", a, b, total)


def rotated(z: Complex, by: Complex) -> Complex:
    return Complex(
        _add_product(z.real, by.real, -(z.imag * by.imag)),
        _add_product(z.real, by.imag, z.imag * by.real),
    )


def plus_and_minus_i(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    """a + ib and a - ib."""
    return Complex(a.real - b.imag, a.imag + b.real), Complex(a.real + b.imag, a.imag - b.real)


def untangled(a: Complex, b: Complex, twiddle: Complex) -> tuple[Complex, Complex]:
    """Bins k and -k of a real signal, from those of the transform of its pairs of samples.

    With b conjugated, the even samples give (a + b) / 2 and the odd ones -i (a - b) / 2, turned.
    The twiddle includes that half.
    """
    b = b.conjugate()
    plus, minus = plus_and_minus_i((a + b) * 0.5, rotated(a - b, twiddle))
    return minus, plus.conjugate()


def tangled(a: Complex, b: Complex, twiddle: Complex) -> tuple[Complex, Complex]:
    """Twice the inverse of `untangled`."""
    b = b.conjugate()
    plus, minus = plus_and_minus_i(a + b, rotated(a - b, twiddle))
    return plus, minus.conjugate()


def butterfly(points: list[Complex]) -> list[Complex]:
    """The transform of an odd number of points, or of 2, 4 or 8."""
    count = len(points)
    if count % 2:
        return _odd_butterfly(points)
    evens, odds = butterfly(points[::2]), butterfly(points[1::2])
    pairs: list[tuple[Complex, ...]] = []
    for k, (even, odd) in enumerate(zip(evens, odds, strict=True)):
        if 4 * k == count:
            pairs.append(plus_and_minus_i(even, odd)[::-1])
        elif k:  # an odd eighth of a turn, whose cosine and sine are of one size
            turned = Complex(odd.real + odd.imag, odd.imag - odd.real)
            turned = turned if 8 * k == count else Complex(turned.imag, -turned.real)
            factors = math.sqrt(0.5), -math.sqrt(0.5)
            pairs.append(tuple(add_multiple(turned, factor, even) for factor in factors))
        else:
            pairs.append((even + odd, even - odd))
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
            even = add_multiple(sums[j], math.cos(angle), even)
            odd = add_multiple(gaps[j], math.sin(angle), odd)
        assert odd is not None
        bins[-k], bins[k] = plus_and_minus_i(even, odd)
    return bins


def add_multiple(z: Complex, factor: Operand, total: Complex | None) -> Complex:
    if total is None:
        return z * factor
    return Complex(*(_add_product(a, factor, b) for a, b in zip(z, total, strict=True)))
