"""The blocks of Dask arrays: checking them, and lining up those of several arrays.

A chunk may be empty, and after a filter its size is unknown: NaN.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from fastops._plan.operands import refuse_mask

_ADVICE = "call compute_chunk_sizes() first"


def unmasked(name: str, x: Any) -> Any:
    """`meta` need not show that a block is masked, and joining blocks can drop a mask."""
    return x.map_blocks(functools.partial(_checked, name), meta=x._meta, token="unmasked")


def _checked(name: str, block: Any) -> Any:
    refuse_mask(name, block)
    return block


def joined(name: str, x: Any, axis: int) -> Any:
    """With one block along the axis. Unlike `rechunk`, this needs no sizes."""
    if x.numblocks[axis] == 1:
        return x
    # A graph by hand: `blockwise` fuses a new axis wrongly into a task that broadcasts it.
    key, tasks = f"joined-{tokenize(name, x, axis)}", {}
    concatenate = functools.partial(_concatenate, name, axis)
    chunks = (*x.chunks[:axis], (x.shape[axis],), *x.chunks[axis + 1 :])
    for at in np.ndindex(*map(len, chunks)):
        row = [(x.name, *at[:axis], each, *at[axis + 1 :]) for each in range(x.numblocks[axis])]
        tasks[(key, *at)] = concatenate, row
    return da.Array(HighLevelGraph.from_collections(key, tasks, [x]), key, chunks, meta=x._meta)


def _concatenate(name: str, axis: int, blocks: list[Any]) -> np.ndarray:
    return np.concatenate([_checked(name, block) for block in blocks], axis)


def lined_up(name: str, arrays: Sequence[Any]) -> tuple[list[Any], list[tuple[Any, ...]]]:
    """Arrays that broadcast, cut alike so that their blocks do, and the chunks of their result."""
    arrays, chunks = list(arrays), []
    for axis in range(-max(x.ndim for x in arrays), 0):
        present = [at for at, x in enumerate(arrays) if x.ndim >= -axis]
        sizes = _common_chunks(name, [arrays[at].chunks[axis] for at in present])
        for at in present:
            x = arrays[at]
            broadcasts = x.shape[axis] == 1 and sum(sizes) != 1
            arrays[at] = _cut(name, x, x.ndim + axis, (1,) if broadcasts else sizes)
        chunks.append(sizes)
    return arrays, chunks


def _common_chunks(name: str, options: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    options = [sizes for sizes in options if sum(sizes) != 1] or options
    known = [sizes for sizes in options if not math.isnan(sum(sizes))]
    counts = set(map(len, options))
    if len(known) == len(options):
        if len(set(known)) == 1:
            return known[0]
        edges = sorted({0}.union(*map(itertools.accumulate, known)))
        return tuple(b - a for a, b in itertools.pairwise(edges)) or (0,)
    if 1 in counts:  # one of them holds the axis whole already
        return (sum((known or options)[0]),)
    if len(counts) > 1 or len(set(known)) > 1:
        raise ValueError(f"{name}: chunks of unknown sizes do not line up; {_ADVICE}")
    return (known or options)[0]


def _cut(name: str, x: Any, axis: int, sizes: tuple[Any, ...]) -> Any:
    if len(sizes) == 1:
        return joined(name, x, axis)
    if math.isnan(x.shape[axis] + sum(sizes)) or x.chunks[axis] == sizes:
        return x
    return unmasked(name, x).rechunk({axis: sizes})


def paired_axes(arrays: Sequence[Any]) -> list[tuple[int, list[int]]]:
    """Each axis that was lined up on trust, and the positions of the arrays cut along it."""
    pairs = []
    for axis in range(-max(x.ndim for x in arrays), 0):
        cut = [at for at, x in enumerate(arrays) if x.ndim >= -axis and x.numblocks[axis] > 1]
        if cut[1:] and any(math.isnan(arrays[at].shape[axis]) for at in cut):
            pairs.append((axis, cut))
    return pairs


def check_pairs(name: str, pairs: list[tuple[int, list[int]]], blocks: Sequence[Any]) -> None:
    """A block that happens to have one element would otherwise broadcast."""
    for axis, positions in pairs:
        if len(sizes := {blocks[at].shape[axis] for at in positions}) > 1:
            raise ValueError(f"{name}: chunks of sizes {sorted(sizes)} do not line up; {_ADVICE}")
