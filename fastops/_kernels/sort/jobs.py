"""What a sorting or selecting call asks for, and the kernels that it needs."""

from collections.abc import Sequence
from typing import NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import INT64, DType
from fastops._jit import native
from fastops._kernels.sort import key_loops, ranks, tasks
from fastops._kernels.sort.partition import Sorter, sorter_for


class Job(NamedTuple):
    """What to do with each row. `kept` is the k of `top`, or the number of quantiles."""

    task: native.Native
    values: bool = True
    indices: bool = False
    descending: bool = False
    kept: int | None = None
    interpolation: int = 0
    skips_nan: bool = False
    single_ranks: bool = False
    pick: int = 0  # for a job that keeps one element and its index: see `picks`


class Operand(NamedTuple):
    itemsize: int
    length: int
    step: int
    row_steps: Sequence[int]  # along each of the other dims


def common_plan(job: Job, dtype: DType, layouts: Sequence[Operand], across: bool) -> tasks.Plan:
    """The plan, as far as it is the same for rows and for long rows."""
    native_dtype = dt.canonical("sort", dtype)
    is_float, wide = native_dtype in dt.FLOATING, dtype.itemsize == 8
    keys = INT64 if job.task is tasks.sort_indices else key_loops.key_dtype(dtype)
    kernels: dict[native.Native, list[str]] = {
        tasks.sort_values: ["encode", "decode", *["restore_zeros"] * is_float],
        tasks.sort_indices: ["pack", "unpack", *["measure", "repack"] * wide],
        tasks.top: ["column_minima", "collect", "repack", "unpack"],
        **{task: ["column_minima", "find", "unpack"] for task in (tasks.median, *ranks.TASKS)},
        tasks.quantiles: ["encode", "interpolate"],
    }
    fields: dict[str, int] = {}
    for name in ["sort_across"] if across else kernels[job.task]:
        of_result = name in ("decode", "interpolate")
        address = key_loops.kernel(getattr(key_loops, name), native_dtype if of_result else dtype)
        fields["encode" if name == "pack" else name] = address
    if is_float:
        fields["infinity"], fields["exact_nan"], fields["tied_nan"] = key_loops.special_keys(dtype)
    return tasks.Plan(
        itemsizes=[x.itemsize for x in layouts],
        lengths=[x.length for x in layouts],
        steps=[x.step for x in layouts],
        keys=sorter_for(keys),
        words=sorter_for(INT64) if job.indices else Sorter(),
        flip=-job.descending,
        index_bits=max(layouts[0].length - 1, 1).bit_length(),
        medians=job.pick,
        interpolation=job.interpolation,
        skips_nan=job.skips_nan,
        single_ranks=job.single_ranks,
        **fields,
    )
