"""`accelerate` changes the speed of NumPy's ufuncs and nothing else."""

import contextlib
import ctypes
import itertools
import threading

import numpy as np
import pytest
from numpy_calls import NUMPY_UFUNCS, assert_same_outcome, floor_for, operand_sets, outcome_of
from support import assert_same_bits, random, run_python

import fastops as fo
from fastops._interop import inner_loops, replacements
from fastops._interop.ufunc_routes import ROUTES
from fastops._runtime import capi

X = random("f8", 5000)


def is_on():
    """Our sine and NumPy's round some of these differently."""
    return np.sin(X).tobytes() == fo.sin(X).tobytes()


def compare(call, *arguments, floor=0.0, **errors):
    outcomes = []
    for switch in (fo.accelerate, contextlib.nullcontext):
        copies = [np.array(x) if isinstance(x, np.ndarray) else x for x in arguments]
        with switch(), np.errstate(**errors):
            outcomes.append(outcome_of(call, *copies))
    assert_same_outcome(*outcomes, floor=floor)


@pytest.mark.parametrize("ufunc", NUMPY_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc(ufunc):
    for dtype in map(np.dtype, ["i1", "i8", "f2", "f4", "f8"]):
        for operands in operand_sets(ufunc, dtype, 3000):
            compare(ufunc, *operands, floor=floor_for(ufunc))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_our_kernels_run_at_every_stride(dtype):
    x = abs(random(dtype, 300_000))
    with fo.accelerate():
        for view in (x, x[::-3], x[: inner_loops.SMALLEST]):
            assert_same_bits(np.tanh(view), fo.tanh(view))
            assert_same_bits(view ** x.dtype.type(1.7), fo.pow(view, x.dtype.type(1.7)))


def test_methods_overlap_and_exact_powers():
    x = abs(random("f4", 600)) + 0.5
    for ufunc, values in [(np.logaddexp, x), (np.hypot, x), (np.add, x.round().astype("f2"))]:
        compare(ufunc.reduce, values)
        compare(ufunc.accumulate, values)
        compare(lambda y, u=ufunc: u.reduce(np.stack([y, y[::-1], y])), values)
        compare(lambda y, u=ufunc: u(y[1:], y[:-1], out=y[1:]), values)
        compare(lambda y, u=ufunc: u(y, 1, out=y, where=y > 1), values)
    with fo.accelerate():
        assert_same_bits(np.power(x, 2), x * x)
        assert_same_bits(np.power(x, 0.5), np.sqrt(x))


# Of an input and the output, in one array. NumPy copies the input for some and not for others.
OVERLAPS = [
    *((slice(shift, None), slice(-shift)) for shift in (1, 5, 3000)),
    (slice(-1), slice(1, None)),
    (slice(-2, None, -1), slice(None, 0, -1)),
    (slice(None, None, 2), slice(60_000)),
    (slice(60_000, None), slice(59_999, None, -1)),
    (slice(2, None, 2), slice(None, -2, 2)),
    (slice(None, None, 2), slice(1, None, 2)),
    (slice(1, None, 2), slice(None, None, 2)),
    (slice(None, None, -1), slice(None)),
]


@pytest.mark.parametrize(
    "ufunc", [x for x, route in ROUTES.items() if route.accelerates], ids=lambda x: x.__name__
)
def test_an_overlapping_out_gets_what_separate_memory_would(ufunc):
    for dtype in ROUTES[ufunc].accelerates:
        x = np.random.default_rng(0).uniform(0.5, 1.5, 120_000).astype(dtype)
        for (source, target), position in itertools.product(OVERLAPS, range(ufunc.nin)):
            got, want = x.copy(), x.copy()
            inputs = [got[target]] * ufunc.nin
            inputs[position] = got[source]
            with fo.accelerate(), np.errstate(all="ignore"):
                want[target] = ufunc(*(each.copy() for each in inputs))
                ufunc(*inputs, out=got[target])
            assert_same_bits(got, want)


@pytest.mark.parametrize("ufunc", [np.logaddexp, np.hypot, np.add], ids=lambda x: x.__name__)
@pytest.mark.parametrize("shape", [(100_000,), (4, 25_000), (25_000, 4)], ids=str)
def test_long_reductions_and_scans_keep_their_order(ufunc, shape):
    x = random("f2" if ufunc is np.add else "f8", *shape)
    for axis, y in itertools.product(range(x.ndim), (x, x[::-1], x.T)):
        want = ufunc.reduce(y, axis), ufunc.accumulate(y, axis), ufunc.reduceat(y, [0, 2], axis)
        in_place = y.copy()
        with fo.accelerate():
            got = ufunc.reduce(y, axis), ufunc.accumulate(y, axis), ufunc.reduceat(y, [0, 2], axis)
            ufunc.accumulate(in_place, axis, out=in_place)
        for ours, numpys in zip((*got, in_place), (*want, want[1]), strict=True):
            np.testing.assert_allclose(ours, numpys, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("action", ["raise", "warn", "ignore"])
def test_errstate(action):
    for value in (-1e4, -720, 1e4, -np.inf, np.nan, 0, 1):
        compare(np.exp, np.full(100_000, value, "f8"), all=action)
        compare(np.log, np.full(100_000, value, "f4"), all=action)
    compare(np.multiply, np.full(900, 1e-4, "f2"), 1e-4, all=action)
    # The flag comes from an early buffer of a converted input.
    compare(np.log, np.arange(100_000, dtype="i4"), all=action)


def test_small_calls_are_numpys_and_compile_nothing():
    script = """
        from fastops._jit import native
        x = np.linspace(0.1, 0.9, 200)
        calls = [(f, x.astype(t)) for f in (np.sin, np.exp, np.sqrt, np.square) for t in "efd"]
        want = [f(y).tobytes() for f, y in calls]
        fo.accelerate()
        known = len(native._addresses)
        print([f(y).tobytes() for f, y in calls] == want, len(native._addresses) - known)
    """
    assert run_python(script).split() == ["True", "0"]


def test_nests_and_restores():
    before = np.sin(X)
    assert not is_on()
    with fo.accelerate():
        with pytest.raises(KeyError), fo.accelerate():
            raise KeyError
        assert is_on()
        inner = fo.accelerate()
    assert is_on()
    inner.restore()
    inner.restore()
    assert_same_bits(np.sin(X), before)
    with fo.accelerate():
        assert is_on()


def test_switching_while_other_threads_compute():
    x, done, errors = random("f8", 200_000), threading.Event(), []
    want = np.exp(x)

    def compute():
        while not done.is_set():
            errors.append(abs(np.exp(x) / want - 1).max())

    workers = [threading.Thread(target=compute) for _ in range(4)]
    for worker in workers:
        worker.start()
    for _ in range(100):
        with fo.accelerate():
            np.exp(x)
    done.set()
    for worker in workers:
        worker.join()
    assert max(errors) < 1e-15


def test_left_on_through_a_fork_and_at_exit():
    script = """
        import atexit, os, threading
        x = np.ones(300_000)
        atexit.register(lambda: print(np.arctan(x)[0].round(3)))
        fo.accelerate()
        np.exp(x)
        if os.fork() == 0:
            os._exit(int(abs(np.exp(x)[-1] - np.e) > 1e-15))
        print(os.wait()[1])
        threading.Thread(target=lambda: [np.exp(x) for _ in range(10**6)], daemon=True).start()
    """
    assert run_python(script).split() == ["0", "0.785"]


def test_says_so_where_numpy_ignores_a_replaced_loop(monkeypatch):
    def ignored(ufunc, loop, address, previous=0):
        if previous:
            ctypes.c_size_t.from_address(previous).value = 0

    monkeypatch.setattr(capi, "replace_loop", ignored)
    with pytest.raises(RuntimeError, match=f"accelerate.*{np.__version__}"):
        replacements.check_that_numpy_allows_it.__wrapped__()
