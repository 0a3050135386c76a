"""Reading an image or a volume at arbitrary points.

A block turns some points into offsets and weights, once, and then applies them to its channels.
Few channels are gathered a vector of points at a time. Many are read a vector of channels at a
time, from memory in which they come last. Both ways add the same terms in the same order.

Whatever a coordinate holds, its index is checked as an integer before it becomes an offset.
A tap without weight reads zero, as one outside does, so that an infinite pixel there makes no NaN.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.copy.strided import contiguous, copied
from fastops._kernels.resample.taps import SHARP_CUBIC, cubic_beyond_one, cubic_within_one
from fastops._kernels.resample.vectors import Square, add_product, widest
from fastops._plan import grid
from fastops._plan.refs import Ref
from fastops._simd.lang import trace
from fastops._simd.lang.convert import from_half_bits
from fastops._simd.lang.flow import steps
from fastops._simd.lang.lanes import (
    Lanes,
    at_most,
    clamp,
    constant,
    floor,
    isfinite,
    isinf,
    llvm_type,
    rint,
    trunc,
    where,
)
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

_POINTS = 256  # in a block
_CHANNELS = 64  # in a block, and the last may have nearly twice as many
_FEWEST_CHANNELS = 4  # for vectors of them
_FAR = 16.0  # a coordinate at which every tap is outside, whatever the size
_TAPS_PER_AXIS = {"nearest": 1, "bilinear": 2, "bicubic": 4}


class Sampler(NamedTuple):
    mode: str
    padding: str
    align_corners: bool


class _Form(NamedTuple):
    """What a kernel is compiled for."""

    sampler: Sampler
    rank: int
    dtype: DType
    index_dtype: DType
    channel_width: int  # 0 to gather

    @property
    def taps(self) -> int:
        return _TAPS_PER_AXIS[self.sampler.mode] ** self.rank

    @property
    def outside(self) -> int:
        """The offset of a tap that reads zero."""
        return int(np.iinfo(self.index_dtype).min)


class _Plan(NamedTuple):
    """Steps are in bytes."""

    points: Int
    point_blocks: Int
    channels: Int
    channel_blocks: Int
    batch_step: Int
    channel_step: Int
    sizes: Annotated[Int, 3]  # innermost first
    steps: Annotated[Int, 3]


class _Arguments(NamedTuple):
    input: Address
    coordinates: Address
    result: Address


def _pixel_coordinate(sampler: Sampler, x: Lanes, size: Lanes) -> Lanes:
    if sampler.padding == "reflection":  # its period is 4, and this remainder is exact
        x = where(abs(x) > _FAR, x - 4 * rint(x * 0.25), x)
    near = x if sampler.padding == "reflection" else clamp(x, -_FAR, _FAR)
    if not sampler.align_corners:
        return add_product(x.like(-0.5), near + 1, size * 0.5)
    place = (near + 1) * ((size - 1) * 0.5)
    # On an axis of one pixel, every finite coordinate lands on that pixel.
    return where(isinf(x), -_FAR, place) if sampler.padding == "zeros" else place


def _padded(form: _Form, x: Lanes, size: Lanes) -> Lanes:
    """The place whose value the padding has at `x`."""
    if form.sampler.padding == "zeros":
        return x
    if form.sampler.padding == "reflection":
        margin = 0.0 if form.sampler.align_corners else 0.5
        period, distance = 2 * (size - (1 - 2 * margin)), abs(x + margin)
        phase = distance - trunc(distance / period) * period
        x = at_most(phase, period - phase) - margin
    # As in torch, NaN goes to the first pixel of an image and to the last of a volume.
    return where(x == x, clamp(x, 0, size - 1), size - 1 if form.rank == 3 else 0)


def _merged(places: list[Lanes], weights: list[Lanes]) -> list[Lanes]:
    """Give each pixel's whole weight to its first tap. Parts of both signs would make inf NaN."""
    weights = list(weights)
    for first, later in itertools.combinations(range(len(places)), 2):
        repeats = places[first] == places[later]
        weights[first] += where(repeats, weights[later], 0)
        weights[later] = where(repeats, 0, weights[later])
    return weights


