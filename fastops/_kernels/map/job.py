"""The records that describe a pointwise call to native code. Operand 0 is an output."""

import numpy as np

from fastops._jit.pointers import struct, view_as
from fastops._runtime.scheduler import WORK

MAX_OPERANDS = 32
MAX_DIMS = 64
_EACH_OPERAND = (np.intp, MAX_OPERANDS)

# What depends on the dtypes alone. Made once, in Python.
PLAN = struct(
    task=np.intp,
    loop=np.intp,
    cost=np.float64,  # nanoseconds per element, roughly
    shortest_aligned=np.intp,  # elements in a row whose stores are aligned at the cost of a head
    streamed_bytes=np.intp,  # as tuned for this CPU, which the prebuilt code cannot know
    result_descr=np.intp,  # null if the loop only reports a status
    uniform=np.intp,  # a bit for each operand that is a single value
    written=np.intp,  # a bit for each output
    itemsizes=_EACH_OPERAND,  # 0 for an array that is passed by its address
    copy_kernels=np.intp,  # the address of `strided_copy.TABLE`
)
plan_at = view_as(PLAN)

# One call. It holds no pointer into itself, so it can be copied.
JOB = struct(
    work=WORK,
    plan=PLAN,
    count=np.intp,
    addresses=_EACH_OPERAND,
    values=(np.intp, (MAX_OPERANDS, 2)),  # of the uniform operands
    # Tiles span axes 0 and 1.
    cols=np.intp,
    rows=np.intp,
    col_tiles=np.intp,
    row_tiles=np.intp,
    tiles=np.intp,
    tiles_per_block=np.intp,
    staged=np.intp,  # a bit for each operand that passes through scratch memory
    by_row=np.intp,  # whether the loop runs once for each row of a tile
    repeated=np.intp,  # a bit for each staged input that is constant along a row
    streams=np.intp,  # whether the output is written past the cache
    # Axes run from the innermost outwards.
    rank=np.intp,
    extents=(np.intp, MAX_DIMS),
    steps=(np.intp, (MAX_DIMS, MAX_OPERANDS)),  # strides in bytes, 0 where broadcast
)
job_at = view_as(JOB)
