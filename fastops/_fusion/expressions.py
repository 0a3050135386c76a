"""A group as an expression over arrays and scalars, and its value in traced code."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.nodes import Folding, Map, Node, Rowwise
from fastops._fusion.trees import Static
from fastops._kernels.map.loops import Input, apply
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.lanes import Lanes, constant
from fastops._simd.lang.memory import Pointer


class Array(NamedTuple):
    position: int  # among the kernel's arrays


class Slot(NamedTuple):
    """A scalar in the kernel's table, so that its value can change without a new kernel."""

    word: int
    stored: DType


class Term(NamedTuple):
    work: Array | Slot | Static | Map | Folding | Rowwise
    dtype: DType
    operands: tuple[int, ...] = ()
    is_uniform: bool = False


class Expression:
    """Terms in order. Equal ones are one object, which is quick to hash."""

    def __init__(self, terms: tuple[Term, ...], roots: tuple[int, ...]) -> None:
        self.terms, self.roots = terms, roots

    def cone(self, wanted: Iterable[int], known: Iterable[int] = ()) -> list[int]:
        """The terms that the wanted ones are made of, in order, as far back as the known ones."""
        found, known = set(wanted), set(known)
        for index in range(max(found), -1, -1):
            if index in found and index not in known:
                found.update(self.terms[index].operands)
        return sorted(found)

    def evaluate(
        self, wanted: Sequence[int], known: dict[int, Callable[[], Number]], table: Lanes
    ) -> list[Number]:
        """`known` must have the arrays and any folds. `table` is the scalars' address."""
        values: dict[int, Number] = {}
        for index in self.cone(wanted, known):
            work, dtype, operands, _ = self.terms[index]
            if index in known:
                values[index] = known[index]()
            elif isinstance(work, Static):
                values[index] = constant(work.value.item(), dtype)
            elif isinstance(work, Slot):
                values[index] = Pointer.at(table + 8 * work.word, work.stored).load_unchanging()
            elif isinstance(work, Map):
                given = [values[x] for x in operands]
                values[index] = convert(self.applied(work.formula, index, given), dtype)
        return [values[index] for index in wanted]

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
    table: np.ndarray  # float64 words, with the static scalars in place
    floats: dict[int, Node]  # the words that each call sets


def express(members: Sequence[Node], leaves: Sequence[Node], roots: Sequence[Node]) -> Bound:
    domain = roots[-1].domain
    arrays = sorted((x for x in leaves if not x.is_scalar), key=lambda x: x.shape != domain)
    terms, words, floats = {}, bytearray(), {}
    for position, node in enumerate(arrays):
        terms[node] = Term(Array(position), dt.canonical("fuse", node.dtype), (), not node.shape)
    for node in (x for x in leaves if x.is_scalar):
        work, stored = node.work, _widest(node.dtype)
        if isinstance(work, Static) and work.is_literal and node.dtype not in dt.COMPLEX:
            terms[node] = Term(work, node.dtype, (), True)
            continue
        terms[node] = Term(Slot(len(words) // 8, stored), stored, (), True)
        if not isinstance(work, Static):
            floats[len(words) // 8] = node
        words += np.array(work.value if isinstance(work, Static) else 0, stored).tobytes()
    numbers = {node: index for index, node in enumerate([*terms, *members])}
    for node in members:
        operands = tuple(numbers[x] for x in node.operands)
        terms[node] = Term(node.work, node.dtype, operands, not node.shape)  # type: ignore[arg-type]
    expression = _interned(tuple(terms.values()), tuple(numbers[x] for x in roots))
    return Bound(expression, arrays, np.frombuffer(words or bytearray(8), np.float64), floats)


def _widest(dtype: DType) -> DType:
    """A dtype of whole words that holds every value of this one."""
    kinds = {"b": dt.INT64, "i": dt.INT64, "u": dt.UINT64, "c": dt.COMPLEX128}
    return kinds.get(dtype.kind, dt.FLOAT64)
