"""The way from a user's arguments to a statistic's function of plain arrays, and back."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.imports import import_module
from fastops._plan.operands import ResultSubclass, as_array, container_library
from fastops._stats.checks import many_axes

_Arguments = ParamSpec("_Arguments")
# For each axis of a result: the axis of the first array whose labels it has, or a new axis's name.
Axes: TypeAlias = list[int | str]
_SPELLINGS = {"dim": "axis", "min_periods": "min_count"}  # xarray's and pandas', and ours


@dataclasses.dataclass(frozen=True)
class Call:
    """A statistic with its settings. Call it on plain arrays, with any settings to change.

    It pickles by name, so Dask can send it to other processes.
    """

    function: Callable[..., Any]
    keys: tuple[str, ...]  # of the arguments that are arrays in this call
    settings: dict[str, Any]  # all the others, defaults included

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *arrays: Any, **changes: Any) -> Any:
        return self.function(**dict(zip(self.keys, arrays, strict=True)), **self.settings | changes)


def same_axes(call: Call, ndim: int) -> Axes:
    return list(range(ndim))


def kept_axes(call: Call, ndim: int) -> Axes:
    reduced = many_axes(call.name, call.settings["axis"], ndim)
    return [axis for axis in range(ndim) if axis not in reduced]


def handles_dask(call: Call, *arrays: Any) -> Any:
    """The `lazily` of a function that checks its settings and then tells Dask arrays apart."""
    plain = inspect.unwrap(call.function)
    return dataclasses.replace(call, function=plain)(*arrays)


def any_lazy(*arrays: Any) -> bool:
    return any(type(x) is not np.ndarray for x in arrays)


def statistic(
    lazily: Callable[..., Any],
    *,
    arrays: str = "a",
    axes: Callable[[Call, int], Axes] = same_axes,
) -> Callable[[Callable[_Arguments, Any]], Callable[_Arguments, Any]]:
    """Publish a function of plain, real ndarrays, so that it takes any kind of array.

    `arrays` names the arguments that are arrays. One that ends in `?` may be a number instead,
    and is then a setting. If any is a Dask array, the result is `lazily(call, *arrays)`, where the
    others are ndarrays and no setting has been checked yet. `axes(call, ndim)` says where the
    labels of the first array go. A dim's name in `axis` has become a number before either runs.
    """
    names = [word.rstrip("?") for word in arrays.split()]
    optional = {word[:-1] for word in arrays.split() if word.endswith("?")}

    def publish(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
        name, signature = function.__name__, inspect.signature(function)
        places = [(list(signature.parameters).index(key), key) for key in names]

        @functools.wraps(function)
        def public(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
            for at, key in places:
                value = args[at] if at < len(args) else kwargs.get(key)
                if not (_is_plain(value) or (key in optional and type(value) is float)):
                    break
            else:
                return function(*args, **kwargs)
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as error:
                known = signature.parameters
                ours = [y for x, y in _SPELLINGS.items() if x in kwargs and y in known]
                advice = f"; use {' and '.join(ours)}" if ours else ""
                raise TypeError(f"{name}: {error}{advice}") from None
            bound.apply_defaults()
            settings = dict(bound.arguments)
            keys = tuple(x for x in names if x not in optional or _is_array(settings[x]))
            given = [settings.pop(key) for key in keys]
            if "labels" in keys:
                _check_labels(name, given[keys.index("labels")])
            call = Call(public, keys, settings)
            if {"xarray", "pandas"} & set(map(container_library, given)):
                labels = import_module("fastops._stats.labels")
                return labels.labelled(call, given, unlabelled, axes)
            return unlabelled(call, given)

        def unlabelled(call: Call, given: list[Any]) -> Any:
            values = [_coerced(name, x) for x in given]
            if any(map(container_library, values)):
                return lazily(call, *values)
            result = function(**dict(zip(call.keys, values, strict=True)), **call.settings)  # type: ignore[call-arg]
            keeps_type = isinstance(given[0], ResultSubclass) and type(result) is np.ndarray
            return result.view(type(given[0])) if keeps_type else result

        public.__module__ = "fastops.stats"
        return public

    return publish


def _check_labels(name: str, labels: Any) -> None:
    """Strings, dates and categories would otherwise be refused as a dtype that we lack."""
    dtype = getattr(labels, "dtype", None)
    if getattr(dtype, "kind", "i") in "OSTUMm":
        raise TypeError(f"{name}: labels must be integers, got {dtype}; factorize them")


def _is_array(value: Any) -> bool:
    return bool(container_library(value) or np.ndim(value))


def _is_plain(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in dt.CANONICAL and value.dtype.kind != "c"


def _coerced(name: str, value: Any) -> Any:
    if container_library(value) != "dask":
        value = as_array(name, value)
    elif not hasattr(value, "chunks"):
        raise TypeError(f"{name}: cannot take a Dask {type(value).__name__}; use to_dask_array")
    elif np.isnan(value.shape).any():
        raise ValueError(f"{name}: the chunks' sizes are unknown; call compute_chunk_sizes first")
    if dt.canonical(name, value.dtype).kind == "c":
        raise TypeError(f"{name}: not defined for {value.dtype}")
    return value
