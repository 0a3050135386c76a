"""A group as a step of the map, fold or row engine."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._graph.expressions import MOST_TABLES, Array, Bound, Expression
from fastops._graph.nodes import MOST_SETTINGS, Folding, Map, Rowwise
from fastops._kernels.fold import reduction
from fastops._kernels.map import job, planned
from fastops._kernels.map.loops import ADDRESS, REGISTERS_PER_TRIP, Input, make_plan
from fastops._kernels.row.loops import Element, Position, Row
from fastops._kernels.row.rows import Description, RowPass
from fastops._kernels.row.tasks import MAX_PHASES
from fastops._plan.refs import Ref, as_ref
from fastops._plan.steps import step
from fastops._plan.strides import Shape
from fastops._simd.folds import basic as folds
from fastops._simd.folds import norms as norm_folds
from fastops._simd.folds.rows import SumOfSquares
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.lanes import Lanes, at_least, sqrt

_LONG_CHAIN = 8  # maps, from which a trip is too long for the CPU to overlap it with the next
MOST_OUTPUTS = 8
MOST_MAPPED_ARRAYS = job.MAX_OPERANDS - MOST_OUTPUTS - MOST_TABLES
MOST_FOLDED_ARRAYS = 12
MOST_ROW_FOLDS = MAX_PHASES - 1
ROW_PASSES: dict[type[folds.Fold], int] = {
    **dict.fromkeys([folds.Sum, folds.NanSum, folds.Mean, folds.Max, folds.Min], 1),
    **dict.fromkeys([folds.LogSumExp, norm_folds.Length], 1),
    **dict.fromkeys([folds.Variance, folds.Deviation], 2),
}


def _arrays(expression: Expression) -> list[int]:
    return [index for index, term in enumerate(expression.terms) if isinstance(term.work, Array)]


def _given(expression: Expression, values: Sequence[Number]) -> dict[int, Callable[[], Number]]:
    return {index: lambda x=x: x for index, x in zip(_arrays(expression), values, strict=False)}  # type: ignore[misc]


def pointwise(bound: Bound, arrays: Sequence[Ref], outs: Sequence[Ref]) -> None:
    """Leave the step. `arrays` stand for the bound ones, over the part that `outs` cover."""
    plan = _map_plan(bound.expression, len(bound.tables))
    step(launch_map, tuple(outs), plan, *bound.tables, *arrays)


def launch_map(outs: Sequence[Ref], plan: np.ndarray, *inputs: Ref) -> None:
    planned.launch(plan, outs[0].shape, outs[0], [*inputs, *outs[1:]], None)


@functools.lru_cache(maxsize=1024)
def _map_plan(expression: Expression, tables: int) -> np.ndarray:
    def formula(*values: Any) -> Any:
        given, addresses = _given(expression, values[tables:]), [x[0] for x in values[:tables]]
        roots = expression.evaluate(expression.roots, given, addresses)
        return tuple(roots) if others else roots[0]

    terms = expression.terms
    first, *others = [terms[root].dtype for root in expression.roots]
    arrays = (terms[index] for index in _arrays(expression))
    inputs = *[ADDRESS] * tables, *(Input(x.dtype, x.dtype, x.is_uniform) for x in arrays)
    maps = [term.work for term in terms if isinstance(term.work, Map)]
    through = frozenset(dtype for each in maps for dtype in each.dtypes)
    registers = REGISTERS_PER_TRIP * (2 if len(maps) >= _LONG_CHAIN else 1)
    return make_plan.__wrapped__(formula, inputs, first, first, tuple(others), through, registers)


def _with_tables(settings: Sequence[float], bound: Bound) -> tuple[Any, ...]:
    """The tables' addresses travel as the last settings."""
    tables = (x[None] for x in bound.tables)
    return *settings, *(0.0,) * (MOST_SETTINGS - len(settings)), *tables


def _tables_in(settings: Sequence[Lanes]) -> list[Lanes]:
    return [x.bits for x in settings[MOST_SETTINGS : MOST_SETTINGS + MOST_TABLES]]


def _inputs(arrays: Sequence[Ref]) -> list[Ref]:
    """These engines need an array to walk, even for a formula of numbers alone."""
    return list(arrays) or [as_ref(np.zeros((), np.float32))]


def _element(expression: Expression, index: int, values: Sequence[Number], settings: Any) -> Number:
    """What a `Folding` term folds, from its operands."""
    work: Any = expression.terms[index].work
    formula = functools.partial(work.formula, settings=settings) if work.formula else lambda x: x
    return expression.applied(formula, index, values)


def folding(bound: Bound, arrays: Sequence[Ref], domain: Shape, out: Ref) -> None:
    """Leave the step for a reduction with maps before it."""
    expression, inputs = bound.expression, _inputs(arrays)
    work: Any = expression.terms[expression.roots[0]].work
    dtypes = reduction.Dtypes(tuple(x.dtype for x in inputs), work.results)
    settings = _with_tables(work.settings, bound)
    plan = reduction.Folding(_fold(expression), dtypes, domain, work.axes, work.keepdim, settings)
    step(plan, (out,), *inputs)


