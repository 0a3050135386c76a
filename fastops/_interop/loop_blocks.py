"""Runs one of NumPy's own inner loops over strided operands, in blocks that workers share."""

from typing import Any

import numpy as np

from fastops._core.intmath import ceil_div, round_up
from fastops._interop import replacements
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._runtime import launcher, scheduler

MAX_OPERANDS, MAX_DIMS = 4, 8
# In nanoseconds. Shorter work gains less from a second core than moving its data there costs.
SHORTEST_SHARED = 12_000
_SHORTEST_BLOCK, _LONGEST_BLOCK = 4_000, 200_000
_BLOCKS_PER_WORKER = 4  # few, since the prefetcher starts anew on each
_ROW_COST = 6
_EACH_OPERAND = (np.intp, MAX_OPERANDS)

# One loop of one ufunc. As in NumPy, the output is the last operand.
LOOP = struct(
    host=replacements.HOST,
    gate=np.intp,
    data=np.intp,  # the loop's last argument
    task=np.intp,
    count=np.intp,
    itemsizes=_EACH_OPERAND,
    cost=np.float64,  # nanoseconds per element, roughly
    reduce_task=np.intp,  # null unless a reduction may be split
    is_sum=np.intp,
    zero=(np.intp, 2),  # the value that changes no sum
    parts=np.intp,  # numbers in an element
)
JOB = struct(
    work=scheduler.WORK,
    loop=np.intp,
    elements=np.intp,
    block_size=np.intp,
    addresses=_EACH_OPERAND,
    # Axes run from the innermost outwards.
    rank=np.intp,
    extents=(np.intp, MAX_DIMS),
    steps=(np.intp, (MAX_DIMS, MAX_OPERANDS)),
)
loop_at, job_at, job_on_stack = view_as(LOOP), view_as(JOB), on_stack(JOB.itemsize)
_pointers_on_stack = on_stack((MAX_OPERANDS + 1) * WORD_BYTES)


@helper
def _span(job: Any, operand: int) -> tuple[int, int]:
    first = job.addresses[operand]
    end = first + loop_at(job.loop).itemsizes[operand]
    for axis in range(job.rank):
        reach = job.steps[axis, operand] * (job.extents[axis] - 1)
        first, end = first + min(reach, 0), end + max(reach, 0)
    return first, end


@helper
def are_apart(job: Any, one: int, other: int) -> bool:
    (first, end), (others_first, others_end) = _span(job, one), _span(job, other)
    return end <= others_first or others_end <= first


@helper
def any_order_will_do(job: Any) -> bool:
    """Whether the output's elements are distinct, and each input is apart from it or is it."""
    loop = loop_at(job.loop)
    out = loop.count - 1
    reach = loop.itemsizes[out]
    for axis in range(job.rank):
        if abs(job.steps[axis, out]) < reach:
            return False
        reach += abs(job.steps[axis, out]) * (job.extents[axis] - 1)
    for operand in range(out):
        in_place = job.addresses[operand] == job.addresses[out]
        in_place &= loop.itemsizes[operand] == loop.itemsizes[out]
        for axis in range(job.rank):
            in_place &= job.steps[axis, operand] == job.steps[axis, out]
        if not (in_place or are_apart(job, operand, out)):
            return False
    return True


@helper
def run_elements(job: Any, first: int, end: int) -> None:
    loop, address = loop_at(job.loop), _pointers_on_stack()
    function, steps = replacements.gate_at(loop.gate).original, job.steps.ctypes.data
    pointers, length = words_at(address), address + MAX_OPERANDS * WORD_BYTES
    width, height = job.extents[0], job.extents[1] if job.rank > 1 else 1
    while first < end:
        for operand in range(MAX_OPERANDS):
            pointers[operand] = job.addresses[operand]
        col = row = 0
        if first:
            rest = first
            for axis in range(job.rank):
                rest, index = divmod(rest, job.extents[axis])
                for operand in range(MAX_OPERANDS):
                    pointers[operand] += index * job.steps[axis, operand]
            col, row = first % width, first // width % height
        for _ in range(row, height):
            words_at(length)[0] = count = min(width - col, end - first)
            call(function, address, length, steps, loop.data)
            first += count
            if col or first == end:
                break
            for operand in range(MAX_OPERANDS):
                pointers[operand] += job.steps[1, operand]


def run_block(address: int, block: int, _: int) -> int:
    """Returns the floating-point flags, which a worker would otherwise keep to itself."""
    job = job_at(address)
    host, first = loop_at(job.loop).host, block * job.block_size
    replacements.take_flags(host)
    run_elements(job, first, min(first + job.block_size, job.elements))
    return replacements.take_flags(host)


@helper
def estimate(job: Any) -> float:
    return job.elements * (loop_at(job.loop).cost + _ROW_COST / job.extents[0])


@helper
def plan_work(job: Any, task: int, nanoseconds: float) -> None:
    """Choose the workers and the blocks."""
    host, work = loop_at(job.loop).host, job.work
    most = int(nanoseconds / _SHORTEST_BLOCK) if nanoseconds >= SHORTEST_SHARED else 1
    launcher.size_up(launcher.process_of(host.process), work, nanoseconds, most)
    blocks = max(work.workers * _BLOCKS_PER_WORKER, int(nanoseconds / _LONGEST_BLOCK))
    blocks = round_up(min(blocks, most), work.workers) if work.workers > 1 else 1
    size = ceil_div(job.elements, blocks)
    job.block_size = round_up(size, job.extents[0] if job.extents[0] <= size else 64)
    work.task, work.blocks = task, ceil_div(job.elements, job.block_size)
    replacements.find_threads(host, work)
