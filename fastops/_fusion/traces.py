"""Tracing a function for `fuse`: its graph, and how a call's arguments and results relate to it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._fusion import captures, trees
from fastops._fusion.graph import Graph
from fastops._fusion.programs import Program, program_of
from fastops._fusion.tracer import Tracer
from fastops._fusion.trees import Outline, Static

_MOST_CONSTANT_BYTES = 2 << 20  # that a stored trace keeps alive


def is_traced(leaf: Any) -> bool:
    return type(leaf) is np.ndarray or type(leaf) is float or isinstance(leaf, np.number)


@dataclasses.dataclass(frozen=True)
class Trace:
    program: Program
    positions: Sequence[int]  # of the inputs among the arguments' leaves
    constants: Sequence[np.ndarray]
    outline: Outline  # of the result
    leaves: Sequence[type | Static]  # of the result: what each output is returned as, or a value
    reads_shapes: bool
    reads_floats: bool
    is_reusable: bool

    def inputs(self, leaves: Sequence[Any]) -> list[Any]:
        given = (leaves[position] for position in self.positions)
        return [*(x if type(x) is float else np.asarray(x) for x in given), *self.constants]

    def bound_to(self, leaves: Sequence[Any]) -> Callable[..., Any]:
        """The function from the leaves of any arguments like these to the result."""
        run = self.program.run_for(self.inputs(leaves))
        as_given = all(type(x) is np.ndarray or type(x) is float for x in leaves)
        if as_given and not self.constants and self.outline is None and self.leaves == [np.ndarray]:
            return lambda *leaves: run(*leaves)[0]
        return lambda *leaves: self._result(run(*self.inputs(leaves)))

    def _result(self, outputs: list[Any]) -> Any:
        given = iter(outputs)
        leaves = (x.value if isinstance(x, Static) else _as(x, next(given)) for x in self.leaves)
        return trees.rebuild(self.outline, leaves)


def _as(kind: type, output: Any) -> Any:
    if kind is np.ndarray or type(output) is float:
        return output
    return output[()] if kind is np.generic else output.item()


def trace(function: Callable[..., Any], leaves: Sequence[Any], outline: Outline) -> Trace:
    """`outline` is that of (args, kwargs)."""
    tracer = Tracer("fuse", has_data=True)
    positions = [position for position, leaf in enumerate(leaves) if is_traced(leaf)]
    given = [tracer.argument(leaf) if is_traced(leaf) else leaf for leaf in leaves]
    inputs = [given[position]._number for position in positions]
    arguments = trees.rebuild(outline, given)
    results, result_outline = trees.flatten(tracer.run(function, *arguments))
    after, outline_after = trees.flatten(arguments)
    if outline_after != outline or any(a is not b for a, b in zip(after, given, strict=True)):
        raise tracer.refusal("the function changes a list or dict that it was given")

    outputs, returned = [], list[type | Static]()
    for result in results:
        if tracer.is_array(result) or tracer.is_float(result):
            outputs.append(tracer.number_of(result))
            returned.append(result._returned_as if tracer.is_array(result) else float)
        elif isinstance(result, np.ndarray) or captures.is_immutable(result):
            tracer.is_reusable &= not isinstance(result, np.ndarray)  # each call needs its own
            returned.append(Static(result))
        else:
            kind = type(result).__name__
            raise tracer.refusal(f"can return arrays in tuples, lists and dicts, but not a {kind}")
    graph = Graph((*inputs, *tracer.constants), tuple(tracer.calls), tuple(outputs)).pruned()
    constants = list(tracer.constants.values())
    is_light = sum(x.nbytes for x in constants) <= _MOST_CONSTANT_BYTES
    reads = tracer.reads_shapes, tracer.reads_floats
    is_reusable = tracer.is_reusable and is_light
    return Trace(
        program_of(graph), positions, constants, result_outline, returned, *reads, is_reusable
    )
