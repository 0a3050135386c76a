"""The distributions that take one word for each element."""

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.random.filling import Sampler
from fastops._kernels.random.philox import LOW_HALF, Stream
from fastops._simd.lang.flow import Variable, repeat_while
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, constant, opaque, where
from fastops._simd.math.logarithm import log, log1p
from fastops._simd.math.quantile import ndtri


def digits_of(dtype: DType) -> int:
    """The bits in a float's significand."""
    return 8 if dt.is_bfloat16(dtype) else np.finfo(dtype).nmant + 1


def fraction(words: Lanes, digits: int) -> Lanes:
    """The top `digits` bits as a float in [0, 1), as wide as the words."""
    top = words >> 8 * words.dtype.itemsize - digits
    if words.dtype == dt.UINT32:
        return top.bits.to(dt.FLOAT32) * 2.0**-digits
    # AVX2 converts unsigned 64-bit integers in vectors, but signed ones a lane at a time.
    return opaque(top).to(dt.FLOAT64) * 2.0**-digits


def _positive_fraction(words: Lanes) -> Lanes:
    """In (0, 1], from all bits but the lowest. Small values keep more of them, for a long tail."""
    digits = 8 * words.dtype.itemsize - 1
    return fraction(words, digits) + 2.0 ** -(digits + 1)


def _uniform(stream: Stream) -> Lanes:
    """No more digits than the result holds, or it could round up to 1."""
    return fraction(stream.words(), digits_of(stream.dtype))


def _normal(stream: Stream, mean: Lanes, std: Lanes) -> Lanes:
    words = stream.words()
    lower = ndtri(_positive_fraction(words) * 0.5)
    either = where((words & 1) == 0, lower, -lower)
    return fma(either, std.to(lower.dtype), mean.to(lower.dtype))


def _gumbel(stream: Stream) -> Lanes:
    chance = _positive_fraction(stream.words())
    return -log(-log1p(-at_most(chance, 1 - 2.0 ** -digits_of(chance.dtype))))


def _coin(stream: Stream, chance: Lanes) -> Lanes:
    threshold = (chance * 2.0**31 + 0.5).to(dt.INT64).to(dt.UINT32)
    return (stream.words() >> 1) < threshold


def _high_product(a: Lanes, b: Lanes) -> Lanes:
    """The top half of the double-width product."""
    if a.dtype == dt.UINT32:
        return a.to(dt.UINT64) * b.to(dt.UINT64) >> 32
    a_high, a_low, b_high, b_low = a >> 32, a & LOW_HALF, b >> 32, b & LOW_HALF
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & LOW_HALF) >> 32)


def _integer(stream: Stream, low: Lanes, span: Lanes, surplus: Lanes) -> Lanes:
    """Lemire's method. Drawing again for `surplus` = 2**bits % span words leaves no bias."""
    span, surplus = span.to(stream.word), surplus.to(stream.word)
    words, attempt = Variable(stream.words()), Variable(constant(1, dt.INT64))
    with repeat_while(lambda: any_lane(words.value * span < surplus), trips=0):
        fresh = stream.more(attempt.value)[0].to(stream.word)
        words.value = where(words.value * span < surplus, fresh, words.value)
        attempt.value += 1
    return (_high_product(words.value, span) + low).bits


def _place(stream: Stream) -> Lanes:
    return _high_product(stream.words(), stream.positions() + 1).bits


UNIFORM = Sampler(_uniform, 0.25)
NORMAL = Sampler(_normal, 0.7)
GUMBEL = Sampler(_gumbel, 0.7)
COIN = Sampler(_coin, 0.25, dt.UINT32)
NARROW_INTEGER = Sampler(_integer, 0.4, dt.UINT32)
WIDE_INTEGER = Sampler(_integer, 0.8, dt.UINT64)
PLACE = Sampler(_place, 0.7, dt.UINT64)  # an integer from 0 to the element's own position
