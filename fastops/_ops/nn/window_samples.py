"""Sample calls of convolutions, pools, resampling and attention. The most typical comes first."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastops._ops.samples import Call, Data, call


def pools(d: Data, dims: int, **kwargs: Any) -> list[Call]:
    image = d.image(dims)
    return [call(image, *window, **kwargs) for window in ((2,), (3, 2, 1), (3, 1, 1))]


def max_pools(d: Data, dims: int) -> list[Call]:
    return pools(d, dims) + pools(d, dims, return_indices=True)


def adaptive_pools(d: Data, dims: int) -> list[Call]:
    image = d.image(dims)
    return [call(image, [side] * dims) for side in (image.shape[-1] // 2, 1, 5)]


def unpooling(d: Data, dims: int) -> list[Call]:
    image = d.image(dims)
    corners: Any = (..., *[slice(None, None, 2)] * dims)
    places = np.arange(image[0, 0].size).reshape(image.shape[2:])[corners]
    shape = image[corners].shape
    return [call(d(*shape), image, np.broadcast_to(places, shape).copy())]


def convolutions(d: Data, dims: int, transposed: bool = False) -> Iterator[Call]:
    """Plain, strided, pointwise, wide, depthwise and grouped, and a network's first layer."""
    for channels, side, stride, groups in [
        *[(32, 3, 1, 1), (32, 3, 2, 1), (32, 1, 1, 1), (32, 4, 2, 1), (32, 5, 1, 1)],
        *[(32, 3, 1, 32), (32, 3, 2, 32), (32, 5, 1, 32), (32, 7, 1, 32), (32, 3, 1, 2)],
        *[(3, 3, 1, 1), (3, 7, 2, 1)],
    ]:
        pair = (channels, 32 // groups) if transposed else (32, channels // groups)
        image, weight = d.image(dims, channels), d(*pair, *[side] * dims)
        for bias in (d(32), None):
            yield call(image, weight, bias, stride=stride, padding=side // 2, groups=groups)


def general_convolutions(d: Data) -> Iterator[Call]:
    for transposed in (False, True):
        for arrays, given in convolutions(d, 2, transposed):
            window = [given["stride"]] * 2, [given["padding"]] * 2, [1, 1]
            yield call(*arrays, *window, transposed, [0, 0], given["groups"])


def attention(d: Data) -> list[Call]:
    length = max(d.size // 512, 4)
    q, k, v = (d(1, 8, length, 64) for _ in range(3))
    masks = np.tri(length, dtype=bool), d(length, length)
    plain = [call(q, k, v), call(q, k, v, is_causal=True), call(q[:, :, :1].copy(), k, v)]
    return plain + [call(q, k, v, mask) for mask in masks]


def resizes(d: Data) -> Iterator[Call]:
    for dims, modes in ((2, "bilinear nearest bicubic area"), (1, "linear"), (3, "trilinear")):
        for image in (d.image(dims), d.image(dims, 3)):
            for mode in modes.split():
                yield from (call(image, scale_factor=by, mode=mode) for by in (2.0, 0.5, 0.7))
    yield call(d.image(2, 3), scale_factor=0.5, mode="bilinear", antialias=True)


def warps(d: Data) -> list[Call]:
    image = d.image(2)
    grid = d.rng.uniform(-1, 1, (2, *image.shape[2:], 2)).astype(d.dtype)
    modes, edges = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return [call(image, grid, mode, edge, False) for mode in modes for edge in edges]
