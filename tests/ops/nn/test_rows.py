"""Softmax and the norms of rows, in every direction and tiling of the row engine."""

import math
import tracemalloc

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_errors, check_samples, each_opinfo, samples, torchs_answer
from support import assert_close, assert_same_bits, random, thread_count, widened

import fastops as fo
from fastops._core import dtypes as dt
from fastops._kernels.row.tiles import FEW_LINES, FEW_ROWS, LONGEST_FUSED, SHORT_ROW

NAMES = [
    *("softmax", "log_softmax", "softmax_backward_data", "log_softmax_backward_data"),
    *("layer_norm", "native_layer_norm", "rms_norm", "normalize", "renorm", "softmin"),
]


def arguments(name, x, dim):
    """A call on rows along `dim`. Ops of the last dimensions get it moved there, as a view."""
    if "backward" in name:
        output = getattr(fo, name.removesuffix("_backward_data"))(x, dim)
        return [x, output, dim, output.dtype]
    if name in ("layer_norm", "native_layer_norm", "rms_norm"):
        weight, bias = random(x.dtype.newbyteorder("="), 2, x.shape[dim], seed=1) / 4
        affine = [weight] if name == "rms_norm" else [weight, bias]
        return [np.moveaxis(x, dim, -1), (x.shape[dim],), *affine, 1e-5]
    return {"normalize": [x, 2, dim], "renorm": [x, 2, dim - 1, 5.0]}.get(name, [x, dim])


def check(name, *values, ulp=16, floor=1.0):
    want = torchs_answer(ROWS[name], list(values), {}, in_double=False)
    in_double = [dt.FLOAT64 if isinstance(x, np.dtype) else widened(x) for x in values]
    exact = torchs_answer(ROWS[name], in_double, {}, in_double=False)
    if isinstance(want, tuple):
        want = tuple(x.astype(like.dtype) for x, like in zip(exact, want, strict=True))
    else:
        want = exact.astype(want.dtype)
    assert_close(ROWS[name].ours(*values), want, ulp, floor)


@each_opinfo(["softmin"])
def test_softmin_converts_before_it_negates(row, info):
    """torch negates first, which wraps an unsigned input."""
    for _, (x, *rest), keywords in samples(row, info, (dt.UINT8, dt.FLOAT16, dt.FLOAT32)):
        want = torchs_answer(row, [x.astype(keywords.get("dtype", x.dtype)), *rest], keywords)
        assert_close(row.ours(x, *rest, **keywords), want, 16, 1)


@pytest.mark.filterwarnings("ignore:Casting complex values to real")  # torch's
@each_opinfo([*(x for x in NAMES if x != "softmin"), "special.softmax", "special.log_softmax"])
def test_agrees_with_torch_on_its_samples(row, info):
    check_samples(row, info)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


# One for each way through the engine: along or across, fused, in phases, or split.
ROUTES = [((37, 200), 1), ((700, 10), 1), ((100, 70), 0), ((2, LONGEST_FUSED + 9), 1)]
THRESHOLDS = [
    *(((FEW_ROWS + 20, SHORT_ROW + more), 1) for more in (-1, 0, 1)),
    *(((FEW_ROWS + more, 40), dim) for more in (-1, 0) for dim in (0, 1)),
    *(((FEW_LINES + more, 50), 0) for more in (0, 1)),
    *(((1, length), 1) for length in (1, 2, 15, 16, 17, 31, 32, 33, LONGEST_FUSED)),
    *(((3000, length), 1) for length in (1, 2, 3, 4, 5, 17)),
    ((20011, 67), 0),
    ((9001, 600), 0),
    ((100003, 3), 0),
    ((5, 21, 7, 7), 1),
    ((40, 300, 3), 1),
]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("shape", "dim"), ROUTES)
def test_every_op_on_every_route(name, shape, dim):
    floor = math.sqrt(shape[dim]) if name == "log_softmax_backward_data" else 1
    check(name, *arguments(name, random(np.float32, *shape), dim), floor=floor)


@pytest.mark.parametrize("name", ["softmax", "native_layer_norm"])
@pytest.mark.parametrize(("shape", "dim"), THRESHOLDS)
def test_both_sides_of_each_threshold(name, shape, dim):
    values = arguments(name, random(np.float32, *shape), dim)
    check(name, *values, floor=0 if name == "softmax" else 1)


@pytest.mark.parametrize("dtype", [dt.FLOAT16, dt.bfloat16(), dt.FLOAT64])
def test_log_softmax_backward_in_other_dtypes(dtype):
    name = "log_softmax_backward_data"
    check(name, *arguments(name, random(dtype, 3, 70), 1), floor=8)


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1, ::-1],
    "stepped": lambda x: x[::2, 1:, ::3],
    "cropped": lambda x: x[:, :5, :3],
    "permuted": lambda x: x.transpose(1, 2, 0),
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "unaligned": unaligned,
    "many dims": lambda x: x[(...,) + (None,) * 61],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", range(3))
