"""Ops on Dask arrays, which stay lazy. Dtypes and errors come from a call on empty stand-ins."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop import blocks, merging
from fastops._ops.results import each_result
from fastops._plan import refs, steps
from fastops._plan.dims import many_dims
from fastops._plan.operands import as_array, broadcast, container_library, refuse_mask

_ROW_OPERANDS = ("input", "grad_output", "output")
_UNKNOWN = 2**30  # stands for a row's length that Dask does not know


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


def _refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise TypeError(f"{name}: a lazy result cannot be written to out")


def _as_lazy(name: str, x: Any) -> Any:
    _require_array(name, x)
    refuse_mask(name, getattr(x, "_meta", None))
    return x if isinstance(x, da.Array) else da.asarray(as_array(name, x))


def _by_block(
    name: str, task: Callable[..., Any], arrays: list[Any], dtype: dt.DType, **keywords: Any
) -> Any:
    """`task` on the blocks of arrays that broadcast. Dask's own alignment needs every size."""
    arrays, chunks = blocks.lined_up(name, arrays)
    axes = tuple(range(len(chunks)))
    return da.blockwise(
        functools.partial(_on_paired, name, blocks.paired_axes(arrays), task),
        axes,
        *(each for x in arrays for each in (x, axes[len(axes) - x.ndim :])),
        align_arrays=False,
        adjust_chunks=dict(enumerate(chunks)),
        meta=np.empty([0] * len(axes), dtype),
        token=name,
        **keywords,
    )


def _on_paired(name: str, pairs: Any, task: Callable[..., Any], /, *parts: Any, **more: Any) -> Any:
    blocks.check_pairs(name, pairs, parts)
    return task(*parts, **more)


def pointwise(name: str, op: Callable[..., Any], operands: list[Any], out: Any) -> Any:
    _refuse_out(name, out)
    arrays = [_as_lazy(name, x) for x in operands]
    broadcast(name, [_stand_in(x).shape for x in arrays])
    dtype = op(*(_stand_in(x, [0] * x.ndim) for x in arrays)).dtype
    return _by_block(name, functools.partial(_in_dtype, op, dtype), arrays, dtype)


def _in_dtype(op: Callable[..., Any], dtype: dt.DType, *parts: Any) -> Any:
    """A worker's default dtype need not be the one under which the graph was built."""
    result = op(*parts)
    if result.dtype == dtype:
        return result
    cast = OPS["cast"].function
    return cast(op(*(cast(x, dtype) if x.dtype in dt.INTEGER else x for x in parts)), dtype)


def other_op(name: str, arguments: dict[str, Any]) -> Any:
    for value in arguments.values():
        _require_array(name, value)
    function = OPS[name].function
    if name == "result_type":
        return function(*map(_stand_in, arguments.values()))
    _refuse_out(name, arguments.get("out"))
    if OPS[name].whole_axes and not arguments.get("training"):
        return _row_wise(name, arguments)
    key, x = next(iter(arguments.items()))
    others = (value for each, value in arguments.items() if each != key)
    is_alone = isinstance(x, da.Array) and not any(map(container_library, others))
    if is_alone and merging.merges(name, arguments, x.ndim):
        like = function(**{**arguments, key: _stand_in(x, np.minimum(x.shape, 1))})
        return merging.reduce(name, x, arguments, like)
    if is_alone and OPS[name].takes_dim_names and arguments.get("dim") is not None:
        return _along_dim(name, key, arguments)
    raise TypeError(f"{name}: would have to load the whole Dask array; call compute() first")


def _row_wise(name: str, arguments: dict[str, Any]) -> Any:
    keys = [key for key in _ROW_OPERANDS if key in arguments]
    rows = [_as_lazy(name, arguments[key]) for key in keys]
    first, last = rows[0], rows[-1]
    if first.ndim != last.ndim or (abs(np.subtract(first.shape, last.shape)) > 0).any():
        raise ValueError(f"{name}: expected one shape, got {first.shape} and {last.shape}")
    try:
        whole = set(OPS[name].whole_axes(arguments, first.ndim))  # type: ignore[misc]
    except (TypeError, ValueError, IndexError) as error:
        raise type(error)(f"{name}{error}") from None
    fixed = {key: value for key, value in arguments.items() if key not in keys}
    weights = {key: value for key, value in fixed.items() if isinstance(value, da.Array)}
    task = functools.partial(_on_rows, name, keys)
    task = functools.partial(task, **{k: x for k, x in fixed.items() if k not in weights})

    shape, weight_shape = _fitting_shapes(first.shape, fixed)
    shape = [n if axis in whole else 0 for axis, n in enumerate(shape)]
    stand_ins = {
        key: _stand_in(x, weight_shape if math.isnan(x.size) else None)
        for key, x in weights.items()
    }
    dtype = task(*(_stand_in(x, shape) for x in rows), **stand_ins).dtype

    rows[0] = _in_whole_rows(name, first, whole)
    weights = {key: blocks.unmasked(name, x) for key, x in weights.items()}
    if not math.isnan(first.size + last.size):
        rows[1:] = [blocks.unmasked(name, x).rechunk(rows[0].chunks) for x in rows[1:]]
    return _by_block(name, task, rows, dtype, **weights)


