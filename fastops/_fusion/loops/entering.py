"""A loop's native code for some types, and the way from Python into it and back."""

import ctypes
import logging
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._fusion.errors import ERRORS
from fastops._fusion.loops import machine, reads
from fastops._fusion.loops.machine import Header
from fastops._fusion.loops.reads import Frame
from fastops._fusion.loops.sequences import Zipped
from fastops._fusion.loops.statements import Tracing
from fastops._fusion.loops.values import (
    IS_READ_ONLY,
    IS_WHOLE,
    NUMBERS,
    SLOTS,
    ArrayKind,
    Constant,
    Kind,
    Outside,
    UnionKind,
    ZipKind,
)
from fastops._fusion.wrappers import BoundWrapper
from fastops._plan.overlap import overlaps_itself
from fastops._plan.refs import Buffer, Ref
from fastops._plan.storage import view_of
from fastops._runtime.capi import address_of, is_writable
from fastops._simd.lang.kernel import Traced, trace_kernel

_MOST_PASSES = 12
_POOL_BYTES = SLOTS * machine.SLOT_BYTES
_LOG_BYTES = machine.LOG_ENTRIES * machine.LOG_WORDS * 8
_with_gil = ctypes.PYFUNCTYPE(*[ctypes.c_ssize_t] * 4)  # it raises what `poll` has raised
_C_API = [
    ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    for name in ("PyObject_CallNoArgs", "PyEval_SaveThread", "PyEval_RestoreThread")
]
_spare_memory: list[ndarray] = []  # only the pages that have been used are real


class Outcome(NamedTuple):
    header: Header
    variables: dict[str, Any]  # that were assigned
    error: BaseException | None  # a signal handler's


class Variant:
    """`refusal` says why it has no code. It then only serves to recognise these types."""

    def __init__(self, tracing: Tracing) -> None:
        self.traced, self.refusal = _traced(tracing)
        self.traps, layout = tracing.traps, tracing.layout
        self._size, self._places = layout.size, layout.places
        self._kinds = list(layout.tags)
        self._variables = [(x, at) for x, at in layout.places.items() if type(x) is str]
        self._reads = [
            (read, kind, layout.places.get(Outside(number)))
            for number, (read, kind) in enumerate(tracing.inputs.reads.items(), 1)
        ]
        self.function: Any = None

    def compile(self) -> None:
        assert self.traced
        self.function = _with_gil(self.traced.compiled().address)

    def objects_for(self, frame: Frame) -> list[Any] | None:
        """What its reads give, or None if it does not hold for those."""
        objects: list[Any] = [frame]
        for read, kind, _ in self._reads:
            objects.append(read.value(objects))
            if reads.description(objects[-1]) != kind:
                return None
        return objects

    def run(self, objects: list[Any], current_frame: Callable[[], Frame]) -> Outcome:
        def poll() -> bool | None:
            """A signal handler or another thread may have set a flag, as to stop the loop."""
            now = self.objects_for(current_frame())
            return None if now and all(map(_is_same, objects[1:], now[1:])) else False

        try:
            memory = _spare_memory.pop()
        except IndexError:
            memory = np.empty(_POOL_BYTES + _LOG_BYTES + 64, np.uint8)
        pool = address_of(memory) + 63 & -64
        header = Header(pool, pool + _POOL_BYTES, id(poll), id(None), *_C_API)
        words, error = self._words(header, objects), None
        try:
            self.function(address_of(words), 0, 0)
        except BaseException as raised:
            error = raised
        results = _Results(words, self._kinds, objects, memory, pool)
        variables = {
            name: results.value(kind, self._places[name, kind])
            for name, at in self._variables
            if (kind := self._kinds[results.ints[at]]) is not None
        }
        _spare_memory[1:] = [memory]
        return Outcome(Header(*results.ints[: len(header)]), variables, error)

    def _words(self, header: Header, objects: list[Any]) -> ndarray:
        words, floats = [*header, *[0] * (self._size - len(header))], []
        for number, (_, kind, at) in enumerate(self._reads, 1):
            if at is None:
                continue
            x = objects[number]
            if type(x) is ndarray:
                owner = number << SLOTS | IS_WHOLE
                owner |= 0 if is_writable(x) and not overlaps_itself(x) else IS_READ_ONLY
                words[at : at + 2 + 2 * x.ndim] = address_of(x), owner, *x.shape, *x.strides
            elif kind is range:
                words[at : at + 4] = x.start, x.stop, x.step, len(x)
            elif NUMBERS[kind] in dt.INEXACT:
                floats += [(at, x.real), (at + 1, x.imag)][: 1 + (NUMBERS[kind].kind == "c")]
            else:
                words[at] = (int(x) + 2**63) % 2**64 - 2**63
        packed = np.array(words, np.int64)
        as_floats = packed.view(np.float64)
        for at, value in floats:
            as_floats[at] = value
        return packed


