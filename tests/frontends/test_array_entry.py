"""`Array`'s native entry: NumPy's outcome at every size, with no Python and no leak."""

import itertools
import operator
import pickle
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy_calls import (
    NUMPY_UFUNCS,
    assert_same_outcome,
    compare,
    floor_for,
    operand_sets,
    outcome_of,
)
from support import random

import fastops as fo
from fastops._interop.entry import temporaries
from fastops._interop.ufunc_calls import NATIVE_SMALLEST

BINARY = (
    "add sub mul truediv floordiv mod pow and_ lshift lt eq iadd isub imul itruediv ior".split()
)
SIZES = [6, NATIVE_SMALLEST + 4]
SHARED = 100_000  # elements, from which even dense, cheap calls run on our kernels


@pytest.fixture(autouse=True)
def installed():
    fo.asarray(np.empty(NATIVE_SMALLEST))


@pytest.mark.parametrize("ufunc", NUMPY_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc(ufunc):
    for dtype, size in itertools.product(map(np.dtype, ["i8", "f4", "f8"]), SIZES):
        for operands in operand_sets(ufunc, dtype, size):
            for _ in range(2):
                compare(ufunc, *operands, floor=floor_for(ufunc, dtype))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", BINARY)
def test_operators_on_numbers_and_arrays(name, size):
    numbers = [True, 2, -1, 300, 2**24 + 1, 2**63, 0.5, 0.0, 1e300, np.nan, 1j, np.float64(2.5)]
    arrays = [abs(random(dtype, size)) for dtype in ("u1", "f4", "f8")]
    for a in arrays:
        for b in [*numbers, np.float32(3), a[::-1], a[:1], a[:3], a[1, ...], arrays[2], "text"]:
            compare(getattr(operator, name), a, b)
            compare(getattr(operator, name), b, a) if name[0] != "i" else None


@pytest.mark.parametrize("size", [*SIZES, SHARED])
def test_layouts_and_overlaps(size):
    views = [np.s_[1:], np.s_[:-1], np.s_[:0:-1], np.s_[-2::-1]]
    for source, target in itertools.product(views, repeat=2):
        compare(
            lambda x, a=source, b=target: (operator.iadd(x[b], x[a]), x), random("f8", size + 1)
        )
        compare(lambda x, a=source, b=target: (np.exp(x[a], out=x[b]), x), random("f8", size + 1))
    x = random("f8", size, 6)
    for a, b in itertools.product([x, np.asfortranarray(x), x[0], x[:, :1]], repeat=2):
        compare(operator.mul, a, b)
        compare(lambda a, b: a[..., ::2] - b[..., ::-2], a, b)
    compare(lambda x: operator.iadd(np.broadcast_to(x, x.shape), 1), x)


@pytest.mark.parametrize("size", [*SIZES, 40_000, SHARED])
@pytest.mark.parametrize("action", ["raise", "warn", "ignore"])
def test_errstate(size, action):
    for value, operation in itertools.product([0.0, 1e300, 1e-300], ["mul", "truediv", "imul"]):
        with np.errstate(all=action):
            compare(getattr(operator, operation), np.full(size, value), np.full(size, value))
        compare(getattr(operator, operation), np.full(size, value), 1e-300)


def everyday(x, m):
    y = np.sin(-x * 2.0 + x) / np.float64(3)
    y += x
    np.maximum(y, 0, out=y)
    y[1:] = (y > 1)[:-1]
    return y, m @ m, np.dot(m, m), m.copy(), np.concatenate([m, m]), m[0].sum(), m.astype("f4")


@pytest.mark.parametrize("size", [6, 5000, 30_000])
def test_everyday_calls_run_no_python_of_ours_and_leak_nothing(size):
    x, m = fo.asarray(random("f8", size)), fo.asarray(random("f8", 3, 3))
    for _ in range(3):
        results = everyday(x, m)
    assert {type(each) for each in results} == {fo.Array, np.float64}
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    everyday(x, m)
    sys.setprofile(None)
    assert not [code.co_name for code in called if "_interop" in code.co_filename]

    watched = x, m, x.base, x.dtype, fo.Array, np.sin
    before = list(map(sys.getrefcount, watched)), sys.getallocatedblocks()
    for _ in range(2000):
        everyday(x, m)
    assert list(map(sys.getrefcount, watched)) == before[0]
    assert sys.getallocatedblocks() < before[1] + 500


def test_a_chain_of_operators_reuses_its_temporaries():
    def peak(x):
        for _ in range(2):
            tracemalloc.start()
            result = -(4 - 3 * (x * 2 + 1)) / x
            used = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert (result == 5).all()
        return used

    x = np.ones(temporaries.SMALLEST)
    assert peak(fo.asarray(x)) < 1.2 * x.nbytes


def test_an_array_with_one_reference_is_not_always_a_temporary():
    x = fo.asarray(np.ones(temporaries.SMALLEST))
    held, local = np.empty(1, object), x * 2
    held[0], listed = x * 2, [(x * 2, 1)]
    results = [(held + 1)[0], local + 1, operator.add(*listed[0]), (local[:] + 1), local.T + 1]
    assert all((each == 3).all() for each in results)
    assert all((each == 2).all() for each in (held[0], local, listed[0][0]))
    assert ((x * 2) + np.ones((2, 1))).shape == (2, x.size)
    assert ((x.astype("f4") * 2) + np.float64(1)).dtype == ((x.astype(int) * 2) / 1).dtype == "f8"


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="no out=...")
def test_ellipsis_as_out_gives_an_array():
    for call in (
        lambda x: np.negative(x[0, ...], out=...),
        lambda x: np.add(x[0, ...], 1, out=..., dtype="f4"),
        lambda x: np.add.reduce(x, out=...),
        lambda x: np.negative(x[0, ...], out=None),
        lambda x: np.add.reduce(x[...]),
        lambda x: x[0, ...].var(),
        lambda x: np.maximum.reduce(np.abs(x[..., :], out=x)),
    ):
        compare(call, np.ones(3))


