"""`Array`'s ufunc calls, without Python.

A short, dense call of floats goes straight to NumPy's own inner loop. A large one runs our kernel,
whose plan Python makes once for each kind of operands. The rest is forwarded, or left to Python.
"""

from typing import Any

import numpy as np

from fastops._interop.entry import forwarding
from fastops._interop.entry.forwarding import arguments_on_stack, is_array, shared_at
from fastops._interop.routes.table import SMALLEST
from fastops._interop.ufunc_formulas import ASK_NUMPY
from fastops._interop.ufunc_routes import COMPUTE_BOUND
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, floats_at, on_stack, struct, view_as, words_at
from fastops._runtime import capi, launcher, recycler

DECLINED = 1  # in place of a result
_LARGEST_SINGLE = 3e38  # a Python float past this may overflow, and warn, on its way to float32
_EXACT_IN_SINGLE = 1 << 24

# What all ufuncs need: Python objects, and functions of NumPy's C API and of ours.
COMMON = struct(
    shared=np.intp,
    **dict.fromkeys(("float", "int", "bool", "complex", "number", "scalar"), np.intp),
    descrs=(np.intp, 3),  # float64, float32 and bool
    scalar_types=(np.intp, 2),
    records=np.intp,  # a dict of `UFUNC`s
    errstate=np.intp,  # NumPy's context variable
    quiet_errstate=np.intp,  # the last of its values that was seen to ignore underflow
    **dict.fromkeys(("check_errstate", "learn", "finish", "as_asked"), np.intp),  # callables
    **dict.fromkeys(("from_scalar", "take_flags", "give_errors"), np.intp),
    launch=np.intp,  # the address of the pointer to `map.entry`'s function, null until it is needed
    process=np.intp,
    callers=np.intp,
)
UFUNC = struct(
    ufunc=np.intp,
    name=np.intp,
    inputs=np.intp,
    plans=np.intp,  # a dict, by the keys of `map.entry`
    refused=np.intp,  # a dict of the keys that have none
    smallest=np.intp,  # elements, for our kernel
    largest_direct=np.intp,  # for NumPy's loop, where it can take the whole call
    loops=(np.intp, 2),  # where NumPy keeps its loops for float64 and float32, if it has them
    loop_data=(np.intp, 2),
    gives_bool=np.intp,
    keeps=np.intp,  # a bit for each dtype number that is also the result's
)
common_at, ufunc_at = view_as(COMMON), view_as(UFUNC)
_method_at, _single_at = view_as(forwarding.METHOD), view_as(struct(value=np.float32))
_words_on_stack = on_stack(8 * WORD_BYTES)


@helper
def result_size(common: Any, inputs: Any, count: int) -> int:
    """Or -1 unless all the inputs are plain arrays, `Array`s or numbers."""
    shared, rank = shared_at(common.shared), 0
    for index in range(count):
        kind = capi.type_of(inputs[index])
        if is_array(shared, inputs[index]):
            rank = max(rank, capi.array_at(inputs[index]).ndim)
        elif kind not in (common.float, common.int, common.bool, common.complex) and not (
            capi.is_subtype(kind, common.number) and capi.is_static_type(kind)
        ):
            return -1
    size = 1.0
    for back in range(1, rank + 1):
        extent = 1
        for index in range(count):
            array = capi.array_at(inputs[index])
            if is_array(shared, inputs[index]) and array.ndim >= back:
                own = words_at(array.shape)[array.ndim - back]
                extent = extent if own == 1 else own
        size *= extent
    return int(min(size, 2.0**60))


@helper
def _has_shape_of(a: Any, b: Any) -> bool:
    same = a.ndim == b.ndim
    for axis in range(a.ndim if same else 0):
        same &= words_at(a.shape)[axis] == words_at(b.shape)[axis]
    return same


