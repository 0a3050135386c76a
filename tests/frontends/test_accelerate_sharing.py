"""Under `accelerate`, NumPy's arithmetic runs on our threads and keeps its bits."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest
from support import run_python

import fastops as fo
from fastops._interop import shared_loops

pytestmark = pytest.mark.usefixtures("three_threads")

LONG = 300_007
rng = np.random.default_rng(0)


def values(dtype, *shape):
    x = rng.normal(0, 20, shape)
    if np.dtype(dtype).kind == "c":
        return (x + 1j * rng.normal(0, 20, shape)).astype(dtype)
    return x.astype(dtype) if np.dtype(dtype).kind == "f" else x.astype(int).astype(dtype)


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            x = call()
        except Exception as error:
            return type(error), str(error)
    layout = x.dtype, x.shape, [s for s, n in zip(x.strides, x.shape, strict=True) if n > 1]
    data = np.where(x != x, np.zeros((), x.dtype), x).tobytes(), (x != x).tobytes()
    return type(x), layout, hash(data), [(w.category, str(w.message)) for w in caught]


def assert_unchanged(calls):
    want = [outcome(call) for call in calls]
    with fo.accelerate():
        assert [outcome(call) for call in calls] == want


@pytest.mark.parametrize("ufunc", shared_loops._EFFORTS, ids=lambda x: x.__name__)
def test_every_loop(ufunc):
    calls = []
    for dtype in "?BiqfdD":
        operands = [values(dtype, 120_001) for _ in range(ufunc.nin)]
        if dtype in "fd":
            operands[0][[5, -5, -50, 70_000]] = np.nan, np.inf, -np.inf, np.finfo(dtype).max
        calls.append(lambda x=operands: ufunc(*x))
        calls.append(lambda x=operands: ufunc(*x, subok=False))  # through NumPy's own set-up
    assert_unchanged(calls)


@pytest.mark.parametrize("shape", [(2, 3, 4), (3, 1, 70), (37, 41, 150), (2, 2, 40_001)], ids=str)
def test_layouts(shape):
    x, wide = values("f4", *shape), values("f4", *(2 * n for n in shape))
    inner = wide[tuple(slice(1, n + 1) for n in shape)]
    views = [x, inner, wide[::2, ::2, ::2], inner[::-1], x[..., ::-1], np.asfortranarray(x)]
    views += [x[0], x[:, :1], x[..., :1], x[:1, 0, 0], x[0, 0, 0, ...], x[None], x[:0], x[..., 1:]]
    views += [np.broadcast_to(x[0, 0], shape), x.astype(">f4"), x.astype("f8")]
    assert_unchanged([lambda a=a, b=b: a - b for a, b in itertools.product(views, views)])


@pytest.mark.parametrize("dtype", "?bBiLqfdF")
def test_scalars(dtype):
    x = values(dtype, 9)
    scalars = [0, 3, -1, 127, 128, 256, 2**24 + 1, 2**53 + 1, 2**63, -(2**63), 10**30, True, 1j]
    scalars += [0.1, -0.0, 1e-40, 1e-60, 1e39, np.inf, np.nan, x[1], np.float64(0.1), np.int8(3)]
    calls = []
    for f, s in itertools.product([np.multiply, np.divide, np.less, np.logical_and], scalars):
        calls += [lambda f=f, s=s: f(x, s), lambda f=f, s=s: f(s, x)]
    assert_unchanged(calls)


@pytest.mark.parametrize("keywords", [{}, {"subok": False}], ids=["whole", "by loop"])
def test_out(keywords):
    x, line = values("f8", 400, 400), values("f8", LONG)

    def write(array, source, target):
        y = array.copy()
        out = y[target]
        assert np.add(y[source], out, out=out, **keywords) is out
        return y

    s = np.s_
    pairs = [(s[:], s[:]), (s[1:], s[:-1]), (s[:-1], s[1:]), (s[::-1], s[:]), (s[:1], s[:])]
    pairs += [(s[1::2], s[:-1:2]), (s[:150], s[150:300]), (s[:], s[:1])]
    calls = [lambda a=a, p=p: write(a, *p) for a in (x, line) for p in pairs]
    calls += [lambda: write(x, s[1:, 1:], s[:-1, :-1]), lambda: write(x, s[:, :1], s[:])]
    outs = [
        lambda: np.zeros((2, 400, 400)),
        lambda: np.zeros((400, 400), "f4"),
        lambda: np.zeros((400, 400), "i8"),
        lambda: np.zeros((400, 400)).T,
        lambda: np.zeros((400, 400)),
        lambda: np.broadcast_to(0.0, x.shape),
        lambda: np.broadcast_arrays(np.zeros((1, 400)), x)[0],
        lambda: np.lib.stride_tricks.as_strided(np.zeros(800), x.shape, (8, 8)),
        lambda: None,
    ]
    for f, out in itertools.product([np.add, np.maximum], outs):
        calls.append(lambda f=f, out=out: f(x, 1.0, out(), **keywords))
    assert_unchanged(calls)


@pytest.mark.parametrize("dtype", "BiqfdFD")
def test_reductions(dtype):
    calls = []
    for count in (LONG, 1 << 17, 2_000_003):
        x = values(dtype, count)
        for f in (np.add, np.maximum, np.fmin, np.subtract):
            calls += [lambda f=f, x=x: f.reduce(x), lambda f=f, x=x: f.reduce(x[::-3], initial=7)]
    table = values(dtype, 3, LONG)
    calls += [lambda: table.sum(0), lambda: table.sum(1), table.cumsum, table.mean]
    calls.append(lambda: np.add.reduceat(table[0], [0, 5, 200_000]))
    if dtype in "fd":
        for special in (np.nan, np.inf, np.finfo(dtype).max):
            y = table[0].copy()
            y[[0, -1]] = special
            calls += [y.sum, y.max, y[1:].min, lambda y=y: np.fmax.reduce(y)]
        calls.append(np.full(LONG, -0.0, dtype).sum)
    assert_unchanged(calls)


@pytest.mark.parametrize("keywords", [{}, {"subok": False}], ids=["whole", "by loop"])
@pytest.mark.parametrize("action", ["raise", "warn"])
def test_each_workers_flags_reach_the_caller(keywords, action):
    calls = []
    for place, pair in itertools.product(
        [0, LONG // 2, -1], [(1, 0), (0, 0), (1e300, 1e-300), (1e-300, 1e300), (1, 1)]
    ):
        a, b = np.ones((2, LONG))
        a[place], b[place] = pair
        calls.append(lambda a=a, b=b: np.divide(a, b, **keywords))
    with np.errstate(all=action):
        assert_unchanged(calls)


def test_threads_start_again_after_a_new_count():
    script = """
        from fastops._runtime import threads
        fo.set_num_threads(1)
        fo.accelerate()
        x = np.ones(200_000)
        for call in (lambda: x + x, x.sum, lambda: np.less(x, 2, subok=False), lambda: np.exp(x)):
            fo.set_num_threads(2)
            call()
            print(threads.settings["pool_workers"][0])
    """
    assert run_python(script).split() == ["2"] * 4


def test_freed_memory_is_reused_on_any_thread_and_only_while_on():
    script = """
        import resource, threading
        def faults():
            np.ones(5_000_000)  # too large for malloc to keep
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for count in range(5_000_000, 4_999_990, -1):
                np.ones(count)
            print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100)
        older = threading.Thread(target=faults)
        with fo.accelerate():
            older.start(), older.join()
            print(np._core.multiarray.get_handler_name(np.ones(100_000)))
        faults()
    """
    pytest.importorskip("resource")
    assert run_python(script).split() == ["True", "default_allocator", "False"]


def test_arrays_cross_the_switch_and_zeros_are_zero():
    held = []
    for step in range(60):
        with fo.accelerate() if step % 3 else contextlib.nullcontext():
            for count in rng.choice([100, 9000, 20_000, 25_000, 300_000], 8):
                assert not np.zeros(count).any()
                held.append((np.full(count, step + 1.0), step + 1.0))
            held[-1][0].resize(len(held[-1][0]) // 2 + 1, refcheck=False)
            while len(held) > 20:
                array, value = held.pop(rng.integers(len(held)))
                assert (array == value).all()
