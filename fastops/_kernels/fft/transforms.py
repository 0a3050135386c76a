"""A transform along one axis of any array.

Signals that fit the cache take one launch. Longer ones take several, from a host function.
"""

import functools
import math

import numpy as np

from fastops._core.dtypes import COMPLEX, FLOAT64, complex_dtype, real_dtype
from fastops._core.promotion import FLOATS_AND_COMPLEX, Promote
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.fft import plans
from fastops._kernels.fft.plans import MOST_POINTS, Kind, Layout, Transform
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref, new
from fastops._plan.steps import on_host, step
from fastops._runtime import threads

_MOST_SPREAD_BYTES = 512 << 10  # of a signal's samples; its buffer and twiddles should stay in L2
_FEWEST_COLUMNS = 5  # fewer are copied to rows, where signals from all slabs share a vector
_SHORTEST_FACTOR = 16  # fewer signals would leave lanes idle
_LONGEST_KEPT_CHIRP = 1 << 20  # samples; the tables take four times a signal's memory

_product = Pointwise("fft", lambda a, b: a * b, FLOATS_AND_COMPLEX)
_real_product = Pointwise("fft", lambda a, b: (a * b).real, Promote(COMPLEX, result=real_dtype))


def along(x: Ref, axis: int, transform: Transform) -> Ref:
    """The meta of a transform of a non-empty array. The result is a new one."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    outer, inner, kind = math.prod(before), math.prod(after), transform.kind
    in_lanes = transform.points <= MOST_POINTS  # short enough for each signal to take one lane
    is_fortran = x.flags.f_contiguous and not x.flags.c_contiguous
    if is_fortran and (outer == 1 or (in_lanes and outer >= _FEWEST_COLUMNS)):
        return along(x.T, x.ndim - 1 - axis, transform).T
    if inner > 1 and not (in_lanes and inner >= _FEWEST_COLUMNS):
        return along(x.swapaxes(axis, -1), x.ndim - 1, transform).swapaxes(axis, -1)
    if in_lanes and kind is kind.on_complex and x.dtype.kind != "c":
        transform = transform._replace(kind=Kind.FROM_REAL, mirror=1 if kind.is_forward else -1)
    if x.dtype != transform.source_dtype or not x.flags.c_contiguous:
        x = x[(slice(None),) * axis + (slice(transform.source_length),)]
        x = contiguous(x, transform.source_dtype)
    result = new((*before, transform.target_length, *after), transform.target_dtype)
    return step(_plan, result, x.reshape(outer, x.shape[axis], inner), transform, in_lanes)


def _plan(result: Ref, x: Ref, transform: Transform, in_lanes: bool) -> None:
    outer, given, inner = x.shape
    if inner > 1:
        _apply(transform, Layout(outer, inner, given, False, False), x, result)
    elif in_lanes or (_spreads(transform) and given >= transform.source_length):
        _apply(transform, Layout(1, outer, given, True, True), x, result)
    else:
        on_host(_long_signals, x[..., 0], result.reshape(outer, -1), transform)


def _apply(
    transform: Transform, layout: Layout, x: AnyArray, result: AnyArray, twist: int = 0
) -> None:
    plans.plan(transform, layout, threads.get_num_threads(), twist).apply(x, result)


def _long_signals(rows: np.ndarray, result: np.ndarray, transform: Transform) -> None:
    if _spreads(transform):
        rows = _resized(rows, max(rows.shape[1], transform.source_length))
        _apply(transform, Layout(1, len(rows), rows.shape[1], True, True), rows, result)
    elif factors := _factors(transform.length):
        _in_two_passes(rows, result, transform, *factors)
    elif 2 * transform.length <= MOST_POINTS**2:
        _by_chirp(rows, result, transform)
    else:
        _pocketfft(rows, result, transform)


def _transformed(rows: np.ndarray, transform: Transform) -> np.ndarray:
    """`_long_signals` for a complex transform, into a new array."""
    result = grid.empty(rows.shape, rows.dtype)
    _long_signals(rows, result, transform)
    return result


@functools.lru_cache(maxsize=256)
def _spreads(transform: Transform) -> bool:
    """Whether one signal can be spread over the lanes, and stay in the cache."""
    fits = transform.points * 2 * transform.real.itemsize <= _MOST_SPREAD_BYTES
    return fits and plans.can_spread(transform)


@functools.lru_cache(maxsize=256)
def _factors(length: int) -> tuple[int, int] | None:
    """The two closest factors, the smaller first, if they suit `_in_two_passes`."""
    for short in range(min(math.isqrt(length), MOST_POINTS), _SHORTEST_FACTOR - 1, -1):
        if length % short == 0 and length // short <= MOST_POINTS:
            return short, length // short
    return None


def _in_two_passes(
    rows: np.ndarray, result: np.ndarray, transform: Transform, short: int, long: int
) -> None:
    """Read each long signal as a matrix: transform its columns, twist, and transform its rows.

    A real signal's spectrum is in the matrix only as far as the middle of each row.
    """
    kind, length, real, scale, _ = transform
    rows, count = _resized(rows, transform.source_length), len(rows)
    half, complex_ = short // 2 + 1, complex_dtype(real)
    if kind is Kind.TO_REAL:
        rows = _folded(rows, short, long)
        first, across = Transform(Kind.BACKWARD, long, real), half
        second = Transform(kind, short, real, scale)
    else:
        first, across = Transform(kind, short, real), long
        second = Transform(kind.on_complex, long, real, scale)
    middle = grid.empty((count, first.target_length, across), complex_)
    _apply(first, Layout(count, across, first.length, False, False), rows, middle)
    last = grid.empty((count, long, half), complex_) if kind is Kind.FROM_REAL else result
    layout = Layout(count, first.target_length, across, True, False)
    _apply(second, layout, middle, last, twist=length if kind.is_forward else -length)
    if kind is Kind.FROM_REAL:
        _unfold(last, result, short)


def _resized(rows: np.ndarray, length: int) -> np.ndarray:
    if rows.shape[1] == length:
        return rows
    resized, kept = grid.empty((len(rows), length), rows.dtype), min(rows.shape[1], length)
    resized[:, :kept], resized[:, kept:] = rows[:, :kept], 0
    return resized


def _as_matrices(spectra: np.ndarray, short: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of the whole rows of `short` bins, and of the rest."""
    whole = spectra.shape[1] // short * short
    return spectra[:, :whole].reshape(len(spectra), -1, short), spectra[:, whole:]


