"""The state of a loop's native code: its way out, its inputs, its memory and its undo log.

Python sees *words* that the code keeps up to date, so handing back is only a jump. A statement
makes all its checks before its one store. Where it may have several, the log takes them back.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import values
from fastops._fusion.loops.values import SLOTS, Kind, Value, Word, word
from fastops._simd.lang import trace
from fastops._simd.lang.flow import Variable, steps, when
from fastops._simd.lang.kernel import call_kernel
from fastops._simd.lang.lanes import Lanes, intrinsic
from fastops._simd.lang.memory import Pointer
from fastops._simd.lang.records import Int, read

MOST_ELEMENTS = 1 << 14  # of one operation; from here on, threads and fusion gain more
SLOT_BYTES = 16 * MOST_ELEMENTS + 320  # the extra lines put slots in different sets of the cache
LOG_ENTRIES, LOG_WORDS = 1 << 16, 4  # an address, a size, and up to 16 old bytes
POLL_INTERVAL = 10**8  # of `spend`, which is about a millisecond and at most half a second
UNSET = 0  # the tag of a variable that native code has not assigned
_MOST_BLOCKS = 1500


class Header(NamedTuple):
    """The first words. The code reads those up to `spent`, and writes the others."""

    pool: Int
    log: Int
    poll: Int  # a Python function, which returns None if the loop may go on
    none: Int
    call: Int  # these three are the C API's
    release_gil: Int
    acquire_gil: Int
    spent: Int = 0
    stopped_at: Int = 0  # the number of the statement, or 0 at the loop's end
    is_large: Int = 0


class Layout:
    """The tags and words, which every pass over a loop shares."""

    def __init__(self) -> None:
        self.size = len(Header._fields)
        self.tags: dict[Kind, int] = {None: UNSET}
        self.places: dict[Any, int] = {}

    def tag(self, kind: Kind) -> int:
        return self.tags.setdefault(kind, len(self.tags))

    def place(self, key: Any, count: int) -> int:
        if key not in self.places:
            self.places[key], self.size = self.size, self.size + count
        return self.places[key]


class Machine:
    def __init__(self, address: Lanes, layout: Layout) -> None:
        self.words, self.layout = Pointer.at(address, dt.INT64), layout
        self.header = read(Header, self.words)
        self.builder = trace.emit(0)
        self.held: list[Callable[[], Iterable[Lanes]]] = []  # each gives the owners of live arrays
        self.taken = Variable(word(0))  # slots, by the statement that is running
        self.is_tentative, self.writes = False, 0
        self.traps: list[str] = []  # why each of the attempts so far has failed
        self._logged, self._thread = Variable(word(0)), Variable(word(0))
        self._fuel = Variable(word(POLL_INTERVAL))
        self._end = self._exit = self.block()

    def block(self) -> Any:
        if len(self.builder.function.blocks) > _MOST_BLOCKS:
            raise RecursionError
        return self.builder.append_basic_block()

    def _note(self, field: str, value: Word) -> None:
        self.words[Header._fields.index(field)] = word(value)

    def begin_statement(self, number: int) -> None:
        """From here on, handing back goes to this statement. All before it stands."""
        self._exit = self.block()
        with self.builder.goto_block(self._exit):
            self._note("stopped_at", number)
            self.builder.branch(self._end)
        self.commit()

    def commit(self) -> None:
        self._logged.value = 0

    def hand_back(self) -> None:
        self.builder.branch(self._exit)

    def require(self, condition: Lanes) -> None:
        after = self.block()
        self.builder.cbranch(condition.ir, after, self._exit).set_weights([2000, 1])
        self.builder.position_at_end(after)

    def require_small(self, is_small: Lanes) -> None:
        with when(~is_small, likely=False):
            self._note("is_large", 1)
            self.hand_back()

    def attempt(self, work: Callable[[], Any]) -> bool:
        """Trace the work. If it is `Unsupported`, its code is replaced by handing back."""
        first, blocks = self.block(), self.builder.function.blocks
        count, state = len(blocks), (self._exit, self.is_tentative, self.taken, self.held[:])
        self.builder.branch(first)
        self.builder.position_at_end(first)
        try:
            work()
        except Unsupported as error:
            del blocks[count:], first.instructions[:]
            first.terminator, (self._exit, self.is_tentative, self.taken, self.held) = None, state
            self.builder.position_at_end(first)
            self.hand_back()
            self.traps.append(str(error))
            return False
        return True

    def spend(self, nanoseconds: Word) -> None:
        """Count work, by what it would have taken Python."""
        self._fuel.value -= nanoseconds

    def poll(self) -> None:
        """Now and then, let Python run its signal handlers. Other threads run from then on."""
        with when(self._fuel.value < 0, likely=False):
            self._count_fuel()
            self._take_gil()
            answer = call_kernel(self.header.call, self.header.poll)
            self._thread.value = call_kernel(self.header.release_gil)
            self.require(answer == self.header.none)

    def _count_fuel(self) -> None:
        spent = self.words[Header._fields.index("spent")]
        self._note("spent", spent + (POLL_INTERVAL - self._fuel.value))
        self._fuel.value = POLL_INTERVAL

    def _take_gil(self) -> None:
        with when(self._thread.value != 0):
            call_kernel(self.header.acquire_gil, self._thread.value)

    def finish(self, is_reached: bool) -> None:
        if is_reached:
            self.commit()
            self.builder.branch(self._end)
        self.builder.position_at_end(self._end)
        for count in steps(0, self._logged.value):
            entry = self._entry(self._logged.value - 1 - count)
            place, old = Pointer.at(entry[0], dt.UINT8), Pointer((entry + 2).ir, dt.UINT8)
            for byte in steps(0, entry[1]):
                place[byte] = old[byte]
        self._count_fuel()
        self._take_gil()

    def _entry(self, index: Lanes) -> Pointer:
        return Pointer.at(self.header.log, dt.INT64) + index * LOG_WORDS

    def log(self, place: Pointer) -> None:
        """Before a tentative store to this element."""
        self.require(self._logged.value < LOG_ENTRIES)
        entry, size = self._entry(self._logged.value), place.dtype.itemsize
        entry[0], entry[1] = place.address, word(size)
        old = Pointer(place.ir, dt.UINT8).load_raw(size)
        Pointer((entry + 2).ir, dt.UINT8).store_raw(old)
        self._logged.value += 1

    def allocate(self) -> tuple[Lanes, Lanes]:
        """The address and the bit of a slot that nothing refers to."""
        owners = [x for each in self.held for x in each()]
        busy = functools.reduce(operator.or_, owners, self.taken.value)
        bit = ~busy & (busy + 1)
        self.require(bit & (1 << SLOTS) - 1 != 0)
        self.taken.value |= bit
        return self.header.pool + intrinsic("ctpop", bit - 1) * SLOT_BYTES, bit

    def load(self, kind: Kind, first: int) -> Value:
        """An input, which Python has put in the words from `first` on."""
        places = iter(range(first, 1 << 32))

        def take(dtype: DType) -> Lanes:
            place = Pointer((self.words + next(places)).ir, _as_stored(dtype))
            return place.load_unchanging().to(dtype)

        return values.rebuilt(kind, take)

    def publish(self, key: Any, lanes: Sequence[Lanes]) -> None:
        first = self.layout.place(key, len(lanes))
        for place, each in enumerate(lanes, first):
            Pointer((self.words + place).ir, _as_stored(each.dtype)).store(each)


def _as_stored(dtype: DType) -> DType:
    return dt.FLOAT64 if dtype.kind == "f" else dt.INT64


_ACTIVE = ContextVar[Machine]("machine")
current = _ACTIVE.get


@contextlib.contextmanager
def running(machine: Machine) -> Iterator[None]:
    token = _ACTIVE.set(machine)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def require(condition: Lanes) -> None:
    """Hand the statement back unless this holds."""
    current().require(condition)
