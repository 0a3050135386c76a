"""Inner loops with NumPy's calling convention, which run our pointwise engine.

NumPy may call one with or without the GIL, from any thread, and even after it has been replaced
again. So their memory is never freed.
"""

import ctypes
import functools
from typing import Any

import numpy as np

from fastops._core.dtypes import DType
from fastops._interop.ufunc_formulas import flagged_formula
from fastops._interop.ufunc_routes import EXACT_EXPONENTS, Route
from fastops._jit import internals, native
from fastops._jit.native import helper
from fastops._jit.pointers import atomic_add, call, on_stack, struct, view_as, words_at
from fastops._kernels.common import strided_copy
from fastops._kernels.map import entry, layout
from fastops._kernels.map.job import JOB, job_at, plan_at
from fastops._kernels.map.loops import Input, make_plan
from fastops._runtime import capi, launcher, scheduler

_FLAGS = 4
_ANY_ORDER, _FORWARDS, _ONE_BY_ONE = range(3)
_STATE = struct(
    plan=np.intp,  # null until the first call has compiled it
    original=np.intp,
    compile=np.intp,  # a Python callable
    take_flags=np.intp,
    process=np.intp,
    operands=np.intp,
    is_exact=np.intp,  # whether NumPy's loop has the same bits, and so may take the reductions
    # Bit patterns of a single second operand for which NumPy has a better way.
    exempt_count=np.intp,
    exempt=(np.intp, len(EXACT_EXPONENTS)),
    # A division that raises each flag.
    numerators=(np.float64, _FLAGS),
    denominators=(np.float64, _FLAGS),
    quotient=np.float64,
)
_state_at, _job_on_stack, _word_on_stack = view_as(_STATE), on_stack(JOB.itemsize), on_stack(8)
_pointers_on_stack = on_stack(4 * 8)


@helper
def _describe(state: Any, job: Any, words: Any) -> bool:
    """Fill in the job. False for a call that is NumPy's."""
    addresses, steps = words_at(words[0]), words_at(words[2])
    job.plan = plan_at(state.plan)
    job.count, job.rank = state.operands, 0
    layout.add_axis(job)
    layout.add_axis(job)
    job.extents[0] = words_at(words[1])[0]
    for operand in range(job.count):
        position = operand - 1 if operand else job.count - 1  # NumPy lists the output last
        job.addresses[operand], job.steps[0, operand] = addresses[position], steps[position]
    if state.exempt_count and steps[1] == 0 and job.extents[0]:
        pattern = _word_on_stack()
        words_at(pattern)[0] = 0
        capi.copy_bytes(pattern, addresses[1], job.plan.itemsizes[2])
        for index in range(state.exempt_count):
            if words_at(pattern)[0] == state.exempt[index]:
                return False
    return job.extents[0] > 0 and not (state.is_exact and _order_needed(job) != _ANY_ORDER)


@helper
def _order_needed(job: Any) -> int:
    """NumPy leaves overlaps to the loop if going forwards, an element at a time, is right.

    Either an input runs ahead of the output, or `reduce` or `accumulate` feeds the output back.
    """
    size, count, order = job.plan.itemsizes[0], job.extents[0], _ANY_ORDER
    if count == 1 or layout.output_is_clear(job):
        return _ANY_ORDER
    direction = 1 if job.steps[0, 0] > 0 else -1
    step = job.steps[0, 0] * direction
    if step < size:
        return _ONE_BY_ONE
    for operand in range(1, job.count):
        its_step = job.steps[0, operand] * direction
        lead = (job.addresses[operand] - job.addresses[0]) * direction
        reach = its_step * (count - 1)
        if lead + max(reach, 0) + size <= 0 or lead + min(reach, 0) >= step * (count - 1) + size:
            continue
        if its_step == step and (lead == 0 or size <= lead % step <= step - size):
            continue  # in place, or in the gaps between the output's elements
        order = max(order, _FORWARDS if lead >= 0 and its_step >= step else _ONE_BY_ONE)
    return order


@helper
def _run_one_by_one(job: Any) -> int:
    address, status = _pointers_on_stack(), 0
    pointers = words_at(address)
    pointers[job.count] = False  # no streaming
    for index in range(job.extents[0]):
        for operand in range(job.count):
            pointers[operand] = job.addresses[operand] + index * job.steps[0, operand]
        status |= call(job.plan.loop, address, 0, 1)
    return status