def _unfold(folded: np.ndarray, spectra: np.ndarray, short: int) -> None:
    """Bins in the right half of a row are conjugates of those that mirror them, in the left."""
    (body, rest), (_, long, half) = _as_matrices(spectra, short), folded.shape
    whole = body.shape[1]
    body[:, :, :half], rest[...] = folded[:, :whole], folded[:, whole, : rest.shape[1]]
    np.conjugate(folded[:, : -whole - 1 : -1, short - half : 0 : -1], out=body[:, :, half:])
    _make_ends_real(spectra[:, 0], spectra[:, -1], short * long)


def _folded(spectra: np.ndarray, short: int, long: int) -> np.ndarray:
    """The reverse of `_unfold`."""
    (body, rest), half = _as_matrices(spectra, short), short // 2 + 1
    whole, ends = body.shape[1], rest.shape[1]
    folded = grid.empty((len(spectra), long, half), spectra.dtype)
    np.conjugate(body[:, ::-1, :-half:-1], out=folded[:, -whole:, 1:])
    np.conjugate(spectra[:, whole * short : 0 : -short], out=folded[:, -whole:, 0])
    folded[:, :whole], folded[:, whole, :ends] = body[:, :, :half], rest
    _make_ends_real(folded[:, 0, 0], folded[:, whole, ends - 1], short * long)
    return folded


def _make_ends_real(first: np.ndarray, last: np.ndarray, length: int) -> None:
    first.imag = 0
    if length % 2 == 0:
        last.imag = 0


def _by_chirp(rows: np.ndarray, result: np.ndarray, transform: Transform) -> None:
    """Bluestein's method: any transform is a convolution, which those of another length can do."""
    kind, length, real, _, _ = transform
    tables = _chirps if length <= _LONGEST_KEPT_CHIRP else _chirps.__wrapped__
    before, response, after = tables(transform)
    rows, padded, finish = _resized(rows, len(before)), len(response), _product
    if kind is Kind.TO_REAL:
        rows, finish = copied(rows), _real_product
        _make_ends_real(rows[:, 0], rows[:, -1], length)
    count = threads.get_num_threads() * max(_MOST_SPREAD_BYTES // response.nbytes, 1)
    for part in (slice(first, first + count) for first in range(0, len(rows), count)):
        work = grid.empty((len(rows[part]), padded), response.dtype)
        _product.run(rows[part], before, out=work[:, : len(before)])
        work[:, len(before) :] = 0
        work = _transformed(work, Transform(Kind.FORWARD, padded, real))
        _product.run(work, response, out=work)
        work = _transformed(work, Transform(Kind.BACKWARD, padded, real))
        finish.run(work[:, : len(after)], after, out=result[part])
    if kind is Kind.FROM_REAL:
        _make_ends_real(result[:, 0], result[:, -1], length)


@functools.lru_cache(maxsize=4)
def _chirps(transform: Transform) -> list[np.ndarray]:
    """The weights of the input, of its padded transform, and of the result."""
    kind, length, real, scale, _ = transform
    inputs, outputs = transform.source_length, transform.target_length
    padded = plans.convenient_length(inputs + outputs - 1)
    chirp = plans.roots(np.arange(length) ** 2 * (1 if kind.is_forward else -1), 2 * length)
    kernel, before = np.zeros(padded, complex), chirp[:inputs].copy()
    kernel[:outputs], kernel[:-inputs:-1] = chirp[:outputs].conj(), chirp[1:inputs].conj()
    if kind is Kind.TO_REAL:  # each inner bin stands for its mirror image too
        before[1 : (length + 1) // 2] *= 2
    if kernel.nbytes <= _MOST_SPREAD_BYTES:  # too quick to repay kernels in double precision
        response = np.fft.fft(kernel, norm="forward")
    else:
        (response,) = _transformed(
            kernel[None], Transform(Kind.FORWARD, padded, FLOAT64, 1 / padded)
        )
    return [x.astype(complex_dtype(real)) for x in (before, response, chirp[:outputs] * scale)]


def _pocketfft(rows: np.ndarray, result: np.ndarray, transform: Transform) -> None:
    """For the signals that are too long for two passes."""
    kind, length, real, scale, _ = transform
    function, unscaled = getattr(np.fft, kind.value), "backward" if kind.is_forward else "forward"

    def run(row: int) -> None:
        with np.errstate(all="ignore"):
            function(rows[row], length, norm=unscaled, out=result[row])
            if scale != 1:
                parts = result[row].view(real)
                parts *= scale

    threads.run_all([functools.partial(run, row) for row in range(len(rows))])
