"""What a sorting or selecting call asks for, and the kernels that it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import INT64, DType
from fastops._jit import native
from fastops._kernels.common import axes
from fastops._kernels.common.axes import Axis
from fastops._kernels.sort import key_loops, tasks
from fastops._kernels.sort.partition import sorter_for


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


class Description(NamedTuple):
    """Results are C-contiguous: `dim` has the kept elements, but quantiles lead the other dims.

    Without a `dim`, the input is one row in any order, and there are no indices.
    """

    shape: tuple[int, ...]
    dtypes: tuple[DType, ...]
    dim: int | None
    job: Job


class Operand(NamedTuple):
    itemsize: int
    length: int
    step: int
    row_steps: Sequence[int]  # along each of the other dims


def plan_header(job: Job, dtype: DType, layouts: Sequence[Operand], across: bool) -> ndarray:
    """The plan, as far as it is the same for rows and for long rows."""
    header, native_dtype = np.zeros(1, tasks.PLAN), dt.canonical("sort", dtype)
    is_float, wide = native_dtype in dt.FLOATING, dtype.itemsize == 8
    keys = INT64 if job.task is tasks.sort_indices else key_loops.key_dtype(dtype)
    header["keys"] = sorter_for(keys)
    kernels: dict[native.Native, list[str]] = {
        tasks.sort_values: ["encode", "decode", *["restore_zeros"] * is_float],
        tasks.sort_indices: ["pack", "unpack", *["measure", "repack"] * wide],
        tasks.top: ["column_minima", "collect", "repack", "unpack"],
        tasks.median: ["column_minima", "find", "unpack"],
        tasks.quantiles: ["encode", "interpolate"],
    }
    for name in ["sort_across"] if across else kernels[job.task]:
        of_result = name in ("decode", "interpolate")
        address = key_loops.kernel(getattr(key_loops, name), native_dtype if of_result else dtype)
        header["encode" if name == "pack" else name] = address
    if job.indices:
        header["words"] = sorter_for(INT64)
    if is_float:
        header["infinity"], header["exact_nan"], header["tied_nan"] = key_loops.special_keys(dtype)
    header["flip"], header["medians"] = -job.descending, job.task is tasks.median
    header["index_bits"] = max(layouts[0].length - 1, 1).bit_length()
    for name in ("interpolation", "skips_nan", "single_ranks"):
        header[name] = getattr(job, name)
    header["itemsizes"], header["lengths"], header["steps"], _ = zip(*layouts, strict=True)
    return header


def plan_words(header: ndarray, table: Sequence[Axis]) -> list[int]:
    return [*header.view(np.intp).tolist(), *axes.table(table)]
