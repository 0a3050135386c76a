"""Exponents u and v for which u[row] + v[col] <= costs[row, col], with equality on a pairing.

They are the dual solution of the assignment problem. With costs of -log2|a| they scale a matrix so
that no element exceeds 1, and the elements of one permutation are 1 (Olschowka and Neumaier).

Once paired, a column and its row are one node of a graph, with an edge for each finite cost. An
edge's slack is what its cost has over u + v.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import INT64
from fastops._jit import native
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, words_at
from fastops._plan import grid
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int

# Each matrix has lines of n words: four of results, and then scratch memory.
_U, _V, _REACH, _UNPAIRED, _OWNER, _LINK, _SEEN, _FROM, _TO, _SHIFT = range(10)
_LINES = 10
_LARGEST_SHIFT = 400.0


class _Arguments(NamedTuple):
    costs: Address
    lines: Address
    n: Int
    centred: Int


_arguments_at = records.view(_Arguments)


def solve(costs: ndarray, centred: bool) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """u, v, how many nodes each column reaches, and a mask of the rows that found no column.

    Unless `centred`, the reaches are zero, and edges may lack slack that they could have.
    """
    batch, n, _ = costs.shape
    lines = np.zeros((batch, _LINES, n), INT64)
    blocks = grid.Grid(native.address_of(_task), batch, batch * 20 * n * n)
    blocks.run(_Arguments(costs=np.ascontiguousarray(costs), lines=lines, n=n, centred=centred))
    floats = lines.view(np.float64)
    return floats[:, _U], floats[:, _V], lines[:, _REACH], lines[:, _UNPAIRED] != 0


def _task(work: int, matrix: int, worker: int) -> int:
    given = _arguments_at(grid.arguments_at(work))
    n = given.n
    costs = floats_at(given.costs + matrix * n * n * WORD_BYTES)
    lines = given.lines + matrix * _LINES * n * WORD_BYTES
    if _pair_all(n, costs, lines) and given.centred:
        _centre_blocks(n, costs, lines)
        _separate_blocks(n, costs, lines)
        _limit_shifts(n, lines)
    return 0


@helper
def _words(lines: int, n: int, line: int) -> Any:
    return words_at(lines + line * n * WORD_BYTES)


@helper
def _floats(lines: int, n: int, line: int) -> Any:
    return floats_at(lines + line * n * WORD_BYTES)


@helper
def _pair_all(n: int, costs: Any, lines: int) -> bool:
    """The Hungarian method. Returns whether every row found a column."""
    u, v = _floats(lines, n, _U), _floats(lines, n, _V)
    # Taking the wrong side first can leave an element so much slack that it would underflow.
    if _take_minima(n, costs, 1, n, v, u) < _take_minima(n, costs, n, 1, u, v):
        _take_minima(n, costs, 1, n, v, u)
    for col in range(n):
        _words(lines, n, _OWNER)[col] = -1
    for row in range(n):
        if not _pair(row, n, costs, lines):
            _words(lines, n, _UNPAIRED)[row] = 1
            return False
    return True


@helper
def _take_minima(n: int, costs: Any, step: int, stride: int, first: Any, second: Any) -> float:
    """Take the least cost out of each line, and then across the lines. Returns the total slack."""
    total = 0.0
    for line in range(n):
        least = math.inf
        for place in range(n):
            least = min(least, costs[line * step + place * stride])
        first[line] = least if least < math.inf else 0.0
    for place in range(n):
        least, count = math.inf, 0
        for line in range(n):
            rest = costs[line * step + place * stride] - first[line]
            if rest < math.inf:
                least, count, total = min(least, rest), count + 1, total + rest
        second[place] = least if count else 0.0
        total -= count * second[place]
    return total


@helper
def _pair(start: int, n: int, costs: Any, lines: int) -> bool:
    """Find the row a column, moving other rows along the cheapest path. False if there is none."""
    u, v, owners = _floats(lines, n, _U), _floats(lines, n, _V), _words(lines, n, _OWNER)
    previous, seen = _words(lines, n, _LINK), _words(lines, n, _SEEN)
    distances = _floats(lines, n, _FROM)
    for col in range(n):
        seen[col], distances[col] = 0, math.inf
    row, last, length = start, -1, 0.0
    while row >= 0:
        nearest, least = -1, math.inf
        for col in range(n):
            if not seen[col]:
                distance = length + (costs[row * n + col] - u[row] - v[col])
                if distance < distances[col]:
                    distances[col], previous[col] = distance, last
                if distances[col] < least or (distances[col] == least and owners[col] < 0):
                    nearest, least = col, distances[col]
        if least == math.inf:
            return False
        seen[nearest], row, last, length = 1, owners[nearest], nearest, least
    u[start] += length
    for col in range(n):
        if seen[col] and col != last:
            u[owners[col]] += length - distances[col]
            v[col] -= length - distances[col]
    while last >= 0:
        owners[last] = start if previous[last] < 0 else owners[previous[last]]
        last = previous[last]
    return True


@helper
def _centre_blocks(n: int, costs: Any, lines: int) -> None:
    """Share out the slack within each block of nodes that all reach each other.

    The distances from a node and those to it are two extreme solutions. Their mean does not depend
    on how the matrix was scaled, and favours no element over the paired ones as a pivot.
    """
    reaches, roots = _words(lines, n, _REACH), _words(lines, n, _LINK)
    away, back = _floats(lines, n, _FROM), _floats(lines, n, _TO)
    for root in range(n):
        if not reaches[root]:
            reach = _find_distances(root, n, costs, lines, away, True)
            _find_distances(root, n, costs, lines, back, False)
            for node in range(n):
                if away[node] < math.inf and back[node] < math.inf:
                    reaches[node], roots[node] = reach, root
                    _shift(node, (back[node] - away[node]) / 2, n, lines)


@helper
def _separate_blocks(n: int, costs: Any, lines: int) -> None:
    """Shift each block until no edge into it lacks slack, after all the blocks that reach it."""
    reaches, roots = _words(lines, n, _REACH), _words(lines, n, _LINK)
    for reach in range(n - 1, 0, -1):
        for root in range(n):
            if roots[root] == root and reaches[root] == reach:
                least = 0.0
                for node in range(n):
                    if roots[node] == root:
                        for other in range(n):
                            least = min(least, _slack(other, node, n, costs, lines))
                for node in range(n):
                    if roots[node] == root:
                        _shift(node, -least, n, lines)


@helper
def _limit_shifts(n: int, lines: int) -> None:
    """Along a lopsided band they add up, and would put right-hand sides out of range."""
    shifts, least, most = _floats(lines, n, _SHIFT), math.inf, -math.inf
    for node in range(n):
        least, most = min(least, shifts[node]), max(most, shifts[node])
    for node in range(n):
        kept = min(max(shifts[node] - (least + most) / 2, -_LARGEST_SHIFT), _LARGEST_SHIFT)
        _shift(node, kept - shifts[node], n, lines)


@helper
def _find_distances(root: int, n: int, costs: Any, lines: int, distances: Any, away: bool) -> int:
    """The least slack on a path from the root, or else to it. Returns how many nodes have one."""
    seen = _words(lines, n, _SEEN)
    for node in range(n):
        seen[node], distances[node] = 0, math.inf
    count, nearest, distances[root] = 0, root, 0.0
    while nearest >= 0:
        last, nearest, least = nearest, -1, math.inf
        count, seen[last] = count + 1, 1
        for node in range(n):
            if not seen[node]:
                source, target = (last, node) if away else (node, last)
                distance = distances[last] + _slack(source, target, n, costs, lines)
                distances[node] = min(distances[node], distance)
                if distances[node] < least:
                    nearest, least = node, distances[node]
    return count


@helper
def _slack(source: int, target: int, n: int, costs: Any, lines: int) -> float:
    row = _words(lines, n, _OWNER)[source]
    return costs[row * n + target] - _floats(lines, n, _U)[row] - _floats(lines, n, _V)[target]


@helper
def _shift(node: int, amount: float, n: int, lines: int) -> None:
    """Move slack from the edges out of a node to those into it."""
    _floats(lines, n, _U)[_words(lines, n, _OWNER)[node]] += amount
    _floats(lines, n, _V)[node] -= amount
    _floats(lines, n, _SHIFT)[node] += amount
