"""What `fuse` promises: its kernels, its memory, when it traces, and what it refuses."""

import collections
import copy
import dataclasses
import math
import pickle
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import BFLOAT16, assert_close, assert_same_bits, random, run_python, special_values

import fastops as fo
from fastops._fusion import memory, trees
from fastops._fusion.tracer import MAX_CALLS
from fastops._jit import native

A, B, W = random("f4", 200, 130), random("f4", 200, 130, seed=1), random("f4", 130, seed=2)
Pair = collections.namedtuple("Pair", "first second")


def explanation(capsys, function, *arguments):
    fo.fuse(function).explain(*arguments)
    return capsys.readouterr().out


def check(function, *arguments, ulp=32):
    assert_close(fo.fuse(function)(*arguments), function(*arguments), ulp, floor=4)


def compiled():
    return len(native._addresses)


@pytest.mark.parametrize(
    ("function", "kernels", "buffers"),
    [
        (lambda a, b, w: fo.gelu(a + w) * np.exp(-abs(b)), 1, 0),
        (lambda a, b, w: ((t := fo.tanh(a * b)) + 1, t * w, t > 0), 1, 0),
        (lambda a, b, w: fo.mean(fo.log1p(fo.exp(a)) - a * b), 1, 0),
        (lambda a, b, w: np.argmax(a * b, axis=1), 1, 0),
        (lambda a, b, w: a * fo.rsqrt(fo.mean(a * a, 1, keepdim=True) + 1e-6) * w, 1, 0),
        (
            lambda a, b, w: (e := np.exp(a - a.max(1, keepdims=True))) / e.sum(1, keepdims=True),
            1,
            0,
        ),
        (lambda a, b, w: (a - a.mean(0)) / a.std(0, ddof=1), 1, 0),
        (lambda a, b, w: fo.layer_norm(a + b, (130,), w, w), 1, 0),
        (lambda a, b, w: fo.flip(fo.flip(fo.flip(a + b, (0,)) * 2, (1,)) - 1, (0,)), 3, 2),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_kernels_and_buffers(capsys, function, kernels, buffers, dtype):
    arrays = [x.astype(dtype) for x in (A, B, W)]
    text = explanation(capsys, function, *arrays)
    assert "step" not in text or buffers
    assert len(re.findall(r"^kernel \d", text, re.MULTILINE)) == kernels
    assert len(set(re.findall(r"-> buffer \d", text))) <= buffers
    check(function, *arrays)


def test_common_subexpressions_are_shared_and_dead_code_is_dropped(capsys):
    def function(a, b):
        fo.cumsum(fo.cos(a), 0)
        return fo.sin(a + b) * fo.sin(a + b)

    text = explanation(capsys, function, A, B)
    assert (text.count("sin("), text.count("cos("), text.count("cumsum")) == (1, 0, 0)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", BFLOAT16, "f8", "c8"], ids=str)
def test_each_door_keeps_its_rules(dtype):
    def function(x, y):
        return x * 2.5, fo.mul(x, 2.5), x + y, fo.add(x, y), x**2, fo.sqrt(x), (x == y).sum()

    x, y = np.resize(special_values(dtype), 70), random("i8", 70)
    with np.errstate(all="ignore"):
        want = function(x, y)
        got = fo.fuse(function)(x, y)
    for position, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        assert (type(ours), ours.dtype) == (type(theirs), theirs.dtype)
        if dtype != "c8" or position not in (0, 4):  # NumPy may or may not fuse these products
            assert_same_bits(ours, theirs)


def test_errors_that_depend_on_data_are_still_raised():
    x, zeros = np.arange(1, 9), np.zeros(8, int)
    with pytest.raises(ZeroDivisionError):
        fo.fuse(lambda a, b: fo.remainder(a + 1, b * 2) + 1)(x, zeros)
    with pytest.raises(ValueError, match="negative integer powers"):
        fo.fuse(lambda a, b: a ** (b - 1))(x, zeros)
    with pytest.raises(IndexError):
        fo.fuse(lambda a, b: fo.gather(a, 0, b + 8))(x, zeros)
    with pytest.raises(OverflowError):
        fo.fuse(lambda a: a + 300)(x.astype("u1"))


def test_wrong_shapes_raise_on_later_calls_too():
    fused = fo.fuse(lambda a, b: (a + b, a - b))
    fused(A, B)
    with pytest.raises(ValueError, match="broadcast"):
        fused(A, B[:7])
    into = fo.fuse(lambda a, b: np.add(b, 1, out=a * 2))
    into(A, B)
    with pytest.raises(ValueError, match="broadcast") as raised:
        into(A, B[:7])
    assert any(entry.name == "<lambda>" for entry in raised.traceback)


def test_new_sizes_and_floats_neither_trace_nor_compile():
    traces = []

    @fo.fuse
    def function(x, rate, power):
        traces.append(1)
        return fo.mean(abs(x) ** power * (1 - rate) + fo.pow(fo.abs(x), power) * rate, 1)

    function(A, 0.25, 1.5)
    before = compiled()
    for rows, rate, power in (150, 0.5, 2.0), (31, -0.0, 0.5), (2, 1e30, 0.0):
        x = A[:rows].copy()
        got = function(x, rate, power)
        want = fo.mean(abs(x) ** power * (1 - rate) + fo.pow(fo.abs(x), power) * rate, 1)
        assert_close(got, want, 8)
    assert len(traces) == 1
    function(A.astype("f8"), 0.25, 1.5)
    assert len(traces) == 2
    assert compiled() > before


@pytest.mark.parametrize(
    "function",
    [
        lambda x, t: x / x.shape[0] + len(x) * x.size,
        lambda x, t: x * math.exp(t) + np.sqrt(t),
        lambda x, t: x + (t if t > 1 else -t),
        lambda x, t: fo.hardtanh(x, -t, t),
        lambda x, t: x * (2 if isinstance(t, float) and isinstance(x, np.ndarray) else 3),
    ],
)
def test_reading_a_shape_or_a_float_stays_right_without_compiling(function):
    fused = fo.fuse(function)
    for call, (rows, t) in enumerate([(9, 1.5), (9, 0.5), (9, 2.5), (20, 2.5), (9, 1.5)]):
        before = compiled()
        got = fused(A[:rows], t)
        assert call < 2 or compiled() == before
        assert_close(got, function(A[:rows], t), 4, floor=4)


def test_kernels_are_cached_on_disk(tmp_path):
    script = """
        from fastops._jit import internals
        {}
        f = fo.fuse(lambda x, s: x * fo.rsqrt(fo.mean(x * x, 1, True) + s))
        print(f(np.ones((3, 99), "f4"), 3.0)[0, 0])
    """
    assert run_python(script.format("")) == "0.5"
    assert run_python(script.format("internals.object_code = None")) == "0.5"


SCALE, TABLE = 2.0, np.ones(130, "f4")


def scaled(x):
    return x * SCALE


def test_captured_values_are_never_stale(monkeypatch):
    @dataclasses.dataclass
    class Settings:
        gain: float

        @fo.fuse
        def apply(self, x):
            return x * self.gain

    settings, options, offset, count = Settings(1.0), {"bias": 0.0}, 0, 0

    large = np.ones(1 << 19, "f4")

    def counting(x):
        nonlocal count
        count += 1
        return x * count

    functions = [
        lambda x: scaled(x) + 1,
        lambda x: x + offset,
        lambda x: x * TABLE + (TABLE * 2).sum(),
        lambda x: x * settings.gain,
        lambda x: x + options["bias"],
        lambda x: x + large[-1] * large[:130],
    ]
    fused, counted = list(map(fo.fuse, functions)), fo.fuse(counting)
    for step in range(1, 4):
        monkeypatch.setitem(globals(), "SCALE", float(step))
        TABLE[:], settings.gain, options["bias"], offset = step, -step / 2, step / 4, step
        large[:] = step
        for ours, plain in zip(fused, functions, strict=True):
            assert_same_bits(ours(A), plain(A))
        assert_same_bits(settings.apply(A), A * settings.gain)
        assert_same_bits(counted(A), A * step)
    noisy = fo.fuse(lambda x: x + np.random.rand())
    assert not np.array_equal(noisy(A), noisy(A))


def test_methods_defaults_and_code_are_not_stale(monkeypatch):
    class Scaled(Pair):
        def applied(self):
            return self.first * SCALE

    def helper(x, k=1.0):
        return x * k

    by_method, by_helper = fo.fuse(lambda pair: pair.applied()), fo.fuse(lambda x: helper(x))
    for k in (3.0, 4.0):
        monkeypatch.setitem(globals(), "SCALE", k)
        helper.__defaults__ = (k,)
        assert_same_bits(by_method(Scaled(A, 0)), A * k)
        assert_same_bits(by_helper(A), A * k)
    helper.__code__ = (lambda x, k: x + k).__code__
    assert_same_bits(by_helper(A), A + 4)


def test_arguments_that_only_look_equal_have_their_own_traces():
    x = np.arange(5)
    by_key = fo.fuse(lambda terms: sum(x * np.prod(key) for key, x in terms.items()))
    by_range = fo.fuse(lambda x, steps: x * steps.stop)
    for key in 1, 1.0, (1,), (1.0,), 0.0, -0.0:
        assert_same_bits(by_key({key: x}), 0 + x * np.prod(key))
    for stop in 3, 4:
        assert_same_bits(by_range(x, range(0, stop, 2)), x * stop)


def test_state_behind_a_key_a_number_or_a_library_is_not_stale():
    class Weighted(float):
        pass

    number, tensor = Weighted(), torch.zeros(())
    for function, arguments in [
        (lambda terms: next(x * key.weight for key, x in terms.items()), [{number: W}]),
        (lambda x, number: x * number.weight, [W, number]),
        (lambda x, tensor: fo.add(x, tensor), [W, tensor]),
    ]:
        fused = fo.fuse(function)
        for number.weight in 1, 2:
            tensor += 1
            assert_same_bits(fused(*arguments), function(*arguments))
    noisy = fo.fuse(lambda x, xp=np: x + xp.random.rand())
    assert not np.array_equal(noisy(W), noisy(W))


def test_an_array_that_changes_after_its_use():
    def function(x, k):
        weights = np.ones(x.shape, "f4")
        y = x * weights
        if k > 1:
            weights *= 2
        return y + weights

    fused = fo.fuse(function)
    for k in (0.5, 2.0):
        assert_same_bits(fused(A[:9], k), function(A[:9], k))
    with pytest.raises(ValueError, match="read-only"):
        fused(A, 2.0)
    large = A.copy()
    fo.fuse(lambda x: x + large[1:] + large[:-1])(A[1:])
    assert large.flags.writeable


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x * math.sqrt(k) if k > 1 else x.sum(np.int64(0)),
        lambda x, k: np.round(x * 2, 2) + np.round(x * 90, -1) + np.clip(x, min=-k, max=1),
        lambda x, k: (x * 10).astype("i4").clip(-3, 7) + np.clip(2.0, x, x),
        lambda x, k: np.cumsum(x, 1) + np.sort(x.flatten("F"))[:130] / np.linalg.norm(x),
        lambda x, k: np.concatenate([x, x.astype("f8", order="C")], axis=1).T @ x.conj(),
        lambda x, k: np.emath.sqrt(x * 0 + k - 1).real.astype("f8", copy=False),
    ],
)
def test_numpy_idioms(function):
    fused = fo.fuse(function)
    for k in np.array([2.0, 0.5, 3.0]):
        assert_close(fused(A, k), function(A, k), 64, floor=1000)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.split(x, np.cumsum([1, 2])),
        lambda x: x.transpose(np.argsort([2, 1])),
        lambda x: fo.unbind(x[x[:, 0] > 0]),
        lambda x: [x.T.copy(), copy.copy(x), x.max().real, np.size(x, None) * x],
        lambda x: x + range(5),
        lambda x: np.nanvar(np.where(x > 0, x, np.nan), 1, ddof=3),
    ],
)
@pytest.mark.filterwarnings("ignore:Degrees of freedom")
def test_results_have_the_plain_types_and_layouts(function):
    fused = fo.fuse(function)
    for x in A[:6, :5], abs(A[:6, :5]):
        got, want = (trees.flatten(each(x))[0] for each in (fused, function))
        for ours, theirs in zip(got, want, strict=True):
            assert (type(ours), ours.strides) == (type(theirs), theirs.strides)
            assert_close(np.asarray(ours), np.asarray(theirs), 4)


