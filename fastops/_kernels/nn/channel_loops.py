"""Batch and group normalisation of a dense array, in one trip through memory.

A task measures a set of elements and then scales it, while it is still in the cache. A set is made
of contiguous lines. With channels first, a line is one channel of one sample and the set shares its
moments. With channels last, a line is the channels of a few groups at one position.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastops._core.dtypes import FLOAT64, INT32, DType, compute_dtype
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.folds import basic as folds
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, steps
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.kernel import compile_kernel
from fastops._simd.lang.lanes import (
    Lanes,
    at_least,
    at_most,
    constant,
    isfinite,
    lane_numbers,
    sqrt,
    where,
)
from fastops._simd.lang.memory import Pointer

# A call's arguments: these arrays, then eps.
INPUT, OUTPUT, WEIGHT, BIAS, MEAN, SPREAD = range(_EPS := 6)
BLOCK = 16384  # elements
RUN = 1024  # elements that are summed before they join the total
SPANS = (16, 128, 1024)  # with channels last, a line's least, preferred and greatest length
_ROWS = 16  # lines that are summed in registers
_MOST_BLOCKS = 1024
_AHEAD = 1024  # bytes to prefetch


class Recipe(NamedTuple):
    """What is compiled. MEAN and SPREAD are read, or if `measures`, written where they exist."""

    stored: tuple[DType | None, ...]  # for each array
    measures: bool
    channels_last: bool = False
    inverts: bool = False  # whether SPREAD takes 1 / sqrt(variance + eps) rather than the variance


class Sets(NamedTuple):
    """Where the elements are. Steps count elements, or channels."""

    number: Any
    step: Any
    lines: Any
    line_step: Any
    length: Any  # of a line
    channels: Any
    channels_per_set: Any
    channels_per_line: Any
    group: Any = 0  # with channels last, the channels in one


class _Moments(NamedTuple):
    origin: Lanes  # a point near the mean
    offset: Lanes  # the mean's distance from it
    variance: Lanes


def _moments(origin: Lanes, total: Lanes, squares: Lanes, count: Lanes) -> _Moments:
    """From the sums of the distances to `origin` and of their squares."""
    share = 1 / count.to(FLOAT64)
    offset = total * share
    return _Moments(origin, offset, at_least(fma(-offset, offset, squares * share), 0))


def _with_gap(sums: tuple[Lanes, Lanes], gap: Lanes) -> tuple[Lanes, Lanes]:
    return sums[0] + gap, fma(gap, gap, sums[1])


class _Task:
    def __init__(self, recipe: Recipe, work: Lanes) -> None:
        plan: Any
        arguments: Any
        plan, arguments = grid.traced_plan_and_arguments(work)
        words = (plan[k] for k in range(len(Sets._fields) + 1 + _EPS))
        self.recipe, self.sets = recipe, Sets(*(next(words) for _ in Sets._fields))
        self.per_block, *self.strides = words
        self.arrays: Any = [x and Pointer.at(arguments[k], x) for k, x in enumerate(recipe.stored)]
        self.eps: Any = Pointer(arguments.ir, FLOAT64)[_EPS]
        self.dtype = compute_dtype(self.arrays[OUTPUT].dtype)
        self.width = target.register_bytes() // self.dtype.itemsize
        self.adjacent = self.sets.line_step == self.sets.length
        lines_ahead = 4 * self.sets.line_step * self.arrays[INPUT].dtype.itemsize
        self.ahead = where(self.adjacent | (self.sets.length >= RUN), _AHEAD, lines_ahead)

    def of_channel(self, array: int, channel: Lanes, absent: float = 0) -> Lanes:
        if self.arrays[array] is None:
            return constant(absent, FLOAT64)
        return self.arrays[array].plus_bytes(channel * self.strides[array]).load().to(FLOAT64)

    def scaling(self, moments: _Moments, number: Lanes) -> Callable[[Lanes], tuple[Lanes, ...]]:
        """Saves the moments. Gives each channel's terms for (x - centre) * scale + shift."""
        origin, offset, variance = moments
        inverse = 1 / sqrt(variance + self.eps)
        if self.recipe.measures and self.arrays[MEAN]:
            self.arrays[MEAN][number] = origin + offset
            self.arrays[SPREAD][number] = inverse if self.recipe.inverts else variance
        centre = (origin + offset).to(self.dtype)
        lost = (centre.to(FLOAT64) - origin) - offset

        def terms(channel: Lanes) -> tuple[Lanes, ...]:
            scale = self.of_channel(WEIGHT, channel, 1) * inverse
            shift = self.of_channel(BIAS, channel, -0.0)
            shift = fma(lost, scale, shift) if self.recipe.measures else shift
            return centre, scale.to(self.dtype), shift.to(self.dtype)

        return terms

    def scale_line(self, first: Lanes, reach: Lanes, terms: Callable[[Lanes], Any]) -> None:
        """A short line's vector may spill over `reach` elements, which later lines put right."""
        sets, width = self.sets, self.width
        source, result = self.arrays[INPUT] + first, self.arrays[OUTPUT] + first

        def scale(index: Lanes, x: Lanes) -> Lanes:
            for pointer in (source, result):
                (pointer + index).plus_bytes(self.ahead).prefetch(width)
            centre, factor, shift = terms(index)
            return fma(x - centre, factor, shift)

        last = at_least(sets.length - width, 0)  # overlaps the vector before it
        for index in steps(0, last, width):
            result[index] = scale(index, (source + index).load(width))
        left = reach - last
        (result + last).store_some(left, scale(last, (source + last).load_some(left, width)))


