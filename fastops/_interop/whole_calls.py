"""Takes a ufunc's plain calls whole, before NumPy cuts them into runs too short to share.

An inner loop sees `a[1:, 1:] + b` a row or a buffer at a time. So we also stand in for the ufunc's
`vectorcall`, which operators use too, and run NumPy's loop over the rows where they lie. That is
only for calls that leave NumPy nothing to decide: exact ndarrays of one dtype with their axes in C
order, scalars that plainly fit it, and at most an `out` that needs no cast and no copy.
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastops._interop import loop_blocks, replacements
from fastops._interop.loop_blocks import MAX_DIMS, MAX_OPERANDS, job_at, loop_at
from fastops._jit import gates, linking, native
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, floats_at, on_stack, struct, view_as, words_at
from fastops._runtime import capi, launcher

_SHORTEST_ROW = 256  # bytes; NumPy's buffers are quicker than a call for each shorter one
_UNBUFFERED_ROWS = 32  # except for so few that setting the buffers up takes longer
_MOST_ELEMENTS = 1 << 48
_LONGEST_UNPLANNED = 2_000  # nanoseconds, for which the GIL is kept
_DTYPE_NUMBERS = 16
_HEAD_BYTES = object.__basicsize__  # a float and a NumPy scalar have their value after it
_VECTORCALL_OFFSET = _HEAD_BYTES + 5 * WORD_BYTES  # where a type says where its objects have it
_COUNT_BITS = (1 << 63) - 1
_IS_BIG_ENDIAN = sys.byteorder == "big"
_NO_NUMBERS, _INTEGERS, _SINGLES, _DOUBLES = range(4)

_DTYPE = struct(
    loop=np.intp,
    descr=np.intp,  # null if there is no loop
    result_descr=np.intp,
    holds=np.intp,  # what Python's numbers become
    lowest=np.intp,  # of the ints that do so exactly
    highest=np.intp,
)
_STATE = struct(
    original=np.intp,
    process=np.intp,
    inputs=np.intp,
    name=np.intp,
    give_errors=np.intp,
    out_keyword=np.intp,
    out_may_be_positional=np.intp,
    dtypes=(np.uint8, _DTYPE_NUMBERS * _DTYPE.itemsize),
)
_DTYPE_BYTES, _DTYPES_OFFSET = _DTYPE.itemsize, _STATE.fields["dtypes"][1]  # type: ignore[index]
_state_at, _dtype_at = view_as(_STATE), view_as(_DTYPE)
_single_at = view_as(struct(value=np.float32))
_shape_on_stack = on_stack(MAX_DIMS * WORD_BYTES)
_values_on_stack = on_stack(MAX_OPERANDS * WORD_BYTES)


@helper
def _add_array(job: Any, operand: int, obj: int, descr: int) -> bool:
    array = capi.array_at(obj)
    if array.descr != descr or array.ndim > MAX_DIMS or not array.flag_bits & capi.ALIGNED:
        return False
    for axis in range(job.rank, array.ndim):
        job.extents[axis] = 1
        for each in range(MAX_OPERANDS):
            job.steps[axis, each] = 0
    job.rank, job.addresses[operand], inner = max(job.rank, array.ndim), array.data, 0
    for axis in range(array.ndim):
        extent = words_at(array.shape)[array.ndim - 1 - axis]
        step = words_at(array.strides)[array.ndim - 1 - axis]
        if extent != 1:
            if (job.extents[axis] != 1 and job.extents[axis] != extent) or 0 < abs(step) < inner:
                return False
            job.extents[axis], job.steps[axis, operand] = extent, step
            inner = max(inner, abs(step))
    return True


@helper
def _scalar_address(process: Any, dtype: Any, obj: int, slot: int) -> int:
    """Where the value is in this dtype, or null if NumPy should convert it."""
    kind, descr = capi.type_of(obj), capi.descr_at(dtype.descr)
    if kind == descr.scalar_type or (kind == process.float and dtype.holds == _DOUBLES):
        return obj + _HEAD_BYTES
    if kind == process.int and dtype.holds != _NO_NUMBERS:
        words_at(slot)[0] = 0
        integer = capi.int_value(obj, slot)
        if words_at(slot)[0] or not dtype.lowest <= integer <= dtype.highest:
            return 0
        if dtype.holds == _INTEGERS:
            words_at(slot)[0] = integer
            return slot + (WORD_BYTES - descr.itemsize) * _IS_BIG_ENDIAN
        value = float(integer)
    elif kind == process.float and dtype.holds == _SINGLES:
        value = floats_at(obj + _HEAD_BYTES)[0]
        if not (value == 0 or 1e-37 < abs(value) < 1e38):
            return 0
    else:
        return 0
    if dtype.holds == _SINGLES:
        _single_at(slot).value = value
    else:
        floats_at(slot)[0] = value
    return slot


@helper
def _dtype_for(address: int, process: Any, objects: Any) -> int:
    """The record for the first array's dtype, or null."""
    for operand in range(_state_at(address).inputs):
        if capi.type_of(objects[operand]) == process.ndarray:
            descr = capi.array_at(objects[operand]).descr
            number = capi.descr_at(descr).number
            if not 0 <= number < _DTYPE_NUMBERS:
                return 0
            record = address + _DTYPES_OFFSET + number * _DTYPE_BYTES
            return record if _dtype_at(record).descr == descr else 0
    return 0


