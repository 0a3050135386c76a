"""Sorting. NaN is greater than every number, and equal elements always keep their order."""

import math
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Description, Job
from fastops._kernels.sort.sorting import LONGEST_INDEXED, run
from fastops._ops.define import ArrayLike, Out, Tensor, operator
from fastops._ops.results import ValuesAndIndices
from fastops._ops.settings import check_flags
from fastops._plan import dims, operands


def ordered_dtype(name: str, dtype: DType, allowed: frozenset[DType] = dt.ORDERED) -> DType:
    dtype = dt.canonical(name, dtype)
    if dtype not in allowed:
        raise TypeError(f"{name}: not defined for {dtype}")
    return dtype


def indexed_length(name: str, shape: tuple[int, ...], dim: int) -> int:
    length = shape[dim] if shape else 1
    if length > LONGEST_INDEXED:
        raise ValueError(f"{name}: indices need a dim of at most 2**32 elements, got {length}")
    return length


def describe_values(
    name: str, dtype: DType, shape: tuple[int, ...], dim: int | None
) -> Description:
    """Sorting without indices, along a valid `dim` or over everything."""
    shape = (math.prod(shape),) if dim is None else shape
    return Description(shape, (ordered_dtype(name, dtype),), dim, Job(tasks.sort_values))


def describe_sort(
    name: str, dtype: DType, shape: tuple[int, ...], dim: Any, descending: Any, stable: Any
) -> Description:
    dtype, dim = ordered_dtype(name, dtype), dims.one_dim(name, dim, len(shape))
    check_flags(name, descending=descending, stable=stable is None or stable)
    indexed_length(name, shape, dim)
    job = Job(tasks.sort_indices, name != "argsort", True, bool(descending))
    return Description(shape, (dtype, dt.INT64) if job.values else (dt.INT64,), dim, job)


def describe_topk(
    name: str, dtype: DType, shape: tuple[int, ...], k: Any, dim: Any, largest: Any, sorted: Any
) -> Description:
    dtype, dim = ordered_dtype(name, dtype, dt.REAL), dims.one_dim(name, dim, len(shape))
    k, length = operands.as_int(name, "k", k), indexed_length(name, shape, dim)
    check_flags(name, largest=largest, sorted=sorted)
    if not 0 <= k <= length:
        raise ValueError(f"{name}: k={k} is out of range for a dim of {length} elements")
    if k == length or not shape:
        return describe_sort(name, dtype, shape, dim, largest, True)
    job = Job(tasks.top, True, True, bool(largest), k)
    return Description((*shape[:dim], k, *shape[dim + 1 :]), (dtype, dt.INT64), dim, job)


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
    return ValuesAndIndices(*run(describe_sort, "sort", input, (dim, descending, stable), out))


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
    return run(describe_sort, "argsort", input, (dim, descending, stable), out)[0]


@operator(aten="msort")
def msort(input: ArrayLike, *, out: Out = None) -> Tensor:
    """The values of `sort` along the first dim."""
    return run(describe_values, "msort", input, (0,), out)[0]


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
    return ValuesAndIndices(*run(describe_topk, "topk", input, (k, dim, largest, sorted), out))