def _axis_taps(form: _Form, x: Lanes, size: Lanes, step: Lanes) -> list[tuple[Lanes, Lanes, Any]]:
    """For each tap along an axis: its offset, whether to read there, and its weight."""
    extent = size.to(x.dtype)
    x = _pixel_coordinate(form.sampler, x, extent)
    weights: list[Any]
    if form.sampler.mode == "bicubic":
        below = floor(x)
        past, short = x - below, 1 - (x - below)
        places = [_padded(form, below + k, extent) for k in range(-1, 3)]
        inner = [cubic_within_one(t, SHARP_CUBIC) for t in (past, short)]
        weights = [
            cubic_beyond_one(past, SHARP_CUBIC),
            *inner,
            cubic_beyond_one(short, SHARP_CUBIC),
        ]
        if form.sampler.padding != "zeros":
            weights = _merged(places, weights)
    elif form.sampler.mode == "bilinear":
        x = _padded(form, x, extent)
        below = floor(x)
        past = x - below if form.rank == 2 else where(isfinite(x), x - below, 0)  # as in torch
        places, weights = [below], [1 - past, past]
    else:
        places, weights = [rint(_padded(form, x, extent))], [None]
    if form.sampler.padding == "zeros":
        indices = [where(abs(at) <= extent, at, -4).to(form.index_dtype) for at in places]
    else:  # past 2**24, float32 may have rounded the last index up
        indices = [at_most(at.to(form.index_dtype), size - 1) for at in places]
    if form.sampler.mode == "bilinear":
        indices.append(indices[0] + 1)
    taps = []
    for index, weight in zip(indices, weights, strict=True):
        inside = (index >= 0) & (index < size)
        taps.append((index * step, inside if weight is None else inside & (weight != 0), weight))
    return taps


class _Taps:
    """The offsets and weights of a block's points, on the stack."""

    def __init__(self, form: _Form, coordinates: Pointer, count: Lanes, plan: _Plan) -> None:
        compute, rank = dt.compute_dtype(form.dtype), form.rank
        width, self._form = widest(compute), form
        self._offsets = Pointer.on_stack(form.index_dtype, form.taps * _POINTS)
        self._weights = Pointer.on_stack(compute, form.taps * _POINTS)
        padded = Pointer.on_stack(compute, rank * (_POINTS + width))
        (padded + count * rank).store(constant(0, compute, rank * width))
        for at in steps(0, count * rank, width):
            (padded + at).store((coordinates + at).load_some(count * rank - at, width))
        geometry = [
            [x[k].to(form.index_dtype) for x in (plan.sizes, plan.steps)] for k in range(rank)
        ]
        for at in steps(0, count, width):
            points = (padded + at * rank).load(rank * width)
            along = [_axis_taps(form, points[k::rank], *geometry[k]) for k in range(rank)]
            for tap, corner in enumerate(itertools.product(*reversed(along))):
                offset, inside, weight = corner[0]
                for other in corner[1:]:
                    offset, inside = offset + other[0], inside & other[1]
                    weight = None if weight is None else weight * other[2]
                self._offsets[at + tap * _POINTS] = where(inside, offset, form.outside)
                if weight is not None:
                    self._weights[at + tap * _POINTS] = weight

    def blend(self, point: Lanes, points: int, fetch: Callable[[Lanes], Lanes]) -> Any:
        """The weighted sum of `fetch(offsets)` over the taps of some points."""
        total = None
        for entry in (point + tap * _POINTS for tap in range(self._form.taps)):
            values = fetch((self._offsets + entry).load(points))
            if self._form.taps == 1:
                return values
            total = add_product(total, values, (self._weights + entry).load(points))
        return total


def _gather(base: Pointer, offsets: Lanes) -> Lanes:
    """The elements at these byte offsets, by one instruction where the CPU has a good one."""
    width, stored = offsets.width, dt.UINT16 if base.dtype in dt.HALF else base.dtype
    addresses = trace.emit().gep(base.ir, [offsets.ir], source_etype=llvm_type(dt.UINT8))
    addresses.type, kind = ir.VectorType(base.ir.type, width), llvm_type(stored, width)
    every_lane, unused = constant(True, dt.BOOL, width).ir, constant(0, stored, width).ir
    name = f"llvm.masked.gather.{trace.mangled(kind)}.v{width}p0"
    arguments = [addresses, constant(1, dt.INT32).ir, every_lane, unused]
    values = Lanes(trace.call(name, kind, arguments, width), stored)
    return from_half_bits(values, base.dtype) if base.dtype in dt.HALF else values


