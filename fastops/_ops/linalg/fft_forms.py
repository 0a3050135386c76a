"""Other forms of the transforms: in two dims, of Hermitian signals, and their frequencies."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS_AND_COMPLEX
from fastops._dispatch.call import deliver
from fastops._kernels.copy.ramp import write_floats
from fastops._kernels.copy.strided import copied
from fastops._kernels.fft.plans import Kind
from fastops._kernels.map.pointwise import Pointwise
from fastops._ops.define import Dims, Out, Ref, Tensor, operator
from fastops._ops.linalg.fft import along_many, along_one, line_samples, real_result, volume_samples
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import as_double
from fastops._ops.shape.factories import check_options, chosen_dtype
from fastops._ops.shape.ranges import new_vector
from fastops._ops.shape.rearranging import roll
from fastops._plan import dims, operands

_OPPOSITE_NORMS = {None: "forward", "backward": "forward", "forward": "backward"}
_conjugate = Pointwise("fft", lambda z: z.conjugate(), FLOATS_AND_COMPLEX)


def _opposite(norm: Any) -> Any:
    return _OPPOSITE_NORMS.get(norm, norm) if isinstance(norm, str | None) else norm


def _from_hermitian(
    name: str, along: Callable[..., Ref], x: Ref, sizes: Any, dim: Any, norm: Any, out: Any
) -> Ref:
    """A forward transform with a real result is the backward one of the conjugate."""
    x = _conjugate.run(x) if dt.canonical(name, x.dtype) in dt.COMPLEX else x
    return real_result(name, along(name, Kind.TO_REAL, x, sizes, dim, _opposite(norm)), out)


def _to_hermitian(
    name: str, along: Callable[..., Ref], x: Ref, sizes: Any, dim: Any, norm: Any
) -> Ref:
    spectrum = along(name, Kind.FROM_REAL, x, sizes, dim, _opposite(norm))
    return _conjugate.run(spectrum, out=spectrum)


@operator(name="fft.fft2", samples=volume_samples, aten="fft_fft2 fft_fft2.out")
def fft2(input: Ref, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Ref:
    """`fftn`, by default along the last two dims."""
    return along_many("fft.fft2", Kind.FORWARD, input, s, dim, norm)


@operator(name="fft.ifft2", samples=volume_samples, aten="fft_ifft2 fft_ifft2.out")
def ifft2(input: Ref, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Ref:
    """`ifftn`, by default along the last two dims."""
    return along_many("fft.ifft2", Kind.BACKWARD, input, s, dim, norm)


@operator(name="fft.rfft2", samples=volume_samples, aten="fft_rfft2 fft_rfft2.out")
def rfft2(input: Ref, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Ref:
    """`rfftn`, by default along the last two dims."""
    return along_many("fft.rfft2", Kind.FROM_REAL, input, s, dim, norm)


@operator(name="fft.irfft2", samples=volume_samples, aten="fft_irfft2 fft_irfft2.out")
def irfft2(
    input: Ref,
    s: Dims = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Ref | None = None,
) -> Ref:
    """`irfftn`, by default along the last two dims."""
    result = along_many("fft.irfft2", Kind.TO_REAL, input, s, dim, norm)
    return real_result("fft.irfft2", result, out)


@operator(name="fft.hfft", samples=line_samples, aten="fft_hfft fft_hfft.out")
def hfft(
    input: Ref,
    n: int | None = None,
    dim: int = -1,
    norm: str | None = None,
    *,
    out: Ref | None = None,
) -> Ref:
    """The real `fft` of a Hermitian signal of `n` samples, from the first half of them."""
    return _from_hermitian("fft.hfft", along_one, input, n, dim, norm, out)


@operator(name="fft.ihfft", samples=line_samples, aten="fft_ihfft fft_ihfft.out")
def ihfft(input: Ref, n: int | None = None, dim: int = -1, norm: str | None = None) -> Ref:
    """The inverse of `hfft`: the first `n // 2 + 1` bins of a real signal's `ifft`."""
    return _to_hermitian("fft.ihfft", along_one, input, n, dim, norm)


