"""Time every op against PyTorch on one large sample, or see how it grows with ten times the data.

    python ci/race.py [OP or FAMILY ...] [--dtype float32] [--elements 1000000] [--all-calls]
    python ci/race.py [OP or FAMILY ...] --growth

Each library has a process of its own. A time is the median call of the best of three rounds. Exits
with status 1 if an op takes over twice PyTorch's time, or grows over three times as fast as its
arrays do.
"""

import argparse
import csv
import itertools
import multiprocessing
import operator
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests/helpers")]

from fastops._core.registry import OPS  # noqa: E402
from fastops._core.trees import leaves  # noqa: E402
from fastops._samples import calls  # noqa: E402

with (ROOT / "tests/helpers/catalogue.tsv").open() as file:
    ROWS = {row["name"]: row for row in csv.DictReader(file, delimiter="\t")}
ROUND_SECONDS = 0.02
OPENMP_SPIN_SECONDS = 0.02  # for torch's idle threads to leave the cores


def median_seconds(call: Callable[[], Any]) -> float:
    call()
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def torchs_seconds(name: str, args: Any, kwargs: Any) -> float:
    import torch
    from support import to_torch

    warnings.simplefilter("ignore")
    function = operator.attrgetter(ROWS[name]["reference"].removeprefix("torch."))(torch)
    args, kwargs = to_torch(args), {key: to_torch(value) for key, value in kwargs.items()}
    try:
        return median_seconds(lambda: function(*args, **kwargs))
    except (RuntimeError, NotImplementedError):  # for this dtype
        return np.nan
    finally:
        time.sleep(OPENMP_SPIN_SECONDS)


def first_calls(name: str, dtype: str, elements: int, count: int | None) -> list[Any]:
    """In the dtype that was asked for, or else in the first usual one that the op takes."""
    for each in (dtype, "int64", "complex64"):
        try:
            found = list(itertools.islice(calls(name, each, elements), count))
            OPS[name].function(*found[0][0], **found[0][1])
            return found
        except TypeError:
            continue
    return []


def race(name: str, options: argparse.Namespace, peer: ProcessPoolExecutor) -> list[float]:
    ratios, op = [], OPS[name].function
    found = first_calls(name, options.dtype, options.elements, None if options.all_calls else 1)
    for args, kwargs in found:
        rounds = [
            (
                median_seconds(lambda args=args, kwargs=kwargs: op(*args, **kwargs)),
                peer.submit(torchs_seconds, name, args, kwargs).result(),
            )
            for _ in range(3)
        ]
        ours, theirs = np.min(rounds, axis=0) * 1e6
        shapes = [x.shape for x in leaves((args, kwargs)) if isinstance(x, np.ndarray)]
        print(f"{name:38}{ours:10.1f} µs{theirs:10.1f} µs{theirs / ours:7.2f}x  {shapes[:3]}")
        ratios.append(theirs / ours)
    return [ratio for ratio in ratios if ratio > 0]


def cost(name: str, args: Any, kwargs: Any) -> tuple[float, int, int]:
    """Seconds, peak bytes allocated, and the bytes of the arguments and results."""
    seconds = median_seconds(lambda: OPS[name].function(*args, **kwargs))
    tracemalloc.start()
    result = OPS[name].function(*args, **kwargs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak, sum(getattr(x, "nbytes", 0) for x in leaves((args, kwargs, result)))


def growth(name: str, options: argparse.Namespace) -> list[float]:
    sizes = options.elements, 10 * options.elements
    found = [call for size in sizes for call in first_calls(name, options.dtype, size, 1)]
    if not found:
        return []
    small, large = (cost(name, *call) for call in found)
    seconds, peak, data = ((b or 1) / (a or 1) for a, b in zip(small, large, strict=True))
    print(f"{name:38}data {data:5.1f}x  time {seconds:5.1f}x  peak memory {peak:5.1f}x")
    return [max(data, 1) / max(seconds, peak if large[1] > large[2] else 0)]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chosen", nargs="*", metavar="OP or FAMILY")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--elements", type=int, default=1_000_000)
    parser.add_argument("--all-calls", action="store_true", help="every sample, not the first")
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    names = [
        name
        for name, row in ROWS.items()
        if not OPS[name].alias_of and {name, row["family"]}.intersection(options.chosen or [name])
    ]
    if options.growth:
        scores = {name: growth(name, options) for name in names}
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as peer:
            scores = {x: race(x, options, peer) for x in names if ROWS[x]["reference"] != "-"}
    every = [score for each in scores.values() for score in each]
    least = 1 / 3 if options.growth else 1 / 2
    behind = [name for name, each in scores.items() if min(each, default=1) < least]
    print(f"{len(every)} calls, geometric mean {statistics.geometric_mean(every or [1]):.2f}")
    print(f"behind: {', '.join(behind) or 'none'}")
    return bool(behind)


if __name__ == "__main__":
    sys.exit(main())
