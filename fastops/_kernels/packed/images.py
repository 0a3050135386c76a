"""What the kernels that walk over a batch of channels-last images share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from fastops._kernels.conv import window
from fastops._kernels.packed.strips import Epilogue
from fastops._plan.refs import Ref
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int


class Axis(NamedTuple):
    """A `window.Axis` as a record."""

    inputs: Int
    outputs: Int
    taps: Int
    stride: Int
    dilation: Int
    padding: Int

    def has(self, input: Lanes) -> Lanes:
        return (input >= 0) & (input < self.inputs)


class Steps(NamedTuple):
    """In bytes. Channels are dense."""

    image: Int
    row: Int
    col: Int

    def at(self, address: Lanes, image: Lanes, row: Lanes, col: Lanes) -> Lanes:
        return address + image * self.image + row * self.row + col * self.col


class Geometry(NamedTuple):
    high: Axis
    wide: Axis
    channels: Int
    filters: Int
    input: Steps
    residual: Steps
    out: Steps

    @staticmethod
    def of(out: Ref, input: Ref, residual: Ref | None, space: Sequence[window.Axis]) -> Geometry:
        steps = (Steps(*(0, 0, 0) if x is None else x.strides[:3]) for x in (input, residual, out))
        return Geometry(Axis(*space[0]), Axis(*space[1]), input.shape[3], out.shape[3], *steps)


class Arguments(NamedTuple):
    input: Address
    weights: Address
    bias: Address
    residual: Address
    out: Address
    zeros: Address  # for the channels of a pixel in the padding
    scratch: Address = None


def store(
    geometry: Geometry,
    arguments: Arguments,
    epilogue: Epilogue,
    places: Sequence[tuple[Lanes, Lanes, Lanes]],
    filter: Lanes,
    values: list[Lanes],
) -> None:
    """Finish and store a vector at each (image, row, column).

    They go last to first, so an output past the edge may be given the place of an earlier one.
    """

    def pixels(steps: Steps, address: Lanes) -> list[Pointer]:
        return [Pointer.at(steps.at(address, *x), values[0].dtype) + filter for x in places]

    if epilogue.has_residual:
        terms = pixels(geometry.residual, arguments.residual)
        values = [x + term.load(x.width) for x, term in zip(values, terms, strict=True)]
    results = zip(pixels(geometry.out, arguments.out), epilogue.finished(values), strict=True)
    for pixel, value in reversed(list(results)):
        pixel.store(value)
