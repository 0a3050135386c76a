"""Other spellings of indices: the COO and CSR forms of sparse matrices, and one-hot rows."""

from typing import Any, NoReturn

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._kernels.copy.strided import contiguous, copy_into
from fastops._kernels.index.checking import any_outside, check_indices
from fastops._kernels.search.one_hot import encode_one_hot
from fastops._kernels.search.runs import number_runs
from fastops._ops.define import OpKind, Out, Ref, Tensor, operator, planned
from fastops._ops.reduce.extremes import amax
from fastops._ops.samples import call
from fastops._ops.settings import check_flags
from fastops._plan import operands
from fastops._plan.refs import new
from fastops._plan.steps import Host, step

_TO_CSR, _TO_COO = "convert_indices_from_coo_to_csr", "convert_indices_from_csr_to_coo"


def as_integers(name: str, label: str, array: Ref) -> Ref:
    if dt.canonical(name, array.dtype) not in dt.INTEGER:
        raise TypeError(f"{name}: {label} must be integers, got {array.dtype}")
    return array


def _index_dtype(name: str, out_int32: Any, largest: int, out: Any) -> DType:
    check_flags(name, out_int32=out_int32)
    if out_int32 and largest >= 2**31:
        raise ValueError(f"{name}: {largest} does not fit int32")
    dtype = dt.INT32 if out_int32 else dt.INT64
    if isinstance(out, Ref) and dt.canonical(name, out.dtype) != dtype:
        raise TypeError(f"{name}: expected an output of {dtype}, got {out.dtype}")
    return dtype


@operator(
    aten="_convert_indices_from_coo_to_csr",
    samples=lambda d: [call(np.sort(d.labels(d.size)), 16)],
)
def convert_indices_from_coo_to_csr(
    input: Ref, size: int, *, out_int32: bool = False, out: Ref | None = None
) -> Ref:
    """Where each of `size` rows starts among sorted row indices, and then their number.

    Unlike torch, this refuses indices that are out of order or out of range.
    """
    name = _TO_CSR
    rows, size = as_integers(name, "indices", input), operands.as_int(name, "size", size)
    if rows.ndim > 1:
        raise ValueError(f"{name}: expected a vector, got shape {rows.shape}")
    if size < 0:
        raise ValueError(f"{name}: size={size} is negative")
    result = new((size + 1,), _index_dtype(name, out_int32, rows.size, out))
    return step(_compress_rows, result, rows.reshape(-1), size)


def _compress_rows(result: Ref, rows: Ref, size: int) -> None:
    number_runs(result[None], rows[None], shift=1, on_fault=Host(_refuse_rows, rows, size))
    check_indices(_TO_CSR, rows[-1:], size, negative=False)


def _refuse_rows(rows: ndarray, size: int) -> NoReturn:
    check_indices(_TO_CSR, rows, size, negative=False)
    at = int(np.argmax(rows[1:] < rows[:-1]))
    raise ValueError(f"{_TO_CSR}: indices must be sorted, got {rows[at]} before {rows[at + 1]}")


@operator(
    aten="_convert_indices_from_csr_to_coo",
    samples=lambda d: [call(np.arange(0, d.size + 1, d.n).astype(d.dtype), d.labels(d.size))],
)
def convert_indices_from_csr_to_coo(
    crow_indices: Ref,
    col_indices: Ref,
    *,
    out_int32: bool = False,
    transpose: bool = False,
    out: Ref | None = None,
) -> Ref:
    """A row of row indices above one of column indices; any batch dims' indices come first.

    Unlike torch, this refuses `crow_indices` that do not rise from 0 to the number of entries.
    """
    name = _TO_COO
    starts = as_integers(name, "crow_indices", crow_indices)
    cols = as_integers(name, "col_indices", col_indices)
    check_flags(name, transpose=transpose)
    batch = cols.shape[:-1]
    if not (starts.ndim and cols.ndim and starts.shape[-1]) or starts.shape[:-1] != batch:
        raise ValueError(f"{name}: shapes {starts.shape} and {cols.shape} are not those of CSR")
    dtype = _index_dtype(name, out_int32, max(starts.shape) - 1, out)
    if out_int32:
        check_indices(name, cols, 2**31, negative=True)
    return step(_expand_rows, new((len(batch) + 2, cols.size), dtype), starts, cols, transpose)


def _expand_rows(result: Ref, starts: Ref, cols: Ref, transpose: bool) -> None:
    *batch, count = cols.shape
    *batch_parts, row_part, col_part = (result[k].reshape(cols.shape) for k in range(len(result)))
    if transpose:
        row_part, col_part = col_part, row_part
    starts = contiguous(starts, starts.dtype).reshape(-1, starts.shape[-1])  # a row for each matrix
    refusal = Host(_refuse_starts, starts, count)
    any_outside.if_found(refusal, starts[:, 0], 0, 1)
    any_outside.if_found(refusal, starts[:, -1], count, count + 1)
    number_runs(row_part.reshape(-1, count), starts[:, 1:-1], shift=0, on_fault=refusal)
    copy_into(col_part, cols)
    for dim, part in enumerate(batch_parts):
        positions = np.arange(batch[dim], dtype=result.dtype)
        copy_into(part, positions.reshape(-1, *[1] * (len(batch) - dim)))


def _refuse_starts(starts: ndarray, count: int) -> NoReturn:
    raise ValueError(f"{_TO_COO}: crow_indices must rise from 0 to {count}, got {starts}")


@operator(
    kind=OpKind.DATA_DEPENDENT,
    samples=lambda d: [call(d.labels(d.size // 16), classes) for classes in (16, -1)],
)
def one_hot(input: Tensor, num_classes: int = -1, *, out: Out = None) -> Tensor:
    """A new last dim that is 1 at each int64 label and 0 elsewhere.

    By default there is one more class than the largest label.
    """
    classes = operands.as_int("one_hot", "num_classes", num_classes)
    if dt.canonical("one_hot", input.dtype) != dt.INT64:
        raise TypeError(f"one_hot: labels must be int64, got {input.dtype}")
    if classes == -1 and input.size:
        classes = max(int(amax(input)), 0) + 1
    return _one_hot(input, classes, out=out)


@planned("one_hot")
def _one_hot(labels: Ref, classes: int) -> Ref:
    if classes < 1:
        raise ValueError(f"one_hot: num_classes={classes} is not positive, nor can it be inferred")
    check_indices("one_hot", labels, classes, negative=False)
    return step(encode_one_hot, new((*labels.shape, classes), dt.INT64), labels)
