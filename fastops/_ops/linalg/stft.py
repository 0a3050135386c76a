"""The short-time Fourier transform and its inverse."""

from typing import Any, Literal

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.promotion import FLOATS_AND_COMPLEX
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.fft.plans import Kind, Transform
from fastops._kernels.fft.transforms import along
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.signal.overlap_add import LEAST_ENVELOPE, overlap_add
from fastops._ops.define import Ref, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.padding import pad
from fastops._plan.operands import as_int
from fastops._plan.refs import as_ref, new
from fastops._plan.steps import Host, step

_PAD_MODES = "reflect", "constant", "replicate", "circular"
_windowed = Pointwise("stft", lambda x, weight: x * weight, FLOATS_AND_COMPLEX)


def _sizes(name: str, n_fft: Any, hop_length: Any, win_length: Any) -> tuple[int, int, int]:
    size = as_int(name, "n_fft", n_fft)
    hop = size // 4 if hop_length is None else as_int(name, "hop_length", hop_length)
    width = size if win_length is None else as_int(name, "win_length", win_length)
    if size < 1 or hop < 1:
        raise ValueError(f"{name}: n_fft and hop_length must be positive, got {size} and {hop}")
    if not 0 < width <= size:
        raise ValueError(f"{name}: win_length must be from 1 to n_fft={size}, got {width}")
    return size, hop, width


def _check_given_flags(name: str, **flags: Any) -> None:
    check_flags(name, **{label: x for label, x in flags.items() if x is not None})


def _working_dtype(name: str, dtype: DType, window: Ref | None) -> DType:
    if window is not None:
        dtype = dt.promote(name, dtype, dt.canonical(name, window.dtype))
    return dt.compute_dtype(dtype)


def _centred(name: str, window: Ref | None, width: int, size: int, real: DType) -> Ref:
    """The window, or else ones, in the middle of a frame of zeros, and in this precision."""
    if window is None:
        window = as_ref(np.broadcast_to(np.ones((), real), width))
    if window.shape != (width,):
        raise ValueError(f"{name}: expected a window of shape ({width},), got {window.shape}")
    window = contiguous(window, dt.complex_dtype(real) if window.dtype.kind == "c" else real)
    return window if width == size else pad(window, _margins(size - width))


def _margins(total: int) -> tuple[int, int]:
    return total // 2, total - total // 2


def _padded(signals: Ref, margin: int, mode: Any) -> Ref:
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise ValueError(f"stft: pad_mode must be one of {_PAD_MODES}, got {mode!r}")
    try:
        return pad(signals, (margin, margin), mode)
    except ValueError as error:
        raise ValueError(f"stft: cannot centre the frames: {error}") from None


def _hamming(d: Data, size: int) -> np.ndarray:
    return np.hamming(size).astype(dt.real_dtype(d.dtype))


def _frame_sizes(d: Data) -> list[int]:
    """The usual ones for music and for speech, or less for small data."""
    return [min(size, d.n) for size in (512, 400)]


