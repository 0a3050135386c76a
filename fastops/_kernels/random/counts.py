"""The Poisson and binomial distributions, in float64.

A small mean inverts the distribution function term by term. A large one takes Hörmann's
transformed rejection, PTRS and BTRS, in which each lane tries until it has a value.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._kernels.random.filling import Sampler
from fastops._kernels.random.philox import Stream
from fastops._kernels.random.samplers import fraction
from fastops._simd.lang.flow import Variable, patch, repeat_while
from fastops._simd.lang.lanes import (
    Lanes,
    any_lane,
    at_most,
    constant,
    floor,
    isfinite,
    isnan,
    sqrt,
    where,
)
from fastops._simd.math.exponential import exp
from fastops._simd.math.logarithm import log, log1p
from fastops._simd.math.polynomial import horner

_LARGE_MEAN = 32.0  # rejection is right from 10, but up to here inversion is quicker
_MOST_TERMS = 128.0  # under a small mean, the chance of more is below 1e-30


class _Hat(NamedTuple):
    """The papers' curve over a distribution: k = floor((2 a / (1/2 - |u|) + b) u + c)."""

    a: Lanes
    b: Lanes
    c: Lanes
    height: Lanes
    squeeze: Lanes  # away from the ends, all below this is under the distribution


def _by_inversion(
    stream: Stream, wanted: Lanes, first: Lanes, ratio: Callable[[Lanes], Lanes]
) -> Lanes:
    """`first` is P(0), and `ratio(k)` is P(k) / P(k - 1)."""
    left = Variable(where(wanted, fraction(stream.words(), 53) - first, -1.0))
    term, count = Variable(where(wanted, first, 0.0)), Variable(first.like(0))
    k = Variable(constant(1, dt.FLOAT64))
    with repeat_while(lambda: any_lane(left.value >= 0) & (k.value < _MOST_TERMS)):
        count.value = where(left.value >= 0, k.value, count.value)
        term.value *= ratio(k.value)
        left.value -= term.value
        k.value += 1
    return count.value


def _by_rejection(
    stream: Stream, wanted: Lanes, hat: _Hat, most: Lanes, log_chance: Callable[[Lanes], Lanes]
) -> Lanes:
    def is_under(k: Lanes, margin: Lanes, v: Lanes) -> Lanes:
        square = margin * margin
        return log(v * hat.height * square / (hat.a + hat.b * square)) <= log_chance(k)

    count = Variable(where(wanted, hat.a.like(-1), 0.0))  # negative until a value is accepted
    attempt = Variable(constant(1, dt.INT64))
    with repeat_while(lambda: any_lane(count.value < 0)):
        u, v = (fraction(words, 53) for words in stream.more(attempt.value))
        margin = 0.5 - abs(u - 0.5)
        k = floor((2 * hat.a / margin + hat.b) * (u - 0.5) + hat.c)
        is_open = (count.value < 0) & (k >= 0) & (k <= most)
        is_sure = (margin >= 0.07) & (v <= hat.squeeze)
        exact = functools.partial(is_under, where(is_open, k, floor(hat.c)), margin, v)
        is_taken = patch(is_sure, is_open & ~is_sure, exact)
        count.value = where(is_open & is_taken, k, count.value)
        attempt.value += 1
    return count.value


def _stirling_error(z: Lanes) -> Lanes:
    """What Stirling's formula misses of lgamma(z).

    It is poor only for counts so rare under a large mean that no chance moves by 1e-14.
    """
    inverse = 1 / z
    return inverse * horner(inverse * inverse, [1 / 12, -1 / 360, 1 / 1260])


def _log_poisson(k: Lanes, mean: Lanes) -> Lanes:
    """log(P(k) sqrt(2 pi mean)). So written, no terms as large as the mean have to cancel."""
    gap = (k - mean) + 1
    return gap - (k + 0.5) * log1p(gap / mean) - _stirling_error(k + 1)


def _poisson(stream: Stream, rate: Lanes) -> Lanes:
    rate = rate.to(dt.FLOAT64)
    is_small, is_large = rate < _LARGE_MEAN, (rate >= _LARGE_MEAN) & isfinite(rate)

    def small() -> Lanes:
        return _by_inversion(stream, is_small, exp(-rate), lambda k: rate * (1 / k))

    def large() -> Lanes:
        mean = where(is_large, rate, _LARGE_MEAN)
        spread = sqrt(mean)
        b = 0.931 + 2.53 * spread
        height = (1.1239 + 1.1328 / (b - 3.4)) * spread * math.sqrt(2 * math.pi)
        hat = _Hat(0.02483 * b - 0.059, b, mean + 0.43, height, 0.9277 - 3.6224 / (b - 2))
        most = mean.like(dt.largest(dt.FLOAT64))
        return _by_rejection(stream, is_large, hat, most, lambda k: _log_poisson(k, mean))

    return patch(patch(rate, is_small, small), is_large, large)


def _binomial(stream: Stream, count: Lanes, prob: Lanes) -> Lanes:
    """It counts the rarer of the two outcomes."""
    trials, prob = floor(count.to(dt.FLOAT64)), prob.to(dt.FLOAT64)
    rarer = at_most(prob, 1 - prob)
    is_open = (trials > 0) & (rarer > 0) & isfinite(trials)
    is_small = is_open & (trials * rarer < _LARGE_MEAN)
    is_large = is_open & (trials * rarer >= _LARGE_MEAN)

    def small() -> Lanes:
        odds, first = rarer / (1 - rarer), exp(trials * log1p(-rarer))
        drawn = _by_inversion(stream, is_small, first, lambda k: (trials - k + 1) * odds * (1 / k))
        return at_most(drawn, trials)

    def large() -> Lanes:
        n, p = where(is_large, trials, 2 * _LARGE_MEAN), where(is_large, rarer, 0.5)
        spread = sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * spread
        a = 0.0248 * b + 0.01 * p - 0.0873
        hat = _Hat(a, b, n * p + 0.5, (2.83 + 5.1 / b) * spread, 0.92 - 4.2 / b)

        def log_weight(k: Lanes) -> Lanes:
            return _log_poisson(k, n * p) + _log_poisson(n - k, n - n * p)

        peak = log_weight(floor((n + 1) * p))
        return _by_rejection(stream, is_large, hat, n, lambda k: log_weight(k) - peak)

    drawn = patch(patch(prob.like(0), is_small, small), is_large, large)
    certain = where((trials <= 0) | (prob <= 0), 0.0, where(isnan(prob), prob, trials))
    return where(is_open, where(prob > 0.5, trials - drawn, drawn), certain)


POISSON = Sampler(_poisson, 8, dt.UINT64)
BINOMIAL = Sampler(_binomial, 12, dt.UINT64)
