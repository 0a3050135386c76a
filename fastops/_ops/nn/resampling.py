"""Resizing images, signals and volumes, and sampling them at given points."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.resample.resize import resize
from fastops._kernels.resample.sampling import Sampler, sample
from fastops._kernels.resample.taps import Filter, Scaling
from fastops._ops.define import Ref, operator
from fastops._ops.nn import pooling
from fastops._ops.nn import window_samples as samples
from fastops._ops.settings import check_flags, real_number
from fastops._ops.sizes import is_listed
from fastops._plan.operands import MAX_ELEMENTS, as_int
from fastops._plan.refs import new
from fastops._plan.steps import step

_ANY_RANK = (3, 4, 5)
_MODES = {  # each one's filter, and the numbers of dimensions that it takes
    "nearest": ("nearest", _ANY_RANK),
    "nearest-exact": ("nearest-exact", _ANY_RANK),
    "area": ("area", _ANY_RANK),
    "linear": ("linear", (3,)),
    "bilinear": ("linear", (4,)),
    "trilinear": ("linear", (5,)),
    "bicubic": ("cubic", (4,)),
    "lanczos": ("lanczos", (4,)),
}
_SMALL_IMAGE = 128  # height plus width, up to which torch's `nearest` has shortcuts


def _check_choice(name: str, argument: str, value: Any, choices: Any) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{name}: {argument} must be a string, got {value!r}")
    if value not in choices:
        raise ValueError(f"{name}: {argument} must be one of {', '.join(choices)}, got {value!r}")


def _check_optional_flag(name: str, argument: str, value: Any) -> None:
    if value is not None:
        check_flags(name, **{argument: value})


def _each_axis(argument: str, value: Any, rank: int, convert: Any) -> tuple[Any, ...] | None:
    if value is None:
        return None
    if type(value) is int:
        return (value,) * rank
    if not is_listed(value):
        return (convert("interpolate", argument, value),) * rank
    if len(value) != rank:
        raise ValueError(f"interpolate: {argument} must be one number or {rank}, got {value}")
    return tuple([convert("interpolate", argument, each) for each in value])


def _filter(
    mode: str, ndim: int, dtype: DType, align_corners: bool | None, antialias: bool
) -> Filter:
    kind, ranks = _MODES[mode]
    if ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"interpolate: mode {mode!r} needs {wanted} dimensions, got {ndim}")
    if align_corners is not None and ranks == _ANY_RANK:
        raise ValueError(f"interpolate: align_corners has no meaning in mode {mode!r}")
    if antialias and ranks != (4,):
        raise ValueError(f"interpolate: antialias needs bilinear, bicubic or lanczos, got {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True and no align_corners")
    takes_bytes = mode not in ("area", "linear", "trilinear")
    if dtype not in dt.FLOATING and not (takes_bytes and dtype == dt.UINT8):
        raise TypeError(f"interpolate: mode {mode!r} does not take {dtype}")
    return Filter(kind, bool(align_corners), bool(antialias))


def _scalings(
    shape: tuple[int, ...], sizes: Any, factors: Any, recompute: bool, mode: str
) -> tuple[Scaling, ...]:
    if (sizes is None) == (factors is None):
        raise ValueError("interpolate: give either size or scale_factor")
    if sizes is None:
        if not all(0 < factor < MAX_ELEMENTS for factor in factors):
            raise ValueError(
                f"interpolate: scale_factor must be positive and finite, got {factors}"
            )
        sizes = tuple(int(n * factor) for n, factor in zip(shape[2:], factors, strict=True))
    elif recompute:
        raise ValueError("interpolate: recompute_scale_factor has no meaning with a size")
    if 0 in shape[1 + (mode == "area") :] or min(sizes) < (mode != "area"):
        raise ValueError(f"interpolate: cannot resize shape {shape} to {sizes}")
    if max(shape[0] * shape[1], 1) * math.prod(sizes) >= MAX_ELEMENTS:
        raise ValueError(f"interpolate: size {sizes} has too many elements")
    if recompute or factors is None:
        factors = (None,) * len(sizes)
    has_shortcuts = mode == "nearest" and len(sizes) == 2 and sum(sizes) <= _SMALL_IMAGE
    return tuple(
        Scaling(n, size, None if has_shortcuts and size in (n, 2 * n) else factor)
        for n, size, factor in zip(shape[2:], sizes, factors, strict=True)
    )


@operator(samples=samples.resizes, aten="upsample_bilinear2d.vec upsample_nearest2d.vec")
def interpolate(
    input: Ref,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: Literal[
        "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic", "lanczos"
    ] = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Ref:
    """Resize the one to three axes after (batch, channels), to `size` or by `scale_factor`.

    `align_corners` pins the centres of the end pixels instead of their outer edges. `antialias`
    widens a bilinear, bicubic or lanczos filter when shrinking, as Pillow does; unlike torch's, it
    takes half types too. uint8 is resized in torch's fixed-point arithmetic, and saturates. Except
    in mode "area", channels that are last in memory stay so.

    Positions are rounded to float32 as in torch, but not along axes of over 2**16 elements (2**23
    in the nearest modes), where that would show. The nearest modes pick the same pixels in every
    dtype and layout. A NaN or infinite pixel reaches only the outputs that give it weight.
    """
    name, x = "interpolate", input
    _check_choice(name, "mode", mode, _MODES)
    _check_optional_flag(name, "align_corners", align_corners)
    _check_optional_flag(name, "recompute_scale_factor", recompute_scale_factor)
    _check_optional_flag(name, "antialias", antialias)
    dtype, rank = dt.canonical(name, x.dtype), x.ndim - 2
    filter = _filter(mode, x.ndim, dtype, align_corners, antialias)
    sizes = _each_axis("size", size, rank, as_int)
    factors = _each_axis("scale_factor", scale_factor, rank, real_number)
    scalings = _scalings(x.shape, sizes, factors, bool(recompute_scale_factor), mode)
    if mode == "area":
        pool = getattr(pooling, f"adaptive_avg_pool{rank}d")
        return pool(x, [each.outputs for each in scalings])
    return resize(x, scalings, filter, dtype)


@operator(samples=samples.warps, aten="grid_sampler_2d")
def grid_sample(
    input: Ref,
    grid: Ref,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool | None = None,
) -> Ref:
    """Sample images (N, C, H, W) at points (N, h, w, 2), or volumes at points (N, d, h, w, 3).

    A point is (x, y) or (x, y, z), innermost axis first. -1 and 1 are the outer edges of the end
    pixels, or their centres with `align_corners`. "bicubic" is for images only.

    Any coordinate is safe. An infinite one lies outside, and samples zero or the border. NaN, and
    an infinity in a reflection, give what torch gives: zero, an edge's value or NaN, by mode.
    Unlike in torch, huge coordinates neither overflow nor lose their place in a reflection, those
    of half types are scaled in float32, and a NaN or infinite pixel reaches only the points that
    give it weight.
    """
    name, x, points = "grid_sample", input, grid
    _check_choice(name, "mode", mode, ("bilinear", "nearest", "bicubic"))
    _check_choice(name, "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    _check_optional_flag(name, "align_corners", align_corners)
    dtype = dt.canonical(name, x.dtype)
    if dtype not in dt.FLOATING or dt.canonical(name, points.dtype) != dtype:
        raise TypeError(f"{name}: expected one float dtype, got {x.dtype} and {points.dtype}")
    if x.ndim not in (4, 5) or 0 in x.shape[2:]:
        raise ValueError(f"{name}: expected images or volumes with pixels, got shape {x.shape}")
    if points.ndim != x.ndim or (len(points), points.shape[-1]) != (len(x), x.ndim - 2):
        raise ValueError(f"{name}: a grid of shape {points.shape} does not suit input {x.shape}")
    if mode == "bicubic" and x.ndim == 5:
        raise ValueError(f"{name}: mode 'bicubic' needs 4 dimensions, got shape {x.shape}")
    if x.shape[1] * points.size >= MAX_ELEMENTS:
        raise ValueError(f"{name}: input {x.shape} and grid {points.shape} give too many elements")
    sampler = Sampler(mode, padding_mode, bool(align_corners))
    return step(sample, new((*x.shape[:2], *points.shape[1:-1]), dtype), x, points, sampler)
