"""Moving an addition and an activation into the product or convolution that they follow."""

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fastops._graph.expressions import Expression, express
from fastops._graph.nodes import Graph, Literal, Map, defines, result_of, work_of
from fastops._kernels.common.epilogues import Activation, HasEpilogue
from fastops._plan.overlap import is_same_view, may_share_elements
from fastops._plan.refs import Buffer, Ref
from fastops._plan.steps import Step, refs_in


def absorbed(phase: Sequence[Step], needed: Collection[Buffer]) -> list[Step]:
    """The phase without the maps that have become epilogues. `needed` are read after it."""
    steps, position = list(phase), 0
    while position < len(steps):
        step = steps[position]
        merged = None
        if isinstance(step.plan, HasEpilogue) and defines(result_of(step)):
            chain = _Chain(steps, position, needed)
            merged = chain.with_addend() or chain.with_activation()
        if merged:
            new, taken = merged
            steps[taken[-1]] = new
            steps = [x for at, x in enumerate(steps) if at not in (position, *taken[:-1])]
        else:
            position += 1
    return steps


class _Chain:
    """The maps after one step. A method gives the new step, and the positions that it replaces."""

    def __init__(self, steps: Sequence[Step], position: int, needed: Collection[Buffer]) -> None:
        self._steps, self._needed, self._step = steps, needed, steps[position]
        self._result = result_of(self._step)
        self._readers: dict[Buffer, set[int]] = collections.defaultdict(set)
        for at in range(position + 1, len(steps)):
            for ref in refs_in(steps[at].arguments):
                self._readers[ref.buffer].add(at)
        self._stores = [at for at, x in enumerate(steps) if not defines(result_of(x))]

    def _is_all_of(self, ref: Ref, whole: Ref) -> bool:
        is_reshaped = ref.flags.c_contiguous and whole.flags.c_contiguous and ref.size == whole.size
        is_alike = ref.buffer is whole.buffer and ref.dtype == whole.dtype
        return is_alike and (is_reshaped or is_same_view(ref, whole))

    def _map_at(self, at: int, whole: Ref) -> Map | None:
        """The work, if it makes a new array like the one that it reads."""
        step = self._steps[at]
        found, out = work_of(step), result_of(step)
        reads = [x for x in refs_in(step.arguments) if x.buffer is whole.buffer]
        if not (found and isinstance(found[0], Map) and defines(out)):
            return None
        is_like = all(self._is_all_of(x, whole) and x.shape == out.shape for x in reads)
        return found[0] if is_like else None

    def _merged(self, taken: list[int], addend: Ref | None, activation: Any) -> Any:
        out, shape = result_of(self._steps[taken[-1]]), self._result.shape
        # Unlike a map, a product cannot take a stored value from the graph.
        stored = [result_of(self._steps[at]) for at in self._stores if at < taken[-1]]
        read = list(refs_in([self._step.arguments, addend]))
        is_stale = any(may_share_elements(x, y) for x in stored for y in read)
        if out.dtype != self._result.dtype or is_stale:
            return None
        try:
            if addend is not None:
                addend = np.broadcast_to(addend, out.shape).reshape(shape)  # type: ignore[assignment]
            out = out.reshape(shape)
        except ValueError:
            return None
        new = self._step.plan.with_epilogue(self._step, out, addend, activation)  # type: ignore[attr-defined]
        return new and (new, taken)

    def with_addend(self) -> Any:
        whole, readers = self._result, list(self._readers[self._result.buffer])
        if len(readers) != 1 or whole.buffer in self._needed:
            return None
        work, arguments = self._map_at(readers[0], whole), self._steps[readers[0]].arguments
        if not (work and work.name == "add" and work.dtypes == (whole.dtype,) * 2):
            return None
        others = [x for x in refs_in(arguments) if x.buffer is not whole.buffer]
        is_plain = len(others) == 1 and others[0].dtype == whole.dtype and others[0].ndim
        return self._merged(readers, others[0], None) if is_plain else None

    def with_activation(self) -> Any:
        """It takes the most maps of this result and of numbers that leave no other value in use."""
        inside = {self._result.buffer: self._result}
        taken: list[int] = []
        best: list[int] = []
        for at in range(min(self._readers[self._result.buffer], default=0), len(self._steps)):
            reads = list(refs_in(self._steps[at].arguments))
            if reads and all(
                x.buffer in inside and self._map_at(at, inside[x.buffer]) for x in reads
            ):
                taken.append(at)
                if all(x not in self._needed and self._readers[x] <= {*taken} for x in inside):
                    best = taken.copy()
                out = result_of(self._steps[at])
                inside[out.buffer] = out
        if not best:
            return None
        graph = Graph(
            [self._steps[at] for at in best], [result_of(self._steps[best[-1]]).buffer], None
        )
        leaves = list(
            dict.fromkeys(x for node in graph.nodes for x in node.operands if x not in graph.nodes)
        )
        if sum(not isinstance(x.work, Literal) for x in leaves) != 1:
            return None
        expression = express(graph.nodes, leaves, graph.outputs).expression
        return self._merged(best, None, _activation(expression))


@functools.lru_cache(maxsize=1024)
def _activation(expression: Expression) -> Activation:
    def activation(x: Any) -> Any:
        return expression.evaluate(expression.roots, {0: lambda: x}, ())[0].spread(x.width)

    return activation
