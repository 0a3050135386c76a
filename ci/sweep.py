"""Measure the worst error of the inexact ops, and torch's and SciPy's beside it.

    python ci/sweep.py [OP ...]           search, compare, and rewrite the rows of docs/accuracy.md
    python ci/sweep.py [OP ...] --short   the same with a shorter search
    python ci/sweep.py [OP ...] --peers   only compare
    python ci/sweep.py [OP ...] --quick   print a sample's worst errors, in seconds

Exits with status 1 if an op is over its bound. docs/accuracy.md describes the method.
"""

import argparse
import functools
import heapq
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests/helpers")]

import accuracy  # noqa: E402

import fastops as fo  # noqa: E402

PAGE = ROOT / "docs" / "accuracy.md"
SEARCH = (
    "| Function | Bound | Search | float32 | Worst input | float64 | Worst input |\n"
    "|---|--:|---|--:|---|--:|---|\n"
)
COMPARISON = (
    "| Function | fastops, float32 | torch | SciPy | fastops, float64 | torch | SciPy |\n"
    "|---|--:|--:|--:|--:|--:|--:|\n"
)
SHARED = 4000  # samples of each dtype on which the libraries are compared
DTYPES = (np.float32, np.float64)
BLOCK = 1 << 16  # small enough for a block and its results to stay in cache
POSITION = 2 * BLOCK - 1  # the bits that hold a position; sampled blocks run a little over
CONFIRMED = 64  # how many of the blocks' worst inputs mpmath measures again


class Effort(NamedTuple):
    label: str
    stride: int  # between the float32 bit patterns that are tried
    screened: int  # sampled float32 inputs, against the float64 kernel
    exact: int  # sampled float64 inputs, and a tenth as many in float32, against mpmath


QUICK = Effort("quick", stride=257, screened=1 << 20, exact=10_000)
SHORT = Effort("short", stride=17, screened=1 << 22, exact=10_000)
FULL = Effort("full", stride=1, screened=1 << 25, exact=50_000)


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


def search_row(name: str, effort: Effort) -> tuple[list[str], list[float]]:
    """The cells, and our worst error in each dtype."""
    found = measure(name, effort)
    bounds = dict.fromkeys(figure(accuracy.bound(name, dtype), "g") for dtype in DTYPES)
    cells = [" / ".join(bounds), effort.label]
    for error, inputs in found:
        cells += [figure(error), f"`{', '.join(map(str, inputs))}`"]
    return cells, [error for error, _ in found]


def comparison_row(name: str) -> tuple[list[str], list[float]]:
    """The cells, and our worst error in each dtype."""
    import peers  # only now, since torch takes seconds to import

    found = [peers.compare(name, peers.shared_points(name, dtype, SHARED)) for dtype in DTYPES]
    cells = [summary(errors) for libraries in found for errors in libraries]
    return cells, [np.max(ours) for ours, *_ in found]


def summary(errors: np.ndarray | None) -> str:
    """The worst finite error, and how many were infinite."""
    if errors is None:
        return "-"
    wrong = np.isinf(errors)
    return figure(errors[~wrong].max()) + f" ({wrong.sum()})" * bool(wrong.any())


def figure(ulp: float, when_small: str = ".2f") -> str:
    return format(ulp, when_small if ulp < 100 else ",.0f" if ulp < 1e5 else ".0e")


def record(header: str, name: str, row: str) -> None:
    """Put one row in the page's table with this header."""
    before, rest = PAGE.read_text().split(header)
    lines = rest.splitlines(keepends=True)
    table = list(itertools.takewhile(lambda line: line.startswith("|"), lines))
    rows = {line.split("|")[1].strip(): line for line in table} | {name: f"{row}\n"}
    ordered = [rows[key] for key in accuracy.REFERENCES if key in rows]
    PAGE.write_text("".join([before, header, *ordered, *lines[len(table) :]]))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ops", nargs="*", metavar="OP")
    modes = parser.add_mutually_exclusive_group()
    for mode in ("--short", "--peers", "--quick"):
        modes.add_argument(mode, action="store_true")
    options = parser.parse_args()
    known = {name: entry for name in accuracy.REFERENCES if (entry := accuracy.entry(name))}
    if unknown := set(options.ops) - set(known) - {entry.name for entry in known.values()}:
        parser.error(f"no op with a reference is named {', '.join(sorted(unknown))}")
    fo.set_num_threads(1)  # to use more cores, give several processes different ops
    effort = QUICK if options.quick else SHORT if options.short else FULL
    tables: dict[str, Callable[[str], tuple[list[str], list[float]]]] = {}
    if not options.peers:
        tables[SEARCH] = functools.partial(search_row, effort=effort)
    if not options.quick:
        tables[COMPARISON] = comparison_row
    names = [
        name for name, op in known.items() if not options.ops or {name, op.name} & {*options.ops}
    ]
    failed = False
    for header, row_of in tables.items():
        print(header, end="")
        for name in names:
            with np.errstate(all="ignore"):
                cells, errors = row_of(name)
            row = f"| {name} | {' | '.join(cells)} |"
            over = any(x > accuracy.bound(name, to) for x, to in zip(errors, DTYPES, strict=True))
            print(row + "  OVER ITS BOUND" * over, flush=True)
            failed |= over
            if not options.quick:
                record(header, name, row)
    return failed


if __name__ == "__main__":
    sys.exit(main())
