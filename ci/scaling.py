"""Project each op's best speed-up on 16 and 64 threads from its plans. Nothing is timed.

    python ci/scaling.py [OP ...] [--dtype float32] [--elements 16777216] [--all]

Lists each op's worst sample call if that is under half of ideal, or with `--all` every call. Then
it names the ops that it cannot project. docs/cores.md has the method.
"""

import argparse
import contextlib
import functools
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from fastops import _samples
from fastops._core.intmath import ceil_div
from fastops._core.registry import OPS, OpKind
from fastops._core.trees import leaves
from fastops._dispatch import call_cache
from fastops._ops.samples import Call, Data, call
from fastops._plan import refs, steps
from fastops._plan.grid import Grid
from fastops._plan.plan import Plan
from fastops._runtime import threads

THREADS = 16, 64
SMALL = 1 << 14  # elements. A host call on fewer is a check of arguments, and counts as free
LEAST_WORK = THREADS[-1] * threads.WORK_PER_WORKER  # nanoseconds, to want every thread
Work = Grid | steps.Host


class Projection(NamedTuple):
    speed_up: float
    threads: int
    limit: str  # the launch that takes longest

    @property
    def share(self) -> float:
        return self.speed_up / self.threads


class OnHost(Exception):
    """The call runs Python on its data."""


class TooSmall(Exception):
    """The call's launches, if it has any, are too short to want every thread."""


