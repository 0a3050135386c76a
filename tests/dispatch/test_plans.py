"""Plans of several steps: their scratch memory, their calls of Python, and their failures."""

from collections.abc import Sequence

import numpy as np
import pytest

import fastops as fo
from fastops._dispatch import call_cache
from fastops._ops.define import Ref, planned
from fastops._plan.refs import new
from fastops._plan.steps import Into, host_step, on_host, step

X = np.arange(1.0, 61).reshape(3, 4, 5)


def refuse_negative(x):
    if (x < 0).any():
        raise ValueError("negative")


@planned("chain")
def chain(x: Ref, times: int) -> Ref:
    for _ in range(times):
        x = fo.add(fo.mul(x, 2), 1)
    return fo.sum(x, 0)


@planned("checked_late")
def checked_late(x: Ref) -> Ref:
    def plan(result):
        fo.neg(x, out=result)
        on_host(refuse_negative, result)

    return step(plan, new(x.shape, x.dtype), into=Into.ANY_STRIDES)


@planned("parts")
def parts(xs: Sequence[Ref]) -> tuple[Ref, Ref, Ref]:
    doubled = host_step(lambda to, x: np.multiply(x, 2, out=to), new(xs[0].shape, X.dtype), xs[0])
    return doubled[1:], fo.exp(xs[1].T), doubled[0]


@pytest.mark.parametrize("size", [4, 200_000])
def test_scratch_is_reused_once_it_is_dead(size):
    x = np.arange(2.0 * size).reshape(2, -1)
    for _ in range(3):
        np.testing.assert_array_equal(chain(x, 10), (1024 * x + 1023).sum(0))
    newest = call_cache.find(call_cache._keys[-1][0])
    assert 2 * x.nbytes == newest.scratch_bytes


def test_a_step_that_may_raise_after_writing_does_not_get_out():
    out = np.zeros_like(X)
    for _ in range(2):
        with pytest.raises(ValueError, match="negative"):
            checked_late(X, out=out)
        assert not out.any()
    assert checked_late(-X, out=out) is out
    np.testing.assert_array_equal(out, X)


def test_results_may_be_views_and_keep_their_inputs_order():
    for _ in range(2):
        rest, powers, first = parts([X, X[::-1]])
        np.testing.assert_array_equal(np.concatenate([first[None], rest]), 2 * X)
        np.testing.assert_array_equal(powers, fo.exp(X[::-1].T))
        assert powers.strides == fo.exp(X[::-1].T).strides


def test_outputs_may_interleave_but_not_overlap():
    powers = np.empty((5, 4, 3))
    rest = np.zeros((2, 4, 10))
    for _ in range(2):
        parts([X, X], out=(rest[..., ::2], powers, rest[0, :, 1::2]))
        np.testing.assert_array_equal(rest[0, :, 1::2], 2 * X[0])
        np.testing.assert_array_equal(rest[..., ::2], 2 * X[1:])
        with pytest.raises(ValueError, match="parts: the outputs overlap"):
            parts([X, X], out=(rest[..., :5], powers, rest[0, :, 4:9]))


def test_a_result_too_large_names_the_op():
    with pytest.raises(MemoryError, match="sum: cannot allocate"):
        fo.sum(np.broadcast_to(0.0, (2, 2**55)), 0)
