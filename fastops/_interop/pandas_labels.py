"""Pointwise ops on pandas objects. pandas aligns them, and its arithmetic names the result."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fastops._dispatch.call import deliver
from fastops._interop.labels import errors_named, unshared, values_of, with_gaps_as_nan
from fastops._plan.operands import as_array, as_out, broadcast

_Labelled = pd.DataFrame | pd.Series | pd.Index


def pointwise(name: str, op: Callable[..., Any], operands: list[Any], out: Any) -> Any:
    operands = [x if isinstance(x, _Labelled) else _plain(name, x) for x in operands]
    labelled = [x for x in operands if isinstance(x, _Labelled)]
    if not labelled:
        return op(*operands, out=out)
    operands = aligned(name, operands)
    with errors_named(name):
        model = functools.reduce(
            operator.add, map(_emptied, labelled) if labelled[1:] else labelled
        )

    axes = []
    if not isinstance(model, pd.Index):
        kind = pd.DataFrame if model.ndim == 2 else pd.Series
        first = next(x for x in operands if isinstance(x, kind))
        axes = [axis.view() for axis in first.axes]  # so that renaming one leaves the operand's
    shape = tuple(map(len, axes)) or labelled[0].shape
    if (widened := broadcast(name, [x.shape for x in operands])) != shape:
        raise ValueError(f"{name}: the result has shape {widened}, but the labels have {shape}")

    def run(*values: Any) -> Any:
        return unshared(op(*values), values)

    if any(isinstance(x, pd.DataFrame) and len(set(x.dtypes)) > 1 for x in operands):
        columns = zip(*(_columns(name, x, shape) for x in operands), strict=True)
        results = [run(*values) for values in columns]
        if out is not None:
            return deliver(name, _as_one_array(name, results, out), out)
        result = model._constructor(dict(enumerate(results)), index=axes[0], copy=False)
        result.columns = axes[1]
    elif out is not None:
        return op(*(values_of(name, x) for x in operands), out=out)
    else:
        result = _labelled(name, run(*(values_of(name, x) for x in operands)), model, axes)
    with errors_named(name):
        return result.__finalize__(model) if axes else result


def aligned(name: str, operands: list[Any]) -> list[Any]:
    """With the same labels on every Series and DataFrame. Other operands stay as they are."""
    with errors_named(name):
        joined = _aligned(operands)
    return [_refilled(name, *pair) for pair in zip(operands, joined, strict=True)]


def _plain(name: str, operand: Any) -> np.ndarray:
    return as_array(name, values_of(name, operand))


def _aligned(operands: list[Any]) -> list[Any]:
    """Each joins all those before it. Frames go first, since a Series joins their columns."""
    operands = list(operands)
    kinds = (pd.DataFrame, pd.Series)
    order = [at for kind in kinds for at, x in enumerate(operands) if isinstance(x, kind)]
    for count, at in enumerate(order):
        newcomer = operands[at]
        for earlier in order[:count]:
            operands[earlier], joined = _align(operands[earlier], newcomer)
            operands[at] = joined if earlier == order[0] else operands[at]
    return operands


def _align(left: Any, right: Any) -> tuple[Any, Any]:
    if left.ndim != right.ndim:
        return left.align(right, axis=1)
    if all(a.equals(b) for a, b in zip(left.axes, right.axes, strict=True)):
        return left, right
    return left.align(right)


def _emptied(x: Any) -> Any:
    """Without its elements, so that a sum of these costs only its name, attrs, flags and type."""
    if isinstance(x, pd.DataFrame):
        return x.iloc[:0, :0]
    empty = x.iloc[:0] if isinstance(x, pd.Series) else x[:0]
    return empty if x.dtype.kind in "biufc" else empty.astype(bool)  # dates do not add up


def _refilled(name: str, before: Any, after: Any) -> Any:
    if after is before:
        return after
    if after.ndim == 1:
        return with_gaps_as_nan(name, before, after)
    bools = [at for at, dtype in enumerate(before.dtypes) if dtype == np.bool_]
    if bools and not any(dtype == np.object_ for dtype in before.dtypes):
        after, sample = after.copy(deep=False), before.iloc[:, bools[0]]
        for at in np.flatnonzero(after.dtypes == np.object_):
            after.isetitem(at, with_gaps_as_nan(name, sample, after.iloc[:, at]))
    return after


def _columns(name: str, x: Any, shape: tuple[int, ...]) -> list[Any]:
    """The operand's share of each column, so that every column keeps to its own dtype."""
    if isinstance(x, pd.DataFrame):
        return [values_of(name, column) for _, column in x.items()]
    x = values_of(name, x)
    return list(np.broadcast_to(x, shape).T) if x.ndim else [x] * shape[1]


def _as_one_array(name: str, columns: list[np.ndarray], out: Any) -> np.ndarray:
    """Each column is converted straight to the dtype of `out`, which may refuse it."""
    stacked = np.empty((len(columns[0]), len(columns)), as_out(name, out).dtype, "F")
    for column, target in zip(columns, stacked.T, strict=True):
        deliver(name, column, target)
    return stacked


def _labelled(name: str, values: np.ndarray, model: Any, axes: list[Any]) -> Any:
    if axes:  # `_constructor` and `__finalize__` are pandas' documented way to keep a subclass
        return model._constructor(values, *axes, copy=False)
    if values.dtype == np.float16:
        raise TypeError(f"{name}: a pandas Index cannot hold float16")
    return pd.Index(values, name=model.name, copy=False)
