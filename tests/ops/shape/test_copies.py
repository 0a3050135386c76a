"""Ops that only move data: copies, joins, flips, rolls, repeats, triangles and padding."""

import itertools

import numpy as np
import opinfo
import pytest
import torch
from support import LAYOUTS, assert_same_bits, random, thread_count, to_numpy, to_torch

import fastops as fo
from fastops._dispatch import call, call_cache
from fastops._kernels.copy import pieces, regions, strided, triangles
from fastops._ops.define import Ref, planned
from fastops._plan.refs import DependsOnData

NAMES = """cat stack clone flip roll repeat repeat_interleave tril triu diag select_scatter
slice_scatter pad constant_pad_nd""".split()
ITEM_DTYPES = ["u1", "i2", "f4", "f8", "c16"]
SAMPLES = {
    "copy": [
        ((random("f4", 3, 4), random("f4", 3, 4, seed=1)), {}),
        ((random("f4", 3, 4), random("i8", 4)), {}),
        ((random("i4", 2, 1, 4), random("f8")), {}),
    ]
}
COUNTS = np.arange(37) * 7 % 5
# Each takes the namespace, which is fastops or torch, and an array of shape (5, 37, 70).
CALLS = {
    "cat": lambda t, x, **k: t.cat([x, x[..., :3], x[..., :0], x], 2, **k),
    "stack": lambda t, x, **k: t.stack([x, x, x], -1, **k),
    "clone": lambda t, x, **k: t.clone(x, **k),
    "tril": lambda t, x, **k: t.tril(x, 3, **k),
    "triu": lambda t, x, **k: t.triu(x, -3, **k),
    "diag of a vector": lambda t, x, **k: t.diag(x[0, 0], -2, **k),
    "diag of a matrix": lambda t, x, **k: t.diag(x[0], 2, **k),
    "select_scatter": lambda t, x, **k: t.select_scatter(x, x[:, 2], 1, -1, **k),
    "slice_scatter": lambda t, x, **k: t.slice_scatter(x, x[:, :12], 1, 1, None, 3, **k),
    "constant_pad_nd": lambda t, x, **k: t.constant_pad_nd(x, (2, -1, 0, 3, 1, 1), 7, **k),
    "repeat": lambda t, x, **k: getattr(t, "Tensor", t).repeat(x, 2, 1, 2, 3, **k),
    "flip": lambda t, x: t.flip(x, (0, 2)),
    "roll": lambda t, x: t.roll(x, (3, -80, 1), (1, 2, 1)),
    "flat roll": lambda t, x: t.roll(x, 11),
    "repeat_interleave": lambda t, x: t.repeat_interleave(x, 3, 2),
    "by counts": lambda t, x: t.repeat_interleave(x, COUNTS if t is fo else to_torch(COUNTS), 1),
    "reflect": lambda t, x: (t if t is fo else t.nn.functional).pad(x, (20, 1, 2, 3), "reflect"),
}
WITH_OUT = list(CALLS)[: list(CALLS).index("flip")]


def torchs(function, x):
    return to_numpy(function(torch, to_torch(x)))


