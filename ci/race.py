"""Time every op against PyTorch on one large sample, or see how it grows with ten times the data.

    python ci/race.py [OP or FAMILY ...] [--dtype float32] [--elements 1000000] [--all-calls]
    python ci/race.py [OP or FAMILY ...] --growth

Exits with status 1 if an op takes over twice PyTorch's time, or grows over three times as fast as
its arrays do.
"""

import argparse
import itertools
import statistics
import sys
import tracemalloc
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests/helpers")]

from catalogue import ROWS  # noqa: E402
from timing import Call, Workers  # noqa: E402

from fastops._cli.bench import median_seconds  # noqa: E402
from fastops._core.registry import OPS  # noqa: E402
from fastops._core.trees import leaves  # noqa: E402
from fastops._samples import calls  # noqa: E402


def ours(name: str, args: Any, kwargs: Any) -> Call:
    return partial(OPS[name].function, *args, **kwargs)


def torchs(name: str, args: Any, kwargs: Any) -> Call | None:
    from support import to_torch

    function = ROWS[name].torchs
    call = partial(function, *to_torch(args), **{key: to_torch(x) for key, x in kwargs.items()})
    try:
        call()
    except (RuntimeError, NotImplementedError):  # for this dtype
        return None
    return call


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


def race(name: str, options: argparse.Namespace, workers: Workers) -> list[float]:
    ratios = []
    found = first_calls(name, options.dtype, options.elements, None if options.all_calls else 1)
    for args, kwargs in found:
        if not workers.load("torch", torchs, name, args, kwargs):
            continue
        workers.load("fastops", ours, name, args, kwargs)
        us, them = (1e6 * x for x in workers.seconds(["fastops", "torch"]).values())
        shapes = [x.shape for x in leaves((args, kwargs)) if isinstance(x, np.ndarray)]
        print(f"{name:38}{us:10.1f} µs{them:10.1f} µs{them / us:7.2f}x  {shapes[:3]}")
        ratios.append(them / us)
    return ratios


def cost(name: str, args: Any, kwargs: Any) -> tuple[float, int, int]:
    """Seconds, peak bytes allocated, and the bytes of the arguments and results."""
    seconds = median_seconds(ours(name, args, kwargs))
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
        if not OPS[name].alias_of and {name, row.family}.intersection(options.chosen or [name])
    ]
    if options.growth:
        scores = {name: growth(name, options) for name in names}
    else:
        with Workers() as workers:
            scores = {x: race(x, options, workers) for x in names if ROWS[x].reference != "-"}
    every = [score for each in scores.values() for score in each]
    least = 1 / 3 if options.growth else 1 / 2
    behind = [name for name, each in scores.items() if min(each, default=1) < least]
    print(f"{len(every)} calls, geometric mean {statistics.geometric_mean(every or [1]):.2f}")
    print(f"behind: {', '.join(behind) or 'none'}")
    return bool(behind)


if __name__ == "__main__":
    sys.exit(main())
