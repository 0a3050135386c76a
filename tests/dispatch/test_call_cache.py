"""A call that is repeated natively gives what it gave the first time, and nothing else does."""

import pickle

import numpy as np
import pytest
from support import thread_count

import fastops as fo
from fastops._dispatch import call_cache
from fastops._ops.define import Ref, planned

SQUARE = np.arange(36.0).reshape(6, 6)


@pytest.mark.parametrize("size", [6, 200])
def test_calls_that_differ_in_one_part_are_told_apart(size):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, size, size)).astype(np.float64)
    for count in (1, 1, 7, 7):
        with thread_count(count):
            for x, y in [(a, a), (a, b), (a.T, b), (a, b.T), (a[:3], b), (a, b[0]), (a[0], b.T)]:
                np.testing.assert_array_equal(fo.matmul(x, y), x @ y, strict=True)
            for bias in (None, b[0], b[:, 0], b):
                want = a @ b.T + (0 if bias is None else bias)
                np.testing.assert_array_equal(fo.linear(a, b, bias), want, strict=True)
            for dim in (None, 0, 1, (0,), (0, 1)):
                for x in (a, a.T, a.astype(np.int64), a.astype(">f8")):
                    for keep in (False, True):
                        want = np.asarray(x.sum(dim, keepdims=keep))
                        np.testing.assert_array_equal(fo.sum(x, dim, keep), want, strict=True)


def test_an_equal_argument_of_a_wrong_type_is_still_refused():
    for _ in range(2):
        fo.sum(SQUARE, 1), fo.sum(SQUARE, (1,)), fo.addmm(SQUARE, SQUARE, SQUARE)
    for dim in (1.0, (1.0,), True):
        with pytest.raises(TypeError, match="sum"):
            fo.sum(SQUARE, dim)
    with pytest.raises(TypeError, match="addmm"):
        fo.addmm(None, SQUARE, SQUARE)


def test_a_list_is_read_anew_each_time():
    dims, rows = [0], SQUARE.tolist()
    for step in range(3):
        dims[0], rows[0][0] = step % 2, step
        np.testing.assert_array_equal(fo.sum(SQUARE, dims), SQUARE.sum(step % 2))
        assert fo.sum(rows) == SQUARE.sum() + step


@pytest.fixture
def plans_made(monkeypatch):
    made, keep = [], call_cache.keep
    monkeypatch.setattr(call_cache, "keep", lambda *given: made.append(keep(*given)))
    return made


def test_a_repeated_call_is_planned_once(plans_made):
    for _ in range(3):
        x = pickle.loads(pickle.dumps(np.ones((7, 3, 5))))  # each has a new dtype object
        assert fo.sum(x, [0, 2]).tolist() == [35] * 3
        assert fo.sum(x, np.int64(1)).shape == fo.sum(fo.asarray(x), np.array(1)).shape == (7, 5)
    assert len(plans_made) == 3


def test_thousands_of_shapes_stay_cached_and_more_are_bounded(plans_made, monkeypatch):
    def cycle():
        plans_made.clear()
        for n in range(3000):
            assert fo.sum(x[:n]) == n
        return len(plans_made)

    x = np.ones(3000, np.int16)
    cycle()
    assert cycle() < 300  # a full cache drops a few
    monkeypatch.setattr(call_cache, "MOST_PLANS", 2500)
    fo.sum(x[::-1])
    cycle()
    assert len(call_cache._entries) <= 2500
    assert cycle() < 2000


def test_calls_past_the_size_of_a_key():
    deep = np.ones((1,) * 64)
    assert [fo.linear(deep, np.ones((1, 1)), deep).item() for _ in range(2)] == [2, 2]
    for count in (95, 97, 130, 2000):
        parts = [np.full(2, k) for k in range(count)]
        for _ in range(2):
            assert fo.cat(parts).tolist() == np.concatenate(parts).tolist()


def test_a_plan_made_while_the_default_dtype_changes_is_not_kept_for_it():
    @planned("changing")
    def changing(x: Ref) -> Ref:
        fo.set_default_dtype(next(defaults))
        result = fo.logsumexp(x, 0)
        fo.set_default_dtype(np.float32)
        return result

    defaults, x = iter([np.float64, np.float32]), np.ones(3, int)
    assert [changing(x).dtype for _ in range(2)] == [np.float64, np.float32]


def test_a_dtypes_metadata_stays_out_of_other_calls():
    marked = np.ones((7, 13), np.dtype(float, metadata={"unit": "m"}))
    for x in (marked, np.ones((7, 13))):
        result = fo.index_select(x, 0, np.arange(3))
    assert result.dtype.metadata is None
