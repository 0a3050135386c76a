"""Checking an `out` that is to receive indices."""

from typing import Any

from fastops._core.dtypes import BOOL
from fastops._plan.operands import require_room_for_indices
from fastops._plan.refs import Ref


def check_index_out(name: str, out: Any, length: int) -> None:
    """`out` is the indices' array or ends with it. The dispatcher refuses any other, and bools."""
    indices = out[-1] if isinstance(out, tuple | list) and out else out
    if isinstance(indices, Ref) and indices.dtype != BOOL:
        require_room_for_indices(name, indices, length)