def test_pickles():
    x, buffers = fo.asarray(np.arange(1000.0)), []
    restored = pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)
    assert (type(restored), len(buffers)) == (fo.Array, 1)
    assert np.shares_memory(restored, x)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        restored = pickle.loads(pickle.dumps(x[::2], protocol))
        assert (type(restored), restored.tolist()) == (fo.Array, x[::2].tolist())


@pytest.mark.parametrize("size", SIZES)
def test_a_subclass_and_wrong_calls(size):
    class Mine(fo.Array):
        pass

    x = random("f8", size)
    for call in (
        lambda x: x + x,
        lambda x: np.sort(x)[1:] * 2,
        lambda x: x.sum(axis=3),
        lambda x: x.copy(1, 2, 3),
        lambda x: x.__delitem__(0),
        lambda x: x[x > 0].mean(),
    ):
        want = outcome_of(call, x)
        for wrapped in (fo.asarray(x), x.view(Mine)):
            assert_same_outcome(outcome_of(call, wrapped), want, floor=10)


def test_large_results_own_their_memory():
    x = fo.asarray(np.ones(500_000))
    for result in (x.copy(), x + 1, np.sort(x), np.cumsum(x), np.concatenate([x, x])):
        assert (type(result), result.flags.owndata, result.base) == (fo.Array, True, None)
    grown = x.copy()
    grown.resize(600_000, refcheck=False)
    assert grown.sum() == x.size


@pytest.mark.parametrize("size", [6, 500_000])
def test_a_subclass_keeps_its_type_and_an_object_its_identity(size):
    class Mine(fo.Array):
        pass

    x = np.ones(size).view(Mine)
    assert {type(x.copy()), type(x.astype("f4")), type(x[np.ones(size, bool)])} == {Mine}
    objects = fo.asarray(np.empty(size, object))
    objects[0] = held = [np.ones(3)]
    assert objects.take(0) is held


@pytest.mark.parametrize("size", [6, SHARED])
def test_a_warning_names_the_users_line(size):
    zeros = fo.asarray(np.zeros(size))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert np.isinf(1 / zeros).all()
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize("dtype", ["f8", ">i2", "?", "c8"])
def test_integers_and_slices(dtype):
    rng = np.random.default_rng(0)
    parts = [0, -1, 3, -4, 9, 2**70, np.int64(1), np.int64(-9), True, None, ..., 1.0]
    parts += [np.s_[:], np.s_[1:], np.s_[::-2], np.s_[3:1], np.s_[-9 : 2**70 : 5], np.s_[::0]]
    parts += [np.s_[np.int8(1) :], np.s_[0.5:]]
    base = np.arange(120).reshape(4, 5, 6).astype(dtype)
    for _ in range(1500):
        x = [base, base.T[::-1], base[0, 0], np.broadcast_to(base[0], base.shape)][rng.integers(4)]
        key = tuple(parts[at] for at in rng.integers(len(parts), size=rng.integers(1, 5)))
        key = key[0] if len(key) == 1 and rng.random() < 0.7 else key
        got, want = (outcome_of(operator.getitem, y, key) for y in (fo.asarray(x), x))
        assert (got.exception, got.warnings) == (want.exception, want.warnings)
        if type(want.result) is np.ndarray and np.shares_memory(want.result, base):
            assert type(got.result) is fo.Array
            assert got.result.__array_interface__ == want.result.__array_interface__
            assert got.result.flags == want.result.flags
        np.testing.assert_array_equal(got.result, want.result, strict=True)

        value = [2, 0.5, np.float32(3), 2**40, [1], "text"][rng.integers(6)]
        targets = [x.copy(), x.copy()] if x.flags.writeable else [x, x]
        got = outcome_of(operator.setitem, fo.asarray(targets[0]), key, value)
        assert got == outcome_of(operator.setitem, targets[1], key, value)
        np.testing.assert_array_equal(*targets)


def test_a_slice_keeps_its_memory_alive():
    part = fo.asarray(np.arange(100.0))[1:][::2]
    np.full(100, -1.0)
    assert part[:3].tolist() == [1, 3, 5]
