"""Measure the worst error of the inexact ops.

    python ci/sweep.py [OP ...]           sweep, and rewrite these ops' rows of docs/accuracy.md
    python ci/sweep.py [OP ...] --quick   print a sample's worst errors, in seconds

Exits with status 1 if an op is over its bound. docs/accuracy.md describes the method.
"""

import argparse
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

PAGE = ROOT / "docs" / "accuracy.md"
HEADER = (
    "| Function | Bound | float32 | Worst input | float64 | Worst input |\n"
    "|---|--:|--:|---|--:|---|\n"
)
BLOCK = 1 << 16  # small enough for a block and its results to stay in cache
CONFIRMED = 64  # how many of the blocks' worst inputs mpmath measures again


class Effort(NamedTuple):
    stride: int  # between the float32 bit patterns that are tried
    screened: int  # sampled float32 inputs, against the float64 kernel
    exact: int  # sampled inputs of each dtype, against mpmath


QUICK = Effort(stride=257, screened=1 << 20, exact=10_000)
FULL = Effort(stride=1, screened=1 << 25, exact=50_000)


@numba.njit(error_model="numpy")
def screen(results: np.ndarray, exact: np.ndarray, scales: np.ndarray, errors: np.ndarray) -> None:
    """`accuracy.ulp_error` for float32 results, with float64 standing in for the exact value."""
    for i in range(len(results)):
        result, rounded = np.float64(results[i]), np.float64(np.float32(exact[i]))
        size = max(abs(exact[i]), abs(scales[i]), 2.0**-126)
        exponent = np.float64(size).view(np.int64) >> 52
        error = abs(result - exact[i]) * np.int64((2046 + 23 - exponent) << 52).view(np.float64)
        same = np.float64(result).view(np.int64) == np.float64(rounded).view(np.int64)
        same |= (result != result) & (rounded != rounded)
        finite = (abs(result) < math.inf) & (abs(rounded) < math.inf)
        zeros = (result == 0) & (rounded == 0) & (scales[i] == 0)
        errors[i] = error if finite & (same | ~zeros) else 0.0 if same else math.inf


def float32_blocks(name: str, effort: Effort) -> Iterator[np.ndarray]:
    """Inputs with a row for each argument."""
    if accuracy.REFERENCES[name].arity == 1:
        offsets = np.arange(BLOCK, dtype=np.uint32)[None] * np.uint32(effort.stride)
        for start in range(0, 1 << 32, BLOCK * effort.stride):
            yield (offsets + np.uint32(start)).view(np.float32)
        if effort.stride == 1:
            return
    for seed in range(effort.screened // BLOCK):
        yield accuracy.samples(name, np.float32, BLOCK, seed)


def float32_suspects(name: str, effort: Effort) -> np.ndarray:
    """The inputs at which the float32 kernel is furthest from the float64 one."""
    function, scale = accuracy.function(name), accuracy.REFERENCES[name].scale
    suspects, errors = [], np.empty(0)
    for block in float32_blocks(name, effort):
        if len(errors) != block.shape[1]:
            errors, exact = np.empty((2, block.shape[1]))
            results, unscaled = np.zeros((2, block.shape[1]), np.float32)
            wide = np.empty(block.shape)
        wide[...] = block
        function(*block, out=results)
        function(*wide, out=exact)
        screen(results, exact, scale(*block) if scale else unscaled, errors)
        position = errors.argmax()
        suspects.append((errors[position], block[:, position].copy()))
    suspects.sort(key=lambda suspect: -suspect[0])
    return np.array([arguments for _, arguments in suspects[:CONFIRMED]]).T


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
