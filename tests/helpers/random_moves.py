"""Draws of calls that index, copy, pool or resample. `d` is a `random_calls.Draw`."""

import math

import numpy as np

from fastops._core import dtypes as dt
from fastops._ops.samples import call


def resized(shape, dim, length):
    shape = list(shape)
    shape[dim] = length
    return tuple(shape)


def _input_and_dim(d):
    x = d.input(1, 4, empty=False, elements=d.pick(20_000, 300_000))
    return x, d.dim(x)


def _length_along(d, x, dim):
    """Of an index: the axis's own, or short enough to keep the result small."""
    return d.pick(x.shape[dim], d.number(0, 9))


def gather(d):
    x, dim = _input_and_dim(d)
    length = _length_along(d, x, dim)
    shape = (length,) if d.name == "index_select" else resized(x.shape, dim, length)
    index = d.indices(shape, x.shape[dim])
    if d.name == "take_along_dim":
        return call(x, index, dim)
    return call(x, dim, index.astype(d.pick("i8", "i4")))


def scatter(d):
    x, dim = _input_and_dim(d)
    shape = resized(x.shape, dim, _length_along(d, x, dim))
    x = x[(slice(None),) * (dim % x.ndim) + (slice(d.pick(None, 3)),)]
    index = d.indices(shape[dim] if d.name == "index_add" else shape, x.shape[dim])
    if d.name != "scatter_reduce":
        return call(x, dim, index, d.array(shape))
    return call(x, dim, index, d.array(shape), d.pick("amax", "amin", "sum"), include_self=d.flag())


def scatter_once(d):
    x, dim = _input_and_dim(d)
    shape = x.shape[dim] if d.name == "index_copy" else x.shape
    index = np.argsort(d.rng.random(shape), 0 if d.name == "index_copy" else dim)
    return call(x, dim, index, d.array(x.shape))


def index(d):
    """A mask, or integers for some of the axes. `index_put` adds, since these repeat."""
    x, shape = d.input(1, 4, empty=False, elements=20_000), d.shape(1, 2, elements=20)
    axes = x.shape[: d.number(1, x.ndim)]
    if d.flag():
        indices = [d.mask(axes)]
    else:
        indices = [d.indices(d.broadcastable(shape), n, -n) for n in axes]
    if d.name == "index_put":
        return call(x, indices, d.array(d.broadcastable(x.shape[len(axes) :])), True)
    return call(x, [None if d.flag() else each for each in indices[:-1]] + indices[-1:])


def take(d):
    x = d.input(empty=False)
    return call(x, d.indices(d.shape(), x.size, -x.size))


