"""Stages that spread one contiguous signal over the lanes.

Each of the first butterfly's `legs` takes a lane, and leaves it a transform of `span` points for
the usual stages. Any other lanes idle. Bin `legs * k + j` ends in lane j of the point that `order`
lists at k. The arithmetic is that of a signal in one lane, so the bits are the same.
"""

from fastops._core.dtypes import complex_dtype
from fastops._kernels.common.strided_copy import transposed
from fastops._kernels.fft.butterflies import butterfly, rotated, tangled, untangled
from fastops._kernels.fft.stages import Group, lookup
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.flow import map_lanes, steps
from fastops._simd.lang.lanes import Lanes, at_most, shuffle, where
from fastops._simd.lang.memory import Pointer


def _points_at(group: Group, address: Lanes) -> Pointer:
    return Pointer.at(address, complex_dtype(group.dtype))


def _reversed(values: Complex) -> Complex:
    return map_lanes(lambda part: part[::-1], values)


def _first(count: int, values: Complex) -> Complex:
    return map_lanes(lambda part: part[:count], values)


def _negative_bins(group: Group, legs: int, span: Lanes, order: Lanes, k: Lanes) -> Complex:
    """Bin `-(legs * k + j)` in lane j."""
    first = group.get(lookup(order, where(k == 0, 0, span - k)))
    rest = group.get(lookup(order, span - 1 - k))
    lanes = [group.width + legs - j if 0 < j < legs else j for j in range(group.width)]
    return map_lanes(lambda a, b: shuffle(lanes, a, b), first, rest)


def split(group: Group, legs: int, span: Lanes, twiddles: Lanes, staged: Lanes) -> None:
    """The first `decimate`, from the source, or from beyond the signal's points if `staged`."""
    width, table = group.width, group._replace(buffer=twiddles)
    signal = _points_at(group, where(staged == 0, group.source, group.cell(2 * span).address))
    for index in steps(0, (span + (width - 1)) // width):
        offset = at_most(index * width, span - width)
        rows = butterfly([(signal + (offset + span * leg)).load(width) for leg in range(legs)])
        for leg in range(1, legs):
            rows[leg] = rotated(rows[leg], table.get(index * (legs - 1) + (leg - 1)))
        rows += [rows[0].like(0)] * (width - legs)
        for part, square in enumerate(zip(*rows, strict=True)):
            for point, lanes in enumerate(transposed(list(square))):
                group.cell(2 * (offset + point) + part).store(lanes)


def store(
    group: Group, legs: int, is_forward: int, span: Lanes, order: Lanes, scale: Lanes
) -> None:
    """The backward transform is the forward one, read from the end."""
    target, factor = _points_at(group, group.target), Pointer.at(scale, group.dtype)[0]
    for k in steps(0, span):
        if is_forward:
            bins = group.get(lookup(order, k))
        else:
            bins = _negative_bins(group, legs, span, order, k)
        (target + k * legs).store(_first(legs, bins * factor))


def store_untangled(
    group: Group, legs: int, span: Lanes, order: Lanes, twiddles: Lanes, scales: Lanes
) -> None:
    """`untangle` into the target. The real and imaginary parts have a scale each."""
    table, points = group._replace(buffer=twiddles), span * legs
    target, scale = _points_at(group, group.target), group.factor(scales, 0)

    def scaled(values: Complex) -> Complex:
        return Complex(values.real * scale.real, values.imag * scale.imag)

    def read(bin: Lanes, cells: Group, point: Lanes) -> Complex:
        return Complex(*(cells.cell(2 * point + part)[bin % legs] for part in (0, 1)))

    def one(bin: Lanes) -> Complex:
        return read(bin, group, lookup(order, bin // legs))

    for k in steps(0, span >> 1):
        a, b = group.get(lookup(order, k)), _negative_bins(group, legs, span, order, k)
        low, high = (_first(legs, scaled(bins)) for bins in untangled(a, b, table.get(k)))
        target[points - k * legs - (legs - 1)] = _reversed(high)
        target[k * legs] = low
    for bin in steps((span >> 1) * legs, (points >> 1) + 1):
        low, high = untangled(one(bin), one(points - bin), read(bin, table, span >> 1))
        target[points - bin] = scaled(high)
        target[bin] = scaled(low)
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


def load_tangled(group: Group, points: Lanes, span: Lanes, twiddles: Lanes) -> None:
    """`tangle` from the source, to where `split` finds a staged signal."""
    width = group.width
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