class _ChannelsFirst(_Task):
    def moments_about(self, origin: Lanes, first: Lanes) -> _Moments:
        sets, width = self.sets, self.width
        count = sets.lines * sets.length
        lines, length = (
            where(self.adjacent, 1, sets.lines),
            where(self.adjacent, count, sets.length),
        )
        zero, lane = constant(0, FLOAT64, width), lane_numbers(INT32, width)
        totals, last = Variable((zero, zero)), at_least(length - width, 0)
        for line in steps(0, lines):
            start = self.arrays[INPUT] + (first + line * sets.line_step)
            for run in steps(0, last, RUN):
                sums = Variable((zero, zero))
                for index in steps(run, at_most(run + RUN, last), width):
                    (start + index).plus_bytes(self.ahead).prefetch(width)
                    gap = (start + index).load(width).to(FLOAT64) - origin
                    sums.value = _with_gap(sums.value, gap)
                totals.value = tuple(a + b for a, b in zip(totals.value, sums.value, strict=True))
            (start + last).plus_bytes(self.ahead).prefetch(width)
            gap = (start + last).load_some(length, width).to(FLOAT64) - origin
            seen, left = (-last & (width - 1)).to(INT32), (length - last).to(INT32)
            totals.value = _with_gap(totals.value, where((lane >= seen) & (lane < left), gap, 0))
        total, squares = (folds.Sum(FLOAT64).collapse((x,))[0] for x in totals.value)
        return _moments(origin, total, squares, count)

    def measure(self, first: Lanes) -> _Moments:
        """Sums in float64 about the first element have digits to spare for float32.

        float64 data takes a second round, about the mean from the first.
        """
        zero = constant(0, FLOAT64)
        state = Variable(_Moments(zero, self.arrays[INPUT][first].to(FLOAT64), zero))
        for _ in steps(0, 1 + (self.dtype == FLOAT64)):
            guess = state.value.origin + state.value.offset
            state.value = self.moments_about(where(isfinite(guess), guess, 0), first)
        return state.value

    def normalise(self, number: Lanes) -> None:
        sets = self.sets
        first, channel = number * sets.step, number * sets.channels_per_set % sets.channels
        if self.recipe.measures:
            moments = self.measure(first)
        else:
            mean = self.of_channel(MEAN, channel)
            moments = _Moments(mean, mean.like(0), self.of_channel(SPREAD, channel))
        terms_of = self.scaling(moments, number)
        for line in steps(0, sets.lines):
            terms = terms_of(channel + line * sets.channels_per_line)
            reach = where(self.adjacent, sets.lines - line, 1) * sets.length
            self.scale_line(first + line * sets.line_step, reach, lambda _: terms)  # noqa: B023


