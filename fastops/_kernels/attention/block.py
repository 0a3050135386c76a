"""Attention in tiles, with an online softmax.

A block takes some queries of one head past all keys, a stretch at a time. Each query keeps its
highest score so far, and the sums of its weights and of its weighted values relative to that score.

With one or two queries and many keys, a block takes one split of the keys, and a second task merges
the splits' states in order.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import round_up
from fastops._kernels.common.lookahead import Lookahead, next_block
from fastops._kernels.common.staging import Matrix, clear, copy_matrix, scratch_of
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.gemm.tile import accumulate, add_product
from fastops._plan import grid
from fastops._simd.folds.rows import decay
from fastops._simd.lang.flow import Variable, choose, steps, when
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import (
    Lanes,
    across_lanes,
    any_lane,
    at_least,
    at_most,
    clamp,
    constant,
    isfinite,
    lane_numbers,
    opaque,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Float, Int, Table, layout_of, read

_STRETCH = 128  # keys; their values stay in the first cache
OPERANDS = 5  # output, query, key, value and mask
BAND = 24  # queries whose scores are held at once, in the first cache


class BatchAxis(NamedTuple):
    extent: Int
    sharing: Annotated[Int, OPERANDS]  # how many of its indices share one of each operand's
    steps: Annotated[Int, OPERANDS]


class Plan(NamedTuple):
    queries: Int
    keys: Int
    features: Int
    value_features: Int
    value_pitch: Int
    block_queries: Int
    is_causal: Int
    splits: Int
    split_keys: Int
    row_steps: Annotated[Int, OPERANDS]
    col_steps: Annotated[Int, OPERANDS]
    batch_axes: Int
    batch: Table  # of `BatchAxis`, from the last
    worker_bytes: Int
    # Where the parts of the scratch memory start, after the queries.
    keys_at: Int
    values_at: Int
    scores_at: Int
    sums_at: Int
    totals_at: Int
    peaks_at: Int
    new_peaks_at: Int
    rescales_at: Int


class Arguments(NamedTuple):
    operands: Annotated[Address, OPERANDS]
    scale: Float
    scratch: Address
    states: Address  # for each block of a split, by query: the sums, then their total and the peak


class Tiles(NamedTuple):
    rows: int
    key_vectors: int
    value_vectors: int
    width: int
    stages_values: bool = True
    stages_keys: bool = True
    is_split: bool = False

    @property
    def is_thin(self) -> bool:
        """With so few queries, the time goes on reading the keys and values once."""
        return self.rows == 1

    @property
    def panel(self) -> int:
        """The keys of one tile."""
        return self.key_vectors * self.width

    @property
    def value_panel(self) -> int:
        """The value features of one tile."""
        return self.value_vectors * self.width

    @property
    def stretch(self) -> int:
        return round_up(_STRETCH, self.panel)


@grid.task
def task(plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, *variant: Any) -> None:
    """It is compiled for each operand's dtype, and for `Tiles`."""
    _Block(plan, arguments, block, worker, *variant).run()


@grid.task
def merge(plan: Plan, arguments: Arguments, block: Lanes, worker: Lanes, *variant: Any) -> None:
    """A block has all the splits of its queries."""
    _Block(plan, arguments, block * plan.splits, worker, *variant).merge()


def _shift(peak: Lanes) -> Lanes:
    """What to take from scores. A query that sees no key yet must not get inf - inf."""
    return where(peak == -math.inf, 0, peak)


