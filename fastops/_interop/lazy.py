"""Ops on Dask arrays, which stay lazy. Dtypes and errors come from a call on empty stand-ins."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import dask.array as da
import numpy as np

from fastops import _dtypes as dt
from fastops._engine import dims
from fastops._engine.operands import as_array, broadcast, container_library
from fastops._interop import merging
from fastops._registry import OPS


def _trailing(arguments: dict[str, Any], ndim: int) -> Iterable[int]:
    return range(max(ndim - np.size(arguments["normalized_shape"]), 0), ndim)


def _along_dim(arguments: dict[str, Any], ndim: int) -> Iterable[int]:
    dim = arguments["dim"]
    return range(ndim) if dim is None else dims.many_dims("", dim, ndim)


# For each row-wise op: the axes that a block must hold whole.
_WHOLE_AXES: dict[str, Callable[[dict[str, Any], int], Iterable[int]]] = {
    **dict.fromkeys(("softmax", "log_softmax", "normalize"), _along_dim),
    **dict.fromkeys(("softmax_backward_data", "log_softmax_backward_data"), _along_dim),
    **dict.fromkeys(("layer_norm", "rms_norm"), _trailing),
    **dict.fromkeys(("batch_norm", "prelu"), lambda arguments, ndim: range(1, min(ndim, 2))),
    "group_norm": lambda arguments, ndim: range(1, ndim),
    "renorm": lambda arguments, ndim: set(range(ndim)) - set(_along_dim(arguments, ndim)),
}
_ROW_OPERANDS = ("input", "grad_output", "output")


def _require_array(name: str, value: Any) -> None:
    if container_library(value) == "dask" and not isinstance(value, da.Array):
        raise TypeError(
            f"{name}: of Dask's collections only arrays work, got {type(value).__name__}"
        )


def _stand_in(x: Any, shape: Iterable[float] | None = None) -> Any:
    if not isinstance(x, da.Array):
        return x
    if isinstance(x._meta, np.ma.MaskedArray):
        return x._meta  # for the op to refuse
    extents = (1 if math.isnan(n) else int(n) for n in (x.shape if shape is None else shape))
    return np.broadcast_to(np.ones((), x.dtype), tuple(extents))


def pointwise(name: str, op: Callable[..., Any], operands: list[Any]) -> Any:
    for operand in operands:
        _require_array(name, operand)
    plain = (x if isinstance(x, da.Array) else as_array(name, np.asanyarray(x)) for x in operands)
    arrays = [da.asanyarray(x) for x in plain]
    ndim = len(broadcast(name, [_stand_in(x).shape for x in arrays]))
    dtype = op(*(_stand_in(x, [0] * x.ndim) for x in arrays)).dtype
    axes = tuple(range(ndim))
    indexed = [each for x in arrays for each in (x, axes[ndim - x.ndim :])]
    task = functools.partial(_in_dtype, op, dtype)
    return da.blockwise(task, axes, *indexed, meta=np.empty([0] * ndim, dtype), token=name)


def _in_dtype(op: Callable[..., Any], dtype: dt.DType, *blocks: Any) -> Any:
    """A worker's default dtype need not be the one under which the graph was built."""
    result = op(*blocks)
    if result.dtype == dtype:
        return result
    cast = OPS["cast"].function
    return cast(op(*(cast(x, dtype) if x.dtype in dt.INTEGER else x for x in blocks)), dtype)


def other_op(name: str, arguments: dict[str, Any]) -> Any:
    for value in arguments.values():
        _require_array(name, value)
    function = OPS[name].function
    if name == "result_type":
        return function(*map(_stand_in, arguments.values()))
    if arguments.get("out") is not None:
        raise TypeError(f"{name}: a lazy result cannot be written to out")
    if name in _WHOLE_AXES and not arguments.get("training"):
        return _row_wise(name, arguments)
    if name in merging.MERGES and isinstance(x := arguments["input"], da.Array):
        like = function(**{**arguments, "input": _stand_in(x, np.minimum(x.shape, 1))})
        return merging.reduce(name, x, arguments, like)
    raise TypeError(f"{name}: would have to load the whole Dask array; call compute() first")


def _row_wise(name: str, arguments: dict[str, Any]) -> Any:
    keys = [key for key in _ROW_OPERANDS if key in arguments]
    rows = [da.asanyarray(arguments[key]) for key in keys]
    if len({x.shape for x in rows}) > 1:
        raise ValueError(f"{name}: expected one shape, got {rows[0].shape} and {rows[1].shape}")
    try:
        whole = set(_WHOLE_AXES[name](arguments, rows[0].ndim))
    except (TypeError, ValueError, IndexError) as error:
        raise type(error)(f"{name}{error}") from None
    shape = [n if axis in whole else 0 for axis, n in enumerate(rows[0].shape)]
    fixed = {key: value for key, value in arguments.items() if key not in keys}
    stand_ins = {key: _stand_in(value) for key, value in fixed.items()}
    dtype = _on_blocks(*(_stand_in(x, shape) for x in rows), op=name, keys=keys, **stand_ins).dtype

    # Other axes shrink to make up for the merged ones, so that a block keeps its size.
    first = rows[0]
    if any(first.numblocks[axis] > 1 for axis in whole):
        chunks = {axis: -1 if axis in whole else "auto" for axis in range(first.ndim)}
        first = first.rechunk(chunks, block_size_limit=math.prod(first.chunksize) * first.itemsize)
    rows = [x.rechunk(first.chunks) for x in rows]
    task = functools.partial(_on_blocks, op=name, keys=keys)
    weights = {key: value for key, value in fixed.items() if isinstance(value, da.Array)}
    task = functools.partial(task, **{k: x for k, x in fixed.items() if k not in weights})
    return da.map_blocks(task, *rows, meta=np.empty([0] * first.ndim, dtype), token=name, **weights)


def _on_blocks(*blocks: Any, op: str, keys: list[str], **fixed: Any) -> Any:
    return OPS[op].function(**dict(zip(keys, blocks, strict=True)), **fixed)