def _fitting_shapes(shape: Sequence[Any], fixed: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Those of the input and the weights. An unknown size is what the other arguments imply."""
    if "normalized_shape" in fixed:
        weight_shape = np.ravel(fixed["normalized_shape"]).tolist()
        start = len(shape) - len(weight_shape)
    else:  # weights go by channel
        lengths = [np.shape(x)[0] for x in fixed.values() if np.ndim(x) == 1]
        options = [*shape[1:2], *lengths, fixed.get("num_groups", 1)]
        start, weight_shape = 1, [next(n for n in options if n == n)]
    implied = dict(enumerate(weight_shape, start))
    return [n if n == n else implied.get(axis, 1) for axis, n in enumerate(shape)], weight_shape


def _in_whole_rows(name: str, x: Any, whole: set[int]) -> Any:
    if x.size > 0 and any(x.numblocks[axis] > 1 for axis in whole):
        # Other axes shrink to make up for the merged ones, so that a block keeps its size.
        chunks = {axis: -1 if axis in whole else "auto" for axis in range(x.ndim)}
        limit = math.prod(x.chunksize) * x.itemsize
        return blocks.unmasked(name, x).rechunk(chunks, block_size_limit=limit)
    return functools.reduce(functools.partial(blocks.joined, name), whole, x)


def _along_dim(name: str, key: str, arguments: dict[str, Any]) -> Any:
    """For ops that need whole rows, and may give several results or rows of another length."""
    x = _as_lazy(name, arguments[key])
    fixed = {each: value for each, value in arguments.items() if each != key}
    whole = many_dims(name, fixed["dim"], x.ndim)
    shape = [n if n == n else _UNKNOWN if axis in whole else 1 for axis, n in enumerate(x.shape)]
    _described(name, key, fixed, shape, x.dtype)  # for its errors
    drops_dims = "keepdim" in fixed and not fixed["keepdim"]
    fixed |= {"keepdim": True} if drops_dims else {}
    likes = _described(name, key, fixed, shape, x.dtype)

    first = likes[0] if isinstance(likes, tuple) else likes
    added = first.ndim - x.ndim  # in front, as for several quantiles
    resized = [axis + added for axis in whole if first.shape[axis + added] != shape[axis]]
    sizes = {axis: first.shape[axis] for axis in (*range(added), *resized)}
    rows = _in_whole_rows(name, x, set(whole))[(None,) * added]
    chunks = [(sizes[at],) if at in sizes else each for at, each in enumerate(rows.chunks)]
    dtypes = each_result(lambda like: like.dtype, likes)
    task = functools.partial(_on_whole_rows, name, key, fixed, added, sizes, dtypes)
    joint = rows.map_blocks(task, chunks=chunks, meta=np.empty([0] * rows.ndim), token=name)
    positions = itertools.count()

    def result(like: Any) -> Any:
        meta = np.empty([0] * rows.ndim, like.dtype)
        values = joint.map_blocks(operator.itemgetter(next(positions)), meta=meta)
        return values.squeeze(tuple(axis + added for axis in whole)) if drops_dims else values

    return each_result(result, likes)


def _described(name: str, key: str, fixed: dict[str, Any], shape: list[int], dtype: Any) -> Any:
    """The op's results as `Ref`s, which costs nothing however long the rows are."""
    with steps.recording():
        return OPS[name].function(**fixed, **{key: refs.new(shape, dt.canonical(name, dtype))})


def _on_whole_rows(
    name: str,
    key: str,
    fixed: dict[str, Any],
    added: int,
    sizes: dict[int, int],
    dtypes: Any,
    block: Any,
) -> tuple[Any, ...]:
    shape = [sizes.get(axis, n) for axis, n in enumerate(block.shape)]
    if 0 in shape:  # a block without rows, which not every op takes
        results = each_result(functools.partial(np.empty, shape), dtypes)
    else:
        results = OPS[name].function(**fixed, **{key: block.reshape(block.shape[added:])})
    return results if isinstance(results, tuple) else (results,)


def _on_rows(name: str, keys: list[str], /, *parts: Any, **fixed: Any) -> Any:
    return OPS[name].function(**dict(zip(keys, parts, strict=True)), **fixed)
