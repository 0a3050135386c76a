"""Our transforms as `scipy.fft`'s global backend, for `accelerate`. We never import SciPy."""

import contextlib
import functools
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt

SMALLEST = 1 << 15  # elements
_MODULE, _DOMAIN = "scipy.fft", "numpy.scipy.fft"
_TAKES = dt.INEXACT - dt.HALF
_NORMS = None, "backward", "ortho", "forward"


def _are_ints(values: Any) -> bool:
    return type(values) in (tuple, list) and {*map(type, values)} == {int}


def _transform(kind: str, x: ndarray, sizes: Any, axes: Any, norm: Any) -> ndarray | None:
    """None for a call that is SciPy's."""
    from fastops import fft

    if x.dtype not in _TAKES or norm not in _NORMS or not _are_ints(axes):
        return None
    if sizes is not None and not (_are_ints(sizes) and min(sizes) > 1):
        return None
    if not all(-x.ndim <= axis < x.ndim and x.shape[axis] > 1 for axis in axes):
        return None
    result = getattr(fft, f"{kind}n")(x, sizes, axes, norm)
    # Where infinities and NaNs go depends on the algorithm. Any input reaches these few outputs.
    corner = [slice(None)] * x.ndim
    for axis in axes:
        corner[axis] = slice(2)
    return np.ascontiguousarray(result) if np.isfinite(result[tuple(corner)]).all() else None


def _along_one(
    kind: str, x: ndarray, n: Any = None, axis: Any = -1, norm: Any = None, overwrite_x: Any = False
) -> ndarray | None:
    return _transform(kind, x, None if n is None else (n,), (axis,), norm)


def _along_two(
    kind: str,
    x: ndarray,
    s: Any = None,
    axes: Any = (-2, -1),
    norm: Any = None,
    overwrite_x: Any = False,
) -> ndarray | None:
    return _along_all(kind, x, s, axes, norm)


def _along_all(
    kind: str,
    x: ndarray,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
) -> ndarray | None:
    if axes is None:
        axes = [*range(-len(s) if _are_ints(s) else -x.ndim, 0)]
    return _transform(kind, x, s, axes, norm)


_HANDLERS: dict[str, Callable[..., ndarray | None]] = {
    kind + suffix: functools.partial(handler, kind)
    for kind in ("fft", "ifft", "rfft", "irfft")
    for suffix, handler in (("", _along_one), ("2", _along_two), ("n", _along_all))
}


def _backend_over(scipys: Any) -> type:
    fall_back = scipys.__ua_function__

    class Backend:
        __ua_domain__ = _DOMAIN

        @staticmethod
        def __ua_function__(method: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            if args and type(args[0]) is ndarray and args[0].size >= SMALLEST:
                result = _try_call(method.__name__, args, kwargs)
                if result is not None:
                    return result
            return fall_back(method, args, kwargs)

    return Backend


def _try_call(name: str, args: Any, kwargs: dict[str, Any]) -> ndarray | None:
    """A caller who names a number of `workers`, or a `plan`, gets SciPy's."""
    settings = {key: value for key, value in kwargs.items() if key not in ("workers", "plan")}
    is_ours = kwargs.get("workers") in (None, -1) and kwargs.get("plan") is None
    if name in _HANDLERS and is_ours and len(args) <= 5:
        with contextlib.suppress(TypeError, ValueError, IndexError):  # SciPy words its own errors
            return _HANDLERS[name](*args, **settings)
    return None


def _global_backend() -> tuple[Any, dict[str, bool]]:
    """And its options. SciPy has no public way to ask, so this is None if the private one fails."""
    try:
        backends = sys.modules["scipy._lib.uarray"].get_state()._pickle()[0]
        (backend, coerce, only), _, try_last = backends[_DOMAIN]
    except (AttributeError, KeyError, TypeError, ValueError):
        return None, {}
    return backend, {"coerce": coerce, "only": only, "try_last": try_last}


class Switch:
    """Takes the place of SciPy's own backend, never of the user's.

    Until `scipy.fft` is imported, this waits for it as a finder on `sys.meta_path`.
    """

    def __init__(self) -> None:
        self._ours: type | None = None

    def install(self) -> None:
        if _MODULE in sys.modules:
            self._take_over()
        else:
            sys.meta_path.insert(0, self)

    def remove(self) -> None:
        self._stop_waiting()
        if self._ours:
            backend, options = _global_backend()
            if backend is self._ours:
                sys.modules[_MODULE].set_global_backend("scipy", **options)
            self._ours = None

    def _stop_waiting(self) -> bool:
        waits = self in sys.meta_path
        if waits:
            sys.meta_path.remove(self)
        return waits

    def _take_over(self) -> None:
        backend, options = _global_backend()
        if getattr(backend, "__module__", "").startswith(f"{_MODULE}."):
            self._ours = _backend_over(backend)
            sys.modules[_MODULE].set_global_backend(self._ours, **options)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return None
        loader = spec.loader  # which serves this module alone

        def exec_module(module: ModuleType) -> None:
            del vars(loader)["exec_module"]
            loader.exec_module(module)
            if self._stop_waiting():
                self._take_over()

        vars(loader)["exec_module"] = exec_module
        return spec
