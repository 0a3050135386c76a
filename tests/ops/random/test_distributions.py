"""Seeded draws against the exact distributions. A right sampler fails 1 seed in 10,000."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from support import BFLOAT16

import fastops as fo

N = 400_000
UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    fo.manual_seed(1)


def assert_counts(counts, chances):
    assert stats.chisquare(counts, np.multiply(chances, np.sum(counts))).pvalue > UNLIKELY


def assert_follows(draws, law):
    """In bins of about equal chance, with finer ones in the tails."""
    tail = np.array([3e-5, 3e-4, 3e-3])
    edges = np.unique(law.ppf([*tail, *np.linspace(0.01, 0.99, 99), *(1 - tail)]))
    edges = edges[law.sf(edges) > 2e-5]
    bins = np.searchsorted(edges, draws.astype(float).ravel())
    assert_counts(np.bincount(bins, minlength=len(edges) + 1), np.diff([0, *law.cdf(edges), 1]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_uniform_and_normal(dtype):
    assert_follows(fo.rand(N, dtype=dtype), stats.uniform())
    assert_follows(fo.randn(N, dtype=dtype), stats.norm())
    assert_follows(fo.normal(2, 3, (N,), dtype=dtype), stats.norm(2, 3))
    assert_follows(fo.normal_(np.empty((N // 4, 4), dtype).T, -1, 0.5), stats.norm(-1, 0.5))


def test_normal_broadcasts_its_parameters():
    mean, std = np.arange(1000, dtype="f4")[:, None], np.linspace(1, 5, 400, dtype="f4")
    assert_follows((fo.normal(mean, std) - mean) / std, stats.norm())
    assert (fo.normal(mean, 0) == mean).all()


@pytest.mark.parametrize(("dtype", "steps"), [(np.float16, 2048), (BFLOAT16, 256)])
def test_half_uniforms_never_reach_one(dtype, steps):
    places = (fo.rand(N, dtype=dtype).astype(float) * steps).astype(int)
    assert_counts(np.bincount(places), np.full(steps, 1 / steps))


def test_complex_parts_are_independent():
    z = fo.randn(N, dtype="c8")
    assert_follows(abs(z) ** 2, stats.expon())
    assert_follows(np.angle(z), stats.uniform(-math.pi, 2 * math.pi))
    assert_follows(fo.rand(N, dtype="c8").view("f4"), stats.uniform())


def test_neighbours_blocks_and_calls_are_independent():
    first, second = fo.randint(8, (N,)), fo.randint(8, (N,))
    pairs = [(first, second), *((first[lag:], first[:-lag]) for lag in (1, 2, 16, 4096))]
    for a, b in pairs:
        assert_counts(np.bincount(8 * a + b), np.full(64, 1 / 64))


def test_integers():
    assert_counts(np.bincount(fo.randint(-3, 4, (N,), dtype="i1") + 3), np.full(7, 1 / 7))
    assert_counts(np.bincount(fo.randint(2, (N,), dtype=bool)), [0.5, 0.5])
    assert_counts(np.bincount(fo.randint(3 << 24, (N,)) >> 24), np.full(3, 1 / 3))
    # Without redrawing, half of these would be multiples of 3.
    wide = fo.randint(3 << 62, (N,), dtype="u8")
    for thirds in (wide % 3, wide >> 62):
        assert_counts(np.bincount(thirds.astype(int)), np.full(3, 1 / 3))
    assert fo.randint(-(2**63), -(2**63) + 1, (3,)).tolist() == [-(2**63)] * 3


def test_permutations():
    _, counts = np.unique([fo.randperm(4) for _ in range(2400)], axis=0, return_counts=True)
    assert_counts(counts, np.full(24, 1 / 24))
    order = fo.randperm(N)
    assert (np.sort(order) == np.arange(N)).all()
    assert_counts(np.bincount(order * 8 // N * 8 + np.arange(N) * 8 // N), np.full(64, 1 / 64))
    assert (fo.randperm(0).shape, fo.randperm(1).tolist()) == ((0,), [0])


def test_bernoulli():
    chances = np.array([0, 0.001, 0.3, 1], "f4")
    for drawn in (
        fo.bernoulli(np.tile(chances, (N, 1))),
        fo.bernoulli_(np.empty((N, 4), "i1"), chances),
        np.stack([fo.bernoulli(np.empty(N, bool), float(p)) for p in chances], 1),
    ):
        for ones, p in zip((drawn == 1).sum(0), chances, strict=True):
            assert stats.binomtest(ones, N, p).pvalue > UNLIKELY


def test_poisson_with_unlike_rates_side_by_side():
    rates = np.array([0.01, 1, 10, 31.9, 32, 300, 1e9])
    for drawn, rate in zip(fo.poisson(np.tile(rates, (N, 1))).T, rates, strict=True):
        assert_follows(drawn, stats.poisson(rate))
    assert_follows((fo.poisson(np.full(N, 1e18)) - 1e18) / 1e9, stats.norm())
    assert fo.poisson(np.array([0, 1e300, np.inf])).tolist() == [0, 1e300, np.inf]


def test_binomial_with_unlike_parameters_side_by_side():
    cases = [(1, 0.3), (63, 0.5), (64, 0.5), (40, 0.9), (900, 0.8), (1e9, 2e-9), (1e9, 0.4)]
    counts, chances = np.transpose(cases)
    drawn = fo.binomial(np.tile(counts, (N, 1)), chances)
    for column, (count, chance) in zip(drawn.T, cases, strict=True):
        assert_follows(column, stats.binom(int(count), chance))
    counts = np.array([0, -1, 5, 5, 5, 5, 5, np.nan, np.inf, 1e300])
    chances = np.array([0.5, 0.5, 0, 1, -1, 2, np.nan, 0.5, 0.5, 0.5])
    want = [0, 0, 0, 5, 0, 5, np.nan, np.nan, np.inf, 5e299]
    np.testing.assert_array_equal(fo.binomial(counts, chances), want)


@pytest.mark.parametrize("scale", [np.float32(1), np.float64(4e307), np.float64(5e-324)])
def test_multinomial(scale):
    weights, chances = np.array([0, 1, 0, 2, 4, 0], scale.dtype) * scale, np.array([1, 2, 4]) / 7
    rows = np.tile(weights, (N // 4, 1))
    for drawn in (fo.multinomial(weights, N, True), fo.multinomial(rows, 1)[:, 0]):
        counts = np.bincount(drawn, minlength=6)
        assert counts[[1, 3, 4]].sum() == len(drawn)
        assert_counts(counts[[1, 3, 4]], chances)
    pairs, counts = np.unique(fo.multinomial(rows, 2) @ [10, 1], return_counts=True)
    assert pairs.tolist() == [13, 14, 31, 34, 41, 43]
    assert_counts(counts, [a * b / (1 - a) for a, b in itertools.permutations(chances, 2)])


def test_gumbel_softmax():
    chances = np.array([0.1, 0.2, 0.7], "f4")
    logits = np.tile(np.log(chances)[:, None], N)
    hard = fo.gumbel_softmax(logits, hard=True, dim=0)
    assert (hard.sum(0) == 1).all()
    assert_counts(hard.sum(1, float), [0.1, 0.2, 0.7])
    soft = np.log(fo.gumbel_softmax(logits, 2, dim=0))
    assert_follows(soft[1] - soft[0], stats.logistic(math.log(2) / 2, 1 / 2))


def test_rrelu():
    x = np.tile(np.array([-2, 3], "f4"), (N, 1))
    drawn = fo.rrelu(x, 0.25, 0.75, training=True)
    assert_follows(drawn[:, 0], stats.uniform(-1.5, 1))
    assert (drawn[:, 1] == 3).all()


def test_dropout_keeps_its_share():
    drawn, kept = fo.native_dropout(np.full(N, 3, "f4"), 0.25, True)
    assert (drawn == 4 * kept).all()
    assert_counts(np.bincount(kept), [0.25, 0.75])
    assert_counts(np.bincount(fo.dropout(np.ones(N), 0.9) > 0), [0.9, 0.1])


def test_alpha_dropout_keeps_mean_and_variance():
    drawn = fo.alpha_dropout(fo.randn(N), 0.3, True)
    assert abs(drawn.mean()) < 4 / math.sqrt(N)
    assert abs(drawn.var() - 1) < 6 / math.sqrt(N)
