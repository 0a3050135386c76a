"""Draws of calls that reduce, scan, sort, normalise or score. `d` is a `random_calls.Draw`."""

import math

import numpy as np
from random_moves import resized

from fastops._core import dtypes as dt
from fastops._ops.samples import call


def over_dims(d):
    x = d.input(1, empty=d.name in ("sum", "nansum", "mean", "all", "any"))
    return call(x) if d.number(0, 4) == 4 else call(x, dim=d.dims(x), keepdim=d.flag())


def over_given_dims(d):
    x = d.input(1, empty=False)
    return call(x, dim=d.dims(x))


def spread(d):
    """In double precision, torch's running variance of thousands is hundreds of ULP off."""
    x = d.input(1, empty=False, elements=200 if dt.real_dtype(d.dtype) == dt.FLOAT64 else 300_000)
    return call(x, dim=d.dims(x), correction=0, keepdim=d.flag())


def vector_norm(d):
    x = d.input(1, empty=False)
    return call(x, d.pick(2, 1, np.inf, -np.inf, 0, 3), d.dims(x))


def over_a_dim(d):
    x = d.input(empty=False)
    return call(x, d.dim(x), keepdim=d.flag())


def along_a_dim(d):
    x = d.input()
    return call(x, d.dim(x))


def product_of_powers_of_two(d):
    """So few that no order of multiplying overflows."""
    x = d.rng.choice([1, -1], d.shape(1)).astype(d.dtype)
    if x.size:
        x.reshape(-1)[d.indices(5, x.size)] = [2, 2, 2, 2, d.pick(2, 0)]
    return call(x, d.dim(x))


def sort(d):
    x = d.input()
    return call(x, dim=d.dim(x), descending=d.flag(), stable=True)


def _distinct(d):
    """For ops in which torch breaks ties at will."""
    shape = d.shape(1, empty=False)
    return d.rng.permutation(math.prod(shape)).reshape(shape).astype(d.dtype)


def topk(d):
    x = _distinct(d)
    dim = d.dim(x)
    return call(x, d.number(0, x.shape[dim]), dim, d.flag())


def row_norm(d):
    x = d.input(1, empty=False)
    row = x.shape[-d.number(1, x.ndim) :]
    count = d.number(0, 2 if d.name == "layer_norm" else 1)
    return call(x, row, *(d.array(row) for _ in range(count)), eps=0.125)


def group_norm(d):
    groups, each = d.number(1, 3), d.number(2, 5)
    x = d.array((d.number(1, 3), groups * each, *d.shape(0, 3, False, 5000)))
    return call(x, groups, d.array(x.shape[1:2]), d.array(x.shape[1:2]), 0.125)


def batch_norm(d):
    x = d.array((d.number(2, 40), d.pick(1, 3, 17, 64), *d.shape(0, 2, False, 300)))
    affine = [d.array(x.shape[1:2]) for _ in range(2)]
    if d.flag():
        return call(x, None, None, *affine, training=True, eps=0.125)
    return call(x, d.array(x.shape[1:2]), abs(d.array(x.shape[1:2])), *affine, eps=0.125)


def rescaling(d):
    x, p = d.input(2, empty=False), d.pick(2, 1, np.inf, 3)
    return call(x, p, d.dim(x), 3) if d.name == "renorm" else call(x, p, d.dims(x))


def softmax_gradient(d):
    x = d.input()
    output = (-abs(d.array(x.shape))).astype(x.dtype)
    return call(x, np.asarray(output), d.dim(x), x.dtype)


def _reduction(d):
    return d.pick("none", "mean", "sum")


def elementwise_loss(d):
    x = d.input()
    return call(x, d.array(x.shape), reduction=_reduction(d))


def class_loss(d):
    x = d.input(2, 4, empty=False)
    target = d.indices(x.shape[:1] + x.shape[2:], x.shape[1])
    weight = (abs(d.array(x.shape[1:2])) + 1).astype(x.dtype) if d.flag() else None
    more = {"label_smoothing": d.pick(0, 0.25)} if d.name == "cross_entropy" else {}
    return call(x, target, weight, ignore_index=d.pick(-100, 0), reduction=_reduction(d), **more)


def margin_loss(d):
    x = d.input(2, 2, empty=False, elements=10_000)
    classes = x.shape[1]
    if d.name == "multi_margin_loss":
        return call(x, d.indices(len(x), classes), d.number(1, 2), reduction=_reduction(d))
    return call(x, d.indices(x.shape, min(classes, 40), -1), reduction=_reduction(d))


def median(d):
    if d.flag() or d.dtype.itemsize < 4:
        return call(d.input(empty=False))
    x = _distinct(d)
    return call(x, d.dim(x))


def quantile(d):
    x = d.input(1, empty=False)
    q = (d.indices(d.pick((), 2, 12), 9) / 8).astype(x.dtype)
    how = d.pick("linear", "lower", "higher", "midpoint", "nearest")
    return call(x, q, d.pick(None, d.dim(x)), interpolation=how)


def unique(d):
    if d.flag():
        return call(d.input(1), True, d.flag(), d.flag())
    x = d.input(1, 3, empty=False, elements=5000)
    dim = d.dim(x)
    repeating = x.take(d.indices(x.shape[dim], x.shape[dim]), dim)
    return call(repeating, True, d.flag(), d.flag(), dim)


def histc(d):
    return call(d.input(), d.pick(1, 8, 64, 4096), *d.pick((-4, 4), (-1, 1)))


def bincount(d):
    x = d.indices(d.shape(1, 1), d.pick(1, 100, 5000))
    return call(x, d.array(x.shape) if d.flag() else None, d.pick(0, 300))


def diff(d):
    x = d.input(1)
    dim = d.dim(x)
    ends = [d.array(resized(x.shape, dim, d.number(0, 3))) for _ in range(d.number(0, 2))]
    return call(x, d.number(1, 6), dim, *ends)