@helper
def _add_inputs(process: Any, job: Any, dtype: Any, objects: Any, values: int) -> bool:
    job.loop, job.rank = dtype.loop, 0
    for operand in range(loop_at(job.loop).count - 1):
        obj = objects[operand]
        if capi.type_of(obj) != process.ndarray:
            slot = values + operand * WORD_BYTES
            job.addresses[operand] = _scalar_address(process, dtype, obj, slot)
            if not job.addresses[operand]:
                return False
        elif not _add_array(job, operand, obj, dtype.descr):
            return False
    elements = 1.0
    for axis in range(job.rank):
        elements *= job.extents[axis]
    job.elements = min(elements, _MOST_ELEMENTS)
    return 1 < job.elements < _MOST_ELEMENTS


@helper
def _add_out(process: Any, job: Any, operand: int, out: int, descr: int) -> bool:
    if capi.type_of(out) != process.ndarray:
        return False
    array = capi.array_at(out)
    # The top bit asks for a warning on a write.
    if array.ndim != job.rank or array.flag_bits < 0 or not array.flag_bits & capi.WRITEABLE:
        return False
    for axis in range(job.rank):
        if words_at(array.shape)[job.rank - 1 - axis] != job.extents[axis]:
            return False
    return _add_array(job, operand, out, descr)


@helper
def _lay_out_result(job: Any, operand: int, shape: Any) -> None:
    step = loop_at(job.loop).itemsizes[operand]
    for axis in range(job.rank):
        shape[job.rank - 1 - axis], job.steps[axis, operand] = job.extents[axis], step
        step *= job.extents[axis]


@helper
def _merge_axes(job: Any) -> None:
    rank = 0
    for axis in range(job.rank):
        if job.extents[axis] == 1:
            continue
        continues = rank > 0
        for operand in range(MAX_OPERANDS if rank else 0):
            reach = job.steps[rank - 1, operand] * job.extents[rank - 1]
            continues &= job.steps[axis, operand] == reach
        if continues:
            job.extents[rank - 1] *= job.extents[axis]
        else:
            job.extents[rank] = job.extents[axis]
            for operand in range(MAX_OPERANDS):
                job.steps[rank, operand] = job.steps[axis, operand]
            rank += 1
    job.rank = rank


@helper
def _is_better_buffered(process: Any, job: Any) -> bool:
    if job.elements <= _UNBUFFERED_ROWS * job.extents[0]:
        return False
    is_long = loop_blocks.estimate(job) >= 4 * loop_blocks.SHORTEST_SHARED
    workers = min(launcher.thread_count(process), 8) if is_long else 1
    return job.extents[0] * loop_at(job.loop).itemsizes[0] * workers < _SHORTEST_ROW


@helper
def _run(process: Any, address: int) -> int:
    """Returns the floating-point flags."""
    job = job_at(address)
    loop, nanoseconds = loop_at(job.loop), loop_blocks.estimate(job)
    if nanoseconds <= _LONGEST_UNPLANNED:
        replacements.take_flags(loop.host)
        loop_blocks.run_elements(job, 0, job.elements)
        return replacements.take_flags(loop.host)
    loop_blocks.plan_work(job, loop.task, nanoseconds)
    thread = capi.release_gil()
    launcher.run_now(process, address)
    capi.acquire_gil(thread)
    return job.work.status


@helper
def _try_call(address: int, objects: Any, out: int) -> int:
    """The result, null after an error, or -1 for a call that is NumPy's."""
    state, work, shape = _state_at(address), loop_blocks.job_on_stack(), _shape_on_stack()
    process, job, last = launcher.process_of(state.process), job_at(work), state.inputs
    record = _dtype_for(address, process, objects)
    if not (record and _add_inputs(process, job, _dtype_at(record), objects, _values_on_stack())):
        return -1
    descr, rank = _dtype_at(record).result_descr, job.rank
    if not out:
        _lay_out_result(job, last, words_at(shape))
    elif not _add_out(process, job, last, out, descr):
        return -1
    _merge_axes(job)
    if _is_better_buffered(process, job):
        return -1
    if not out:
        out = launcher.new_array(process, descr, rank, shape, 0, False, 0)
        if not out:
            return 0
        job.addresses[last] = capi.array_at(out).data
    elif loop_blocks.any_order_will_do(job):
        capi.incref(out)
    else:
        return -1
    flags = _run(process, work)
    if flags and not capi.error_occurred():
        call(state.give_errors, state.name, flags)
    if capi.error_occurred():
        capi.decref(out)
        return 0
    return out


