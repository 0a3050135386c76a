"""The orthogonal polynomials at high degrees, at the ends of their intervals, and past overflow."""

import numpy as np
import pytest
from accuracy.polynomials import RECURRENCES, exact_and_size
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same_bits

import fastops as fo

for_each_polynomial = pytest.mark.parametrize("name", RECURRENCES)


def on_grid(name, x, n, dtype=float):
    """Our values with a row for each x, from the kernel for two whole arrays."""
    operands = np.meshgrid(np.array(x, dtype), np.array(n, dtype), indexing="ij")
    return getattr(fo.special, name)(*operands), *operands


@for_each_polynomial
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_is_within_the_bound(name, dtype):
    rng = np.random.default_rng(0)
    x = [*rng.uniform(-1, 1, 8), *rng.uniform(-9, 9, 4), 1e-9, 0.999, -0.999, 1.001, 0, 1, -1]
    got, x, n = on_grid(name, x, [*range(10), 15, 16, 17, 30], dtype)
    exact, size = exact_and_size(name, x, n)
    rounding = np.finfo(dtype).eps / 2 * abs(exact)
    fits = abs(exact) < np.finfo(dtype).max
    assert (abs(got - exact) <= rounding + (n + 1) ** 2 * np.finfo(float).eps * size)[fits].all()
    assert_array_equal(got[~fits], exact[~fits] * inf)


@for_each_polynomial
def test_overflows_with_the_exact_value(name):
    got, x, n = on_grid(
        name, [-1e308, -1e200, -1e100, -30.5, 0, 0.3, 1e100, 1e200], [1, 2, 3, 400, 401]
    )
    assert_allclose(got, exact_and_size(name, x, n)[0], rtol=1e-10, atol=1e-12)
    at_infinity, *_ = on_grid(name, [-inf, inf], [1, 2, 3, 400, 401])
    assert_array_equal(at_infinity, got[[0, -1]] * inf)


@for_each_polynomial
def test_degrees_are_truncated_and_absurd_ones_give_nan(name):
    got, *_ = on_grid(name, [0.3, nan], [-inf, -1, -0.9, 0.9, 2, 2.9, 1e30, inf, nan])
    assert_array_equal(got[0], [0, 0, 1, 1, got[0, 4], got[0, 4], nan, nan, nan])
    assert_array_equal(got[1], [0, 0, 1, 1, *[nan] * 5])


@for_each_polynomial
def test_a_value_does_not_depend_on_its_neighbours_degrees(name):
    got, x, n = on_grid(name, [0.3, -7, 1e200], [0, 5, 300, -1, 2, 64, 1])
    alone = [on_grid(name, [a], [b])[0] for a, b in zip(x.flat, n.flat, strict=True)]
    assert_same_bits(got, np.reshape(alone, got.shape))


def test_exact_at_the_ends_of_the_interval():
    n = np.array([0, 1, 2, 7, 1000, 100_001])
    ones, signs = np.ones(n.size), (-1.0) ** n
    ends = {
        "t": [signs, ones],
        "u": [signs * (n + 1), n + 1],
        "v": [signs * (2 * n + 1), ones],
        "w": [signs, 2 * n + 1],
    }
    for kind, want in ends.items():
        assert_array_equal(on_grid(f"chebyshev_polynomial_{kind}", [-1, 1], n)[0], want)
        assert_array_equal(on_grid(f"shifted_chebyshev_polynomial_{kind}", [0, 1], n)[0], want)
    assert_array_equal(on_grid("legendre_polynomial_p", [-1, 1], n)[0], ends["t"])
    assert_array_equal(on_grid("laguerre_polynomial_l", [0], n)[0], [ones])


def test_chebyshev_takes_degrees_that_a_recurrence_could_not():
    got, *_ = on_grid("chebyshev_polynomial_t", [0.5], 6 * 10**9 + np.arange(6))
    assert_allclose(got[0], [1, 0.5, -0.5, -1, -0.5, 0.5], atol=1e-5)
