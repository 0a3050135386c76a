"""Sorting. NaN is greater than every number, and equal elements always keep their order."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastops import _dtypes as dt
from fastops._dtypes import DType
from fastops._engine import dims, operands, sort_tasks, sorting
from fastops._engine.sorting import Job
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.results import ValuesAndIndices


class Description(NamedTuple):
    shape: tuple[int, ...]
    dtypes: tuple[DType, ...]
    dim: int
    job: Job


def ordered_dtype(name: str, dtype: DType, allowed: frozenset[DType] = dt.ORDERED) -> DType:
    dtype = dt.canonical(name, dtype)
    if dtype not in allowed:
        raise TypeError(f"{name}: not defined for {dtype}")
    return dtype


def check_flags(name: str, **flags: Any) -> None:
    for label, value in flags.items():
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name}: {label} must be a bool, got {value!r}")


def indexed_length(name: str, shape: tuple[int, ...], dim: int) -> int:
    length = shape[dim] if shape else 1
    if length > sorting.LONGEST_INDEXED:
        raise ValueError(f"{name}: indices need a dim of at most 2**32 elements, got {length}")
    return length


@functools.lru_cache(maxsize=256)
def describe_sort(
    name: str, dtype: DType, shape: tuple[int, ...], dim: int, descending: bool
) -> Description:
    dtype, dim = ordered_dtype(name, dtype), dims.one_dim(name, dim, len(shape))
    if name == "msort":
        return Description(shape, (dtype,), dim, Job(sort_tasks.sort_values))
    indexed_length(name, shape, dim)
    job = Job(sort_tasks.sort_indices, name != "argsort", True, bool(descending))
    return Description(shape, (dtype, dt.INT64) if job.values else (dt.INT64,), dim, job)


@functools.lru_cache(maxsize=256)
def describe_topk(
    dtype: DType, shape: tuple[int, ...], k: int, dim: int, largest: bool
) -> Description:
    dtype, dim = ordered_dtype("topk", dtype, dt.REAL), dims.one_dim("topk", dim, len(shape))
    length = indexed_length("topk", shape, dim)
    if not 0 <= k <= length:
        raise ValueError(f"topk: k={k} is out of range for a dim of {length} elements")
    if k == length or not shape:
        return describe_sort("topk", dtype, shape, dim, largest)
    job = Job(sort_tasks.top, True, True, bool(largest), k)
    return Description((*shape[:dim], k, *shape[dim + 1 :]), (dtype, dt.INT64), dim, job)


def run(name: str, description: Description, input: Any, array: Tensor, out: Any) -> Any:
    shape, dtypes, dim, job = description
    compute = functools.partial(sorting.run, job, array, dim, *(() if job.values else (None,)))
    return sorting.fill(name, input, array, shape, dtypes, out, compute)


def _sort(name: str, input: Any, dim: Any, descending: Any, stable: Any, out: Any) -> Any:
    array, dim = operands.as_tensor(name, input), operands.as_int(name, "dim", dim)
    check_flags(name, descending=descending, stable=stable is None or stable)
    return run(
        name, describe_sort(name, array.dtype, array.shape, dim, descending), input, array, out
    )


@operator()
def sort(
    input: ArrayLike,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The elements in order along `dim`, and where they came from. Always stable."""
    return ValuesAndIndices(*_sort("sort", input, dim, descending, stable, out))


@operator()
def argsort(
    input: ArrayLike,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Out = None,
) -> Tensor:
    """The indices of `sort`."""
    return _sort("argsort", input, dim, descending, stable, out)[0]


@operator()
def msort(input: ArrayLike, *, out: Out = None) -> Tensor:
    """The values of `sort` along the first dim."""
    array = operands.as_tensor("msort", input)
    description = describe_sort("msort", array.dtype, array.shape, 0, False)
    return run("msort", description, input, array, out)[0]


@operator()
def topk(
    input: ArrayLike,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The first `k` of a stable `sort` along `dim`, descending if `largest`. Always sorted."""
    array = operands.as_tensor("topk", input)
    k, dim = operands.as_int("topk", "k", k), operands.as_int("topk", "dim", dim)
    check_flags("topk", largest=largest, sorted=sorted)
    description = describe_topk(array.dtype, array.shape, k, dim, largest)
    return ValuesAndIndices(*run("topk", description, input, array, out))