@functools.lru_cache(maxsize=1024)
def _fold(expression: Expression) -> reduction.Reduction:
    (root,) = expression.roots
    term: Any = expression.terms[root]

    def formula(*values: Number, settings: Sequence[Lanes]) -> Number:
        given = expression.evaluate(term.operands, _given(expression, values), _tables_in(settings))
        return _element(expression, root, given, settings).spread(values[0].width)

    # Where the engine only converts, the kernel is the one that the op has by itself.
    is_bare = len(expression.terms) == 2 and not term.work.formula
    is_bare = is_bare and expression.terms[0][:2] == (Array(0), term.work.dtypes[0])
    return reduction.Reduction("fuse", term.work.fold, _no_rule, None if is_bare else formula)


def _no_rule(*_: Any) -> Any:
    raise AssertionError("the dtypes are settled")


def rows(bound: Bound, axes: tuple[int, ...], out: Ref) -> None:
    """Leave the step for a map with folds among its terms, or a row op with maps before it."""
    expression, inputs = bound.expression, _inputs([x.ref for x in bound.arrays])
    work = expression.terms[expression.roots[0]].work
    settings = _with_tables(work.settings if isinstance(work, Rowwise) else (), bound)
    dtypes = tuple(x.dtype for x in inputs)
    description = Description(_row_program(expression), out.shape, axes, dtypes, out.dtype)
    step(RowPass(description, settings), (out,), *inputs)


@functools.lru_cache(maxsize=1024)
def _row_program(expression: Expression) -> Callable[..., None]:
    return lambda row, *elements: _RowProgram(expression, row, elements).run()


class _RowProgram:
    """A pass over the row for each fold, and one that writes."""

    def __init__(self, expression: Expression, row: Row, elements: Sequence[Element]) -> None:
        self._expression, self._row, self._tables = expression, row, _tables_in(row.settings)
        self._elements = dict(zip(_arrays(expression), elements, strict=False))
        self._fixed: dict[int, Number] = {}  # the terms with one value for the row

    def _at(self, wanted: Sequence[int], at: Any, without: int = -1) -> list[Number]:
        known = {k: functools.partial(x, at) for k, x in self._elements.items() if k != without}
        known |= {k: lambda x=x: x for k, x in self._fixed.items()}  # type: ignore[misc]
        return self._expression.evaluate(wanted, known, self._tables)  # type: ignore[arg-type]

    def _keep(self, index: int) -> None:
        if self._expression.terms[index].dtype in dt.FLOATING:
            self._elements[index] = self._row.kept(lambda at: self._at([index], at, index)[0])

    def run(self) -> None:
        terms, (root,) = self._expression.terms, self._expression.roots
        if isinstance(work := terms[root].work, Rowwise):
            return self._run_row_op(work, terms[root].operands)
        shared = self._shared_by_passes()
        for index, (work, dtype, given, _) in enumerate(terms):
            if isinstance(work, Folding):
                self._fixed[index] = convert(self._folded(index, work), dtype)
            elif not isinstance(work, Array) and self._fixed.keys() >= set(given):
                (self._fixed[index],) = self._at([index], None)
            elif index in shared:
                self._keep(index)
        self._row.write(lambda at: self._at([root], at)[0])

    def _shared_by_passes(self) -> set[int]:
        """The maps that a later pass would otherwise compute again."""
        expression, terms = self._expression, self._expression.terms
        folded = [index for index, term in enumerate(terms) if isinstance(term.work, Folding)]
        passes = [terms[x].operands for x in folded for _ in range(ROW_PASSES[terms[x].work.fold])]  # type: ignore[union-attr]
        shared: set[int] = set()
        done = set(folded)
        for wanted in [*passes, expression.roots]:
            cone = expression.cone(wanted, done)
            shared.update(done.intersection(cone))
            done.update(cone)
        return {index for index in shared if isinstance(terms[index].work, Map)}

    def _folded(self, index: int, work: Folding) -> Number:
        row, given = self._row, self._expression.terms[index].operands

        def element(at: Position) -> Number:
            return _element(self._expression, index, self._at(given, at), None)

        if ROW_PASSES[work.fold] == 1:
            return row.fold(work.fold, element)
        mean = row.fold(folds.Mean, element)
        squares = row.fold(SumOfSquares, lambda at: folds.widened(element(at)) - mean)
        variance = squares / at_least(row.length - work.settings[0], 0)
        return sqrt(variance) if work.fold is folds.Deviation else variance

    def _run_row_op(self, work: Rowwise, given: Sequence[int]) -> None:
        def element(index: int, dtype: DType) -> Element:
            if isinstance(self._expression.terms[index].work, Map):
                self._keep(index)
            return lambda at: convert(self._at([index], at)[0], dtype)

        elements = collections.deque(map(element, given, work.dtypes))
        self._row.dtype = dt.compute_dtype(work.dtypes[0])
        work.program(self._row, *(elements.popleft() if x else None for x in work.present))
