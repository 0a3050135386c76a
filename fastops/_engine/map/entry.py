"""The native function that Python calls for a pointwise op: `launch(plans, operands, out)`.

`plans` is a dict of plans by key, and the call runs only if nothing about it needs a second look.
Or it is a single plan, for a call that Python has checked. The outcome is

- an ndarray: the result;
- a tuple: the result, if any, with the status flags or with a job for `finish`;
- an int: the key of a plan that is missing;
- None: a call for Python to look at.
"""

import sys
from typing import Any

import numpy as np

from fastops._engine import cpython as py
from fastops._engine import launcher, movers, recycler, team, threads
from fastops._engine.map import layout, tiles
from fastops._engine.map.job import JOB, MAX_DIMS, job_at, plan_at
from fastops._engine.operands import MAX_ELEMENTS
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, on_stack, words_at

_BLOCKS_PER_SEAT = 8
_LARGEST_BLOCK = 200_000  # nanoseconds
_JOB_BYTES = JOB.itemsize
_job_on_stack, _dim_words = on_stack(_JOB_BYTES), on_stack(MAX_DIMS * WORD_BYTES)
_word_on_stack = on_stack(WORD_BYTES)
_FOREIGN_ORDER = ord(">" if sys.byteorder == "little" else "<")
_KEYED_OPERANDS = 6
_FIRST_USER_DTYPE = 256


@helper
def _code_of(process: Any, obj: int) -> int:
    """A byte that tells apart operands of different kinds, or 0 for one that Python must see."""
    kind = py.type_of(obj)
    if kind == process.ndarray:
        array = py.array_at(obj)
        descr = py.descr_at(array.descr)
        number = descr.number
        if _FIRST_USER_DTYPE <= number < _FIRST_USER_DTYPE + 28:  # bfloat16 is one of these
            number -= _FIRST_USER_DTYPE - 33
        elif not 0 <= number < 30:
            return 0
        return 0 if descr.byte_order == _FOREIGN_ORDER else 2 * number + (1 if array.ndim else 2)
    if kind == process.int:
        overflow = _word_on_stack()
        words_at(overflow)[0] = 0
        value = py.int_value(obj, overflow)
        code, magnitude = (192, ~value) if value < 0 else (128, value)
        while magnitude:
            code, magnitude = code + 1, magnitude >> 1
        return 0 if words_at(overflow)[0] else code
    if kind == process.float:
        return 61
    if kind == process.complex:
        return 62
    return 63 if obj == process.true or obj == process.false else 0


@helper
def _key_of(process: Any, operands: int, out: int) -> int:
    key = 1 if out == process.none else _code_of(process, out) << 1
    if not key or py.tuple_size(operands) > _KEYED_OPERANDS:
        return 0
    for index in range(py.tuple_size(operands)):
        code = _code_of(process, py.tuple_items(operands)[index])
        if not code:
            return 0
        key = key << 8 | code
    return key


@helper
def _read_value(process: Any, obj: int, itemsize: int, slot: int) -> None:
    kind = py.type_of(obj)
    if kind == process.ndarray and not itemsize:
        words_at(slot)[0] = py.array_at(obj).data
    elif kind == process.ndarray:
        py.copy_bytes(slot, py.array_at(obj).data, itemsize)
    elif kind == process.float:
        floats_at(slot)[0] = py.float_value(obj)
    elif kind == process.complex:
        floats_at(slot)[0], floats_at(slot)[1] = py.real_value(obj), py.imag_value(obj)
    elif kind == process.int:
        words_at(slot)[0] = py.int_value(obj, _word_on_stack())
    else:
        words_at(slot)[0] = -1 if obj == process.true else 0


