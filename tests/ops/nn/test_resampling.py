"""interpolate, grid_sample, im2col and fold."""

import functools
import itertools

import numpy as np
import pytest
import torch.nn.functional as F
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from placement import fenced
from support import (
    BFLOAT16,
    LAYOUTS,
    TORCH_DTYPES,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
)

import fastops as fo

TORCHS = {
    "interpolate": F.interpolate,
    "grid_sample": F.grid_sample,
    "im2col": F.unfold,
    "fold": F.fold,
}
PADDINGS = ("zeros", "border", "reflection")
pytestmark = pytest.mark.filterwarnings("ignore:Default grid_sample")


def torchs(name, *values, **keywords):
    return to_numpy(TORCHS[name](*to_torch(values), **keywords))


def channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def points(dtype, *shape):
    return np.random.default_rng(1).uniform(-1.6, 1.6, shape).astype(dtype)


@each_opinfo(["interpolate", "grid_sample", "im2col"])
def test_op_db_samples(row, info):
    """The tests below have the other dtypes."""
    usual = TORCH_DTYPES if row.name == "im2col" else [np.dtype("f4")]
    for dtype, values, keywords in samples(row, info, usual):
        torch_rounds_places = row.name == "grid_sample" and dtype.itemsize == 2
        want = torchs_answer(row, values, keywords, in_double=torch_rounds_places)
        assert_close(row.ours(*values, **keywords), want, 32, floor=10)
    if info.error_inputs_func:
        check_errors(row, info)


RESIZES = [
    ((2, 3, 17, 33), {"size": (40, 47)}),
    ((1, 3, 150, 333), {"size": (37, 50)}),
    ((1, 2, 140, 200), {"scale_factor": (2.3, 1.7)}),  # bands of rows
    ((1, 2, 300, 400), {"size": (290, 450)}),
    ((1, 2, 140, 600), {"size": (150, 301)}),
    ((37, 17, 7, 7), {"scale_factor": 2}),  # several planes in a block
    ((1, 17, 60, 50), {"size": (41, 77)}),  # both axes at once, in bands
    ((2, 3, 20, 30), {"size": (20, 41)}),
    ((2, 3, 20, 30), {"size": (9, 30)}),
    ((2, 3, 20, 30), {"size": (20, 30)}),
    ((2, 3, 4, 4), {"scale_factor": (1.2, 2.2)}),
    ((2, 3, 9, 9), {"scale_factor": 1.5, "recompute_scale_factor": True}),
    ((1, 1, 1, 1), {"size": (3, 17)}),
    ((1, 1, 2, 900), {"size": (1, 3)}),
    ((0, 3, 4, 4), {"size": 5}),
]
FILTERS = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "bilinear"},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bicubic"},
    *({"mode": mode, "antialias": True} for mode in ("bilinear", "bicubic", "lanczos")),
]


@pytest.mark.parametrize("filter", FILTERS, ids=str)
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_images_resize_as_in_torch_in_both_memory_orders(filter, dtype):
    for shape, size in RESIZES:
        x = pixels(*shape) if dtype == "u1" else random(dtype, *shape)
        got = fo.interpolate(x, **size, **filter)
        # Where torch does not fuse a product and a sum, its positions differ in the last bit.
        assert_close(got, torchs("interpolate", x, **size, **filter), 16, floor=max(shape))
        interleaved = fo.interpolate(channels_last(x), **size, **filter)
        assert_same_bits(interleaved, got)
        assert x.shape[1] == 1 or np.moveaxis(interleaved, 1, -1).flags.c_contiguous


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
def test_packed_bytes_shrink_without_reading_past_an_odd_row(channels):
    x, filter = channels_last(pixels(1, channels, 19, 131)), {"mode": "bicubic", "antialias": True}
    want = torchs("interpolate", x, (19, 23), **filter)
    for image in fenced(x):
        assert_same_bits(fo.interpolate(image, (19, 23), **filter), want)


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("corners", [False, True])
def test_pixels_of_bytes_shrink_in_one_pass(channels, corners):
    filter = {"mode": "bilinear", "align_corners": corners}
    for width, size in itertools.product([2, 3, 4, 41], [(2, 2), (5, 7), (9, 17), (3, 50)]):
        x = channels_last(pixels(2, channels, 60, width) | np.uint8(255 * (width == 4)))
        for image in fenced(x):
            got = fo.interpolate(image, size, **filter)
            assert_same_bits(got, fo.interpolate(np.ascontiguousarray(x), size, **filter))


