"""Loops that `fuse` compiles do what Python does, and hand back what they cannot."""

import contextlib
import io
import math
import runpy
import signal
import sys
import threading
import traceback
import types
import weakref
from unittest import mock

import numpy as np
import pytest
import scipy.special
from fusing import check, compiling_loops
from random_loops import check_loop
from support import LONG_RUN, SEED

import fastops as fo
from fastops._fusion.loops import compiling
from fastops._fusion.twins import twins

FIRST = SEED * 10**6


@pytest.fixture
def entries():
    with compiling_loops() as found:
        yield found


def normal(*shape, dtype="f8"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def explained(function, *arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        fo.fuse(function).explain(*arguments)
    return printed.getvalue()


@pytest.mark.parametrize("first", range(FIRST, FIRST + (LONG_RUN or 36), 12))
def test_random_loops_do_what_the_plain_ones_do(first):
    runs = [check_loop(seed) for seed in range(first, first + 12)]
    assert sum(map(bool, runs)) >= 8, "too few were compiled"
    assert {bool(x.stopped_at) for each in runs for x in each} == {False, True}


def eliminate(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
        a[k:, k] = a[k, k:]


def slope(y, *, drag=0.1):
    return np.array([y[1], -np.sin(y[0]) - drag * y[1]])


def swing(y):
    for _ in range(50):
        before, y = y, y + 0.01 * slope(y + 0.005 * slope(y), drag=0.2)
    return before, y


def changes_types(x):
    total, best, z = 0, None, 0
    for at, each in enumerate(x, 1):
        total += each
        z = z * z / 9 + complex(0.1, at / 100)
        if best is None or each > best[1]:
            best = at, each
    return total, best, round(abs(z), 9), at, each


def pools(images, weights):
    out = np.zeros((2, 4, 9), images.dtype)
    for i in range(4):
        patch = images[:, i : i + 2]
        out[:, i] = np.sum(patch[..., None] * weights, axis=(1, 2)) + patch.max(axis=(1, -1))[0]
        out[0, i] += np.ones(9, dtype=out.dtype) * patch.mean(2)[1].min()
    return out


def sparse_product(starts, columns, values, x):
    y = np.empty(len(starts) - 1)
    for i in range(len(y)):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
        y[i] += scipy.special.erf(y[i]) + math.hypot(i, 2) ** 0.5
    return y


SPARSE = np.array([0, 2, 2, 12], "u4"), np.arange(12, dtype="u1") % 5, normal(12), normal(5)
WHOLE = {
    eliminate: [normal(19, 19) + 9 * np.eye(19)],
    swing: [np.array([1.0, 0.0])],
    changes_types: [normal(9, dtype="f4")],
    pools: [normal(2, 5, 3, dtype="f4"), normal(2, 3, 9, dtype="f4")],
    sparse_product: SPARSE,
}


@pytest.mark.parametrize("function", WHOLE, ids=lambda x: x.__name__)
def test_a_nest_runs_natively_to_its_end(function, entries):
    check(function, *WHOLE[function], floor=64)
    assert [x.stopped_at for x in entries] == [0]


def test_python_ints_outgrow_a_word(entries):
    def factorials(count):
        product = 1
        for n in range(1, count):
            product *= n
        return product

    assert fo.fuse(factorials)(40) == math.factorial(39)
    assert entries[0].stopped_at


def test_a_helpers_writes_are_made_once_when_it_fails(entries):
    def step(x, i):
        x[:2] += 1
        return 1 // (3 - i)

    def run(x):
        for i in range(9):
            x[2] += step(x, i) + 10

    x = np.zeros(3)
    with pytest.raises(ZeroDivisionError):
        fo.fuse(run)(x)
    assert x.tolist() == [4, 4, 31] and entries[0].stopped_at


def test_each_entry_reads_globals_attributes_and_functions_anew(entries):
    settings = types.SimpleNamespace(rate=2.0, function=math.sqrt)

    @fo.fuse
    def run():
        total = 0.0
        for _ in range(3):
            total += settings.function(settings.rate)
        return total

    run()
    settings.rate = 4.0
    assert run() == 6
    settings.function = math.log2
    settings.rate = 8
    assert (run(), len(entries)) == (9, 3)


def test_large_slices_go_to_the_kernels_that_use_threads(entries):
    def grow(x):
        for n in range(1, 6):
            x[: 10**n] += 1

    check(grow, np.zeros(10**5))
    assert entries[0].is_large


def test_an_errstate_that_raises_is_obeyed(entries):
    def invert(x):
        for i in range(len(x)):
            x[i] = 1 / x[i]

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        fo.fuse(invert)(x := np.array([2.0, 0.0, 2.0]))
    assert x.tolist() == [0.5, 0, 2]


def spin(flags, counts):
    try:
        for _ in range(2):
            while not flags.stop:
                counts[0] += 1
                done = counts[0]
    finally:
        counts[1] = done


def test_a_signal_stops_an_endless_loop_with_its_variables_whole(entries):
    fused, counts = fo.fuse(spin), np.zeros(2, int)

    def interrupt(*_):
        if counts[0] > 10**6:
            signal.signal(signal.SIGALRM, signal.SIG_IGN)  # a second one would stop the `finally`
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            fused(types.SimpleNamespace(stop=False), counts)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert counts[0] == counts[1] and entries


def test_another_thread_can_stop_a_loop_by_a_flag(entries):
    flags, counts = types.SimpleNamespace(stop=False), np.zeros(2, int)
    (thread := threading.Thread(target=fo.fuse(spin), args=(flags, counts), daemon=True)).start()
    while counts[0] < 10**6 and thread.is_alive():
        thread.join(0.01)
    flags.stop = True
    thread.join(60)
    assert not thread.is_alive() and entries


def test_a_loop_keeps_nothing_alive(entries):
    def numbers(closed):
        try:
            yield from range(9)
        finally:
            closed.append(True)

    @fo.fuse
    def run(x, closed):
        for row in x:
            row[0] = 1
        for _ in numbers(closed):
            break
        return list(closed)

    watch = weakref.ref(x := np.zeros((3, 2)))
    assert run(x, []) == [True] and entries
    del x
    assert watch() is None


def test_only_a_loop_that_has_run_long_is_compiled():
    def count(n):
        total = 0
        for i in range(n):
            total += i % 7
        return total

    assert "| a native loop, once it has run long enough" in explained(count, 10_000)
    assert "| a native loop\n" in explained(count, 1_000_000)


def test_explain_says_why_a_loop_is_left():
    def run(x, log):
        for i in range(3):
            log.append(x[i])
        for each in log:
            x[0] += each
        for i in range(3):
            with contextlib.nullcontext():
                x[i] = 0
        for i in range(3):
            if x[i] > 1:
                print(x, file=sys.stderr)

    printed = explained(run, np.ones(3), [])
    for reason in ".append", "no range or plain array", "`with` statement", "handed back":
        assert reason in printed


def test_explain_blames_the_call_that_keeps_a_loop_in_python():
    def run(x, text):
        for i in range(2):
            x[i] = len(text)
        for i in range(2):
            x[i] = x.argmin(0, keepdims=False)

    printed = explained(run, np.ones(3), "ab")
    assert "takes the len of" in printed
    assert "an argument that native loops do not take" in printed


def test_an_attribute_that_is_not_called_is_no_method(entries):
    def count(x, first, second):
        owners = ends = 0
        for _ in range(3):
            owners += x.base is None
        for i in range(4):
            ends += (first if i % 2 else second).next is None
        return owners, ends

    nodes = types.SimpleNamespace(next=None), types.SimpleNamespace(next=1)
    assert fo.fuse(count)(np.ones(3), *nodes) == (3, 2)


@pytest.mark.parametrize("divisor", [0, 1], ids=["error", "return"])
def test_generators_are_closed_as_their_loops_are_left(divisor):
    def numbers(log, name):
        try:
            yield from range(9)
        finally:
            log.append(name)

    def run(log):
        try:
            for i in numbers(log, "outer"):
                for j in numbers(log, "inner"):
                    return (i + j) / divisor
        finally:
            log.append("after")

    with contextlib.suppress(ZeroDivisionError):
        fo.fuse(run)(log := [])
    assert log == ["inner", "outer", "after"]


def test_a_nest_at_pythons_limit_of_blocks_keeps_its_stretches(tmp_path):
    heads = "".join(f"{' ' * depth}for _ in range(1):\n" for depth in range(1, 16))
    (path := tmp_path / "deep.py").write_text(f"def run(x):\n{heads}{' ' * 16}x += 2 * x + 1\n")
    run = runpy.run_path(str(path))["run"]
    assert twins.of(None, run) is not run


def test_only_a_loop_takes_a_sequence_for_an_iterator(entries):
    def shadowed(x, enumerate):
        for each in enumerate(reversed(x)):
            return each

    def twice(x):
        for _ in range(2):
            for _ in reversed(reversed(x)):
                pass

    assert fo.fuse(shadowed)(np.arange(3), lambda items: [next(items)]) == 2
    with pytest.raises(TypeError, match="not reversible"):
        fo.fuse(twice)(range(3))


def test_a_range_keeps_its_bounds_and_resumes_however_wide(entries):
    def run(log):
        for i in range(2):
            empty, uneven = range(5, i), range(0, 5, 2)
            for j in range(0, 2**62 - 1, 2**61 + 5):
                if j == 0:
                    log.append(j)
        return log, empty.stop, uneven.stop

    assert fo.fuse(run)([]) == ([0, 0], 1, 5) and entries


def test_roots_have_numpys_special_values(entries):
    def roots(x, half, out):
        for i in range(2):
            out[0, i], out[1, i] = np.power(x[i], 0.5), np.power(x[i], half)
            out[2, i], out[3, i] = x[i] ** 0.5, x[i] ** half
            zeros = math.pow(x[0], half), float(x[0]) ** half
        return repr((out, zeros))

    given = np.array([-0.0, -np.inf]), 0.5, np.ones((4, 2))
    with np.errstate(invalid="ignore"):
        assert fo.fuse(roots)(*given) == roots(*given)
    assert [x.stopped_at for x in entries] == [0]


@pytest.mark.parametrize("depth", [0, 30])
def test_a_tuple_that_keeps_growing_is_left_to_python(depth, entries):
    def grow(tree):
        for _ in range(2):
            tree = tree, tree, tree, tree, tree, tree
        return tree

    tree = 7
    for _ in range(depth):
        tree = tree, tree
    assert fo.fuse(grow)(tree)[5][5] is tree and not entries


def test_long_expressions_and_helpers_bring_the_next_poll_nearer(entries):
    def cube(x):
        return x * x * x + x * x + x + x * x * x + x * x + x

    def of_slices(x):
        for _ in range(1000):
            x[:] = x * x * x + x * x + x + x * x * x + x * x + x

    def of_scalars(x):
        for _ in range(150_000):
            x[0] = cube(x[0])

    for function in of_slices, of_scalars:
        with mock.patch.object(compiling, "_frame_of", wraps=compiling._frame_of) as looks:
            fo.fuse(function)(np.zeros(4000))
        assert looks.call_count > 1, "it never looked for a signal"


def test_arrays_come_back_unshared_and_with_their_flags(entries):
    def run(x):
        for i in range(2):
            made, empty = np.zeros(2), x[:0]
            if i:
                made.resize(4)  # which refuses an array that has other references
        return len(made), empty.flags.writeable

    assert fo.fuse(run)(np.broadcast_to(1.0, 3)) == (4, False) and entries


def test_odd_calls_give_pythons_results_and_tracebacks(entries):
    def run(x, function, other):
        for _ in zip(x, other, x):  # noqa: B905
            pairs = np.zeros(3, "2f8")
        for _ in range(2):
            function(x)
        return pairs.shape

    fused, x = fo.fuse(run), np.ones(2)
    assert fused(x, len, x) == (3, 2)
    for given in ("sum", x), (len, 5):
        with pytest.raises(TypeError) as caught:
            fused(x, *given)
        assert traceback.extract_tb(caught.tb)[-1].name == "run"
