"""Measure the worst error of the inexact ops.

    python ci/sweep.py [OP ...]           sweep, and rewrite these ops' rows of docs/accuracy.md
    python ci/sweep.py [OP ...] --quick   print a sample's worst errors, in seconds

Exits with status 1 if an op is over its bound. docs/accuracy.md describes the method.
"""

import argparse
import heapq
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]

import accuracy  # noqa: E402

import fastops as fo  # noqa: E402

PAGE = ROOT / "docs" / "accuracy.md"
HEADER = (
    "| Function | Bound | float32 | Worst input | float64 | Worst input |\n"
    "|---|--:|--:|---|--:|---|\n"
)
BLOCK = 1 << 16  # small enough for a block and its results to stay in cache
POSITION = 2 * BLOCK - 1  # the bits that hold a position; sampled blocks run a little over
CONFIRMED = 64  # how many of the blocks' worst inputs mpmath measures again


class Effort(NamedTuple):
    stride: int  # between the float32 bit patterns that are tried
    screened: int  # sampled float32 inputs, against the float64 kernel
    exact: int  # sampled inputs of each dtype, against mpmath


QUICK = Effort(stride=257, screened=1 << 20, exact=10_000)
FULL = Effort(stride=1, screened=1 << 25, exact=50_000)


@numba.njit(error_model="numpy")
def screen(results: np.ndarray, exact: np.ndarray, scales: np.ndarray | None) -> int:
    """The worst `accuracy.ulp_error` of float32 results, with float64 standing in for the truth.

    It comes as a float64's bits, the lowest holding the position: a maximum that vectorises.
    """
    worst = 0
    for i in range(len(results)):
        result, rounded = np.float32(results[i]), np.float32(exact[i])
        scale = 0.0 if scales is None else abs(scales[i])
        exponent = max(np.float64(max(abs(exact[i]), scale)).view(np.int64) >> 52, 1023 - 126)
        error = abs(result - exact[i]) * np.int64((2046 + 23 - exponent) << 52).view(np.float64)
        same = result.view(np.int32) == rounded.view(np.int32)
        same |= (result != result) & (rounded != rounded)
        finite = (abs(result) < math.inf) & (abs(rounded) < math.inf)
        zeros = (result == 0) & (rounded == 0) & (scale == 0)
        error = error if finite & (same | ~zeros) else 0.0 if same else math.inf
        worst = max(worst, np.float64(error).view(np.int64) & ~POSITION | i)
    return worst


@numba.njit
def fill(narrow: np.ndarray, wide: np.ndarray, start: int, stride: int) -> None:
    for i in range(len(narrow)):
        narrow[i] = wide[i] = np.uint32(start + i * stride).view(np.float32)


def float32_blocks(name: str, effort: Effort) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The same inputs as float32 and as float64, with a row for each argument."""
    if accuracy.REFERENCES[name].arity == 1:
        narrow, wide = np.empty((1, BLOCK), np.float32), np.empty((1, BLOCK))
        for start in range(0, 1 << 32, BLOCK * effort.stride):
            fill(narrow[0], wide[0], start, effort.stride)
            yield narrow, wide
        if effort.stride == 1:
            return
    for seed in range(effort.screened // BLOCK):
        narrow = np.ascontiguousarray(accuracy.samples(name, np.float32, BLOCK, seed))
        yield narrow, narrow.astype(np.float64)


def float32_suspects(name: str, effort: Effort) -> np.ndarray:
    """The inputs at which the float32 kernel is furthest from the float64 one."""
    function, scale = accuracy.function(name), accuracy.REFERENCES[name].scale
    suspects, single, double = [], np.empty(2 * BLOCK, np.float32), np.empty(2 * BLOCK)
    for narrow, wide in float32_blocks(name, effort):
        count = narrow.shape[1]
        results, exact = function(*narrow, out=single[:count]), function(*wide, out=double[:count])
        worst = screen(results, exact, scale(*wide) if scale else None)
        suspects.append((worst, narrow[:, worst & POSITION].tolist()))
    return np.array([inputs for _, inputs in heapq.nlargest(CONFIRMED, suspects)], np.float32).T


def measure(name: str, effort: Effort) -> list[tuple[float, np.ndarray]]:
    """The worst error and its arguments, in float32 and in float64."""
    single = accuracy.samples(name, np.float32, effort.exact // 10)
    single = np.concatenate([float32_suspects(name, effort), single], axis=1)
    double = accuracy.samples(name, np.float64, effort.exact)
    return [accuracy.worst(name, single), accuracy.worst(name, double)]


def record(name: str, row: str) -> None:
    """Put one row in the table that ends the page."""
    prose, _, table = PAGE.read_text().partition(HEADER)
    rows = {line.split("|")[1].strip(): line for line in table.splitlines()} | {name: row}
    PAGE.write_text(
        prose + HEADER + "".join(f"{rows[key]}\n" for key in accuracy.REFERENCES if key in rows)
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ops", nargs="*", metavar="OP")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    known = {name: entry for name in accuracy.REFERENCES if (entry := accuracy.entry(name))}
    if unknown := set(options.ops) - set(known):
        parser.error(f"no op with a reference is named {', '.join(sorted(unknown))}")
    fo.set_num_threads(1)  # to use more cores, give several processes different ops
    failed = False
    print(HEADER, end="")
    for name, entry in known.items():
        if options.ops and entry.name not in options.ops and name not in options.ops:
            continue
        with np.errstate(all="ignore"):
            found = measure(name, QUICK if options.quick else FULL)
        cells = [f"{error:.2f} | `{', '.join(map(str, inputs))}`" for error, inputs in found]
        row = f"| {name} | {entry.max_ulp or 0:g} | {' | '.join(cells)} |"
        over = any(error > (entry.max_ulp or 0.5) for error, _ in found)
        print(row + "  OVER ITS BOUND" * over, flush=True)
        failed |= over
        if not options.quick:
            record(name, row)
    return failed


if __name__ == "__main__":
    sys.exit(main())
