"""Reductions of Dask arrays: a summary of each block, merged in a tree, then finished.

A summary is a dict of arrays that keep the reduced dims. Floats are summarised in double precision.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np

from fastops import _dtypes as dt
from fastops._engine.dims import many_dims
from fastops._ops.results import ValuesAndIndices
from fastops._registry import OPS

Summary: TypeAlias = dict[str, np.ndarray]
Dims: TypeAlias = tuple[int, ...]


def _op(name: str, *arguments: Any, **keywords: Any) -> Any:
    return OPS[name].function(*arguments, **keywords)


def _wide(dtype: dt.DType) -> dt.DType | None:
    return dt.COMPLEX128 if dtype in dt.COMPLEX else dt.FLOAT64 if dtype in dt.FLOATING else None


class Merge(NamedTuple):
    summarise: Callable[[np.ndarray, Dims], Summary]
    merge: Callable[[Summary, Dims], Summary]
    finish: Callable[[Summary, float], tuple[np.ndarray, ...]]  # also takes the correction


def _twice(first: str, then: str, widens: bool = False) -> Merge:
    def summarise(x: np.ndarray, dims: Dims) -> Summary:
        x = _op("cast", x, _wide(x.dtype) or x.dtype) if widens else x
        return {"value": _reduced(first, x, dims)}

    return Merge(
        summarise,
        lambda s, dims: {"value": _reduced(then, s["value"], dims)},
        lambda s, _: (s["value"],),
    )


def _reduced(name: str, x: np.ndarray, dims: Dims) -> np.ndarray:
    if name == "prod":  # which takes one dim at a time
        return functools.reduce(lambda y, dim: _op(name, y, dim, True), dims or (0,), x)
    if name in ("sum", "nansum"):
        return _op(name, x, dims, True, dtype=_wide(x.dtype))
    if name == "count_nonzero":
        return np.expand_dims(_op(name, x, dims), dims)
    return _op(name, x, dims, True)


def _counted(like: np.ndarray, x: np.ndarray, dims: Dims) -> np.ndarray:
    return np.full(like.shape, float(math.prod(x.shape[dim] for dim in dims)))


def _averaging(skips_nan: bool) -> Merge:
    def summarise(x: np.ndarray, dims: Dims) -> Summary:
        total = _reduced("nansum" if skips_nan else "sum", x, dims)
        count = _counted(total, x, dims)
        return {
            "total": total,
            "count": count - _reduced("sum", _op("isnan", x), dims) if skips_nan else count,
        }

    def merge(summary: Summary, dims: Dims) -> Summary:
        return {key: _reduced("sum", part, dims) for key, part in summary.items()}

    return Merge(summarise, merge, lambda s, _: (_op("div", s["total"], s["count"]),))


def _spread(root: bool) -> Merge:
    def summarise(x: np.ndarray, dims: Dims) -> Summary:
        variance, mean = _op("var_mean", _op("cast", x, _wide(x.dtype)), dims, False, True)
        count = _counted(mean, x, dims)
        return {
            "count": count,
            "mean": np.where(count, mean, 0),
            "squares": np.where(count, _op("mul", variance, count), 0),
        }

    def merge(s: Summary, dims: Dims) -> Summary:
        count = _reduced("sum", s["count"], dims)
        mean = _reduced(
            "sum", _op("mul", s["mean"], _op("div", s["count"], np.maximum(count, 1))), dims
        )
        gaps = _op("square", _op("abs", _op("sub", s["mean"], mean)))
        squares = _reduced("sum", _op("addcmul", s["squares"], gaps, s["count"]), dims)
        return {"count": count, "mean": mean, "squares": squares}

    def finish(s: Summary, correction: float) -> tuple[np.ndarray, ...]:
        variance = _op("div", s["squares"], np.maximum(s["count"] - correction, 0))
        return _op("sqrt", variance) if root else variance, np.where(s["count"], s["mean"], np.nan)

    return Merge(summarise, merge, finish)


def _locating(extreme: str, with_values: bool) -> Merge:
    """The index is within the block, until `_summarise` makes it the whole array's."""

    def summarise(x: np.ndarray, dims: Dims) -> Summary:
        if len(dims) == 1:
            value, index = _op(extreme, x, dims[0], True)
        else:
            value, index = (y.reshape([1] * x.ndim) for y in _op(extreme, x.reshape(-1), 0))
        return {"value": value, "index": index}

    def merge(s: Summary, dims: Dims) -> Summary:
        value = _reduced(f"a{extreme}", s["value"], dims)
        wins = _op("logical_or", _op("eq", s["value"], value), _op("isnan", s["value"]))
        return {
            "value": value,
            "index": _reduced("amin", np.where(wins, s["index"], 2**63 - 1), dims),
        }

    return Merge(
        summarise, merge, lambda s, _: (s["value"], s["index"]) if with_values else (s["index"],)
    )