def test_numpy_scalars_may_be_settings():
    fused = fo.fuse(lambda x, keep, gap: fo.isclose(fo.amax(x, 0, keep), W, atol=gap))
    for keep, gap in (np.True_, np.float32(3)), (np.False_, np.float32(2)):
        assert_same_bits(fused(A, keep, gap), fused.plain(A, keep, gap))


def test_shapes_that_numpy_would_not_broadcast():
    with pytest.raises(IndexError, match="mask of shape"):
        fo.fuse(lambda x: (x * 2).__setitem__(x[:1] > 0, 0))(A)
    with pytest.raises(ValueError, match="but out has"):
        fo.fuse(lambda x: np.sum(x, 0, out=x * 2))(A)
    with pytest.raises(ValueError, match="no dimensions"):
        fo.fuse(lambda x: x @ 2)(A)


def test_short_and_long_rows_compile_together():
    fused = fo.fuse(lambda x: (x - x.mean(-1, keepdims=True) / x.shape[-1] + 2, (x * 3).sum(1)))
    fused(random("f4", 5, 7))
    before = compiled()
    for shape in (100, 2), (64, 128), (2, 999):
        fused(random("f4", *shape))
    assert compiled() == before


def test_the_default_dtype_is_not_stale():
    fused, x = fo.fuse(lambda x: fo.sqrt(x)), np.arange(4)
    assert fused(x).dtype == np.float32
    fo.set_default_dtype(np.float64)
    try:
        assert fused(x).dtype == np.float64
    finally:
        fo.set_default_dtype(np.float32)


