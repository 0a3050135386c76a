"""Addends and activations in the epilogues of products."""

import functools

import numpy as np
import pytest
from epilogues import bent, bent_array, extended, integers, with_epilogue
from numpy.testing import assert_array_equal

import fastops as fo
from fastops._plan import steps
from fastops._plan.refs import argument

# (batch, rows, depth, columns)
PATHS = {
    "tiles": ((), 53, 37, 150),
    "tiles in chunks": ((), 200, 1100, 310),
    "tiles, split": ((), 20, 9001, 21),
    "batch of tiles": ((3, 2), 19, 9, 35),
    "one row": ((), 1, 1100, 277),
    "one row, split": ((), 1, 9001, 301),
    "few rows": ((2,), 7, 300, 131),
    "few columns": ((), 131, 300, 3),
    "one column": ((), 131, 77, 1),
    "dot, split": ((2,), 1, 300_001, 1),
    "tiny": ((301,), 3, 3, 3),
    "tall column": ((), 2051, 7, 1),
    "no depth": ((2,), 9, 0, 20),
}


@pytest.mark.parametrize("path", PATHS)
def test_each_path_takes_a_bias_a_residual_and_an_activation(path):
    batch, rows, depth, cols = PATHS[path]
    a, b = integers(*batch, rows, depth), integers(*batch, depth, cols, seed=1)
    addends = integers(cols), integers(*batch, rows, cols, seed=2)
    got = with_epilogue(fo.matmul, (a, b), addends, bent)
    assert_array_equal(got, bent_array(a @ b + sum(addends)), strict=True)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("shape", [(3, 0, 45), (0, 45), (3, 1, 45), (0, 1), ()])
def test_linear_takes_a_residual_that_broadcasts(rows, shape):
    x, weight, bias = integers(3, rows, 70), integers(45, 70), integers(45)
    residual = integers(*(extent or rows for extent in shape), seed=1)
    got = with_epilogue(fo.linear, (x, weight, bias), [residual])
    assert_array_equal(got, x @ weight.T + bias + residual)


@pytest.mark.parametrize("order", [(0, 2, 1), (1, 2, 0)])
def test_float64_into_any_order(order):
    a, b, c = (integers(3, 30, 30, dtype="f8", seed=seed) for seed in range(3))
    assert_array_equal(with_epilogue(fo.bmm, (a, b), [c], bent, order), bent_array(a @ b + c))


@pytest.mark.parametrize("beta", [0, 2])
def test_the_factors_of_addmm_do_not_scale_the_new_addend(beta):
    a, b, c, residual = (integers(30, 30, seed=seed) for seed in range(4))
    got = with_epilogue(functools.partial(fo.addmm, alpha=3, beta=beta), (c, a, b), [residual])
    assert_array_equal(got, 3 * a @ b + beta * c + residual)


def test_vectors():
    a, v = integers(30, 30), integers(30)
    for pair in ((a, v), (v, a), (v, v)):
        want = np.matmul(*pair)
        assert_array_equal(with_epilogue(fo.matmul, pair, [want, want], bent), bent_array(3 * want))


def test_what_is_declined():
    a, c, d = (argument(integers(4, 4)) for _ in range(3))
    half = argument(integers(4, 4, dtype="f2"))
    assert extended(lambda: fo.mm(half, half), [], bent) is None
    assert extended(lambda: fo.mm(a, a), [c, c, c], None) is None
    assert extended(lambda: fo.addmm_activation(a, a, a), [], bent) is None
    step = extended(lambda: fo.mm(a, a), [c, d], bent)
    assert {x.buffer for x in steps.refs_in(step.arguments)} == {a.buffer, c.buffer, d.buffer}
    step = extended(lambda: fo.mm(a, a), [], bent)
    assert step.plan.with_epilogue(step, step.results, c, None) is None
