"""Sorting. NaN is greater than every number, and equal elements always keep their order."""

from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.sort import tasks
from fastops._kernels.sort.jobs import Job
from fastops._kernels.sort.sorting import LONGEST_INDEXED, sort_rows
from fastops._ops.define import OpKind, Ref, operator
from fastops._ops.reduce.index_out import check_index_out
from fastops._ops.results import ValuesAndIndices
from fastops._ops.samples import Call, Data, along_axes, call
from fastops._ops.settings import check_flags
from fastops._plan import dims, operands

SAMPLE_DOMAIN = (-100, 100)  # wide enough that integers seldom tie


def ordered_dtype(name: str, dtype: DType, allowed: frozenset[DType] = dt.ORDERED) -> DType:
    return dt.one_of(name, dtype, allowed)


def indexed_length(name: str, shape: tuple[int, ...], dim: int) -> int:
    length = shape[dim] if shape else 1
    if length > LONGEST_INDEXED:
        raise ValueError(f"{name}: indices need a dim of at most 2**32 elements, got {length}")
    return length


def sorted_values(name: str, input: Ref, dim: int | None) -> Ref:
    """Sorting without indices, along a valid `dim` or over everything."""
    ordered_dtype(name, input.dtype)
    shape = (input.size,) if dim is None else input.shape
    return sort_rows(Job(tasks.sort_values), input, dim, shape)[0]


def sorted_with_indices(
    name: str, input: Ref, dim: Any, descending: Any = False, stable: Any = True, out: Any = None
) -> ValuesAndIndices[Ref]:
    """For `argsort`, the values are None."""
    ordered_dtype(name, input.dtype)
    dim = dims.one_dim(name, dim, input.ndim)
    check_flags(name, descending=descending, stable=stable is None or stable)
    check_index_out(name, out, indexed_length(name, input.shape, dim))
    job = Job(tasks.sort_indices, name != "argsort", indices=True, descending=bool(descending))
    return ValuesAndIndices(*sort_rows(job, input, dim, input.shape))


def _both_ways(d: Data) -> list[Call]:
    return along_axes(d) + along_axes(d, descending=True)


@operator(kind=OpKind.RANKING, samples=_both_ways, domain=SAMPLE_DOMAIN, aten="sort")
def sort(
    input: Ref,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: tuple[Ref, Ref] | None = None,
) -> ValuesAndIndices[Ref]:
    """The elements in order along `dim`, and where they came from. Always stable.

    >>> values, indices = fo.sort([3.0, 1.0, 2.0])
    >>> values, indices
    (array([1., 2., 3.]), array([1, 2, 0]))
    """
    return sorted_with_indices("sort", input, dim, descending, stable, out)


@operator(kind=OpKind.RANKING, samples=_both_ways, domain=SAMPLE_DOMAIN)
def argsort(
    input: Ref,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool = False,
    out: Ref | None = None,
) -> Ref:
    """The indices of `sort`."""
    return sorted_with_indices("argsort", input, dim, descending, stable, out).indices


@operator(samples=lambda d: [call(d.x)], domain=SAMPLE_DOMAIN, aten="msort")
def msort(input: Ref) -> Ref:
    """The values of `sort` along the first dim."""
    return sorted_values("msort", input, 0)


@operator(
    kind=OpKind.RANKING,
    samples=lambda d: [call(d.x, 5), call(d.x, d.n // 2), *along_axes(d, 1), call(d.flat, 50)],
    domain=SAMPLE_DOMAIN,
    aten="topk",
)
def topk(
    input: Ref,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Ref, Ref] | None = None,
) -> ValuesAndIndices[Ref]:
    """The first `k` of a stable `sort` along `dim`, descending if `largest`. Always sorted.

    >>> values, indices = fo.topk([3.0, 9.0, 1.0, 7.0], k=2)
    >>> values, indices
    (array([9., 7.]), array([1, 3]))
    """
    ordered_dtype("topk", input.dtype, dt.REAL)
    shape, dim = input.shape, dims.one_dim("topk", dim, input.ndim)
    k, length = operands.as_int("topk", "k", k), indexed_length("topk", shape, dim)
    check_flags("topk", largest=largest, sorted=sorted)
    if not 0 <= k <= length:
        raise ValueError(f"topk: k={k} is out of range for a dim of {length} elements")
    if k == length or not shape:
        return sorted_with_indices("topk", input, dim, largest, out=out)
    check_index_out("topk", out, length)
    job = Job(tasks.top, indices=True, descending=bool(largest), kept=k)
    return ValuesAndIndices(*sort_rows(job, input, dim, (*shape[:dim], k, *shape[dim + 1 :])))
