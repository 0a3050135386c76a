"""An expression as a kernel of the map, fold or row engine.

Each is a function of the scalars' table, the arrays and `out`, which may be None.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.expressions import Array, Expression
from fastops._fusion.nodes import Folding, Map, Rowwise
from fastops._kernels.fold import loops as fold_loops
from fastops._kernels.fold.reduction import Dtypes, Reduction
from fastops._kernels.map import entry, job
from fastops._kernels.map.loops import ADDRESS, REGISTERS_PER_TRIP, Input, make_plan
from fastops._kernels.row import loops as row_loops
from fastops._kernels.row.loops import Element, Position, Row
from fastops._kernels.row.rows import Description, over_rows
from fastops._kernels.row.tasks import MAX_PHASES
from fastops._ops.define import planned
from fastops._plan import grid, operands, strides
from fastops._plan.refs import Ref
from fastops._simd.folds import basic as folds
from fastops._simd.folds import norms as norm_folds
from fastops._simd.folds.rows import SumOfSquares
from fastops._simd.lang.complex import Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.lanes import Lanes, at_least, sqrt

Kernel = Callable[[np.ndarray, tuple[np.ndarray, ...], Any], Any]

_LONG_CHAIN = 8  # maps, from which a trip is too long for the CPU to overlap it with the next
MOST_OUTPUTS = 8
MOST_MAPPED_ARRAYS = job.MAX_OPERANDS - MOST_OUTPUTS - 1  # one operand is the scalars' table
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
    return {index: lambda x=x: x for index, x in zip(_arrays(expression), values, strict=True)}  # type: ignore[misc]


def _with_table(settings: Sequence[float], table: Ref, room: int) -> tuple[Any, ...]:
    """The table's address travels as the last setting."""
    return *settings, *(0.0,) * (room - 1 - len(settings)), table


@functools.lru_cache(maxsize=1024)
def pointwise(expression: Expression, stored: tuple[DType, ...]) -> Kernel:
    """With several roots, `out` and the result are tuples."""

    def formula(table: Lanes, *values: Number) -> Any:
        roots = expression.evaluate(expression.roots, _given(expression, values), table[0])
        return tuple(roots) if others else roots[0]

    terms = expression.terms
    first, *others = results = [terms[root].dtype for root in expression.roots]
    arrays = (terms[index] for index in _arrays(expression))
    inputs = (Input(own, x.dtype, x.is_uniform) for own, x in zip(stored, arrays, strict=True))
    maps = [term.work for term in terms if isinstance(term.work, Map)]
    through = frozenset(dtype for each in maps for dtype in each.dtypes)
    registers = REGISTERS_PER_TRIP * (2 if len(maps) >= _LONG_CHAIN else 1)
    plan = make_plan(formula, (ADDRESS, *inputs), first, first, tuple(others), through, registers)

    def run(table: np.ndarray, arrays: tuple[np.ndarray, ...], out: Any) -> Any:
        result = entry.launch(plan, (table, *arrays), out)
        return result if type(result) is np.ndarray else _settled(result, arrays)

    def run_several(table: np.ndarray, arrays: tuple[np.ndarray, ...], out: Any) -> Any:
        shape = operands.broadcast("fuse", [x.shape for x in arrays])
        model = arrays[0]
        is_plain = model.shape != shape or model.flags.c_contiguous
        order = () if is_plain else strides.memory_order(shape, model.strides)
        pairs = zip(out or [None] * len(results), results, strict=True)
        outs = [grid.empty(shape, dtype, order) if x is None else x for x, dtype in pairs]
        run(table, (*arrays, *outs[1:]), outs[0])
        return outs

    return run_several if others else run


def _settled(outcome: Any, arrays: Sequence[np.ndarray]) -> np.ndarray:
    if outcome is None:  # declined, which only shapes can cause
        operands.broadcast("fuse", [x.shape for x in arrays])
    result, pending = outcome
    entry.finish(pending)
    return result