@pytest.mark.parametrize(
    ("shape", "size", "mode"),
    [
        ((2, 9, 3000), 1001, "nearest"),
        ((1, 2, 20, 30, 40), (45, 50, 61), "trilinear"),
        ((1, 2, 40, 30, 40), (25, 50, 21), "trilinear"),
        ((3, 8, 5, 6, 7), (9, 6, 3), "trilinear"),
        ((3, 8, 5, 6, 7), (5, 16, 9), "nearest-exact"),
        ((1, 8, 50, 60), (21, 77), "bicubic"),
        ((2, 3, 10, 11), (4, 5), "area"),
    ],
)
def test_double_precision_in_every_rank(shape, size, mode):
    x = random("f8", *shape)
    for layout in (np.copy, channels_last):
        want = torchs("interpolate", x, size, mode=mode)
        assert_close(fo.interpolate(layout(x), size, mode=mode), want, 16, floor=max(shape))


@pytest.mark.parametrize(
    ("dtype", "shape", "size"),
    [("f4", (1, 1, 1 << 18), 300_001), ("f8", (1, 1, 30000), 70001), ("f8", (2, 9, 3000), 4501)],
)
def test_long_signals_keep_their_positions(dtype, shape, size):
    """torch does not, even in float64: it rounds to float32 to find the sample below."""
    x, length = random(dtype, *shape), shape[-1]
    places = (np.arange(size) + 0.5) * (length / size) - 0.5
    want = np.apply_along_axis(lambda row: np.interp(places, np.arange(length), row), 2, x)
    assert_close(fo.interpolate(x, size, mode="linear"), want.astype(dtype), floor=10)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_a_single_column_resizes_like_any_other(dtype):
    """torch's antialiased and uint8 kernels go wrong when the result is one pixel wide."""
    x, filter = pixels(1, 16, 6, 1).astype(dtype), {"mode": "bilinear", "antialias": True}
    want = torchs("interpolate", x.repeat(2, -1), (4, 2), **filter)[..., :1]
    assert_close(fo.interpolate(x, (4, 1), **filter), want, 16, floor=255)