def _signal_samples(d: Data) -> list[Call]:
    pairs = zip((d.rows(d.size // 4), d.flat), _frame_sizes(d), strict=True)
    return [call(x, size, window=_hamming(d, size), return_complex=True) for x, size in pairs]


@operator(samples=_signal_samples, aten="stft.center")
def stft(
    input: Ref,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Ref | None = None,
    center: bool = True,
    pad_mode: Literal["constant", "reflect", "replicate", "circular"] = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Ref:
    """The spectra of windowed frames of a signal or a batch, as (..., frequency, frame).

    Frames start `hop_length` apart, by default `n_fft // 4`. Real signals need `return_complex`.
    """
    if (dtype := dt.canonical("stft", input.dtype)) not in dt.INEXACT:
        raise TypeError(f"stft: not defined for {dtype}")
    if input.ndim not in (1, 2):
        raise ValueError(f"stft: expected a signal or a batch of them, got shape {input.shape}")
    size, hop, width = _sizes("stft", n_fft, hop_length, win_length)
    check_flags("stft", center=center, normalized=normalized)
    _check_given_flags(
        "stft", onesided=onesided, return_complex=return_complex, align_to_window=align_to_window
    )
    dtype = _working_dtype("stft", dtype, window)
    real, is_complex = dt.real_dtype(dtype), dtype in dt.COMPLEX
    if return_complex is None and not is_complex:
        raise ValueError("stft: return_complex must be given for a real input")
    if onesided and is_complex:
        raise ValueError("stft: a complex input or window has no onesided spectrum")
    if center and align_to_window is not None:
        raise ValueError("stft: align_to_window needs center=False")

    signals = input if input.ndim == 2 else input[None]
    if center:
        signals = _padded(signals, size // 2, pad_mode)
    if signals.shape[1] < size:
        raise ValueError(f"stft: n_fft={size} is more than the {signals.shape[1]} samples")
    if align_to_window:
        signals = pad(signals, _margins(size - width))
    (batch, length), (row, sample) = signals.shape, signals.strides
    shape = batch, 1 + (length - size) // hop, size
    frames = signals.restrided(shape, (row, min(hop, length) * sample, sample))
    if window is not None or width < size:
        weights = _centred("stft", window, width, size, real)
        frames = _windowed.run(frames, weights, out=new(shape, dtype))

    is_whole = is_complex or not (onesided is None or onesided)
    kind = Kind.FORWARD if is_whole else Kind.FROM_REAL
    transform = Transform(kind, size, real, size**-0.5 if normalized else 1.0)
    if batch:
        spectra = along(contiguous(frames, dtype), 2, transform)
    else:
        spectra = new((*shape[:2], transform.target_length), transform.target_dtype)
    spectra = spectra.mT if input.ndim == 2 else spectra[0].T
    return spectra if return_complex is None or return_complex else spectra[..., None].view(real)


def _refuse_window() -> None:
    raise ValueError(
        f"istft: the squares of the overlapping windows add up to under {LEAST_ENVELOPE} "
        "at some sample, which then cannot be recovered"
    )


def _spectrum_samples(d: Data) -> list[Call]:
    """In the layout that `stft` gives, and in C order."""
    spectra = Data(dt.complex_dtype(d.dtype), d.size)
    first, second = _frame_sizes(d)
    pairs = (
        (spectra.rows(first // 2 + 1).T, first),
        (spectra.rows(second // 2 + 1).T.copy(), second),
    )
    return [call(x, size, window=_hamming(d, size)) for x, size in pairs]


@operator(samples=_spectrum_samples, aten="istft")
def istft(
    input: Ref,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Ref | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Ref:
    """The inverse of `stft` with the same settings, cut or padded with zeros to `length` samples.

    The windows must cover every sample with some weight.
    """
    if (dtype := dt.canonical("istft", input.dtype)) not in dt.COMPLEX:
        raise TypeError(f"istft: expected a complex input, got {dtype}")
    if input.ndim not in (2, 3) or not input.size:
        raise ValueError(f"istft: expected 2 or 3 dims that are not empty, got shape {input.shape}")
    size, hop, width = _sizes("istft", n_fft, hop_length, win_length)
    check_flags("istft", center=center, normalized=normalized, return_complex=return_complex)
    _check_given_flags("istft", onesided=onesided)
    bins, count = input.shape[-2:]
    onesided = bins != size if onesided is None else onesided
    if bins != (expected := size // 2 + 1 if onesided else size):
        raise ValueError(f"istft: expected {expected} frequencies for n_fft={size}, got {bins}")
    if hop > width:
        raise ValueError(f"istft: hop_length={hop} is more than win_length={width}")
    if return_complex and onesided:
        raise ValueError("istft: a onesided spectrum has no complex signal")
    if window is not None and window.dtype.kind == "c" and not return_complex:
        raise ValueError("istft: a complex window needs return_complex=True")
    skipped = size // 2 if center else 0
    whole = size + hop * (count - 1) - 2 * skipped
    if (length := whole if length is None else as_int("istft", "length", length)) < 1:
        raise ValueError(f"istft: the signal must have samples, got a length of {length}")

    real = dt.real_dtype(_working_dtype("istft", dtype, window))
    weights = _centred("istft", window, width, size, real)
    kind = Kind.BACKWARD if return_complex else Kind.TO_REAL
    transform = Transform(kind, size, real, size ** (-0.5 if normalized else -1))
    spectra = input.mT if input.ndim == 3 else input.T[None]
    spectra = spectra if spectra.flags.c_contiguous else copied(spectra, transform.source_dtype)
    frames = along(spectra, 2, transform)
    result = new((*input.shape[:-2], length), frames.dtype)
    return step(overlap_add, result, frames, weights, hop, skipped, Host(_refuse_window))
