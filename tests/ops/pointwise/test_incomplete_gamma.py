"""igamma, igammac, zeta and polygamma on arguments that defeat a plain series."""

import accuracy
import numpy as np
import pytest
from accuracy import incomplete_gamma as exact
from accuracy.reference import mp
from numpy import inf, nan

import fastops as fo


@pytest.mark.parametrize(
    ("op", "first", "second", "want"),
    [
        (fo.igammac, 400000.0, 400250.0, 0.34615233013593444),
        (fo.igammac, 3.0, 2.0, 0.6766764161830635),
        (fo.igamma, 1e300, 1e300, 0.5),
        (fo.igamma, 1.7e308, 1.7e308, 0.5),
        (fo.igamma, 1e300, np.nextafter(1e300, inf), 1.0),
        (fo.igamma, 1e300, np.nextafter(1e300, 0), 0.0),
        (fo.igammac, 1e-300, 1.0, 1e-300 * mp.e1(1)),
        (fo.igammac, 1.0, 700.0, mp.exp(-700)),
        (fo.igamma, nan, 0.0, nan),
        (fo.special.zeta, 2.0, 1e300, 1e-300),
        (fo.special.zeta, 1e300, 1.0, 1.0),
        (fo.special.zeta, 1e300, 5e299, 0.0),
        (fo.special.zeta, 2.0, -1e15 - 0.5, mp.pi**2 - 1e-15),
        (fo.special.zeta, 3.0, -1e15 - 0.5, 0.5 / (1e15 + 1) ** 2),
        (fo.special.zeta, 2001.0, -0.25, -inf),
        (fo.special.zeta, 2001.0, -0.75, inf),
        (fo.special.zeta, 2.0, -1e300, inf),
    ],
)
def test_extreme_arguments(op, first, second, want):
    got = op(np.full(67, first), np.full(67, second))
    np.testing.assert_allclose(got, float(want), rtol=1e-13)


def test_trigamma_is_infinite_at_its_poles():
    got = fo.polygamma(1, np.resize([-3.0, -40.0, 30.0], 67))
    np.testing.assert_allclose(got, np.resize([inf, inf, 0.033895060357739946], 67), rtol=1e-15)


@pytest.mark.parametrize("n", [3, 16, 17, 170, 1000, 10**6, 10**9 + 1, 2**53 - 1, 2**53])
def test_high_orders_are_right_across_the_range_of_results(n):
    logarithms = [-740, -700, -100, 0, 100, 700, 709]
    x = np.array([float(mp.exp((mp.loggamma(n + 1) - y) / (n + 1))) for y in logarithms])
    x = np.append(x, -np.floor(x[x < 2**50]) - 0.5)
    with mp.workprec(200):
        want = [float(exact.polygamma(n).exact(mp.mpf(each))) for each in x]
    np.testing.assert_allclose(fo.polygamma(n, x), want, rtol=1e-14, atol=1e-322)


@pytest.mark.parametrize("name", ["igamma", "igammac"])
def test_only_the_far_tails_lose_three_digits(name):
    arguments = accuracy.samples(name, np.float64, 2000)
    ordinary = arguments[:, accuracy.function(name)(*arguments) > 1e-30]
    assert accuracy.errors(name, ordinary).max() * 2.0**-52 < 1e-13


@pytest.mark.parametrize("name", exact.REFERENCES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_lane_ignores_its_neighbours(name, dtype):
    arguments, op = accuracy.samples(name, dtype, 500), accuracy.function(name)
    alone = op(*np.repeat(arguments, 64, axis=1))[::64]
    np.testing.assert_array_equal(op(*arguments), alone)


def test_the_references_agree_with_mpmath():
    for a, x in [(0.5, 0.1), (2.5, 90), (300, 540), (100001, 100500), (100001, 99000)]:
        want = mp.gammainc(a, x, regularized=True)
        assert mp.almosteq(exact.gamma_ratios(mp.mpf(a), mp.mpf(x))[1], want, 1e-17, 0)
    for s, q in [(1.5, 0.25), (7, 3), (3, -4.25), (4, -0.75)]:
        assert mp.almosteq(exact.zeta(mp.mpf(s), mp.mpf(q)), mp.zeta(s, q), 1e-19, 0)


def test_order_zero_is_digamma():
    x = np.linspace(-5, 20, 101)
    np.testing.assert_array_equal(fo.polygamma(0, x), fo.digamma(x))


def test_the_ufunc_takes_the_order_as_data():
    x = np.linspace(-5, 20, 101)
    got = fo.polygamma.ufunc(np.array([0, 1, 2, 7, -1, 0.5])[:, None], x)
    np.testing.assert_array_equal(got[:4], [fo.polygamma(n, x) for n in (0, 1, 2, 7)])
    assert np.isnan(got[4:]).all()


@pytest.mark.parametrize(
    ("n", "error"), [(-1, ValueError), (2**53 + 1, ValueError), (1.0, TypeError), (True, TypeError)]
)
def test_a_bad_order_is_refused(n, error):
    x = np.ones(3)
    with pytest.raises(error, match=f"polygamma: n .* got {n}"):
        fo.polygamma_(n, x)
    assert (x == 1).all()
