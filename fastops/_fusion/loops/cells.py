"""Variables and branches whose values may be of several kinds."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.errors import Unsupported
from fastops._fusion.loops import values
from fastops._fusion.loops.machine import UNSET, current, require
from fastops._fusion.loops.values import Kind, Union, Value, word
from fastops._simd.lang import trace
from fastops._simd.lang.flow import when
from fastops._simd.lang.lanes import Lanes, constant, llvm_type

_MOST_KINDS, _MOST_WORDS = 6, 256

Kinds = frozenset[Kind]  # None among them stands for no value


class Cell:
    """A place for a value of any kind, in registers. One with a `name` is in the words too."""

    def __init__(self, name: str | None = None) -> None:
        self._name, self._slots = name, dict[Any, Any]()

    def _slot(self, key: Any, dtype: DType) -> Any:
        if key not in self._slots:
            builder = trace.emit(0)
            with builder.goto_block(builder.function.entry_basic_block):
                builder.position_at_start(builder.block)
                self._slots[key] = builder.alloca(llvm_type(dtype))
                builder.store(constant(0, dtype).ir, self._slots[key])
        return self._slots[key]

    def _put(self, key: Any, lanes: Lanes) -> None:
        slot = self._slot(key, lanes.dtype)
        trace.emit(0).store(lanes.ir, slot)

    def _get(self, key: Any, dtype: DType = dt.INT64) -> Lanes:
        slot = self._slot(key, dtype)
        return Lanes(trace.emit(0).load(slot), dtype)

    @property
    def held(self) -> Lanes:
        """The owners of its arrays, as one word."""
        return self._get("held")

    def clear(self) -> None:
        self._put("tag", word(UNSET))
        self._put("held", word(0))

    def set(self, value: Value, is_news: bool = True) -> Kinds:
        machine = current()
        if len(values.lanes_of(value)) > _MOST_WORDS:
            raise Unsupported("a tuple has too many parts")
        options = value.options if type(value) is Union else {values.kind_of(value): value}
        tags = [machine.layout.tag(x) for x in options]
        tag = value.tag if type(value) is Union else word(tags[0])
        self._put("tag", tag)
        owners = (x.owner for x in values.arrays_in(value))
        self._put("held", functools.reduce(operator.or_, owners, word(0)))
        for kind, option in options.items():
            lanes = values.lanes_of(option)
            for index, each in enumerate(lanes):
                self._put((kind, index), each)
            if self._name and is_news:
                machine.publish((self._name, kind), lanes)
        if self._name and is_news:
            machine.publish(self._name, [tag])
        return frozenset(options)

    def get(self, kinds: Kinds) -> Value:
        def option(kind: Kind) -> Value:
            indices = iter(range(1 << 32))
            return values.rebuilt(kind, lambda dtype: self._get((kind, next(indices)), dtype))

        known = sorted(kinds - {None}, key=current().layout.tag)
        if not 0 < len(known) <= _MOST_KINDS:
            raise Unsupported("a value has too many types" if known else "a variable has no value")
        if None in kinds:
            require(self._get("tag") != UNSET)
        options = {kind: option(kind) for kind in known}
        return Union(self._get("tag"), options) if known[1:] else options[known[0]]


def first_of(*arms: tuple[Lanes | None, Callable[[], Value]]) -> Value:
    """The value of the first arm whose condition holds. The last one's is taken to hold."""
    machine, cell, kinds = current(), Cell(), set[Kind]()
    end = machine.block()

    def arm(compute: Callable[[], Value]) -> None:
        kinds.update(cell.set(compute()))
        machine.builder.branch(end)

    for condition, compute in arms[:-1]:
        with when(condition):  # type: ignore[arg-type]
            machine.attempt(functools.partial(arm, compute))
    machine.attempt(functools.partial(arm, arms[-1][1]))
    if not kinds:
        raise Unsupported(machine.traps.pop())
    machine.builder.position_at_end(end)
    return cell.get(frozenset(kinds))
