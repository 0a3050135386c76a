"""Running a graph as a few plans, most often one.

A *stretch* of nodes is one plan. It ends at a node that has to see the data, such as `item`,
`nonzero` or `cond`, or that draws random numbers. That node runs by itself, and the next stretch
starts after it.
"""

import collections
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy import ndarray

from fastops._core import trees
from fastops._export import rewrites, tracing, writes
from fastops._export.explaining import Report
from fastops._export.graph import Graph, Node, Value, substituted, values_in
from fastops._graph.schedule import fuse_steps
from fastops._kernels.packed.weights import Weights
from fastops._plan import refs, steps
from fastops._plan.overlap import meeting_spans, note_overlaps
from fastops._plan.plan import Plan
from fastops._plan.refs import Ref
from fastops._plan.storage import view_of
from fastops._runtime.capi import address_of
from fastops._runtime.threads import get_num_threads

MOST_PLANS, MOST_BYTES = 256, 128 << 20  # for a graph; the bytes are those of plans' constants


class _Stretch(NamedTuple):
    plan: Plan
    end: int  # the node that runs by itself, or the number of nodes
    live: list[Value]  # after it, which is what the plan gives
    nbytes: int


class Runner:
    """`constants` has the inputs that never change. A call brings the others, in order.

    `release` is called whenever work on those has left parts of the file unneeded.
    """

    def __init__(
        self, graph: Graph, constants: dict[Value, Any], release: Callable[[], None]
    ) -> None:
        self._inputs = [x for x in graph.inputs if x not in constants]
        self._graph = rewrites.simplified(graph, constants)
        self._constants, self._release = dict(constants), release
        self._pinned, self._written = writes.pinned(self._graph), writes.written(self._graph)
        self._nodes: list[Node] | None = None  # those that are left after folding
        self._last_use: dict[Value, int] = {}
        self._branches = {
            x: Runner(x, {}, release) for node in self._graph.nodes for x in node.graphs
        }
        self._stretches = collections.OrderedDict[Any, _Stretch]()
        self._planning = threading.RLock()

    def __call__(self, *inputs: Any, report: Report | None = None) -> Sequence[Any]:
        nodes = self._folded() if self._nodes is None else self._nodes
        live, position = dict(zip(self._inputs, inputs, strict=True)), 0
        while True:
            stretch = self._stretch(position, live, report)
            results = stretch.plan.run(*[x for x in live.values() if type(x) is ndarray])
            if stretch.end == len(nodes):
                return results
            live, position = dict(zip(stretch.live, results, strict=True)), stretch.end + 1
            live |= self._run_alone(nodes[stretch.end], live, report)
            live = {k: x for k, x in live.items() if self._last_use.get(k, -1) >= position}

    def _run_alone(self, node: Node, live: dict[Value, Any], report: Report | None) -> Any:
        def given(leaf: Any) -> Any:
            if isinstance(leaf, Graph):
                return functools.partial(self._branches[leaf], report=report)
            return live.get(leaf, self._constants.get(leaf)) if type(leaf) is Value else leaf

        if report:
            report.mark(f"{node.name}, outside a plan")
        results = tracing.call(node, trees.mapped(given, node.arguments))
        for value in () if node.overload.may_alias else self._pinned & results.keys():
            results[value] = tracing.in_torch_order(value, results[value])
        if report:
            report.mark(None)
        return results

    def _folded(self) -> list[Node]:
        """Run the nodes that depend on constants alone, whose results all plans then share."""
        with self._planning:
            if self._nodes is not None:
                return self._nodes
            known, nodes, kept = dict(self._constants), [], set(values_in(self._graph.outputs))
            uses = collections.Counter(x for node in self._graph.nodes for x in node.inputs)
            fixed = rewrites.fixed_values(self._graph, known)
            for node in self._graph.nodes:
                if node.outputs and fixed.issuperset(node.outputs):
                    known |= tracing.call(node, substituted(node.arguments, known))
                    uses.subtract(node.inputs)
                    for value in {x for x in node.inputs if not uses[x] and x not in kept}:
                        del known[value]
                    self._release()
                else:
                    nodes.append(node)
            self._last_use = {x: at for at, node in enumerate(nodes) for x in node.inputs}
            self._last_use |= dict.fromkeys(kept, len(nodes))
            self._weights = Weights(known.values(), self._release)
            self._constants, self._nodes = known, nodes
            return nodes

    def _stretch(self, start: int, live: dict[Value, Any], report: Report | None) -> _Stretch:
        if report:
            return self._plan(start, live, report)
        key = start, get_num_threads(), tuple(map(_key_of, live.values())), self._overlaps(live)
        if found := self._stretches.get(key):
            return found
        with self._planning:
            found = self._stretches.get(key) or self._plan(start, live, None)
            self._stretches[key] = found
            while len(self._stretches) > 1 and self._is_full():
                self._stretches.popitem(last=False)
        return found

    def _is_full(self) -> bool:
        held = sum(x.nbytes for x in self._stretches.values())
        return len(self._stretches) > MOST_PLANS or held > MOST_BYTES

    def _overlaps(self, live: dict[Value, Any]) -> Any:
        """Where the arrays that may be written lie, relative to each other."""
        arrays = [x for k, x in live.items() if k in self._written and type(x) is ndarray]
        pairs = meeting_spans(arrays) if len(arrays) > 1 else ()
        return tuple(
            sorted((j, k, address_of(arrays[j]) - address_of(arrays[k])) for j, k in pairs)
        )

    def _plan(self, start: int, live: dict[Value, Any], report: Report | None) -> _Stretch:
        nodes = self._folded()
        arrays = {k: x for k, x in live.items() if type(x) is ndarray}
        arguments = {k: refs.argument(x) for k, x in arrays.items()}
        written = {x.buffer for k, x in arguments.items() if k in self._written}
        note_overlaps(list(arguments.values()), list(arrays.values()), written)
        trace, end = tracing.Trace(self._constants | live | arguments, self._pinned), start
        while end < len(nodes) and not nodes[end].graphs and trace.add(nodes[end]):
            end += 1
        after = [x for x in trace.values if self._last_use.get(x, -1) >= end]
        after = [x for x in after if x not in self._constants]
        if end == len(nodes):
            results = trace.own(substituted(self._graph.outputs, trace.values))
        else:
            results = [trace.values[x] for x in after]
        buffers = {x.buffer for x in results if type(x) is Ref}
        for buffer in buffers:
            buffer.is_result = not buffer.is_argument and buffer.data is None
        with steps.recording() as fused:
            fuse_steps(trace.steps, buffers)
        if report:
            fused = report.marked(fused, trace.steps, trace.origins)
        with self._weights.in_use():
            actions = list(steps.planned_actions(fused))
        results = [_constant(x) for x in results]
        plan = Plan("the model", list(arguments.values()), actions, tuple(results), {})
        own = {id(x): x for k, x in trace.values.items() if k not in self._constants}.values()
        nbytes = sum(x.nbytes for x in own if type(x) is ndarray and x.base is None)
        return _Stretch(plan, end, after, nbytes + 2000 * len(actions))


def _constant(x: Any) -> Any:
    """A plan returns an ndarray as it is, but has no place for a `Ref` to one."""
    is_constant = type(x) is Ref and x.buffer.data is not None
    return view_of(x.buffer.data, x, x.offset) if is_constant else x


def _key_of(x: Any) -> Any:
    return (x.dtype, x.shape, x.strides, x.flags.aligned) if type(x) is ndarray else repr(x)
