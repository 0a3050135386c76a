"""`np.cov` and `np.corrcoef` of a few variables, where NumPy is bound by memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._interop.routes.conditions import is_plain
from fastops._interop.routes.screening import is_within
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._ops.define import Ref, planned
from fastops._ops.linalg import covariance
from fastops._ops.pointwise.casting import converter
from fastops._ops.samples import Call, Data, call
from fastops._ops.shape.joining import cat

_SMALLEST = 1 << 16
_MOST_VARIABLES = 16
_WHEN = f"2 to {_MOST_VARIABLES} real variables, without weights"


def _variables(m: Any, y: Any, rowvar: Any) -> list[ndarray] | None:
    """The arrays with a variable in each row, if they suit us."""
    arrays = [m] if y is None else [m, y]
    if type(rowvar) is not bool or underflow_matters():
        return None
    if not all(is_plain(x) and x.ndim <= 2 and x.dtype.kind != "c" for x in arrays):
        return None
    if not rowvar and any(x.ndim == 2 and len(x) == 1 for x in arrays):
        return None  # NumPy's versions differ on these
    rows = [x[None] if x.ndim == 1 else x if rowvar else x.T for x in arrays]
    count, observations = sum(map(len, rows)), rows[0].shape[1]
    return rows if 2 <= count <= _MOST_VARIABLES and rows[-1].shape[1] == observations else None


@planned("cov")
def _statistic(parts: Sequence[Ref], correction: int | None) -> Ref:
    """Covariances or, without a correction, correlations."""
    widen = converter("cov", dt.FLOAT64).run
    parts = [x if x.dtype == dt.FLOAT64 else widen(x) for x in parts]
    x = cat(parts) if parts[1:] else parts[0]
    return (
        covariance.corrcoef(x) if correction is None else covariance.cov(x, correction=correction)
    )


def _checked(parts: list[ndarray] | None, correction: int | None) -> ndarray | None:
    result = None if parts is None else _statistic(parts, correction)
    return result if result is not None and is_within(result) else None


def _may_be_constant(rows: ndarray) -> bool:
    """The rounding of its mean decides whether such a variable gets NaN and a warning."""
    spaced = rows[:, :: rows.shape[1] // 61 + 1]
    return bool((spaced == spaced[:, :1]).all(1).any())


def _samples(d: Data) -> list[Call]:
    return [call(d(4, d.size // 4)), call(d.rows(4), rowvar=False), call(d.flat, d(d.size))]


@route(np.cov, smallest=_SMALLEST, samples=_samples, when=_WHEN)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    if type(bias) is not bool or not (ddof is None or type(ddof) is int):
        return None
    return _checked(_variables(m, y, rowvar), int(not bias) if ddof is None else ddof)


@route(np.corrcoef, smallest=_SMALLEST, samples=_samples, when=_WHEN)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    parts = _variables(x, y, rowvar)
    return None if parts is None or any(map(_may_be_constant, parts)) else _checked(parts, None)