def embedding(d):
    table = d.input(2, 2, empty=False, elements=20_000)
    rows = d.indices(d.shape(1, 1, empty=False, elements=300_000 // table.shape[1]), len(table))
    if d.name == "embedding":
        return call(rows, table)
    offsets = np.sort([0, *d.indices(d.number(0, 20), len(rows) + 1)])
    mode = d.pick("sum", "mean", "max")
    return call(rows, table, offsets, mode=mode, padding_idx=d.pick(None, 0))


def one_hot(d):
    classes = d.number(1, 70)
    return call(d.indices(d.shape(elements=5000), classes), classes)


def masked(d):
    x = d.input()
    more = {"masked_fill": [1], "masked_scatter": [d.array((x.size,))]}.get(d.name, [])
    return call(x, d.mask(d.broadcastable(x.shape)), *more)


def searchsorted(d):
    shape = d.shape(1, 3)
    boundaries = np.sort(d.array(shape[-1:] if d.flag() else shape))
    return call(boundaries, d.array(resized(shape, -1, d.number(0, 20))), right=d.flag())


def sparse_indices(d):
    count, rows = d.shape(2, 2, empty=False)
    numbers = np.sort(d.indices(count, rows)).astype(d.dtype)
    if d.name.endswith("to_csr"):
        return call(numbers, rows, out_int32=d.flag())
    starts = np.searchsorted(numbers, np.arange(rows + 1)).astype(d.dtype)
    return call(starts, numbers, out_int32=d.flag(), transpose=d.flag())


def join(d):
    x = d.input(1, elements=20_000)
    dim = d.dim(x)
    lengths = [x.shape[dim] if d.name == "stack" else d.number(0, 9) for _ in range(d.number(0, 3))]
    return call([x, *(d.array(resized(x.shape, dim, n)) for n in lengths)], dim)


def copy(d):
    x = d.input()
    if d.name == "permute_copy":
        return call(x, d.rng.permutation(x.ndim).tolist())
    source = d.array(d.broadcastable(x.shape), d.pick(d.dtype, dt.INT16))
    return call(x, source if d.name == "copy" else 1)


def replace_part(d):
    x, dim = _input_and_dim(d)
    start, step = d.number(0, x.shape[dim] - 1), d.number(1, 4)
    if d.name == "select_scatter":
        return call(x, d.array(x.take(start, dim).shape), dim, start)
    length = len(range(start, x.shape[dim], step))
    return call(x, d.array(resized(x.shape, dim, length)), dim, start, None, step)


def rearrange(d):
    x = d.input(1)
    dims = d.dims(x)
    return call(x, dims) if d.name == "flip" else call(x, [d.number(-70, 70) for _ in dims], dims)


def repeat(d):
    x = d.input(1, 4, elements=5000)
    if d.name == "repeat":
        return call(x, [d.number(0, 3) for _ in x.shape])
    dim = d.dim(x)
    return call(x, d.indices(x.shape[dim], 4) if d.flag() else d.number(1, 5), dim)


def pad(d):
    x = d.input(2, 4, empty=False, elements=50_000)
    if d.name == "constant_pad_nd":
        return call(x, [d.number(-((n - 1) // 2), 9) for n in x.shape[::-1] for _ in range(2)], 1)
    widths = [d.number(0, min(n - 1, 9)) for n in x.shape[:0:-1] for _ in range(2)]
    return call(x, widths, d.pick("constant", "reflect", "replicate", "circular"))


def _image(d, rank, channels=(1, 3, 8, 17)):
    sides = d.shape(rank, rank, empty=False, elements=5000)
    return d.array((d.number(1, 3), d.pick(*channels), *sides))


def pool(d):
    x = _image(d, int(d.name[-2]))
    if d.name.startswith("adaptive"):
        return call(x, [d.number(1, 9) for _ in x.shape[2:]])
    window = [d.number(1, min(n, 5)) for n in x.shape[2:]]
    settings = [d.number(1, 5) for _ in window], [d.number(0, n // 2) for n in window]
    if d.name.startswith("avg"):
        return call(x, window, *settings, d.flag(), count_include_pad=d.flag())
    dilation = [d.pick(1, 1, 2) if n > 9 else 1 for n in x.shape[2:]]
    return call(x, window, *settings, dilation, d.flag(), return_indices=d.flag())


def max_pool_backward(d):
    rank = int(d.name.removesuffix("d_backward")[-1])
    x = _image(d, rank)
    shape = (*x.shape[:2], *(d.number(1, 9) for _ in range(rank)))
    return call(d.array(shape), x, d.indices(shape, math.prod(x.shape[2:])))


def interpolate(d):
    """Sizes start at 2, as torch gets some results of one pixel wrong."""
    rank = 2 if d.dtype == dt.UINT8 else d.pick(1, 2, 2, 3)
    x, size = _image(d, rank, (1, 2, 3, 4, 17)), [d.number(2, 70 // rank) for _ in range(rank)]
    smooth = [["linear"], ["bilinear", "bicubic"], ["trilinear"]][rank - 1]
    mode = d.pick(*smooth, "nearest" if d.dtype == dt.UINT8 else "area")
    if mode not in smooth:
        return call(x, size, mode=mode)
    x *= 60 if d.dtype == dt.UINT8 else 1
    return call(x, size, mode=mode, align_corners=d.flag(), antialias=rank == 2 and d.flag())


def grid_sample(d):
    """At points that every dtype scales exactly, some of them outside."""
    rank = d.number(2, 3)
    x = _image(d, rank, (1, 3, 8, 17, 70))
    points = d.indices((len(x), *d.shape(rank, rank, elements=2000), rank), 97, -96) / 64
    mode = d.pick("bilinear", "nearest", *["bicubic"] * (rank == 2))
    return call(x, points.astype(d.dtype), mode, d.pick("zeros", "border", "reflection"), d.flag())


def patches(d):
    x = _image(d, 2, (1, 3))
    axes = []
    for n in x.shape[2:]:
        dilation, padding, stride = d.number(1, 2), d.number(0, 3), d.number(1, 3)
        taps = d.number(1, min((n + 2 * padding - 1) // dilation + 1, 4))
        windows = (n + 2 * padding - (taps - 1) * dilation - 1) // stride + 1
        axes.append((windows, taps, dilation, padding, stride))
    windows, *window = zip(*axes, strict=True)
    if d.name == "im2col":
        return call(x, *window)
    columns = d.array((len(x), x.shape[1] * math.prod(window[0]), math.prod(windows)))
    return call(columns, x.shape[2:], *window)
