"""`out=...`, which asks a ufunc for a 0-d array in place of a scalar.

NumPy drops that keyword before it calls `__array_ufunc__`, so only the call's own code shows it.
"""

import dis
import functools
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
    """Whether the call there has the keyword `out`, and `...` as one of its own arguments."""
    instructions = list(dis.get_instructions(code))
    *earlier, call = [x for x in instructions if x.offset <= offset]
    if not call.opname.startswith(("CALL", "PRECALL")):
        return False
    # The keywords' names are the last thing loaded.
    last = next(x for x in reversed(earlier) if x.opname not in ("PRECALL", "EXTENDED_ARG"))
    names = code.co_consts[last.arg or 0] if last.opcode in dis.hasconst else ()
    parts = [x for x in instructions if _encloses(call, x)]
    ellipses = [x for x in parts if x.argval is ... and not any(_encloses(y, x) for y in parts)]
    return bool(ellipses) and type(names) is tuple and "out" in names


def _encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    """Whether the source of one is a part of the other's."""
    (start, end), (inner_start, inner_end) = _span(outer), _span(inner)
    return start <= inner_start and inner_end <= end and _span(outer) != _span(inner)


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (x or 0 for x in instruction.positions or (0,) * 4)
    return (line, column), (end_line, end_column)
