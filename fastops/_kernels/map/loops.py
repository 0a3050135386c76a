"""The contiguous SIMD loop around a pointwise formula."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastops._core.dtypes import BOOL, HALF, INT64, DType, compute_dtype, real_dtype
from fastops._jit import native
from fastops._kernels.common import strided_copy
from fastops._kernels.map import tiles
from fastops._kernels.map.job import PLAN
from fastops._simd.lang import target, trace
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.kernel import trace_kernel
from fastops._simd.lang.lanes import Lanes, any_lane, constant
from fastops._simd.lang.memory import CACHE_LINE, Pointer
from fastops._simd.tuning import TUNING

REGISTERS_PER_TRIP = 2  # independent work, to hide the latency of a polynomial
_LOOP_INSTRUCTIONS = 24
_CHEAP = 12  # instructions of a formula, beside which the loop's own show
_CHEAP_TRIP_BYTES = 128
_MAX_FLAGS = 5
_PREFETCH_BYTES = 1024
_NS_PER_INSTRUCTION = 0.1
_NS_PER_BYTE = 0.02


class Flagged(NamedTuple):
    """A formula's value, if any, with masks. Status bit i says that mask i held somewhere."""

    value: Number | None
    masks: Sequence[Lanes]


class Input(NamedTuple):
    stored: DType
    rounded: DType  # the dtype that it is converted to
    uniform: bool


# An array that the formula gets as its address, to read as it likes.
ADDRESS = Input(np.dtype("V0"), INT64, uniform=True)


def apply(
    formula: Callable[..., Number], inputs: Sequence[Input], values: Sequence[Number]
) -> Number:
    """The formula on loaded values."""
    width = max((value.width for value in values), default=1)
    arguments = []
    for value, (stored, rounded, uniform) in zip(values, inputs, strict=True):
        value = (value if stored == rounded else convert(value, rounded)).spread(width)
        for part in value if isinstance(value, Complex) else [value]:
            part.uniform = uniform
        arguments.append(value)
    return formula(*arguments)


@functools.cache
def make_plan(
    formula: Callable[..., Number],
    inputs: tuple[Input, ...],
    result: DType | None,
    stored: DType | None,
    others: tuple[DType, ...] = (),
    through: frozenset[DType] = frozenset(),
    registers: int = REGISTERS_PER_TRIP,
) -> np.ndarray:
    """Compile the loop for these dtypes. The result is rounded to `result`, then stored.

    With `others`, the formula gives a tuple, and the further outputs follow the inputs.
    `through` has any dtypes that only the formula knows it to compute in.
    """
    dtypes = [result or BOOL, *others, *through, *(x.rounded for x in inputs if x != ADDRESS)]
    dtypes += [x.stored for x in inputs if not x.uniform]
    widest = max(real_dtype(compute_dtype(dtype)).itemsize for dtype in dtypes)
    registers = registers if target.has_fma() else REGISTERS_PER_TRIP  # emulating it needs the rest
    registers = 1 if any(dtype.kind == "c" for dtype in dtypes) else registers
    loaded = tuple(x._replace(stored=INT64) if x == ADDRESS else x for x in inputs)
    loop = functools.partial(_loop, formula, loaded, result, stored, others)
    width = min(registers * target.register_bytes() // widest, tiles.WIDEST_VECTOR)
    traced = trace_kernel(functools.partial(loop, width))
    cost = (traced.cost + _LOOP_INSTRUCTIONS) * registers * _NS_PER_INSTRUCTION / width
    longer = min(_CHEAP_TRIP_BYTES // widest, 2 * width, tiles.WIDEST_VECTOR)
    if traced.cost <= _CHEAP and longer > width:
        traced = trace_kernel(functools.partial(loop, longer))

    operands = [Input(stored or BOOL, result or BOOL, uniform=result is None), *inputs]
    operands += [Input(dtype, dtype, uniform=False) for dtype in others]
    moved = sum(x.stored.itemsize for x in operands if not x.uniform)
    plan = np.zeros(1, PLAN)
    plan["task"] = native.address_of(tiles.run_block)
    plan["copy_kernels"] = strided_copy.TABLE.ctypes.data
    plan["loop"] = traced.compiled().address
    plan["cost"] = max(cost, moved * _NS_PER_BYTE)
    plan["shortest_aligned"] = tiles.WORTH_ALIGNING * (CACHE_LINE // target.register_bytes()) ** 2
    plan["streamed_bytes"] = TUNING.streamed_bytes
    plan["result_descr"] = 0 if result is None else id(result)
    plan["written"] = 1 | ((1 << len(others)) - 1) << (1 + len(inputs))
    for index, operand in enumerate(operands):
        plan["uniform"] |= operand.uniform << index
        plan["itemsizes"][0, index] = operand.stored.itemsize
    return plan


def _loop(
    formula: Callable[..., Number],
    inputs: tuple[Input, ...],
    result: DType | None,
    stored: DType | None,
    others: tuple[DType, ...],
    width: int,
    addresses: Lanes,
    start: Lanes,
    stop: Lanes,
) -> Lanes:
    """`addresses` holds those of the operands, then a word with a bit for each. The output's bit
    says to stream it, for which the caller owes a fence. An input's says that its first vector
    repeats throughout.

    The last, partial vector runs the same instructions as the others, so it has their bits.
    """
    words = Pointer.at(addresses, INT64)
    output = Pointer.at(words[0], stored or BOOL)
    pointers = [Pointer.at(words[1 + index], x.stored) for index, x in enumerate(inputs)]
    uniforms = [p.load() if x.uniform else None for p, x in zip(pointers, inputs, strict=True)]
    further = [Pointer.at(words[index], x) for index, x in enumerate(others, 1 + len(inputs))]
    modes = words[1 + len(inputs) + len(others)]
    streams = (modes & 1) != 0
    strides = [1 - (modes >> operand & 1) for operand in range(1, 1 + len(inputs))]
    seen = [Variable(constant(False, BOOL, width)) for _ in range(_MAX_FLAGS)]

    for index in steps(start, stop, width):
        left = stop - index
        sources = [p + index * stride for p, stride in zip(pointers, strides, strict=True)]
        values = [
            source.load_some(left, width) if uniform is None else uniform
            for source, uniform in zip(sources, uniforms, strict=True)
        ]
        for source, x in zip(sources, inputs, strict=True):
            if not x.uniform:
                _prefetch(source, width)
        with trace.costing_only():
            value = apply(formula, inputs, values)
        if isinstance(value, Flagged):
            value, masks = value
            for flag, mask in zip(seen, masks, strict=False):
                flag.value |= mask
        if others:
            value, *rest = value
            for pointer, each in zip(further, rest, strict=True):
                _prefetch(pointer + index, width)
                (pointer + index).store_some(left, each.spread(width))
        if result is not None:
            with when(~streams):
                _prefetch(output + index, width)
            (output + index).store_some(
                left, _rounded(value, result, stored).spread(width), streams
            )
    bits = (any_lane(flag.value).to(INT64) << bit for bit, flag in enumerate(seen))
    return functools.reduce(operator.or_, bits)


def _prefetch(place: Pointer, width: int) -> None:
    if TUNING.prefetches_rows:
        place.plus_bytes(_PREFETCH_BYTES).prefetch(width)


def _rounded(value: Number, result: DType, stored: DType | None) -> Number:
    """Storing rounds too, so a half result that is stored as itself is not rounded here."""
    return value if result in HALF and stored == result else convert(value, result)
