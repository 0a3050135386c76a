"""Summaries of long windows, whose strands are short *pieces* all the same.

While one piece enters the window and as many rows leave it, all between them stays: the *middle*.
It is some whole pieces, after the tail of another. A first pass summarises each piece and its tail,
a second joins those into middles, and a third slides. So the cache, the lanes and the threads serve
as well as for a short window.
"""

import dataclasses
import functools
from typing import Annotated, NamedTuple

from fastops._core.dtypes import BOOL, FLOAT64
from fastops._core.intmath import ceil_div
from fastops._kernels.window.sliding import Slider
from fastops._kernels.window.summaries import State, Summary
from fastops._kernels.window.tiles import Job
from fastops._plan import grid
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, choose, select, steps, when
from fastops._simd.lang.lanes import Lanes, at_most, constant
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

ROWS = 256  # of a piece
_WHOLE, _TAIL, _MIDDLE = range(3)
_PIECES_IN_BLOCK = 1024  # of the second pass
_JOIN_NANOSECONDS = 3  # for each piece and field


def words_per_strand(summary: Summary) -> int:
    return 3 * len(summary.empty_part)


@dataclasses.dataclass(frozen=True)
class _Parts:
    """A table with a column for each strand, and a row for each field of each of its parts."""

    start: Pointer
    columns: Lanes
    fields: int

    def _places(self, which: int, strand: Lanes | int) -> list[Pointer]:
        rows = range(which * self.fields, (which + 1) * self.fields)
        return [self.start + (self.columns * row + strand) for row in rows]

    def load(self, which: int, strand: Lanes | int, width: int = 1) -> State:
        return tuple(place.load_raw(width) for place in self._places(which, strand))

    def store(self, which: int, strand: Lanes | int, part: State) -> None:
        for place, value in zip(self._places(which, strand), part, strict=True):
            place.store_raw(value)


def _summarise(job: Job, summary: Summary, width: int) -> None:
    slider, parts = (
        Slider(job, summary, width),
        _Parts(job.parts, job.columns, len(summary.empty_part)),
    )
    origins, _ = slider.origins(slider.nothing, 2 * job.window - 1, -1, job.window)
    state = Variable(slider.nothing[: slider.fields])
    time, tail = Variable((job.times.load_raw(width) + ROWS).to(FLOAT64)), job.span % ROWS
    for which, start, stop in (_TAIL, 0, tail), (_WHOLE, tail, ROWS):
        for done in steps(start, stop):
            slider.prefetch(done)
            time.value -= 1
            values = slider.values(2 * ROWS - 1 - done)
            state.value = summary.step(state.value, values, origins, time.value, is_new=False)
        # An empty tail must not keep an origin from before it.
        parts.store(which, 0, select(state.value[0] > 0, state.value + origins, slider.nothing))


def _slide(job: Job, summary: Summary, width: int) -> None:
    middle = _Parts(job.parts, job.columns, len(summary.empty_part)).load(_MIDDLE, 0, width)
    now = job.times.load_raw(width)
    times = (now - job.span).to(FLOAT64), now.to(FLOAT64)
    Slider(job, summary, width).block(
        job.window.like(0), job.outputs, middle, times, constant(True, BOOL)
    )


@functools.cache
def kernel(summary: Summary, width: int, is_first_pass: bool) -> int:
    """A kernel of a `Job` whose window is a piece."""
    body = _summarise if is_first_pass else _slide
    return records.compile_for(Job, lambda job: body(job, summary, width))


class _Plan(NamedTuple):
    pieces: Int  # of a series
    apart: Int  # strands from one of them to the next
    wholes: Int  # in a middle
    runs: Int  # of so many pieces, in all series
    per_block: Int
    columns: Int


class _Arguments(NamedTuple):
    parts: Annotated[Address, FLOAT64]


@grid.task
def _join(
    plan: _Plan, arguments: _Arguments, block: Lanes, worker: Lanes, summary: Summary
) -> None:
    """A middle is a suffix of one run of pieces, and a prefix of the next."""
    parts = _Parts(arguments.parts, plan.columns, len(summary.empty_part))
    nothing = tuple(constant(value, FLOAT64) for value in summary.empty_part)
    runs_each = (plan.pieces + plan.wholes - 1) // plan.wholes

    def join_run(base: Lanes, first: Lanes) -> None:
        def load(which: int, piece: Lanes) -> State:
            strand = base + piece * plan.apart
            return choose(piece >= 0, lambda: parts.load(which, strand), lambda: nothing)

        suffix, prefix = Variable(nothing), Variable(nothing)
        for done in steps(0, plan.wholes):
            oldest = first - 1 - done
            suffix.value = summary.join(load(_WHOLE, oldest), suffix.value)
            with when(oldest + plan.wholes < plan.pieces):
                older = summary.join(load(_TAIL, oldest - 1), suffix.value)
                parts.store(_MIDDLE, base + (oldest + plan.wholes) * plan.apart, older)
        for piece in steps(first, at_most(first + plan.wholes, plan.pieces)):
            strand = base + piece * plan.apart
            parts.store(_MIDDLE, strand, summary.join(parts.load(_MIDDLE, strand), prefix.value))
            prefix.value = summary.join(prefix.value, parts.load(_WHOLE, strand))

    for run in steps(block * plan.per_block, at_most((block + 1) * plan.per_block, plan.runs)):
        inner, rest = run % plan.apart, run // plan.apart
        base = rest // runs_each * plan.pieces * plan.apart + inner
        join_run(base, rest % runs_each * plan.wholes)


def joining(
    summary: Summary, window: int, series: int, pieces: int, apart: int, columns: int
) -> grid.Grid:
    """The second pass, whose argument is the table of parts. The window has two pieces or more."""
    wholes = window // ROWS - 1
    runs, per_block = series * ceil_div(pieces, wholes), ceil_div(_PIECES_IN_BLOCK, wholes)
    plan = _Plan(pieces, apart, wholes, runs, per_block, columns)
    nanoseconds = series * pieces * len(summary.empty_part) * _JOIN_NANOSECONDS
    return grid.Grid(_join(summary).address, ceil_div(runs, per_block), nanoseconds, plan)
