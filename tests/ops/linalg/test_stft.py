"""The short-time transforms and the frequencies. `test_fft.py` has op_db's samples."""

import numpy as np
import pytest
from catalogue import ROWS
from opinfo import torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count

import fastops as fo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # torch's
WINDOW = np.hamming(48).astype("f4")
SIGNALS = random("f4", 3, 5000)


def check(name, *values, **keywords):
    got, want = ROWS[name].ours(*values, **keywords), torchs_answer(ROWS[name], values, keywords)
    assert_close(got, want, ulp=8, floor=float(np.abs(want).max(initial=0)))
    return got


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hop_length": 1},
        {"hop_length": 37, "normalized": True},
        {"center": False, "onesided": False},
        {"n_fft": 63, "win_length": 48},
    ],
)
def test_there_and_back(settings):
    settings = {"n_fft": 48, "window": WINDOW} | settings
    spectra = check("stft", SIGNALS, return_complex=True, **settings)
    for length in (None, 2049, 4900):
        signals = check("istft", spectra, length=length, **settings)
    assert_close(signals, SIGNALS[:, :4900], ulp=64, floor=float(np.abs(SIGNALS).max()))


def test_other_settings():
    for mode in ("constant", "replicate", "circular"):
        check("stft", SIGNALS[0], 48, 100, pad_mode=mode, return_complex=False)
    check("stft", SIGNALS, 64, 7, 48, WINDOW, False, return_complex=True, align_to_window=True)
    spectra = check("stft", SIGNALS, 48, window=WINDOW * (1 + 0.5j))
    check("istft", spectra, 48, window=WINDOW * (1 + 0.5j), return_complex=True, length=9000)
    check("istft", spectra, 48, window=WINDOW.astype("f8"))
    assert fo.stft(SIGNALS[:0], 48, return_complex=True).shape == (0, 25, 417)


def test_layouts_and_threads_change_nothing():
    def both(layout):
        settings = {"n_fft": 48, "window": layout(WINDOW), "center": False}
        spectra = fo.stft(layout(SIGNALS), return_complex=True, **settings)
        return fo.istft(layout(spectra), **settings)

    with thread_count(1):
        want = both(np.asarray)
    for name in ("fortran", "reversed", "unaligned", "byte-swapped"):
        assert_same_bits(both(LAYOUTS[name]), want)


def test_windows_that_leave_a_gap_are_refused_and_write_nothing():
    out = np.ones(48 * 5, "f4")
    with pytest.raises(ValueError, match=r"istft: .* overlapping windows"):
        fo.istft(random("c8", 25, 5), 48, 48, 48, np.hanning(48).astype("f4"), False, out=out)
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("name", "input", "settings"),
    [
        ("stft", SIGNALS, {}),
        ("stft", SIGNALS.astype("i4"), {"return_complex": True}),
        ("stft", SIGNALS[None], {"return_complex": True}),
        ("stft", SIGNALS[:, :20], {"return_complex": True}),
        ("stft", SIGNALS[:, :40], {"return_complex": True, "center": False}),
        ("stft", SIGNALS, {"return_complex": True, "window": WINDOW[1:]}),
        ("stft", SIGNALS, {"return_complex": True, "hop_length": 0}),
        ("stft", SIGNALS * 1j, {"onesided": True}),
        ("istft", SIGNALS[:, :25].T, {}),
        ("istft", random("c8", 24, 5), {}),
        ("istft", random("c8", 25, 1), {}),
        ("istft", random("c8", 25, 5), {"hop_length": 49}),
        ("istft", random("c8", 25, 5), {"return_complex": True}),
    ],
)
def test_bad_calls(name, input, settings):
    with pytest.raises((TypeError, ValueError), match=f"^{name}: "):
        ROWS[name].ours(input, 48, **settings)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name):
    ours, numpys = getattr(fo.fft, name), getattr(np.fft, name)
    for n in (1, 2, 7, 8, 100_001):
        assert_close(ours(n, 0.3, dtype="f8"), numpys(n, 0.3), ulp=1)
        assert_close(ours(n), numpys(n).astype("f4"), ulp=1)
    assert len(ours(0)) == (name == "rfftfreq")
    with pytest.raises(ValueError, match=name):
        ours(-1)
    with pytest.raises(TypeError, match=name):
        ours(3, dtype="i8")
