"""Discrete Fourier transforms."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.fft.plans import Kind, Transform
from fastops._kernels.fft.transforms import along
from fastops._ops.define import ArrayLike, Dims, Out, Tensor, operator
from fastops._ops.pointwise.casting import converter
from fastops._ops.settings import check_flags
from fastops._plan import dims, grid, operands
from fastops._plan.describing import describing, placeholder

_Ints: TypeAlias = tuple[int, ...] | None

_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # of 1 / sqrt(n)


class Description(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    steps: tuple[tuple[int, Transform], ...]  # each with its axis


@functools.lru_cache(maxsize=256)
def describe(
    name: str,
    kind: Kind,
    dtype: DType,
    shape: tuple[int, ...],
    sizes: _Ints,
    dim: _Ints,
    power: int,
) -> Description:
    """A size of -1 stands for the axis's own. The result is divided by sqrt(n) ** `power`."""
    dtype, axes = dt.canonical(name, dtype), _axes(name, len(shape), sizes, dim)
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
    if kind is Kind.TO_REAL:
        return Description(tuple(result), dt.real_dtype(dtype), tuple(steps))
    return Description(tuple(result), dt.complex_dtype(real), tuple(reversed(steps)))


dt.on_default_change.append(describe.cache_clear)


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


def _run(
    name: str, kind: Kind, input: Any, sizes: _Ints, axes: _Ints, power: int, out: Out
) -> Tensor:
    x = operands.as_tensor(name, input)
    shape, dtype, steps = describe(name, kind, x.dtype, x.shape, sizes, axes, power)
    if out is not None:
        (target,) = operands.as_outs(name, out, shape, [dtype])
        if kind is Kind.TO_REAL and dt.canonical(name, target.dtype) in dt.COMPLEX:
            raise TypeError(f"{name}: expected a real output, got {target.dtype}")
    if describing():
        x = placeholder(shape, dtype)
    elif x.size:
        for axis, transform in steps:
            x = along(x, axis, transform)
    else:
        x = np.zeros(shape, dtype)
    if out is not None:
        converter(name, dtype).run(x, out=target)
        return out
    if x.dtype != dtype or not steps:
        x = converter(name, dtype).run(x, out=grid.empty(shape, dtype))
    return operands.like_inputs(x, (input,))


def _along_one(name: str, kind: Kind, input: Any, n: Any, dim: Any, norm: Any, out: Out) -> Tensor:
    sizes = None if n is None else (_check_length(name, operands.as_int(name, "n", n)),)
    axes = (operands.as_int(name, "dim", dim),)
    return _run(name, kind, input, sizes, axes, _power(name, kind, norm), out)


def _along_many(name: str, kind: Kind, input: Any, s: Any, dim: Any, norm: Any, out: Out) -> Tensor:
    sizes, axes = _integers(name, "s", s), _integers(name, "dim", dim)
    return _run(name, kind, input, sizes, axes, _power(name, kind, norm), out)


@operator(name="fft.fft")
def fft(
    input: ArrayLike,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The transform along `dim`, of the input cut or padded with zeros to `n` samples."""
    return _along_one("fft.fft", Kind.FORWARD, input, n, dim, norm, out)


@operator(name="fft.ifft")
def ifft(
    input: ArrayLike,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The inverse of `fft`."""
    return _along_one("fft.ifft", Kind.BACKWARD, input, n, dim, norm, out)


@operator(name="fft.rfft")
def rfft(
    input: ArrayLike,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The first `n // 2 + 1` bins of a real signal's `fft`. The others are their conjugates."""
    return _along_one("fft.rfft", Kind.FROM_REAL, input, n, dim, norm, out)


@operator(name="fft.irfft")
def irfft(
    input: ArrayLike,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """The inverse of `rfft`. Give `n` for a signal of odd length."""
    return _along_one("fft.irfft", Kind.TO_REAL, input, n, dim, norm, out)


@operator(name="fft.fftn")
def fftn(
    input: ArrayLike, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Out = None
) -> Tensor:
    """`fft` along each of `dim`, with the sizes `s`. By default, along the last `len(s)` or all."""
    return _along_many("fft.fftn", Kind.FORWARD, input, s, dim, norm, out)


@operator(name="fft.ifftn")
def ifftn(
    input: ArrayLike, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Out = None
) -> Tensor:
    """The inverse of `fftn`."""
    return _along_many("fft.ifftn", Kind.BACKWARD, input, s, dim, norm, out)


@operator(name="fft.rfftn")
def rfftn(
    input: ArrayLike, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Out = None
) -> Tensor:
    """`fftn` of a real signal, with the last of `dim` halved as in `rfft`."""
    return _along_many("fft.rfftn", Kind.FROM_REAL, input, s, dim, norm, out)


@operator(name="fft.irfftn")
def irfftn(
    input: ArrayLike, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Out = None
) -> Tensor:
    """The inverse of `rfftn`."""
    return _along_many("fft.irfftn", Kind.TO_REAL, input, s, dim, norm, out)


def _checked_for_aten(
    name: str, input: Any, allowed: frozenset[DType], dim: Any, normalization: Any
) -> tuple[tuple[int, ...], int]:
    """The axes and the power of ATen's transforms, which promote nothing."""
    dtype = dt.canonical(name, operands.as_tensor(name, input).dtype)
    if dtype not in allowed:
        raise TypeError(f"{name}: not defined for {dtype}")
    if not (axes := _integers(name, "dim", dim)):
        raise ValueError(f"{name}: needs an axis to transform, got dim={dim!r}")
    if (power := operands.as_int(name, "normalization", normalization)) not in (0, 1, 2):
        raise ValueError(f"{name}: normalization must be 0, 1 or 2, got {power}")
    return axes, power


@operator(aten="_fft_r2c.out")
def fft_r2c(
    self: ArrayLike, dim: Dims, normalization: int, onesided: bool, *, out: Out = None
) -> Tensor:
    """`rfftn` if `onesided`, else `fftn`. `normalization` 0, 1, 2 divides by 1, sqrt(n), n."""
    axes, power = _checked_for_aten("fft_r2c", self, dt.FLOATING, dim, normalization)
    check_flags("fft_r2c", onesided=onesided)
    kind = Kind.FROM_REAL if onesided else Kind.FORWARD
    return _run("fft_r2c", kind, self, None, axes, power, out)


@operator(aten="_fft_c2r.out")
def fft_c2r(
    self: ArrayLike, dim: Dims, normalization: int, last_dim_size: int, *, out: Out = None
) -> Tensor:
    """`irfftn` with `last_dim_size` samples along the last of `dim`, scaled as in `fft_r2c`."""
    axes, power = _checked_for_aten("fft_c2r", self, dt.COMPLEX, dim, normalization)
    last = _check_length("fft_c2r", operands.as_int("fft_c2r", "last_dim_size", last_dim_size))
    return _run("fft_c2r", Kind.TO_REAL, self, (-1,) * (len(axes) - 1) + (last,), axes, power, out)
