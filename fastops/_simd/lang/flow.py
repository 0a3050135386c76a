"""Branches and loops in traced code. Conditions are scalars; see `any_lane` for masks."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from llvmlite import ir

from fastops._core.dtypes import INT64
from fastops._simd.lang import trace
from fastops._simd.lang.complex import Complex
from fastops._simd.lang.lanes import Lanes, any_lane, carried, constant, matched, received, where

_ASSUMED_TRIPS = 8  # of a loop that depends on data, for its cost

Values = TypeVar("Values", bound="Lanes | Complex | tuple[Any, ...] | None")


class Variable:
    """Values that change across branches or loop trips. They still live in registers."""

    def __init__(self, initial: Any) -> None:
        builder = trace.emit(0)
        self._forms = [carried(lanes, lanes) for lanes in leaves(initial)]
        with builder.goto_block(builder.function.entry_basic_block):
            builder.position_at_start(builder.block)
            self._slots = [builder.alloca(form.ir.type) for form in self._forms]
        self._initial = initial
        self.value = initial

    @property
    def value(self) -> Any:
        pairs = zip(self._slots, self._forms, strict=True)
        loaded = (Lanes(trace.emit(0).load(slot), form.dtype) for slot, form in pairs)
        return map_lanes(lambda like: received(next(loaded), like), self._initial)

    @value.setter
    def value(self, value: Any) -> None:
        typed = map_lanes(lambda x, new: carried(matched(new, x)[0], x), self._initial, value)
        for slot, lanes in zip(self._slots, leaves(typed), strict=True):
            trace.emit(0).store(lanes.ir, slot)


@contextlib.contextmanager
def when(condition: Lanes, likely: bool | None = None) -> Iterator[None]:
    """Run the block only if the condition holds."""
    with trace.emit().if_then(condition.ir, likely), trace.weighted(likely is not False):
        yield


def map_lanes(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply a function to the lanes in parallel structures of `Complex` numbers and tuples."""
    if first is None:
        return None
    if not isinstance(first, tuple | Complex):
        return function(first, *others)
    parts = [map_lanes(function, *column) for column in zip(first, *others, strict=True)]
    if type(first) is tuple:
        return tuple(parts)
    return type(first)(*parts)


def leaves(values: Any) -> list[Lanes]:
    found: list[Lanes] = []
    map_lanes(found.append, values)
    return found


def choose(
    condition: Lanes,
    yes: Callable[[], Values],
    no: Callable[[], Values],
    likely: bool | None = None,
) -> Values:
    """`yes() if condition else no()`, as a real branch."""
    builder = trace.emit()
    results, outcomes = [], []
    with builder.if_else(condition.ir, likely) as arms:
        for arm, compute, taken in zip(arms, (yes, no), (True, False), strict=True):
            with arm, trace.weighted(0.5 if likely is None else likely == taken):
                results.append(compute())
                outcomes.append((map_lanes(carried, results[-1], results[0]), builder.block))
    (first, first_block), (second, second_block) = outcomes

    def merge(a: Lanes, b: Lanes) -> Lanes:
        merged = builder.phi(a.ir.type)
        merged.add_incoming(a.ir, first_block)
        merged.add_incoming(b.ir, second_block)
        return Lanes(merged, a.dtype)

    return map_lanes(received, map_lanes(merge, first, second), results[0])


def select(mask: Lanes, yes: Values, no: Values) -> Values:
    """`where` for complex numbers and tuples too."""
    return map_lanes(lambda a, b: where(mask, a, b), yes, no)


def patch(usual: Values, mask: Lanes, rare: Callable[[], Values]) -> Values:
    """`where(mask, rare(), usual)`, computing `rare` only for vectors in which some lane needs it.

    `rare` sees the other lanes too, so it must end, and stay in bounds, whatever they hold.
    """
    return choose(any_lane(mask), lambda: select(mask, rare(), usual), lambda: usual, likely=False)


@contextlib.contextmanager
def repeat_while(condition: Callable[[], Lanes], trips: float = _ASSUMED_TRIPS) -> Iterator[None]:
    """Run the block for as long as the condition holds."""
    builder = trace.emit()
    test, body, after = (builder.append_basic_block(name) for name in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition().ir, body, after)
    builder.position_at_end(body)
    with trace.weighted(trips):
        yield
    builder.branch(test).set_metadata("llvm.loop", _as_written(builder.module))
    builder.position_at_end(after)


def _as_written(module: Any) -> Any:
    """Loop metadata that stops LLVM unrolling or vectorising, which only adds compile time."""
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.disable_nonforced")])
    node = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    node.operands = (node, hint)  # LLVM wants a loop's node to name itself first
    return node


def steps(start: Lanes | int, stop: Lanes | int, step: Lanes | int = 1) -> Iterator[Lanes]:
    """`range` at run time, for a positive step. The body of the `for` is traced once."""
    counter = Variable(start if isinstance(start, Lanes) else constant(start, INT64))
    with repeat_while(lambda: counter.value < stop, trips=1):
        index = counter.value
        yield index
        counter.value = index + step