@functools.lru_cache(maxsize=1024)
def prepare(kernel: Kernel, words: int, arrays: tuple[Any, ...], axes: tuple[int, ...]) -> None:
    """The fold and row engines have other loops for short rows: compile both kinds at once.

    Each array is given as its dtype and, for each axis, whether it broadcasts.
    """
    rank = max(len(ones) for _, ones in arrays)
    kept = [axis for axis in range(rank) if axis not in axes]
    for rows, length in itertools.product((3, 40), (8, 300)) if axes and rank <= 8 else ():
        sizes = [2] * rank
        sizes[(kept or axes)[-1]], sizes[axes[-1]] = rows, length
        shapes = (
            [1 if one else n for one, n in zip(x, sizes[rank - len(x) :], strict=True)]
            for _, x in arrays
        )
        zeros = (np.zeros(shape, dtype) for shape, (dtype, _) in zip(shapes, arrays, strict=True))
        kernel(np.zeros(words), tuple(zeros), None)


def _element(expression: Expression, index: int, values: Sequence[Number], settings: Any) -> Number:
    """What a `Folding` term folds, from its operands."""
    work: Any = expression.terms[index].work
    formula = functools.partial(work.formula, settings=settings) if work.formula else lambda x: x
    return expression.applied(formula, index, values)


@functools.lru_cache(maxsize=1024)
def reduction(expression: Expression) -> Kernel:
    (root,) = expression.roots
    term = expression.terms[root]
    work: Any = term.work

    def formula(*values: Number, settings: Sequence[Lanes]) -> Number:
        given = expression.evaluate(term.operands, _given(expression, values), settings[-1].bits)
        return _element(expression, root, given, settings).spread(values[0].width)

    inputs = tuple(expression.terms[index].dtype for index in _arrays(expression))
    engine = Reduction("fuse", work.fold, lambda *_: Dtypes(inputs, work.results), formula)

    @planned("fuse")
    def run(table: Ref, arrays: Sequence[Ref], out: Ref | None) -> Ref:
        settings = _with_table(work.settings, table, fold_loops.MAX_SETTINGS)
        return engine(arrays[0], work.axes, work.keepdim, None, settings, arrays[1:])

    return run


@functools.lru_cache(maxsize=1024)
def rows(expression: Expression, axes: tuple[int, ...]) -> Kernel:
    """For a map with folds among its terms, or a row op with maps before it."""
    root = expression.terms[expression.roots[0]]
    inputs = tuple(expression.terms[index].dtype for index in _arrays(expression))
    own_settings = root.work.settings if isinstance(root.work, Rowwise) else ()

    def program(row: Row, *elements: Element) -> None:
        _RowProgram(expression, row, elements).run()

    @planned("fuse")
    def run(table: Ref, arrays: Sequence[Ref], out: Ref | None) -> Any:
        shape = operands.broadcast("fuse", [x.shape for x in arrays])
        settings = _with_table(own_settings, table, row_loops.MAX_SETTINGS)
        return over_rows(Description(program, shape, axes, inputs, root.dtype), arrays, settings)

    return run


class _RowProgram:
    """A pass over the row for each fold, and one that writes."""

    def __init__(self, expression: Expression, row: Row, elements: Sequence[Element]) -> None:
        self._expression, self._row, self._table = expression, row, row.settings[-1].bits
        self._elements = dict(zip(_arrays(expression), elements, strict=True))
        self._fixed: dict[int, Number] = {}  # the terms with one value for the row

    def _at(self, wanted: Sequence[int], at: Any, without: int = -1) -> list[Number]:
        known = {k: functools.partial(x, at) for k, x in self._elements.items() if k != without}
        known |= {k: lambda x=x: x for k, x in self._fixed.items()}  # type: ignore[misc]
        return self._expression.evaluate(wanted, known, self._table)  # type: ignore[arg-type]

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
