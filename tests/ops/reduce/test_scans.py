"""cumsum, cumprod, cummax, cummin, logcumsumexp and diff."""

import itertools
import tracemalloc

import numpy as np
import opinfo
import pytest
import torch
from support import (
    WIDE_UNSIGNED,
    assert_close,
    assert_same_bits,
    random,
    special_values,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._kernels.scan.scanning import BLOCK, ENOUGH_LINES, NARROW

SCANS = ["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"]
LONG = 3 * BLOCK + 5
# (shape, dim), with both sides of each of the planner's thresholds.
SHAPES = [
    *(((n,), 0) for n in (1, 31, 32, 33, 2 * BLOCK - 1, 2 * BLOCK, LONG)),
    *(((LONG, n), 0) for n in (3, NARROW - 1, NARROW)),
    *(((300, n), 1) for n in (31, 32, 79, 80, 384)),
    *(((300, n), 0) for n in (ENOUGH_LINES[False] - 1, ENOUGH_LINES[False], 2100)),
    ((1003, 37), 1),
    ((2, 67, 1001), 2),
    ((LONG, 3), 1),
    ((3, LONG), 1),
    ((2, 9000, 20), 1),
    ((500, 3, 5), 1),
    ((1100, 10, 3), 1),
    ((ENOUGH_LINES[True], 70, 8), 1),
    ((20, 100, 3), 1),
    ((20, 9, 8), 1),
    ((4, 5, 6, 7), -2),
]


def torchs(name, x, *arguments, **keywords):
    return to_numpy(getattr(torch, name)(to_torch(x), *to_torch(arguments), **keywords))


def check(name, x, dim):
    """Against torch in double precision, so that only our last rounding may differ."""
    got, want = (
        getattr(fo, name)(x, dim),
        torchs(name, widened(x.astype(x.dtype.newbyteorder("="))), dim),
    )
    if isinstance(want, tuple):
        assert_same_bits(widened(got.values), want[0])
        assert_same_bits(got.indices, want[1])
    else:
        with np.errstate(over="ignore"):
            assert_close(got, want.astype(got.dtype), ulp=1, floor=1.0)


def data_for(name, *shape):
    x = random("f4", *shape)
    if name in ("cummax", "cummin"):
        return x.round()  # many ties
    return np.copysign(1 + x / 1000, x) if name == "cumprod" else x


def layouts(x):
    yield np.asfortranarray(x)
    yield np.flip(np.flip(x).copy())
    yield np.repeat(x, 2, -1)[..., ::2]
    yield np.broadcast_to(x[:1], x.shape)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1)  # and read-only
    yield unaligned.reshape(x.shape)


@opinfo.each_opinfo([*SCANS, "diff"])
def test_agrees_with_torchs_samples(row, info):
    opinfo.check_samples(row, info, floor=64.0 if row.name == "diff" else 1.0)


@opinfo.each_opinfo([*SCANS, "diff"], with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    opinfo.check_errors(row, info)


@pytest.mark.parametrize("name", SCANS)
def test_every_shape(name):
    for shape, dim in SHAPES:
        check(name, data_for(name, *shape), dim)


@pytest.mark.parametrize("name", ["cumsum", "cummax"])
def test_every_layout(name):
    for shape, dim in SHAPES:
        for x in layouts(data_for(name, *shape)):
            check(name, x, dim)
    check(name, data_for(name, 100).astype(">f4"), 0)
    assert fo.cumsum(np.ones((1,) * 63 + (3,), "f4"), 63).ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", SCANS)
def test_special_values_in_every_order(name):
    values = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 2.0, -3.0], "f4")
    triples = np.array(list(itertools.product(values, repeat=3)))
    spaced = np.full((len(triples), 70), -np.inf if name == "logcumsumexp" else 1, "f4")
    spaced[:, [0, 13, 38]] = triples
    check(name, triples, 1)
    check(name, spaced, 1)


@pytest.mark.parametrize("name", ["cummax", "cummin"])
def test_later_equals_and_nans_win_across_splits(name):
    x = np.zeros(4 * BLOCK, "f4")
    check(name, x, 0)
    check(name, np.full_like(x, -np.inf), 0)
    x[[BLOCK + 7, BLOCK + 34, BLOCK + 65]] = np.nan
    check(name, x, 0)


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp"])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((40 * BLOCK,), 0), ((LONG, 3), 0), ((20000, 40), 0), ((150, 1100), 0), ((9000, 5, 3), 1)],
)
def test_same_bits_on_any_number_of_threads(name, shape, dim):
    x = data_for(name, *shape) * (1 + random("f8", *shape, seed=1) / 1e6)
    with thread_count(1):
        want = getattr(fo, name)(x, dim)
    for count in (2, 7, 2, 7, 2, 24):  # the last leaves groups of 48 lines
        with thread_count(count):
            assert getattr(fo, name)(x, dim).tobytes() == want.tobytes()
            in_place = x.copy()
            assert getattr(fo, name)(in_place, dim, out=in_place).tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1 << 20,), (1 << 15, 32)])
