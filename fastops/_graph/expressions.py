"""A group as an expression over arrays and scalars, and its value in traced code."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._graph.nodes import Folding, Literal, Map, Node, Rowwise
from fastops._kernels.map.loops import Input, apply
from fastops._plan.refs import Ref, as_ref
from fastops._plan.storage import view_of
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.flow import choose, select
from fastops._simd.lang.lanes import Lanes, any_lane, constant
from fastops._simd.lang.memory import Pointer

MOST_TABLES = 2  # the numbers that a call brings, and those that are fixed in its plan
_SLOT_BYTES = 16


class Array(NamedTuple):
    position: int  # among the kernel's arrays


class Slot(NamedTuple):
    """A scalar in one of the kernel's tables, so that its value can change without a new kernel."""

    table: int
    offset: int


class Term(NamedTuple):
    work: Array | Slot | Literal | Map | Folding | Rowwise
    dtype: DType
    operands: tuple[int, ...] = ()
    is_uniform: bool = False


class Expression:
    """Terms in order. Equal ones are one object, which is quick to hash."""

    def __init__(self, terms: tuple[Term, ...], roots: tuple[int, ...]) -> None:
        self.terms, self.roots = terms, roots

    def _fingerprint(self) -> Any:
        return self.terms, self.roots

    def cone(
        self, wanted: Iterable[int], known: Iterable[int] = (), with_lazy: bool = True
    ) -> list[int]:
        """The terms that the wanted ones are made of, in order, as far back as the known ones."""
        found, known = set(wanted), set(known)
        for index in range(max(found), -1, -1):
            if index in found and index not in known:
                work, _, operands, _ = self.terms[index]
                is_lazy = not with_lazy and isinstance(work, Map) and work.is_lazy
                found.update(operands[::2] if is_lazy else operands)
        return sorted(found)

    def evaluate(
        self, wanted: Sequence[int], known: dict[int, Callable[[], Number]], tables: Sequence[Lanes]
    ) -> list[Number]:
        """`known` must have the arrays and any folds. `tables` are addresses."""
        values: dict[int, Number] = {}
        for index in self.cone(wanted, known, with_lazy=False):
            work, dtype, operands, _ = self.terms[index]
            if index in known:
                values[index] = known[index]()
            elif isinstance(work, Literal):
                values[index] = constant(np.frombuffer(work.content, dtype).item(), dtype)
            elif isinstance(work, Slot):
                values[index] = Pointer.at(
                    tables[work.table] + work.offset, dtype
                ).load_unchanging()
            elif isinstance(work, Map) and work.is_lazy:
                values[index] = self._lazily(index, values, known, tables)
            elif isinstance(work, Map):
                given = [values[x] for x in operands]
                values[index] = convert(self.applied(work.formula, index, given), dtype)
        return [values[index] for index in wanted]

    def _lazily(self, index: int, values: dict[int, Number], known: Any, tables: Any) -> Number:
        mask, first, second = self.terms[index].operands
        known = known | {at: lambda x=x: x for at, x in values.items()}

        width = max(values[mask].width, values[second].width)

        def selected() -> Number:
            given = values[mask], *self.evaluate([first], known, tables), values[second]
            return self.applied(select, index, given).spread(width)

        return choose(any_lane(values[mask]), selected, lambda: values[second].spread(width))

    def applied(
        self, formula: Callable[..., Number], index: int, values: Sequence[Number]
    ) -> Number:
        """A formula on a term's operands, converted as its op has them."""
        work, _, operands, _ = self.terms[index]
        given = (self.terms[x] for x in operands)
        pairs = zip(given, work.dtypes, strict=True)  # type: ignore[union-attr]
        return apply(formula, [Input(x.dtype, to, x.is_uniform) for x, to in pairs], values)


_interned: Callable[..., Expression] = functools.lru_cache(maxsize=1024)(Expression)


class Bound(NamedTuple):
    expression: Expression
    arrays: list[Node]
    tables: list[Ref]  # each 0-d, at its first byte


def express(members: Sequence[Node], leaves: Sequence[Node], roots: Sequence[Node]) -> Bound:
    domain = roots[-1].domain
    arrays = sorted((x for x in leaves if not x.is_scalar), key=lambda x: x.shape != domain)
    terms = {x: Term(Array(at), x.dtype, (), not x.shape) for at, x in enumerate(arrays)}
    terms |= {x: Term(x.work, x.dtype, (), True) for x in leaves if isinstance(x.work, Literal)}
    scalars = [x for x in leaves if x not in terms]
    given = [x for x in scalars if x.ref.buffer.data is None]
    fixed = [x for x in scalars if x.ref.buffer.data is not None]

    tables = [Ref(x.ref.buffer, dt.UINT8, (), ()) for x in given[:1]]
    terms |= {x: Term(Slot(0, x.ref.offset), x.dtype, (), True) for x in given}
    if fixed:
        for at, node in enumerate(fixed):
            terms[node] = Term(Slot(len(tables), at * _SLOT_BYTES), node.dtype, (), True)
        content = b"".join(_bytes_of(x.ref).ljust(_SLOT_BYTES) for x in fixed)
        tables.append(as_ref(np.frombuffer(content, dt.UINT8))[0])

    numbers = {node: index for index, node in enumerate([*terms, *members])}
    for node in members:
        operands = tuple(numbers[x] for x in node.operands)
        terms[node] = Term(node.work, node.dtype, operands, not node.shape)  # type: ignore[arg-type]
    expression = _interned(tuple(terms.values()), tuple(numbers[x] for x in roots))
    return Bound(expression, arrays, tables)


def _bytes_of(constant: Ref) -> bytes:
    assert constant.buffer.data is not None
    return view_of(constant.buffer.data, constant, constant.offset).tobytes()