class _Block:
    def __init__(
        self,
        plan: Plan,
        arguments: Arguments,
        block: Lanes,
        worker: Lanes,
        stored: tuple[DType, ...],
        tiles: Tiles,
    ) -> None:
        native = dt.canonical("attention", stored[0])
        self.dtype, self.tiles, self.width = dt.compute_dtype(native), tiles, tiles.width
        self.plan = plan
        self.start = block % plan.splits * plan.split_keys if tiles.is_split else block.like(0)
        pitch = plan.value_pitch + 2
        states = Pointer.at(arguments.states, self.dtype) + block * plan.block_queries * pitch
        self.states = Matrix.dense(states, pitch)

        self.first_query, operands = self._operands(stored, arguments.operands, block)
        self.output, self.query, self.key, self.value, *self.masks = operands
        self.bool_masks = [mask for mask in self.masks if mask.corner.dtype == dt.BOOL]
        self.count = at_most(plan.queries - self.first_query, plan.block_queries)
        self.scale = arguments.scale.to(self.dtype)

        scratch = scratch_of(worker, arguments.scratch, plan.worker_bytes, self.dtype)
        self.lookahead = Lookahead()
        following = next_block(block, scratch, plan.worker_bytes)
        first, operands = self._operands(stored[:4], arguments.operands, following)
        _, query, self.next_key, self.next_value = operands
        self.next_query = query.starting(first, 0)

        self.query_pitch = round_up(plan.features, self.width)
        self.queries = Matrix.dense(scratch, self.query_pitch)
        self.keys, self.values = scratch + plan.keys_at, scratch + plan.values_at
        self.scores = Matrix.dense(scratch + plan.scores_at, tiles.stretch + self.width)
        self.sums = Matrix.dense(scratch + plan.sums_at, plan.value_pitch)
        self.totals = Matrix.dense(scratch + plan.totals_at, self.width)  # by lane until the end
        self.peaks, self.new_peaks = scratch + plan.peaks_at, scratch + plan.new_peaks_at
        self.rescales = scratch + plan.rescales_at

    def _operands(
        self, stored: tuple[DType, ...], addresses: Pointer, block: Lanes
    ) -> tuple[Lanes, list[Matrix]]:
        """A block's first query, and the matrices of its head."""
        block = block // self.plan.splits if self.tiles.is_split else block
        parts = (self.plan.queries + self.plan.block_queries - 1) // self.plan.block_queries
        head, first_query = block // parts, block % parts * self.plan.block_queries
        corners, rest = [Variable(addresses[i]) for i in range(len(stored))], Variable(head)
        for axis in steps(0, self.plan.batch_axes):
            along = read(
                BatchAxis, self.plan.batch.plus_bytes(axis * layout_of(BatchAxis).itemsize)
            )
            index, rest.value = rest.value % along.extent, rest.value // along.extent
            for i, corner in enumerate(corners):
                corner.value += index // along.sharing[i] * along.steps[i]
        return first_query, [
            Matrix(Pointer.at(corner.value, dtype), self.plan.row_steps[i], self.plan.col_steps[i])
            for i, (corner, dtype) in enumerate(zip(corners, stored, strict=True))
        ]

    def run(self) -> None:
        plan, causal = self.plan, self.plan.is_causal != 0
        self._begin()
        end = where(causal, self.first_query + self.count, self.start + plan.split_keys)
        end = at_most(end, plan.keys)
        for first_key in steps(self.start, end, self.tiles.stretch):
            keys = at_most(end - first_key, self.tiles.stretch)
            if self.tiles.stages_keys:
                self._stage_keys(first_key, keys)
            if self.tiles.stages_values:
                self._stage_values(first_key, keys)
            if not self.tiles.is_thin:
                self._look_ahead(first_key + keys, first_key + keys == end)
            blind = where(causal, at_least(first_key - self.first_query, 0), 0)
            for first_row in steps(blind - blind % self.tiles.rows, self.count, BAND):
                rows = at_most(self.count - first_row, BAND)
                # The keys of this stretch that the band's first query sees.
                seen = where(causal, self.first_query + first_row + 1 - first_key, keys)
                used = at_most(seen + rows - 1, keys)
                if self.tiles.is_thin:
                    self._score_by_dots(first_row, rows, first_key, used)
                else:
                    self._score(first_row, rows, used)
                for mask in self.masks:
                    self._mask(mask.starting(self.first_query + first_row, first_key), rows, used)
                self._hide(rows, used, seen)
                self._weigh(first_row, rows, used)
                self._add_values(first_row, rows, first_key, used, seen)
        if self.tiles.is_split:
            self._keep()
        else:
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
        if self.tiles.is_thin and self.tiles.stages_keys:
            clear(self.keys, plan.values_at - plan.keys_at)
        clear(self.sums.corner, plan.peaks_at - plan.sums_at)
        for index in steps(0, plan.rescales_at - plan.peaks_at, width):
            (self.peaks + index).store(constant(-math.inf, self.dtype, width))

    def _key_panel(self, first: Lanes) -> Matrix:
        return Matrix.dense(self.keys + first * self.plan.features, self.tiles.panel)

    def _value_panel(self, first: Lanes) -> Matrix:
        staged = at_most(self.plan.keys, self.tiles.stretch)
        return Matrix.dense(self.values + first * staged, self.tiles.value_panel)

    def _stage_keys(self, first_key: Lanes, keys: Lanes) -> None:
        """As rows for thin tiles, and else transposed into panels."""
        tiles, plan, width = self.tiles, self.plan, self.width
        key = self.key._replace(ahead=self.key.row_step * width)
        if tiles.is_thin:
            rows = Matrix.dense(self.keys, self.query_pitch)
            copy_matrix(rows, key.starting(first_key, 0), keys, plan.features, width)
            return
        for col in steps(0, keys, tiles.panel):
            panel, count = self._key_panel(col), at_most(keys - col, tiles.panel)
            with when(count < tiles.panel):
                clear(panel.corner, plan.features * tiles.panel)
            own = key.starting(first_key + col, 0).flipped()
            copy_matrix(panel, own, plan.features, count, width, transposing=True)

    def _stage_values(self, first_key: Lanes, keys: Lanes) -> None:
        tiles, plan, width = self.tiles, self.plan, self.width
        value = self.value._replace(ahead=self.value.row_step * width)
        for col in steps(0, plan.value_features, tiles.value_panel):
            count = at_most(plan.value_features - col, tiles.value_panel)
            copy_matrix(self._value_panel(col), value.starting(first_key, col), keys, count, width)

    def _look_ahead(self, next_key: Lanes, is_last: Lanes) -> None:
        """Choose what the products prefetch: the next stretch, or the start of the next block."""
        plan, lookahead = self.plan, self.lookahead
        lookahead.restart()
        with when(is_last):
            lookahead.add(
                self.output.starting(self.first_query, 0), self.count, plan.value_features
            )
            lookahead.add(self.next_query, self.count, plan.features)
        keys = at_most(plan.keys - where(is_last, 0, next_key), self.tiles.stretch)
        for own, following, cols in (
            (self.key, self.next_key, plan.features),
            (self.value, self.next_value, plan.value_features),
        ):
            address = where(is_last, following.corner.address, own.at(next_key, 0).address)
            lookahead.add(own._replace(corner=Pointer.at(address, own.corner.dtype)), keys, cols)
        products = self.count * keys * (plan.features + plan.value_features)
        lookahead.spread(products // (self.tiles.rows * self.tiles.panel))

    def _product(self, depth: Lanes, left: Matrix, right: Matrix, vectors: int) -> Any:
        return (accumulate if self.tiles.is_thin else self.lookahead.accumulate)(
            depth,
            lambda k, row: left.at(row, k).load(),
            lambda k, vector: right.at(k, vector * self.width).load(self.width),
            self.tiles.rows,
            vectors,
        )

    def _score(self, first_row: Lanes, rows: Lanes, keys: Lanes) -> None:
        tiles, features = self.tiles, self.plan.features
        for col in steps(0, keys, tiles.panel):
            for row in steps(0, rows, tiles.rows):
                queries = self.queries.starting(first_row + row, 0)
                tile = self._product(features, queries, self._key_panel(col), tiles.key_vectors)
                for line, scores in enumerate(tile):
                    for vector, score in enumerate(scores):
                        self.scores.at(row + line, col + vector * self.width).store(score)

    def _score_by_dots(self, first_row: Lanes, rows: Lanes, first_key: Lanes, keys: Lanes) -> None:
        """With vectors along the features, so that the keys need no transposing."""
        width, staged = self.width, Matrix.dense(self.keys, self.query_pitch)
        source = staged if self.tiles.stages_keys else self.key.starting(first_key, 0)

        def score(row: Lanes, col: Lanes) -> None:
            starts = [source.at(at_most(col + lane, keys - 1), 0) for lane in range(width)]
            (sums,) = accumulate(
                self.query_pitch // width,
                lambda k, _: self.queries.at(first_row + row, k * width).load(width),
                lambda k, lane: (starts[lane] + k * width).load(width),
                1,
                width,
                [[constant(0, self.dtype, width)] * width],
            )
            self.scores.at(row, col).store(functools.reduce(operator.add, transposed(sums)))

        for col in steps(0, keys, width):
            for row in steps(0, rows):
                score(row, col)

    def _mask(self, mask: Matrix, rows: Lanes, keys: Lanes) -> None:
        width, biases = self.width, Pointer.on_stack(self.dtype, self.tiles.stretch)
        for row in steps(0, rows):
            with when((row == 0) | (mask.row_step != 0)):
                own = mask.starting(row, 0)
                copy_matrix(Matrix.dense(biases, 0), own, row.like(1), keys, width)
            for col in steps(0, keys, width):
                bias, place = (biases + col).load(width), self.scores.at(row, col)
                if mask.corner.dtype == dt.BOOL:  # adding -inf would not hide NaN or inf
                    score = opaque(place.load(width))  # or LLVM makes a slow masked store
                    place.store(where(bias == 0, -math.inf, score))
                else:
                    place.store(place.load(width) + bias)

    def _hide(self, rows: Lanes, keys: Lanes, first_seen: Lanes) -> None:
        """Each query sees one key more than the one before, and none sees the spare lanes."""
        width = self.width
        for row in steps(0, rows):
            seen = clamp(first_seen + row, 0, keys)
            for col in steps(seen & -width, round_up(keys, 2 * width), width):
                inside = lane_numbers(self.dtype, width) < (seen - col).to(self.dtype)
                place = self.scores.at(row, col)
                place.store(where(inside, place.load(width), -math.inf))

    def _weigh(self, first_row: Lanes, rows: Lanes, keys: Lanes) -> None:
        """Turn the scores into weights. Each loop's rows are independent, so they overlap."""
        width, pair = self.width, 2 * self.width
        peaks, new_peaks = self.peaks + first_row, self.new_peaks + first_row
        for row in steps(0, rows):
            peak = Variable(peaks[row].spread(pair))
            for col in steps(0, keys, pair):
                peak.value = at_least(peak.value, self.scores.at(row, col).load(pair))
            new_peaks[row] = across_lanes(at_least, peak.value)
        for row in steps(0, rows, width):
            peak = (new_peaks + row).load(width)
            (self.rescales + row).store(decay((peaks + row).load(width) - _shift(peak)))
            (peaks + row).store(peak)
        for row in steps(0, rows):
            shift, total = _shift(new_peaks[row]), Variable(constant(0, self.dtype, width))
            for col in steps(0, keys, pair):
                weight = decay(self.scores.at(row, col).load(pair) - shift)
                self.scores.at(row, col).store(weight)
                total.value += weight[:width] + weight[width:]
            place = self.totals.at(first_row + row, 0)
            place.store(fma(place.load(width), self.rescales[row], total.value))

    def _add_values(
        self, first_row: Lanes, rows: Lanes, first_key: Lanes, keys: Lanes, first_seen: Lanes
    ) -> None:
        """A hidden value has a weight of zero, which hides it only if it is finite."""
        tiles = self.tiles
        hides = (first_seen < keys) | bool(self.bool_masks)

        def add(row: Lanes, col: Lanes, products: Sequence[Lanes]) -> None:
            rescale = self.rescales[row]
            for vector, product in enumerate(products):
                place = self.sums.at(first_row + row, col + vector * self.width)
                place.store(fma(place.load(self.width), rescale, product))

        def add_tile(values: Matrix, top: Lanes, col: Lanes) -> None:
            tile = self._product(keys, self.scores.starting(top, 0), values, tiles.value_vectors)

            def add_all() -> None:
                for line, products in enumerate(tile):
                    add(top + line, col, products)

            def add_seen() -> None:
                for row in steps(top, at_most(top + tiles.rows, rows)):
                    query, seen = (
                        self.first_query + first_row + row,
                        at_most(first_seen + row, keys),
                    )
                    masks = [mask.starting(query, first_key) for mask in self.bool_masks]
                    add(row, col, self._product_of_seen(row, values, seen, masks))

            # A value that is not finite shows in every row, whatever its weight there.
            is_spoilt = any_lane(~isfinite(functools.reduce(Lanes.__add__, tile[0])))
            choose(hides & is_spoilt, add_seen, add_all, likely=False)

        for col in steps(0, self.plan.value_features, tiles.value_panel):
            values = (
                self._value_panel(col)
                if tiles.stages_values
                else self.value.starting(first_key, col)
            )
            for top in steps(0, rows, tiles.rows):
                add_tile(values, top, col)

    def _product_of_seen(
        self, row: Lanes, values: Matrix, keys: Lanes, masks: list[Matrix]
    ) -> Sequence[Lanes]:
        """One row of a tile, with the same roundings, from the keys that the masks allow."""
        width = self.width
        sums = Variable((constant(0, self.dtype, width),) * self.tiles.value_vectors)
        for key in steps(0, keys):
            with when(masks[0].at(0, key).load() if masks else constant(True, dt.BOOL)):
                weight = self.scores.at(row, key).load().spread(width)
                sums.value = tuple(
                    add_product(total, weight, values.at(key, vector * width).load(width))
                    for vector, total in enumerate(sums.value)
                )
        return sums.value

    def _keep(self) -> None:
        width, pitch = self.width, self.plan.value_pitch
        for row in steps(0, self.count):
            for col in steps(0, pitch, width):
                self.states.at(row, col).store(self.sums.at(row, col).load(width))
            total = across_lanes(Lanes.__add__, self.totals.at(row, 0).load(width))
            self.states.at(row, pitch).store(total)
            self.states.at(row, pitch + 1).store(self.peaks[row])

    def merge(self) -> None:
        plan, width, pitch = self.plan, self.width, self.plan.value_pitch
        clear(self.sums.corner, plan.peaks_at - plan.sums_at)
        for row in steps(0, self.count):
            stop = plan.splits * plan.block_queries
            peak = Variable(constant(-math.inf, self.dtype))
            for state in steps(row, stop, plan.block_queries):
                peak.value = at_least(peak.value, self.states.at(state, pitch + 1).load())
            for state in steps(row, stop, plan.block_queries):
                weight = decay(self.states.at(state, pitch + 1).load() - _shift(peak.value))
                total = self.totals.at(row, 0)
                total.store(fma(self.states.at(state, pitch).load(), weight, total.load()))
                for col in steps(0, pitch, width):
                    own, sums = self.states.at(state, col).load(width), self.sums.at(row, col)
                    sums.store(fma(own, weight, sums.load(width)))
        self._finish()

    def _finish(self) -> None:
        width, features = self.width, self.plan.value_features
        for row in steps(0, self.count):
            total = across_lanes(Lanes.__add__, self.totals.at(row, 0).load(width))
            total = where(total == 0, 1, total)  # a query that sees no key gives zeros
            for col in steps(0, features, width):
                mean = self.sums.at(row, col).load(width) / total
                self.output.at(self.first_query + row, col).store_some(features - col, mean)