def same(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes()


def noise(dtype, *shape):
    """Arbitrary bits, so that signalling NaNs must survive too."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)


@pytest.fixture(params=["direct", "planned"], autouse=True)
def route(request, monkeypatch):
    """These ops run without a plan until a call has come often. Test both ways."""
    monkeypatch.setattr(call, "CALLS_BEFORE_PLANNING", 0 if request.param == "planned" else 10**9)
    call_cache._entries.clear()
    yield request.param
    call_cache._entries.clear()


@pytest.fixture(params=["cached", "streamed"])
def stores(request, monkeypatch):
    """Run both kinds of store on small arrays."""
    if request.param == "streamed":
        for module in regions, triangles:
            monkeypatch.setattr(module, "STREAMED_BYTES", 0)
        monkeypatch.setattr(regions, "STREAMED_TRANSPOSE_BYTES", 0)
    plans = strided._plan, pieces._plan
    for plan in plans:
        plan.cache_clear()
    yield
    for plan in plans:
        plan.cache_clear()


@opinfo.each_opinfo(NAMES)
def test_agrees_with_torchs_samples(row, info):
    opinfo.check_samples(row, info, ulp=0, in_double=False)


@opinfo.each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    def overlaps_an_input(values, keywords):
        out = keywords.get("out")
        return out is not None and any(np.shares_memory(out, each) for each in values[0])

    opinfo.check_errors(row, info, overlaps_an_input)


@pytest.mark.parametrize(("values", "keywords"), SAMPLES["copy"])
def test_copy_broadcasts_and_casts(values, keywords):
    want = to_numpy(torch.ops.aten.copy(*to_torch(values)))
    same(fo.copy(*values), want)
    target = values[0].copy()
    assert fo.copy_(target, values[1]) is target
    same(target, want)


@pytest.mark.parametrize("name", CALLS)
def test_every_layout(name):
    x = random("f4", 5, 37, 70)
    want = torchs(CALLS[name], x)
    for layout in LAYOUTS.values():
        given = layout(x)
        got = CALLS[name](fo, given)
        same(got, want)
        assert got.flags.writeable
        assert not np.shares_memory(got, given)
    assert isinstance(CALLS[name](fo, fo.asarray(x)), fo.Array)


@pytest.mark.parametrize("name", WITH_OUT)
def test_every_kind_of_out(name):
    x = random("f4", 5, 37, 70)
    want = torchs(CALLS[name], x)
    for out in [np.ones(want.shape, "f8"), *(f(np.ones_like(want)) for f in LAYOUTS.values())]:
        assert CALLS[name](fo, x, out=out) is out
        np.testing.assert_array_equal(out, want)
    for shift in 0, 5:
        memory = np.zeros(max(want.size, x.size) + shift, "f4")
        inside = memory[: x.size].reshape(x.shape)
        inside[...] = x
        same(CALLS[name](fo, inside, out=memory[shift:][: want.size].reshape(want.shape)), want)


@pytest.mark.parametrize("name", CALLS)
def test_describes_without_data(name):
    x = random("f4", 5, 37, 70)
    want = torchs(CALLS[name], x)
    spec = fo.Spec(x.shape, x.dtype)
    if name == "by counts":
        with pytest.raises(DependsOnData):
            fo.infer(lambda x: CALLS[name](fo, x), spec)
    else:
        assert fo.infer(lambda x: CALLS[name](fo, x), spec) == fo.Spec(want.shape, want.dtype)


@pytest.mark.parametrize("name", [x for x in CALLS if x != "by counts"])
def test_is_a_part_of_another_ops_plan(name):
    @planned("negated")
    def negated(x: Ref) -> Ref:
        return fo.neg(CALLS[name](fo, x))

    x = random("f4", 5, 37, 70)
    same(negated(x), -torchs(CALLS[name], x))


def test_counts_with_their_total_are_a_part_of_a_plan():
    @planned("repeated")
    def repeated(x: Ref, counts: Ref) -> Ref:
        return fo.repeat_interleave(x, counts, output_size=int(COUNTS.sum()))

    x = random("f4", 37)
    same(repeated(x, COUNTS), np.repeat(x, COUNTS))
    with pytest.raises(ValueError, match="output_size is"):
        repeated(x, COUNTS + 1)


def test_only_a_call_that_repeats_gets_a_plan(monkeypatch):
    monkeypatch.setattr(call, "CALLS_BEFORE_PLANNING", 5)
    row = random("f4", 1, 3)
    grown, out = row, np.zeros((200, 3), "f4")
    for _ in range(20):
        grown = fo.cat([grown, row])
        assert fo.cat([row] * 200, out=out) is out
        same(fo.stack([row[0]] * 200), out)
    same(grown, out[:21])
    assert not call_cache._entries
    for _ in range(20):
        same(fo.cat([row, row]), out[:2])
    assert len(call_cache._entries) == 1


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_many_blocks(threads, stores):
    x = random("f4", 5, 37, 2101)
    with thread_count(threads):
        for name in CALLS.keys() - {"diag of a vector"}:
            same(CALLS[name](fo, x), torchs(CALLS[name], x))


@pytest.mark.parametrize("dtype", ITEM_DTYPES)
def test_every_permutation(dtype, stores):
    shapes = [
        (515, 259),
        (3, 9001),
        (9001, 5),
        (9024, 3),
        (17, 1031),
        (33, 65, 3),
        (700, 2, 3),
        (3, 17, 9, 31),
    ]
    for shape in shapes:
        x = noise(dtype, *shape)
        for order in itertools.permutations(range(x.ndim)):
            for source in x.transpose(order), x[..., ::-1].transpose(order):
                frame = np.zeros(source.size + 130, dtype)
                target = frame[65:-65].reshape(source.shape)
                strided.copy_into(target, source)
                same(target, source)
                assert not any(frame[:65].tobytes() + frame[-65:].tobytes())


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_fills_long_rows_at_any_alignment(dtype, stores):
    column = noise(dtype, 3, 1)
    for cols, offset in itertools.product((2048, 2051, 40_001), (0, 1, 7)):
        frame = np.zeros(column.nbytes * cols + 128, "u1")
        target = np.ndarray((3, cols), dtype, frame, 56 + offset)
        strided.copy_into(target, column)
        same(target, np.broadcast_to(column, target.shape))
        assert not any(frame[: 56 + offset].tobytes() + frame[offset - 72 :].tobytes())


def test_rows_of_every_length(stores):
    for cols in [*range(1, 131), 511, 512, 513, 700]:
        x = noise("u1", 9000 // cols, cols + 3)
        same(fo.cat([x[:, :cols], x], 1), np.concatenate([x[:, :cols], x], 1))


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u1", 4), ("i2", 3), ("f4", 2)])
def test_flips_pixels_and_channels(dtype, channels):
    for width, dims in itertools.product((*range(64, 70), 12001), ([1], [2], [1, 2])):
        x = noise(dtype, 33 if width < 100 else 2, width, channels)
        same(fo.flip(x, dims), np.flip(x, dims))


def test_64_dimensions():
    x = noise("u1", *[2] * 13, *[1] * 51)
    same(fo.clone(x.T, memory_format="contiguous_format"), x.T)
    same(fo.roll(x, [1] * 13, list(range(13))), np.flip(x))
    same(fo.repeat(x, [1] * 63 + [2]), np.concatenate([x, x], -1))
    same(fo.repeat_interleave(x, 2, -1), np.concatenate([x, x], -1))


def test_joins_many_arrays_and_mixed_dtypes():
    parts = [random("f4", 90, 40 + index, seed=index) for index in range(70)]
    same(fo.cat(parts, 1), np.concatenate(parts, 1))
    mixed = [random(dtype, 3, 4) for dtype in ("i8", "f2", "?")]
    same(fo.stack(mixed, 1), to_numpy(torch.stack(to_torch(mixed), 1)))


@pytest.mark.parametrize("dtype", ITEM_DTYPES)
def test_triangles_at_every_edge(dtype, stores):
    for shape in (40, 3, 3), (70, 67), (2, 9, 600), (600, 9), (1, 1):
        x = noise(dtype, *shape)
        for diagonal, name in itertools.product((-601, -8, -1, 0, 1, 65, 599), ("tril", "triu")):
            want = getattr(np, name)(x, diagonal)
            same(getattr(fo, name)(x, diagonal), want)
            for layout in "contiguous", "fortran", "padded rows":
                same(getattr(fo, f"{name}_")(LAYOUTS[layout](x.copy()), diagonal), want)
    same(fo.tril(x, 2**70), x)
    same(fo.triu(x, -(2**63)), x)


@pytest.mark.parametrize("dtype", ITEM_DTYPES)
def test_repeats_by_counts(dtype):
    counts = np.random.default_rng(0).choice([0, 0, 1, 2, 3, 70], 9000)
    for shape, axis in ((9000,), 0), ((3, 9000), 1), ((9000, 3), 0):
        x = noise(dtype, *shape)
        same(fo.repeat_interleave(x, counts, axis), np.repeat(x, counts, axis))
    for rows in (noise(dtype, 16, 90), noise(dtype, 90, 5, 4).T):
        for few in (counts[:90] % 4, counts[:90] * 0):
            same(fo.repeat_interleave(rows, few, -1), np.repeat(rows, few, -1))
    for count in range(20):
        same(fo.repeat_interleave(x[:700], count), np.repeat(x[:700], count))
    same(fo.repeat_interleave(counts.astype("i4")), np.repeat(np.arange(9000, dtype="i4"), counts))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pads_and_crops_by_every_width(mode):
    x = random("f4", 2, 5)
    for widths in itertools.product(range(-6, 7), repeat=2):
        wraps_twice = mode == "circular" and max(widths) > 5 + sum(min(w, 0) for w in widths)
        try:
            want = None if wraps_twice else torch.nn.functional.pad(to_torch(x), widths, mode)
        except RuntimeError:
            want = None
        if want is None:
            with pytest.raises(ValueError, match="pad"):
                fo.pad(x, widths, mode)
        else:
            same(fo.pad(x, widths, mode), to_numpy(want))


@pytest.mark.parametrize(
    ("dtype", "value"), [("i8", 2**63 - 1), ("f4", -0.0), ("f2", -np.inf), ("c8", 1j), ("?", 0.5)]
)
def test_margins_hold_the_exact_value(dtype, value):
    got = fo.constant_pad_nd(np.zeros(0, dtype), (1, 1), value)
    assert_same_bits(got, np.array([value, value], dtype))


def test_keeps_the_memory_order_that_torch_keeps():
    x = random("f4", 2, 5, 6, 3).transpose(0, 3, 1, 2)
    for got in fo.clone(x), fo.flip(x, [1]), fo.cat([x, x], 1), fo.pad(x, (1, 1)):
        assert got.transpose(0, 2, 3, 1).flags.c_contiguous
    assert fo.clone(x.copy(), memory_format="channels_last").strides == x.strides


@pytest.mark.parametrize(
    ("error", "name", "values"),
    [
        (ValueError, "repeat", (np.ones(3), [2**62])),
        (ValueError, "repeat", (np.ones(3), [1] * 65)),
        (MemoryError, "repeat", (np.ones(3), [2**50])),
        (ValueError, "repeat_interleave", (np.ones(4), np.full(4, 2**62))),
        (ValueError, "repeat_interleave", (np.ones(2), np.array([3, -1]))),
        (ValueError, "repeat_interleave", (np.ones(2), np.array([1, 2**63], "u8"))),
        (ValueError, "repeat_interleave", (np.ones(2), np.array([1, 2, 3]))),
        (TypeError, "repeat_interleave", (np.ones(2), 1.5)),
        (ValueError, "diag", (np.ones(2), 2**63)),
        (ValueError, "pad", (np.ones(2), (2**62, 2**62))),
        (ValueError, "pad", (np.ones(2, "u1"), (1, 1), "constant", -1)),
        (ValueError, "pad", (np.ones(2), (1, 1), "constant", 10**400)),
        (ValueError, "pad", (np.ones((1, 2)), (1, 1), "reflect", 1)),
        (ValueError, "copy", (np.ones(2), np.ones((1, 2)))),
        (IndexError, "select_scatter", (np.ones(2), 1.0, 0, 2)),
        (ValueError, "slice_scatter", (np.ones(2), np.ones(1))),
        (TypeError, "cat", (np.ones((2, 2)),)),
    ],
)
def test_errors_name_the_op(error, name, values):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(fo, name)(*values)
