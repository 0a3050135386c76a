"""A graph with its plans, one for each stage and set of shapes that it has met."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._fusion.explaining import explained
from fastops._fusion.graph import Graph
from fastops._fusion.nodes import Layout, pattern
from fastops._fusion.plans import Plan

_Run = Callable[..., list[Any]]
_PLANS_PER_STAGE = 256


def _layouts(values: Sequence[Any]) -> tuple[Layout, ...]:
    return tuple([(x.shape, x.dtype) if type(x) is np.ndarray else None for x in values])


class _Stage:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.run_for = functools.lru_cache(_PLANS_PER_STAGE)(self._run_for)
        self._for_any_sizes: dict[Any, _Run] = {}

    def _run_for(self, layouts: tuple[Layout, ...]) -> _Run:
        key = tuple([x and (pattern(x[0]), x[1]) for x in layouts])
        if key in self._for_any_sizes:
            return self._for_any_sizes[key]
        plan = Plan(self.graph, layouts)
        run = plan.compiled()
        return self._for_any_sizes.setdefault(key, run) if plan.suits_any_sizes else run


class Program:
    def __init__(self, graph: Graph) -> None:
        self._stages = [_Stage(stage) for stage in graph.stages()]

    def run_for(self, inputs: Sequence[Any]) -> _Run:
        """The function from any inputs of these shapes and dtypes to the list of outputs."""
        first, *later = self._stages
        run_first = first.run_for(_layouts(inputs))

        def run(*values: Any) -> list[Any]:
            results = run_first(*values)
            for stage in later:
                results = stage.run_for(_layouts(results))(*results)
            return results

        return run if later else run_first

    def explained(self, values: Sequence[Any]) -> Iterator[str]:
        """A later stage's shapes are known only once the one before has run."""
        for stage in self._stages:
            yield from explained(Plan(stage.graph, _layouts(values)))
            if stage is not self._stages[-1]:
                values = stage.run_for(_layouts(values))(*values)
                yield ""


program_of = functools.lru_cache(maxsize=256)(Program)
dt.on_default_change.append(program_of.cache_clear)
