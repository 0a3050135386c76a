"""However a Dask array is cut, an op gives what it gives in memory."""

import functools
import itertools
import math

import dask.array as da
import numpy as np
import pytest
from pointwise_calls import pointwise_call, pointwise_names
from support import assert_close, assert_same_bits, random
from test_containers import MERGED, ROW_WISE, X

import fastops as fo
from fastops._core.registry import OPS

EMPTY_CHUNKS = ((0, 5, 0, 0, 1, 6, 0), (4, 0, 1, 1, 1, 3), (6, 0))
ORDERS = (2, 1, 0, 3.5, 0.5, -2, math.inf, -math.inf)
REDUCTIONS = {
    **{name: OPS[name].function for name in MERGED},
    **{f"norm {p}": lambda x, dim, p=p: fo.linalg.vector_norm(x, p, dim) for p in ORDERS},
}


def unknown(x, axes=None):
    """As after a filter: Dask knows how many blocks there are, but not their sizes."""
    axes = range(x.ndim) if axes is None else axes
    chunks = [(math.nan,) * len(c) if axis in axes else c for axis, c in enumerate(x.chunks)]
    return da.Array(x.dask, x.name, tuple(chunks), meta=x._meta)


def secretly_masked(x, chunks):
    """Only the last block has a mask, which `meta` does not show."""

    def mask(block, block_id):
        is_last = block_id == tuple(n - 1 for n in lazy.numblocks)
        return np.ma.masked_array(block, True) if is_last else block

    lazy = da.from_array(x, chunks)
    return lazy.map_blocks(mask, meta=lazy._meta)


def computed(result):
    """Also checks the dtype and each size that the lazy result claimed."""
    if isinstance(result, tuple):
        return tuple(map(computed, result))
    value = np.asarray(result.compute(scheduler="sync"))
    assert value.dtype == result.dtype
    assert all(a == b or math.isnan(b) for a, b in zip(value.shape, result.shape, strict=True))
    return value


def assert_as_in_memory(op, x, lazy, **tolerance):
    try:
        want = op(x)
    except (TypeError, ValueError) as error:
        with pytest.raises(type(error), match=str(error).partition(":")[0]):
            computed(op(lazy))
    else:
        assert_close(computed(op(lazy)), want, **tolerance)


@pytest.mark.parametrize("name", pointwise_names())
def test_pointwise_ops_on_empty_unknown_and_masked_blocks(name):
    op, arguments, want = pointwise_call(name)

    def call(wrap):
        return computed(op(*(wrap(x) if np.shape(x) == (9,) else x for x in arguments)))

    cuts = itertools.cycle([(0, 4, 0, 5), (1, 8, 0), (9,)])
    assert_same_bits(call(lambda x: da.from_array(x, (next(cuts),))), want)
    assert_same_bits(call(lambda x: unknown(da.from_array(x, ((0, 1, 8, 0),)))), want)
    with pytest.raises(TypeError, match=f"{name}: masked"):
        call(lambda x: secretly_masked(x, 4))


def test_blocks_of_unknown_sizes_line_up_or_are_refused():
    x = np.arange(6.0)

    def cut(*sizes):
        return da.from_array(x, (sizes,))

    for other in (x, cut(2, 4), unknown(cut(6)), unknown(cut(2, 4))):
        assert_same_bits(computed(fo.add(unknown(cut(2, 4)), other)), x + x)
    one = da.from_array(np.ones(1), ((0, 1, 0),))
    for lazy in (cut(2, 4), unknown(cut(2, 4)), cut(6), unknown(cut(6))):
        assert_same_bits(computed(fo.add(one, lazy)), x + 1)
        assert_same_bits(computed(fo.mul(lazy[:, None], lazy)), np.outer(x, x))
    for other in (cut(5, 1), unknown(cut(5, 1)), cut(1, 2, 3)):
        with pytest.raises(ValueError, match=r"add: chunks .* do not line up"):
            computed(fo.add(unknown(cut(1, 5)), other))
    nothing = [da.from_array(x[:0], ((0,) * count,)) for count in (2, 3)]
    assert computed(fo.add(*nothing)).shape == (0,)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions_on_empty_unknown_and_masked_blocks(name):
    op, tied = REDUCTIONS[name], np.round(X).astype("f8")
    special = tied.copy()
    special[3, 4, 5], special[7, 1, :2], special[8, 2, 1] = np.nan, np.inf, -np.inf
    special[:, 7], special[:, 8] = -np.inf, np.inf
    for x, dim in itertools.product((tied, special), (0, -1, (0, 2), None)):
        if name == "prod" and dim is None:
            x = np.sign(x + 0.5)  # whether zeros or an overflow come first is a matter of order
        lazy = da.from_array(x, EMPTY_CHUNKS)
        for each in (lazy, unknown(lazy)):
            assert_as_in_memory(functools.partial(op, dim=dim), x, each, floor=1)
    nothing = unknown(da.from_array(tied[:0, 0], ((0, 0), 4)))
    for dim in (0, 1):
        assert_as_in_memory(functools.partial(op, dim=dim), tied[:0, 0], nothing)
    scalar = np.array(2.5)
    assert_as_in_memory(functools.partial(op, dim=0), scalar, da.from_array(scalar))
    with pytest.raises(TypeError, match=f"{name.split()[0]}: masked"):
        computed(op(secretly_masked(tied, 5), 0))