def test_long_sums_are_correctly_rounded(dtype, shape):
    bits = {"f2": 10, "f4": 24, "f8": 42}[dtype]
    units = np.random.default_rng(0).integers(0, 1 << bits, shape)
    x = (units * 2.0 ** -(bits + 4)).astype(dtype)
    assert_same_bits(fo.cumsum(x, 0), (units.cumsum(0) * 2.0 ** -(bits + 4)).astype(dtype))


def test_halves_round_once():
    x = np.array([2048, 1, 2.0**-24], "f2")  # through float32, the total would be a tie
    assert fo.cumsum(x, 0).tolist() == [2048, 2048, 2050]


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_a_product_cannot_overflow_on_the_way(dtype):
    assert not fo.cumprod(np.arange(LONG).astype(dtype), 0).any()
    big = 2.0 ** (np.finfo(dtype).maxexp - 1)
    x = np.repeat([big, 1 / big], 50).astype(dtype)
    for lines in (1, 40):
        got = fo.cumprod(x[:, None].repeat(lines, 1), 0)[[0, 50, -2, -1], -1]
        assert got.tolist() == [big, np.inf, big, 1]


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_sum_overflows_just_where_a_running_sum_does(dtype):
    values = [1e308, -1e308, np.inf, np.nan, 0]
    terms = np.array(list(itertools.product(values, repeat=4)))
    for places in [*itertools.combinations(range(7), 4), (3, 15, 16, 40), (30, 33, 62, 69)]:
        x = np.zeros((len(terms), 70), dtype)
        (x.imag if dtype == "c16" else x)[:, places] = terms
        with np.errstate(all="ignore"):
            assert_same_bits(fo.cumsum(x, 1), x.cumsum(1))