@helper
def _stride_in_line(obj: int, model: Any) -> int:
    """If the array is like the model and one run of elements, their stride. Else 0."""
    array = capi.array_at(obj)
    if array.descr != model.descr or not (
        array.flag_bits & capi.ALIGNED and _has_shape_of(array, model)
    ):
        return 0
    if array.flag_bits & capi.C_CONTIGUOUS:
        return capi.descr_at(array.descr).itemsize
    return words_at(array.strides)[0] if array.ndim == 1 else 0


@helper
def _read_number(common: Any, obj: int, is_single: int, slot: int) -> bool:
    """Store it in the loop's dtype, if that is exactly what NumPy would do."""
    kind = capi.type_of(obj)
    if kind == common.scalar_types[is_single]:
        capi.copy_bytes(slot, obj + capi.SCALAR_VALUE, 4 if is_single else 8)
        return True
    if kind == common.float:
        value, limit = capi.float_value(obj), _LARGEST_SINGLE
    elif kind == common.int:
        words_at(slot)[0] = 0
        value, limit = float(capi.int_value(obj, slot)), _EXACT_IN_SINGLE
        limit = 0 if words_at(slot)[0] else limit
    else:
        return False
    if is_single:
        _single_at(slot).value = value
    else:
        floats_at(slot)[0] = value
    return abs(value) < limit


@helper
def _run_numpys_loop(common: Any, ufunc: Any, inputs: Any, out: int, size: int) -> int:
    shared, count = shared_at(common.shared), ufunc.inputs
    first = inputs[0] if is_array(shared, inputs[0]) else inputs[count - 1]
    if not (size and count < 3 and is_array(shared, first)):
        return DECLINED
    model = capi.array_at(first)
    is_single = np.intp(model.descr == common.descrs[1])
    if not (model.ndim and model.descr == common.descrs[is_single] and ufunc.loops[is_single]):
        return DECLINED
    pointers, steps, values = _words_on_stack(), _words_on_stack(), _words_on_stack()
    data, strides = words_at(pointers), words_at(steps)
    for index in range(count):
        if is_array(shared, inputs[index]):
            data[index] = capi.array_at(inputs[index]).data
            strides[index] = _stride_in_line(inputs[index], model)
            if not strides[index]:
                return DECLINED
        else:
            data[index], strides[index] = values + index * WORD_BYTES, 0
            if not _read_number(common, inputs[index], is_single, data[index]):
                return DECLINED

    if out:
        data[count], strides[count] = capi.array_at(out).data, _stride_in_line(out, model)
        if ufunc.gives_bool or strides[count] <= 0 or not capi.is_plainly_writable(out):
            return DECLINED
        for index in range(count):
            gap, reach = data[index] - data[count], size * (abs(strides[index]) + strides[count])
            if abs(gap) < reach and (gap or strides[index] != strides[count]):
                is_apart = gap >= size * strides[count] or gap + size * strides[index] <= 0
                if strides[index] <= 0 or not is_apart:
                    return DECLINED
        capi.incref(out)
    else:
        descr = common.descrs[2] if ufunc.gives_bool else model.descr
        is_large = size * capi.descr_at(descr).itemsize >= recycler.SMALLEST
        process = launcher.process_of(common.process)
        out = launcher.new_array(process, descr, model.ndim, model.shape, 0, is_large, model.data)
        if not out:
            return 0
        capi.set_type(out, shared.Array)
        data[count], strides[count] = capi.array_at(out).data, capi.descr_at(descr).itemsize

    words_at(values)[count] = size
    call(common.take_flags)
    loop = words_at(ufunc.loops[is_single])[0]
    thread = capi.release_gil() if size >= COMPUTE_BOUND else 0
    call(loop, pointers, values + count * WORD_BYTES, steps, ufunc.loop_data[is_single])
    if thread:
        capi.acquire_gil(thread)
    flags = call(common.take_flags) & 15
    if capi.error_occurred() or (flags and np.int32(call(common.give_errors, ufunc.name, flags))):
        capi.decref(out)
        return 0
    return out