def _vectorcall(address: int, arguments: int, _: int) -> int:
    state, words = _state_at(address), words_at(arguments)
    objects, keywords, extra = words_at(words[1]), words[3], (words[2] & _COUNT_BITS) - state.inputs
    if keywords:
        is_plain = extra == 0 and capi.tuple_size(keywords) == 1
        is_plain = is_plain and capi.tuple_items(keywords)[0] == state.out_keyword
    else:
        is_plain = extra == 0 or (extra == 1 and state.out_may_be_positional != 0)
    if is_plain:
        result = _try_call(address, objects, objects[state.inputs] if keywords or extra else 0)
        if result != -1:
            return result
    return call(state.original, words[0], words[1], words[2], words[3])


NATIVE = (_vectorcall,)


def _dtype_record(loop: replacements.Replacement) -> tuple[int, ...]:
    dtype, result = np.dtype(loop.code[0]), np.dtype(loop.code[-1])
    if dtype.kind in "iu":
        numbers = _INTEGERS, np.iinfo(dtype).min, min(np.iinfo(dtype).max, _COUNT_BITS)
    elif dtype.kind == "f":
        numbers = _SINGLES if dtype.itemsize == 4 else _DOUBLES, -(1 << 24), 1 << 24
    else:
        numbers = _NO_NUMBERS, 0, 0
    return capi.address_of(loop.state), id(dtype), id(result), *numbers


def _is_chosen(loop: replacements.Replacement) -> bool:
    """Whether NumPy picks this loop for inputs that all have its first dtype."""
    dtypes = tuple(np.dtype(letter) for letter in loop.code.replace("->", ""))
    try:
        chosen = loop.ufunc.resolve_dtypes((*[dtypes[0]] * loop.ufunc.nin, None))
    except TypeError:
        return False
    return all(a is b for a, b in zip(chosen, dtypes, strict=True)) and len({*loop.code[:-3]}) == 1


class Entrance:
    """Our `vectorcall` for one ufunc. Its `loops` must be installed for as long as it is."""

    def __init__(
        self, ufunc: np.ufunc, loops: Sequence[replacements.Replacement], gate: np.ndarray
    ) -> None:
        offset = ctypes.c_ssize_t.from_address(id(np.ufunc) + _VECTORCALL_OFFSET).value
        self._slot = ctypes.c_size_t.from_address(id(ufunc) + offset)
        self._state = state = linking.immortal(np.zeros(1, _STATE))
        self._ours, self._installed = int(gate["address"][0]), False
        name = linking.immortal(ctypes.create_string_buffer(ufunc.__name__.encode()))
        state["process"], state["inputs"] = id(launcher.process_state()), ufunc.nin
        state["name"] = ctypes.addressof(name)
        state["give_errors"] = capi.numpy_api(capi.UfuncApi.GIVE_ERRORS)
        state["out_keyword"] = id(linking.immortal(sys.intern("out")))
        state["out_may_be_positional"] = ufunc not in (np.maximum, np.minimum)  # NumPy warns
        records = state["dtypes"][0].view(_DTYPE)
        for loop in filter(_is_chosen, loops):
            records[np.dtype(loop.code[0]).num] = _dtype_record(loop)
        gate["function"], gate["state"] = native.address_of(_vectorcall), capi.address_of(state)

    def install(self) -> None:
        self._state["original"] = self._slot.value
        self._slot.value, self._installed = self._ours, True

    def remove(self) -> None:
        if self._installed:
            self._slot.value, self._installed = int(self._state["original"][0]), False


def make_entrances(loops: Sequence[replacements.Replacement]) -> Iterator[Entrance]:
    by_ufunc: dict[np.ufunc, list[replacements.Replacement]] = {}
    for loop in loops:
        if loop.ufunc is not np.power:  # which has rules of its own for some scalars
            by_ufunc.setdefault(loop.ufunc, []).append(loop)
    table = gates.new_gates([gates.Size.NOWHERE] * len(by_ufunc))
    for index, (ufunc, its_loops) in enumerate(by_ufunc.items()):
        yield Entrance(ufunc, its_loops, table[index : index + 1])
