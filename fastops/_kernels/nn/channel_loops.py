"""Batch and group normalisation of a dense array, in one trip through memory.

A task measures a set of elements and then scales it, while it is still in the cache. A set is made
of contiguous lines. With channels first, a line is one channel of one sample and the set shares its
moments. With channels last, a line is the channels of a few groups at one position.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastops._core.dtypes import FLOAT64, INT32, DType, compute_dtype
from fastops._core.intmath import ceil_div
from fastops._plan import grid
from fastops._simd.folds import basic as folds
from fastops._simd.folds.norms import rescaling
from fastops._simd.lang import target
from fastops._simd.lang.flow import Variable, choose, steps
from fastops._simd.lang.fused_multiply import fma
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
from fastops._simd.lang.records import Address, Float, Int

BLOCK = 16384  # elements
RUN = 1024  # elements that are summed before they join the total
SPANS = (16, 128, 1024)  # with channels last, a line's least, preferred and greatest length
_ROWS = 16  # lines that are summed in registers
_MOST_BLOCKS = 1024
_AHEAD = 1024  # bytes to prefetch


class Arrays(NamedTuple):
    """`mean` and `spread` are read, or if the kernel `measures`, written where they are given."""

    input: Address
    output: Address
    weight: Address
    bias: Address
    mean: Address = None
    spread: Address = None


class _Recipe(NamedTuple):
    """What is compiled."""

    stored: tuple[DType | None, ...]  # for each of the `Arrays`
    measures: bool
    inverts: bool  # whether `spread` takes 1 / sqrt(variance + eps) rather than the variance


class Sets(NamedTuple):
    """Where the elements are. Steps count elements, or channels."""

    number: Int
    step: Int
    lines: Int
    line_step: Int
    length: Int  # of a line
    channels: Int
    channels_per_set: Int
    channels_per_line: Int
    group: Int = 0  # with channels last, the channels in one


class _Plan(NamedTuple):
    sets: Sets
    per_block: Int
    weight_step: Int  # in bytes, from one channel to the next
    bias_step: Int
    mean_step: Int
    spread_step: Int


class _Arguments(NamedTuple):
    arrays: Arrays
    eps: Float


class _Moments(NamedTuple):
    origin: Lanes  # a point near the mean
    offset: Lanes  # the mean's distance from it
    variance: Lanes  # of the elements times `unit`
    unit: Lanes


def _moments(origin: Lanes, total: Lanes, squares: Lanes, count: Lanes, unit: Lanes) -> _Moments:
    """From the sums of `unit` times the distances to `origin`, and of their squares."""
    share = 1 / count.to(FLOAT64)
    offset = total * share
    return _Moments(origin, offset / unit, at_least(fma(-offset, offset, squares * share), 0), unit)


def _with_gap(sums: tuple[Lanes, Lanes], gap: Lanes) -> tuple[Lanes, Lanes]:
    return sums[0] + gap, fma(gap, gap, sums[1])


def _of_channel(array: Any, step: Lanes, channel: Lanes, absent: float = 0) -> Lanes:
    if array is None:
        return constant(absent, FLOAT64)
    return array.plus_bytes(channel * step).load().to(FLOAT64)


class _Task:
    def __init__(self, recipe: _Recipe, plan: _Plan, arguments: _Arguments) -> None:
        self.recipe, self.plan, self.sets, self.eps = recipe, plan, plan.sets, arguments.eps
        given = zip(arguments.arrays, recipe.stored, strict=True)
        self.arrays = Arrays._make(dtype and Pointer.at(address, dtype) for address, dtype in given)
        self.dtype = compute_dtype(self.arrays.output.dtype)
        self.width = target.register_bytes() // self.dtype.itemsize
        self.adjacent = self.sets.line_step == self.sets.length
        lines_ahead = 4 * self.sets.line_step * self.arrays.input.dtype.itemsize
        self.ahead = where(self.adjacent | (self.sets.length >= RUN), _AHEAD, lines_ahead)

    def scaling(self, moments: _Moments, number: Lanes) -> Callable[[Lanes], tuple[Lanes, ...]]:
        """Saves the moments. Gives each channel's terms for (x - centre) * scale + shift."""
        origin, offset, variance, unit = moments
        inverse = unit / sqrt(variance + self.eps * unit * unit)
        if self.recipe.measures and self.arrays.mean:
            self.arrays.mean[number] = origin + offset
            self.arrays.spread[number] = inverse if self.recipe.inverts else variance / unit / unit
        centre = (origin + offset).to(self.dtype)
        lost = (centre.to(FLOAT64) - origin) - offset

        def terms(channel: Lanes) -> tuple[Lanes, ...]:
            scale = _of_channel(self.arrays.weight, self.plan.weight_step, channel, 1) * inverse
            shift = _of_channel(self.arrays.bias, self.plan.bias_step, channel, -0.0)
            shift = fma(lost, scale, shift) if self.recipe.measures else shift
            return centre, scale.to(self.dtype), shift.to(self.dtype)

        return terms

    def scale_line(self, first: Lanes, reach: Lanes, terms: Callable[[Lanes], Any]) -> None:
        """A short line's vector may spill over `reach` elements, which later lines put right."""
        sets, width = self.sets, self.width
        source, result = self.arrays.input + first, self.arrays.output + first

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
    def moments_about(self, origin: Lanes, first: Lanes, unit: Lanes) -> _Moments:
        sets, width = self.sets, self.width
        count = sets.lines * sets.length
        lines, length = (
            where(self.adjacent, 1, sets.lines),
            where(self.adjacent, count, sets.length),
        )
        zero, lane = constant(0, FLOAT64, width), lane_numbers(INT32, width)
        totals, last = Variable((zero, zero)), at_least(length - width, 0)
        for line in steps(0, lines):
            start = self.arrays.input + (first + line * sets.line_step)
            for run in steps(0, last, RUN):
                sums = Variable((zero, zero))
                for index in steps(run, at_most(run + RUN, last), width):
                    (start + index).plus_bytes(self.ahead).prefetch(width)
                    gap = ((start + index).load(width).to(FLOAT64) - origin) * unit
                    sums.value = _with_gap(sums.value, gap)
                totals.value = tuple(a + b for a, b in zip(totals.value, sums.value, strict=True))
            (start + last).plus_bytes(self.ahead).prefetch(width)
            gap = ((start + last).load_some(length, width).to(FLOAT64) - origin) * unit
            seen, left = (-last & (width - 1)).to(INT32), (length - last).to(INT32)
            totals.value = _with_gap(totals.value, where((lane >= seen) & (lane < left), gap, 0))
        total, squares = (folds.Sum(FLOAT64).collapse((x,))[0] for x in totals.value)
        return _moments(origin, total, squares, count, unit)

    def measure(self, first: Lanes) -> _Moments:
        """Sums in float64 about the first element have digits to spare for float32.

        float64 data takes a second round, about the mean from the first, and a third if the
        squares are out of range.
        """

        def about(guess: Lanes, unit: Lanes) -> _Moments:
            return self.moments_about(where(isfinite(guess), guess, 0), first, unit)

        one = constant(1, FLOAT64)
        rough = about(self.arrays.input[first].to(FLOAT64), one)
        if self.dtype != FLOAT64:
            return rough
        mean = rough.origin + rough.offset
        usual = about(mean, one)
        unit = rescaling(usual.variance + abs(self.eps))
        return choose(unit == 1, lambda: usual, lambda: about(mean, unit), likely=True)

    def normalise(self, number: Lanes) -> None:
        sets = self.sets
        first, channel = number * sets.step, number * sets.channels_per_set % sets.channels
        if self.recipe.measures:
            moments = self.measure(first)
        else:
            mean = _of_channel(self.arrays.mean, self.plan.mean_step, channel)
            variance = _of_channel(self.arrays.spread, self.plan.spread_step, channel)
            moments = _Moments(mean, mean.like(0), variance, mean.like(1))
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
        start = self.arrays.input + first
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
            count = sets.group * sets.lines
            moments = _moments(origins[group], total, squares, count, total.like(1))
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


