"""Finding an op by the name of an ATen overload."""

import functools
from collections.abc import Callable
from typing import Any

from fastops._core.imports import import_lock
from fastops._core.registry import OPS, Op


@functools.cache
def _names() -> dict[str, str]:
    return {overload: op.name for op in OPS.values() for overload in op.aten}


def op_for(overload: str) -> Op | None:
    return OPS[_names()[overload]] if overload in _names() else None


def lookup(overload: str) -> Callable[..., Any]:
    """The function for an ATen overload: `lookup("aten::add.out")` is `add`.

    An in-place overload gives the in-place variant. The function takes its own arguments, which are
    those of `torch` or `torch.nn.functional` and not always ATen's.
    """
    if not isinstance(overload, str):
        raise TypeError(f"lookup: expected a name such as 'aten::add.out', got {overload!r}")
    key = overload.removeprefix("aten::").removeprefix("aten.").removesuffix(".default")
    if (op := op_for(key)) is None:
        with import_lock:
            import difflib

        near = " or ".join(f"aten::{x}" for x in difflib.get_close_matches(key[:100], _names()))
        hint = f"; did you mean {near}?" if near else ""
        raise ValueError(f"lookup: no function for {overload!r}{hint}")
    return op.function
