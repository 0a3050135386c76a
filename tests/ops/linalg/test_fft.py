"""Fourier transforms: torch for meaning, and NumPy in double precision for values."""

import numpy as np
import pytest
from catalogue import ROWS, family
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import (
    BFLOAT16,
    LAYOUTS,
    TORCH_DTYPES,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_torch,
    widened,
)

import fastops as fo
from fastops._kernels.fft import transforms

KINDS = ["fft", "ifft", "rfft", "irfft"]
USUAL = [np.dtype(x) for x in ("i8", "f4", "c8")]
each_kind = pytest.mark.parametrize("kind", KINDS)


def signal(kind, real, *shape):
    return random(real if kind == "rfft" else np.result_type(real, 1j), *shape)


def assert_accurate(got, want):
    """An FFT's error is relative to the size of its whole result."""
    size = float(np.abs(want).max(initial=0))
    assert_close(got, want.astype(got.dtype), ulp=4, floor=size)


def check(kind, x, n=None, axis=-1, norm=None):
    got = getattr(fo.fft, kind)(x, n, axis, norm)
    assert got.real.dtype == x.real.dtype
    assert_accurate(got, getattr(np.fft, kind)(widened(x), n, axis, norm))


@pytest.mark.filterwarnings("ignore::UserWarning")  # torch's, of a missing window and the like
@each_opinfo(family("fft"))
def test_agrees_with_torch(row, info):
    is_basic = row.name.removeprefix("fft.").removesuffix("n") in KINDS
    for _, values, keywords in samples(row, info, TORCH_DTYPES if is_basic else USUAL):
        got, want = row.ours(*values, **keywords), torchs_answer(row, values, keywords)
        assert got.dtype == want.dtype
        assert_accurate(got, want)


@each_opinfo(family("fft"), with_errors=True)
def test_refuses_what_torch_does(row, info):
    check_errors(row, info)


@each_kind
@pytest.mark.parametrize("real", ["f4", "f8"])
def test_lengths(kind, real):
    for n in [*range(1, 37), 64, 77, 97, 121, 128, 169, 194, 1000, 1024, 4093, 4096, 8192]:
        check(kind, signal(kind, real, 3, n), n)


@pytest.mark.parametrize("kind", ["fft", "ifft"])
def test_a_real_signals_spectrum_is_symmetric(kind):
    for n in [*range(1, 20), 34, 58, 64, 97]:
        x = random("f4", 3, n)
        check(kind, x)
        spectrum = getattr(fo.fft, kind)(x)
        assert (spectrum == spectrum[:, -np.arange(n)].conj()).all()


