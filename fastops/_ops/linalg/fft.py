"""Discrete Fourier transforms."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import power_of_two_up_to
from fastops._kernels.copy.strided import copied
from fastops._kernels.fft.plans import Kind, Transform
from fastops._kernels.fft.transforms import along
from fastops._ops.define import Dims, Ref, operator
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._plan import dims, operands
from fastops._plan.refs import as_ref

_Ints: TypeAlias = tuple[int, ...] | None

_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # of 1 / sqrt(n)


def _transform(name: str, kind: Kind, x: Ref, sizes: _Ints, dim: _Ints, power: int) -> Ref:
    """A size of -1 stands for the axis's own. The result is divided by sqrt(n) ** `power`."""
    shape, dtype, axes = x.shape, dt.canonical(name, x.dtype), _axes(name, x.ndim, sizes, dim)
    if kind is Kind.FROM_REAL and dtype in dt.COMPLEX:
        raise TypeError(f"{name}: expected a real input, got {dtype}")
    if kind in (Kind.FROM_REAL, Kind.TO_REAL) and not axes:
        raise ValueError(f"{name}: needs an axis to transform, got none")
    dtype = dtype if dtype in dt.INEXACT else dt.get_default_dtype()
    real = dt.real_dtype(dt.compute_dtype(dtype))

    steps, result = [], list(shape)
    for axis, length in zip(axes, sizes or (-1,) * len(axes), strict=True):
        own = kind if axis == axes[-1] else kind.on_complex
        if length == -1:
            length = 2 * (shape[axis] - 1) if own is Kind.TO_REAL else shape[axis]
        _check_length(name, length)
        steps.append((axis, Transform(own, length, real, length ** (-power / 2))))
        result[axis] = steps[-1][1].target_length
    if math.prod(filter(None, result)) > operands.MAX_ELEMENTS // 4:
        raise ValueError(f"{name}: shape {tuple(result)} has too many elements")
    dtype = dt.real_dtype(dtype) if kind is Kind.TO_REAL else dt.complex_dtype(real)
    if not x.size:
        return copied(as_ref(np.broadcast_to(np.zeros((), dtype), result)))
    for axis, transform in steps if kind is Kind.TO_REAL else reversed(steps):
        x = along(x, axis, transform)
    return x if steps and x.dtype == dtype else copied(x, dtype)


def real_result(name: str, result: Ref, out: Any) -> Ref:
    if isinstance(out, Ref) and out.dtype.kind == "c":
        operands.check_out(name, out, result.shape, result.dtype)
        raise TypeError(f"{name}: expected a real output, got {out.dtype}")
    return result


def _axes(name: str, ndim: int, sizes: _Ints, dim: _Ints) -> Sequence[int]:
    if dim is None:
        if sizes is not None and len(sizes) > ndim:
            raise ValueError(f"{name}: s={sizes} has too many sizes for a {ndim}-d array")
        return range(0 if sizes is None else ndim - len(sizes), ndim)
    if dim and not ndim:
        raise IndexError(f"{name}: dim {dim[0]} is out of range for a 0-d array")
    dims.many_dims(name, dim, ndim)
    if sizes is not None and len(sizes) != len(dim):
        raise ValueError(f"{name}: s={sizes} and dim={dim} must be of the same length")
    return [each % ndim for each in dim]


def _check_length(name: str, length: int) -> int:
    if length < 1:
        raise ValueError(f"{name}: a signal needs at least one sample, got a length of {length}")
    return length


def _integers(name: str, argument: str, values: Any) -> _Ints:
    if values is None:
        return None
    listed = values if isinstance(values, list | tuple | range) else (values,)
    return tuple([operands.as_int(name, argument, value) for value in listed])


def _power(name: str, kind: Kind, norm: Any) -> int:
    if norm is not None and not (isinstance(norm, str) and norm in _FORWARD_POWERS):
        raise ValueError(f"{name}: norm must be 'backward', 'ortho' or 'forward', got {norm!r}")
    power = _FORWARD_POWERS[norm]
    return power if kind.is_forward else 2 - power


def along_one(name: str, kind: Kind, input: Ref, n: Any, dim: Any, norm: Any) -> Ref:
    sizes = None if n is None else (_check_length(name, operands.as_int(name, "n", n)),)
    axes = (operands.as_int(name, "dim", dim),)
    return _transform(name, kind, input, sizes, axes, _power(name, kind, norm))


def along_many(name: str, kind: Kind, input: Ref, s: Any, dim: Any, norm: Any) -> Ref:
    sizes, axes = _integers(name, "s", s), _integers(name, "dim", dim)
    return _transform(name, kind, input, sizes, axes, _power(name, kind, norm))


def line_samples(d: Data) -> list[Call]:
    """Powers of two, each other small factor, and a prime."""
    power = power_of_two_up_to(d.n)
    lengths = power, power // 2, power // 4, 60, 56, 37
    return [call(d.rows(n)) for n in lengths] + [call(d.x, dim=0), call(d.flat)]