class SharedData(Data):
    """Arrays that are views of one buffer, since drawing them takes longer than planning."""

    @functools.cached_property
    def _values(self) -> np.ndarray:
        return super().__call__(self.size)

    def __call__(self, *shape: int) -> np.ndarray:
        size = math.prod(shape)
        values = self._values[:size] if size <= self.size else np.resize(self._values, size)
        return values.reshape(shape)

    def matrices(self, side: int = 0) -> np.ndarray:
        side = side or min(self.n, 128)
        return np.tile(np.eye(side, dtype=self.dtype), (max(self.size // side**2, 1), 1, 1))

    def systems(self) -> list[np.ndarray]:
        """The single matrix is a large one."""
        return [*super().systems()[:-1], self.matrices(self.n // 4)[0]]


def few_rows(name: str, d: Data) -> list[Call]:
    """Shapes that are hard to share out, and that the op's own samples lack."""
    x = d.x.reshape(4, -1)
    if OPS[name].kind == OpKind.SCAN:
        return [call(d.rows(length), dim=0) for length in (256, 1000, 1024, 2100)]
    if name in ("quantile", "nanquantile"):
        return [call(d.flat, np.array([0.25, 0.5, 0.75], d.dtype))]
    if name == "scaled_dot_product_attention":
        keys = d(8, d.size // 512, 64)
        return [call(d(32, 1, 64), keys, keys, enable_gqa=True)]
    if name in ("cross_entropy", "multi_margin_loss"):
        return [call(x, np.arange(4))]
    return [call(x, np.zeros(x.shape, np.int64))] if name == "multilabel_margin_loss" else []


def sample_calls(name: str, dtype: str, elements: int) -> list[Call]:
    """In the dtype that was asked for, or else in the first usual one that the op takes."""
    for each in map(np.dtype, (dtype, "int64", "complex64")):
        with mock.patch.object(_samples, "Data", _data), contextlib.suppress(TypeError):
            found = list(_samples.calls(name, each, elements))
            with contextlib.suppress(refs.DependsOnData):
                _steps_of(name, found[0])
            return found + few_rows(name, _data(each, elements, *OPS[name].domain))
    return []


_data = functools.lru_cache(maxsize=2)(SharedData)


def _steps_of(name: str, sample: Call) -> steps.Recording:
    def stand_in(x: Any) -> Any:
        return refs.argument(x) if type(x) is np.ndarray and x.ndim else x

    args, values = steps.replaced((sample[0], list(sample[1].values())), stand_in)
    with steps.recording(takes_every_call=True) as items:
        OPS[name].function(*args, **dict(zip(sample[1], values, strict=True)))
    return items


def _work_in(actions: Sequence[steps.Action]) -> list[Work]:
    return [x.grid if isinstance(x, steps.Launch) else x for x in actions]


def _work_when_run(name: str, sample: Call) -> list[Work]:
    """For an op that reads its data between plans. Its pointwise calls are not seen."""
    work: list[Work] = []
    run_plan, run_grid = Plan.run, Grid.run_on_words

    def on_plan(plan: Plan, *arrays: np.ndarray) -> Any:
        start, result = len(work), run_plan(plan, *arrays)
        work[start:] = _work_in(plan.actions)
        return result

    def on_grid(grid: Grid, words: Any) -> int:
        work.append(grid)
        return run_grid(grid, words)

    with (
        mock.patch.object(Plan, "run", on_plan),
        mock.patch.object(Grid, "run_on_words", on_grid),
        mock.patch.object(call_cache, "keep"),
    ):
        OPS[name].function(*sample[0], **sample[1])
    return work


def grids_of(name: str, sample: Call) -> list[Grid]:
    try:
        work = _work_in(list(steps.planned_actions(_steps_of(name, sample))))
    except refs.DependsOnData:
        work = _work_when_run(name, sample)
    for host in (x for x in work if isinstance(x, steps.Host)):
        if any(x.size >= SMALL for x in steps.refs_in(host.arguments)):
            raise OnHost
    grids = [x for x in work if isinstance(x, Grid)]
    if sum(_header(x)[-1] for x in grids) < LEAST_WORK:
        raise TooSmall
    return grids


def _header(grid: Grid) -> list[int]:
    """Its blocks, most workers and nanoseconds."""
    return grid.words[1:4].tolist()


def projected(grids: Sequence[Grid], count: int) -> Projection:
    """Launches run one after another, each in rounds of as many equal blocks as it has workers."""
    total, times = 0, []
    for grid in grids:
        blocks, most_workers, nanoseconds = _header(grid)
        workers = max(min(count, most_workers, threads.workers_wanted(nanoseconds)), 1)
        total += nanoseconds
        time = nanoseconds * ceil_div(blocks, workers) / max(blocks, 1)
        times.append((time, f"{blocks} blocks on {workers}"))
    speed_up = total / sum(time for time, _ in times)
    limit = f"{max(times)[1]}, of {len(grids)} launches"
    return Projection(speed_up, count, limit)


def projections(name: str, sample: Call) -> Iterator[Projection]:
    for count in THREADS:
        threads.set_num_threads(count)  # plans may depend on it
        yield projected(grids_of(name, sample), count)


def described(sample: Call) -> str:
    def short(x: Any) -> str:
        return "x".join(map(str, x.shape)) if isinstance(x, np.ndarray) else str(x)

    args = [short(x) for x in leaves(sample[0])][:4]
    return ", ".join([*args, *(f"{key}={short(x)}" for key, x in sample[1].items())])[:56]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chosen", nargs="*", metavar="OP")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--elements", type=int, default=1 << 24)
    parser.add_argument("--all", action="store_true", help="list every call")
    options = parser.parse_args()
    if unknown := [x for x in options.chosen if x not in OPS]:
        parser.error(f"no such op: {', '.join(unknown)}")
    names = options.chosen or [x for x in OPS if _samples.original(x) == x]
    names = [x for x in names if OPS[x].kind != OpKind.VIEW]
    found: dict[str, list[tuple[list[Projection], str]]] = defaultdict(list)
    on_host: set[str] = set()
    for name in sorted(names, key=lambda x: OPS[x].domain):
        for sample in sample_calls(name, options.dtype, options.elements):
            try:
                each = list(projections(name, sample))
                found[name].append((each, described(sample)))
            except OnHost:
                on_host.add(name)
            except TooSmall:
                continue

    def least(row: tuple[list[Projection], str]) -> float:
        return min(x.share for x in row[0])

    rows = [
        (name, row)
        for name, x in found.items()
        for row in (x if options.all else [min(x, key=least)])
    ]
    print(f"{'projected, not measured':32}{THREADS[0]:6}{THREADS[1]:6}  call; longest launch")
    for name, (each, text) in sorted(rows, key=lambda x: (least(x[1]), x[0])):
        if options.all or least((each, text)) < 0.5:
            figures = "".join(f"{x.speed_up:6.1f}" for x in each)
            print(f"{name:32}{figures}  {text}; {each[-1].limit}")
    for at, count in enumerate(THREADS):
        good = [[each[at].share >= 0.5 for each, _ in x] for x in found.values()]
        print(
            f"\nHalf of ideal or more on {count} threads: {sum(map(sum, good))} of "
            f"{sum(map(len, good))} calls. Of {len(good)} ops, {sum(x[0] for x in good)} on their "
            f"first call and {sum(map(all, good))} on all."
        )
    for title, ops in [
        ("Run NumPy, LAPACK or other Python on their data, so not projected", on_host - {*found}),
        ("The same, in some of their calls", on_host & {*found}),
        ("Launch little or nothing, so not projected", {*names} - on_host - {*found}),
    ]:
        if ops:
            print(f"\n{title} ({len(ops)}): {', '.join(sorted(ops))}")


if __name__ == "__main__":
    main()
