"""Covariance and correlation matrices. Each pair of variables uses the observations both have."""

import functools
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.imports import import_module
from fastops._interop.labels import errors_named
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._ops.define import Ref, planned
from fastops._simd.folds import basic, missing, running
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.lanes import Lanes
from fastops._stats.checks import float_dtype, whole_number
from fastops._stats.containers import any_lazy, handles_dask, statistic
from fastops._stats.moving import move_corr, move_cov
from fastops._stats.running import decaying


def _pair(x: Lanes, y: Lanes, settings: Any) -> Complex:
    return Complex(x, y)


def _rule(name: str, given: tuple[DType, ...], dtype: DType | None) -> Dtypes:
    return Dtypes((dt.FLOAT64,) * 2, (float_dtype(name, given[0]),))


_COVARIANCE, _CORRELATION = (
    Reduction("stats", basic.ignoring_nan(x), _rule, _pair)
    for x in (missing.Covariance, missing.Correlation)
)


@planned("stats")
def _all_pairs(a: Ref, normalised: bool, ddof: int) -> Any:
    engine = _CORRELATION if normalised else _COVARIANCE
    return engine(a[..., None, :], -1, settings=(float(ddof),), others=[a[..., None, :, :]])


def _check_matrix(name: str, a: Any, layout: str) -> None:
    if a.ndim < 2:
        raise ValueError(f"{name}: expected shape (..., {layout}), got {a.shape}")


def _matrix(name: str, a: Any, normalised: bool, ddof: Any) -> Any:
    _check_matrix(name, a, "variables, observations")
    ddof = whole_number(name, "ddof", ddof)
    if not any_lazy(a):
        return _all_pairs(a, normalised, ddof)
    function = functools.partial(_matrix, name, normalised=normalised, ddof=ddof)
    axes, layout = [a.ndim - 2, a.ndim - 1], [*range(a.ndim - 1), (a.shape[-2],)]
    chunks = import_module("fastops._stats.chunks")
    return chunks.whole(function, a, axes, layout, float_dtype(name, a.dtype))


_whole = statistic(handles_dask, axes=lambda _, ndim: [*range(ndim - 1), ndim - 2])
_fixed, _exponential = (
    statistic(handles_dask, arrays=arrays, axes=lambda _, ndim: [*range(ndim), ndim - 1])
    for arrays in ("a", "a alpha?")
)


@_whole
def nancovmatrix(a: Any, *, ddof: int = 0) -> Any:
    """(..., variables, observations) to (..., variables, variables). numbagg's `ddof` is 1."""
    return _matrix("nancovmatrix", a, False, ddof)


@_whole
def nancorrmatrix(a: Any) -> Any:
    """(..., variables, observations) to the correlations, (..., variables, variables)."""
    return _matrix("nancorrmatrix", a, True, 0)


def _series_pairs(name: str, a: Any) -> list[Any]:
    _check_matrix(name, a, "observations, variables")
    return [np.broadcast_to(x, (*a.shape, a.shape[-1])) for x in (a[..., None], a[..., None, :])]


@_fixed
def move_covmatrix(a: Any, window: int, min_count: int | None = None, *, ddof: int = 0) -> Any:
    """`move_cov` of each pair in (..., observations, variables). numbagg's `ddof` is 1."""
    x, y = _series_pairs("move_covmatrix", a)
    with errors_named("move_covmatrix"):
        return move_cov(x, y, window, min_count, axis=-3, ddof=ddof)


@_fixed
def move_corrmatrix(a: Any, window: int, min_count: int | None = None) -> Any:
    """`move_corr` of each pair in (..., observations, variables)."""
    x, y = _series_pairs("move_corrmatrix", a)
    with errors_named("move_corrmatrix"):
        return move_corr(x, y, window, min_count, axis=-3)


def _decaying_matrix(name: str, kind: Any, a: Any, alpha: Any, min_weight: Any) -> Any:
    pairs = _series_pairs(name, a)
    if np.ndim(alpha):
        full = a.shape[:-1]
        fits = alpha.ndim == len(full) and all(
            n in (1, m) for n, m in zip(alpha.shape, full, strict=True)
        )
        if not fits and alpha.shape != full[-1:]:
            shapes = f"{full[-1:]} or {full}" if full[1:] else full
            raise ValueError(f"{name}: alpha needs shape {shapes}, got {alpha.shape}")
        alpha = alpha[..., None, None] if fits else alpha
    return decaying(name, kind, pairs, alpha, min_weight, -3)


@_exponential
def move_exp_nancovmatrix(a: Any, alpha: Any, min_weight: float = 0) -> Any:
    """`move_exp_nancov` of each pair in (..., observations, variables)."""
    return _decaying_matrix("move_exp_nancovmatrix", running.Covariance, a, alpha, min_weight)


@_exponential
def move_exp_nancorrmatrix(a: Any, alpha: Any, min_weight: float = 0) -> Any:
    """`move_exp_nancorr` of each pair in (..., observations, variables)."""
    return _decaying_matrix("move_exp_nancorrmatrix", running.Correlation, a, alpha, min_weight)
