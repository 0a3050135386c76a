"""A transform along one axis of any array."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastops._core.dtypes import COMPLEX, FLOAT64, DType, complex_dtype, real_dtype
from fastops._core.promotion import FLOATS_AND_COMPLEX, Promote
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.fft import plans
from fastops._kernels.fft.plans import MOST_POINTS, Kind, Layout, Transform
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan import grid
from fastops._runtime import threads

_MOST_SPREAD_BYTES = 512 << 10  # of a signal's samples; its buffer and twiddles should stay in L2
_FEWEST_COLUMNS = 5  # fewer are copied to rows, where signals from all slabs share a vector
_SHORTEST_FACTOR = 16  # fewer signals would leave lanes idle
_LONGEST_KEPT_CHIRP = 1 << 20  # samples; the tables take four times a signal's memory

_product = Pointwise("fft", lambda a, b: a * b, FLOATS_AND_COMPLEX)
_real_product = Pointwise("fft", lambda a, b: (a * b).real, Promote(COMPLEX, result=real_dtype))


class _Route(NamedTuple):
    transform: Transform
    source_dtype: DType
    shape: tuple[int, ...]  # of the result
    dtype: DType
    outer: int
    inner: int
    in_lanes: bool  # whether the signals are short enough for a lane each
    spreads: bool  # whether, if not, they can be spread over the lanes


@functools.lru_cache(maxsize=256)
def _route(shape: tuple[int, ...], is_complex: bool, axis: int, transform: Transform) -> _Route:
    kind, in_lanes = transform.kind, transform.points <= MOST_POINTS
    fits = transform.points * 2 * transform.real.itemsize <= _MOST_SPREAD_BYTES
    if in_lanes and kind is kind.on_complex and not is_complex:
        transform = transform._replace(kind=Kind.FROM_REAL, mirror=1 if kind.is_forward else -1)
    before, after = shape[:axis], shape[axis + 1 :]
    return _Route(
        transform,
        transform.source_dtype,
        (*before, transform.target_length, *after),
        transform.target_dtype,
        math.prod(before),
        math.prod(after),
        in_lanes,
        fits and plans.can_spread(transform),
    )


def along(x: np.ndarray, axis: int, wanted: Transform) -> np.ndarray:
    """The transform of a non-empty array, as a new one."""
    route = _route(x.shape, x.dtype.kind == "c", axis, wanted)
    transform, source_dtype, shape, dtype, outer, inner, in_lanes, spreads = route
    if x.flags.fnc and (outer == 1 or (in_lanes and outer >= _FEWEST_COLUMNS)):
        return along(x.T, x.ndim - 1 - axis, wanted).T
    if inner > 1 and not (in_lanes and inner >= _FEWEST_COLUMNS):
        return along(x.swapaxes(axis, -1), x.ndim - 1, wanted).swapaxes(axis, -1)
    if x.dtype != source_dtype or not x.flags.c_contiguous:
        x = x[(slice(None),) * axis + (slice(transform.source_length),)]
        x = contiguous(x, source_dtype)
    result, given = grid.empty(shape, dtype), x.shape[axis]
    if in_lanes and inner == 1:
        _run(transform, Layout(1, outer, given, True, True), x, result)
    elif in_lanes:
        _run(transform, Layout(outer, inner, given, False, False), x, result)
    elif spreads:
        rows = _resized(x.reshape(outer, given), max(given, transform.source_length))
        _run(transform, Layout(1, outer, rows.shape[1], True, True), rows, result)
    elif factors := _factors(transform.length):
        _in_two_passes(x.reshape(outer, given), result.reshape(outer, -1), transform, *factors)
    elif 2 * transform.length <= MOST_POINTS**2:
        _by_chirp(x.reshape(outer, given), result.reshape(outer, -1), transform)
    else:
        _pocketfft(x.reshape(outer, given), result.reshape(outer, -1), transform)
    return result


def _run(
    transform: Transform, layout: Layout, x: np.ndarray, result: np.ndarray, twist: int = 0
) -> None:
    plans.plan(transform, layout, threads.get_num_threads(), twist).run(x, result)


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
    _run(first, Layout(count, across, first.length, False, False), rows, middle)
    last = grid.empty((count, long, half), complex_) if kind is Kind.FROM_REAL else result
    layout = Layout(count, first.target_length, across, True, False)
    _run(second, layout, middle, last, twist=length if kind.is_forward else -length)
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
        work = along(work, 1, Transform(Kind.FORWARD, padded, real))
        _product.run(work, response, out=work)
        work = along(work, 1, Transform(Kind.BACKWARD, padded, real))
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
    response = along(kernel, 0, Transform(Kind.FORWARD, padded, FLOAT64, 1 / padded))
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
