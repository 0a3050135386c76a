"""Grouped statistics, against each group on its own in long double."""

import numpy as np
import pytest
from gappy import assert_near, gappy
from support import LAYOUTS, assert_same_bits, thread_count

from fastops import stats

EXACT = {  # of a group's numbers and their positions, and the result when there are none
    "sum": (lambda x, at: x.sum(), 0),
    "sum_of_squares": (lambda x, at: x @ x, 0),
    "prod": (lambda x, at: x.prod(), 1),
    "count": (lambda x, at: len(x), 0),
    "mean": (lambda x, at: x.mean(), np.nan),
    "var": (lambda x, at: x.var(), np.nan),
    "std": (lambda x, at: x.std(), np.nan),
    "min": (lambda x, at: x.min(), np.nan),
    "max": (lambda x, at: x.max(), np.nan),
    "first": (lambda x, at: x[0], np.nan),
    "last": (lambda x, at: x[-1], np.nan),
    "argmin": (lambda x, at: at[x.argmin()], -1),
    "argmax": (lambda x, at: at[x.argmax()], -1),
    "any": (lambda x, at: x.any(), False),
    "all": (lambda x, at: x.all(), True),
}


def labels_for(*shape, groups=5):
    return np.random.default_rng(1).integers(-1, groups, shape)


def exact(kind, values, labels, groups):
    function, if_empty = EXACT[kind]

    def of_line(x):
        members = (np.flatnonzero((labels.ravel() == k) & (x == x)) for k in range(groups))
        return [
            function(x[at].astype(np.longdouble), at) if at.size else if_empty for at in members
        ]

    lines = values.reshape(-1, labels.size)
    return np.reshape(list(map(of_line, lines)), (*values.shape[: -labels.ndim], groups))


@pytest.mark.parametrize("kind", EXACT)
def test_each_group_on_its_own(kind):
    function = getattr(stats, f"group_nan{kind}")
    for shape, ndim in ((70001,), 1), ((2, 9), 1), ((19, 4000), 1), ((2, 3, 4, 5), 2):
        x, labels = gappy(*shape).round(1), labels_for(*shape[-ndim:])
        got = function(x, labels, num_labels=6, axis=tuple(range(-ndim, 0)))
        assert_near(got, exact(kind, x, labels, 6))


@pytest.mark.parametrize("shape", [(1, 90, 900), (40, 30, 70)])
def test_layouts_and_threads_change_no_bit(shape):
    x, labels = gappy(*shape), labels_for(*shape[1:])
    with thread_count(1):
        want = stats.group_nanmean(x, labels, axis=(1, 2))
    with thread_count(2):
        for layout in LAYOUTS.values():
            assert_same_bits(stats.group_nanmean(layout(x), layout(labels), axis=(1, 2)), want)
        assert_same_bits(stats.group_nanmean(x.T, labels, axis=(1, 0)), want)


def test_large_means_and_long_float32_sums():
    x, labels = gappy(70000) + 1e9, labels_for(70000)
    assert_near(stats.group_nanvar(x, labels), exact("var", x - 1e9, labels, 5))
    tenths, zeros = (np.broadcast_to(v, 1 << 25) for v in (np.float32(0.1), np.int8(0)))
    assert_same_bits(stats.group_nanmean(tenths, zeros, num_labels=1), tenths[:1])
    got = stats.group_nanvar([1, 2, 3, np.inf, 1], [0, 0, 1, 2, 2], ddof=1)
    assert_near(got, [0.5, np.nan, np.nan])


def test_dtypes_and_empty_arrays():
    labels = np.array([0, 0, 2], "u1")
    assert_same_bits(stats.group_nansum(np.int8([100, 100, 1]), labels), np.int64([200, 0, 1]))
    huge = np.uint64([1, 2**64 - 1, 5])
    assert_same_bits(stats.group_nanmax(huge, labels), np.uint64([2**64 - 1, 0, 5]))
    assert_same_bits(stats.group_nanall([True, False, True], labels), np.bool_([0, 1, 1]))
    assert stats.group_nansum(np.ones((0, 3)), labels, axis=1).shape == (0, 3)
    assert stats.group_nansum(np.ones(0), labels_for(0), num_labels=2).tolist() == [0, 0]
    assert stats.group_nansum(np.ones(2), [-1, -3]).shape == (0,)


@pytest.mark.parametrize(
    ("labels", "num_labels", "error", "text"),
    [
        ([0, 2], 2, ValueError, "label 2 is out of range"),
        ([0, 0], 0, ValueError, "label 0 is out of range"),
        (np.uint64([0, 2**63]), 2, ValueError, "out of range"),
        ([0.0, 1.0], 2, TypeError, "must be integers"),
        ([0], 2, ValueError, "need shape"),
        ([0, 1], -1, ValueError, "num_labels"),
    ],
)
def test_bad_labels(labels, num_labels, error, text):
    with pytest.raises(error, match=f"group_nansum: .*{text}"):
        stats.group_nansum([1.0, 2.0], labels, num_labels=num_labels)
