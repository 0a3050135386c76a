"""`sort` and `argsort`.

The order that NumPy's default `argsort` gives to equal elements is not defined, but a program's
output can depend on it. So rows with ties are left to NumPy.
"""

import operator
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_index

from fastops._core import dtypes as dt
from fastops._interop.routes.planning import repays_plan
from fastops._interop.routes.table import route
from fastops._ops.define import Ref, planned
from fastops._ops.reduce.sorting import sorted_values, sorted_with_indices
from fastops._ops.samples import Call, Data, call

SMALLEST = 1 << 15
_REPAYS_AT_ONCE = 1 << 17  # for a stable sort; NumPy's default is four times as quick
_TINY_ROW = 8  # elements; longer rows are as quick in NumPy's unstable sort
_DTYPES = frozenset(x for x in dt.REAL - dt.HALF if x.itemsize >= 4)
_STABLE_KINDS = {None: False, "quicksort": False, "stable": True, "mergesort": True}
_LONGEST_UNTIED = 2048  # in 32 bits, a longer row is likely to have ties by chance
_SAMPLED = 32  # one element in so many is looked at beforehand
_RUN = 8  # adjacent elements in the sample of a long row


@planned("sort")
def _values(a: Ref, axis: int) -> Ref:
    return sorted_values("sort", a, axis)


@planned("argsort")
def _order(a: Ref, axis: int, with_values: bool) -> Any:
    return tuple(sorted_with_indices("sort" if with_values else "argsort", a, axis))


def _checked(a: Any, axis: Any, kind: Any, order: Any, stable: Any) -> Any:
    """The array, its axis and whether the sort is stable, if this call is for us."""
    if type(a) is not ndarray or a.dtype not in _DTYPES or order is not None or not a.size:
        return None
    if kind not in _STABLE_KINDS or (kind is not None and stable is not None) or type(axis) is bool:
        return None
    stable = _STABLE_KINDS[kind] or bool(stable)
    if not repays_plan(
        a.size >= _REPAYS_AT_ONCE * (1 if stable else 4), "sort", a.shape, a.strides
    ):
        return None
    a, axis = (a.ravel(), 0) if axis is None else (a, operator.index(axis))
    axis = normalize_axis_index(axis, a.ndim)
    return (a, axis, stable) if a.shape[axis] > 1 else None


def _sample(a: ndarray, axis: int) -> ndarray:
    """Rows that stand for all: some whole ones, or short runs from the whole of the first."""
    rows = a.swapaxes(axis, -1)
    if a.ndim > 1 and (a.size >= _SAMPLED * a.shape[axis] or a.shape[axis] < 4 * _SAMPLED * _RUN):
        longest = rows.shape.index(max(rows.shape[:-1]))
        return rows[(slice(None),) * longest + (slice(None, None, _SAMPLED),)]
    row, period = rows[(0,) * (a.ndim - 1)], _SAMPLED * _RUN
    return row[: len(row) // period * period].reshape(-1, period)[:, :_RUN].reshape(1, -1)


def is_shuffled(a: ndarray, axis: int) -> bool:
    """NumPy can take linear time on rows that are nearly in order, either way."""
    sample = _sample(a, axis)
    spaced = sample[..., ::_RUN] if sample.shape[-1] > 8 * _RUN else sample
    falls = np.count_nonzero(spaced[..., 1:] < spaced[..., :-1]) / spaced[..., 1:].size
    return bool(0.2 < falls < 0.8)


def _rises(ordered: ndarray) -> ndarray:
    """Where sorted rows have neither a tie nor a NaN."""
    return ordered[..., :-1] < ordered[..., 1:]


def _samples(d: Data) -> list[Call]:
    x = d(_REPAYS_AT_ONCE // 256, 256) + 5  # which of two zeros comes first is not defined
    arrays = [(x, -1), (x, 0), (x.reshape(-1), 0), (x.reshape(-1, 8), 1)]
    kinds: list[dict[str, Any]] = [{}, {"kind": "stable"}]
    return [*(call(*each, **kind) for each in arrays for kind in kinds), call(x, None, stable=True)]


@route(np.sort, smallest=SMALLEST, samples=_samples, when="a stable kind, or rows of up to 8")
def _sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    if not (found := _checked(a, axis, kind, order, stable)):
        return None
    a, axis, stable = found
    if not (stable or a.shape[axis] <= _TINY_ROW) or not is_shuffled(a, axis):
        return None
    if a.flags.c_contiguous or a.ndim == 1:
        return _values(a, axis)
    return _values(a.T, a.ndim - 1 - axis).T if a.flags.f_contiguous else None


@route(
    np.argsort,
    smallest=SMALLEST,
    samples=_samples,
    when="a stable kind, or rows without ties",
)
def _argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Any:
    if not (found := _checked(a, axis, kind, order, stable)):
        return None
    a, axis, stable = found
    if not (stable or a.itemsize == 8 or a.shape[axis] <= _LONGEST_UNTIED):
        return None
    if not is_shuffled(a, axis):
        return None
    if stable:
        return _order(a, axis, False)[1]
    sample = _sample(a, axis)
    if 8 * np.count_nonzero(~_rises(np.sort(sample))) > sample.size // sample.shape[-1]:
        return None
    values, indices = _order(a, axis, True)
    if not (rises := _rises(values.swapaxes(axis, -1))).all():
        tied = ~rises.all(-1)
        indices.swapaxes(axis, -1)[tied] = a.swapaxes(axis, -1)[tied].argsort()
    return indices
