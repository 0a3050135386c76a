"""A native task over a number of blocks, which our threads share.

A task is `task(work, block, worker) -> status flags`, traced (`@task`) or written in Numba
(`native.address_of`). From `work` it finds two records: its plan, which Python made once for these
shapes, and the arguments of this call. Blocks run in any order. They must come from the shape
alone, so that results do not depend on the number of threads.
"""

import functools
import math
import struct as packing
from collections.abc import Callable, Sequence
from typing import Any, get_type_hints

import numpy as np

from fastops._core.dtypes import INT64, DType
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, floats_at, on_stack, struct, view_as, words_at
from fastops._plan import steps
from fastops._runtime import capi, launcher, recycler, scheduler, threads
from fastops._simd.lang import records
from fastops._simd.lang.kernel import Kernel, compile_kernel
from fastops._simd.lang.lanes import Lanes
from fastops._simd.lang.memory import Pointer

MAX_ARGUMENTS = 72  # words: an index for each of 64 dims, and a few more

_HEADER = struct(task=np.intp, blocks=np.intp, most_workers=np.intp, nanoseconds=np.intp)
_CALL = struct(work=scheduler.WORK, plan=np.intp, arguments=(np.intp, MAX_ARGUMENTS))
_HEADER_BYTES, _CALL_BYTES = _HEADER.itemsize, _CALL.itemsize
ARGUMENTS_OFFSET = _CALL_BYTES - MAX_ARGUMENTS * WORD_BYTES  # from `work`
_BACKWARDS_OFFSET = scheduler.WORK.fields["backwards"][1]  # type: ignore[index]
_header_at, _call_at, call_on_stack = view_as(_HEADER), view_as(_CALL), on_stack(_CALL_BYTES)


class Grid:
    """A task with its blocks and plan. `nanoseconds` estimates the whole work on one thread."""

    def __init__(
        self,
        task: int,
        blocks: int,
        nanoseconds: float,
        plan: tuple[Any, ...] | None = None,
        most_workers: int = scheduler.MAX_WORKERS,
    ) -> None:
        header = task, blocks, min(blocks, most_workers), int(min(nanoseconds, 2.0**60))
        words = records.flattened(plan) if plan else []
        self.words = np.array([*header, *map(word_of, words)], np.intp)
        self.tables = [x for x in words if isinstance(x, np.ndarray)]  # which the words point to

    def launch(self, arguments: tuple[Any, ...], on_status: steps.Host | None = None) -> None:
        """In a step: add this grid to the plan, with a record that holds `Ref`s."""
        steps.record(steps.Launch(self, _words_of(arguments), on_status))

    def run(self, arguments: tuple[Any, ...]) -> int:
        """Run now, on a record that holds ndarrays. Returns the status flags of all blocks."""
        return self.run_on_words(_words_of(arguments))

    def run_on_words(self, words: Any) -> int:
        status = _launch(self.words, tuple(words))
        return status if type(status) is int else threads.finish(status)


@functools.lru_cache(maxsize=4096)
def unplanned(task: Kernel, blocks: int, nanoseconds_each: int) -> Grid:
    """The grid of a task that has all its sizes among its arguments, so that they may vary."""
    return Grid(task.address, blocks, blocks * nanoseconds_each)


def _words_of(arguments: tuple[Any, ...]) -> list[Any]:
    words = records.flattened(arguments)
    assert len(words) <= MAX_ARGUMENTS
    return words


def word_of(value: Any) -> int:
    """An item of a flattened record, as the int that has its bits."""
    if isinstance(value, np.ndarray):
        return capi.address_of(value)
    if type(value) is float:
        return packing.unpack("q", packing.pack("d", value))[0]
    return value or 0


def task(body: Callable[..., Lanes | None]) -> Callable[..., Kernel]:
    """Turn `body(plan, arguments, block, worker, *variant)` into `compiled(*variant)`.

    The first two are annotated with their records' types, or with None if there is none. A body
    with a keyword `backwards` is told whether a thread's next block is likely the one before.
    """

    @functools.cache
    def compiled(*variant: Any) -> Kernel:
        hints = get_type_hints(body)
        kinds, is_directed = tuple(hints.values())[:2], "backwards" in hints

        def whole(work: Lanes, block: Lanes, worker: Lanes) -> Lanes | None:
            arguments = Pointer.at(work + ARGUMENTS_OFFSET, INT64)
            places = zip(kinds, (Pointer.at(arguments[-1], INT64), arguments), strict=True)
            given = (None if x is type(None) else records.read(x, at) for x, at in places)
            if not is_directed:
                return body(*given, block, worker, *variant)
            backwards = Pointer.at(work + _BACKWARDS_OFFSET, INT64).load() != 0
            return body(*given, block, worker, *variant, backwards=backwards)

        return compile_kernel(whole)

    return compiled


@helper
def plan_of(work: int) -> int:
    """In a Numba task: the address of its plan, for `records.view`."""
    return _call_at(work).plan


@helper
def arguments_at(work: int) -> int:
    """In a Numba task: the address of its arguments, for `records.view`."""
    return work + ARGUMENTS_OFFSET


def empty(shape: tuple[int, ...], dtype: DType, order: Sequence[int] = ()) -> np.ndarray:
    """`np.empty`, on recycled memory if it is large. A meta or a step uses `refs.new` instead."""
    if order:
        return empty(tuple(shape[k] for k in order), dtype).transpose(np.argsort(order))
    if math.prod(shape) * dtype.itemsize < recycler.SMALLEST:
        return np.empty(shape, dtype)
    return _recycling(np.empty, shape, dtype)


@helper
def try_to_run(process: Any, address: int, grid_words: int) -> bool:
    """`launcher.try_to_run` for a call that has its arguments, and the address of `Grid.words`."""
    header, work = _header_at(grid_words), _call_at(address).work
    _call_at(address).plan = grid_words + _HEADER_BYTES
    work.task, work.blocks = header.task, header.blocks
    launcher.size_up(process, work, header.nanoseconds, header.most_workers)
    return launcher.try_to_run(process, address)


def _launch_grid(state: int, objects: int, count: int) -> int:
    """Takes `Grid.words`, and a tuple of the arguments' words."""
    process, address, given = launcher.process_of(state), call_on_stack(), words_at(objects)[1]
    words = words_at(arguments_at(address))
    for index in range(min(capi.tuple_size(given), MAX_ARGUMENTS)):
        obj = capi.tuple_items(given)[index]
        if capi.type_of(obj) == process.ndarray:
            words[index] = capi.array_at(obj).data
        elif capi.type_of(obj) == process.float:
            floats_at(arguments_at(address))[index] = capi.float_value(obj)
        elif obj == process.none:
            words[index] = 0
        else:
            words[index] = capi.index_value(obj)
            if words[index] == -1 and capi.error_occurred():
                return 0
    if try_to_run(process, address, capi.array_at(words_at(objects)[0]).data):
        return capi.new_int(_call_at(address).work.status)
    return capi.new_bytes(address, _CALL_BYTES)


def _call_with_recycler(state: int, objects: int, count: int) -> int:
    """Call the first object on the others."""
    pool = launcher.process_of(state).recycler
    recycles = recycler.switch_on(pool, 0)
    result = capi.call_object(words_at(objects)[0], objects + WORD_BYTES, count - 1, 0)
    if recycles:
        recycler.switch_off(pool)
    return result


_launch = launcher.lazy_builtin(_launch_grid, globals(), "_launch")
_recycling = launcher.lazy_builtin(_call_with_recycler, globals(), "_recycling")
