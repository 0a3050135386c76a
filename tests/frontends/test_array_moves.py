"""Indexing, copying, casting and filtering on `Array`, at the edges of what their routes take."""

import threading

import numpy as np
import pytest
from numpy_calls import assert_same_outcome, outcome_of

import fastops as fo
from fastops._interop.routes import planning, table
from fastops._plan.steps import replaced

pytestmark = pytest.mark.usefixtures("plans_at_once")

N = 1 << 17
rng = np.random.default_rng(0)
X = rng.uniform(-4, 4, N)
MASK = np.r_[rng.random(N - 1000) < 0.5, [True] * 700, [False] * 300]
ROWS, GRID = X.reshape(-1, 4), X.reshape(256, 512)
SOME = rng.integers(-256, 256, N)


@pytest.fixture
def taken(monkeypatch):
    """The names of the routes that have served calls."""
    names, attempt = [], table.attempt

    def counted(found, *arguments):
        result = attempt(found, *arguments)
        names.extend([found.name] * (result is not None))
        return result

    monkeypatch.setattr(table, "attempt", counted)
    return names


def compare(call, *arguments, ulp=0, floor=0.0):
    """The outcome, the result's layout and the first argument afterwards."""
    outcomes = []
    for wrap in (fo.asarray, np.asarray):
        given = replaced(
            arguments, lambda x, wrap=wrap: wrap(x.copy("K")) if type(x) is np.ndarray else x
        )
        outcome = outcome_of(call, *given)
        outcomes.append(
            (
                outcome._replace(
                    result=outcome.result if outcome.result is not None else np.array(0)
                ),
                given[0],
            )
        )
    (got, ours), (want, numpys) = outcomes
    assert_same_outcome(got, want, ulp, floor)
    np.testing.assert_array_equal(np.asarray(ours), numpys)
    if isinstance(want.result, np.ndarray) and min(want.result.shape, default=0) > 1:
        assert got.result.strides == want.result.strides


def get(a, key):
    return a[key]


def put(a, key, value):
    a[key] = value


