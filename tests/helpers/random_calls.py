"""Hypothesis draws of valid calls, for groups of ops that are called alike.

Ordinary values are small multiples of a quarter. Every dtype holds them, their sums and products
are exact in any order, and they tie often.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import random_moves as moves
import random_reductions as reductions
from hypothesis import strategies as st
from support import TORCH_DTYPES, special_values

from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._ops.samples import call
from fastops._samples import calls, sample_arguments

ANY = TORCH_DTYPES
REAL = [dtype for dtype in ANY if dtype not in dt.COMPLEX]
NUMBERS = [dtype for dtype in ANY if dtype != dt.BOOL]
REAL_NUMBERS = [dtype for dtype in REAL if dtype != dt.BOOL]
INEXACT = [dtype for dtype in ANY if dtype in dt.INEXACT]
FLOATS = [dtype for dtype in REAL if dtype in dt.INEXACT]

NON_FINITE = (np.nan, np.inf, -np.inf, -0.0)
EXTREMES = "every special value of the dtype"
# Around the widths of vectors, tiles and blocks.
_LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65, 129, 257, 1025, 4099, 70001]


class Draw:
    """The makings of one call."""

    def __init__(self, draw, name, dtype, specials):
        self.draw, self.name, self.dtype = draw, name, dtype
        self.specials = self.pick((), specials)
        self.rng = np.random.default_rng(self.number(0, 255))

    def pick(self, *choices):
        return self.draw(st.sampled_from(choices))

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def flag(self):
        return self.draw(st.booleans())

    def shape(self, fewest=0, most=5, empty=True, elements=300_000):
        room, shape = self.pick(min(3000, elements), elements), []
        for _ in range(self.number(fewest, most)):
            shape.append(self.pick(*(n for n in _LENGTHS + [0] * empty if n <= room)))
            room //= max(shape[-1], 1)
        return tuple(self.draw(st.permutations(shape)))

    def broadcastable(self, shape):
        if self.flag():
            return shape
        return tuple(self.pick(n, 1) for n in shape[self.number(0, len(shape)) :])

    def dim(self, x):
        return self.number(-max(x.ndim, 1), max(x.ndim, 1) - 1)

    def dims(self, x):
        return self.draw(st.permutations(range(x.ndim)))[: self.number(1, x.ndim)]

    def array(self, shape, dtype=None):
        dtype = dtype or self.dtype
        low, high = OPS[self.name].domain
        if dtype in dt.INTEGRAL:
            low = max(math.ceil(low), 0) if dtype.kind in "bu" else math.ceil(low)
            high = 1 if dtype == dt.BOOL else max(int(high), 1)
            values = self.rng.integers(min(low, high), high + 1, shape)
        else:
            parts = self.rng.integers(math.ceil(4 * low), int(4 * high) + 1, (2, *shape)) / 4
            values = parts[0] + 1j * parts[1] if dtype in dt.COMPLEX else parts[0]
        return self._sprinkled(np.asarray(values).astype(dtype))

    def _sprinkled(self, x):
        # torch's complex arithmetic is no reference for values that are not finite.
        if not self.specials or not x.size or x.dtype in dt.COMPLEX:
            return x
        if self.specials is not EXTREMES and x.dtype in dt.INTEGRAL:
            return x
        values = special_values(x.dtype) if self.specials is EXTREMES else self.specials
        places = self.rng.integers(0, x.size, self.pick(1, 3, x.size // 4))
        x.reshape(-1)[places] = self.rng.choice(values, len(places))
        return x

    def input(self, *args, **kwargs):
        return self.array(self.shape(*args, **kwargs))

    def indices(self, shape, below, lowest=0):
        return np.asarray(self.rng.integers(lowest, below, shape))

    def mask(self, shape):
        return np.asarray(self.rng.random(shape) < self.pick(0.5, 0.02, 0.98))


def pointwise(d):
    shape = d.shape()
    args = sample_arguments(d.name, lambda k: d.array(d.broadcastable(shape) if k else shape))
    return call(*(np.asarray(x) if isinstance(x, np.generic) else x for x in args))


def mixed_dtypes(d):
    if d.dtype in dt.COMPLEX:  # torch multiplies by an `alpha` of 1 + 0j, which spoils infinities
        d.specials = d.specials and (np.nan, -0.0)
    shape = d.shape()
    x = d.array(d.broadcastable(shape))
    if d.flag():
        return call(x, d.pick(3, 0.5, True))
    return call(x, d.array(d.broadcastable(shape), d.pick(dt.FLOAT32, dt.INT64, dt.UINT8)))


def _factors(d, batch=(), other_batch=()):
    m, k, n = (d.pick(*_LENGTHS[: 15 if batch else 19], 0) for _ in range(3))
    return d.array((*batch, m, k)), d.array((*other_batch, k, n))


def matmul(d):
    batch = d.shape(0, 2, elements=40)
    a, b = _factors(d, batch, d.broadcastable(batch))
    vector = d.array(a.shape[-1:])
    return call(*d.pick((a, b), (a, b), (a, vector), (vector, b)))


def product_and_sum(d):
    batch = d.shape(1, 1, elements=40) if d.name == "baddbmm" else ()
    a, b = _factors(d, batch, batch)
    addend = d.array(d.broadcastable((*a.shape[:-1], b.shape[-1])))
    return call(addend, a, b, beta=d.pick(1, 0, 2), alpha=d.pick(1, 2))


def linear(d):
    x, weight = _factors(d, d.shape(0, 2, elements=40))
    return call(x, weight.T, d.array(weight.shape[1:]) if d.flag() else None)


def convolution(d):
    rank, transposed = int(d.name[-2]), "transpose" in d.name
    groups, inputs, outputs = d.pick(1, 1, 2, 9), d.pick(1, 2, 3, 17), d.pick(1, 2, 7, 33)
    sides = d.shape(rank, rank, empty=False, elements=20_000 // (groups * max(inputs, outputs)))
    x = d.array((d.number(1, 2), groups * inputs, *sides))
    dilation = [d.pick(1, 1, 2) for _ in sides]
    window = [d.number(1, min((n - 1) // by + 1, 5)) for n, by in zip(sides, dilation, strict=True)]
    pair = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    return call(
        x,
        d.array((*pair, *window)),
        d.array((groups * outputs,)) if d.flag() else None,
        stride=[d.pick(1, 1, 2, 3) for _ in sides],
        padding=[d.number(0, n // 2) for n in window],
        dilation=dilation,
        groups=groups,
    )


def attention(d):
    heads = d.number(1, 3)
    queries, keys, width, values = (d.pick(*_LENGTHS[:18]) for _ in range(4))
    shapes = (queries, width), (keys, width), (keys, values)
    arrays = [d.array((2, heads, *x)) for x in shapes]
    if d.flag():
        return call(*arrays, d.mask((d.pick(queries, 1), keys)), scale=1 / 32)
    return call(*arrays, is_causal=d.flag(), scale=1 / 32)


def _batch_and_sides(d, count):
    """Sides in each class of size that the solvers tell apart, and a batch that stays small."""
    sides = [d.pick(*_LENGTHS[:19], 0) for _ in range(count)]
    return d.shape(0, 2, elements=max(min(300, 70_000 // max(*sides, 1) ** 2), 1)), *sides


def _dominant(d, batch, rows, columns):
    """Well-conditioned matrices, whose pivots and signs no rounding changes."""
    noise = d.array((*batch, rows, columns)) / (8 * max(rows, columns, 1))
    return (noise + np.eye(rows, columns)).astype(d.dtype)


def square_matrices(d):
    batch, n = _batch_and_sides(d, 1)
    a = _dominant(d, batch, n, n)
    if d.name == "linalg.matrix_power":
        return call(a, d.number(-3, 5))
    if d.name == "linalg.cond":
        return call(a, d.pick(None, -2, 1, "fro", "nuc"))
    if d.name == "cholesky_inverse":
        return call(np.tril(a + a.conj().mT))
    return call(a + a.conj().mT, upper=d.flag()) if d.name == "linalg.cholesky" else call(a)


def system(d):
    batch, n, k = _batch_and_sides(d, 2)
    a, b = _dominant(d, batch, n, n), d.array((*d.broadcastable(batch), n, k))
    if d.name == "linalg.solve_triangular":
        return call(a, b, upper=d.flag(), unitriangular=d.flag())
    return call(b, a, d.flag()) if d.name == "cholesky_solve" else call(a, b)


def orthogonal(d):
    batch, rows, columns, others = _batch_and_sides(d, 3)
    a = _dominant(d, batch, rows, columns)
    if d.name == "linalg.qr":
        return call(a, d.pick("reduced", "complete", "r"))
    taus = np.full((*batch, min(rows, columns)), 1.5, d.dtype)
    if d.name == "linalg.householder_product":
        return call(a[..., :rows], taus[..., d.number(0, 2) :])
    left, other = d.flag(), d.array((*batch, rows, others))
    return call(a, taus, other if left else other.mT, left, d.flag())


def distances(d):
    batch, n, m, depth = _batch_and_sides(d, 3)
    p = d.pick(2, 2, 1, 3, 0, np.inf)
    if d.name == "pdist":
        return call(d.array((n, depth)), p)
    return call(d.array((*batch, n, depth)), d.array((*d.broadcastable(batch), m, depth)), p)


def fourier(d):
    x = d.input(1, 3, False, 80_000)
    x = x.real if ".rfft" in d.name else x
    if d.name.endswith("n"):
        dims = d.dims(x)
        return call(x, [x.shape[dim] + d.number(0, 2) for dim in dims], dims, "ortho")
    dim = d.dim(x)
    lengths = [60, 98, 250, 1000, 16_384, 18_000] if x.size < 20 * x.shape[dim] else []
    return call(x, d.pick(x.shape[dim], d.number(1, 40), *lengths), dim, "ortho")


def sample(d):
    """One of the op's standard samples, for the ops whose arguments must fit each other closely."""
    return d.pick(*calls(d.name, d.dtype, d.pick(150, 400, 1300)))


