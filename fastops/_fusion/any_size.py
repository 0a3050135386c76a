"""A stretch that is one pointwise kernel needs no plan, and so serves new shapes at once."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy import ndarray

from fastops._graph.kernels import launch_map
from fastops._kernels.map import entry
from fastops._plan.refs import Ref
from fastops._plan.steps import Step


def launcher_for(steps: Sequence[Any], arguments: Sequence[Any]) -> Callable[..., Any] | None:
    """From the fused steps of calls that are all pointwise, and the arguments that they had."""
    step = steps[0] if len(steps) == 1 else None
    if not (isinstance(step, Step) and step.plan is launch_map and len(step.results) == 1):
        return None
    plan, *operands = step.arguments
    positions = {x.buffer: at for at, x in enumerate(arguments) if type(x) is Ref}
    order = [positions.get(x.buffer, -1) for x in operands]
    if sorted(order) != list(range(len(arguments))) or step.results[0].buffer.is_argument:
        return None

    def launch(*given: ndarray) -> tuple[ndarray] | None:
        if not all(x.flags.c_contiguous for x in given):  # NumPy's result would not be either
            return None
        outcome = entry.launch(plan, tuple([given[at] for at in order]), None)
        if type(outcome) is tuple:
            outcome, pending = outcome
            entry.finish(pending)
        return None if outcome is None else (outcome,)

    return launch
