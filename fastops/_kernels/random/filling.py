"""The loop that fills an array from a sampler, and a shuffle."""

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._core.intmath import ceil_div
from fastops._kernels.random.philox import Stream, read_key
from fastops._plan import grid
from fastops._plan.refs import AnyArray, Ref
from fastops._plan.steps import step
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps
from fastops._simd.lang.lanes import Lanes, at_most
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Address, Int

BLOCK = 4096  # elements
_MOST_OPERANDS = 2
_SWAPS_AHEAD = 16


class Sampler(NamedTuple):
    """`formula(stream, *operands, *settings)` gives a vector of draws."""

    formula: Callable[..., Lanes]
    nanoseconds: float  # for an element
    word: DType | None = None  # of its stream, unless that is as wide as the result computes in


class _Arguments(NamedTuple):
    key: Annotated[Address, dt.FLOAT64]
    result: Address
    size: Int
    operands: Annotated[Address, _MOST_OPERANDS]
    settings: Annotated[Int, 3]


@grid.task
def _fill(
    plan: None,
    given: _Arguments,
    block: Lanes,
    worker: Lanes,
    sampler: Sampler,
    dtype: DType,
    operand_count: int,
    are_floats: tuple[bool, ...],
) -> None:
    word = sampler.word or (dt.UINT64 if dtype.itemsize == 8 else dt.UINT32)
    key, result, width = (
        read_key(given.key),
        Pointer.at(given.result, dtype),
        target.pair_width(word),
    )
    operands = [Pointer.at(given.operands[at], dtype) for at in range(operand_count)]
    settings = [
        given.settings[at].view(dt.FLOAT64 if is_float else dt.UINT64)
        for at, is_float in enumerate(are_floats)
    ]
    stop = at_most((block + 1) * BLOCK, given.size)
    for at in steps(block * BLOCK, stop, width):
        values = [(operand + at).load_some(stop - at, width) for operand in operands]
        drawn = sampler.formula(Stream(key, at, width, word, dtype), *values, *settings)
        (result + at).store_some(stop - at, drawn)


@functools.lru_cache(maxsize=256)  # for the calls that have no plan
def _grid(size: int, sampler: Sampler, *variant: Any) -> grid.Grid:
    task = _fill(sampler, *variant)
    return grid.Grid(task.address, ceil_div(size, BLOCK), size * sampler.nanoseconds)


def fill(
    result: AnyArray,
    sampler: Sampler,
    key: AnyArray,
    operands: Sequence[AnyArray],
    settings: Sequence[float],
) -> None:
    """Draw each element of a contiguous array, or both parts of a complex one.

    The operands have its layout. A setting reaches the formula as a float64 or a uint64.
    """
    dtype = dt.real_dtype(result.dtype)
    size = result.nbytes // dtype.itemsize
    variant = dtype, len(operands), tuple([type(x) is float for x in settings])
    words = [x if type(x) is float else (x + 2**63) % 2**64 - 2**63 for x in settings]
    if isinstance(result, Ref):
        arguments = _Arguments(key, result, size, operands, [*map(grid.word_of, words)])
        step(lambda _: _grid(size, sampler, *variant).launch(arguments), result)
    elif size:  # flattening a record would take longer than a small draw
        addresses = [*operands, *[None] * (_MOST_OPERANDS - len(operands))]
        _grid(size, sampler, *variant).run_on_words([key, result, size, *addresses, *words])


class _Places(NamedTuple):
    places: Annotated[Address, dt.INT64]
    size: Int


@grid.task
def _shuffle(plan: None, given: _Places, block: Lanes, worker: Lanes) -> None:
    places, size = given
    for at in steps(0, size):
        (places + places[at_most(at + _SWAPS_AHEAD, size - 1)]).prefetch()
        place = places[at]
        places[at] = places[place]
        places[place] = at


def shuffle(places: AnyArray) -> None:
    """Fisher and Yates's, inside out: from int64s with 0 <= places[i] <= i to a permutation."""
    arguments = _Places(places, places.size)
    if isinstance(places, Ref):
        step(lambda _: grid.unplanned(_shuffle(), 1, 1).launch(arguments), places)
    else:
        grid.unplanned(_shuffle(), 1, 1).run(arguments)
