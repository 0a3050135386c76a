"""Looking values up in a set or in a sorted sequence."""

import functools
from typing import Any, Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._kernels.index.checking import check_indices
from fastops._kernels.search.bisection import find_insertion_points
from fastops._kernels.search.membership import find_members
from fastops._ops.define import Out, Ref, Tensor, operator, planned
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.refs import AnyArray, new
from fastops._plan.steps import step

_PLAIN = frozenset(dt.ORDERED - dt.HALF)  # dtypes that need no promotion, in a set that is quick


@functools.lru_cache(maxsize=1024)
def _compared_in(name: str, a: Kind, b: Kind, default: DType) -> DType:
    """The common dtype, or for integers one that holds both. `default` only keys the cache."""
    if a.dtype in dt.COMPLEX or b.dtype in dt.COMPLEX:
        raise TypeError(f"{name}: not defined for {(a if a.dtype in dt.COMPLEX else b).dtype}")
    common = dt.common_dtype(name, (a, b))
    if common not in dt.INTEGER or (a.fits(common) and b.fits(common)):
        return common
    for wide in dt.INT64, dt.UINT64:
        if a.fits(wide) and b.fits(wide):
            return wide
    raise ValueError(f"{name}: no integer dtype holds both {_spelled(a)} and {_spelled(b)}")


def _spelled(kind: Kind) -> str:
    if kind.bounds is None:
        return str(kind.dtype)
    return "a negative integer" if kind.bounds[0] < 0 else f"{kind.bounds[1].bit_length()} bits"


def _comparable(name: str, first: Any, second: Any) -> tuple[AnyArray, AnyArray, DType]:
    """Two operands as arrays, and the dtype to compare them in."""
    are_arrays = type(first) is type(second) is ndarray
    if are_arrays and first.dtype == second.dtype and first.dtype in _PLAIN:
        return first, second, first.dtype
    pair = first, second
    kinds = [operands.kind_of(name, x) for x in pair]
    for k, kind in enumerate(kinds):
        if kind.tier == Tier.ZERO_DIM and kind.dtype in dt.INTEGER:
            value = 0 if isinstance(pair[k], Ref) else int(pair[k])  # 0 fits every dtype
            kinds[k] = kind._replace(bounds=operands.bounds_of(value))
    dtype = _compared_in(name, *kinds, dt.get_default_dtype())
    a, b = (operands.as_array(name, operands.storable(name, x, dtype)) for x in pair)
    return a, b, dtype


@operator(
    aten="isin.Scalar_Tensor isin.Tensor_Scalar isin.Tensor_Tensor",
    samples=lambda d: [call(d.x, d.row), call(d.x, d(3)), call(d.x, d.y)],
    domain=(-100, 100),
)
def isin(
    elements: Tensor | complex,
    test_elements: Tensor | complex,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Out = None,
) -> Tensor:
    """Whether each element equals one of `test_elements`. NaN equals nothing.

    The time is linear in the two sizes whatever the values, so `assume_unique` changes nothing.
    """
    return _isin(*_comparable("isin", elements, test_elements), assume_unique, invert, out=out)


@planned("isin")
def _isin(elements: Ref, members: Ref, dtype: DType, assume_unique: bool, invert: bool) -> Ref:
    if elements.dtype == dt.BOOL or members.dtype == dt.BOOL:
        raise TypeError("isin: not defined for bool")
    check_flags("isin", assume_unique=assume_unique, invert=invert)
    return step(find_members, new(elements.shape, dt.BOOL), elements, members, dtype, invert)


def _is_right(name: str, right: Any, side: Any) -> bool:
    if side is None:
        return bool(right)
    if not isinstance(side, str) or side not in ("left", "right"):
        raise ValueError(f"{name}: side must be 'left' or 'right', got {side!r}")
    if right and side == "left":
        raise ValueError(f"{name}: right=True contradicts side='left'")
    return side == "right"


def _check_sorter(name: str, sorter: Ref, shape: tuple[int, ...]) -> None:
    if dt.canonical(name, sorter.dtype) != dt.INT64:
        raise TypeError(f"{name}: the sorter must be int64, got {sorter.dtype}")
    if sorter.shape != shape:
        raise ValueError(f"{name}: the sorter has shape {sorter.shape}, but the sequence {shape}")
    check_indices(name, sorter, shape[-1], negative=False)


@operator(
    takes_self=True,
    samples=lambda d: [call(np.sort(d.row), d.x, right=right) for right in (False, True)],
    domain=(-100, 100),
)
def searchsorted(
    sorted_sequence: Tensor | complex,
    input: Tensor | complex,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
    out: Out = None,
) -> Tensor:
    """Where each value would go in the sequence's last dim: before its equals, or after if `right`.

    A sequence of several dims has a row for each row of the input. `sorter` holds the indices that
    sort it. NaN is greater than every number, as for `sort`; torch loses its way in a sequence that
    ends in NaNs.
    """
    compared = _comparable("searchsorted", sorted_sequence, input)
    return _searchsorted("searchsorted", *compared, out_int32, right, side, sorter, out=out)


@operator(
    takes_self=True,
    aten="bucketize.Tensor bucketize.Tensor_out bucketize.Scalar bucketize.Scalar_out",
    samples=lambda d: [call(d.x, np.sort(d.row), right=right) for right in (False, True)],
    domain=(-100, 100),
)
def bucketize(
    input: Tensor | complex,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Out = None,
) -> Tensor:
    """`searchsorted(boundaries, input)`, for a sorted vector of boundaries."""
    if boundaries.ndim != 1:
        raise ValueError(f"bucketize: boundaries must be 1-d, got shape {boundaries.shape}")
    compared = _comparable("bucketize", boundaries, input)
    return _bucketize("bucketize", *compared, out_int32, right, None, None, out=out)


def _insertion_points(
    name: str,
    sequence: Ref,
    values: Ref,
    dtype: DType,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Ref | None,
    out: Ref | None = None,
) -> Ref:
    check_flags(name, out_int32=out_int32, right=right)
    right, index = _is_right(name, right, side), dt.INT32 if out_int32 else dt.INT64
    if not sequence.ndim:
        raise ValueError(f"{name}: the sequence must have at least one dim, got shape ()")
    if sequence.ndim > 1 and sequence.shape[:-1] != values.shape[:-1]:
        raise ValueError(
            f"{name}: shapes {sequence.shape} and {values.shape} must agree up to the last dim"
        )
    if out_int32 and sequence.shape[-1] >= 2**31:
        raise ValueError(f"{name}: int32 cannot index {sequence.shape[-1]} elements")
    if isinstance(out, Ref) and dt.canonical(name, out.dtype) != index:
        raise TypeError(f"{name}: expected an output of {index}, got {out.dtype}")
    if sorter is not None:
        _check_sorter(name, sorter, sequence.shape)
    result = new(values.shape, index)
    return step(find_insertion_points, result, sequence, values, sorter, dtype, right)


_searchsorted = planned("searchsorted")(_insertion_points)
_bucketize = planned("bucketize")(_insertion_points)