class Recipe(NamedTuple):
    build: Callable
    dtypes: list
    specials: object = ()
    ulp: int = 0
    floor: float | Callable = 0  # smaller results come from cancellation; may depend on the input
    broadcasts: bool = True  # whether inputs stay valid when they repeat along an axis
    in_double: bool = True  # unless the result depends on the dtype's own steps or range


_WIDE = [dt.FLOAT32, dt.FLOAT64]
_WIDE_OR_COMPLEX = [*_WIDE, dt.COMPLEX64, dt.COMPLEX128]
_ROUNDED = {"ulp": 32, "floor": 1}

# The short run takes the ops before each bar.
_GROUPS = {
    "add | sub mul eq": Recipe(mixed_dtypes, NUMBERS, NON_FINITE),
    "lt |": Recipe(mixed_dtypes, REAL, NON_FINITE),
    "maximum where | neg minimum fmax fmin ge ne abs sign floor ceil trunc signbit isnan isinf "
    "logical_and logical_xor copysign clamp relu": Recipe(pointwise, REAL_NUMBERS, EXTREMES),
    "bitwise_xor | bitwise_and bitwise_or bitwise_not bitwise_left_shift bitwise_right_shift mul "
    "square": Recipe(pointwise, [x for x in NUMBERS if x in dt.INTEGER], EXTREMES),
    "exp div | sin cos tanh sqrt log log1p expm1 sigmoid reciprocal rsqrt addcmul sinh atan":
        Recipe(pointwise, INEXACT, NON_FINITE, **_ROUNDED),
    "| atan2 erf erfc erfinv lgamma hypot logaddexp pow remainder fmod xlogy softplus elu asin "
    "acosh leaky_relu logit": Recipe(pointwise, FLOATS, NON_FINITE, **_ROUNDED),
    "gelu | silu mish hardswish lerp": Recipe(pointwise, FLOATS, (np.nan, -0.0), **_ROUNDED),
    "| gt le clamp_min clamp_max logical_or logical_not isfinite isposinf isneginf heaviside sgn "
    "round positive conj neg_view to_copy relu6 threshold":
        Recipe(pointwise, REAL_NUMBERS, EXTREMES),
    "| nan_to_num": Recipe(pointwise, REAL_NUMBERS, EXTREMES, in_double=False),
    "| gcd lcm floor_divide rsub": Recipe(pointwise, [x for x in NUMBERS if x in dt.INTEGER]),
    "| nextafter add_relu": Recipe(pointwise, FLOATS, (np.inf, -0.0), in_double=False),
    "| frac hardtanh hardshrink softshrink complex hardshrink_backward "
    "softshrink_backward threshold_backward": Recipe(pointwise, FLOATS, (np.inf, -0.0)),
    "| acos asinh atanh cosh tan exp2 log2 log10 angle true_divide addcdiv sinc isclose "
    "sigmoid_backward tanh_backward": Recipe(pointwise, INEXACT, (np.nan,), **_ROUNDED),
    "| deg2rad rad2deg ldexp logaddexp2 polar selu prelu logsigmoid hardsigmoid digamma mvlgamma "
    "i0 special.i0e special.i1 special.i1e special.entr special.erfcx special.ndtr special.ndtri "
    "special.log_ndtr special.xlog1py special.zeta igamma igammac polygamma gelu_backward "
    "silu_backward softplus_backward logit_backward":
        Recipe(pointwise, FLOATS, (np.nan,), **_ROUNDED),
    "| elu_backward leaky_relu_backward": Recipe(pointwise, FLOATS, **_ROUNDED),
    "| hardsigmoid_backward": Recipe(pointwise, [dt.FLOAT32], **_ROUNDED),
    # Reductions and scans.
    "sum | any all": Recipe(reductions.over_dims, ANY, NON_FINITE),
    "| mean": Recipe(reductions.over_dims, INEXACT, NON_FINITE, ulp=4),
    # One infinity only: torch skips a thread's whole share when that sums to NaN.
    "| nansum nanmean": Recipe(reductions.over_dims, FLOATS, (np.nan, np.inf, -0.0), ulp=4),
    "amax | amin": Recipe(reductions.over_dims, REAL, EXTREMES),
    "| count_nonzero": Recipe(reductions.over_given_dims, ANY, EXTREMES),
    "| logsumexp": Recipe(reductions.over_given_dims, FLOATS, NON_FINITE, **_ROUNDED),
    "var | std var_mean std_mean": Recipe(reductions.spread, INEXACT, (np.nan,), **_ROUNDED),
    "| linalg.vector_norm": Recipe(reductions.vector_norm, FLOATS, NON_FINITE, ulp=32),
    "argmax | argmin max min": Recipe(reductions.over_a_dim, REAL_NUMBERS, EXTREMES),
    "| prod cumprod": Recipe(reductions.product_of_powers_of_two, NUMBERS),
    "cumsum |": Recipe(reductions.along_a_dim, ANY, NON_FINITE),
    "cummax | cummin": Recipe(reductions.along_a_dim, REAL, EXTREMES),
    "| logcumsumexp": Recipe(reductions.along_a_dim, FLOATS, (np.nan, -np.inf), ulp=256, floor=1),
    "| diff": Recipe(reductions.diff, [*_WIDE, dt.BOOL, dt.INT8, dt.INT64], NON_FINITE),
    # Sorting and searching.
    "sort | argsort": Recipe(reductions.sort, REAL, EXTREMES),
    "topk |": Recipe(reductions.topk, [*_WIDE, dt.INT32, dt.INT64], broadcasts=False),
    "| median": Recipe(reductions.median, REAL_NUMBERS, EXTREMES, broadcasts=False),
    "| unique": Recipe(reductions.unique, REAL, (np.inf,)),
    "| msort": Recipe(lambda d: call(d.input()), REAL, EXTREMES),
    "| quantile nanquantile": Recipe(reductions.quantile, _WIDE, (np.nan,)),
    "| histc": Recipe(reductions.histc, _WIDE, (np.inf, -np.inf)),
    "| bincount": Recipe(reductions.bincount, _WIDE),
    "searchsorted |": Recipe(moves.searchsorted, REAL_NUMBERS, (np.inf, -np.inf, -0.0)),
    "| isin": Recipe(lambda d: call(d.input(), d.input(elements=300)), REAL_NUMBERS, EXTREMES),
    # Rows.
    "softmax |": Recipe(reductions.along_a_dim, FLOATS, NON_FINITE, ulp=256),
    "| log_softmax": Recipe(reductions.along_a_dim, FLOATS, NON_FINITE, **_ROUNDED),
    "layer_norm | rms_norm": Recipe(reductions.row_norm, FLOATS, (np.nan,), ulp=32, floor=4),
    "| group_norm": Recipe(reductions.group_norm, FLOATS, (np.nan,), ulp=32, floor=4),
    "| batch_norm": Recipe(reductions.batch_norm, FLOATS, (np.nan,), ulp=32, floor=16),
    "| normalize renorm": Recipe(reductions.rescaling, INEXACT, (np.nan,), ulp=32),
    "| softmax_backward_data log_softmax_backward_data":
        Recipe(reductions.softmax_gradient, FLOATS, (np.nan,), ulp=32, floor=64),
    # Losses.
    "| mse_loss l1_loss soft_margin_loss binary_cross_entropy_with_logits":
        Recipe(reductions.elementwise_loss, FLOATS, (np.nan,), ulp=256, floor=4),
    "| cross_entropy nll_loss": Recipe(reductions.class_loss, FLOATS, (np.nan,), **_ROUNDED),
    "| multi_margin_loss multilabel_margin_loss":
        Recipe(reductions.margin_loss, FLOATS, **_ROUNDED),
    # Indexing and copies.
    "gather | index_select take_along_dim": Recipe(moves.gather, ANY, EXTREMES),
    "scatter_add | index_add scatter_reduce": Recipe(moves.scatter, REAL_NUMBERS, NON_FINITE),
    "| scatter index_copy": Recipe(moves.scatter_once, ANY, EXTREMES),
    "| index index_put": Recipe(moves.index, ANY, NON_FINITE),
    "| take": Recipe(moves.take, ANY, EXTREMES),
    "| embedding embedding_bag": Recipe(moves.embedding, FLOATS, (np.inf,), ulp=4),
    "| one_hot": Recipe(moves.one_hot, [dt.INT64]),
    "| convert_indices_from_coo_to_csr convert_indices_from_csr_to_coo":
        Recipe(moves.sparse_indices, [dt.INT32, dt.INT64], broadcasts=False),
    "masked_select | masked_fill masked_scatter": Recipe(moves.masked, ANY, EXTREMES),
    "clone | nonzero": Recipe(lambda d: call(d.input()), ANY, EXTREMES),
    "| nonzero_static": Recipe(lambda d: call(d.input(), size=d.number(0, 5000)), ANY, EXTREMES),
    "| copy fill permute_copy": Recipe(moves.copy, ANY),
    "| select_scatter slice_scatter": Recipe(moves.replace_part, ANY, EXTREMES),
    "cat | stack": Recipe(moves.join, ANY, EXTREMES),
    "roll | flip": Recipe(moves.rearrange, ANY, EXTREMES),
    "| repeat repeat_interleave": Recipe(moves.repeat, ANY, EXTREMES),
    "| tril triu": Recipe(lambda d: call(d.input(2), d.number(-20, 20)), ANY, EXTREMES),
    "| diag": Recipe(lambda d: call(d.input(1, 2, elements=1025), d.number(-9, 9)), ANY, EXTREMES),
    "pad | constant_pad_nd": Recipe(moves.pad, NUMBERS, EXTREMES),
    # Windows.
    "max_pool2d | max_pool1d max_pool3d adaptive_max_pool2d adaptive_max_pool3d":
        Recipe(moves.pool, FLOATS, NON_FINITE),
    "avg_pool2d | avg_pool1d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d":
        Recipe(moves.pool, FLOATS, NON_FINITE, **_ROUNDED),
    "| avg_pool3d": Recipe(moves.pool, _WIDE, NON_FINITE, **_ROUNDED),
    "| adaptive_max_pool2d_backward adaptive_max_pool3d_backward":
        Recipe(moves.max_pool_backward, FLOATS, NON_FINITE),
    # A position is rounded, by more the further along its axis it lies.
    "interpolate |": Recipe(moves.interpolate, FLOATS, ulp=8, floor=lambda x: sum(x.shape[2:])),
    "interpolate": Recipe(moves.interpolate, [dt.UINT8]),
    "grid_sample |": Recipe(moves.grid_sample, FLOATS, ulp=32, floor=16),
    "| im2col fold": Recipe(moves.patches, INEXACT, NON_FINITE),
    # Products.
    "matmul |": Recipe(matmul, NUMBERS, NON_FINITE),
    "addmm | baddbmm": Recipe(product_and_sum, NUMBERS, NON_FINITE),
    "linear |": Recipe(linear, INEXACT, NON_FINITE),
    "conv2d | conv1d conv3d conv_transpose1d conv_transpose2d":
        Recipe(convolution, FLOATS, ulp=32, floor=64),
    "scaled_dot_product_attention |": Recipe(attention, FLOATS, ulp=32, floor=4),
    # Solvers, distances and transforms.
    "linalg.inv linalg.det linalg.cholesky | linalg.slogdet cholesky_inverse linalg.matrix_power "
    "linalg.cond": Recipe(square_matrices, _WIDE_OR_COMPLEX, ulp=256, floor=1, broadcasts=False),
    "linalg.solve linalg.solve_triangular cholesky_solve |":
        Recipe(system, _WIDE_OR_COMPLEX, ulp=32, floor=4, broadcasts=False),
    "linalg.qr | linalg.householder_product ormqr":
        Recipe(orthogonal, _WIDE_OR_COMPLEX, ulp=32, floor=4, broadcasts=False),
    "| cdist pdist": Recipe(distances, _WIDE, **_ROUNDED),
    "fft.fft fft.rfft fft.irfft fft.fftn | fft.ifft fft.ifftn fft.rfftn fft.irfftn":
        Recipe(fourier, [dt.FLOAT32, dt.COMPLEX64], ulp=32, floor=4, broadcasts=False),
    # At lengths such as 129, torch's own doubles are hundreds of ULP from long double's.
    "| fft.fft fft.ifft fft.rfft fft.irfft":
        Recipe(fourier, [dt.FLOAT64, dt.COMPLEX128], ulp=256, floor=4, broadcasts=False),
    "| cross kron einsum addr addbmm addmv dot vdot inner outer tensordot linalg.tensorinv "
    "glu": Recipe(sample, _WIDE, ulp=256, floor=16, broadcasts=False),
}  # fmt: skip


def recipes(every):
    """(op, recipe) pairs: all of them, or the short run's."""
    return [
        (name, recipe)
        for names, recipe in _GROUPS.items()
        for name in (names.replace("|", "") if every else names.partition("|")[0]).split()
    ]