class _ChannelsLast(_Task):
    """Each channel is summed about its group's first element, and the sums are then pooled."""

    def sum_channels(self, start: Any, origins: Any, sums: Sequence[Any]) -> None:
        sets, width = self.sets, self.width
        for top in steps(0, sets.lines, _ROWS):
            for index in steps(0, sets.length, width):
                origin = (origins + index).load(width)
                state = Variable(tuple(where(top > 0, (x + index).load(width), 0) for x in sums))
                for line in steps(top, at_most(top + _ROWS, sets.lines)):
                    at = start + (line * sets.line_step + index)
                    (at + _ROWS * sets.line_step).prefetch(width)
                    gap = at.load_some(sets.length - index, width).to(FLOAT64) - origin
                    state.value = _with_gap(state.value, gap)
                for table, value in zip(sums, state.value, strict=True):
                    table[index] = value

    def normalise(self, number: Lanes) -> None:
        sets, passed = self.sets, number * self.sets.length
        channel = passed % sets.channels
        first = (passed - channel) * sets.lines + channel
        start = self.arrays[INPUT] + first
        origins: Any
        origins, *sums = (Pointer.on_stack(FLOAT64, SPANS[2]) for _ in range(3))
        tables = [Pointer.on_stack(self.dtype, SPANS[2]) for _ in range(3)]
        for group in steps(0, sets.length, sets.group):
            origin = where(isfinite(start[group]), start[group], 0)
            for index in steps(group, group + sets.group):
                origins[index] = origin
        self.sum_channels(start, origins, sums)
        for group in steps(0, sets.length, sets.group):
            pooled = Variable((constant(0, FLOAT64),) * 2)
            for index in steps(group, group + sets.group):
                pooled.value = tuple(x + y[index] for x, y in zip(pooled.value, sums, strict=True))
            total, squares = pooled.value
            moments = _moments(origins[group], total, squares, sets.group * sets.lines)
            terms_of = self.scaling(moments, (passed + group) // sets.group)
            for index in steps(group, group + sets.group):
                for table, term in zip(tables, terms_of(channel + index), strict=True):
                    table[index] = term
        for line in steps(0, sets.lines):
            self.scale_line(
                first + line * sets.line_step,
                sets.length,
                lambda index: [(table + index).load(self.width) for table in tables],
            )


@functools.cache
def _task_address(recipe: Recipe) -> int:
    def run_block(work: Lanes, block: Lanes, worker: Lanes) -> None:
        task = (_ChannelsLast if recipe.channels_last else _ChannelsFirst)(recipe, work)
        first = block * task.per_block
        for number in steps(first, at_most(first + task.per_block, task.sets.number)):
            task.normalise(number)

    return compile_kernel(run_block).address


def groups_of(shape: tuple[int, ...], groups: int) -> Sets:
    """Each sample's groups of channels."""
    length, size = math.prod(shape[2:]), shape[1] // groups
    return Sets(shape[0] * groups, size * length, size, length, length, shape[1], size, 1)


def channels_of(shape: tuple[int, ...]) -> Sets:
    """Each channel, over all samples."""
    length = math.prod(shape[2:])
    return Sets(shape[1], length, shape[0], shape[1] * length, length, shape[1], 1, 0)


def spans_of(shape: tuple[int, ...], groups: int) -> Sets | None:
    """With channels last: each sample's runs of whole groups, if some length of them suits."""
    channels, size, (least, preferred, most) = shape[1], shape[1] // groups, SPANS
    spans = [n for n in range(size, most + 1, size) if n >= least and channels % n == 0]
    if not spans:
        return None
    span = min(spans, key=lambda n: (n % least > 0, n < preferred, abs(n - preferred)))
    number, positions = shape[0] * channels // span, math.prod(shape[2:])
    return Sets(number, 0, positions, channels, span, channels, span, 0, size)


def make_grid(recipe: Recipe, sets: Sets, strides: list[int]) -> grid.Grid:
    """`strides` are the arrays' bytes from one channel to the next."""
    size = sets.lines * sets.length
    per_block = max(BLOCK // size, ceil_div(sets.number, _MOST_BLOCKS))
    nanoseconds = sets.number * (10 + 2 * sets.lines + 0.15 * (1 + recipe.measures) * size)
    words = [*sets, per_block, *strides]
    return grid.Grid(_task_address(recipe), ceil_div(sets.number, per_block), nanoseconds, words)