def test_layouts(layout, dim):
    x = LAYOUTS[layout](random(np.float32, 19, 33, 210))
    dense = np.ascontiguousarray(x.reshape(x.shape[:3]))
    for name, *rest in (("softmax", dim), ("renorm", 2, dim, 5.0)):
        want = torchs_answer(ROWS[name], [dense, *rest], {})
        assert_close(getattr(fo, name)(x, *rest).reshape(dense.shape), want, ulp=16)


def test_swapped_bytes_and_read_only_memmaps(tmp_path):
    x = random(np.float32, 20, 100)
    x.tofile(tmp_path / "x")
    for same in (x.astype(">f4"), np.memmap(tmp_path / "x", np.float32, "r", shape=x.shape)):
        assert_same_bits(fo.softmax(same, 1), fo.softmax(x, 1))


def test_rows_of_several_axes():
    x, weight = random(np.float32, 40, 9, 11)[:, 1:, 2:], random(np.float32, 9, 8).T
    check("native_layer_norm", x, (8, 9), weight, weight, 1e-5)
    check("normalize", x, 2, (0, 2))


@pytest.mark.parametrize(("shape", "dim"), [*ROUTES, ((9001, 600), 0), ((3000, 300), 1)])
def test_same_bits_on_any_number_of_threads(shape, dim):
    x = random(np.float32, *shape)
    for name in ("softmax", "layer_norm"):
        results = []
        for count in (1, 2, 7):
            with thread_count(count):
                results.append(getattr(fo, name)(*arguments(name, x, dim)))
        assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize(("shape", "dim"), [*ROUTES, ((2001, 2203), 1)])
def test_out_and_overlap(shape, dim):
    x = random(np.float32, *shape)
    want = fo.log_softmax(x, dim)
    frame = np.full((shape[0] + 2, shape[1] + 2), 7, np.float32)
    inside = frame[1:-1, 1:-1]
    assert fo.log_softmax(x, dim, out=inside) is inside
    assert_close(inside, want)
    inside[...] = 7
    assert (frame == 7).all()
    for target in (lambda y: y, lambda y: y[::-1, ::-1]):
        y = x.copy()
        assert_close(fo.log_softmax(y, dim, out=target(y)), want)


def test_results_that_are_given():
    x = random(np.float32, 3, 70)
    out = np.empty((3, 70), np.float64), np.empty((3, 1), np.float32), np.empty((3, 1), np.float64)
    got = fo.native_layer_norm(x, (70,), None, None, 1e-5, out=out)
    for each, given, want in zip(got, out, fo.native_layer_norm(x, (70,), None, None, 1e-5)):  # noqa: B905
        assert each is given
        np.testing.assert_array_equal(each, want)
    want = fo.renorm(x, 2, 0, 1.0)
    assert fo.renorm_(x, 2, 0, 1.0) is x
    assert_same_bits(x, want)


def test_results_follow_their_inputs():
    x = random(np.float32, 3, 70)
    assert type(fo.softmax(fo.asarray(x), axis=1)) is fo.Array
    assert {type(y) for y in fo.native_layer_norm(fo.asarray(x), [70], None, None, 0)} == {fo.Array}
    assert fo.softmax(x, 0).flags.c_contiguous
    assert fo.softmax(x.T, 0).flags.f_contiguous
    assert_close(fo.softmax([1, 1], 0, fo.float32), np.full(2, 0.5, np.float32))
    check("native_layer_norm", x.astype(np.float16), (70,), x[0], x[1], 1e-5)
    check("native_layer_norm", x[:, :0], (0,), None, None, 1e-5)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(("shape", "dim"), ROUTES)
def test_softmax_survives_masks_and_offsets(name, shape, dim):
    x = random(np.float32, *shape)
    rows = np.moveaxis(x, dim, -1)
    rows[:, : shape[dim] * 3 // 4] = -np.inf
    rows[1] += 3e8
    check(name, x, dim, floor=0 if name == "softmax" else 1)
    for spoiler in (np.nan, np.inf, -np.inf):
        rows[0], rows[0, -1] = -np.inf, spoiler
        got = np.moveaxis(getattr(fo, name)(x, dim), dim, -1)
        assert np.isnan(got[0]).all()
        assert not np.isnan(got[1:]).any()


@pytest.mark.parametrize(("dtype", "depth"), [(np.float32, 120), (np.float64, 800)])
def test_softmax_keeps_its_subnormal_tail(dtype, depth):
    check("softmax", -np.arange(depth, dtype=dtype), 0, ulp=4, floor=0)


def test_hard_cases():
    assert_close(fo.softmax(np.full((2, 5003), 1.5, "f2"), 1), np.full((2, 5003), 1 / 5003, "f2"))
    assert_close(
        fo.log_softmax(np.full((37, 19), 3e8, "f4"), 1), np.full((37, 19), -math.log(19), "f4")
    )
    check("layer_norm", np.resize(np.array([30000, 30001, 30005], "f4"), 69), (69,), ulp=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "dim"), ROUTES)