def assert_pixels_reach_only_what_weighs_them(op, shape):
    for place in itertools.product(*({0, 1, n // 2, n - 1} for n in shape[2:])):
        x = np.zeros(shape, "f4")
        x[..., *place] = 1
        weights = op(x)
        for special in (np.inf, np.nan):
            x[..., *place] = special
            want = np.where(weights == 0, 0, np.copysign(special, weights))
            np.testing.assert_array_equal(op(x), want)
            np.testing.assert_array_equal(op(channels_last(x)), want)


@pytest.mark.parametrize(
    "filter",
    [*FILTERS, *({"mode": mode, "align_corners": True} for mode in ("linear", "trilinear"))],
    ids=str,
)
def test_a_pixel_reaches_only_the_outputs_that_weigh_it(filter):
    rank = {"linear": 1, "trilinear": 3}.get(filter["mode"], 2)
    for size in (3, 17, 27):
        resize = functools.partial(fo.interpolate, size=size, **filter)
        assert_pixels_reach_only_what_weighs_them(resize, (1, 2, *[9] * rank))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_outputs_that_lie_on_pixels_copy_them(mode):
    x = random("f4", 1, 2, 33, 33)
    assert_same_bits(fo.interpolate(x, 65, mode=mode, align_corners=True)[..., ::2, ::2], x)


SAMPLERS = [
    (rank, mode, padding)
    for rank, mode in itertools.product((2, 3), ("bilinear", "nearest", "bicubic"))
    for padding in PADDINGS
    if (rank, mode) != (3, "bicubic")
]


@pytest.mark.parametrize(
    ("mode", "padding", "aligned", "shape", "places"),
    [
        ("bilinear", "zeros", False, (2, 3, 9, 11), (23, 25)),
        ("bilinear", "zeros", False, (1, 137, 9, 11), (13, 21)),
        ("bilinear", "reflection", True, (1, 5, 1, 11), (1, 17)),
        ("bicubic", "reflection", False, (2, 19, 9, 11), (3, 5)),
        ("nearest", "border", True, (2, 8, 4, 5, 6), (7, 8, 9)),
        ("bilinear", "zeros", False, (2, 3, 4, 4), (0, 5)),
    ],
)
def test_sampling_agrees_with_torch_in_both_memory_orders(mode, padding, aligned, shape, places):
    x, grid = random("f8", *shape), points("f8", shape[0], *places, len(places))
    got = fo.grid_sample(x, grid, mode, padding, aligned)
    assert_close(got, torchs("grid_sample", x, grid, mode, padding, aligned), 64, floor=10)
    assert_same_bits(fo.grid_sample(channels_last(x), grid, mode, padding, aligned), got)


@pytest.mark.parametrize(("rank", "mode", "padding"), SAMPLERS)
def test_wild_coordinates_read_nothing_outside(rank, mode, padding):
    x = random("f4", 1, 5, *(4, 5, 6)[:rank])
    special = [np.nan, np.inf, -np.inf, 0.3, -1, 1]
    huge = [3e38, -3e38, 2.0**31, -(2.0**31), 2.0**63, 1e10]
    grid = np.array(list(itertools.product(special + huge, repeat=rank)), "f4")
    grid = grid.reshape((1,) * rank + (-1, rank))
    # All of these are multiples of a reflection's period.
    stand_in = 0 if padding == "reflection" else 50 * np.sign(grid)
    tame = np.where(np.isin(grid, np.array(huge, "f4")), stand_in, grid)
    if padding != "reflection":
        tame = np.where(np.isinf(grid), stand_in, tame)
    want = torchs("grid_sample", x, tame, mode, padding, False)
    layouts = [x, channels_last(x)] if padding == "zeros" else [x]
    for image in itertools.chain(*map(fenced, layouts)):
        assert_close(fo.grid_sample(image, fenced(grid)[-1], mode, padding), want, 32, floor=10)


@pytest.mark.parametrize(("rank", "mode", "padding"), SAMPLERS)
def test_a_pixel_reaches_only_the_points_that_weigh_it(rank, mode, padding):
    along = [-3e38, -1.5, -1, -0.75, -0.625, -0.25, 0.125, 0.75, 0.875, 1, 40]
    along += [np.inf, -np.inf] * (padding != "reflection")
    grid = np.array(list(itertools.product(along, repeat=rank)), "f4")
    grid = grid.reshape((1,) * rank + (-1, rank))
    assert_pixels_reach_only_what_weighs_them(
        lambda x: fo.grid_sample(x, grid, mode, padding), (1, 5, *[4] * rank)
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("side", [1, 3])
def test_an_infinite_coordinate_is_outside_aligned_corners_too(mode, side):
    x = np.arange(1.0, side * side + 1).reshape(1, 1, side, side)
    grid = np.array([[[[np.inf, -1], [-1, -np.inf], [np.inf, np.inf]]]])
    assert not fo.grid_sample(x, grid, mode, "zeros", True).any()
    assert fo.grid_sample(x, grid, mode, "border", True).ravel().tolist() == [side, 1, side * side]


def test_sampling_an_axis_beyond_int32():
    x = np.broadcast_to(np.float32([3, 5])[:, None], (1, 1, 2, 2**33 + 7))
    grid = np.float32([[[[-1, -1], [0.5, 1], [1, 1], [9, -1]]]])
    for mode in ("nearest", "bilinear"):
        assert fo.grid_sample(x, grid, mode, "border", True).ravel().tolist() == [3, 5, 5, 3]


WINDOWS = [  # shape, kernel_size, dilation, padding, stride
    ((2, 3, 9, 33), 3, 1, 1, 1),
    ((3, 14, 63), (2, 3), (2, 1), (0, 2), 2),
    ((1, 2, 150, 131), 3, 2, 3, (2, 1)),  # bands of rows
    ((40, 30, 7, 7), 3, 1, 1, 1),  # several planes in a block
    ((1, 3, 32, 48), 16, 1, 0, 16),
    ((1, 1, 2, 2), 5, 3, 7, (3, 2)),  # taps that see only padding
    ((1, 1, 3, 3), 2, 1, 10**6, 10**6),
    ((0, 2, 4, 4), 2, 1, 0, 1),
]


@pytest.mark.parametrize("dtype", ["f4", "c16", "?"])
def test_patches_agree_with_torch(dtype):
    for shape, *window in WINDOWS:
        x = random(dtype, *shape)
        want = torchs("im2col", x, *window)
        assert_same_bits(fo.im2col(x, *window), want)
        columns = random(dtype, *want.shape)
        want = torchs("fold", columns, shape[-2:], *window)
        assert_same_bits(fo.fold(columns, shape[-2:], *window), want)


CALLS = [  # each is large enough for threads
    ("interpolate", [(2, 3, 150, 170)], {"size": (260, 201), "mode": "bilinear"}),
    ("interpolate", [(2, 3, 150, 170)], {"size": (160, 301)}),
    ("interpolate", [(2, 3, 350, 370)], {"size": (60, 71), "mode": "bicubic", "antialias": True}),
    ("grid_sample", [(2, 3, 50, 70), (2, 90, 101, 2)], {}),
    ("grid_sample", [(2, 17, 50, 70), (2, 90, 101, 2)], {}),
    ("im2col", [(2, 8, 50, 71)], {"kernel_size": 3, "stride": 2}),
    ("fold", [(2, 72, 48 * 69)], {"output_size": (50, 71), "kernel_size": 3}),
]
each_call = pytest.mark.parametrize(("name", "shapes", "keywords"), CALLS)


def arguments(shapes, dtype="f4"):
    return [random(dtype, *shapes[0]), *(points(dtype, *shape) for shape in shapes[1:])]


@each_call
def test_same_bits_in_any_layout_and_on_any_threads(name, shapes, keywords):
    op, values = getattr(fo, name), arguments(shapes)
    want = op(*values, **keywords)
    for layout in ("reversed", "step 2", "unaligned", "in records", "byte-swapped"):
        assert_same_bits(op(*map(LAYOUTS[layout], values), **keywords), want)
    for copies in zip(*map(fenced, values), strict=True):
        assert_same_bits(op(*copies, **keywords), want)
    for count in (1, 2, 7):
        with thread_count(count):
            assert_same_bits(op(*values, **keywords), want)
    assert type(op(*map(fo.asarray, values), **keywords)) is fo.Array


@each_call
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_half_types_round_once(name, shapes, keywords, dtype):
    op, values = getattr(fo, name), arguments(shapes, dtype)
    want = op(*(x.astype("f4") for x in values), **keywords).astype(dtype)
    assert_same_bits(op(*values, **keywords), want)


@each_call
def test_infer(name, shapes, keywords):
    op = getattr(fo, name)
    got = fo.infer(op, *(fo.Spec(shape, np.dtype("f2")) for shape in shapes), **keywords)
    assert (got.shape, got.dtype) == (op(*arguments(shapes), **keywords).shape, np.float16)


IMAGE, GRID = np.ones((1, 2, 4, 4), "f4"), np.zeros((1, 3, 3, 2), "f4")


@pytest.mark.parametrize(
    ("error", "name", "values"),
    [
        (ValueError, "interpolate", (IMAGE,)),
        (ValueError, "interpolate", (IMAGE, 2, 2.0)),
        (ValueError, "interpolate", (IMAGE, 0)),
        (ValueError, "interpolate", (IMAGE, 2**40)),
        (ValueError, "interpolate", (IMAGE, (2, 2, 2))),
        (ValueError, "interpolate", (IMAGE, None, np.nan)),
        (ValueError, "interpolate", (IMAGE, None, 0.1)),
        (ValueError, "interpolate", (IMAGE, 2, None, "linear")),
        (ValueError, "interpolate", (IMAGE, 2, None, "lanczos")),
        (ValueError, "interpolate", (IMAGE, 2, None, "nearest", False)),
        (ValueError, "interpolate", (IMAGE, 2, None, "nearest", None, True)),
        (ValueError, "interpolate", (IMAGE, 2, None, "nearest", None, None, True)),
        (ValueError, "interpolate", (IMAGE[:, :0], 2)),
        (ValueError, "interpolate", (IMAGE[0, 0], 2)),
        (TypeError, "interpolate", (IMAGE, 2.5)),
        (TypeError, "interpolate", (IMAGE.astype(int), 2)),
        (TypeError, "grid_sample", (IMAGE, GRID.astype("f8"))),
        (ValueError, "grid_sample", (IMAGE, GRID[..., :1])),
        (ValueError, "grid_sample", (IMAGE, GRID[:0])),
        (ValueError, "grid_sample", (IMAGE[..., :0], GRID)),
        (ValueError, "grid_sample", (IMAGE, GRID, "bilinear", "wrap")),
        (ValueError, "grid_sample", (IMAGE[None], np.zeros((1, 1, 1, 1, 3), "f4"), "bicubic")),
        (TypeError, "im2col", (IMAGE.astype(int), 2)),
        (ValueError, "im2col", (IMAGE, 5)),
        (ValueError, "im2col", (IMAGE, 2, 1, -1)),
        (ValueError, "im2col", (IMAGE, 2, 1, 2**40)),
        (ValueError, "im2col", (IMAGE, 2, 1, 0, 0)),
        (ValueError, "fold", (IMAGE[0], 4, 2)),
        (ValueError, "fold", (IMAGE[0, :, :3], 3, 2)),
    ],
)
def test_bad_arguments(error, name, values):
    with pytest.raises(error, match=name):
        getattr(fo, name)(*values)
