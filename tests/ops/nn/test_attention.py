"""Attention against torch in double precision."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from opinfo import each_opinfo, samples
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._kernels.attention.plans import SHORTEST_SPLIT

attention = fo.scaled_dot_product_attention


def operands(queries, keys, features=64, value_features=64, batches=((2,),) * 3, dtype="f4"):
    shapes = (queries, features), (keys, features), (keys, value_features)
    return [
        (random("f8", *batch, *shape, seed=seed) / 3).astype(dtype)
        for seed, (batch, shape) in enumerate(zip(batches, shapes, strict=True))
    ]


def check(*arrays, floor=1.0, **settings):
    named = {key: to_torch(widened(value)) for key, value in settings.items()}
    want = torch.nn.functional.scaled_dot_product_attention(*to_torch(widened(arrays)), **named)
    assert_close(attention(*arrays, **settings), to_numpy(want).astype(arrays[0].dtype), 16, floor)


@each_opinfo(["scaled_dot_product_attention"])
def test_samples(row, info):
    for _, values, keywords in samples(row, info):
        # The samples reach 9 in size, so a score's rounding error is that of about 64.
        check(*values, **{**keywords, "dropout_p": 0.0}, floor=64.0)


@pytest.mark.parametrize("is_causal", [False, True])
def test_sizes_around_the_tiles(is_causal):
    for queries in (1, 2, 3, 6, 7, 49, 193, 300):
        for keys in (1, 15, 16, 17, 65, 127, 128, 129, 145, 300):
            check(*operands(queries, keys), is_causal=is_causal)
    for features in (1, 7, 16, 17, 33, 65, 130):
        check(*operands(20, 150, features, features + 1), is_causal=is_causal)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f8"])
def test_dtypes(dtype):
    check(*operands(50, 300, dtype=dtype), scale=-0.1)


@pytest.mark.parametrize("shape", [(2, 70, 300), (70, 300), (2, 1, 300), (70, 1), (300,)])
def test_masks(shape):
    allowed, bias = random(bool, *shape), random("f4", *shape)
    for mask in (allowed, bias, np.where(allowed, bias, -np.inf)):
        check(*operands(70, 300), mask)


def test_a_query_that_sees_no_key_gives_zeros():
    allowed = np.arange(300) >= np.array([[0], [130], [299], [300]])
    check(*operands(4, 300), allowed)
    assert not attention(*operands(4, 300), allowed)[:, 3].any()


def test_a_mask_and_is_causal_both_apply():
    arrays, allowed = operands(200, 200), random(bool, 200, 200)
    assert_same_bits(
        attention(*arrays, allowed, is_causal=True), attention(*arrays, np.tril(allowed))
    )


@pytest.mark.parametrize("queries", [1, 2])
@pytest.mark.parametrize(
    "keys", [2 * SHORTEST_SPLIT - 1, 2 * SHORTEST_SPLIT, 3 * SHORTEST_SPLIT + 5]
)
def test_splits_of_many_keys(queries, keys):
    query, key, value = operands(queries, keys)
    hidden = np.arange(keys) < np.array([[keys - 700], [keys]])  # whole splits, and every key
    check(query, key, value, ~hidden[:, None])
    allowed = np.ones((2, 1, keys), bool)
    check(query, key, value, allowed)
    for mask in (~hidden[:, None], allowed):
        with thread_count(1):
            want = attention(query, key, value, mask)
        with thread_count(7):
            unseen = ~mask[:, 0]
            assert_same_bits(
                attention(query, spoilt(key, unseen), spoilt(value, unseen), mask), want
            )
    assert_same_bits(attention(query[1:], key[1:], value[1:], allowed[1:]), want[1:])
    key[0, -3, 1] = value[1, 5, 2] = np.nan
    check(query, key, value, allowed)


def test_scores_far_apart():
    rising = np.linspace(-1e30, 1e30, 300, dtype="f4")
    for bias in (rising, -rising):
        check(*operands(5, 300), bias)


@pytest.mark.parametrize("operand", range(3))
def test_nan_reaches_only_its_own_outputs(operand):
    arrays = operands(20, 300)
    arrays[operand][0, 7, 3] = np.nan
    check(*arrays)


def spoilt(x, where):
    """With NaN, infinities and huge values in these rows."""
    junk = np.resize([np.nan, np.inf, -np.inf, ml_dtypes.finfo(x.dtype).max, 1], x.shape)
    return np.where(where[..., None], junk.astype(x.dtype), x)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"], ids=str)
@pytest.mark.parametrize("queries", [1, 70])
def test_what_a_bool_mask_hides_has_no_effect(dtype, queries):
    query, key, value = operands(queries, 300, dtype=dtype)
    hidden = random(bool, 2, 300, seed=5)
    for allowed in (~hidden[:, None], ~hidden[:, None] & random(bool, queries, 300)):
        got = attention(query, spoilt(key, hidden), spoilt(value, hidden), allowed)
        assert_same_bits(got, attention(query, key, value, allowed))
    assert not attention(query, key * np.nan, value * np.nan, np.zeros(300, bool)).any()


@pytest.mark.parametrize("mask", [None, random("f4", 300), random(bool, 200, 300)], ids=type)
@pytest.mark.parametrize("queries", [2, 200])
def test_what_is_causal_hides_has_no_effect(mask, queries):
    query, key, value = operands(queries, 300)
    mask = mask[:queries] if np.ndim(mask) == 2 else mask
    want = attention(query, key, value, mask, is_causal=True)
    for first in (1, 5, 24, 127, 128, 131, 199):
        later = np.arange(300) >= first
        got = attention(query, spoilt(key, later), spoilt(value, later), mask, is_causal=True)
        assert_same_bits(got[:, :first], want[:, :first])


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_value_reaches_just_the_queries_that_see_it(special):
    (query, key, value), allowed = operands(200, 200, 64, 37), random(bool, 200, 200)
    for mask, is_causal in [(allowed, False), (None, True), (allowed, True)]:
        sees = (mask is None or mask[:, 150]) & (np.arange(200) >= 150 * is_causal)
        want, changed = attention(query, key, value, mask, is_causal=is_causal), value.copy()
        want[:, sees, 35] = changed[:, 150, 35] = special
        assert_same_bits(attention(query, key, changed, mask, is_causal=is_causal), want)


def test_batches_broadcast_and_heads_are_shared():
    check(*operands(5, 9, batches=[(), (), ()]))
    check(*operands(5, 9, batches=[(2, 1), (3,), (4, 1, 1)]))
    check(*operands(5, 9, batches=[(2, 6), (2, 2), (1, 3)]), random(bool, 6, 5, 9), enable_gqa=True)


@pytest.mark.parametrize("heads", [(1, 1), (2, 2), (2, 3), (12, 4)])
@pytest.mark.parametrize("mask", [(12, 1, 150), (2, 1, 1, 150), (1, 150)])
def test_one_query_for_each_head(heads, mask):
    arrays = operands(1, 150, batches=[(2, 12), (2, heads[0]), (2, heads[1])])
    check(*arrays, random("f4", *mask), enable_gqa=True)


@pytest.mark.parametrize("sizes", [(0, 4, 3, 5), (3, 0, 3, 5), (3, 4, 0, 5), (3, 4, 3, 0)])
def test_empty_dims(sizes):
    check(*operands(*sizes))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout):
    arrays = [*operands(20, 150), random("f4", 20, 150)]
    assert_same_bits(attention(*map(layout, arrays)), attention(*arrays))


@pytest.mark.parametrize("queries", [1, 70])
def test_heads_that_are_views_of_one_array_give_such_a_result(queries):
    query, key, value = random("f4", 2, 150, 3, 4, 64).transpose(2, 0, 3, 1, 4)
    query = query[:, :, :queries]
    for arrays in [(query, key, value), (query, key[:, :1], value[:, :1])]:
        result = attention(*arrays)
        assert result.swapaxes(1, 2).flags.c_contiguous
        assert_same_bits(result, attention(*(x.copy() for x in arrays)))


def test_threads_do_not_change_the_bits():
    arrays, results = operands(400, 400), []
    for count in (1, 2, 7):
        with thread_count(count):
            results.append(attention(*arrays, is_causal=True).tobytes())
    assert len(set(results)) == 1


def test_a_long_sequence_takes_little_memory():
    query, key, value = operands(8192, 8192, batches=[()] * 3)
    attention(query[:9], key, value)
    with thread_count(2):
        tracemalloc.start()
        result = attention(query, key, value)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak - result.nbytes < 1 << 20
    assert_same_bits(result[-9:], attention(query[-9:], key, value))
    check(query[-9:], key, value)


def test_an_array_gives_an_array():
    assert type(attention(*map(fo.asarray, operands(3, 4)))) is fo.Array


@pytest.mark.parametrize(
    ("error", "message", "changes"),
    [
        (ValueError, "dropout_p must be 0, got 0.5", {"dropout_p": 0.5}),
        (TypeError, "scale must be a real number", {"scale": "1"}),
        (TypeError, "is_causal must be a bool", {"is_causal": 1}),
        (TypeError, "float32, float64 and float32", {"key": np.ones((2, 4, 64))}),
        (TypeError, "attn_mask must be", {"attn_mask": np.ones((3, 4), int)}),
        (ValueError, "at least 2 dims", {"query": np.ones(64, "f4")}),
        (ValueError, r"value \(2, 5, 64\)", {"value": np.ones((2, 5, 64), "f4")}),
        (ValueError, "do not broadcast", {"query": np.ones((4, 3, 64), "f4")}),
        (ValueError, "heads", {"query": np.ones((3, 3, 64), "f4"), "enable_gqa": True}),
        (ValueError, "does not fit", {"attn_mask": np.ones((7, 2, 3, 4), bool)}),
    ],
)
def test_bad_input(error, message, changes):
    good = dict(zip(("query", "key", "value"), operands(3, 4), strict=True))
    with pytest.raises(error, match=f"scaled_dot_product_attention: .*{message}"):
        attention(**good | changes)
