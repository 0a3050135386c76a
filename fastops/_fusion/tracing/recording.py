"""Adding calls to the stretch that a trace is making."""

import struct
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._fusion.calls.table import Gives, Handler
from fastops._fusion.errors import ERRORS, Unsupported
from fastops._fusion.evaluation import Argument, Call, Evaluation, Result, Word, table_format
from fastops._fusion.instructions import Instruction
from fastops._fusion.tracing import labels
from fastops._fusion.tracing.values import INTEGERS, NUMBERS, Prologue, Value
from fastops._interop.array import Array
from fastops._plan.operands import container_library

_MOST_CALLS, _MOST_ARGUMENTS = 400, 60
# A call is tried with all its numbers in the table, and then with more of them in the plan's key.
_KEYED: Sequence[Any] = frozenset(), INTEGERS | {np.bool_}, NUMBERS


class Recorder:
    def __init__(self, prologue: Prologue) -> None:
        self.evaluation, self.calls = Evaluation(), list[Call]()
        self.arguments: dict[str, Argument] = {}  # by their expressions
        self.words: dict[str, Word] = {}
        self.stores = 0  # to arrays that are no selections
        self._prologue = prologue
        self._arrays: list[Value] = []  # of the call that is being made

    @property
    def table_format(self) -> str:
        return "=" + "".join(table_format(x.kind) for x in self.words.values())

    def identity_of(self, value: Value) -> Hashable:
        """Equal for two arrays that hold the same elements now."""
        if value.pack:
            return value.pack, *map(self.identity_of, value.operands)
        return value.origin or value.name or value, self.stores

    def _argument(self, expression: str, example: Any, kind: type | None = None) -> Argument:
        if expression not in self.arguments:
            self.arguments[expression] = Argument(self.evaluation.add_argument(example), kind)
        return self.arguments[expression]

    def _tree(self, value: Value, keyed: frozenset[type]) -> Any:
        prologue = self._prologue
        if prologue.is_array(value):
            self._arrays.append(value)
            if value.ref is not None:
                return Result(value.call)
            is_plain = value.kind is ndarray
            plain = value.name if is_plain else f"{prologue.name_of(np.asarray)}({value.name})"
            return self._argument(plain or "", np.asarray(value.example))
        kind = prologue.type_of(value)
        if container_library(value.example):
            self._arrays.append(value)
            return self._argument(*labels.values_of(prologue, value))
        if (items := prologue.items_of(value)) is not None:
            parts = [self._tree(x, keyed) for x in items]
            return slice(*parts) if kind is slice else kind(parts)
        if kind in NUMBERS and not value.is_constant and kind is not bool:
            return self._number(value, kind, kind in keyed and np.dtype(kind).kind != "c")
        is_setting = value.example is None or value.example is ... or kind in (str, type)
        if kind in NUMBERS or is_setting or issubclass(kind, np.dtype):
            return prologue.fixed(value)
        raise Unsupported(f"it has a {kind.__name__} among its arguments")

    def _number(self, value: Value, kind: type, is_keyed: bool) -> Argument | Word:
        if is_keyed and issubclass(kind, np.generic):
            return self._argument(f"{value.name}.item()", value.example.item(), kind)
        if is_keyed:
            return self._argument(value.name or "", value.example, kind)
        if kind is int and abs(value.example) >= 2**63:
            raise OverflowError
        self._prologue.examples[value.name or ""] = value.example
        parts = (
            f"{value.name}.real, {value.name}.imag" if np.dtype(kind).kind == "c" else value.name
        )
        return self.words.setdefault(parts or "", Word(struct.calcsize(self.table_format), kind))

    def _made(self, handler: Handler, given: Sequence[Value], keywords: Sequence[str]) -> Call:
        evaluation, split = self.evaluation, len(given) - len(keywords)
        before = self.arguments.copy(), self.words.copy()
        for keyed in _KEYED:
            self._arrays = []
            try:
                trees = [self._tree(x, keyed) for x in given]
                named = dict(zip(keywords, trees[split:], strict=True))
                evaluation.numbers.clear()
                return evaluation.make(Call(handler, trees[:split], named, self._prologue.place))
            except (Unsupported, *ERRORS) as error:
                self.arguments, self.words = before[0].copy(), before[1].copy()
                del evaluation.arguments[len(self.arguments) :]
                if keyed is _KEYED[-1]:
                    is_usage = isinstance(error, TypeError | AttributeError)  # it is so on any run
                    raise Unsupported("it has unusual arguments") if is_usage else error from None
        raise AssertionError

    def record(
        self,
        handler: Handler,
        instruction: Instruction,
        operands: Sequence[Value],
        given: Sequence[Value],
        takes_selections: bool = False,
    ) -> Value:
        """`given` are the handler's arguments, and `operands` the instruction's."""
        if len(self.calls) >= _MOST_CALLS or len(self.arguments) >= _MOST_ARGUMENTS - 20:
            raise Unsupported("the stretch is long enough")
        evaluation, done = self.evaluation, len(self.evaluation.steps)
        call = self._made(handler, given, instruction.keywords)
        if not self._arrays or len(self.arguments) > _MOST_ARGUMENTS:
            raise Unsupported("it has no array, or too many")
        self.calls.append(call)
        self._require_ranges()
        arrays, ref = self._arrays, evaluation.results[-1]
        selection = None if takes_selections else self._selection_of(handler)
        is_view = handler.gives is Gives.VIEW
        is_new = bool(call.outcome and call.outcome[2])
        labelled = labels.sources_of(self._prologue, handler, arrays, evaluation, is_new)
        if not (is_new or is_view):
            return self._after_store(ref, len(evaluation.steps) > done, selection)
        if is_view and (
            len(evaluation.steps) > done or not ref.ndim or arrays[0].kind not in (ndarray, Array)
        ):
            raise Unsupported("it is no view of an array")

        is_scalar = not ref.ndim and handler.gives in (Gives.ELEMENTS, Gives.ARRAY_OR_SCALAR)
        kind = Array if any(x.kind is Array for x in arrays) else ndarray
        origins = [self.identity_of(x) for x in given]
        return Value(
            instruction,
            operands,
            kind=ref.dtype.type if is_scalar else labelled[0].kind if labelled else kind,
            ref=ref,
            call=len(self.calls) - 1,
            is_computed=not is_view,
            origin=(handler.function, instruction.keywords, *origins),
            selection=selection,
            labelled=labelled,
        )

    def _after_store(self, ref: Any, has_steps: bool, selection: Any) -> Value:
        """The array that the call has returned, if it is one of those that it was given."""
        self.stores += has_steps and not selection
        returned = (x for x in self._arrays if self._ref_of(x) is ref)
        target = next(returned, None)
        if target and target.kind not in (ndarray, Array):
            raise Unsupported("it writes to what is no array")
        return target or self._prologue.constant(None)

    def _ref_of(self, value: Value) -> Any:
        if value.ref is not None:
            return value.ref
        tree = self._tree(value, _KEYED[0])
        self._arrays.pop()
        return self.evaluation.arguments[tree.position]

    def _selection_of(self, handler: Handler) -> Any:
        """Selections by one mask combine element by element, with each other and with numbers."""
        found = [x.selection for x in self._arrays if x.selection]
        if not found:
            return None
        masks = {x.selection and x.selection[0] for x in self._arrays if self._ref_of(x).ndim}
        if handler.gives is not Gives.ELEMENTS or len(masks) > 1:
            raise Unsupported("the result's shape depends on the data")
        return found[0]

    def _require_ranges(self) -> None:
        names = {x.offset: name for name, x in self.words.items()}
        for number in self.evaluation.numbers:
            for dtype in number.fits:
                self._prologue.require_range(names[number.ref.offset], dtype)