@grid.task
def _run_block(
    plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, kind: Any, recipe: _Recipe
) -> None:
    task, first = kind(recipe, plan, arguments), block * plan.per_block
    for number in steps(first, at_most(first + plan.per_block, plan.sets.number)):
        task.normalise(number)


def groups_of(shape: tuple[int, ...], groups: int) -> Sets:
    """Each sample's groups of channels."""
    length, size = math.prod(shape[2:]), shape[1] // groups
    return Sets(
        number=shape[0] * groups,
        step=size * length,
        lines=size,
        line_step=length,
        length=length,
        channels=shape[1],
        channels_per_set=size,
        channels_per_line=1,
    )


def channels_of(shape: tuple[int, ...]) -> Sets:
    """Each channel, over all samples."""
    length = math.prod(shape[2:])
    return Sets(
        number=shape[1],
        step=length,
        lines=shape[0],
        line_step=shape[1] * length,
        length=length,
        channels=shape[1],
        channels_per_set=1,
        channels_per_line=0,
    )


def spans_of(shape: tuple[int, ...], groups: int) -> Sets | None:
    """With channels last: each sample's runs of whole groups, if some length of them suits."""
    channels, size, (least, preferred, most) = shape[1], shape[1] // groups, SPANS
    spans = [n for n in range(size, most + 1, size) if n >= least and channels % n == 0]
    if not spans:
        return None
    span = min(spans, key=lambda n: (n % least > 0, n < preferred, abs(n - preferred)))
    return Sets(
        number=shape[0] * channels // span,
        step=0,
        lines=math.prod(shape[2:]),
        line_step=channels,
        length=span,
        channels=channels,
        channels_per_set=span,
        channels_per_line=0,
        group=size,
    )


def launch(sets: Sets, arrays: Arrays, eps: float, measures: bool, inverts: bool = False) -> None:
    """In a step. The output lies like the input."""
    recipe = _Recipe(tuple(None if x is None else x.dtype for x in arrays), measures, inverts)
    task = _run_block(_ChannelsLast if sets.group else _ChannelsFirst, recipe)
    size = sets.lines * sets.length
    strides = Arrays._make(0 if x is None else x.strides[0] for x in arrays)
    plan = _Plan(
        sets=sets,
        per_block=max(BLOCK // size, ceil_div(sets.number, _MOST_BLOCKS)),
        weight_step=strides.weight,
        bias_step=strides.bias,
        mean_step=strides.mean,
        spread_step=strides.spread,
    )
    nanoseconds = sets.number * (10 + 2 * sets.lines + 0.15 * (1 + measures) * size)
    blocks = grid.Grid(task.address, ceil_div(sets.number, plan.per_block), nanoseconds, plan)
    blocks.launch(_Arguments(arrays=arrays, eps=eps))
