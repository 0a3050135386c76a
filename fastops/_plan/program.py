"""A plan as native code reads it, and the code that runs one.

A call has a list of *memories*: the arrays that it was given, and then those that it allocates.
Each word of a launch's arguments is a constant, or an offset from one of them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, words_at
from fastops._plan import grid
from fastops._runtime import capi, launcher, scheduler
from fastops._simd.lang import records
from fastops._simd.lang.memory import CACHE_LINE
from fastops._simd.lang.records import Address, Int, Table

CONSTANT = -1  # in place of a memory's number
SEVERAL = -2  # in place of the result's
OUT_OF_MEMORY = -1  # in place of a position
_MEMORIES_ON_STACK = 128


class Allocation(NamedTuple):
    descr: Int
    rank: Int
    shape: Table
    strides: Table
    is_large: Int
    is_zeroed: Int  # only in C order


class Launch(NamedTuple):
    grid: Address  # its words
    count: Int
    memories: Table
    offsets: Table
    stops_on_status: Int


class Program(NamedTuple):
    given: Int  # memories
    allocated: Int
    allocations: Address
    scratch: Int  # the memory whose offsets count from its first whole cache line, or CONSTANT
    launched: Int  # as many as come before the first call of Python
    launches: Address
    result: Int  # the memory to return after them, or CONSTANT if Python has more to do
    result_count: Int  # for SEVERAL, which are returned as a tuple
    results: Table


_program_at, _allocation_at, _launch_at = map(records.view, (Program, Allocation, Launch))
_ALLOCATION_BYTES, _LAUNCH_BYTES = (records.layout_of(x).itemsize for x in (Allocation, Launch))
_objects_on_stack = on_stack((2 + _MEMORIES_ON_STACK) * WORD_BYTES)


def packed(rows: list[Any], kept: list[np.ndarray]) -> np.ndarray:
    """Records, one after another. `kept` gains them and all that they point to."""
    words = [word for row in rows for word in records.flattened(row)]
    kept += [word for word in words if isinstance(word, np.ndarray)]
    kept.append(np.array(list(map(grid.word_of, words)), np.intp))
    return kept[-1]


@helper
def _allocate(process: Any, address: int) -> int:
    wanted = _allocation_at(address)
    if wanted.is_zeroed:  # the system's fresh pages cost nothing until they are touched
        descr = capi.new_reference(wanted.descr)
        return call(process.new_zeros, wanted.rank, wanted.shape, descr, 0)
    return launcher.new_array(
        process, wanted.descr, wanted.rank, wanted.shape, wanted.strides, wanted.is_large != 0, 0
    )


@helper
def _launch_all(process: Any, program: Any, memories: Any) -> tuple[int, int]:
    """Returns how many launches ran, and the status at which the last one stopped them, if any."""
    address = grid.call_on_stack()
    words = words_at(grid.arguments_at(address))
    for position in range(program.launched):
        launch = _launch_at(program.launches + position * _LAUNCH_BYTES)
        for index in range(launch.count):
            memory, start = words_at(launch.memories)[index], 0
            if memory != CONSTANT:
                start = capi.array_at(memories[memory]).data
                start += -start & CACHE_LINE - 1 if memory == program.scratch else 0
            words[index] = start + words_at(launch.offsets)[index]
        if not grid.try_to_run(process, address, launch.grid):
            return position, 0
        if launch.stops_on_status and scheduler.work_at(address).status:
            return position + 1, scheduler.work_at(address).status
    return program.launched, 0


@helper
def _results(program: Any, memories: Any) -> int:
    if program.result != SEVERAL:
        return capi.new_reference(memories[program.result])
    results = capi.new_tuple(program.result_count)
    for index in range(program.result_count if results else 0):
        capi.tuple_items(results)[index] = capi.new_reference(
            memories[words_at(program.results)[index]]
        )
    return results


@helper
def run(process: Any, entry: int, arrays: Any) -> int:
    """The result of a `Plan.entry` on its arrays, or null with a Python error."""
    program = _program_at(capi.array_at(capi.tuple_items(entry)[0]).data)
    count = program.given + program.allocated
    on_heap = count > _MEMORIES_ON_STACK
    objects = capi.allocate((2 + count) * WORD_BYTES) if on_heap else _objects_on_stack()
    if not objects:
        return capi.no_memory()
    memories = words_at(objects + 2 * WORD_BYTES)  # after the position and the status
    for index in range(program.given):
        memories[index] = arrays[index]
    made = program.given
    while made < count:
        row = program.allocations + (made - program.given) * _ALLOCATION_BYTES
        memories[made] = _allocate(process, row)
        if not memories[made]:
            capi.clear_error()
            break
        made += 1

    position, status = OUT_OF_MEMORY, 0
    if made == count:
        position, status = _launch_all(process, program, memories)
    if program.result != CONSTANT and position == program.launched and not status:
        result = _results(program, memories)
    else:
        words, result = words_at(objects), 0
        words[0], words[1] = capi.new_int(position), capi.new_int(status)
        if words[0] and words[1]:
            result = capi.call_object(capi.tuple_items(entry)[1], objects, 2 + made, 0)
        capi.decref(words[0])
        capi.decref(words[1])
    for index in range(program.given, made):
        capi.decref(memories[index])
    if on_heap:
        capi.free(objects)
    return result


def _run_entry(state: int, objects: int, count: int) -> int:
    return run(launcher.process_of(state), words_at(objects)[0], words_at(objects + WORD_BYTES))


run_entry = launcher.lazy_builtin(_run_entry, globals(), "run_entry")