def test_layer_norm_survives_a_large_mean(dtype, shape, dim):
    x = np.moveaxis(random(dtype, *shape) + 3e4, dim, -1)
    centred = (x - 3e4).astype(np.longdouble, order="C")
    centred -= centred.mean(-1, keepdims=True)
    want = centred / np.sqrt((centred**2).mean(-1, keepdims=True))
    assert_close(fo.layer_norm(x, x.shape[-1:], eps=0), want.astype(dtype), floor=1)


@pytest.mark.parametrize("norm", [fo.layer_norm, fo.rms_norm])
@pytest.mark.parametrize(("shape", "dim"), ROUTES)
def test_float64_norms_survive_squares_that_overflow(norm, shape, dim):
    x = np.moveaxis(random(np.float64, *shape), dim, -1)
    assert_close(norm(x * 2.0**900, x.shape[-1:]), norm(x, x.shape[-1:], eps=0), 16, floor=1)


@pytest.mark.parametrize("first", [0, 1e4, -3e30])
def test_layer_norm_survives_a_leading_outlier(first):
    x = random("f4", 2, LONGEST_FUSED) + 1e3
    x[:, 0] = first
    centred = x - x.mean(1, np.longdouble, keepdims=True)
    want = centred / np.sqrt((centred**2).mean(1, keepdims=True))
    assert_close(fo.layer_norm(x, x.shape[1:], eps=0), want.astype("f4"), floor=1e-3)


@pytest.mark.parametrize("p", [1, 2, 3.5, -2, math.inf, -math.inf])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 2.0**100), (np.float64, 2.0**900)])
def test_norms_neither_overflow_nor_underflow(p, dtype, scale):
    x = random(dtype, 2, 70)
    check("normalize", x, p, 1)
    for scaled in (x * scale, x / scale):
        assert_close(fo.normalize(scaled, p, eps=0), fo.normalize(x, p))


@pytest.mark.parametrize("p", [0, 1, 2, 3.5, -2, math.inf, -math.inf])
def test_norms_of_special_values(p):
    x = np.ones((4, 70), np.float32)
    x[0], x[1, 5], x[2, 5], x[3, 5] = 0, 0, np.inf, np.nan
    want = torch.nn.functional.normalize(torch.from_numpy(x), p).numpy()
    assert_close(fo.normalize(x, p), want, 16)


@pytest.mark.parametrize(
    ("shape", "dim"), [((8000, 1000), 0), ((64, 2**17), 1), ((2**23,), 0), ((2**21, 4), 1)]
)
def test_little_memory_beyond_the_result(shape, dim):
    x = np.ones(shape, np.float32)
    out = fo.softmax(x, dim)
    tracemalloc.start()
    try:
        fo.softmax(x, dim, out=out)
        assert tracemalloc.get_traced_memory()[1] < 16e6
    finally:
        tracemalloc.stop()


X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("error", "name", "values"),
    [
        (IndexError, "softmax", (X, 2)),
        (TypeError, "softmax", (X, [1])),
        (TypeError, "softmax", (X, True)),
        (TypeError, "softmax", (None, 0)),
        (TypeError, "log_softmax", (X.astype(int), 1)),
        (TypeError, "log_softmax", (X, 1, np.int32)),
        (ValueError, "softmax_backward_data", (X, X[:1], 1, np.float32)),
        (TypeError, "softmax_backward_data", (X, X.astype(float), 1, np.float32)),
        (TypeError, "softmax_backward_data", (X, None, 1, np.float32)),
        (ValueError, "layer_norm", (X, (2,))),
        (TypeError, "layer_norm", (X, (3.0,))),
        (TypeError, "layer_norm", (X, (3,), np.ones(3))),
        (TypeError, "layer_norm", (X, (3,), None, None, "small")),
        (TypeError, "rms_norm", (X.astype(int), (3,))),
        (TypeError, "rms_norm", (X, (3,), X[0] * 1j)),
        (ValueError, "normalize", (X, 2, (1, -1))),
        (IndexError, "normalize", (X[0],)),
        (ValueError, "normalize", (X, 2, 1, 1e-12, np.ones(3))),
        (ValueError, "renorm", (X, 0, 0, 1)),
        (ValueError, "renorm", (X, 2, 0, -1)),
    ],
)
def test_errors_name_the_op(error, name, values):
    with pytest.raises(error, match=f"^{name}: "):
        getattr(fo, name)(*values)
