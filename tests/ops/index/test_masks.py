"""Masks and nonzero elements."""

import numpy as np
import pytest
from opinfo import check_errors, check_samples, each_opinfo
from support import DTYPES, LAYOUTS, assert_same_bits, random, special_values, thread_count

import fastops as fo
from fastops._kernels.search.marks import BLOCK, PIECE, WORD
from fastops._plan.refs import DependsOnData

NAMES = ["masked_fill", "masked_scatter", "masked_select", "nonzero", "nonzero_static"]
SIZES = [0, 1, *(edge + k for edge in (WORD, PIECE, BLOCK) for k in (-1, 0, 1)), 9 * BLOCK + 5]


def mask_of(*shape, density=0.4):
    return np.asarray(np.random.default_rng(1).random(shape) < density)


def check_all(x, mask):
    native = x.astype(x.dtype.newbyteorder("="))
    assert_same_bits(fo.nonzero(mask), np.argwhere(mask))
    assert_same_bits(fo.masked_select(x, mask), native[mask])
    source, want = random(native.dtype, mask.sum() + 3, seed=2), native.copy()
    want[mask] = source[:-3]
    assert_same_bits(fo.masked_scatter(x, mask, source), want)
    assert fo.masked_scatter_(x, mask, source) is x
    np.testing.assert_array_equal(x, want)


@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    check_samples(row, info, ulp=0, in_double=False)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_does(row, info):
    def casts_into_out(values, keywords):
        return "out" in keywords and keywords["out"].dtype != values[0].dtype

    check_errors(row, info, casts_into_out)


@pytest.mark.parametrize("density", [0, 0.002, 0.5, 0.9995, 1])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_every_size_and_density(density, threads):
    with thread_count(threads):
        for size in SIZES:
            check_all(random("f4", size), mask_of(size, density=density))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f8", "c16"])
def test_every_itemsize(dtype):
    for density in (0.5, 1):
        check_all(random(dtype, 3, PIECE + 1), mask_of(3, PIECE + 1, density=density))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout(layout):
    x = random("f4", 7, 49, 107)
    check_all(layout(x), layout(mask_of(*x.shape)))
    assert_same_bits(fo.nonzero(layout(np.floor(x))), np.argwhere(np.floor(x)))


@pytest.mark.parametrize(
    "shape", [(), (0, 3), (1, 70001), (70001, 1), (49, 3, 1, 103), (3, 2, 5, 7, 9), (2,) * 11]
)
def test_coordinates(shape):
    mask = mask_of(*shape, density=0.9)
    assert_same_bits(fo.nonzero(mask), np.argwhere(mask))
    for got in fo.where(mask), fo.nonzero(mask, as_tuple=True):
        np.testing.assert_array_equal(got, np.nonzero(np.atleast_1d(mask)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_only_zeros_are_zero(dtype):
    x = np.tile(special_values(np.float32 if dtype.kind == "c" else dtype), 40)
    if dtype.kind == "c":
        x = np.stack([np.zeros_like(x), x], -1).view(np.complex64)[:, 0].astype(dtype)
    assert_same_bits(fo.nonzero(x), np.argwhere(x.astype(bool)))


def test_any_nonzero_byte_is_true():
    mask = np.arange(256, dtype=np.uint8).view(bool)
    assert fo.masked_select(np.arange(256), mask).tolist() == list(range(1, 256))


def test_nonzero_static_cuts_or_pads():
    mask = mask_of(300, 301)
    rows = np.argwhere(mask)
    for size in 0, 1, 7, BLOCK + 3, len(rows), len(rows) + 9:
        want = np.concatenate([rows, np.full((9, 2), -5)])[:size]
        assert_same_bits(fo.nonzero_static(mask, size=size, fill_value=-5), want)


def test_scatter_from_its_own_target():
    x, mask = np.arange(5000.0), mask_of(5000)
    want = fo.masked_scatter(x, mask, x)
    assert_same_bits(fo.masked_scatter_(x, mask, x), want)
    flags = mask.copy()
    assert not fo.masked_scatter_(flags, flags, np.zeros(5000, bool)).any()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: fo.masked_scatter_(x, x == 0, np.ones(3, x.dtype)), ValueError),
        (lambda x: fo.masked_scatter_(x, x == 0, np.ones(4)), TypeError),
        (lambda x: fo.masked_scatter_(x, np.ones((2, 4), bool), np.ones(8, x.dtype)), ValueError),
        (lambda x: fo.masked_fill_(x, x == 0, 300), ValueError),
        (lambda x: fo.masked_fill_(x, x == 0, np.nan), ValueError),
        (lambda x: fo.masked_fill_(x, x == 0, 1j), ValueError),
        (lambda x: fo.masked_fill_(x, x + 1, 1), TypeError),
        (lambda x: fo.masked_select(x, np.ones(3, bool)), ValueError),
        (lambda x: fo.nonzero(x + 1, out=x[:, None]), TypeError),
        (lambda x: fo.nonzero_static(x, size=-1), ValueError),
        (lambda x: fo.nonzero_static(x, size=2**62), ValueError),
    ],
)
def test_bad_calls_write_nothing(call, error):
    x = np.zeros(4, np.int8)
    with pytest.raises(error, match=r"^(masked_|nonzero)"):
        call(x)
    assert not x.any()


def test_descriptions():
    x, mask = fo.Spec((2**20, 2**20), "f4"), fo.Spec(2**20, bool)
    assert fo.infer(fo.masked_fill, x, mask, 1) == fo.infer(fo.masked_scatter, x, mask, x) == x
    assert fo.infer(fo.nonzero_static, x, size=2**40).shape == (2**40, 2)
    for call in (fo.nonzero, x), (fo.where, x), (fo.masked_select, x, mask):
        with pytest.raises(DependsOnData):
            fo.infer(*call)