@helper
def _suits_our_kernel(common: Any, inputs: Any, count: int, out: int) -> bool:
    """Inputs that agree on C order give it to the result, by NumPy's rule and by ours."""
    for index in range(count):
        obj = inputs[index]
        if capi.type_of(obj) == common.float:
            if _LARGEST_SINGLE < abs(capi.float_value(obj)) < np.inf:
                return False
        elif not out and is_array(shared_at(common.shared), obj):
            array, outer = capi.array_at(obj), 1 << 62
            for axis in range(array.ndim):
                stride = abs(words_at(array.strides)[axis])
                if stride and words_at(array.shape)[axis] > 1:
                    if stride >= outer:
                        return False
                    outer = stride
    return not out or capi.is_plainly_writable(out)


@helper
def _ignores_underflow(common: Any) -> int:
    """1 or 0, or -1 with a Python error."""
    slot = _words_on_stack()
    if capi.get_context_value(common.errstate, 0, slot):
        return -1
    value = words_at(slot)[0]
    answer = 1
    if value != common.quiet_errstate:
        reply = capi.call_with(common.check_errstate, value)
        answer = capi.index_value(reply) if reply else -1
        capi.decref(reply)
    capi.decref(value)
    return answer


@helper
def _settled(common: Any, ufunc: Any, outcome: int) -> int:
    """A launch that has flags, or has yet to run. From here, a warning names the user's line."""
    result, status = capi.tuple_items(outcome)[0], capi.tuple_items(outcome)[1]
    has_run = capi.type_of(status) == common.int
    status = capi.new_reference(status) if has_run else capi.call_with(common.finish, status)
    flags = capi.index_value(status) if status else 0
    if flags & ASK_NUMPY:
        result = DECLINED
    elif not status or (flags and np.int32(call(common.give_errors, ufunc.name, flags))):
        result = 0
    else:
        capi.incref(result)
    capi.decref(status)
    capi.decref(outcome)
    return result


@helper
def _launch(common: Any, ufunc: Any, call_words: int) -> int:
    """The words are the ufunc, a place for the key, the plans, the operands and `out` or None."""
    shared, words = shared_at(common.shared), words_at(call_words)
    for _ in range(2):
        launch = words_at(common.launch)[0]
        if launch:
            outcome = call(launch, common.process, call_words + 2 * WORD_BYTES, 3)
        else:
            outcome = capi.new_int(0)
        if not outcome or capi.type_of(outcome) == shared.ndarray:
            return outcome
        words[1] = outcome
        if capi.type_of(outcome) == shared.tuple:
            return _settled(common, ufunc, outcome)
        if outcome == shared.none or capi.dict_has(ufunc.refused, outcome):
            reply = capi.new_reference(shared.none)
        else:
            reply = capi.call_object(common.learn, call_words, 5, 0)
        capi.decref(outcome)
        if not reply:
            return 0
        capi.decref(reply)
        if reply == shared.none:
            break
    return DECLINED


@helper
def _run_our_kernel(common: Any, ufunc: Any, inputs: Any, out: int) -> int:
    shared, count = shared_at(common.shared), ufunc.inputs
    if not _suits_our_kernel(common, inputs, count, out):
        return DECLINED
    is_quiet = _ignores_underflow(common)
    if is_quiet <= 0:
        return 0 if is_quiet else DECLINED
    operands = capi.new_tuple(count)
    target = forwarding.unwrapped(shared, out or shared.none) if operands else 0
    is_whole = target != 0
    for index in range(count if target else 0):
        obj = inputs[index]
        if capi.is_subtype(capi.type_of(obj), common.number):
            obj = call(common.from_scalar, obj, 0)
        else:
            obj = forwarding.unwrapped(shared, obj)
        capi.tuple_items(operands)[index] = obj
        is_whole &= obj != 0
    result = 0
    if is_whole:
        words = _words_on_stack()
        words_at(words)[0], words_at(words)[2] = ufunc.ufunc, ufunc.plans
        words_at(words)[3], words_at(words)[4] = operands, target
        result = _launch(common, ufunc, words)
    capi.decref(operands)
    capi.decref(target)
    if result > DECLINED and out:
        capi.decref(result)
        return capi.new_reference(out)
    return forwarding.wrapped(shared, result) if result > DECLINED else result


