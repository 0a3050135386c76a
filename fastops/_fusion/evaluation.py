"""A stretch's calls as they are recorded, and making them on `Ref`s."""

import ast
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType
from fastops._fusion.calls.scalars import PYTHON_DTYPES, Weak
from fastops._fusion.calls.table import Gives, Handler
from fastops._fusion.errors import Unsupported
from fastops._graph.nodes import is_map, number_as_array, result_of, work_of
from fastops._plan import refs, steps
from fastops._plan.plan import fills_its_buffer
from fastops._plan.refs import Buffer, Ref

_THREADED = 1 << 15  # elements
_CHEAP = (
    "absolute add bitwise_and bitwise_or equal greater greater_equal invert less less_equal "
    "multiply negative not_equal square subtract"
)
_NANOSECONDS_EACH = {**dict.fromkeys(_CHEAP.split(), 0.4), "copy": 0.3}


@dataclasses.dataclass(frozen=True)
class Argument:
    """An array, or a number that is part of the plan's key. A NumPy scalar comes as Python's."""

    position: int
    kind: type | None = None


@dataclasses.dataclass(frozen=True)
class Word:
    """A number in the table that each run brings."""

    offset: int
    kind: type


@dataclasses.dataclass(frozen=True)
class Result:
    position: int  # of its call


class Call(NamedTuple):
    handler: Handler
    args: Sequence[Any]  # tuples, lists and slices, of constants and the classes above
    kwargs: dict[str, Any]
    place: ast.AST
    # What the code around the plan relies on: the dtype, the rank, and whether the array is new.
    outcome: tuple[DType, int, bool] | None = None


class Evaluation:
    """Calls made on `Ref`s, and the steps that they leave."""

    def __init__(self) -> None:
        self.arguments: list[Any] = []
        self.results: list[Any] = []
        self.steps: list[Any] = []
        self.numbers: list[Weak] = []
        self.table = Buffer()
        self.table.is_argument = True
        self._is_keyed = False

    def add_argument(self, value: Any) -> int:
        self.arguments.append(refs.argument(value) if type(value) is ndarray else value)
        return len(self.arguments) - 1

    def _resolved(self, tree: Any) -> Any:
        match tree:
            case Argument(position, None):
                return self.arguments[position]
            case Argument(position, kind):
                self._is_keyed = True
                return kind(self.arguments[position])  # type: ignore[misc]
            case Result(position):
                return self.results[position]
            case Word(offset, kind):
                ref = Ref(self.table, PYTHON_DTYPES.get(kind) or np.dtype(kind), (), (), offset)
                if kind not in PYTHON_DTYPES:
                    return ref
                self.numbers.append(Weak(kind, ref))
                return self.numbers[-1]
            case slice():
                return slice(*map(self._resolved, (tree.start, tree.stop, tree.step)))
        return type(tree)(map(self._resolved, tree)) if type(tree) in (tuple, list) else tree

    def make(self, call: Call) -> Call:
        """Returns it with its outcome."""
        self._is_keyed = False
        args = self._resolved(call.args)
        kwargs = {k: self._resolved(x) for k, x in call.kwargs.items()}
        given = list(steps.refs_in([args, list(kwargs.values())]))
        if not all(x.size for x in given):
            raise ValueError("an array is empty")
        with steps.recording(takes_every_call=True) as items:
            result = call.handler.function(*args, **kwargs)
        outcome = None
        if result is not None:
            is_new = all(result.buffer is not x.buffer for x in given)
            outcome = result.dtype, result.ndim, is_new
            if is_new and (call.handler.gives is Gives.VIEW or not fills_its_buffer(result)):
                raise Unsupported("it copies")
            if not result.size:
                raise ValueError("an array is empty")
        self.results.append(result)
        self.steps += map(_without_literals, items) if self._is_keyed else items
        return call._replace(outcome=outcome)

    def gain(self) -> float:
        """Over running each call by itself, apart from the calls' overheads."""
        plain, largest = 0.0, 0
        for step in self.steps:
            work, _, shape = work_of(step) or (None, None, result_of(step).shape)
            plain += math.prod(shape) * _NANOSECONDS_EACH.get(work.name if work else "", 1.0)
            largest = max(largest, math.prod(shape))
        return plain - largest * (0.3 if largest > _THREADED else 0.4)  # the one pass that is left


def _without_literals(step: Any) -> Any:
    """A number that came with the call is not built into a kernel, or each would compile one."""
    if not is_map(step):
        return step
    given = (x if type(x) is Ref else number_as_array(x) for x in step.arguments)
    return step._replace(arguments=tuple(given))


def table_format(kind: type) -> str:
    """How `struct` packs a number of this type into whole words. A complex one comes in parts."""
    dtype = PYTHON_DTYPES.get(kind) or np.dtype(kind)
    if dtype in dt.COMPLEX:
        return 2 * dt.real_dtype(dtype).char
    letter = {"l": "q", "L": "Q"}.get(dtype.char, dtype.char) if dtype.itemsize == 8 else dtype.char
    return f"{letter}{8 - dtype.itemsize}x"