NOISE = np.random.default_rng(2).random(1000)
HARD = {
    "a large mean": 1.7e9 + NOISE * 1e-3,
    "a larger mean": 1e15 + np.round(NOISE * 8),
    "a drift": 1e12 + np.sort(NOISE),
    "an outlier first": np.concatenate([[1e9], NOISE[1:]]),
    "a huge constant": np.full(1000, 1.1e200),
    "tiny": NOISE * 1e-200,
    "complex": 1e9 + NOISE * 1e-3 + 1j * (NOISE[::-1] * 1e-3 - 1e9),
    "single precision": (1e4 + NOISE).astype("f4"),
    "integers": (NOISE * 2**62).astype("i8"),
}


@pytest.mark.parametrize("name", [name for name in REDUCTIONS if name != "prod"])
def test_reductions_are_as_accurate_as_in_memory(name):
    for x in HARD.values():
        lazy = da.from_array(x, ((1, 0, 99, *[60] * 15),))
        assert_as_in_memory(functools.partial(REDUCTIONS[name], dim=0), x, lazy)


@pytest.mark.parametrize("name", ["sum", "nansum", "mean", "nanmean"])
def test_sums_keep_what_is_left_when_blocks_cancel(name):
    x = np.concatenate([NOISE * 1e12, NOISE, -NOISE * 1e12])
    want = math.fsum(x) / (x.size if "mean" in name else 1)
    for scale in (1, 1j):
        got = computed(REDUCTIONS[name](da.from_array(x * scale, 70)))
        assert_close(got, np.asarray(want * scale))


def test_reductions_with_settings():
    x = np.array([[1.5, np.nan, 300.0], [-2.5, 7.0, 0.0]])
    for op in (
        lambda x: fo.nansum(x, dtype=np.int32),
        lambda x: fo.nanmean(x, 0, True, dtype=np.float32),
        lambda x: fo.sum(x[1], dtype=bool),
        lambda x: fo.var(x[1], False),
        lambda x: fo.std_mean(x, 1, correction=2.5, keepdim=True),
        lambda x: fo.argmin(x[:, ::2], keepdim=True),
        lambda x: fo.any(x, ()),
        lambda x: fo.max(x, x[0]),
        lambda x: fo.linalg.norm(x[:, ::2], "fro"),
        lambda x: fo.linalg.norm(x, 1, 0),
    ):
        assert_close(computed(op(da.from_array(x, 1))), op(x))
    with pytest.raises(TypeError, match=r"linalg\.norm: would have to load"):
        fo.linalg.norm(da.from_array(x, 1), 1)


def test_a_filtered_array():
    x = np.array([-3.0, -1.0, 2.0, 7.0, -4.0, -1.0, 7.0])
    lazy = da.from_array(x, 2)
    for op in (fo.amax, fo.argmax, fo.var_mean, lambda x: fo.mul(fo.softmax(x, 0), x)):
        assert_close(computed(op(lazy[lazy > 0])), op(x[x > 0]))


@pytest.mark.parametrize("name", ROW_WISE)
def test_row_wise_ops_on_empty_unknown_and_masked_blocks(name):
    op, lazy = ROW_WISE[name], da.from_array(X, EMPTY_CHUNKS)
    if name == "layer_norm":  # the table's bias is a row, which Dask cannot find without sizes
        op = functools.partial(fo.layer_norm, normalized_shape=(10, 6), bias=X[1])
    for axes in ((), (0,), (1,), (2,), None):
        assert_close(computed(op(unknown(lazy, axes))), op(X), floor=1)
    for masked in (secretly_masked(X, 4), unknown(secretly_masked(X, 4))):
        with pytest.raises(TypeError, match=f"{name}.*: masked"):
            computed(op(masked))


def test_lazy_weights_of_unknown_size_or_with_a_mask():
    lazy, weight = da.from_array(X, 4), random("f4", 10)
    got = fo.group_norm(unknown(lazy), 5, unknown(da.from_array(weight, 3)))
    assert_close(computed(got), fo.group_norm(X, 5, weight), floor=1)
    with pytest.raises(TypeError, match="group_norm: masked"):
        computed(fo.group_norm(lazy, 5, secretly_masked(weight, 3)))
