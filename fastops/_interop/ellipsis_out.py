"""`out=...`, which asks a ufunc for a 0-d array in place of a scalar.

NumPy drops that keyword before it calls `__array_ufunc__`, so only the call's own code shows it.
"""

import dis
import functools
import itertools
import sys
from types import CodeType
from typing import Any

import numpy as np


def as_asked(kind: type[np.ndarray], scalar: Any, depth: int = 1) -> Any:
    """A ufunc's scalar result, or a 0-d `kind` if the call `depth` frames up has `out=...`."""
    try:
        frame = sys._getframe(depth)
    except ValueError:  # C code made the call
        return scalar
    code = frame.f_code
    if any(x is ... for x in code.co_consts) and _has_ellipsis_out(code, frame.f_lasti):
        return np.asarray(scalar).view(kind)
    return scalar


@functools.lru_cache(maxsize=256)
def _has_ellipsis_out(code: CodeType, offset: int) -> bool:
    """Whether a bare `...` and the keyword `out` both lie in the source of the call there."""
    instructions = list(dis.get_instructions(code))
    call = [x for x in instructions if x.offset <= offset][-1]
    if not call.opname.startswith(("CALL", "PRECALL")):
        return False
    start, end = _span(call)
    inside = [x for x in instructions if start <= _span(x)[0] and _span(x)[1] <= end]
    names = (code.co_consts[x.arg or 0] for x in inside if x.opcode in dis.hasconst)
    has_out = any(type(x) is tuple and "out" in x for x in names)
    pairs = itertools.pairwise(inside)
    return has_out and any(
        x.argval is ... and not after.opname.startswith(("BINARY", "BUILD")) for x, after in pairs
    )


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (x or 0 for x in instruction.positions or (0,) * 4)
    return (line, column), (end_line, end_column)
