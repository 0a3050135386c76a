"""Moving elements among channels, and between channels and pixels."""

from typing import Any

from fastops._kernels.copy.strided import copied
from fastops._ops.define import Ref, operator
from fastops._ops.samples import call
from fastops._plan.operands import as_int


def _factor(name: str, label: str, value: Any, input: Ref) -> int:
    if input.ndim < 3:
        raise ValueError(f"{name}: the input needs at least 3 dims, got shape {input.shape}")
    if (factor := as_int(name, label, value)) < 1:
        raise ValueError(f"{name}: {label} must be positive, got {factor}")
    return factor


def _permuted(input: Ref, split: tuple[int, ...], order: tuple[int, ...], *shape: int) -> Ref:
    """Split the last three dims, reorder the parts, and join them into `shape`."""
    batch = input.shape[:-3]
    axes = *range(len(batch)), *(len(batch) + axis for axis in order)
    return copied(input.reshape(*batch, *split).transpose(axes)).reshape(*batch, *shape)


@operator(samples=lambda d: [call(d.image(2), r) for r in (2, 4)], aten="pixel_shuffle")
def pixel_shuffle(input: Ref, upscale_factor: int) -> Ref:
    """From (..., C r**2, H, W) to (..., C, H r, W r): r**2 channels become a square of pixels."""
    r = _factor("pixel_shuffle", "upscale_factor", upscale_factor, input)
    (channels, rest), (height, width) = divmod(input.shape[-3], r * r), input.shape[-2:]
    if rest:
        raise ValueError(f"pixel_shuffle: {r}**2 does not divide the channels of {input.shape}")
    split = channels, r, r, height, width
    return _permuted(input, split, (0, 3, 1, 4, 2), channels, height * r, width * r)


@operator(samples=lambda d: [call(d.image(2), 2)], aten="pixel_unshuffle")
def pixel_unshuffle(input: Ref, downscale_factor: int) -> Ref:
    """The inverse of `pixel_shuffle`: from (..., C, H r, W r) to (..., C r**2, H, W)."""
    r = _factor("pixel_unshuffle", "downscale_factor", downscale_factor, input)
    channels, height, width = input.shape[-3:]
    if height % r or width % r:
        raise ValueError(f"pixel_unshuffle: {r} does not divide both sides of {input.shape}")
    split = channels, height // r, r, width // r, r
    return _permuted(input, split, (0, 2, 4, 1, 3), channels * r * r, height // r, width // r)


@operator(samples=lambda d: [call(d.image(2), 4)], aten="channel_shuffle")
def channel_shuffle(input: Ref, groups: int) -> Ref:
    """Cut the channels of (N, C, ...) into `groups`, and take one from each group in turn."""
    groups = _factor("channel_shuffle", "groups", groups, input)
    samples, channels, *rest = input.shape
    if channels % groups:
        raise ValueError(f"channel_shuffle: cannot divide {channels} channels into {groups} groups")
    grouped = input.reshape(samples, groups, channels // groups, *rest)
    return copied(grouped.swapaxes(1, 2)).reshape(input.shape)
