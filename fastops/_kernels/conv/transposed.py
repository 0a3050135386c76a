"""A transposed convolution as forward ones, with no products of inserted zeros.

Input i reaches the outputs `i * stride + tap * dilation - padding`. So the outputs of one residue
modulo the stride share their taps, and are a convolution of stride 1 with those taps reversed.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastops._kernels.conv.forward import convolve
from fastops._kernels.conv.window import Axis
from fastops._kernels.copy.strided import copied, copy_into
from fastops._plan.refs import Ref

_CACHED_BYTES = 512 << 10


class _Phase(NamedTuple):
    outputs: slice
    taps: slice  # of the reversed kernel
    axis: Axis


def convolve_transposed(
    out: Ref,
    input: Ref,
    weight: Ref,
    bias: Ref | None,
    axes: tuple[Axis, ...],
    groups: int,
    finite: bool,
) -> None:
    """Fill a non-empty `out`. Unless the weights are `finite`, no tap may meet the zero padding."""
    phases = [_phases(axis, finite) for axis in axes]
    if math.prod(sum(x.axis.outputs for x in each) for each in phases) < math.prod(out.shape[2:]):
        unreached = np.zeros(1, out.dtype) if bias is None else bias
        copy_into(out, unreached.reshape(-1, *[1] * len(axes)))

    if weight.nbytes > _CACHED_BYTES and any(len(each) > 1 for each in phases):
        # With the channels innermost, each phase reads only its own share of the cache lines.
        weight = np.moveaxis(copied(np.moveaxis(weight, 0, -1)), -1, 0)  # type: ignore[type-var]
    by_group = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    flipped = by_group[(..., *[slice(None, None, -1)] * len(axes))]
    for phase in itertools.product(*phases):
        outputs, taps, forward = zip(*phase, strict=True)
        part = flipped[(..., *taps)]
        filters = copied(part).reshape(-1, *part.shape[2:])
        convolve(out[(..., *outputs)], input, filters, bias, forward, groups)


def _phases(axis: Axis, finite: bool) -> list[_Phase]:
    common = math.gcd(axis.stride, axis.dilation)
    period, dilation = axis.stride // common, axis.dilation // common
    phases = []
    for first_tap in range(min(period, axis.taps)):
        taps = range(first_tap, axis.taps, period)
        padding, residue = divmod(
            (axis.taps - 1 - first_tap) * axis.dilation - axis.padding, axis.stride
        )
        outputs = range(residue, axis.outputs, axis.stride)
        whole = Axis(axis.inputs, len(outputs), len(taps), 1, dilation, padding)
        for own, used in [(slice(0, None), slice(0, None))] if finite else _unpadded(whole):
            if outputs[own] and taps[used]:
                shifted = padding - own.start - used.start * dilation
                part = Axis(axis.inputs, len(outputs[own]), len(taps[used]), 1, dilation, shifted)
                phases.append(_Phase(_as_slice(outputs[own]), _as_slice(taps[used]), part))
    return phases


def _unpadded(axis: Axis) -> Iterator[tuple[slice, slice]]:
    """Runs of outputs, each with the taps that lie inside the input all along it."""
    entries = [axis.padding - tap * axis.dilation for tap in range(axis.taps)]
    edges = {max(entry + length, 0) for entry in entries for length in (0, axis.inputs)}
    for start, stop in itertools.pairwise(sorted(edges)):
        inside = [tap for tap, entry in enumerate(entries) if 0 <= start - entry < axis.inputs]
        if inside:
            yield slice(start, stop), slice(inside[0], inside[-1] + 1)


def _as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop, indices.step)
