"""A pointwise kernel as a launch in a plan: its job is laid out once and copied for each block."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastops._jit import native
from fastops._jit.pointers import call, on_stack, words_at
from fastops._kernels.common.strided_copy import copy_kernel
from fastops._kernels.map import entry, layout
from fastops._kernels.map.job import JOB, MAX_OPERANDS, job_at
from fastops._plan import grid
from fastops._plan.overlap import starts_together
from fastops._plan.refs import Ref
from fastops._plan.steps import Host
from fastops._plan.strides import Shape, broadcast_strides, layout_of
from fastops._runtime import capi, launcher, scheduler
from fastops._simd.lang import records
from fastops._simd.lang.records import Address, Int

_STEPS_OFFSET = JOB.fields["steps"][1]  # type: ignore[index]
_AXIS_BYTES = JOB["steps"].itemsize // len(np.zeros((), JOB)["steps"])


class _Plan(NamedTuple):
    job: Address
    job_bytes: Int


class _Arguments(NamedTuple):
    operands: Annotated[Address, MAX_OPERANDS]


_plan_at, _arguments_at = records.view(_Plan), records.view(_Arguments)
_job_on_stack, _origins_on_stack = on_stack(JOB.itemsize), on_stack(JOB["extents"].itemsize)


def _run_block(work: int, block: int, worker: int) -> int:
    plan, given = _plan_at(grid.plan_of(work)), _arguments_at(grid.arguments_at(work)).operands
    address = _job_on_stack()
    capi.copy_bytes(address, plan.job, plan.job_bytes)
    job = job_at(address)
    for operand in range(job.count):
        if not job.plan.uniform >> operand & 1:
            job.addresses[operand] = given[operand]
        elif not job.plan.itemsizes[operand]:  # an array that is passed by its address
            job.values[operand, 0] = given[operand]
        elif operand:
            value = job.values[operand].ctypes.data
            capi.copy_bytes(value, given[operand], job.plan.itemsizes[operand])
    return call(job.plan.task, address, block, worker)


def _lay_out(address: int, state: int, _: int) -> int:
    job = job_at(address)
    layout.sort_axes(job, words_at(_origins_on_stack()))
    layout.merge_axes(job)
    entry.plan_work(launcher.process_of(state), job, scheduler.MAX_WORKERS)
    return 0


def result_order(shape: Shape, arrays: Sequence[Ref]) -> list[int] | None:
    """The order of a new result's axes in memory, by the rule that `entry` follows."""
    rank = len(shape)
    if rank < 2 or all(x.flags.c_contiguous for x in arrays):
        return None
    steps = np.array([broadcast_strides(layout_of(x), rank) for x in arrays]).T[::-1]
    job = SimpleNamespace(rank=rank, count=len(arrays), extents=[1] * rank, steps=steps)
    origins = [0] * rank
    layout.sort_axes(job, origins)
    return [rank - 1 - origin for origin in reversed(origins)]


def launch(
    plan: np.ndarray, shape: Shape, out: Ref | None, inputs: Sequence[Ref], on_status: Host | None
) -> None:
    """`plan` is from `make_plan`."""
    memory, rank, operands = np.zeros(1, JOB), len(shape), [out, *inputs]
    job: Any = memory[0]
    job["plan"], job["count"], job["rank"] = plan[0], len(operands), rank
    job["extents"][:rank] = shape[::-1]
    for index, operand in enumerate(operands):
        if operand is not None:
            job["steps"][:rank, index] = broadcast_strides(layout_of(operand), rank)[::-1]
            # Laying out asks only whether an input has the output's address.
            job["addresses"][index] = not starts_together(operand, out)
    state = id(launcher.process_state())
    native.from_python(native.address_of(_lay_out))(capi.address_of(memory), state, 0)
    for index, operand in enumerate(operands):
        if operand is not None and job["staged"] >> index & 1:
            copy_kernel(operand.itemsize)
    used = memory.view(np.uint8)[: _STEPS_OFFSET + job["rank"] * _AXIS_BYTES].copy()
    work = job["work"]
    sizes = int(work["blocks"]), int(work["nanoseconds"]), _Plan(used, used.size)
    blocks = grid.Grid(native.address_of(_run_block), *sizes, int(work["workers"]))
    blocks.launch(_Arguments(operands), on_status)
