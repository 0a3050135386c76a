"""Native code that broadcasts operands, orders and merges their axes, and spots overlap."""

from typing import Any

from fastops._jit.native import helper
from fastops._jit.pointers import words_at
from fastops._runtime.capi import array_at


@helper
def add_array(job: Any, operand: int, obj: int) -> bool:
    """Broadcast an array into the job. False if its shape does not fit."""
    array = array_at(obj)
    shape, strides = words_at(array.shape), words_at(array.strides)
    while job.rank < array.ndim:
        add_axis(job)
    job.addresses[operand] = array.data
    for axis in range(array.ndim):
        extent = shape[array.ndim - 1 - axis]
        if extent != 1:
            if job.extents[axis] != 1 and job.extents[axis] != extent:
                return False
            job.extents[axis] = extent
            job.steps[axis, operand] = strides[array.ndim - 1 - axis]
    return True


@helper
def add_axis(job: Any) -> None:
    job.extents[job.rank] = 1
    for operand in range(job.count):
        job.steps[job.rank, operand] = 0
    job.rank += 1


@helper
def has_shape_of(job: Any, obj: int) -> bool:
    array = array_at(obj)
    same = array.ndim == job.rank
    for axis in range(job.rank if same else 0):
        same &= words_at(array.shape)[job.rank - 1 - axis] == job.extents[axis]
    return same


@helper
def swap_axes(job: Any, a: int, b: int) -> None:
    job.extents[a], job.extents[b] = job.extents[b], job.extents[a]
    for operand in range(job.count):
        job.steps[a, operand], job.steps[b, operand] = job.steps[b, operand], job.steps[a, operand]


@helper
def _compare_axes(job: Any, a: int, b: int) -> int:
    """Negative if `a` belongs inside `b`. The first operand that moves along both decides."""
    for operand in range(job.count):
        step_a, step_b = abs(job.steps[a, operand]), abs(job.steps[b, operand])
        if step_a and step_b and step_a != step_b:
            return step_a - step_b
    return 0


@helper
def sort_axes(job: Any, origins: Any) -> None:
    """Put the axes in memory order. `origins[axis]` says where each came from."""
    for axis in range(job.rank):
        origins[axis] = axis
        moving = axis
        for inner in range(axis - 1, -1, -1):
            order = _compare_axes(job, moving, inner)
            if order > 0:
                break
            if order < 0:
                swap_axes(job, moving, inner)
                origins[moving], origins[inner] = origins[inner], origins[moving]
                moving = inner


@helper
def lay_out_result(job: Any, origins: Any, shape: Any, strides: Any) -> int:
    """Make the output dense in the sorted order. Gives its shape, strides and size in bytes."""
    step = job.plan.itemsizes[0]
    for axis in range(job.rank):
        dim = job.rank - 1 - origins[axis]
        shape[dim], strides[dim], job.steps[axis, 0] = job.extents[axis], step, step
        step *= max(job.extents[axis], 1)
    return step


@helper
def merge_axes(job: Any) -> None:
    """Drop unit axes and join those that every operand walks as one. At least two remain."""
    kept = 0
    for axis in range(job.rank):
        if job.extents[axis] == 1:
            continue
        joins = kept > 0
        for operand in range(job.count if joins else 0):
            joins &= (
                job.steps[axis, operand] == job.steps[kept - 1, operand] * job.extents[kept - 1]
            )
        if joins:
            job.extents[kept - 1] *= job.extents[axis]
        else:
            swap_axes(job, kept, axis)
            kept += 1
    job.rank = kept
    while job.rank < 2:
        add_axis(job)


@helper
def _span(job: Any, operand: int) -> tuple[int, int]:
    low = job.addresses[operand]
    high = low + job.plan.itemsizes[operand]
    for axis in range(job.rank):
        reach = job.steps[axis, operand] * (job.extents[axis] - 1)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@helper
def output_is_clear(job: Any) -> bool:
    """Whether the output plainly overlaps neither itself nor an input, other than exactly."""
    covered = job.plan.itemsizes[0]
    for axis in range(job.rank):
        if job.extents[axis] > 1:
            if abs(job.steps[axis, 0]) < covered:
                return False
            covered += abs(job.steps[axis, 0]) * (job.extents[axis] - 1)
    low, high = _span(job, 0)
    for operand in range(1, job.count):
        other_low, other_high = _span(job, operand)
        if not job.plan.uniform >> operand & 1 and other_low < high and low < other_high:
            same = job.addresses[operand] == job.addresses[0]
            same &= job.plan.itemsizes[operand] == job.plan.itemsizes[0]
            for axis in range(job.rank):
                same &= job.steps[axis, operand] == job.steps[axis, 0]
            if not same:
                return False
    return True
