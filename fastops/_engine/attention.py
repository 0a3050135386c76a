"""Attention in tiles, with an online softmax.

A block takes some queries of one head past all keys, a stretch at a time. Each query keeps its
highest score so far, and the sums of its weights and of its weighted values relative to that score.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import threads
from fastops._engine.gemm.tile import accumulate, tile_shape, vector_width
from fastops._engine.grid import Grid, traced_plan_and_arguments
from fastops._engine.staging import (
    Matrix,
    clear,
    copy_matrix,
    new_scratch,
    round_up,
    scratch_of,
)
from fastops._simd.flow import Variable, steps, when
from fastops._simd.kernel import compile_kernel
from fastops._simd.lanes import Lanes, at_least, at_most, constant, fma, lane_numbers, where
from fastops._simd.memory import CACHE_LINE, Pointer
from fastops._simd.row_folds import decay

_STRETCH = 128  # keys; their values stay in the first cache
_MOST_QUERIES = 192  # in a block; enough to repay staging the keys and values
_FEWEST_QUERIES = 48
_ENOUGH_BLOCKS = 64
_OPERANDS = 4  # query, key, value and mask


class _Plan(NamedTuple):
    """The plan's first words.

    Each operand's row and column steps follow. Then, for each batch axis from the last: its extent,
    and for each operand how many indices share one of its own, and its step.
    """

    queries: Any
    keys: Any
    features: Any
    value_features: Any
    value_pitch: Any
    block_queries: Any
    is_causal: Any
    batch_axes: Any
    seat_bytes: Any
    # Where the parts of the scratch memory start, after the queries.
    keys_at: Any
    values_at: Any
    scores_at: Any
    sums_at: Any
    totals_at: Any
    peaks_at: Any
    new_peaks_at: Any
    rescales_at: Any


class _Tiles(NamedTuple):
    rows: int
    key_vectors: int
    value_vectors: int
    width: int

    @property
    def panel(self) -> int:
        """The keys of one tile."""
        return self.key_vectors * self.width

    @property
    def stretch(self) -> int:
        return round_up(_STRETCH, self.panel)


def attend(operands: list[np.ndarray], out: np.ndarray, scale: float, is_causal: bool) -> None:
    """Fill `out`, which is contiguous and not empty, from the query, key, value and any mask.

    Their batch axes divide `out`'s: neighbouring heads share a key where there are fewer keys.
    """
    if out.shape[-2] == 1 and out.ndim > 2 and not is_causal:
        operands, out = _heads_as_queries(operands, out)
    layouts = tuple([(x.dtype, x.shape, x.strides) for x in operands])
    grid, *room = _plan(layouts, out.shape, is_causal, threads.get_num_threads())
    grid.run(out, new_scratch(*room), scale, *operands)


def _heads_as_queries(operands: list[np.ndarray], out: np.ndarray) -> tuple[Any, np.ndarray]:
    """Lone queries whose heads share a key and value become the rows of one head."""
    query, key, value, *masks = operands
    heads, shared = out.shape[-3], math.lcm(*key.shape[-3:-2], *value.shape[-3:-2])
    if shared == heads:
        return operands, out

    def regrouped(x: np.ndarray) -> np.ndarray:
        if x.shape[-3:-2] != (heads,):
            return x
        return x.reshape(*x.shape[:-3], shared, heads // shared, x.shape[-1])

    return [regrouped(query), key, value, *map(regrouped, masks)], regrouped(out)


@functools.lru_cache(maxsize=512)
def _plan(
    layouts: tuple[Any, ...], shape: tuple[int, ...], is_causal: bool, most_seats: int
) -> tuple[Grid, int, int]:
    """The grid, its seats, and the bytes of scratch memory for each."""
    stored, shapes, _ = zip(*layouts, strict=True)
    dtype = dt.compute_dtype(dt.canonical("attention", stored[0]))
    (*batch, queries, value_features), (keys, features) = shape, shapes[1][-2:]
    tiles, heads = _tiles_for(dtype, queries, value_features), math.prod(batch)
    most = min(max(queries * heads // _ENOUGH_BLOCKS, _FEWEST_QUERIES), _MOST_QUERIES)
    block_queries = round_up(-(-queries // -(-queries // most)), tiles.rows)
    value_pitch = round_up(value_features, tiles.value_vectors * tiles.width)
    parts = [
        block_queries * round_up(features, tiles.width),
        tiles.panel * features,
        min(keys, tiles.stretch) * value_pitch,
        block_queries * (tiles.stretch + tiles.width),
        block_queries * value_pitch,
        block_queries * tiles.width,
        *[round_up(block_queries, tiles.width)] * 3,
    ]
    *starts, elements = np.cumsum(parts).tolist()
    seat_bytes = round_up(elements * dtype.itemsize, CACHE_LINE)
    sizes = queries, keys, features, value_features, value_pitch, block_queries
    words = list(_Plan(*sizes, is_causal, len(batch), seat_bytes, *starts))

    broadcast = [_broadcast(layout[1], layout[2], len(shape)) for layout in layouts]
    broadcast += [_broadcast((), (), len(shape))] * (_OPERANDS - len(layouts))
    words += [step for axes in broadcast for _, step in axes[-2:]]
    for axis in reversed(range(len(batch))):
        words.append(batch[axis])
        for own, step in (axes[axis] for axes in broadcast):
            words += batch[axis] // own, step

    blocks = heads * -(-queries // block_queries)
    nanoseconds = (
        heads * (queries + 8) * keys * (features + value_features + 32) / (4 * tiles.width)
    )
    seats = min(blocks, most_seats)
    return Grid(_task(stored, tiles), blocks, nanoseconds, words, seats), seats, seat_bytes


def _broadcast(
    shape: tuple[int, ...], strides: tuple[int, ...], ndim: int
) -> list[tuple[int, int]]:
    """The extent and step of each of `ndim` axes."""
    own = [(extent, step * (extent != 1)) for extent, step in zip(shape, strides, strict=True)]
    return [(1, 0)] * (ndim - len(shape)) + own


def _tiles_for(dtype: DType, queries: int, value_features: int) -> _Tiles:
    (rows, vectors), width = tile_shape(dtype), vector_width(dtype)
    least_waste = min(range(vectors, 1, -1), key=lambda n: round_up(value_features, n * width))
    return _Tiles(rows if queries > 2 else 1, vectors, least_waste, width)


@functools.cache
def _task(stored: tuple[DType, ...], tiles: _Tiles) -> int:
    return compile_kernel(lambda *words: _Block(stored, tiles, *words).run()).address


def _across(combine: Callable[[Lanes, Lanes], Lanes], x: Lanes) -> Lanes:
    while x.width > 1:
        x = combine(x[: x.width // 2], x[x.width // 2 :])
    return x


def _shift(peak: Lanes) -> Lanes:
    """What to take from scores. A query that sees no key yet must not get inf - inf."""
    return where(peak == -math.inf, 0, peak)


class _Block:
    def __init__(
        self, stored: tuple[DType, ...], tiles: _Tiles, work: Lanes, block: Lanes, seat: Lanes
    ) -> None:
        native = dt.canonical("attention", stored[0])
        self.dtype, self.tiles, self.width = dt.compute_dtype(native), tiles, tiles.width
        words, arguments = traced_plan_and_arguments(work)
        self.plan = plan = _Plan(*(words[i] for i in range(len(_Plan._fields))))

        parts = (plan.queries + plan.block_queries - 1) // plan.block_queries
        head, self.first_query = block // parts, block % parts * plan.block_queries
        self.count = at_most(plan.queries - self.first_query, plan.block_queries)
        self.query, self.key, self.value, *self.masks = self._operands(
            stored, words + len(plan), arguments + 3, head
        )
        results = Matrix.dense(Pointer.at(arguments[0], native), plan.value_features)
        self.output = results.starting(head * plan.queries + self.first_query, 0)
        self.scale = arguments[2].view(dt.FLOAT64).to(self.dtype)

        scratch = scratch_of(seat, arguments[1], plan.seat_bytes, self.dtype)
        self.query_pitch = round_up(plan.features, self.width)
        self.queries = Matrix.dense(scratch, self.query_pitch)
        self.keys, self.values = scratch + plan.keys_at, scratch + plan.values_at
        self.scores = Matrix.dense(scratch + plan.scores_at, tiles.stretch + self.width)
        self.sums = Matrix.dense(scratch + plan.sums_at, plan.value_pitch)
        self.totals = Matrix.dense(scratch + plan.totals_at, self.width)  # by lane until the end
        self.peaks, self.new_peaks = scratch + plan.peaks_at, scratch + plan.new_peaks_at
        self.rescales = scratch + plan.rescales_at

    def _operands(
        self, stored: tuple[DType, ...], words: Pointer, addresses: Pointer, head: Lanes
    ) -> list[Matrix]:
        """The matrices of this head."""
        corners, rest = [Variable(addresses[i]) for i in range(len(stored))], Variable(head)
        for axis in steps(0, self.plan.batch_axes):
            entry = words + 2 * _OPERANDS + axis * (1 + 2 * _OPERANDS)
            index, rest.value = rest.value % entry[0], rest.value // entry[0]
            for i, corner in enumerate(corners):
                corner.value += index // entry[1 + 2 * i] * entry[2 + 2 * i]
        return [
            Matrix(Pointer.at(corner.value, dtype), words[2 * i], words[2 * i + 1])
            for i, (corner, dtype) in enumerate(zip(corners, stored, strict=True))
        ]

    def run(self) -> None:
        plan, causal = self.plan, self.plan.is_causal != 0
        self._begin()
        end = where(causal, at_most(self.first_query + self.count, plan.keys), plan.keys)
        for first_key in steps(0, end, self.tiles.stretch):
            keys = at_most(end - first_key, self.tiles.stretch)
            blind = where(causal, at_least(first_key - self.first_query, 0), 0)
            first_row = blind - blind % self.tiles.rows
            self._score(first_row, first_key, keys)
            for row in steps(first_row, self.count):
                seen = where(causal, at_most(self.first_query + row + 1 - first_key, keys), keys)
                self._hide(row, first_key, keys, at_least(seen, 0))
            self._weigh(first_row, keys)
            self._add_values(first_row, first_key, keys)
        self._finish()

    def _begin(self) -> None:
        plan, width, queries = self.plan, self.width, self.queries.corner
        size = round_up(self.count, self.tiles.rows) * self.query_pitch
        clear(queries, size)
        own = self.query.starting(self.first_query, 0)
        copy_matrix(self.queries, own, self.count, plan.features, width)
        for index in steps(0, size, width):
            (queries + index).store((queries + index).load(width) * self.scale)
        with when(plan.value_pitch != plan.value_features):
            clear(self.values, plan.scores_at - plan.values_at)
        clear(self.sums.corner, plan.peaks_at - plan.sums_at)
        for index in steps(0, plan.rescales_at - plan.peaks_at, width):
            (self.peaks + index).store(constant(-math.inf, self.dtype, width))

    def _product(self, depth: Lanes, left: Matrix, right: Matrix, vectors: int) -> Any:
        return accumulate(
            depth,
            lambda k, row: left.at(row, k).load(),
            lambda k, vector: right.at(k, vector * self.width).load(self.width),
            self.tiles.rows,
            vectors,
        )

    def _score(self, first_row: Lanes, first_key: Lanes, keys: Lanes) -> None:
        tiles, features = self.tiles, self.plan.features
        panel = Matrix.dense(self.keys, tiles.panel)
        for col in steps(0, keys, tiles.panel):
            with when(keys - col < tiles.panel):
                clear(self.keys, features * tiles.panel)
            own, count = self.key.starting(first_key + col, 0), at_most(keys - col, tiles.panel)
            own = own._replace(ahead=own.row_step * self.width)
            copy_matrix(panel, own.flipped(), features, count, self.width, transposing=True)
            for row in steps(first_row, self.count, tiles.rows):
                tile = self._product(
                    features, self.queries.starting(row, 0), panel, tiles.key_vectors
                )
                for line, scores in enumerate(tile):
                    for vector, score in enumerate(scores):
                        self.scores.at(row + line, col + vector * self.width).store(score)

    def _hide(self, row: Lanes, first_key: Lanes, keys: Lanes, seen: Lanes) -> None:
        """Apply the mask to one query's scores, and hide all but the first `seen`."""
        width, scores = self.width, self.scores.at(row, 0)
        for mask in self.masks:
            line = Pointer.on_stack(self.dtype, self.tiles.stretch)
            own = mask.starting(self.first_query + row, first_key)
            copy_matrix(Matrix.dense(line, 0), own, row.like(1), keys, width)
            for col in steps(0, keys, width):
                bias = (line + col).load(width)
                if mask.corner.dtype == dt.BOOL:
                    bias = where(bias == 0, -math.inf, bias.like(0))
                (scores + col).store((scores + col).load(width) + bias)
        for col in steps(seen & -width, round_up(keys, width), width):
            inside = lane_numbers(self.dtype, width) < (seen - col).to(self.dtype)
            (scores + col).store(where(inside, (scores + col).load(width), -math.inf))

    def _weigh(self, first_row: Lanes, keys: Lanes) -> None:
        """Turn the scores into weights. Each loop's rows are independent, so they overlap."""
        width = self.width
        for row in steps(first_row, self.count):
            peak = Variable(self.peaks[row].spread(width))
            for col in steps(0, keys, width):
                peak.value = at_least(peak.value, self.scores.at(row, col).load(width))
            self.new_peaks[row] = _across(at_least, peak.value)
        for row in steps(0, self.plan.block_queries, width):
            peak = (self.new_peaks + row).load(width)
            (self.rescales + row).store(decay((self.peaks + row).load(width) - _shift(peak)))
            (self.peaks + row).store(peak)
        for row in steps(first_row, self.count):
            shift, total = _shift(self.peaks[row]), Variable(constant(0, self.dtype, width))
            for col in steps(0, keys, width):
                weight = decay(self.scores.at(row, col).load(width) - shift)
                self.scores.at(row, col).store(weight)
                total.value += weight
            place = self.totals.at(row, 0)
            place.store(fma(place.load(width), self.rescales[row], total.value))

    def _add_values(self, first_row: Lanes, first_key: Lanes, keys: Lanes) -> None:
        tiles, plan, width = self.tiles, self.plan, self.width
        span = tiles.value_vectors * width
        for col in steps(0, plan.value_features, span):
            staged = at_most(plan.keys, tiles.stretch)
            panel = Matrix.dense(self.values + col * staged, span)
            count = at_most(plan.value_features - col, span)
            own = self.value.starting(first_key, col)._replace(ahead=self.value.row_step * width)
            copy_matrix(panel, own, keys, count, width)
            for row in steps(first_row, self.count, tiles.rows):
                tile = self._product(keys, self.scores.starting(row, 0), panel, tiles.value_vectors)
                for line, products in enumerate(tile):
                    for vector, product in enumerate(products):
                        place = self.sums.at(row + line, col + vector * width)
                        place.store(fma(place.load(width), self.rescales[row + line], product))

    def _finish(self) -> None:
        width, features = self.width, self.plan.value_features
        for row in steps(0, self.count):
            total = _across(Lanes.__add__, self.totals.at(row, 0).load(width))
            total = where(total == 0, 1, total)  # a query that sees no key gives zeros
            for col in steps(0, features, width):
                mean = self.sums.at(row, col).load(width) / total
                self.output.at(row, col).store_some(features - col, mean)
