"""Reductions of Dask arrays: a summary of each block, merged in a tree, then finished."""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop import summaries
from fastops._interop.summaries import Dims, Merge, Summary, run
from fastops._kernels.fold.reduction import EmptyReductionError
from fastops._ops.results import ValuesAndIndices
from fastops._plan.dims import many_dims
from fastops._plan.operands import as_array


def _total(name: str, arguments: dict[str, Any], dtype: dt.DType) -> Merge:
    if dtype in dt.INTEGRAL:
        return summaries.Twice("sum", "sum")
    return summaries.Total(skips_nan=name.startswith("nan"), averages=name.endswith("mean"))


def _spread(name: str, arguments: dict[str, Any], dtype: dt.DType) -> Merge:
    unbiased = arguments["dim"] if type(arguments["dim"]) is bool else arguments["unbiased"]
    correction = arguments["correction"]
    correction = (unbiased is None or unbiased) if correction is None else correction
    return summaries.Spread(float(correction), root=name.startswith("std"))


def _extreme(name: str, arguments: dict[str, Any], dtype: dt.DType) -> Merge:
    if name in ("amax", "amin") or (name in ("max", "min") and arguments["dim"] is None):
        return summaries.Extreme(name[-3:])
    return summaries.Located(name[-3:], with_values=not name.startswith("arg"))


def _norm(name: str, arguments: dict[str, Any], dtype: dt.DType) -> Merge:
    order = arguments["p" if name == "norm" else "ord"]
    return summaries.Norm(2.0 if order is None or isinstance(order, str) else float(order))


# By an op's `summary`. Each takes the op's name, its arguments and the dtype of its result.
MERGES: dict[str, Callable[[str, dict[str, Any], dt.DType], Merge]] = {
    "total": _total,
    "spread": _spread,
    "extreme": _extreme,
    "norm": _norm,
    "itself": lambda name, *_: summaries.Twice(name, name),
    "count": lambda name, *_: summaries.Twice(name, "sum"),
    "logsumexp": lambda *_: summaries.LogSumExp(),
}


def merges(name: str, arguments: dict[str, Any], ndim: int) -> bool:
    """Of the matrix norms, only Frobenius' is a vector norm too."""
    if name == "norm":
        return arguments["p"] != "nuc"
    if name != "linalg.norm":
        return OPS[name].summary is not None
    count = ndim if arguments["dim"] is None else np.size(arguments["dim"])
    return count != 2 or arguments["ord"] in (None, "fro")


def _packed(summary: Summary, ndim: int) -> np.ndarray:
    """As one structured array, which Dask can concatenate."""
    shape = next(iter(summary.values())).shape[:ndim]
    records = np.empty(shape, [(key, x.dtype, x.shape[ndim:]) for key, x in summary.items()])
    for key, part in summary.items():
        records[key] = part
    return records


def _unpacked(records: np.ndarray) -> Summary:
    return {key: records[key] for key in records.dtype.names or ()}


def _summarise(name: str, how: Merge, dims: Dims, dtype: dt.DType, block: Any) -> np.ndarray:
    x = as_array(name, block)
    if x.dtype != dtype:
        drops_nan = name == "nansum" and dtype in dt.INTEGRAL  # which would make a number of it
        x = run("cast", run("where", run("isnan", x), False, x) if drops_nan else x, dtype)
    with np.errstate(all="ignore"):
        return _packed(how.summarise(x, dims), x.ndim)


def _merge(how: Merge, records: np.ndarray, axis: Dims, keepdims: bool) -> np.ndarray:
    with np.errstate(all="ignore"):
        return _packed(how.merge(_unpacked(records), axis), records.ndim)


def _finish(name: str, how: Merge, position: int, dtype: dt.DType, records: Any) -> Any:
    if how.needs_elements and not records["count"].all():
        raise EmptyReductionError(f"{name}: cannot reduce over an empty axis")
    with np.errstate(all="ignore"):
        return run("cast", how.finish(_unpacked(records))[position], dtype)


def reduce(name: str, x: Any, arguments: dict[str, Any], like: Any) -> Any:
    """`like` is the op's result on a stand-in, for which the arguments have been checked."""
    dim = None if type(arguments["dim"]) is bool else arguments["dim"]
    keepdim = arguments.get("keepdim") and x.ndim
    likes = like if isinstance(like, tuple) else (like,)
    how = MERGES[OPS[name].summary or ""](name, arguments, likes[0].dtype)
    if name in ("all", "any") and isinstance(dim, list | tuple) and not dim:  # over no axis at all
        x, dim, keepdim = x[None], 0, False
    x = x if x.ndim else x[None]
    dims = many_dims(name, dim, x.ndim)
    dtype = likes[0].dtype if name == "logsumexp" else arguments.get("dtype")
    dtype = dt.canonical(name, x.dtype if dtype is None else dtype)

    summarise = functools.partial(_summarise, name, how, dims, dtype)
    meta = summarise(np.ones([1] * x.ndim, x.dtype))
    chunks = [(1,) * len(sizes) if axis in dims else sizes for axis, sizes in enumerate(x.chunks)]
    records = da.map_blocks(summarise, x, chunks=chunks, meta=meta, token=name)
    merge = functools.partial(_merge, how)
    records = da.reduction(
        records, _as_is, merge, dims, True, meta.dtype, combine=merge, meta=meta, name=name
    )

    def result(position: int, dtype: dt.DType) -> Any:
        finish = functools.partial(_finish, name, how, position, dtype)
        finished = records.map_blocks(finish, meta=np.empty([0] * x.ndim, dtype))
        return finished if keepdim else finished.squeeze(dims)

    results = [result(position, each.dtype) for position, each in enumerate(likes)]
    if isinstance(like, ValuesAndIndices):
        return ValuesAndIndices(*results)
    return tuple(results) if isinstance(like, tuple) else results[0]


def _as_is(records: np.ndarray, axis: Dims, keepdims: bool) -> np.ndarray:
    return records
