"""Cutting attention into blocks, and laying out their scratch memory."""

import functools
import math
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div, round_up
from fastops._kernels.attention.block import BAND, OPERANDS, Plan, Tiles, task
from fastops._kernels.common.staging import new_scratch
from fastops._kernels.gemm.tile import tile_shape
from fastops._plan.grid import Grid
from fastops._plan.strides import Layout, layout_of
from fastops._runtime import threads
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.target import vector_width

_MOST_QUERIES = 192  # in a block; enough to repay staging the keys and values
_FEWEST_QUERIES = 48
_ENOUGH_BLOCKS = 64


def attend(operands: list[np.ndarray], out: np.ndarray, scale: float, is_causal: bool) -> None:
    """Fill `out`, which is not empty, from the query, key, value and any mask.

    Their batch axes divide `out`'s: neighbouring heads share a key where there are fewer keys.
    """
    if out.shape[-2] == 1 and out.ndim > 2 and not is_causal:
        operands, out = _heads_as_queries(operands, out)
    layouts = tuple([layout_of(x) for x in (out, *operands)])
    grid, *room = _plan(layouts, is_causal, threads.get_num_threads())
    grid.run(new_scratch(*room), scale, out, *operands)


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
def _plan(layouts: tuple[Layout, ...], is_causal: bool, most_workers: int) -> tuple[Grid, int, int]:
    """The grid, its workers, and the bytes of scratch memory for each."""
    stored, (shape, _, key_shape, *_), strides = zip(*layouts, strict=True)
    dtype = dt.compute_dtype(dt.canonical("attention", stored[0]))
    (*batch, queries, value_features), (keys, features) = shape, key_shape[-2:]
    values_are_ready = stored[3] == dtype and strides[3][-1] == dtype.itemsize
    tiles, heads = _tiles_for(dtype, queries, value_features, values_are_ready), math.prod(batch)
    most = min(max(queries * heads // _ENOUGH_BLOCKS, _FEWEST_QUERIES), _MOST_QUERIES)
    block_queries = round_up(ceil_div(queries, ceil_div(queries, most)), tiles.rows)
    value_pitch = round_up(value_features, tiles.value_panel)
    staged = min(keys, tiles.stretch)
    parts = [
        block_queries * round_up(features, tiles.width),
        round_up(staged, tiles.panel) * features,
        staged * value_pitch,
        BAND * (tiles.stretch + tiles.width),
        block_queries * value_pitch,
        block_queries * tiles.width,
        *[round_up(block_queries, tiles.width) + tiles.width] * 3,
    ]
    *starts, elements = np.cumsum(parts).tolist()
    worker_bytes = round_up(elements * dtype.itemsize, CACHE_LINE) + CACHE_LINE  # for `next_block`
    sizes = queries, keys, features, value_features, value_pitch, block_queries
    words = list(Plan(*sizes, is_causal, len(batch), worker_bytes, *starts))

    broadcast = [_broadcast(layout[1], layout[2], len(shape)) for layout in layouts]
    broadcast += [_broadcast((), (), len(shape))] * (OPERANDS - len(layouts))
    words += [step for axes in broadcast for _, step in axes[-2:]]
    for axis in reversed(range(len(batch))):
        words.append(batch[axis])
        for own, step in (axes[axis] for axes in broadcast):
            words += batch[axis] // own, step

    blocks = heads * ceil_div(queries, block_queries)
    nanoseconds = (
        heads * (queries + 8) * keys * (features + value_features + 32) / (4 * tiles.width)
    )
    workers = min(blocks, most_workers)
    return Grid(task(stored, tiles), blocks, nanoseconds, words, workers), workers, worker_bytes


def _broadcast(
    shape: tuple[int, ...], strides: tuple[int, ...], ndim: int
) -> list[tuple[int, int]]:
    """The extent and step of each of `ndim` axes."""
    own = [(extent, step * (extent != 1)) for extent, step in zip(shape, strides, strict=True)]
    return [(1, 0)] * (ndim - len(shape)) + own


def _tiles_for(dtype: DType, queries: int, value_features: int, values_are_ready: bool) -> Tiles:
    (rows, vectors), width = tile_shape(dtype), vector_width(dtype)
    least_waste = min(range(vectors, 1, -1), key=lambda n: round_up(value_features, n * width))
    if queries > 2:
        return Tiles(rows, vectors, least_waste, width, True)
    in_place = values_are_ready and value_features % (least_waste * width) == 0
    return Tiles(1, vectors, least_waste, width, not in_place)
