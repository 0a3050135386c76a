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

from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, on_stack, words_at
from fastops._kernels.common import strided_copy
from fastops._kernels.map import layout, tiles
from fastops._kernels.map.job import JOB, MAX_DIMS, job_at, plan_at
from fastops._plan.operands import MAX_ELEMENTS
from fastops._runtime import capi, launcher, recycler, scheduler, threads

_BLOCKS_PER_WORKER = 8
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
    kind = capi.type_of(obj)
    if kind == process.ndarray:
        array = capi.array_at(obj)
        descr = capi.descr_at(array.descr)
        number = descr.number
        if _FIRST_USER_DTYPE <= number < _FIRST_USER_DTYPE + 28:  # bfloat16 is one of these
            number -= _FIRST_USER_DTYPE - 33
        elif not 0 <= number < 30:
            return 0
        return 0 if descr.byte_order == _FOREIGN_ORDER else 2 * number + (1 if array.ndim else 2)
    if kind == process.int:
        overflow = _word_on_stack()
        words_at(overflow)[0] = 0
        value = capi.int_value(obj, overflow)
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
    if not key or capi.tuple_size(operands) > _KEYED_OPERANDS:
        return 0
    for index in range(capi.tuple_size(operands)):
        code = _code_of(process, capi.tuple_items(operands)[index])
        if not code:
            return 0
        key = key << 8 | code
    return key


@helper
def _read_value(process: Any, obj: int, itemsize: int, slot: int) -> None:
    kind = capi.type_of(obj)
    if kind == process.ndarray and not itemsize:
        words_at(slot)[0] = capi.array_at(obj).data
    elif kind == process.ndarray:
        capi.copy_bytes(slot, capi.array_at(obj).data, itemsize)
    elif kind == process.float:
        floats_at(slot)[0] = capi.float_value(obj)
    elif kind == process.complex:
        floats_at(slot)[0], floats_at(slot)[1] = capi.real_value(obj), capi.imag_value(obj)
    elif kind == process.int:
        words_at(slot)[0] = capi.int_value(obj, _word_on_stack())
    else:
        words_at(slot)[0] = -1 if obj == process.true else 0


@helper
def _read_operands(process: Any, job: Any, operands: int) -> bool:
    job.count, job.rank = capi.tuple_size(operands) + 1, 0
    for operand in range(job.count):
        job.addresses[operand] = 0
    for operand in range(1, job.count):
        obj = capi.tuple_items(operands)[operand - 1]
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
    is_large, like = size >= recycler.SMALLEST, job.addresses[1] * (size < job.plan.streamed_bytes)
    result = launcher.new_array(process, descr, job.rank, shape, strides, is_large, like)
    if result:
        job.addresses[0] = capi.array_at(result).data
    return result


@helper
def plan_work(process: Any, job: Any, most_workers: int) -> float:
    """Choose the workers and tiles of a job whose axes are merged. Returns its estimated time."""
    elements = 1
    for axis in range(job.rank):
        elements *= job.extents[axis]
    work, estimate = job.work, tiles.estimate(job) * elements
    work.task = job.plan.task
    launcher.size_up(process, work, estimate, min(elements, most_workers))
    if elements:
        blocks = max(work.workers * _BLOCKS_PER_WORKER, estimate / _LARGEST_BLOCK)
        tiles.plan_tiles(job, elements + 64 if work.workers == 1 else int(elements / blocks))
    return estimate


@helper
def _run(process: Any, address: int, result: int) -> int:
    """Run a job whose axes are merged, and return the outcome."""
    job = job_at(address)
    work, estimate = job.work, plan_work(process, job, scheduler.MAX_WORKERS)
    if estimate and not (tiles.has_copy_kernels(job) and launcher.try_to_run(process, address)):
        return capi.new_pair(result, capi.new_bytes(address, _JOB_BYTES))
    if work.status or result == process.none:
        return capi.new_pair(result, capi.new_int(work.status))
    return result


def launch_natively(state: int, arguments: int, count: int) -> int:
    process = launcher.process_of(state)
    plan, operands, out = words_at(arguments)[0], words_at(arguments)[1], words_at(arguments)[2]
    checked = capi.type_of(plan) != process.dict
    if not checked:
        code = _key_of(process, operands, out)
        if not code:
            return capi.new_reference(process.none)
        key = capi.new_int(code)
        plan = capi.dict_get(plan, key) if key else 0
        if not plan:
            return key
        capi.decref(key)

    address, origins = _job_on_stack(), words_at(_dim_words())
    job = job_at(address)
    job.plan = plan_at(capi.array_at(plan).data)  # a copy
    if not checked:
        capi.decref(plan)
    if not _read_operands(process, job, operands):
        return capi.new_reference(process.none)
    if out != process.none:
        if not (capi.array_at(out).flag_bits & capi.WRITEABLE and layout.has_shape_of(job, out)):
            return capi.new_reference(process.none)
        layout.add_array(job, 0, out)
    layout.sort_axes(job, origins)
    if out == process.none and job.plan.result_descr:
        out = _new_result(process, job, origins)
        if not out:
            return 0
    elif checked or out == process.none or layout.output_is_clear(job):
        capi.incref(out)
    else:
        return capi.new_reference(process.none)
    layout.merge_axes(job)
    return _run(process, address, out)


def finish(pending: bytes) -> int:
    """Run a job that lacked a strided copy or threads. Returns its status."""
    job = np.frombuffer(pending, JOB)[0]
    staged = int(job["staged"])
    for operand in range(staged.bit_length()):
        if staged >> operand & 1:
            strided_copy.copy_kernel(int(job["plan"]["itemsizes"][operand]))
    return threads.finish(pending)


launch = launcher.lazy_builtin(launch_natively, globals(), "launch")
