"""What `Model.explain` prints: each kernel, the ops in it, and its time."""

import collections
import time
from collections.abc import Sequence
from typing import Any

from fastops._plan.refs import Buffer
from fastops._plan.steps import Host, Recording, Step, refs_in


class Report:
    def __init__(self) -> None:
        self._marks: list[tuple[str | None, float]] = []

    def mark(self, label: str | None) -> None:
        """Time from now on counts for this label, or for nothing."""
        self._marks.append((label, time.perf_counter()))

    def marked(self, fused: Sequence[Any], given: Sequence[Step], ops: Sequence[str]) -> Recording:
        """The fused steps, each after a mark. `ops` has the op that left each `given` step."""
        makers = {x.buffer: at for at, step in enumerate(given) for x in refs_in([step.results])}
        stored = {x.buffer for step in fused for x in refs_in([getattr(step, "results", ())])}

        def members(buffers: list[Buffer]) -> set[int]:
            found: set[int] = set()
            while buffers:
                if (at := makers.get(buffers.pop())) is not None and at not in found:
                    found.add(at)
                    read = refs_in(given[at].arguments)
                    buffers += [x.buffer for x in read if x.buffer not in stored]
            return found

        items = Recording()
        for step in fused:
            results = list(refs_in([getattr(step, "results", ())]))
            names = [ops[at] for at in sorted(members([x.buffer for x in results]))]
            label = ", ".join(dict.fromkeys(names)) or "pointwise"
            shape = f" {results[0].shape}" if results else ""
            items += [Host(self.mark, label + shape), step]
        items.append(Host(self.mark, None))
        return items

    def __str__(self) -> str:
        seconds: dict[str, list[float]] = collections.defaultdict(list)
        for (label, start), (_, end) in zip(self._marks, self._marks[1:], strict=False):
            if label:
                seconds[label].append(end - start)
        rows = sorted(seconds.items(), key=lambda row: -sum(row[1]))
        rows.append(("in all", [x for each in seconds.values() for x in each]))
        lines = [f"{1e3 * sum(each):9.3f} {len(each):6}  {label}" for label, each in rows]
        return "\n".join([f"{'ms':>9} {'runs':>6}  kernel", *lines])