def test_writes_to_intermediates():
    def function(a, b):
        y = alias = a * 2
        y += b
        y[y > 3] = 0
        fo.mul_(y, 0.5)
        np.subtract(y, 1, out=y)
        fo.relu(y, inplace=True)
        y[0] = 7
        total = before = a.max()
        total += 1
        sums = np.zeros_like(a, dtype=np.float64)
        fo.add(a, b, out=sums)
        return alias, total, before, sums

    for ours, theirs in zip(fo.fuse(function)(A, B), function(A, B), strict=True):
        assert_same_bits(ours, theirs)


def writes_its_argument(x):
    x += 1


def writes_a_global(x):
    fo.add(x[0], 1, out=TABLE)


def writes_a_view(x):
    (x * 2)[0] += 1


def writes_under_a_view(x):
    _ = (y := x * 2).T, fo.exp_(y)


def writes_an_empty_view(x):
    fo.exp_((x * 2)[1000:])


def sets_an_attribute(x):
    (x * 2).flat = 3


def copies_into(x):
    np.copyto(x, 0)


def branches(x):
    return x if x.sum() > 0 else -x


def converts(x):
    return np.asarray(x)


def calls_math(x):
    return math.exp(x.max())


def sorts_in_place(x):
    (x + 1).sort()


@pytest.mark.parametrize(
    "function",
    [
        *(writes_its_argument, writes_a_global, writes_a_view, writes_under_a_view, copies_into),
        *(branches, converts, calls_math, sorts_in_place, sets_an_attribute, writes_an_empty_view),
    ],
)
def test_refusals_point_to_the_line(function):
    x, line = A.copy(), function.__code__.co_firstlineno + 1
    with pytest.raises(TypeError, match=rf'(?s)^fuse: .*test_fuse\.py", line {line}\n +\S'):
        fo.fuse(function)(x)
    assert_same_bits(x, A)


