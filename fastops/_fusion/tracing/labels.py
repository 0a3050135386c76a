"""Arithmetic on pandas and xarray objects, where it is the same as on their values.

That holds for float64 data with one set of labels and no attributes, so that nothing is aligned
and no version's rule for keeping attributes matters.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._fusion.calls.pointwise import UFUNCS
from fastops._fusion.calls.table import HANDLERS, Gives, Handler
from fastops._fusion.errors import Unsupported
from fastops._fusion.evaluation import Evaluation
from fastops._fusion.tracing.values import Prologue, Value
from fastops._graph.nodes import work_of
from fastops._plan.operands import container_library

_ARITHMETIC = frozenset(
    "absolute add arccos arcsin arctan arctan2 ceil cos cosh divide equal exp expm1 floor greater "
    "greater_equal hypot less less_equal log log10 log1p log2 maximum minimum multiply negative "
    "not_equal power sin sinh sqrt square subtract tan tanh".split()
)


def plain_values(obj: Any) -> np.ndarray | None:
    kind = type(obj)
    if kind.__module__.partition(".")[0] != container_library(obj) or getattr(obj, "attrs", True):
        return None
    if hasattr(kind, "name") and type(obj.name) not in (str, int, type(None)):
        return None
    if kind.__name__ == "DataArray":
        is_plain = type(obj.variable._data) is np.ndarray and len(set(obj.dims)) == obj.ndim > 0
        is_plain = is_plain and not any(x.attrs for x in obj.coords.values())
        return obj.data if is_plain and obj.dtype == dt.FLOAT64 else None
    if kind.__name__ not in ("Series", "DataFrame") or not obj.flags.allows_duplicate_labels:
        return None
    dtypes = obj.dtypes if obj.ndim == 2 else [obj.dtype]
    is_plain = obj.size and all(isinstance(x, np.dtype) and x == dt.FLOAT64 for x in dtypes)
    return obj.to_numpy() if is_plain else None


def have_same_labels(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or a.shape != b.shape:
        return False
    if hasattr(type(a), "axes"):
        return all(x.is_(y) and x.names == y.names for x, y in zip(a.axes, b.axes, strict=True))
    return a.dims == b.dims and a.coords.identical(b.coords) and {*a.xindexes} == {*b.xindexes}


def relabelled(values: np.ndarray, first: Any, *others: Any) -> Any:
    if hasattr(type(first), "columns"):
        return type(first)(values, first.index, first.columns, copy=False)
    name = first.name if all(x.name == first.name for x in others) else None
    if hasattr(type(first), "axes"):
        return type(first)(values, first.index, name=name, copy=False)
    result = type(first)(values, first.coords, first.dims)
    result.name = name
    return result


def values_of(prologue: Prologue, value: Value) -> tuple[str, np.ndarray]:
    """An expression for the array under a labelled object, and that array."""
    array = plain_values(value.example)
    made = prologue.computed(f"{prologue.name_of(plain_values)}({value.name})", array)
    if not prologue.is_array(made) or array is None:
        raise Unsupported("it has attributes, or data that is not float64")
    return made.name or "", array


def sources_of(
    prologue: Prologue, handler: Handler, arrays: Sequence[Value], made: Evaluation, is_new: bool
) -> list[Value]:
    """The labelled objects behind the call that was just made on these arrays."""
    each = [x.labelled or ([x] if container_library(x.example) else []) for x in arrays]
    sources = list(dict.fromkeys(x for found in each for x in found))
    if not sources:
        return []
    work = work_of(made.steps[-1]) if is_new and handler.gives is Gives.ELEMENTS else None
    is_arithmetic = work and work[0].name in _ARITHMETIC and set(work[0].dtypes) == {dt.FLOAT64}
    are_floats = all(x.ref is None or x.ref.dtype == dt.FLOAT64 for x in arrays)
    if not (is_arithmetic and are_floats and all(each) and handler.overhead < 1000):
        raise Unsupported("its labels matter")
    is_operator = any(HANDLERS[x] is handler for x in UFUNCS)
    if len(arrays) > 1 and not is_operator and container_library(sources[0].example) == "xarray":
        raise Unsupported("xarray names this result by a rule of its own")
    for other in sources[1:]:
        if not have_same_labels(sources[0].example, other.example):
            raise Unsupported("its labels must be aligned")
        prologue.require(f"{prologue.name_of(have_same_labels)}({sources[0].name}, {other.name})")
    return sources
