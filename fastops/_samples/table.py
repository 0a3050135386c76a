"""Sample calls, for groups of ops that are called alike. The most typical comes first."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastops._ops.samples import Call, Data, call

_Value = TypeVar("_Value")


def _by_name(groups: dict[str, _Value]) -> dict[str, _Value]:
    return {name: value for names, value in groups.items() for name in names.split()}


DOMAINS: dict[str, tuple[float, float]] = _by_name({
    "acos asin atanh erfinv": (-0.95, 0.95),
    "logit logit_backward special.ndtri binary_cross_entropy_with_logits": (0.05, 0.95),
    "log log2 log10 log1p sqrt rsqrt reciprocal pow xlogy special.xlog1py special.entr": (0.25, 4),
    "div true_divide floor_divide fmod remainder addcdiv polar": (0.25, 4),
    "lgamma digamma polygamma igamma igammac batch_norm": (0.25, 4),
    "native_batch_norm_legit_no_training": (0.25, 4),
    "acosh mvlgamma special.zeta": (1.5, 6),
    "prod cumprod": (0.999, 1.001),
    "sort argsort msort topk median quantile nanquantile unique searchsorted isin": (-100, 100),
})  # fmt: skip


def _along_axes(d: Data, *args: Any, **kwargs: Any) -> list[Call]:
    """Inner, outer and middle axes, short rows, few columns and one long line."""
    short = [(d.rows(length), dim) for length in (2, 3, 4, 8, 16, 40) for dim in (-1, 0)]
    cases = [(d.x, -1), (d.x, 0), (d.x.reshape(4, -1, d.n), 1), *short, (d.flat, 0)]
    return [call(x, *args, dim=dim, **kwargs) for x, dim in cases]


def _reductions(d: Data, *args: Any) -> list[Call]:
    return [*_along_axes(d, *args), call(d.x, *args)]


def _reductions_over_many(d: Data) -> list[Call]:
    image = d.image(2)
    return [*_reductions(d), call(image, dim=(0, 2, 3)), call(image, dim=(2, 3))]


def _losses(*args: Any) -> list[Call]:
    return [call(*args, reduction=reduction) for reduction in ("mean", "sum", "none")]


def _pools(d: Data, dims: int, **kwargs: Any) -> list[Call]:
    image = d.image(dims)
    return [call(image, *window, **kwargs) for window in ((2,), (3, 2, 1), (3, 1, 1))]


def _max_pools(d: Data, dims: int) -> list[Call]:
    return _pools(d, dims) + _pools(d, dims, return_indices=True)


def _adaptive_pools(d: Data, dims: int) -> list[Call]:
    image = d.image(dims)
    return [call(image, [side] * dims) for side in (image.shape[-1] // 2, 1, 5)]


def _unpooling(d: Data, dims: int) -> list[Call]:
    image = d.image(dims)
    corners: Any = (..., *[slice(None, None, 2)] * dims)
    places = np.arange(image[0, 0].size).reshape(image.shape[2:])[corners]
    shape = image[corners].shape
    return [call(d(*shape), image, np.broadcast_to(places, shape).copy())]


def _convolutions(d: Data, dims: int, transposed: bool = False) -> Iterator[Call]:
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


def _general_convolutions(d: Data) -> Iterator[Call]:
    for transposed in (False, True):
        for arrays, given in _convolutions(d, 2, transposed):
            window = [given["stride"]] * 2, [given["padding"]] * 2, [1, 1]
            yield call(*arrays, *window, transposed, [0, 0], given["groups"])


def _attention(d: Data) -> list[Call]:
    length = max(d.size // 512, 4)
    q, k, v = (d(1, 8, length, 64) for _ in range(3))
    masks = np.tri(length, dtype=bool), d(length, length)
    plain = [call(q, k, v), call(q, k, v, is_causal=True), call(q[:, :, :1].copy(), k, v)]
    return plain + [call(q, k, v, mask) for mask in masks]


def _resizes(d: Data) -> Iterator[Call]:
    for dims, modes in ((2, "bilinear nearest bicubic area"), (1, "linear"), (3, "trilinear")):
        for image in (d.image(dims), d.image(dims, 3)):
            for mode in modes.split():
                yield from (call(image, scale_factor=by, mode=mode) for by in (2.0, 0.5, 0.7))
    yield call(d.image(2, 3), scale_factor=0.5, mode="bilinear", antialias=True)


def _warps(d: Data) -> list[Call]:
    image = d.image(2)
    grid = d.rng.uniform(-1, 1, (2, *image.shape[2:], 2)).astype(d.dtype)
    modes, edges = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    return [call(image, grid, mode, edge, False) for mode in modes for edge in edges]


def _row_norms(d: Data, *given: int) -> list[Call]:
    """With each of these counts of parameters."""
    inputs = d.x, d.rows(4), d.rows(16), d.rows(d.size)
    return [call(x, x.shape[1:], *d(count, x.shape[1])) for x in inputs for count in given]


def _transforms(d: Data) -> list[Call]:
    """Powers of two, each other small factor, and a prime."""
    power = 1 << d.n.bit_length() - 1
    lengths = power, power // 2, power // 4, 60, 56, 37
    return [call(d.rows(n)) for n in lengths] + [call(d.x, dim=0), call(d.flat)]


def _scatters(d: Data, *args: Any) -> list[Call]:
    index = np.argsort(d.rng.random(d.shape))  # no place twice, so the result is determined
    return [call(d.x, 1, index, d.y, *args), call(d.x, 0, index.T.copy(), d.y, *args)]


def _solves(d: Data, swap: bool = False) -> list[Call]:
    pairs = [(a, d(*a.shape[:-1], count)) for a in d.systems() for count in (a.shape[-1], 1)]
    return [call(b, np.tril(a)) if swap else call(a, b) for a, b in pairs]


def _reflectors(d: Data) -> tuple[np.ndarray, np.ndarray]:
    side = min(d.n, 256)
    packed, tau = np.linalg.qr(d.rng.uniform(-1, 1, (side, side)), mode="raw")
    return packed.T.astype(d.dtype, order="C"), tau.astype(d.dtype)


_ORDERS = (2, 1, np.inf, 3)
_REDUCERS = ("sum", "prod", "mean", "amax", "amin")

TABLE: dict[str, Callable[[Data], Iterable[Call]]] = _by_name({
    # Settings of pointwise ops that have kernels of their own.
    "add sub rsub": lambda d: [call(d.x, d.y, alpha=2)],
    "addcmul addcdiv": lambda d: [call(d.x, d.y, d.y, value=2)],
    "div": lambda d: [call(d.x, d.y, rounding_mode=mode) for mode in ("floor", "trunc")],
    "pow": lambda d: [call(d.x, power) for power in (2, 3, 4, -1, -2, 2.0, 3.0, 0.5, -0.5)],
    "clamp": lambda d: [call(d.x, **{side: at}) for side in ("min", "max") for at in (1, 1.0, d.y)],
    "round": lambda d: [call(d.x, decimals=decimals) for decimals in (2, -1)],
    "logit": lambda d: [call(d.x, 1e-6)],
    "gelu": lambda d: [call(d.x, approximate="tanh")],
    "gelu_backward": lambda d: [call(d.x, d.y, approximate="tanh")],
    # Nearly pointwise.
    "allclose equal": lambda d: [call(d.x, d.x.copy())],
    "add_n": lambda d: [call([d.x, d.y, d.x, d.y][:count]) for count in (3, 2, 4)],
    "glu": lambda d: [call(d.x), call(d.x, 0)],
    "autocast_to_full_precision": lambda d: [call(d.x, False, True)],
    "autocast_to_reduced_precision": lambda d: [call(d.x, False, True, *[np.dtype("f2")] * 2)],
    "can_cast promote_types": lambda d: [call(d.dtype, np.dtype("f4"))],
    "copy result_type view_as": lambda d: [call(d.x, d.y)],
    # Creation.
    "empty ones zeros": lambda d: [call(d.shape, dtype=d.dtype)],
    "full fill_constant": lambda d: [call(d.shape, value, dtype=d.dtype) for value in (1, 1.0)],
    "fill full_like": lambda d: [call(d.x, 1), call(d.x, 1.0)],
    "const_scalar scalar_tensor": lambda d: [call(1, dtype=d.dtype)],
    "assign_value": lambda d: [call(d.row.tolist(), dtype=d.dtype)],
    "arange": lambda d: [call(0, d.size, step, dtype=d.dtype) for step in (1, 1.0)],
    "linspace": lambda d: [call(0, 100, d.size, dtype=d.dtype)],
    "eye": lambda d: [call(d.n, dtype=d.dtype)],
    # Reductions, scans and sorting.
    "sum nansum mean nanmean amax amin all any count_nonzero": _reductions_over_many,
    "std var std_mean var_mean": _reductions_over_many,
    "prod argmax argmin median": _reductions,
    "max min": lambda d: [*_reductions(d), call(d.x, d.y)],
    "logsumexp cumsum cumprod cummax cummin logcumsumexp diff": _along_axes,
    "softmax log_softmax normalize": _along_axes,
    "sort argsort": lambda d: _along_axes(d) + _along_axes(d, descending=True),
    "topk": lambda d: [call(d.x, 5), call(d.x, d.n // 2), *_along_axes(d, 1), call(d.flat, 50)],
    "quantile nanquantile": lambda d: _reductions(d, 0.25),
    "linalg.vector_norm": lambda d: [each for p in _ORDERS for each in _reductions(d, p)],
    "linalg.norm": lambda d: [*_reductions(d), call(d.x, 1), call(d.x, np.inf)],
    "unique": lambda d: [call(d.flat), call(d.flat, return_inverse=True, return_counts=True)],
    "bincount": lambda d: [call(d.labels(d.size)), call(d.labels(d.size), d.rng.random(d.size))],
    "histc": lambda d: [call(d.x, 100, -4, 4), call(d.x)],
    # Views and copies.
    "adjoint alias alias_copy clone detach_copy lift_fresh_copy flatten ravel real imag mT "
    "matrix_H numpy_T t t_copy resolve_conj resolve_neg diagonal linalg.diagonal tril triu msort "
    "unbind unbind_copy ones_like zeros_like view_as_real": lambda d: [call(d.x)],
    "diag": lambda d: [call(d.row), call(d.x)],
    "squeeze squeeze_copy": lambda d: [call(d.x[None])],
    "view_as_complex": lambda d: [call(d.rows(2))],
    "unsqueeze unsqueeze_copy expand_dims": lambda d: [call(d.x, 0)],
    "reshape view view_copy": lambda d: [call(d.x, (d.n // 2, 2 * d.n))],
    "broadcast_to expand expand_copy": lambda d: [call(d.row, d.shape)],
    "as_strided as_strided_copy": lambda d: [call(d.x, (d.n, d.n // 2), (d.n, 2))],
    "movedim swapaxes transpose transpose_copy": lambda d: [call(d.x, 0, 1)],
    "select select_copy": lambda d: [call(d.x.reshape(2, -1), 0, 1), call(d.x, 1, 1)],
    "permute permute_copy": lambda d: [call(d.image(2, c), (0, 2, 3, 1)) for c in (16, 3)],
    "narrow slice slice_copy": lambda d: [call(d.x, dim, 1, d.n - 2) for dim in (1, 0)],
    "chunk": lambda d: [call(d.x, 4, dim) for dim in (0, 1)],
    "split split_copy": lambda d: [call(d.x, d.n // 4, dim) for dim in (0, 1)],
    "split_with_sizes": lambda d: [call(d.x, [2, d.n - 2])],
    "unfold": lambda d: [call(d.x, 1, 4, 2)],
    "cat stack": lambda d: [call([d.x, d.y], dim) for dim in (0, 1, -1)],
    "flip": lambda d: [call(d.x, [1]), call(d.x, [0]), call(d.rows(3), [1])],
    "roll": lambda d: [call(d.x, 3, 1), call(d.x, 3, 0), call(d.x, 3)],
    "repeat": lambda d: [call(d.x, (2, 2))],
    "repeat_interleave": lambda d: [
        call(d.x, by, dim) for by in (2, d.indices(d.n, below=4)) for dim in (0, 1)
    ],
    "constant_pad_nd": lambda d: [call(d.image(2), (1, 1, 2, 2))],
    "pad": lambda d: [
        call(d.image(2), (1, 1, 2, 2), mode)
        for mode in ("constant", "reflect", "replicate", "circular")
    ],
    # Indexing and searching.
    "gather": lambda d: [call(d.x, dim, d.indices(*d.shape)) for dim in (1, 0)],
    "take_along_dim": lambda d: [call(d.x, d.indices(*d.shape), dim) for dim in (1, 0)],
    "take": lambda d: [call(d.x, d.indices(d.size, below=d.size))],
    "index_select": lambda d: [
        call(x, dim, d.indices(x.shape[dim], below=x.shape[dim]))
        for x, dim in ((d.x, 0), (d.x, 1), (d.flat, 0), (d.rows(3), 0), (d.x.reshape(2, -1), 0))
    ],
    "index": lambda d: [call(d.x, at) for at in ([d.indices(d.n)], [*d.indices(2, d.n)], [d.mask])],
    "index_put": lambda d: [
        call(d.x, [d.rng.permutation(d.n)] * count, values, accumulate)
        for count, values in ((1, d.y), (2, d.row)) for accumulate in (False, True)
    ],
    "index_add index_copy": lambda d: [call(d.x, i, d.rng.permutation(d.n), d.y) for i in (0, 1)],
    "scatter scatter_add": _scatters,
    "scatter_reduce": lambda d: [each for how in _REDUCERS for each in _scatters(d, how)],
    "select_scatter": lambda d: [call(d.x, d.row, dim, 1) for dim in (0, 1)],
    "slice_scatter": lambda d: [call(d.x, d(d.n, d.n // 2), 1, 0, d.n, 2)],
    "masked_fill": lambda d: [call(d.x, d.mask, 1), call(d.x, d.mask, 1.0)],
    "masked_scatter": lambda d: [call(d.x, d.mask, d.y)],
    "masked_select": lambda d: [call(d.x, d.mask)],
    "nonzero": lambda d: [call(x) for x in (d.x * d.mask, d.flat, d.image(1))],
    "nonzero_static": lambda d: [call(d.x * d.mask, size=d.size // 2)],
    "isin": lambda d: [call(d.x, d.row), call(d.x, d(3)), call(d.x, d.y)],
    "searchsorted": lambda d: [call(np.sort(d.row), d.x, right=right) for right in (False, True)],
    "one_hot": lambda d: [call(d.labels(d.size // 16), classes) for classes in (16, -1)],
    "convert_indices_from_coo_to_csr": lambda d: [call(np.sort(d.labels(d.size)), 16)],
    "convert_indices_from_csr_to_coo": lambda d: [
        call(np.arange(0, d.size + 1, d.n).astype(d.dtype), d.labels(d.size))
    ],
    "embedding": lambda d: [call(d.indices(d.n), d.x)],
    "embedding_bag": lambda d: [
        call(d.indices(d.n), d.x, np.arange(0, d.n, 4), mode=m) for m in ("mean", "sum", "max")
    ],
    # Products and linear algebra.
    "mm": lambda d: [call(*pair) for pair in d.products()],
    "bmm": lambda d: [call(*pair) for pair in d.batched_products()],
    "matmul": lambda d: [
        call(*pair) for pair in
        (*d.products(), *d.batched_products(), (d.x, d.row), (d.row, d.x), (d.flat, d.flat))
    ],
    "addmm addmm_activation": lambda d: [call(b[0], a, b) for a, b in d.products()],
    "addbmm": lambda d: [call(a[0], a, b) for a, b in d.batched_products()],
    "baddbmm": lambda d: [call(a, a, b) for a, b in d.batched_products()],
    "linear": lambda d: [call(a, b.T.copy(), c) for a, b in d.products() for c in (b[0], None)],
    "inner": lambda d: [call(d.x, d.y), call(d.flat, d.flat)],
    "tensordot": lambda d: [call(a, b, 1) for a, b in d.products()],
    "einsum": lambda d: [
        call(f"ij,{rest}", d.x, d.y) for rest in ("jk->ik", "kj->ik", "ij->i", "ij->", "ij->ij")
    ],
    "mv": lambda d: [call(d.x, d.row)],
    "addmv": lambda d: [call(d.row, d.x, d.row)],
    "dot vdot": lambda d: [call(d.flat, d(d.size))],
    "outer": lambda d: [call(d.row, d(d.n))],
    "addr": lambda d: [call(d.x, d.row, d(d.n))],
    "kron": lambda d: [call(d(d.n // 4, d.n // 4), d(4, 4))],
    "cross linalg.cross": lambda d: [call(d.rows(3), d(d.size // 3, 3), dim=-1)],
    "cdist": lambda d: [call(d(d.n, k), d(d.n, k), p) for p in _ORDERS for k in (32, 3)],
    "pdist": lambda d: [call(d(d.n, k), p) for p in _ORDERS for k in (32, 3)],
    "linalg.cholesky linalg.det linalg.slogdet linalg.inv linalg.qr linalg.cond linalg.svd "
    "linalg.eig linalg.eigh linalg.eigvals": lambda d: [call(a) for a in d.systems()],
    "nuclear_norm": lambda d: [call(d.matrices()[0])],
    "linalg.tensorinv": lambda d: [call(d.matrices()[0], ind=1)],
    "linalg.matrix_power": lambda d: [call(a, n) for n in (3, -1) for a in d.systems()],
    "cholesky_inverse": lambda d: [call(np.tril(a)) for a in d.systems()],
    "cholesky_solve": lambda d: _solves(d, swap=True),
    "linalg.solve": _solves,
    "linalg.solve_triangular": lambda d: [
        call(*pair, upper=upper) for pair, _ in _solves(d) for upper in (False, True)
    ],
    "linalg.householder_product": lambda d: [call(*_reflectors(d))],
    "ormqr": lambda d: [call(*_reflectors(d), d(min(d.n, 256), d.n))],
    # Fourier transforms.
    "fft.fft fft.ifft fft.rfft fft.irfft": _transforms,
    "fft.fftn fft.ifftn fft.rfftn fft.irfftn": lambda d: [call(d.x), call(d.image(1))],
    "fft_r2c": lambda d: [call(d.x, dims, 0, True) for dims in ([1], [0, 1])],
    "fft_c2r": lambda d: [call(d.x, dims, 2, 2 * d.n - 2) for dims in ([1], [0, 1])],
    # Layers.
    "conv1d": lambda d: _convolutions(d, 1),
    "conv2d": lambda d: _convolutions(d, 2),
    "conv3d": lambda d: _convolutions(d, 3),
    "conv_transpose1d": lambda d: _convolutions(d, 1, transposed=True),
    "conv_transpose2d": lambda d: _convolutions(d, 2, transposed=True),
    "convolution": _general_convolutions,
    "avg_pool1d": lambda d: _pools(d, 1),
    "avg_pool2d": lambda d: _pools(d, 2),
    "avg_pool3d": lambda d: _pools(d, 3),
    "max_pool1d": lambda d: _max_pools(d, 1),
    "max_pool2d": lambda d: _max_pools(d, 2),
    "max_pool3d": lambda d: _max_pools(d, 3),
    "adaptive_avg_pool1d": lambda d: _adaptive_pools(d, 1),
    "adaptive_avg_pool2d adaptive_max_pool2d": lambda d: _adaptive_pools(d, 2),
    "adaptive_avg_pool3d adaptive_max_pool3d": lambda d: _adaptive_pools(d, 3),
    "adaptive_max_pool2d_backward": lambda d: _unpooling(d, 2),
    "adaptive_max_pool3d_backward": lambda d: _unpooling(d, 3),
    "im2col": lambda d: [call(d.image(2), 3, padding=1), call(d.image(2), 2, stride=2)],
    "fold": lambda d: [call(d(1, 36, d.size // 16), (d.n // 4, d.n // 4), 3, padding=1)],
    "interpolate": _resizes,
    "grid_sample": _warps,
    "scaled_dot_product_attention": _attention,
    "layer_norm": lambda d: _row_norms(d, 2, 1, 0),
    "rms_norm": lambda d: _row_norms(d, 1, 0),
    "native_layer_norm": lambda d: [call(*args, 1e-5) for args, _ in _row_norms(d, 2)],
    "group_norm": lambda d: [call(d.image(2), 4, *d(count, 16)) for count in (2, 0)],
    "native_group_norm": lambda d: [call(x, *d(2, 16), *x.shape, 4, 1e-5) for x in [d.image(1)]],
    "batch_norm": lambda d: [
        call(x, *d(4, 16), training) for x in (d.image(2), d.rows(16)) for training in (False, True)
    ],
    "native_batch_norm_legit_no_training": lambda d: [call(d.image(2), *d(4, 16), 0.1, 1e-5)],
    "renorm": lambda d: [call(d.x, 2, dim, 1.0) for dim in (0, 1)],
    "softmax_backward_data log_softmax_backward_data": lambda d: [
        call(d.x, d.y, dim, d.dtype) for dim in (1, 0)
    ],
    "l1_loss mse_loss binary_cross_entropy_with_logits": lambda d: _losses(d.x, d.y),
    "soft_margin_loss": lambda d: _losses(d.x, np.where(d.mask, 1, -1).astype(d.dtype)),
    "cross_entropy nll_loss multi_margin_loss": lambda d: [
        *_losses(d.x, d.indices(d.n)), *_losses(d.rows(10), d.indices(d.size // 10, below=10))
    ],
    "multilabel_margin_loss": lambda d: _losses(
        d.x, np.where(np.arange(d.n) < 3, d.indices(*d.shape), -1)
    ),
})  # fmt: skip
