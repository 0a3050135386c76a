"""What a trace records: calls between numbered values. Shapes are no part of it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fastops._fusion import trees
from fastops._fusion.trees import Outline, Static


class Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    outline: Outline  # of (args, kwargs)
    arguments: tuple[int | Static, ...]
    results: tuple[int, ...]  # for the leaves of what it returns
    # What describes the results from `Ref`s. Without one, the function itself takes placeholders.
    meta: Callable[..., Any] | None = None
    is_view: bool = False
    is_pure: bool = True  # else it is never dropped, nor shared with an equal call
    takes_out: bool = False
    may_fuse: bool = False
    needs_data: bool = False  # for its results' shapes

    @property
    def operands(self) -> list[int]:
        return [x for x in self.arguments if isinstance(x, int)]

    def on(self, value_of: Callable[[int], Any]) -> Any:
        leaves = (value_of(x) if isinstance(x, int) else x.value for x in self.arguments)
        args, kwargs = trees.rebuild(self.outline, leaves)
        return self.function(*args, **kwargs)


@dataclasses.dataclass(frozen=True)
class Graph:
    inputs: tuple[int, ...]
    calls: tuple[Call, ...]
    outputs: tuple[int, ...]

    def pruned(self) -> "Graph":
        """Without the calls that no output depends on."""
        live, kept = set(self.outputs), []
        for call in reversed(self.calls):
            if not (call.is_pure and live.isdisjoint(call.results)):
                kept.append(call)
                live.update(call.operands)
        return Graph(self.inputs, tuple(reversed(kept)), self.outputs)

    def stages(self) -> Sequence["Graph"]:
        """The graph, cut after each call that needs data. Each stage's outputs go to the next."""
        stages, outputs, end = [], self.outputs, len(self.calls)
        live = set(outputs)
        for position, call in reversed(list(enumerate(self.calls))):
            if call.needs_data:
                inputs = tuple(sorted(live))
                stages.append(Graph(inputs, self.calls[position + 1 : end], outputs))
                outputs, end = inputs, position + 1
            live = live.difference(call.results).union(call.operands)
        return [Graph(self.inputs, self.calls[:end], outputs), *reversed(stages)]
