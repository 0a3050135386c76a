"""How each reduction summarises a block, merges summaries and finishes.

A summary is a dict of arrays that keep the reduced dims, and some have one more axis at the end.
It holds all that the reduction carries in memory, so that cutting an array costs no accuracy. Any
block may be empty. Summaries that merge come side by side, in the order of their blocks.
"""

import dataclasses
import math
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._interop.routes.reducers import run_reduction
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._simd.folds import basic as folds
from fastops._simd.folds.norms import ScaledDeviation
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.lanes import Lanes

Summary: TypeAlias = dict[str, ndarray]
Dims: TypeAlias = tuple[int, ...]


def run(name: str, *arguments: Any, **keywords: Any) -> Any:
    return OPS[name].function(*arguments, **keywords)


class Merge:
    @property
    def needs_elements(self) -> bool:
        """Whether it is an error if the summary's "count" ends as zero."""
        return False

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        raise NotImplementedError

    def merge(self, s: Summary, dims: Dims) -> Summary:
        raise NotImplementedError

    def finish(self, s: Summary) -> tuple[ndarray, ...]:
        return (s["value"],)


def _wide(dtype: dt.DType) -> dt.DType | None:
    return dt.COMPLEX128 if dtype in dt.COMPLEX else dt.FLOAT64 if dtype in dt.FLOATING else None


def _sum(x: ndarray, dims: Dims) -> ndarray:
    return run("sum", x, dims, True)


def _filled(x: ndarray, dims: Dims, value: Any, dtype: Any = None) -> ndarray:
    return np.full([1 if axis in dims else n for axis, n in enumerate(x.shape)], value, dtype)


def _count(x: ndarray, dims: Dims) -> ndarray:
    return _filled(x, dims, math.prod(x.shape[dim] for dim in dims), dt.INT64)


def _finite(x: ndarray, otherwise: Any = 0) -> ndarray:
    return np.where(np.isfinite(x), x, otherwise)


def _by_part(fold: Reduction, x: ndarray, dims: Dims) -> list[ndarray]:
    """The fold's results, with a last axis for the real part and any imaginary one."""
    parts = (x.real, x.imag) if x.dtype in dt.COMPLEX else (x,)
    return [
        np.stack(each, -1)
        for each in zip(*(run_reduction(fold, y, dims, True) for y in parts), strict=True)
    ]


def _from_parts(parts: ndarray) -> ndarray:
    is_complex = parts.shape[-1] == 2
    return (np.ascontiguousarray(parts).view(dt.COMPLEX128) if is_complex else parts)[..., 0]


class _UnfinishedSum(folds.Sum):
    def finish(self, state: folds.State, count: Lanes) -> Any:
        return state


class _UnfinishedNanSum(_UnfinishedSum, folds.NanSum):
    pass


class _UnfinishedVariance(folds.Variance):
    def finish(self, state: folds.State, count: Lanes) -> Any:
        _, origin, offset, squares = state
        return squares, Complex(origin, offset)  # a fold has room for two results only


class _UnfinishedDeviation(ScaledDeviation):
    def finish(self, state: folds.State, count: Lanes) -> Any:
        return super().finish(state, count.like(1))[0], Complex(*state[1:3])


class _UnfinishedLogSumExp(folds.LogSumExp):
    def finish(self, state: folds.State, count: Lanes) -> Any:
        return state


def _in_double(name: str, given: tuple[dt.DType, ...], dtype: dt.DType | None) -> Dtypes:
    wide = _wide(given[0]) or dt.FLOAT64
    return Dtypes((wide,), (dt.FLOAT64, dt.COMPLEX128 if name == "var" else wide))


_SUM = Reduction("sum", _UnfinishedSum, _in_double)
_NANSUM = Reduction("nansum", _UnfinishedNanSum, _in_double)
_VARIANCE = Reduction("var", _UnfinishedVariance, _in_double)
_DEVIATION = Reduction("var", _UnfinishedDeviation, _in_double)
_LOGSUMEXP = Reduction("logsumexp", _UnfinishedLogSumExp, _in_double)


@dataclasses.dataclass(frozen=True)
class Twice(Merge):
    """One reduction of each block, then another of their results."""

    first: str
    then: str

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        return {"value": self._reduced(self.first, x, dims)}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        return {"value": self._reduced(self.then, s["value"], dims)}

    def _reduced(self, name: str, x: ndarray, dims: Dims) -> ndarray:
        if name == "prod":  # which takes one dim at a time
            for dim in dims:
                x = run(name, x, dim, True, dtype=_wide(x.dtype))
            return x
        if name == "count_nonzero":
            return np.expand_dims(run(name, x, dims), dims)
        return run(name, x, dims, True)


@dataclasses.dataclass(frozen=True)
class Total(Merge):
    """A sum and what its roundings lost, which is the answer where blocks cancel."""

    skips_nan: bool
    averages: bool

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        if self.skips_nan and x.dtype in dt.COMPLEX:  # NaN in either part drops both
            x = np.where(np.isnan(x), complex(math.nan, math.nan), x)
        total, lost = _by_part(_NANSUM if self.skips_nan else _SUM, x, dims)
        count = _count(x, dims)
        if self.skips_nan and self.averages:
            count -= _sum(run("isnan", x), dims)
        return {"total": total, "lost": _finite(lost), "count": count}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        total, lost = run_reduction(_SUM, s["total"], dims, True)
        lost = _finite(lost) + _sum(s["lost"], dims)
        return {"total": total, "lost": lost, "count": _sum(s["count"], dims)}

    def finish(self, s: Summary) -> tuple[ndarray, ...]:
        total = s["total"] + s["lost"]
        return (_from_parts(total / s["count"][..., None] if self.averages else total),)