@operator(name="fft.hfft2", samples=volume_samples, aten="fft_hfft2 fft_hfft2.out")
def hfft2(
    input: Ref,
    s: Dims = None,
    dim: Dims = (-2, -1),
    norm: str | None = None,
    *,
    out: Ref | None = None,
) -> Ref:
    """`hfftn`, by default along the last two dims."""
    return _from_hermitian("fft.hfft2", along_many, input, s, dim, norm, out)


@operator(name="fft.ihfft2", samples=volume_samples, aten="fft_ihfft2 fft_ihfft2.out")
def ihfft2(input: Ref, s: Dims = None, dim: Dims = (-2, -1), norm: str | None = None) -> Ref:
    """The inverse of `hfft2`."""
    return _to_hermitian("fft.ihfft2", along_many, input, s, dim, norm)


@operator(name="fft.hfftn", samples=volume_samples, aten="fft_hfftn fft_hfftn.out")
def hfftn(
    input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None, *, out: Ref | None = None
) -> Ref:
    """The real `fftn` of a Hermitian signal, with the last of `dim` halved as in `hfft`."""
    return _from_hermitian("fft.hfftn", along_many, input, s, dim, norm, out)


@operator(name="fft.ihfftn", samples=volume_samples, aten="fft_ihfftn fft_ihfftn.out")
def ihfftn(input: Ref, s: Dims = None, dim: Dims = None, norm: str | None = None) -> Ref:
    """The inverse of `hfftn`."""
    return _to_hermitian("fft.ihfftn", along_many, input, s, dim, norm)


def _shifted(name: str, input: Ref, dim: Any, direction: int) -> Ref:
    axes = dims.many_dims(name, dim, input.ndim)
    if not axes or (isinstance(dim, list | tuple) and not dim):
        return copied(input)
    return roll(input, [direction * (input.shape[axis] // 2) for axis in axes], axes)


def _shift_samples(d: Data) -> list[Call]:
    return [call(d.x), call(d.x, -1), call(d.rows(37), 1)]


@operator(name="fft.fftshift", samples=_shift_samples, aten="fft_fftshift")
def fftshift(input: Ref, dim: Dims = None) -> Ref:
    """A spectrum rolled along `dim`, or every dim, to have its zero frequency in the middle."""
    return _shifted("fft.fftshift", input, dim, 1)


@operator(name="fft.ifftshift", samples=_shift_samples, aten="fft_ifftshift")
def ifftshift(input: Ref, dim: Dims = None) -> Ref:
    """The inverse of `fftshift`."""
    return _shifted("fft.ifftshift", input, dim, -1)


def _frequencies(name: str, n: Any, d: Any, dtype: Any, out: Out, onesided: bool) -> Tensor:
    n, d = operands.as_int(name, "n", n), as_double(name, "d", d)
    if (dtype := chosen_dtype(name, dtype, out)) not in dt.FLOATING:
        raise TypeError(f"{name}: expected a floating-point dtype, got {dtype}")
    if n < 0:
        raise ValueError(f"{name}: n must not be negative, got {n}")
    vector = new_vector(name, n // 2 + 1 if onesided else n, dtype, out)
    gap = 1 / (n * d) if n * d else math.copysign(math.inf, d)
    if onesided:
        write_floats(vector, 0, gap)
    else:
        write_floats(vector[: n - n // 2], 0, gap)
        write_floats(vector[n - n // 2 :], 0, gap, first_index=-(n // 2))
    return vector if out is None or vector is out else deliver(name, vector, out)


def _frequency_samples(d: Data) -> list[Call]:
    return [call(d.size, 0.01, dtype=d.dtype), call(d.size + 1, dtype=d.dtype)]


@operator(name="fft.fftfreq", samples=_frequency_samples, aten="fft_fftfreq fft_fftfreq.out")
def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """The frequency of each bin of an `fft` of `n` samples that lie `d` apart."""
    check_options("fft.fftfreq", layout, device, requires_grad)
    return _frequencies("fft.fftfreq", n, d, dtype, out, onesided=False)


@operator(name="fft.rfftfreq", samples=_frequency_samples, aten="fft_rfftfreq fft_rfftfreq.out")
def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Out = None,
) -> Tensor:
    """The frequency of each bin of an `rfft` of `n` samples that lie `d` apart."""
    check_options("fft.rfftfreq", layout, device, requires_grad)
    return _frequencies("fft.rfftfreq", n, d, dtype, out, onesided=True)