def volume_samples(d: Data) -> list[Call]:
    return [call(d.x), call(d.image(1))]


@operator(name="fft.fft", samples=line_samples)
def fft(input: Ref, n: int | None = None, dim: int = -1, norm: str | None = None) -> Ref:
    """The transform along `dim`, of the input cut or padded with zeros to `n` samples."""
    return along_one("fft.fft", Kind.FORWARD, input, n, dim, norm)


@operator(name="fft.ifft", samples=line_samples)
def ifft(input: Ref, n: int | None = None, dim: int = -1, norm: str | None = None) -> Ref:
    """The inverse of `fft`."""
    return along_one("fft.ifft", Kind.BACKWARD, input, n, dim, norm)


@operator(name="fft.rfft", samples=line_samples)
def rfft(input: Ref, n: int | None = None, dim: int = -1, norm: str | None = None) -> Ref:
    """The first `n // 2 + 1` bins of a real signal's `fft`. The others are their conjugates.

    >>> abs(fo.fft.rfft([1.0, 0.0, -1.0, 0.0]))
    array([0., 2., 0.])
    """
    return along_one("fft.rfft", Kind.FROM_REAL, input, n, dim, norm)


@operator(name="fft.irfft", samples=line_samples)
def irfft(
    input: Ref,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Ref | None = None,
) -> Ref:
    """The inverse of `rfft`. Give `n` for a signal of odd length."""
    result = along_one("fft.irfft", Kind.TO_REAL, input, n, dim, norm)
    return real_result("fft.irfft", result, out)


@operator(name="fft.fftn", samples=volume_samples)
def fftn(input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Ref:
    """`fft` along each of `dim`, with the sizes `s`. By default, along the last `len(s)` or all."""
    return along_many("fft.fftn", Kind.FORWARD, input, s, dim, norm)


@operator(name="fft.ifftn", samples=volume_samples)
def ifftn(input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Ref:
    """The inverse of `fftn`."""
    return along_many("fft.ifftn", Kind.BACKWARD, input, s, dim, norm)


@operator(name="fft.rfftn", samples=volume_samples)
def rfftn(input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Ref:
    """`fftn` of a real signal, with the last of `dim` halved as in `rfft`."""
    return along_many("fft.rfftn", Kind.FROM_REAL, input, s, dim, norm)


@operator(name="fft.irfftn", samples=volume_samples)
def irfftn(
    input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Ref | None = None
) -> Ref:
    """The inverse of `rfftn`."""
    result = along_many("fft.irfftn", Kind.TO_REAL, input, s, dim, norm)
    return real_result("fft.irfftn", result, out)


def _checked_for_aten(
    name: str, input: Ref, allowed: frozenset[DType], dim: Any, normalization: Any
) -> tuple[tuple[int, ...], int]:
    """The axes and the power of ATen's transforms, which promote nothing."""
    dt.one_of(name, input.dtype, allowed)
    if not (axes := _integers(name, "dim", dim)):
        raise ValueError(f"{name}: needs an axis to transform, got dim={dim!r}")
    if (power := operands.as_int(name, "normalization", normalization)) not in (0, 1, 2):
        raise ValueError(f"{name}: normalization must be 0, 1 or 2, got {power}")
    return axes, power


@operator(
    aten="_fft_r2c _fft_r2c.out", samples=lambda d: [call(d.x, x, 0, True) for x in ([1], [0, 1])]
)
def fft_r2c(self: Ref, dim: Dims, normalization: int, onesided: bool) -> Ref:
    """`rfftn` if `onesided`, else `fftn`. `normalization` 0, 1, 2 divides by 1, sqrt(n), n."""
    axes, power = _checked_for_aten("fft_r2c", self, dt.FLOATING, dim, normalization)
    check_flags("fft_r2c", onesided=onesided)
    kind = Kind.FROM_REAL if onesided else Kind.FORWARD
    return _transform("fft_r2c", kind, self, None, axes, power)


@operator(
    aten="_fft_c2r _fft_c2r.out",
    samples=lambda d: [call(d.x, x, 2, 2 * d.n - 2) for x in ([1], [0, 1])],
)
def fft_c2r(
    self: Ref, dim: Dims, normalization: int, last_dim_size: int, *, out: Ref | None = None
) -> Ref:
    """`irfftn` with `last_dim_size` samples along the last of `dim`, scaled as in `fft_r2c`."""
    axes, power = _checked_for_aten("fft_c2r", self, dt.COMPLEX, dim, normalization)
    last = _check_length("fft_c2r", operands.as_int("fft_c2r", "last_dim_size", last_dim_size))
    sizes = (-1,) * (len(axes) - 1) + (last,)
    result = _transform("fft_c2r", Kind.TO_REAL, self, sizes, axes, power)
    return real_result("fft_c2r", result, out)
