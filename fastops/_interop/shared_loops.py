"""NumPy's own arithmetic, comparisons and reductions, with their long runs shared among workers.

These loops are bound by memory, so ours would be no faster. NumPy's need no compiling, and keep
its bits.
"""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastops._interop import loop_blocks, replacements
from fastops._interop.loop_blocks import job_at, loop_at
from fastops._jit import native
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, words_at
from fastops._runtime import capi, launcher

NANOSECONDS_PER_BYTE = 0.02
# NumPy's buffers are this long. What it has just put in one is in the caller's cache.
BUFFERED = 8192

_CHEAP = (
    "add subtract multiply square negative positive conjugate absolute sign maximum minimum fmax "
    "fmin floor ceil trunc rint equal not_equal less less_equal greater greater_equal logical_and "
    "logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor invert left_shift "
    "right_shift isnan isinf isfinite"
)
# How many times longer than moving its bytes each takes, at least. None raises a Python error.
_EFFORTS: dict[np.ufunc, int] = {
    **{getattr(np, name): 1 for name in _CHEAP.split()},
    np._core.umath.clip: 1,  # type: ignore[attr-defined]
    **dict.fromkeys([np.divide, np.floor_divide], 2),
    **dict.fromkeys([np.sqrt, np.reciprocal], 3),
    **dict.fromkeys([np.remainder, np.fmod], 6),
}
_COMPLEX_EFFORTS = {np.absolute: 4, np.divide: 3, np.sqrt: 16}
_COMPLEX_MATH = (np.exp, np.log, np.sin, np.cos, np.tanh, np.power)
_COMPLEX_MATH_EFFORT = 16
_SPLIT_REDUCTIONS = (np.add, np.maximum, np.minimum, np.fmax, np.fmin)
_TYPE_LETTERS = frozenset("?bBhHiIlLqQfdFD")

_UFUNC = struct(
    head=(np.uint8, object.__basicsize__), counts=(np.intc, 4), functions=np.intp, data=np.intp
)
_MOST_LEAVES, _SHORTEST_LEAF = 256, 256
_PAIRWISE_UNROLL = 8
_partials_on_stack = on_stack(_MOST_LEAVES * 16)
_call_on_stack = on_stack(7 * WORD_BYTES)


@helper
def _fold_into(loop: Any, total: int, first: int, count: int, step: int) -> None:
    address = _call_on_stack()
    words = words_at(address)
    words[0], words[1], words[2], words[3] = total, first, total, count
    words[4], words[5], words[6] = 0, step, 0
    function = replacements.gate_at(loop.gate).original
    call(function, address, address + 3 * WORD_BYTES, address + 4 * WORD_BYTES, loop.data)


def _reduce_leaf(address: int, leaf: int, _: int) -> int:
    """Halves the run where NumPy's pairwise sum does, so that the total has the same bits."""
    job = job_at(address)
    loop, first, count, bit = loop_at(job.loop), 0, job.elements, job.work.blocks >> 1
    while bit:
        half = count // 2 & -(_PAIRWISE_UNROLL // loop.parts)
        first, count = (first + half, count - half) if leaf & bit else (first, half)
        bit >>= 1
    size, step = loop.itemsizes[0], job.steps[0, 1]
    partial, start = job.addresses[0] + leaf * size, job.addresses[1] + first * step
    total = _partials_on_stack()  # since some loops store it after each element
    capi.copy_bytes(total, loop.zero.ctypes.data if loop.is_sum else start, size)
    replacements.take_flags(loop.host)
    _fold_into(loop, total, start, count, step)
    capi.copy_bytes(partial, total, size)
    return replacements.take_flags(loop.host)


@helper
def _is_split_reduction(loop: Any, job: Any) -> bool:
    return (
        loop.reduce_task != 0
        and job.addresses[0] == job.addresses[2]
        and job.steps[0, 0] == job.steps[0, 2] == 0
        and loop_blocks.are_apart(job, 1, 2)
    )