@helper
def _compile(state: Any) -> None:
    """An exception, such as Ctrl-C's, stays set, and NumPy raises it when the ufunc ends."""
    thread = capi.enter_python()
    if not capi.error_occurred():
        capi.decref(capi.call_object(state.compile, 0, 0, 0))
    capi.leave_python(thread)


def _inner_loop(address: int, arguments: int, _: int) -> int:
    state, words, work = _state_at(address), words_at(arguments), _job_on_stack()
    job, flags = job_at(work), call(state.take_flags) & 15
    if not atomic_add(address, 0):  # the plan
        _compile(state)
    ours = state.plan != 0 and _describe(state, job, words)
    order = _order_needed(job) if ours else _ANY_ORDER
    if order == _ONE_BY_ONE:
        flags |= _run_one_by_one(job)
    elif ours:
        process = launcher.process_of(state.process)
        # One thread takes the tiles in order, and reads each vector before it stores one.
        entry.plan_work(process, job, 1 if order == _FORWARDS else scheduler.MAX_WORKERS)
        launcher.run_now(process, work)
        flags |= job.work.status
    call(state.take_flags)
    for flag in range(_FLAGS):
        if flags >> flag & 1:
            state.quotient = state.numerators[flag] / state.denominators[flag]
    return 0 if ours else call(state.original, words[0], words[1], words[2], words[3])


def type_code(ufunc: np.ufunc, dtype: DType) -> str:
    return f"{dtype.char * ufunc.nin}->{dtype.char}"


class Replacement:
    """Our loop for one dtype of one ufunc. It compiles on its first call."""

    def __init__(self, ufunc: np.ufunc, route: Route, dtype: DType) -> None:
        self._ufunc, self._route, self._dtype = ufunc, route, dtype
        self._installed = self._compiling = False
        self._state = state = internals.immortal(np.zeros(1, _STATE))
        state["compile"] = id(internals.immortal(self._compile))
        state["take_flags"] = capi.numpy_api(capi.UfuncApi.TAKE_FLAGS)
        state["process"] = id(launcher.process_state())
        state["operands"] = ufunc.nargs
        state["is_exact"] = route.accelerates == {np.dtype(np.float16)}
        if ufunc is np.power:
            state["exempt_count"] = len(EXACT_EXPONENTS)
            state["exempt"] = np.array(EXACT_EXPONENTS, dtype).view(f"u{dtype.itemsize}")
        state["numerators"], state["denominators"] = (1, 1e300, 1e-300, 0), (0, 1e-300, 1e300, 0)
        self._address = internals.bind(native.address_of(_inner_loop), state.ctypes.data, arity=4)

    def _compile(self) -> None:
        with native.compiling():
            if self._compiling or self._state["plan"]:  # compiling may itself call this ufunc
                return
            self._compiling = True
            try:
                dtype = self._dtype
                formula = flagged_formula(self._route, dtype, underflow=True)
                inputs = (Input(dtype, dtype, uniform=False),) * self._ufunc.nin
                strided_copy.copy_kernel(dtype.itemsize)
                with np.errstate(all="ignore"):
                    plan = internals.immortal(make_plan(formula, inputs, dtype, dtype))
                self._state["plan"] = plan.ctypes.data
            finally:
                self._compiling = False

    def install(self) -> None:
        code = type_code(self._ufunc, self._dtype)
        capi.replace_loop(self._ufunc, code, self._address, self._state["original"].ctypes.data)
        self._installed = True

    def remove(self) -> None:
        if self._installed:
            code = type_code(self._ufunc, self._dtype)
            capi.replace_loop(self._ufunc, code, int(self._state["original"][0]))
            self._installed = False


@functools.cache
def check_that_numpy_allows_it() -> None:
    """A NumPy may keep its own pointer to a loop, and never see the replacement."""
    ufunc, code, calls = np.spacing, "d->d", []
    words = [ctypes.c_void_p] * 4
    original = ctypes.c_size_t()

    def spy(*arguments: int) -> None:
        calls.append(True)
        ctypes.CFUNCTYPE(None, *words)(original.value)(*arguments)

    loop = internals.immortal(ctypes.CFUNCTYPE(None, *words)(spy))
    ufunc(np.ones(2))
    capi.replace_loop(
        ufunc, code, ctypes.cast(loop, ctypes.c_void_p).value, ctypes.addressof(original)
    )
    try:
        ufunc(np.ones(2))
    finally:
        capi.replace_loop(ufunc, code, original.value)
    if not calls:
        raise RuntimeError(
            f"accelerate: NumPy {np.__version__} ignores replaced ufunc loops; use fastops.asarray"
        )
