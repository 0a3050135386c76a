"""`np.fft`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._interop.routes.screening import delivered, is_within
from fastops._interop.routes.table import route
from fastops._interop.ufunc_calls import underflow_matters
from fastops._kernels.copy.strided import contiguous
from fastops._ops.define import Ref, planned
from fastops._ops.linalg import fft, fft_forms
from fastops._ops.samples import Call, Data, call
from fastops._plan import dims

_SMALLEST = 4096  # elements
_SINGLE = {dt.FLOAT32, dt.COMPLEX64}
_TAKES = dt.INTEGRAL | (dt.INEXACT - dt.HALF)
_NORMS = None, "backward", "ortho", "forward"
_TRANSFORMS = {"fft": fft.fftn, "ifft": fft.ifftn, "rfft": fft.rfftn, "irfft": fft.irfftn}


def _memory_order(x: Ref) -> list[int]:
    """Of `np.empty_like(x)`, from the outermost axis."""
    if x.flags.forc:
        return [*range(x.ndim)][:: 1 if x.flags.c_contiguous else -1]
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))


@planned("fft")
def _transformed(name: str, x: Ref, sizes: Any, axes: Any, norm: Any) -> Ref:
    order = _memory_order(x)
    moved = [order.index(dims.one_dim(name, axis, x.ndim)) for axis in axes]
    x = x.transpose(order)
    x = contiguous(x, dt.FLOAT64) if x.dtype in dt.INTEGRAL else x
    result = (fft_forms.hfftn if name == "hfft" else _TRANSFORMS[name])(x, sizes, moved, norm)
    return contiguous(result, result.dtype).transpose(np.argsort(order).tolist())


def _are_ints(values: Any) -> bool:
    return type(values) in (tuple, list) and {*map(type, values)} == {int}


def _try_transform(name: str, a: Any, sizes: Any, axes: Any, norm: Any, out: Any) -> Any:
    if type(a) is not ndarray or a.dtype not in _TAKES or norm not in _NORMS:
        return None
    if not _are_ints(axes) or min([a.shape[axis] for axis in axes]) < 2:
        return None
    if sizes is not None and not (_are_ints(sizes) and min(sizes) > 1):
        return None
    # NumPy may warn of huge values, and where infinities and NaNs go depends on the algorithm.
    limit = math.sqrt(dt.largest(dt.FLOAT32 if a.dtype in _SINGLE else dt.FLOAT64))
    if underflow_matters() or not is_within(a, limit):
        return None
    if out is None:
        return _transformed(name, a, sizes, axes, norm)
    if name != "irfft" and sizes and [*sizes[:-1]] != [a.shape[axis] for axis in axes[:-1]]:
        return None  # NumPy keeps each partial result in `out`
    return delivered(_transformed(name, a, sizes, axes, norm), out)


def _along_one(name: str) -> Callable[..., Any]:
    def handler(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        if out is not None and name == "hfft":
            return None  # some versions of NumPy ignore it
        return _try_transform(name, a, None if n is None else (n,), (axis,), norm, out)

    return handler


def _along_many(name: str, usual: tuple[int, ...] | None) -> Callable[..., Any]:
    def handler(a: Any, s: Any = None, axes: Any = usual, norm: Any = None, out: Any = None) -> Any:
        if axes is None and s is None and type(a) is ndarray:  # `s` alone is deprecated
            axes = [*range(a.ndim)]
        if out is not None and usual and name in ("ifft", "irfft"):
            return None  # some versions of NumPy ignore it
        return _try_transform(name, a, s, axes, norm, out)

    return handler


def _line_samples(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, 60, 0, "ortho"), call(d.rows(32), n=64, norm="forward")]


def _volume_samples(d: Data) -> list[Call]:
    return [call(d.x, norm="ortho"), call(d(16, 16, 32), (20, 8), (2, 0), "ortho")]


_route = functools.partial(route, smallest=_SMALLEST, when="finite values")
_route(np.fft.hfft, samples=_line_samples, smallest=8 * _SMALLEST)(_along_one("hfft"))
for _name in _TRANSFORMS:
    _route(getattr(np.fft, _name), samples=_line_samples)(_along_one(_name))
    _route(getattr(np.fft, f"{_name}2"), samples=_volume_samples)(_along_many(_name, (-2, -1)))
    _route(getattr(np.fft, f"{_name}n"), samples=_volume_samples)(_along_many(_name, None))
