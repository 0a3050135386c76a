"""From the steps that some calls have left, to fewer steps with the same effect on memory.

1. `phases` cuts the steps wherever one reads what another has stored.
2. `epilogues` moves maps into the products and convolutions before them.
3. `nodes` makes each phase a graph, and `groups` decides which values share a kernel.
4. Here each group becomes a step. A store goes straight to its target if nothing that runs later
   needs what was there. Otherwise it goes to scratch memory, and is copied when the phase ends.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fastops._graph import epilogues, kernels, mosaics, totals
from fastops._graph.expressions import express
from fastops._graph.groups import Group, grouped
from fastops._graph.nodes import Folding, Graph, Node, Rowwise, defines, is_copy, is_map
from fastops._graph.phases import phases, single_assignment
from fastops._kernels.copy.strided import copy_into
from fastops._plan import steps
from fastops._plan.overlap import is_same_view, may_share_elements
from fastops._plan.refs import Buffer, Ref, new
from fastops._plan.steps import Step, refs_in
from fastops._plan.strides import order_of


def fuse_steps(
    given: Sequence[Step], results: Collection[Buffer], scalars: Buffer | None = None
) -> list[str]:
    """Leave the fused steps in the active recording, and return a line about each kernel.

    `results` are the new arrays that must exist afterwards. `scalars` is a table of numbers that
    come with each call, and that maps read through 0-d views.
    """
    needed, cut = set(results), []
    for phase in reversed(phases(single_assignment(given))):
        cut.append((phase, needed.copy()))
        needed.update(x.buffer for step in phase for x in refs_in([step.arguments, step.results]))
    lines = []
    for phase, later in reversed(cut):
        if is_map(phase[0]) or all(map(defines, refs_in([phase[0].results]))):
            lines += _Schedule(Graph(epilogues.absorbed(phase, later), later, scalars)).leave()
        else:
            steps.record(phase[0])
    return lines


class _Schedule:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._groups = graph, grouped(graph)
        self._unmade = {
            node.ref.buffer: node.work
            for node in graph.nodes
            if isinstance(node.work, Step)
            and isinstance(node.work.plan, mosaics.Mosaic)
            and node not in graph.outputs
        }
        while made := next(filter(None, map(self._mosaics_to_make, self._running())), None):
            for buffer in made:
                del self._unmade[buffer]

    def _running(self) -> list[Group]:
        roots = ((group, group.roots[0].ref) for group in self._groups)
        return [group for group, ref in roots if ref is None or ref.buffer not in self._unmade]

    def _mosaics_to_make(self, group: Group) -> set[Buffer]:
        """Those that this group cannot read piece by piece."""
        arrays = [x.ref for x in group.leaves if not x.work]
        read = self._unmade.keys() & {x.buffer for x in arrays}
        if read and (group.is_pointwise or totals.can_merge(group.roots[-1])):
            try:
                mosaics.boxes([_spread(x, group.domain) for x in arrays], self._unmade)
            except mosaics.Inseparable:
                return read
            return set()
        return read

    def _loads(self, refs: Sequence[Ref], is_shifted: bool = False) -> Iterator[tuple[Ref, bool]]:
        """The memory that is read, and whether that is by way of a mosaic."""
        for ref in refs:
            if ref.buffer in self._unmade:
                yield from self._loads(self._unmade[ref.buffer].arguments, True)
            else:
                yield ref, is_shifted

    def leave(self) -> list[str]:
        running = self._running()
        loads = [list(self._loads([x.ref for x in each.leaves if not x.work])) for each in running]
        copies = []
        for position, group in enumerate(running):
            for root in group.roots:
                target = root.ref
                if target is None:
                    root.ref = new(root.shape, root.dtype)
                elif root in self._graph.stores and not _is_clear(target, group, loads[position:]):
                    root.ref = new(root.shape, root.dtype, order_of(target))
                    copies.append((target, root.ref))
            self._leave_group(group)
        for target, scratch in copies:
            copy_into(target, scratch)
        return [
            *map(_described, running),
            *(f"copy of {x.shape}, for an overlap" for x, _ in copies),
        ]

    def _leave_group(self, group: Group) -> None:
        last, outs = group.roots[-1], [x.ref for x in group.roots]
        if isinstance(last.work, Step):
            return steps.record(last.work)
        if totals.can_merge(last) and any(
            not x.work and x.ref.buffer in self._unmade for x in group.leaves
        ):
            return self._leave_total(group)
        bound = express(group.members, group.leaves, group.roots)
        if isinstance(last.work, Folding):
            return kernels.folding(bound, [x.ref for x in bound.arrays], group.domain, last.ref)
        if not group.is_pointwise:
            axes = last.work.axes if isinstance(last.work, Rowwise) else group.row_axes
            return kernels.rows(bound, axes or (), last.ref)
        arrays = [_spread(x.ref, group.domain) for x in bound.arrays]
        for parts in mosaics.boxes([*outs, *arrays], self._unmade):
            if group.members == [last] and arrays and is_copy(last):
                copy_into(*parts)
            else:
                kernels.pointwise(bound, parts[len(outs) :], parts[: len(outs)])

    def _leave_total(self, group: Group) -> None:
        """A fold over each box, and one over their results."""
        *maps, whole = group.members
        part = totals.partial(whole)
        bound = express([*maps, part], group.leaves, [part])
        boxes = mosaics.boxes([_spread(x.ref, group.domain) for x in bound.arrays], self._unmade)
        parts = new([len(boxes)], part.dtype)
        for at, arrays in enumerate(boxes):
            shape = next(x.shape for x in arrays if x.ndim)
            kernels.folding(bound, arrays, shape, parts[at])
        totals.merge(whole, parts)


def _spread(ref: Ref, shape: tuple[int, ...]) -> Ref:
    return np.broadcast_to(ref, shape) if ref.ndim and ref.shape != shape else ref  # type: ignore[return-value]


def _is_clear(target: Ref, group: Group, loads: Sequence[Sequence[tuple[Ref, bool]]]) -> bool:
    """Whether a group can write here. `loads` are its own, and then those of each later group."""
    own, *later = loads
    in_step = group.is_pointwise  # each element is read just before it is written
    read = [ref for ref, shifted in own if shifted or not (in_step and is_same_view(ref, target))]
    read += [ref for each in later for ref, _ in each]
    return not any(may_share_elements(target, ref) for ref in read)


def _name(node: Node) -> str:
    work = node.work.plan if isinstance(node.work, Step) else node.work
    return getattr(work, "name", "product")


def _described(group: Group) -> str:
    names = ", ".join(_name(node) for node in group.members if not is_copy(node)) or "copy"
    return f"kernel over {group.domain or group.roots[-1].shape}: {names}"
