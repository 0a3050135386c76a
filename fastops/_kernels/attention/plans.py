"""Cutting attention into blocks, and laying out their scratch memory."""

import math
from collections.abc import Sequence

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.attention.block import BAND, Arguments, BatchAxis, Plan, Tiles, merge, task
from fastops._kernels.common.staging import new_scratch
from fastops._kernels.gemm.tile import tile_shape
from fastops._plan.grid import Grid
from fastops._plan.refs import Ref, new
from fastops._plan.strides import broadcast_strides, layout_of
from fastops._runtime import threads
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.records import flattened
from fastops._simd.lang.target import vector_width

_MOST_QUERIES = 192  # in a block; enough to repay staging the keys and values
_FEWEST_QUERIES = 48
_ENOUGH_BLOCKS = 64
# Results depend on the splits, so those depend neither on the threads nor on the batch.
SHORTEST_SPLIT = 2048  # keys
_MOST_SPLITS = 16


def attend(out: Ref, operands: Sequence[Ref], scale: float, is_causal: bool) -> None:
    """Fill `out`, which is not empty, from the query, key, value and any mask.

    Their batch axes divide `out`'s: neighbouring heads share a key where there are fewer keys.
    """
    if out.shape[-2] == 1 and out.ndim > 2 and not is_causal:
        operands, out = _heads_as_queries(operands, out)
    arrays, (_, key, value, *_) = (out, *operands), operands
    dtype = dt.compute_dtype(out.dtype)
    (*batch, queries, value_features), (keys, features) = out.shape, key.shape[-2:]
    tiles, heads = _tiles_for(dtype, queries, key, value), math.prod(batch)
    most = min(max(queries * heads // _ENOUGH_BLOCKS, _FEWEST_QUERIES), _MOST_QUERIES)
    block_queries = round_up(ceil_div(queries, ceil_div(queries, most)), tiles.rows)
    groups = heads * ceil_div(queries, block_queries)
    may_split = tiles.is_thin and not is_causal
    splits = max(min(keys // SHORTEST_SPLIT, _MOST_SPLITS), 1) if may_split else 1
    split_keys = round_up(max(ceil_div(keys, splits), 1), tiles.stretch)
    splits = max(ceil_div(keys, split_keys), 1)
    tiles = tiles._replace(is_split=splits > 1)
    value_pitch = round_up(value_features, tiles.value_panel)
    staged, per_query = min(keys, tiles.stretch), round_up(block_queries, tiles.width) + tiles.width
    steps = [broadcast_strides(layout_of(x), out.ndim) for x in arrays]

    end = block_queries * round_up(features, tiles.width)

    def reserve(elements: int) -> int:
        nonlocal end
        end += elements
        return end - elements

    plan = Plan(
        queries=queries,
        keys=keys,
        features=features,
        value_features=value_features,
        value_pitch=value_pitch,
        block_queries=block_queries,
        is_causal=is_causal,
        splits=splits,
        split_keys=split_keys,
        row_steps=[each[-2] for each in steps],
        col_steps=[each[-1] for each in steps],
        batch_axes=len(batch),
        batch=[flattened(_batch_axis(arrays, steps, k)) for k in range(-3, -out.ndim - 1, -1)],
        keys_at=reserve(round_up(staged, tiles.panel) * round_up(features, tiles.width)),
        values_at=reserve(staged * value_pitch),
        scores_at=reserve(BAND * (tiles.stretch + tiles.width)),
        sums_at=reserve(block_queries * value_pitch),
        totals_at=reserve(block_queries * tiles.width),
        peaks_at=reserve(per_query),
        new_peaks_at=reserve(per_query),
        rescales_at=reserve(per_query),
        worker_bytes=round_up(end * dtype.itemsize, CACHE_LINE) + CACHE_LINE,  # for `next_block`
    )
    blocks = groups * splits
    nanoseconds = (
        heads * (queries + 8) * keys * (features + value_features + 32) / (4 * tiles.width)
    )
    workers = min(blocks, threads.get_num_threads())
    variant = tuple(x.dtype for x in arrays), tiles
    scratch = new_scratch(workers, plan.worker_bytes)
    states = new([blocks, block_queries, value_pitch + 2], dtype) if splits > 1 else None
    arguments = Arguments(operands=arrays, scale=scale, scratch=scratch, states=states)
    Grid(task(*variant).address, blocks, nanoseconds, plan, workers).launch(arguments)
    if states is not None:
        Grid(merge(*variant).address, groups, states.size / 4, plan, workers).launch(arguments)


def _heads_as_queries(operands: Sequence[Ref], out: Ref) -> tuple[Sequence[Ref], Ref]:
    """Lone queries whose heads share a key and value become the rows of one head."""
    query, key, value, *masks = operands
    heads, shared = out.shape[-3], math.lcm(*key.shape[-3:-2], *value.shape[-3:-2])
    if shared == heads:
        return operands, out

    def regrouped(x: Ref) -> Ref:
        if x.shape[-3:-2] != (heads,):
            return x
        return x.reshape(*x.shape[:-3], shared, heads // shared, x.shape[-1])

    return [regrouped(query), key, value, *map(regrouped, masks)], regrouped(out)


def _batch_axis(arrays: Sequence[Ref], steps: Sequence[Sequence[int]], axis: int) -> BatchAxis:
    """`axis` is negative. The first of the arrays is the output."""
    extent = arrays[0].shape[axis]
    sharing = [extent // (x.shape[axis] if x.ndim >= -axis else 1) for x in arrays]
    return BatchAxis(extent=extent, sharing=sharing, steps=[each[axis] for each in steps])


def _tiles_for(dtype: DType, queries: int, key: Ref, value: Ref) -> Tiles:
    (rows, vectors), width = tile_shape(dtype), vector_width(dtype)
    least_waste = min(range(vectors, 1, -1), key=lambda n: round_up(value.shape[-1], n * width))
    if queries > 2:
        return Tiles(rows, vectors, least_waste, width)

    def is_staged(x: Ref, unit: int) -> bool:
        return x.dtype != dtype or x.strides[-1] != dtype.itemsize or x.shape[-1] % unit != 0

    staged = is_staged(value, least_waste * width), is_staged(key, width)
    return Tiles(1, vectors, least_waste, width, *staged)
