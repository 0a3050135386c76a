"""Stages that spread one contiguous signal over the lanes.

The first butterfly has a leg for each lane, and leaves each lane a shorter transform for the usual
stages. Bin `width * k + j` ends in lane j of the point that `order` lists at k. The arithmetic is
that of a signal in one lane, so the bits are the same.
"""

from fastops._dtypes import complex_dtype
from fastops._engine.fft.butterflies import butterfly, rotated, tangled, untangled
from fastops._engine.fft.stages import Group, lookup
from fastops._engine.movers import transposed
from fastops._simd.complex import Complex
from fastops._simd.flow import map_lanes, steps
from fastops._simd.lanes import Lanes, at_most, shuffle, where
from fastops._simd.memory import Pointer


def _points_at(group: Group, address: Lanes) -> Pointer:
    return Pointer.at(address, complex_dtype(group.dtype))


def _reversed(values: Complex) -> Complex:
    return map_lanes(lambda part: part[::-1], values)


def _negative_bins(group: Group, span: Lanes, order: Lanes, k: Lanes) -> Complex:
    """Bin `-(width * k + j)` in lane j."""
    first = group.get(lookup(order, where(k == 0, 0, span - k)))
    rest = group.get(lookup(order, span - 1 - k))
    lanes = [0, *range(2 * group.width - 1, group.width, -1)]
    return map_lanes(lambda a, b: shuffle(lanes, a, b), first, rest)


def split(group: Group, span: Lanes, twiddles: Lanes, staged: Lanes) -> None:
    """The first `decimate`, from the source, or from beyond the signal's points if `staged`."""
    width, table = group.width, group._replace(buffer=twiddles)
    signal = _points_at(group, where(staged == 0, group.source, group.cell(2 * span).address))
    for index in steps(0, (span + (width - 1)) // width):
        offset = at_most(index * width, span - width)
        legs = butterfly([(signal + (offset + span * leg)).load(width) for leg in range(width)])
        for leg in range(1, width):
            legs[leg] = rotated(legs[leg], table.get(index * (width - 1) + (leg - 1)))
        for part, square in enumerate(zip(*legs, strict=True)):
            for point, lanes in enumerate(transposed(list(square))):
                group.cell(2 * (offset + point) + part).store(lanes)


def store(group: Group, is_forward: int, span: Lanes, order: Lanes, scale: Lanes) -> None:
    """The backward transform is the forward one, read from the end."""
    target, factor = _points_at(group, group.target), Pointer.at(scale, group.dtype)[0]
    for k in steps(0, span):
        bins = group.get(lookup(order, k)) if is_forward else _negative_bins(group, span, order, k)
        (target + k * group.width).store(bins * factor)


def store_untangled(
    group: Group, span: Lanes, order: Lanes, twiddles: Lanes, scales: Lanes
) -> None:
    """`untangle` into the target. The real and imaginary parts have a scale each."""
    width, table = group.width, group._replace(buffer=twiddles)
    target, points, scale = _points_at(group, group.target), span * width, group.factor(scales, 0)

    def write(bin: Lanes, values: Complex) -> None:
        (target + bin).store(Complex(values.real * scale.real, values.imag * scale.imag))

    def read(bin: Lanes, cells: Group, point: Lanes) -> Complex:
        return Complex(*(cells.cell(2 * point + part)[bin % width] for part in (0, 1)))

    def one(bin: Lanes) -> Complex:
        return read(bin, group, lookup(order, bin // width))

    for k in steps(0, span >> 1):
        a, b = group.get(lookup(order, k)), _negative_bins(group, span, order, k)
        low, high = untangled(a, b, table.get(k))
        write(points - k * width - (width - 1), _reversed(high))
        write(k * width, low)
    for bin in steps((span >> 1) * width, (points >> 1) + 1):
        low, high = untangled(one(bin), one(points - bin), read(bin, table, span >> 1))
        write(points - bin, high)
        write(bin, low)
    real, imag = one(span.like(0))
    target[0] = Complex((real + imag) * scale.real, real.like(0))
    target[points] = Complex((real - imag) * scale.real, real.like(0))


def reflect(group: Group, points: Lanes) -> None:
    """Extend the half spectrum in the target to the whole."""
    width, target = group.width, _points_at(group, group.target)
    for bin in steps(1, points, width):
        bin = at_most(bin, points - width)
        real, imag = _reversed((target + bin).load(width))
        (target + (2 * points - bin - (width - 1))).store(Complex(real, -imag))


def load_tangled(group: Group, span: Lanes, twiddles: Lanes) -> None:
    """`tangle` from the source, to where `split` finds a staged signal."""
    width, points = group.width, span * group.width
    source, to = (_points_at(group, at) for at in (group.source, group.cell(2 * span).address))
    first, last = source[0].real, source[points].real
    to[0] = Complex(first + last, first - last)
    for k in steps(1, (points >> 1) + 1, width):
        k = at_most(k, (points >> 1) - (width - 1))
        mirror = points - k - (width - 1)
        a, b = (source + k).load(width), _reversed((source + mirror).load(width))
        low, high = tangled(a, b, (_points_at(group, twiddles) + k).load(width))
        (to + mirror).store(_reversed(high))
        (to + k).store(low)