@pytest.mark.parametrize("shape", [(12 * BLOCK,), (LONG, 3), (20000, 40)])
def test_huge_terms_are_added_in_order_across_splits(shape):
    """The terms are whole multiples of 2**1000, so their sums are exact."""
    running = np.random.default_rng(0).integers(-(2**23) + 1, 2**23, shape) * 2.0**1000
    dense = np.diff(running, axis=0, prepend=0)
    sparse, n = np.zeros(shape), shape[0]
    sparse[[5, n // 2, n // 2 + 32, n // 2 + 33]] = np.reshape([-1, 1, 1, -1], (4, 1)[: len(shape)])
    overflowing = sparse.copy()
    overflowing[n // 2 - 1] = 1
    for x in (dense, sparse * 2.0**1023, overflowing * 2.0**1023):
        with np.errstate(over="ignore"):
            want = x.cumsum(0)
        for count in (1, 2, 7, 7):
            with thread_count(count):
                assert_same_bits(fo.cumsum(x, 0), want)
                assert_same_bits(fo.cumsum_(x.copy(), 0), want)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_complex_product_meets_an_infinity_in_order(dtype):
    for size, place in [*((40, k) for k in range(1, 34)), (LONG, LONG // 2)]:
        x = np.ones(size, dtype)
        x[0], x[place] = 1 + 2j, np.inf
        want = np.full(place + 1, 1 + 2j, dtype)
        want[place] = complex(np.inf, np.inf)
        assert_same_bits(fo.cumprod(x, 0)[: place + 1], want)


def test_products_of_extreme_pairs_are_those_of_multiplication():
    pairs = np.array(list(itertools.product(special_values("f8"), repeat=2)))
    with np.errstate(all="ignore"):
        assert_same_bits(fo.cumprod(pairs, 1), pairs.cumprod(1))


def test_logcumsumexp_survives_masks_offsets_and_tiny_terms():
    masked = np.array([-np.inf, -np.inf, 700, -np.inf, 700], "f4")
    want = np.array([-np.inf, -np.inf, 700, 700, 700.6931471805599], "f4")
    assert_same_bits(fo.logcumsumexp(masked, 0), want)
    assert_close(fo.logcumsumexp(np.array([0.0, -50]), 0), np.array([0, np.exp(-50)]))
    check("logcumsumexp", np.repeat(np.array([-np.inf, -1e30, 3, 1e30], "f4"), BLOCK), 0)
    check("logcumsumexp", np.linspace(np.zeros(NARROW), 1, 4000, dtype="f4"), 0)


def test_complex_logcumsumexp_takes_torchs_branch():
    x = random("c8", 3, 200) * np.complex64(3)
    x[0, :2] = complex(-np.inf, 1)
    check("logcumsumexp", x, 1)


@pytest.mark.parametrize("dtype", WIDE_UNSIGNED)
def test_wide_unsigned(dtype):
    x = special_values(dtype)[::-1]
    total = dt.UINT64 if dtype == dt.UINT64 else dt.INT64
    assert_same_bits(fo.cumsum(x, 0), x.cumsum(dtype=total))
    assert_same_bits(fo.cummin(x, 0).values, np.minimum.accumulate(x))
    assert_same_bits(fo.diff(x), np.diff(x))


def test_dtype_converts_the_input_first():
    assert fo.cumsum(np.array([1.5, 1.5]), 0, dtype="i4").tolist() == [1, 2]
    assert fo.cumsum(np.array([100, 100]), axis=0, dtype="i1").tolist() == [100, -56]
    assert fo.cumsum(np.array([0, 1, -1]), 0, dtype=bool).tolist() == [False, True, True]


def test_out_and_in_place():
    x = random("f4", 50, 40)
    want = fo.cumsum(x, 0)
    padded = np.zeros((52, 82), "f4")
    out = padded[1:-1, 1:-1:2]
    assert fo.cumsum(x, 0, out=out) is out
    assert_same_bits(out, want)
    assert np.count_nonzero(padded) == out.size
    assert_same_bits(fo.cumsum(x, 0, out=np.empty(x.shape)), fo.cumsum(x, 0, dtype="f8"))
    shifted = np.concatenate([x, x[:1]])
    assert_same_bits(fo.cumsum(shifted[:-1], 0, out=shifted[1:]), want)
    small = np.array([100, 2, 3], "i1")
    assert fo.cumprod_(small, 0) is small
    assert fo.cumsum_(small, 0).tolist() == [100, 44, -124]
    outs = x.copy(), np.empty(x.shape[::-1], "i8").T
    got = fo.cummax(outs[0], 1, out=outs)
    assert got.values is outs[0]
    assert_close(got, fo.cummax(x, 1), ulp=0)


def test_indices_need_an_output_that_holds_them():
    x = np.arange(300.0)
    with pytest.raises(TypeError, match=r"cummax.*int8"):
        fo.cummax(x, 0, out=(x.copy(), np.zeros(300, "i1")))
    assert fo.cummax(x, 0, out=(x.copy(), np.zeros(300, "i2")))[1][-1] == 299


def test_results_keep_the_inputs_type_and_order():
    x = random("f4", 5, 6)
    assert type(fo.cummax(fo.asarray(x), 0).indices) is type(fo.diff(fo.asarray(x))) is fo.Array
    assert fo.cumsum(x, 0).flags.c_contiguous
    assert fo.cumsum(x.T, 0).flags.f_contiguous


@pytest.mark.parametrize("dim", [0, 1])
def test_needs_little_memory(dim):
    x, out = np.broadcast_to(np.float32(1), (1 << 18, 40)), np.empty((1 << 18, 40), "f4")
    fo.cumsum(x, dim, out=out)
    tracemalloc.start()
    fo.cumsum(x, dim, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert out[-1, -1] == x.shape[dim]


@pytest.mark.parametrize("n", [1, 2, 5, 9, 20])
def test_diff_with_ends_has_the_bits_of_repeated_subtraction(n):
    for lengths in itertools.product((0, 1, 11), repeat=3):
        head, x, tail = (random("f4", 2, length, 3, seed=k) for k, length in enumerate(lengths))
        assert_same_bits(fo.diff(x, n, 1, head, tail), np.diff(x, n, 1, head, tail))


def test_diff_promotes_rounds_once_and_may_overwrite_its_input():
    assert fo.diff(np.array([True, False]), prepend=np.array([3])).tolist() == [-2, -1]
    x = random("f2", 40)
    assert_same_bits(fo.diff(x, 6), np.diff(x.astype("f4"), 6).astype("f2"))
    x = random("f4", 100)
    want = np.diff(x, prepend=x[-1:])
    assert_same_bits(fo.diff(x, prepend=x[-1:], out=x), want)


@pytest.mark.parametrize(
    ("name", "dtype", "arguments", "error"),
    [
        ("cumsum", "f4", (1,), IndexError),
        ("cumsum", "f4", (None,), TypeError),
        ("cumprod", "f4", (True,), TypeError),
        ("cumprod", "c8", (0,), TypeError),
        ("cummax", "c8", (0,), TypeError),
        ("logcumsumexp", "i4", (0,), TypeError),
        ("diff", "f4", (-1,), ValueError),
        ("diff", "f4", (1, 1), IndexError),
        ("diff", "f4", (1, 0, np.ones((1, 1))), ValueError),
    ],
)
def test_errors_name_the_op_and_write_nothing(name, dtype, arguments, error):
    out = np.zeros(3, "f4")
    with pytest.raises(error, match=name):
        getattr(fo, name)(np.ones(3, dtype), *arguments, out=out)
    assert not out.any()
