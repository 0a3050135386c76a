"""`Plan`: all that a call does for given layouts, as a value that can be kept and run again."""

import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from numpy import ndarray

from fastops._core.dtypes import UINT8
from fastops._core.intmath import round_up
from fastops._plan import program
from fastops._plan.grid import word_of
from fastops._plan.program import CONSTANT
from fastops._plan.refs import Buffer, Ref, new
from fastops._plan.steps import STATUS, Action, Host, Launch, refs_in, refs_of
from fastops._plan.storage import view_of
from fastops._plan.strides import dense_strides, memory_order
from fastops._runtime import recycler
from fastops._runtime.capi import address_of
from fastops._simd.lang.memory import CACHE_LINE

_OBJECT_BYTES = 1500  # of the Python objects for a plan, and for each action and memory
_Memories = Sequence[ndarray]


class Plan:
    """`run(*arrays)` allocates the results and one block of scratch, and does the actions in order.

    `arguments` stand for the arrays. `result` is a `Ref`, or tuples and lists that hold some.
    `moved` maps each new buffer that is to be an argument's memory to that argument's buffer.
    """

    def __init__(
        self,
        name: str,
        arguments: Sequence[Ref],
        actions: Sequence[Action],
        result: Any,
        moved: dict[Buffer, Buffer],
    ) -> None:
        self.name, self.actions = name, actions
        self._memories = list(arguments)  # the layout of each
        self._given = len(arguments)
        self._places = {x.buffer: (number, 0) for number, x in enumerate(arguments)}
        self._places |= {buffer: self._places[to] for buffer, to in moved.items()}
        for ref in refs_in([result]):
            if ref.buffer not in self._places:
                self._places[ref.buffer] = len(self._memories), 0
                is_whole = fills_its_buffer(ref)
                is_whole &= ref.flags.c_contiguous or not ref.buffer.is_zeroed
                layout = ref if is_whole else Ref(ref.buffer, UINT8, (ref.buffer.size,), (1,))
                self._memories.append(layout)
        self.scratch_bytes, self._scratch = self._place_scratch(), CONSTANT
        if any(number == len(self._memories) for number, _ in self._places.values()):
            self._scratch = len(self._memories)
            self._memories.append(new((self.scratch_bytes + CACHE_LINE,), UINT8))
        self._result = self._maker(result)
        self._calls = [self._call_of(x if isinstance(x, Host) else x.on_status) for x in actions]
        self._kept: list[ndarray] = []
        self.program = self._encode(result)

    def run(self, *arrays: ndarray) -> Any:
        return program.run_entry(self.entry, *arrays)

    @property
    def entry(self) -> tuple[Any, ...]:
        """For `program.run`."""
        return self.program, self._resume

    @property
    def nbytes(self) -> int:
        """Roughly, of itself and the tables that it keeps alive."""
        tables = [x for each in self.actions if isinstance(each, Launch) for x in each.grid.tables]
        words = [x for each in self.actions if isinstance(each, Launch) for x in each.words]
        constants = (x.data for x in self._places if x.data is not None)
        held = itertools.chain(self._kept, tables, words, constants)
        own = _OBJECT_BYTES * (1 + len(self.actions) + len(self._memories))
        return own + sum(x.nbytes for x in held if isinstance(x, ndarray))

    def _place_scratch(self) -> int:
        """Give each remaining buffer the lowest offset that is free while it lives."""
        lives: dict[Buffer, list[int]] = {}
        for position, action in enumerate(self.actions):
            for ref in refs_of(action):
                if ref.buffer.data is not None:
                    self._places[ref.buffer] = CONSTANT, address_of(ref.buffer.data)
                elif ref.buffer not in self._places:
                    lives.setdefault(ref.buffer, [position, position])[1] = position
        taken: list[tuple[int, int, int]] = []  # the start, the end, and the last use
        total = 0
        for buffer, (first, last) in lives.items():
            taken = sorted(each for each in taken if each[2] >= first)
            offset, size = 0, round_up(buffer.size, CACHE_LINE)
            for start, end, _ in taken:
                offset = offset if offset + size <= start else max(offset, end)
            taken.append((offset, offset + size, last))
            self._places[buffer], total = (len(self._memories), offset), max(total, offset + size)
        return total

    def _located(self, word: Any) -> tuple[int, int]:
        if type(word) is not Ref:
            return CONSTANT, word_of(word)
        number, offset = self._places[word.buffer]
        return number, offset + word.offset

    def _whole_memory(self, ref: Any) -> int:
        """The number of the memory that is this very array, if there is one."""
        number, offset = self._located(ref) if type(ref) is Ref else (CONSTANT, 0)
        if number in (CONSTANT, self._scratch) or offset:
            return CONSTANT
        whole = self._memories[number]
        if number < self._given:  # a view of all of it is still another object
            return number if ref is whole else CONSTANT
        same = (ref.dtype, ref.shape, ref.strides) == (whole.dtype, whole.shape, whole.strides)
        return number if same else CONSTANT

    def _encode(self, result: Any) -> ndarray:
        allocations = [
            program.Allocation(
                descr=id(x.dtype),
                rank=x.ndim,
                shape=x.shape,
                strides=x.strides,
                is_large=x.nbytes >= recycler.SMALLEST,
                is_zeroed=x.buffer.is_zeroed,
            )
            for x in self._memories[self._given :]
        ]
        launches = []
        for action in self.actions:
            if not isinstance(action, Launch):
                break
            places = [self._located(word) for word in action.words]
            launches.append(
                program.Launch(
                    grid=action.grid.words,
                    count=len(places),
                    memories=[number for number, _ in places],
                    offsets=[offset for _, offset in places],
                    stops_on_status=action.on_status is not None,
                )
            )
        several = list(map(self._whole_memory, result)) if type(result) is tuple else [CONSTANT]
        returned = self._whole_memory(result) if CONSTANT in several else program.SEVERAL
        whole = program.Program(
            given=self._given,
            allocated=len(allocations),
            allocations=program.packed(allocations, self._kept),
            scratch=self._scratch,
            launched=len(launches),
            launches=program.packed(launches, self._kept),
            result=returned if len(launches) == len(self.actions) else CONSTANT,
            result_count=len(several),
            results=several,
        )
        return program.packed([whole], self._kept)

    def _maker(self, tree: Any) -> Callable[[_Memories], Any]:
        """The function from a call's memories to this tree, with an ndarray for each `Ref`."""
        if isinstance(tree, tuple | list) and any(True for _ in refs_in(tree)):
            make: Any = getattr(type(tree), "_make", type(tree))
            items = [self._maker(item) for item in tree]
            return lambda memories: make([item(memories) for item in items])
        if type(tree) is not Ref:
            return lambda _: tree
        if (whole := self._whole_memory(tree)) != CONSTANT:
            return itemgetter(whole)
        if (data := tree.buffer.data) is not None:
            constant = view_of(data, tree, tree.offset)
            return lambda _: constant
        number, offset = self._located(tree)
        mask = (CACHE_LINE - 1) * (number == self._scratch)
        return lambda memories: view_of(
            memory := memories[number], tree, offset + (-address_of(memory) & mask)
        )

    def _call_of(self, host: Host | None) -> Callable[[_Memories, int], Any] | None:
        if host is None:
            return None
        function, makers = host.function, [x is STATUS or self._maker(x) for x in host.arguments]
        return lambda memories, status: function(
            *[status if make is True else make(memories) for make in makers]
        )

    def _resume(self, position: int, status: int, *memories: ndarray) -> Any:
        """Go on where native code stopped: at a status, a host's call or a lack of threads."""
        if position == program.OUT_OF_MEMORY:
            wanted = self._memories[len(memories)]
            use = "scratch" if len(memories) == self._scratch else f"shape {wanted.shape}"
            raise MemoryError(f"{self.name}: cannot allocate {wanted.nbytes} bytes for {use}")
        if status and (on_status := self._calls[position - 1]):
            on_status(memories, status)
        for action, call in zip(self.actions[position:], self._calls[position:], strict=True):
            if isinstance(action, Launch):
                words = [self._word(word, memories) for word in action.words]
                if not (status := action.grid.run_on_words(words)):
                    continue
            if call:
                call(memories, status)
        return self._result(memories)

    def _word(self, word: Any, memories: _Memories) -> Any:
        if type(word) is not Ref:
            return word
        number, offset = self._located(word)
        if number == CONSTANT:
            return offset
        start = address_of(memories[number])
        return offset + (round_up(start, CACHE_LINE) if number == self._scratch else start)


def fills_its_buffer(ref: Ref) -> bool:
    """Whether this is all of a new buffer, with its axes in any order."""
    dense = dense_strides(ref.shape, ref.itemsize, memory_order(ref.shape, ref.strides))
    is_dense = all(n < 2 or a == b for n, a, b in zip(ref.shape, ref.strides, dense, strict=True))
    return (is_dense or not ref.size) and not ref.offset and ref.nbytes == ref.buffer.size
