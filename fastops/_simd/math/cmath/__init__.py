"""Elementary functions of complex numbers.

Errors are a few ULP of the result's modulus over the whole plane. Branch cuts follow the sign of
zero, and infinities and NaN follow Annex G of the C standard.
"""

# ruff: noqa: F401 - this module only gathers names
from fastops._simd.math.cmath.exponentials import exp, exp2, expm1, sigmoid, silu
from fastops._simd.math.cmath.hyperbolic import cos, cosh, sin, sinh, tan, tanh
from fastops._simd.math.cmath.inverse import acos, acosh, asin, asinh, atan, atanh
from fastops._simd.math.cmath.logarithms import log, log1p, log2, log10, logaddexp
from fastops._simd.math.cmath.powers import pow, rsqrt, sqrt
