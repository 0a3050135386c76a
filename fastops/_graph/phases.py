"""Cutting steps into phases, within which every load sees memory as it was at the start.

A phase is then a pure graph whose stores take effect at its end. A store that is read back through
the very same view needs no cut, since its value is at hand.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from fastops._graph.nodes import defines, is_map, result_of, work_of
from fastops._plan.overlap import is_same_view, may_share_elements
from fastops._plan.plan import fills_its_buffer
from fastops._plan.refs import Buffer, Ref
from fastops._plan.steps import Step, refs_in, replaced


def single_assignment(steps: Sequence[Step]) -> list[Step]:
    """The steps, where one that overwrites all of a temporary gives a new array instead.

    It is the earlier values that move, so that results stay in their buffers.
    """
    moved: dict[Buffer, Buffer] = {}

    def relocated(leaf: Any) -> Any:
        if type(leaf) is not Ref or leaf.buffer not in moved:
            return leaf
        return Ref(moved[leaf.buffer], leaf.dtype, leaf.shape, leaf.strides, leaf.offset)

    renamed = []
    for step in reversed(steps):
        results, target = replaced(step.results, relocated), result_of(step)
        if not target.buffer.is_argument and is_map(step) and fills_its_buffer(target):
            moved[target.buffer] = Buffer(target.buffer.size)
        renamed.append(
            step._replace(results=results, arguments=replaced(step.arguments, relocated))
        )
    written = [ref.buffer for step in renamed for ref in refs_in([step.results])]
    for buffer in written:
        buffer.writers = 0
    for buffer in written:
        buffer.writers += 1
    return renamed[::-1]


def phases(steps: Sequence[Step]) -> list[Sequence[Step]]:
    """A cut comes right after the write that calls for it, which keeps later expressions whole."""
    cuts = [0]
    stores: list[tuple[int, Ref]] = []  # of the open phase
    for position, step in enumerate(steps):
        written = list(refs_in([step.results]))
        touched, fuses = [*refs_in(step.arguments), *written], work_of(step)
        is_store = not all(map(defines, written))
        if is_store and not is_map(step):  # it writes as it goes, so it runs alone
            cuts, stores = [*cuts, position, position + 1], []
            continue
        conflicts = [
            at
            for (at, target), ref in itertools.product(stores, touched)
            if not (fuses and is_same_view(target, ref)) and may_share_elements(target, ref)
        ]
        if conflicts:
            cuts.append(max(conflicts) + 1)
            stores = [each for each in stores if each[0] >= cuts[-1]]
        if is_store:
            stores.append((position, written[0]))
    return [steps[a:b] for a, b in itertools.pairwise([*cuts, len(steps)]) if a < b]
