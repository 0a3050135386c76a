"""Inner loops with NumPy's calling convention, which run our pointwise engine."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastops._core.dtypes import DType
from fastops._interop import replacements
from fastops._interop.ufunc_formulas import flagged_formula
from fastops._interop.ufunc_routes import EXACT_EXPONENTS, ROUTES, Route
from fastops._jit import linking, native
from fastops._jit.native import helper
from fastops._jit.pointers import atomic_add, call, on_stack, struct, view_as, words_at
from fastops._kernels.common import strided_copy
from fastops._kernels.map import entry, layout
from fastops._kernels.map.job import JOB, job_at, plan_at
from fastops._kernels.map.loops import Input, make_plan
from fastops._runtime import capi, launcher, scheduler

SMALLEST = 512  # elements; a shorter run cannot repay planning its tiles, let alone a compile
_ANY_ORDER, _FORWARDS, _ONE_BY_ONE = range(3)
_STATE = struct(
    plan=np.intp,  # null until the first call has compiled it
    host=replacements.HOST,
    gate=np.intp,
    compile=np.intp,  # a Python callable
    operands=np.intp,
    is_exact=np.intp,  # whether NumPy's loop has the same bits, and so may take any overlap
    # Bit patterns of a single second operand for which NumPy has a better way.
    exempt_count=np.intp,
    exempt=(np.intp, len(EXACT_EXPONENTS)),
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
    # `reduce` and `accumulate` feed each result back, so they are a chain of small calls.
    step = job.steps[0, 0]
    if job.count == 3 and job.steps[0, 1] == step and job.addresses[1] + step == job.addresses[0]:
        return False
    return job.extents[0] > 0 and not (state.is_exact and _order_needed(job) != _ANY_ORDER)


@helper
def _order_needed(job: Any) -> int:
    """NumPy leaves overlaps to the loop if going forwards, an element at a time, is right."""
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


def _inner_loop(address: int, arguments: int, _: int) -> int:
    state, words, work = _state_at(address), words_at(arguments), _job_on_stack()
    job, flags = job_at(work), replacements.take_flags(state.host)
    if not atomic_add(address, 0):  # the plan
        replacements.call_python(state.compile)
    ours = state.plan != 0 and _describe(state, job, words)
    order = _order_needed(job) if ours else _ANY_ORDER
    if order == _ONE_BY_ONE:
        flags |= _run_one_by_one(job)
    elif ours:
        process = launcher.process_of(state.host.process)
        # One thread takes the tiles in order, and reads each vector before it stores one.
        entry.plan_work(process, job, 1 if order == _FORWARDS else scheduler.MAX_WORKERS)
        replacements.find_threads(state.host, job.work)
        launcher.run_now(process, work)
        flags |= job.work.status
    replacements.take_flags(state.host)
    replacements.raise_flags(state.host, flags)
    original = replacements.gate_at(state.gate).original
    return 0 if ours else call(original, words[0], words[1], words[2], words[3])


class _KernelLoop(replacements.Replacement):
    """Our loop for one dtype of one ufunc. It compiles on its first long run."""

    def __init__(self, ufunc: np.ufunc, code: str, route: Route, dtype: DType) -> None:
        state = np.zeros(1, _STATE)
        super().__init__(ufunc, code, _inner_loop, state, SMALLEST)
        self._route, self._dtype, self._compiling = route, dtype, False
        state["compile"] = id(linking.immortal(self._compile))
        state["operands"] = ufunc.nargs
        state["is_exact"] = route.accelerates == {np.dtype(np.float16)}
        if ufunc is np.power:
            state["exempt_count"] = len(EXACT_EXPONENTS)
            state["exempt"] = np.array(EXACT_EXPONENTS, dtype).view(f"u{dtype.itemsize}")

    def _compile(self) -> None:
        with native.compiling():
            if self._compiling or self.state["plan"]:  # compiling may itself call this ufunc
                return
            self._compiling = True
            try:
                dtype = self._dtype
                formula = flagged_formula(self._route, dtype, underflow=True)
                inputs = (Input(dtype, dtype, uniform=False),) * self.ufunc.nin
                strided_copy.copy_kernel(dtype.itemsize)
                with np.errstate(all="ignore"):
                    plan = linking.immortal(make_plan(formula, inputs, dtype, dtype))
                self.state["plan"] = plan.ctypes.data
            finally:
                self._compiling = False


def make_replacements() -> Iterator[replacements.Replacement]:
    for ufunc, route in ROUTES.items():
        for dtype in route.accelerates:
            if (code := f"{dtype.char * ufunc.nin}->{dtype.char}") in ufunc.types:
                yield _KernelLoop(ufunc, code, route, dtype)
