"""Sliding a summary along a tile.

Time is cut into blocks as long as the window, so that each window is a suffix of one block and a
prefix of the next (van Herk; Gil and Werman). Nothing is ever subtracted from a state, so a result
depends on its own window alone, and costs the same for any window.
"""

import functools

import numpy as np

from fastops._core.dtypes import FLOAT64
from fastops._kernels.window.summaries import State, Summary, is_present
from fastops._kernels.window.tiles import Job, Rows
from fastops._simd.lang import records
from fastops._simd.lang.flow import Variable, choose, repeat_while, select, steps, when
from fastops._simd.lang.lanes import Lanes, any_lane, at_most, constant, where
from fastops._simd.lang.memory import Pointer


class Slider:
    """A summary at work on a job's tiles. The scratch has a state for each row of a block."""

    def __init__(self, job: Job, summary: Summary, width: int) -> None:
        self.job, self.summary, self.fields = job, summary, len(summary.empty)
        self.tiles = [Rows(tile, width) for tile in (job.first, job.second)[: summary.inputs]]
        self.nothing = tuple(constant(value, FLOAT64, width) for value in summary.empty_part)
        self._suffixes = Rows(job.scratch, width)
        self._fewest = summary.fewest(job.min_count, job.setting)
        self._wanted = [
            (job.wanted[2 * k], job.wanted[2 * k + 1]) for k in range(summary.inputs + 1)
        ]

    def prefetch(self, row: Lanes) -> None:
        """Have memory work on the coming copies meanwhile."""
        for address, pace in self._wanted:
            Pointer.at(address + row * pace, FLOAT64).prefetch()

    def values(self, row: Lanes) -> State:
        return tuple(tile[row] for tile in self.tiles)

    def origins(self, part: State, start: Lanes, step: int, rows: Lanes) -> tuple[State, Lanes]:
        """The part's origins, or else the first values from `start` on, and how far on they are."""
        if not self.summary.origins:
            return (), self.nothing[0]
        origins = Variable(part[self.fields :])
        distance, at = Variable(where(part[0] > 0, self.nothing[0], np.inf)), Variable(rows.like(0))
        with repeat_while(lambda: (at.value < rows) & any_lane(distance.value == np.inf)):
            values = self.values(start + at.value * step)
            is_first = is_present(values) & (distance.value == np.inf)
            origins.value = select(is_first, values, origins.value)
            distance.value = where(is_first, at.value.to(FLOAT64), distance.value)
            at.value += 1
        return origins.value, distance.value

    def _suffix(self, at: Lanes) -> State:
        return tuple(self._suffixes[at * self.fields + field] for field in range(self.fields))

    def _keep(self, at: Lanes, state: State) -> None:
        for field in range(self.fields):
            self._suffixes[at * self.fields + field] = state[field]

    def block(
        self, start: Lanes, outputs: Lanes, middle: State, times: State, has_past: Lanes
    ) -> None:
        """The block at `start` leaves the window, and the next enters. `times` has that of each.

        `middle` is the part that lies between them. Without a past, the first counts as missing.
        """
        summary, size = self.summary, self.job.window
        origins, distance = self.origins(middle, start + size, 1, outputs)

        def scan_back(origins: State, only_before: Lanes | None) -> None:
            state, time = Variable(middle[: self.fields]), Variable(times[0] + size.to(FLOAT64))
            for done in steps(0, size):
                at = size - 1 - done
                if only_before is None:
                    self._keep(at, state.value)
                else:
                    is_early = at.to(FLOAT64) < only_before
                    with when(any_lane(is_early), likely=False):
                        self._keep(at, select(is_early, state.value, self._suffix(at)))
                time.value -= 1
                values = self.values(start + at)
                state.value = summary.step(state.value, values, origins, time.value, is_new=False)

        def recall() -> None:
            scan_back(origins, None)
            if summary.origins:
                # Windows that end before their origin take the last value of the suffix instead.
                with when(any_lane(distance > 0)):
                    scan_back(self.origins(middle, start + size - 1, -1, size)[0], distance)

        def forget() -> None:
            for at in steps(0, outputs):
                self._keep(at, self.nothing)

        choose(has_past, recall, forget)
        prefix, time = Variable(self.nothing[: self.fields]), Variable(times[1])
        for at in steps(0, outputs):
            self.prefetch(start + at)
            values = self.values(start + size + at)
            prefix.value = summary.step(prefix.value, values, origins, time.value, is_new=True)
            whole = summary.merge(self._suffix(at), prefix.value)
            result = summary.finish(whole, time.value, self.job.setting)
            self.tiles[0][start + at] = where(whole[0] >= self._fewest, result, np.nan)
            time.value += 1


def _slide(job: Job, summary: Summary, width: int) -> None:
    slider, period = Slider(job, summary, width), where(job.period > 0, job.period, job.outputs)
    times = slider.nothing[0], slider.nothing[0] + job.window.to(FLOAT64)
    for first in steps(0, job.outputs, period):
        for start in steps(first, first + period, job.window):
            outputs = at_most(job.window, first + period - start)
            slider.block(start, outputs, slider.nothing, times, (start > first) | (job.period == 0))


@functools.cache
def kernel(summary: Summary, width: int) -> int:
    """A kernel of a `Job`."""
    return records.compile_for(Job, lambda job: _slide(job, summary, width))