@dataclasses.dataclass(frozen=True)
class Spread(Merge):
    """A mean is an origin plus an offset: rounded to one float, large means lose their gaps.

    The "scatter" is the sum of squares about the mean. With `root` it is that sum's root, which
    stays in range for longer.
    """

    correction: float
    root: bool

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        scatter, mean = _by_part(_DEVIATION if self.root else _VARIANCE, x, dims)
        count = _count(x, dims)[..., None]
        fields = {"origin": mean.real, "offset": mean.imag, "scatter": scatter}
        return {"count": count, **{key: np.where(count, y, 0) for key, y in fields.items()}}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        counts, count = s["count"], _sum(s["count"], dims)
        rough_mean = _sum((s["origin"] + s["offset"]) * (counts / np.maximum(count, 1)), dims)
        origin = _finite(rough_mean)
        gaps = np.where(counts, (s["origin"] - origin) + s["offset"], 0)
        # Gaps can overflow where the mean does not.
        offset = _finite(_sum(gaps * counts, dims) / count, rough_mean - origin)
        distances = np.where(counts, gaps - offset, 0)
        if self.root:
            roots = np.stack([s["scatter"], distances * np.sqrt(counts)], -1)
            scatter = run("linalg.vector_norm", roots, 2, (*dims, -1), True)[..., 0]
        else:
            scatter = _sum(s["scatter"] + distances**2 * counts, dims)
        return {"count": count, "origin": origin, "offset": offset, "scatter": scatter}

    def finish(self, s: Summary) -> tuple[ndarray, ...]:
        degrees = np.maximum(s["count"][..., 0] - self.correction, 0)
        mean = _from_parts(np.where(s["count"], s["origin"] + s["offset"], math.nan))
        if self.root:
            return run("linalg.vector_norm", s["scatter"], 2, -1) / np.sqrt(degrees), mean
        return s["scatter"].sum(-1) / degrees, mean


@dataclasses.dataclass(frozen=True)
class LogSumExp(Merge):
    """The peak, and the sum of exp(x - peak)."""

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        return dict(zip(("peak", "total"), run_reduction(_LOGSUMEXP, x, dims, True), strict=True))

    def merge(self, s: Summary, dims: Dims) -> Summary:
        peak = run("amax", s["peak"], dims, True)
        gaps = np.where(s["peak"] == peak, 0, s["peak"] - peak)  # equal infinities would give NaN
        return {"peak": peak, "total": _sum(s["total"] * run("exp", gaps), dims)}

    def finish(self, s: Summary) -> tuple[ndarray, ...]:
        return (run("log", s["total"]) + s["peak"],)


@dataclasses.dataclass(frozen=True)
class Norm(Merge):
    """The norm of the blocks' norms, which overflows no sooner than the whole."""

    order: float

    @property
    def needs_elements(self) -> bool:
        return self.order < 0 or self.order == math.inf

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        if x.size:
            value = run("linalg.vector_norm", x, self.order, dims, True, dtype=_wide(x.dtype))
        else:
            value = _filled(x, dims, math.inf if self.order < 0 else 0.0)
        return {"value": value, "count": _count(x, dims)}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        value = run("linalg.vector_norm", s["value"], self.order or 1, dims, True)  # counts add up
        return {"value": value, "count": _sum(s["count"], dims)}


@dataclasses.dataclass(frozen=True)
class Extreme(Merge):
    which: str  # "max" or "min"

    @property
    def needs_elements(self) -> bool:
        return True

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        value = run(f"a{self.which}", self._occupied(x, dims), dims, True)
        return {"value": value, "count": _count(x, dims)}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        value = run(f"a{self.which}", s["value"], dims, True)
        return {"value": value, "count": _sum(s["count"], dims)}

    def _occupied(self, x: ndarray, dims: Dims) -> ndarray:
        """For an empty block, one of a value that beats no other."""
        loser = folds.extreme(x.dtype, highest=self.which == "min")
        return x if x.size else _filled(x, dims, loser, x.dtype)


@dataclasses.dataclass(frozen=True)
class Located(Extreme):
    """The winner's place counts from the summary's own corner, so no chunk size need be known."""

    with_values: bool

    def summarise(self, x: ndarray, dims: Dims) -> Summary:
        y = self._occupied(x, dims)
        if len(dims) == 1:
            value, index = run(self.which, y, dims[0], True)
            place = index[..., None]
        else:  # all of them
            value, index = (z.reshape([1] * x.ndim) for z in run(self.which, y.reshape(-1), 0))
            place = np.stack(np.unravel_index(index, y.shape), -1)
        extents = np.broadcast_to([x.shape[dim] for dim in dims], place.shape)
        return {"value": value, "count": _count(x, dims), "place": place, "extents": extents}

    def merge(self, s: Summary, dims: Dims) -> Summary:
        merged = super().merge(s, dims)
        wins = run("eq", s["value"], merged["value"]) | run("isnan", s["value"])
        wins &= s["count"] > 0
        places, extents = [], []
        for at, dim in enumerate(dims):  # the first winner in C order
            extent = s["extents"][..., at]
            place = s["place"][..., at] + (np.cumsum(extent, dim) - extent)
            places.append(place.min(dims, keepdims=True, initial=2**62, where=wins))
            wins &= place == places[-1]
            extents.append(extent.sum(dim, keepdims=True).max(dims, keepdims=True))
        return {**merged, "place": np.stack(places, -1), "extents": np.stack(extents, -1)}

    def finish(self, s: Summary) -> tuple[ndarray, ...]:
        index = np.zeros_like(s["count"])
        for at in range(s["place"].shape[-1]):
            index = index * s["extents"][..., at] + s["place"][..., at]
        return (s["value"], index) if self.with_values else (index,)