@helper
def _reduce(loop: Any, address: int) -> None:
    job, partials, size = job_at(address), _partials_on_stack(), loop.itemsizes[0]
    most, leaves = min(job.work.blocks, _MOST_LEAVES, job.elements // _SHORTEST_LEAF), 1
    while 2 * leaves <= most:
        leaves *= 2
    job.addresses[0], job.work.blocks = partials, leaves
    launcher.run_now(launcher.process_of(loop.host.process), address)
    gap = size
    while gap < leaves * size:
        for left in range(partials, partials + leaves * size, 2 * gap):
            _fold_into(loop, left, left + gap, 1, size)
        gap *= 2
    _fold_into(loop, job.addresses[2], partials, 1, size)


def _shared_loop(state: int, arguments: int, _: int) -> int:
    loop, words, address = loop_at(state), words_at(arguments), loop_blocks.job_on_stack()
    job, process = job_at(address), launcher.process_of(loop.host.process)
    job.loop, job.rank = state, 1
    job.elements = job.extents[0] = words_at(words[1])[0]
    for operand in range(loop.count):
        job.addresses[operand] = words_at(words[0])[operand]
        job.steps[0, operand] = words_at(words[2])[operand]
    reduces = _is_split_reduction(loop, job)
    nanoseconds = loop_blocks.estimate(job) / (2 if reduces else 1)
    gains = nanoseconds >= loop_blocks.SHORTEST_SHARED and launcher.thread_count(process) > 1
    if not (gains and (reduces or loop_blocks.any_order_will_do(job))):
        original = replacements.gate_at(loop.gate).original
        return call(original, words[0], words[1], words[2], words[3])
    earlier = replacements.take_flags(loop.host)
    loop_blocks.plan_work(job, loop.reduce_task if reduces else loop.task, nanoseconds)
    if reduces:
        _reduce(loop, address)
    else:
        launcher.run_now(process, address)
    replacements.raise_flags(loop.host, earlier | job.work.status)
    return 0


NATIVE = (_shared_loop, _reduce_leaf, loop_blocks.run_block)


def _loop_data(ufunc: np.ufunc, index: int) -> int:
    header = np.frombuffer(ctypes.string_at(id(ufunc), _UFUNC.itemsize), _UFUNC)[0]
    if tuple(header["counts"][:3]) != (ufunc.nin, ufunc.nout, ufunc.nargs):
        raise RuntimeError(f"accelerate: NumPy {np.__version__}'s ufuncs have an unknown layout")
    table = int(header["data"])
    return ctypes.c_size_t.from_address(table + index * WORD_BYTES).value if table else 0


def _replacement(ufunc: np.ufunc, code: str, index: int, effort: int) -> replacements.Replacement:
    dtypes = [np.dtype(letter) for letter in code.replace("->", "")]
    dtype, sizes = dtypes[0], [each.itemsize for each in dtypes]
    cost = NANOSECONDS_PER_BYTE * effort * sum(sizes)
    state, task = np.zeros(1, loop_blocks.LOOP), native.address_of(loop_blocks.run_block)
    state["data"], state["count"], state["cost"] = _loop_data(ufunc, index), len(sizes), cost
    state["task"], state["itemsizes"][0, : len(sizes)] = task, sizes
    # A reduction of bools stops at the first that decides it, and complex numbers have NaN twice.
    if ufunc in _SPLIT_REDUCTIONS and dtype.kind in ("iufc" if ufunc is np.add else "iuf"):
        state["reduce_task"], state["is_sum"] = native.address_of(_reduce_leaf), ufunc is np.add
        state["parts"] = 2 if dtype.kind == "c" else 1
        zero = np.array([complex(-0.0, -0.0) if dtype.kind == "c" else -0.0]).astype(dtype)
        state["zero"] = np.frombuffer(zero.tobytes().ljust(16, b"\0"), np.intp)
    smallest = max(int(loop_blocks.SHORTEST_SHARED / cost), BUFFERED // effort + 1)
    return replacements.Replacement(ufunc, code, _shared_loop, state, smallest)


def make_replacements() -> Iterator[replacements.Replacement]:
    for ufunc in (*_EFFORTS, *_COMPLEX_MATH):
        codes = ufunc.types
        for code in dict.fromkeys(codes):
            effort = _EFFORTS.get(ufunc, 0)
            if code[0] in "FD":
                effort = _COMPLEX_EFFORTS.get(ufunc, effort or _COMPLEX_MATH_EFFORT)
            if effort and _TYPE_LETTERS.issuperset(code.replace("->", "")):
                yield _replacement(ufunc, code, codes.index(code), effort)