KEYS = {
    "mask": (X, MASK),
    "mask of runs": (X[3:], np.arange(N - 3) // 700 % 2 == 1),
    "mask of rows": (ROWS, MASK[: N // 4]),
    "mask of pixels": (ROWS.reshape(256, -1, 4), MASK[: N // 4].reshape(256, -1)),
    "mask and column": (ROWS, (MASK[: N // 4], 2)),
    "rows": (ROWS, SOME),
    "long rows": (X.reshape(512, 256), SOME[:3000].astype("i2")),
    "parts of rows": (ROWS, (SOME.reshape(4, -1), slice(1, None))),
    "pairs": (GRID, (SOME, SOME[::-1])),
    "triples": (X.reshape(32, 32, 32, 4), tuple(rng.integers(-32, 32, (3, 5000)))),
}


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8", "c16"])
@pytest.mark.parametrize("name", KEYS)
def test_reading_and_writing(name, dtype, taken):
    a, key = KEYS[name]
    a = a.astype(dtype)
    compare(get, a, key)
    compare(put, a, key, True)
    compare(put, a, key, np.flip(a[key]).copy())
    assert taken.count("ndarray.__getitem__") == 1 and taken.count("ndarray.__setitem__") == 2


@pytest.mark.parametrize(
    "key",
    [
        MASK[:1000],
        np.r_[SOME, N],
        np.r_[SOME, -N],
        np.r_[SOME, -(2**63)],
        SOME.astype("u8"),
        SOME.astype("f8"),
        SOME.reshape(4, -1).T,
        (SOME, SOME),
        (SOME, SOME % 4, SOME % 4),
        (SOME[:, None], np.arange(4)),
        (SOME, None),
        (SOME, True),
        (SOME, ...),
        (SOME, slice(0)),
        (SOME, slice(None, None, -1)),
        (SOME, np.array(1)),
        (slice(None), np.array([3, -4, 1] * 4)),
        (slice(None), np.array([3, 4, 1] * 4)),
        (MASK[: N // 4], MASK[:4]),
    ],
    ids=lambda _: "",
)
def test_odd_and_bad_keys(key):
    for a in (ROWS, np.asfortranarray(ROWS)):
        compare(get, a, key)
        compare(put, a, key, 1.5)
        compare(np.add.at, a, key, 1.5)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_values_convert_as_in_numpy(dtype):
    values = 300, -1, 2.5, 1e300, np.nan, 1j, "7", None, [1], 2**70, np.int64(-1), np.float64(1e300)
    for value in (*values, np.array(2.5), np.ones(1), np.ones(4, "u1"), X[:5], X[MASK]):
        compare(put, abs(X).astype(dtype), MASK, value)
        compare(put, abs(ROWS).astype(dtype), SOME[:5000], value)
        compare(np.add.at, abs(ROWS).astype(dtype), SOME[:5000], value)


def test_overlapping_and_read_only_targets():
    def shifted(a):
        a[1:] = a[:-1]

    def from_itself(a, key):
        a[key] = a[: len(key)]

    def frozen(a, key):
        a.flags.writeable = False
        a[key] = 0

    compare(shifted, np.tile(X, 4))
    compare(from_itself, ROWS, SOME[:5000])
    compare(lambda a: put(a, a, False), MASK)
    compare(frozen, X, MASK)
    compare(frozen, ROWS, SOME)


def test_threads_may_assign_through_disjoint_masks():
    a = fo.asarray(np.zeros(N))

    def count(mask):
        for value in range(1, 101):
            a[mask] = value

    threads = [threading.Thread(target=count, args=(mask,)) for mask in (MASK, ~MASK)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert (a == 100).all()


def test_at_adds_in_order_and_leaves_overflow_to_numpy(taken):
    compare(np.add.at, GRID.astype("f4"), (SOME, SOME), X.astype("f4"))
    compare(np.subtract.at, np.zeros(256, "u1"), SOME, 1)
    assert taken.count("ufunc.at") == 2
    compare(np.add.at, GRID, (SOME, SOME), 1e308)
    compare(np.add.at, GRID + np.inf, (SOME, SOME), -np.inf)


@pytest.mark.parametrize("to", ["i1", "u1", "i4", "u8", "f2", "f4", "q", ">f4"])
def test_casts_warn_as_in_numpy(to):
    for odd in (0, np.nan, -np.inf, 1e300, 65520, 255.5, -0.5, -1, -128.5, 2**31, 2.0**64):
        compare(lambda a: a.astype(to), np.r_[np.tile(abs(X), 4), odd])
    compare(lambda a: a.astype(to), np.tile(SOME, 4) * 1000)
    with np.errstate(under="raise"):
        compare(lambda a: a.astype(to), np.tile(X, 4) * 1e-60)


def test_astype_may_return_the_array_itself():
    a = fo.asarray(np.tile(X, 4))
    assert a.astype("f8", copy=False) is a and not np.shares_memory(a.astype("f8"), a)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_huge_and_special_values(dtype):
    huge = np.finfo(dtype).max
    for odd in ([-0.001, np.nan, 0.125], [np.inf, np.inf], [huge, -huge]):
        a = np.r_[X, X, odd].astype(dtype)
        for decimals in (2, -1, 22, 30):
            compare(np.round, a, decimals)
        compare(np.diff, a)
        compare(np.diff, a, 2)
        compare(np.ptp, a)
        compare(np.count_nonzero, a)
        for nan in (1, 1e300, 1j, np.float64(0.1)):
            compare(np.nan_to_num, a, False, nan)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric", "mean"])
def test_pad_widths(mode):
    a = X[: 6 * 512].reshape(6, 512)
    for width in (0, 5, 6, 7, (1,), [(2, 3)], [[1], [2]], (1, 2, 3), -1, 1.0, True, np.array(2)):
        compare(np.pad, a, width, mode)
    compare(np.pad, a.T, 1, mode)


def test_pad_constants():
    for value in (-1, 300, 2.5, np.nan, (1, 2), np.int64(7), 2**63, True):
        for dtype in ("u1", "?", "f4"):
            a = abs(GRID).astype(dtype)
            compare(lambda a, value=value: np.pad(a, 1, constant_values=value), a)


def test_odd_rolls_joins_and_repeats():
    for shift, axis in (
        (0, 0),
        (10**30, 1),
        (1, (0, 1)),
        ((1, 2), 0),
        ((1, 2), None),
        (1, 2),
        (1.5, 0),
    ):
        compare(np.roll, GRID, shift, axis)
    for other in (ROWS, np.asfortranarray(ROWS), ROWS[:, :0], ROWS[1:], X, ROWS.astype("f4")):
        for join in (np.hstack, np.vstack, np.stack, np.column_stack, np.dstack):
            compare(lambda a, b, join=join: join([a, b]), ROWS, other)
    for count in (0, -1, 2.0, SOME, abs(SOME[1:]), SOME.reshape(2, -1) % 3):
        compare(np.repeat, X, count)


def test_shifts_that_never_recur_are_not_planned(monkeypatch, taken):
    monkeypatch.setattr(planning, "PLAN_BYTES", 4 << 20)
    a = fo.asarray(X[:4099])
    for shift in range(2, 40):
        np.roll(a, shift)
    assert "roll" not in taken
    for _ in range(40):
        np.roll(a, 1)
    assert "roll" in taken


def test_interp_at_knots_ties_and_infinities(taken):
    x = np.r_[X[:20001], np.rint(X[:999]), np.nan, np.inf, -np.inf]
    tables = [
        ([-1, 2], [3, 5]),
        ([-3, -3, 0, 0, 0, 1, 3, 3], [1, 2, 3, 4, 5, 6, 7, 8]),
        ([-3, -2, -1, 0, 1, 2, 3], [np.inf, np.inf, 0, -np.inf, np.nan, 1, 2]),
        ([-1e308, 1e308], [0, 1]),
        (np.sort(X[:5000]), X[:5000] ** 2),
    ]
    for knots, heights in tables:
        for values in (x, np.sort(x), x.astype("f4")):
            compare(np.interp, values, knots, heights, ulp=2, floor=16)
    assert taken.count("interp") == 15
    for knots in ([2, 1, 3], [0, np.nan, 1], [0, 1, np.inf], [1, 1, 1], [1, 2], []):
        compare(np.interp, x, knots, [1, 2, 3])


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_sliding_products(function, dtype, taken):
    a = np.rint(X[:8209]).astype(dtype)  # whole numbers, whose sums are exact in any order
    for mode in ("valid", "same", "full"):
        for weights in (a[:17], a[:129], a[:8000], a[::-1], [1, 2, 1] * 6):
            compare(function, a, weights, mode)
        compare(function, a[:30], a, mode)
    assert len(taken) >= 14


def test_sliding_products_of_special_values():
    a = np.r_[np.inf, X[:9000], np.nan, X[:100], 1e308, 1e308, X[:9]]
    for weights in (np.ones(16), np.r_[np.inf, np.ones(15)], np.zeros(16), []):
        compare(np.convolve, a, weights, ulp=8, floor=64)
    compare(np.convolve, a, np.ones(16), "wrong")