def test_other_refusals():
    def too_long(x):
        for _ in range(MAX_CALLS + 1):
            x = -x
        return x

    leaked = []
    fo.fuse(lambda x: leaked.append(x + 1))(A)
    for message, call in {
        f"more than {MAX_CALLS}": lambda: fo.fuse(too_long)(A),
        "changes a list or dict": lambda: fo.fuse(lambda d: d.update(w=d["w"] + 1))({"w": A}),
        "has no data": lambda: leaked[0] + 1,
        "not a set": lambda: fo.fuse(lambda x: {1})(A),
        "masked": lambda: fo.fuse(lambda x: x)(np.ma.array(A)),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()


def test_arguments_and_results_may_be_nested():
    inner = fo.fuse(scaled)

    def function(pair, *, weights, flip=False):
        y = inner(pair.first) + weights["w"][0]
        return {"y": Pair(-y if flip else y, None), "rank": y.ndim, "same": fo.equal(y, y)}

    got = fo.fuse(function)(Pair(fo.asarray(A), 3), weights={"w": [W]}, flip=True)
    assert (got["rank"], got["same"], got["y"].second) == (2, True, None)
    assert type(got["y"].first) is fo.Array
    assert_same_bits(got["y"].first, -(A * SCALE + W))
    assert_same_bits(pickle.loads(pickle.dumps(inner))(A), A * SCALE)


def test_steps_whose_shape_depends_on_data():
    def function(x):
        kept = fo.masked_select(x * 2, x > 0)
        values, counts = fo.unique(fo.round(kept), return_counts=True)
        return values * counts / len(kept)

    fused = fo.fuse(function)
    for x in A, B, A:
        assert_same_bits(fused(x), function(x))


def test_many_arrays_and_scalars():
    arrays = [A + k for k in range(50)]

    def function(arrays):
        total = sum(x * (k + 0.5) for k, x in enumerate(arrays))
        return total, fo.sum(sum(arrays[:20]), 1), *(total + k for k in range(9))

    check(function, arrays)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_calls_allocate_their_results_alone():
    def chain(x):
        for _ in range(60):
            x = x * 0.5 + 1
        return x

    x = random("f4", 512, 512)
    for function in chain, lambda x: fo.cumsum(fo.cumsum(chain(x), 0) * 2, 1) + 1:
        fused = fo.fuse(function)
        fused(x)
        assert x.nbytes <= peak_bytes(lambda fused=fused: fused(x)) < 1.1 * x.nbytes


def test_results_survive_later_calls_and_other_threads():
    def function(x):
        y = fo.cumsum(x + 1, 0)
        return fo.cumsum(y * 2, 1).T[1:], fo.transpose(y, 0, 1), np.ones(3)

    fused, inputs = fo.fuse(function), [A + k for k in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(fused, inputs))
    results[0][2][:] = 5
    for x, got in zip(inputs[1:], results[1:], strict=True):
        for ours, theirs in zip(got, function(x), strict=True):
            assert_same_bits(ours, theirs)


def test_idle_buffers_keep_to_the_cap(monkeypatch):
    monkeypatch.setenv("FASTOPS_FUSE_MB", "1")
    fused = fo.fuse(lambda x: fo.cumsum(x + 1, 0))
    for rows in 200, 4000, 300:
        fused(np.ones((rows, 130), "f4"))
        assert sum(arena.size for arena in memory._idle) <= 1 << 20
    assert memory._idle