@helper
def run(common: Any, record: int, inputs: Any, out: int, size: int) -> int:
    """The result, null with a Python error, or `DECLINED`."""
    ufunc = ufunc_at(record)
    if size < ufunc.largest_direct:
        result = _run_numpys_loop(common, ufunc, inputs, out, size)
        if result != DECLINED or size < ufunc.smallest:
            return result
    return _run_our_kernel(common, ufunc, inputs, out)


def call_ufunc(state: int, words: int, _: int) -> int:
    """`__array_ufunc__`. The method's `numpys` is the `COMMON` record."""
    method = _method_at(state)
    common, (self, given, count, names) = common_at(method.numpys), capi.method_call_at(words)
    shared, keywords = shared_at(common.shared), capi.tuple_size(names) if names else 0
    total, result = count - 2 + keywords, DECLINED
    if capi.type_of(self) == shared.Array and count > 2 and total <= forwarding.MOST_ARGUMENTS:
        if capi.same_text(words_at(given)[1], shared.call):
            result = _call_ufunc(common, given, count - 2, names)
        elif not forwarding.has_odd_keyword(shared, names):
            result = _call_ufunc_method(shared, given, count - 2, names, total)
    if result == DECLINED:
        return forwarding.call_generally(method, self, given, count, names)
    if result and capi.is_subtype(capi.type_of(result), common.scalar):
        scalar, result = result, capi.call_with(common.as_asked, result)
        capi.decref(scalar)
    return result


@helper
def _call_ufunc(common: Any, given: int, count: int, names: int) -> int:
    """The objects at `given` are the ufunc, "__call__", the inputs and the keywords' values."""
    shared, ufunc, first = shared_at(common.shared), words_at(given)[0], given + 2 * WORD_BYTES
    inputs, out, keywords = words_at(first), 0, capi.tuple_size(names) if names else 0
    if keywords == 1 and capi.same_text(capi.tuple_items(names)[0], shared.out):
        outs = inputs[count]
        if capi.type_of(outs) != shared.tuple or capi.tuple_size(outs) != 1:
            return DECLINED
        out, keywords = capi.tuple_items(outs)[0], 0
        if not is_array(shared, out):
            return DECLINED
    size, found = result_size(common, inputs, count), capi.dict_get(common.records, ufunc)
    record = capi.array_at(found).data if found else 0  # which lives for ever
    capi.decref(found)
    if record and size >= 0 and not keywords and count == ufunc_at(record).inputs:
        result = run(common, record, inputs, out, size)
        if result != DECLINED:
            return result
    largest = forwarding.largest_size(shared, inputs, count)
    is_small = max(size, largest) < COMPUTE_BOUND if record else largest < SMALLEST
    if not is_small or (not out and forwarding.has_odd_keyword(shared, names)):
        return DECLINED
    if not out:
        return forwarding.forward(shared, ufunc, first, count, names)
    objects = arguments_on_stack()
    capi.copy_bytes(objects, first, count * WORD_BYTES)
    words_at(objects)[count] = out
    return forwarding.forward(shared, ufunc, objects, count, names)


@helper
def _call_ufunc_method(shared: Any, given: int, count: int, names: int, total: int) -> int:
    ufunc, name, first = words_at(given)[0], words_at(given)[1], given + 2 * WORD_BYTES
    size = forwarding.largest_size(shared, words_at(first), total)
    if size >= SMALLEST and size >= forwarding.smallest_routed(shared, name, False):
        return DECLINED
    function = capi.get_attribute(ufunc, name)
    result = forwarding.forward(shared, function, first, count, names) if function else 0
    capi.decref(function)
    return result