def _traced(tracing: Tracing) -> tuple[Traced | None, str | None]:
    try:
        for _ in range(_MOST_PASSES):
            traced = trace_kernel(tracing.trace)
            if not tracing.has_grown:
                refusal = tracing.refusal or tracing.traps.get(tracing.loop)
                return None if refusal else traced, refusal
    except RecursionError:
        return None, "it is too long"
    except ERRORS as error:
        logging.getLogger("fastops").info("fuse: a loop does not compile", exc_info=True)
        return None, f"it does not compile: {error}"
    finally:
        tracing.inputs.objects.clear()  # they are the user's
    return None, "its types keep changing"


def _is_same(a: Any, b: Any) -> bool:
    """A bound method is a new object on each read, and has reads of its own parts."""
    return a is b or isinstance(a, MethodType | BoundWrapper)


class _Results:
    """Python's objects from the words of `values.lanes_of`."""

    def __init__(
        self, words: ndarray, kinds: list[Kind], objects: list[Any], memory: ndarray, pool: int
    ) -> None:
        self.ints, self._floats = words.tolist(), words.view(np.float64)
        self._kinds, self._objects, self._memory, self._pool = kinds, objects, memory, pool
        self._slots: dict[int, ndarray] = {}
        self._made: dict[Any, ndarray] = {}

    def value(self, kind: Kind, first: int) -> Any:
        return self._value(kind, iter(range(first, len(self.ints))))

    def _value(self, kind: Kind, places: Iterator[int], is_wanted: bool = True) -> Any:
        """The words of a `Union`'s other options hold anything, and are only passed over."""

        def ints(count: int) -> list[int]:
            return [self.ints[next(places)] for _ in range(count)]

        match kind:
            case ArrayKind(element, ndim):
                words: Any = *ints(2), tuple(ints(ndim)), tuple(ints(ndim))
                return is_wanted and self._array(NUMBERS[element], *words)
            case Outside(read):
                return self._objects[read]
            case Constant(value):
                return value
            case ZipKind(parts):
                return Zipped(self._value(parts, places, is_wanted))
            case UnionKind(options):
                chosen = self._kinds[tag] if (tag := ints(1)[0]) and is_wanted else None
                return {x: self._value(x, places, x == chosen) for x in options}.get(chosen)
            case tuple():
                return tuple([self._value(x, places, is_wanted) for x in kind])
        if kind is range:
            start, stop, step, _ = ints(4)
            return is_wanted and range(start, stop, step)
        match NUMBERS[kind].kind:
            case "f":
                return kind(self._floats[next(places)])
            case "c":
                return kind(complex(self._floats[next(places)], self._floats[next(places)]))
        return kind(ints(1)[0] % 2**64 if NUMBERS[kind].kind == "u" else ints(1)[0])

    def _array(self, dtype: Any, address: int, owner: int, shape: Any, strides: Any) -> ndarray:
        if (key := (address, owner, shape, strides)) not in self._made:
            self._made[key] = self._new_array(dtype, *key)
        return self._made[key]

    def _new_array(self, dtype: Any, address: int, owner: int, shape: Any, strides: Any) -> ndarray:
        slot, detail = owner % (1 << SLOTS), owner % IS_WHOLE >> SLOTS
        if not slot:
            whole = self._objects[detail]
            if owner & IS_WHOLE:
                return whole
            start = address_of(whole)
        else:
            start = self._pool + (slot.bit_length() - 1) * machine.SLOT_BYTES
            if slot not in self._slots:
                first = start - address_of(self._memory)
                flat = self._memory[first : first + detail].view(dtype)
                self._slots[slot] = flat.reshape(shape if owner & IS_WHOLE else -1).copy()
                if owner & IS_WHOLE:
                    return self._slots[slot]
            whole = self._slots[slot]
        layout = Ref(Buffer(), dtype, shape, strides, is_writable=is_writable(whole))
        base = whole.base  # which NumPy would give a view of a view
        if type(base) is ndarray and base.flags.forc and is_writable(base):
            whole, start = base, address_of(base)
        view = view_of(whole, layout, address - start)
        view.flags.writeable = layout.is_writable  # an empty one is a new array
        return view