@grid.task
def _task(plan: _Plan, arguments: _Arguments, block: Lanes, _: Lanes, form: _Form) -> None:
    compute = dt.compute_dtype(form.dtype)
    first, rest = block % plan.point_blocks * _POINTS, block // plan.point_blocks
    group, sample = rest % plan.channel_blocks, rest // plan.channel_blocks
    count, lowest = at_most(plan.points - first, _POINTS), group * _CHANNELS
    stop = where(group == plan.channel_blocks - 1, plan.channels, lowest + _CHANNELS)
    image = Pointer.at(arguments.input + sample * plan.batch_step, form.dtype)
    coordinates = Pointer.at(arguments.coordinates, form.dtype)
    coordinates += (sample * plan.points + first) * form.rank
    result = Pointer.at(arguments.result, form.dtype)
    result += sample * plan.channels * plan.points + first
    taps = _Taps(form, coordinates, count, plan)

    if not form.channel_width:

        def gathered(plane: Pointer, offsets: Lanes) -> Lanes:
            inside = offsets != form.outside
            return where(inside, _gather(plane, where(inside, offsets, 0)), 0)

        width = widest(compute)
        for channel in steps(lowest, stop):
            fetch = functools.partial(gathered, image.plus_bytes(channel * plan.channel_step))
            for at in steps(0, count, width):
                values = taps.blend(at, width, fetch)
                (result + channel * plan.points + at).store_some(count - at, values)
        return

    side = form.channel_width
    square, zeros = Square(compute, side), Pointer.on_stack(form.dtype, side)
    zeros.store(constant(0, compute, side))

    def loaded(pixels: Pointer, offset: Lanes) -> Lanes:
        address = where(offset == form.outside, zeros.address, pixels.address + offset.to(dt.INT64))
        return Pointer.at(address, form.dtype).load(side)

    for channel in steps(lowest, stop, side):
        channel = at_most(channel, stop - side)  # the last vector overlaps the one before
        for at in steps(0, count, side):
            for k in steps(0, at_most(count - at, side)):
                square[k] = taps.blend(at + k, 1, functools.partial(loaded, image + channel))
            square.transpose()
            for k in steps(0, side):
                (result + (channel + k) * plan.points + at).store_some(count - at, square[k])


def sample(result: Ref, input: Ref, coordinates: Ref, sampler: Sampler) -> None:
    """Fill a contiguous `result`."""
    dtype, (batch, channels, *sizes) = result.dtype, input.shape
    points = math.prod(result.shape[2:])
    if channels >= 2 * _FEWEST_CHANNELS and input.strides[1] != dtype.itemsize:
        reads = points * _TAPS_PER_AXIS[sampler.mode] ** len(sizes)
        if reads >= 2 * math.prod(sizes) and result.size > _POINTS * _CHANNELS:
            input = np.moveaxis(copied(np.moveaxis(input, 1, -1)), -1, 1)  # type: ignore[type-var]
    if input.dtype != dtype:
        input = contiguous(input, dtype)
    batch_step, channel_step, *strides = input.strides
    reach = sum(size * max(abs(step), 2) for size, step in zip(sizes, strides, strict=True))
    has_vectors = channels >= _FEWEST_CHANNELS and channel_step == dtype.itemsize
    width = widest(dt.compute_dtype(dtype), channels) if has_vectors else 0
    form = _Form(sampler, len(sizes), dtype, dt.INT32 if reach < 2**31 else dt.INT64, width)
    plan = _Plan(
        points=points,
        point_blocks=ceil_div(points, _POINTS),
        channels=channels,
        channel_blocks=max(channels // _CHANNELS, 1),
        batch_step=batch_step,
        channel_step=channel_step,
        sizes=sizes[::-1],
        steps=strides[::-1],
    )
    nanoseconds = batch * points * form.taps * (1 + channels * (0.15 if width else 0.5))
    blocks = batch * plan.point_blocks * plan.channel_blocks
    arguments = _Arguments(input=input, coordinates=contiguous(coordinates, dtype), result=result)
    grid.Grid(_task(form).address, blocks, nanoseconds, plan).launch(arguments)