MERGES: dict[str, Merge] = {
    **{name: _twice(name, "sum") for name in ("sum", "nansum", "count_nonzero")},
    **{name: _twice(name, name) for name in ("all", "any", "amax", "amin")},
    **{name: _twice(name, name, widens=True) for name in ("prod", "logsumexp")},
    **{name: _locating(name, with_values=True) for name in ("max", "min")},
    **{f"arg{name}": _locating(name, with_values=False) for name in ("max", "min")},
    **{name: _spread(name.startswith("std")) for name in ("var", "std", "var_mean", "std_mean")},
    "mean": _averaging(skips_nan=False),
    "nanmean": _averaging(skips_nan=True),
}


def _packed(summary: Summary) -> np.ndarray:
    """As one structured array, which Dask can concatenate."""
    shape = next(iter(summary.values())).shape
    records = np.empty(shape, [(key, part.dtype) for key, part in summary.items()])
    for key, part in summary.items():
        records[key] = part
    return records


def _unpacked(records: np.ndarray) -> Summary:
    return {key: records[key] for key in records.dtype.names or ()}


def _summarise(name: str, dims: Dims, block: Any, block_info: Any = None) -> np.ndarray:
    summary = MERGES[name].summarise(np.asarray(block), dims)
    if "index" in summary and block_info and dims:
        place = block_info[0]
        inside = np.unravel_index(summary["index"], [block.shape[dim] for dim in dims])
        whole = [
            index + place["array-location"][dim][0] for index, dim in zip(inside, dims, strict=True)
        ]
        summary["index"] = np.ravel_multi_index(tuple(whole), [place["shape"][dim] for dim in dims])
    return _packed(summary)


def _merge(name: str, records: np.ndarray, axis: Dims, keepdims: bool) -> np.ndarray:
    return _packed(MERGES[name].merge(_unpacked(records), axis))


def _finish(name: str, correction: float, position: int, dtype: dt.DType, records: Any) -> Any:
    return _op("cast", MERGES[name].finish(_unpacked(records), correction)[position], dtype)


def reduce(name: str, x: Any, arguments: dict[str, Any], like: Any) -> Any:
    """`like` is the op's result on a stand-in, for which the arguments have been checked."""
    dim, unbiased = arguments["dim"], arguments.get("unbiased")
    dim, unbiased = (None, dim) if type(dim) is bool else (dim, unbiased)
    correction = arguments.get("correction")
    correction = float(unbiased is None or unbiased) if correction is None else float(correction)
    if name in ("max", "min") and dim is None:
        name = f"a{name}"
    if name in ("all", "any") and isinstance(dim, list | tuple) and not dim:
        return _op("cast", _op("ne", x, 0), like.dtype)
    dims = many_dims(name, dim, x.ndim)
    if arguments.get("dtype") is not None or name == "logsumexp":
        x = _op("cast", x, like.dtype)
    if name in ("amax", "amin", "max", "min", "argmax", "argmin"):  # an empty block has no extreme
        if any(math.isnan(x.shape[dim]) for dim in dims):
            raise ValueError(f"{name}: chunk sizes are unknown; call compute_chunk_sizes() first")
        x = x.rechunk({dim: tuple(n for n in x.chunks[dim] if n) for dim in dims})

    meta = _summarise(name, dims, np.ones([1] * x.ndim, x.dtype))
    chunks = [(1,) * len(sizes) if axis in dims else sizes for axis, sizes in enumerate(x.chunks)]
    records = da.map_blocks(
        functools.partial(_summarise, name, dims), x, chunks=chunks, meta=meta, token=name
    )
    merge = functools.partial(_merge, name)
    if dims:
        records = da.reduction(records, merge, merge, dims, True, meta.dtype, meta=meta, name=name)

    def result(position: int, dtype: dt.DType) -> Any:
        finish = functools.partial(_finish, name, correction, position, dtype)
        finished = records.map_blocks(finish, meta=np.empty([0] * x.ndim, dtype))
        return finished if arguments.get("keepdim") else finished.squeeze(dims)

    if not isinstance(like, tuple):
        return result(0, like.dtype)
    results = [result(position, each.dtype) for position, each in enumerate(like)]
    return ValuesAndIndices(*results) if isinstance(like, ValuesAndIndices) else tuple(results)
