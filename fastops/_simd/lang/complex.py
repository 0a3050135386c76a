"""Complex numbers as a pair of real vectors, with their arithmetic."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from fastops._core.dtypes import DType, complex_dtype
from fastops._simd.lang.lanes import Lanes, Operand

# What a formula that serves real and complex dtypes alike takes and returns: Lanes or Complex.
Number: TypeAlias = Any


class Complex:
    """A real operand acts on the parts as they are, so it keeps infinities and signed zeros."""

    def __init__(self, real: Lanes, imag: Lanes) -> None:
        self.real, self.imag = real, imag

    def __iter__(self) -> Iterator[Lanes]:
        return iter((self.real, self.imag))

    @property
    def dtype(self) -> DType:
        return complex_dtype(self.real.dtype)

    @property
    def width(self) -> int:
        return self.real.width

    def like(self, value: complex) -> Complex:
        return Complex(self.real.like(value.real), self.real.like(value.imag))

    def spread(self, width: int) -> Complex:
        return Complex(self.real.spread(width), self.imag.spread(width))

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __add__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.real + other.real, self.imag + other.imag)
        return Complex(self.real + other, self.imag)

    def __sub__(self, other: Complex | Operand) -> Complex:
        if isinstance(other, Complex):
            return Complex(self.real - other.real, self.imag - other.imag)
        return Complex(self.real - other, self.imag)

    def __rsub__(self, other: Operand) -> Complex:
        return Complex(other - self.real, -self.imag)

    def __mul__(self, other: Complex | Operand) -> Complex:
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imag * other)
        (a, b), (c, d) = self, other
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Operand) -> Complex:
        """For a complex divisor, see `division.divide`."""
        return Complex(self.real / other, self.imag / other)

    def __eq__(self, other: Complex | complex) -> Lanes:  # type: ignore[override]
        return (self.real == other.real) & (self.imag == other.imag)

    def __ne__(self, other: Complex | complex) -> Lanes:  # type: ignore[override]
        return ~(self == other)

    __radd__ = __add__
    __rmul__ = __mul__
