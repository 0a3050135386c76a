"""Running any native task over a number of blocks, on our threads.

A task is `task(work, block, worker) -> status flags`, written in Numba (`native.address_of`) or
traced (`compile_kernel`). From `work` it finds its plan, which Python made once for these shapes,
and the arguments of this call. Blocks run in any order. They must come from the shape alone, so
that results do not depend on the number of threads.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastops._core.dtypes import INT64, DType
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, on_stack, struct, view_as, words_at
from fastops._plan.describing import describing, placeholder
from fastops._runtime import capi, launcher, recycler, scheduler, threads
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer

MAX_ARGUMENTS = 32

_HEADER = struct(task=np.intp, blocks=np.intp, most_workers=np.intp, nanoseconds=np.intp)
_CALL = struct(work=scheduler.WORK, plan=np.intp, arguments=(np.intp, MAX_ARGUMENTS))
_HEADER_BYTES, _CALL_BYTES = _HEADER.itemsize, _CALL.itemsize
ARGUMENTS_OFFSET = _CALL_BYTES - MAX_ARGUMENTS * WORD_BYTES  # from `work`
_header_at, _call_at, call_on_stack = view_as(_HEADER), view_as(_CALL), on_stack(_CALL_BYTES)


class Grid:
    """A task with its blocks and plan. `nanoseconds` estimates the whole work on one thread."""

    def __init__(
        self,
        task: int,
        blocks: int,
        nanoseconds: float,
        plan: Sequence[int] = (),
        most_workers: int = scheduler.MAX_WORKERS,
    ) -> None:
        header = task, blocks, min(blocks, most_workers), int(min(nanoseconds, 2.0**60))
        self.words = np.array([*header, *plan], np.intp)

    def run(self, *arguments: Any) -> int:
        """Returns the status flags of all blocks.

        Each argument becomes a word: a plain ndarray its address, a float its bits, an int itself,
        and None zero.
        """
        if describing():
            return 0
        status = _launch(self.words, arguments)
        return status if type(status) is int else threads.finish(status)


def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """`np.empty` for a result, on recycled memory if it is large."""
    if describing():
        return placeholder(shape, dtype)
    if math.prod(shape) * dtype.itemsize < recycler.SMALLEST:
        return np.empty(shape, dtype)
    return _recycling(np.empty, shape, dtype)


@helper
def plan_of(work: int) -> int:
    """In a Numba task: the address of the plan's words."""
    return _call_at(work).plan


@helper
def arguments_of(work: int) -> Any:
    """In a Numba task: the arguments' words."""
    return words_at(work + ARGUMENTS_OFFSET)


def traced_plan_and_arguments(work: Lanes) -> tuple[Pointer, Pointer]:
    """In a traced task: pointers to the int64 words of the plan and of the arguments."""
    arguments = Pointer.at(work + ARGUMENTS_OFFSET, INT64)
    return Pointer.at(arguments[-1], INT64), arguments


@helper
def read_arguments(process: Any, address: int, arguments: int) -> bool:
    """Turn a tuple into the words of the call at this address. False with a Python error."""
    words = arguments_of(address)
    for index in range(min(capi.tuple_size(arguments), MAX_ARGUMENTS)):
        obj = capi.tuple_items(arguments)[index]
        if capi.type_of(obj) == process.ndarray:
            words[index] = capi.array_at(obj).data
        elif capi.type_of(obj) == process.float:
            floats_at(address + ARGUMENTS_OFFSET)[index] = capi.float_value(obj)
        elif obj == process.none:
            words[index] = 0
        else:
            words[index] = capi.index_value(obj)
            if words[index] == -1 and capi.error_occurred():
                return False
    return True


@helper
def try_to_run(process: Any, address: int, grid_words: int) -> bool:
    """`launcher.try_to_run` for a call that has its arguments, and a `Grid`'s array of words."""
    start = capi.array_at(grid_words).data
    header, work = _header_at(start), _call_at(address).work
    _call_at(address).plan = start + _HEADER_BYTES
    work.task, work.blocks = header.task, header.blocks
    launcher.size_up(process, work, header.nanoseconds, header.most_workers)
    return launcher.try_to_run(process, address)


def _launch_grid(state: int, objects: int, count: int) -> int:
    process, address = launcher.process_of(state), call_on_stack()
    if not read_arguments(process, address, words_at(objects)[1]):
        return 0
    if try_to_run(process, address, words_at(objects)[0]):
        return capi.new_int(_call_at(address).work.status)
    return capi.new_bytes(address, _CALL_BYTES)


def _call_with_recycler(state: int, objects: int, count: int) -> int:
    """Call the first object on the others."""
    pool = launcher.process_of(state).recycler
    recycles = recycler.switch_on(pool, 0)
    result = capi.call_object(words_at(objects)[0], objects + WORD_BYTES, count - 1, 0)
    if recycles:
        recycler.switch_off(pool)
    return result


_launch = launcher.lazy_builtin(_launch_grid, globals(), "_launch")
_recycling = launcher.lazy_builtin(_call_with_recycler, globals(), "_recycling")
