"""Checks on data and on `out`, for where NumPy would warn or raise and our kernels do not."""

import math
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS
from fastops._kernels.map.pointwise import Parameter, Search
from fastops._simd.lang.lanes import Lanes


def _exceeds(x: Lanes, limit: Parameter) -> Lanes:
    return abs(x) > limit


def _escapes(x: Lanes, limit: Parameter) -> Lanes:
    return ~(abs(x) <= limit)


any_exceeds = Search("reduce", _exceeds, FLOATS)
_any_escapes = Search("reduce", _escapes, FLOATS)


def _found(search: Search, x: ndarray, limit: float) -> bool:
    if x.dtype.kind != "c":
        return x.dtype.kind == "f" and search.run(x, min(limit, dt.largest(x.dtype)))
    parts = [x.view(x.real.dtype)] if x.ndim and x.strides[-1] == x.itemsize else [x.real, x.imag]
    return any(_found(search, part, limit) for part in parts)


def is_within(x: ndarray, limit: float = math.inf) -> bool:
    """Whether all real and imaginary parts are finite and no larger than this."""
    return not _found(_any_escapes, x, limit)


def fits(out: Any, result: ndarray) -> bool:
    same = type(out) is ndarray and (out.shape, out.dtype) == (result.shape, result.dtype)
    return same and out.flags.writeable


def delivered(result: ndarray, out: Any) -> ndarray | None:
    """`out` with the result in it, or None unless it fits exactly."""
    if not fits(out, result):
        return None
    out[...] = result
    return out


def is_quiet_product(result: ndarray, factors: Sequence[ndarray]) -> bool:
    """Whether these sums of products met no overflow or infinity, so that NumPy would not warn.

    NaNs that came from the factors raise no flag, and spread alike in any order of operations.
    """
    if is_within(result):
        return True
    if result.dtype.kind == "c":
        return False  # which part is NaN depends on the formula
    terms = math.prod([x.size for x in factors])
    limit = (dt.largest(result.dtype) / terms) ** (1 / len(factors))
    return all(x.dtype.kind == "f" and not _found(any_exceeds, x, limit) for x in factors)
