"""Work that is done at once on ndarrays, and left to a plan on `Ref`s."""

from collections.abc import Callable, Sequence
from typing import Any

from fastops._plan.grid import Grid
from fastops._plan.refs import AnyArray, Ref
from fastops._plan.steps import Into, step


def write(
    work: Callable[..., None],
    target: AnyArray,
    *arguments: Any,
    into: Into = Into.ANY_STRIDES,
    over: Sequence[Any] = (),
) -> Any:
    """`work(target, *arguments)`, unless the target is empty. Returns the target."""
    if isinstance(target, Ref):
        step(work, target, *arguments, into=into, over=over)
    elif target.size:
        work(target, *arguments)
    return target


def start(blocks: Grid, arguments: Any) -> None:
    """Within such work: run or launch a grid, on a record that has the `target`."""
    if isinstance(arguments.target, Ref):
        blocks.launch(arguments)
    else:
        blocks.run(arguments)