@each_kind
@pytest.mark.parametrize(
    "n", [16384, 22050, 32768, 2**17, 128 * 129, 130 * 135, 135 * 136, 101 * 103, 8209, 2 * 8209]
)
def test_long_signals(kind, n):
    check(kind, signal(kind, "f8", 2, n), n, norm="ortho")
    check(kind, signal(kind, "f4", n // 3, 2), n, 0)


@each_kind
def test_signals_too_long_for_two_passes(kind, monkeypatch):
    monkeypatch.setattr(transforms, "MOST_POINTS", 100)
    check(kind, signal(kind, "f4", 2, 8209), 8209, norm="ortho")


@each_kind
def test_batches_around_a_vector_and_padding(kind):
    for count in (2, 4, 5, 8, 9, 15, 16, 17, 33):
        for n in (5, 24, 40):
            check(kind, signal(kind, "f4", count, 19), n)
            check(kind, signal(kind, "f4", 2, 19, count), n, 1, "forward")


@each_kind
@pytest.mark.parametrize("n", [64, 45, 29])
def test_a_signal_does_not_depend_on_its_place_or_neighbours(kind, n):
    op, x = getattr(fo.fft, kind), signal(kind, "f4", 21, n)
    x[3, 1], x[5, 2] = np.nan, np.inf
    want = op(x, n)
    assert np.isnan(want[3]).any()
    assert_same_bits(op(x[4], n), want[4])
    assert_same_bits(op(x.T.copy(), n, 0).T, want)
    for layout in LAYOUTS.values():
        assert_same_bits(op(layout(x), n), want)
    assert_same_bits(op(x.T, n, 0).T, want)
    assert_same_bits(op(np.broadcast_to(x[4], x.shape), n)[20], want[4])


@each_kind
@pytest.mark.parametrize("n", [128, 144, 176, 1200, 162, 250, 308, 490])
def test_a_few_signals_spread_over_the_lanes_with_the_same_bits(kind, n):
    op = getattr(fo.fft, kind)
    for x in (signal(kind, "f4", 5, n + 3), random("f4", 5, n)):
        assert_same_bits(op(x[:2], n, norm="ortho"), op(x, n, norm="ortho")[:2])


@pytest.mark.parametrize("shape", [(300, 512), (2, 65536), (2, 2**18), (5, 8209)])
def test_same_bits_on_any_number_of_threads(shape):
    x, results = random("f4", *shape), []
    for count in (1, 2, 7):
        with thread_count(count):
            results.append(fo.fft.rfft(x))
        assert_same_bits(results[-1], results[0])


@pytest.mark.parametrize("dim", [[0], [2, 0], [0, 1, 2]])
@pytest.mark.parametrize("normalization", [0, 1, 2])
def test_atens_transforms(dim, normalization):
    x = random("f8", 6, 5, 7)
    half = fo.fft_r2c(x, dim, normalization, True)
    calls = [("fft_r2c", x, True), ("fft_r2c", x, False), ("fft_c2r", half, x.shape[dim[-1]])]
    for name, input, last in calls:
        want = ROWS[name].torchs(to_torch(input), dim, normalization, last)
        assert_accurate(ROWS[name].ours(input, dim, normalization, last), want.numpy())


@pytest.mark.parametrize("n", [4, 9, 58, 32768, 2**17, 135 * 136, 2 * 8209])
def test_irfft_ignores_the_imaginary_parts_of_real_bins(n):
    spectrum = fo.fft.rfft(random("f8", n))
    ends = [0] if n % 2 else [0, -1]
    assert not spectrum.imag[ends].any()
    want = fo.fft.irfft(spectrum, n)
    spectrum.imag[ends] = 1e30
    assert_same_bits(fo.fft.irfft(spectrum, n), want)


def test_known_answers():
    assert fo.fft.irfft(np.array([8 + 5j, 0, 4 - 3j])).tolist() == [3, 1, 3, 1]
    assert fo.fft.fft(np.ones(0), 2).tolist() == [0, 0]
    assert fo.fft.rfft(np.ones((0, 8))).shape == (0, 5)
    assert_same_bits(fo.fft.fftn(np.float32(2)), np.array(2, "c8"))
    x = random("c8", 3)
    assert not np.shares_memory(fo.fft.fftn(x, dim=()), x)
    assert fo.fft.irfftn(np.ones((2, 3)), (2, -1)).shape == (2, 4)


@pytest.mark.parametrize("half", [np.float16, BFLOAT16])
def test_halves_compute_in_float32(half):
    x = random(half, 3, 16)
    assert_same_bits(fo.fft.rfft(x), fo.fft.rfft(x.astype("f4")))
    assert_same_bits(fo.fft.irfft(x), fo.fft.irfft(x.astype("f4")).astype(half))


def test_out_and_arrays():
    x = random("c8", 20, 16)
    want, wide = fo.fft.fft(x), np.empty((16, 20), "c16").T
    assert type(fo.fft.fft(fo.asarray(x))) is fo.Array
    assert fo.fft.fft(x, out=wide) is wide
    assert_same_bits(wide, want.astype("c16"))
    assert_same_bits(fo.fft.fft(x, axis=1, out=x), want)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda x: fo.fft.rfft(x + 1j)),
        (TypeError, lambda x: fo.fft.fft(x, 2.0)),
        (TypeError, lambda x: fo.fft.fft(x, out=x)),
        (TypeError, lambda x: fo.fft.irfft(x, 4, out=x + 1j)),
        (TypeError, lambda x: fo.fft_c2r(x, [0], 0, 4)),
        (ValueError, lambda x: fo.fft_r2c(x, [0], 3, True)),
        (ValueError, lambda x: fo.fft.fft(x, -1)),
        (ValueError, lambda x: fo.fft.fft(x, 2**70)),
        (ValueError, lambda x: fo.fft.fft(x, norm="unit")),
        (ValueError, lambda x: fo.fft.irfft(x[:, :1])),
        (ValueError, lambda x: fo.fft.fftn(x, (1, 2, 3))),
        (ValueError, lambda x: fo.fft.fftn(x, (1,), (0, 1))),
        (ValueError, lambda x: fo.fft.fftn(x, dim=(0, -2))),
        (ValueError, lambda x: fo.fft.rfftn(x, dim=())),
        (IndexError, lambda x: fo.fft.fft(x, dim=2)),
        (IndexError, lambda x: fo.fft.fft(x[0, 0])),
    ],
)
def test_errors_name_the_op(error, call):
    with pytest.raises(error, match=r"^fft"):
        call(np.ones((3, 4)))