@helper
def _read_operands(process: Any, job: Any, operands: int) -> bool:
    job.count, job.rank = py.tuple_size(operands) + 1, 0
    for operand in range(job.count):
        job.addresses[operand] = 0
    for operand in range(1, job.count):
        obj = py.tuple_items(operands)[operand - 1]
        if job.plan.uniform >> operand & 1:
            _read_value(process, obj, job.plan.itemsizes[operand], job.values[operand].ctypes.data)
        elif not layout.add_array(job, operand, obj):
            return False
    elements = 1.0
    for axis in range(job.rank):
        elements *= job.extents[axis]
    return not elements > MAX_ELEMENTS


@helper
def _new_result(process: Any, job: Any, origins: Any) -> int:
    shape, strides, descr = _dim_words(), _dim_words(), job.plan.result_descr
    size = layout.lay_out_result(job, origins, words_at(shape), words_at(strides))
    # Tiles that are streamed should not share cache lines, whatever that does to the loads.
    is_large, like = size >= recycler.SMALLEST, job.addresses[1] * (size < tiles.STREAMED_BYTES)
    result = launcher.new_array(process, descr, job.rank, shape, strides, is_large, like)
    if result:
        job.addresses[0] = py.array_at(result).data
    return result


@helper
def plan_work(process: Any, job: Any, most_seats: int) -> float:
    """Choose the seats and tiles of a job whose axes are merged. Returns its estimated time."""
    elements = 1
    for axis in range(job.rank):
        elements *= job.extents[axis]
    work, estimate = job.work, tiles.estimate(job) * elements
    work.task = job.plan.task
    launcher.size_up(process, work, estimate, min(elements, most_seats))
    if elements:
        blocks = max(work.seats * _BLOCKS_PER_SEAT, estimate / _LARGEST_BLOCK)
        tiles.plan_tiles(job, elements + 64 if work.seats == 1 else int(elements / blocks))
    return estimate


@helper
def _run(process: Any, address: int, result: int) -> int:
    """Run a job whose axes are merged, and return the outcome."""
    job = job_at(address)
    work, estimate = job.work, plan_work(process, job, team.MAX_SEATS)
    if estimate and not (tiles.has_movers(job) and launcher.try_to_run(process, address)):
        return py.new_pair(result, py.new_bytes(address, _JOB_BYTES))
    if work.status or result == process.none:
        return py.new_pair(result, py.new_int(work.status))
    return result


def _launch(state: int, arguments: int, count: int) -> int:
    process = launcher.process_of(state)
    plan, operands, out = words_at(arguments)[0], words_at(arguments)[1], words_at(arguments)[2]
    checked = py.type_of(plan) != process.dict
    if not checked:
        code = _key_of(process, operands, out)
        if not code:
            return py.new_reference(process.none)
        key = py.new_int(code)
        plan = py.dict_get(plan, key) if key else 0
        if not plan:
            return key
        py.decref(key)

    address, origins = _job_on_stack(), words_at(_dim_words())
    job = job_at(address)
    job.plan = plan_at(py.array_at(plan).data)  # a copy
    if not checked:
        py.decref(plan)
    if not _read_operands(process, job, operands):
        return py.new_reference(process.none)
    if out != process.none:
        if not (py.array_at(out).flag_bits & py.WRITEABLE and layout.has_shape_of(job, out)):
            return py.new_reference(process.none)
        layout.add_array(job, 0, out)
    layout.sort_axes(job, origins)
    if out == process.none and job.plan.result_descr:
        out = _new_result(process, job, origins)
        if not out:
            return 0
    elif checked or out == process.none or layout.output_is_clear(job):
        py.incref(out)
    else:
        return py.new_reference(process.none)
    layout.merge_axes(job)
    return _run(process, address, out)


def finish(pending: bytes) -> int:
    """Run a job that lacked a mover or threads. Returns its status."""
    job = np.frombuffer(pending, JOB)[0]
    staged = int(job["staged"])
    for operand in range(staged.bit_length()):
        if staged >> operand & 1:
            movers.mover(int(job["plan"]["itemsizes"][operand]))
    return threads.finish(pending)


launch = launcher.lazy_builtin(_launch, globals(), "launch")
