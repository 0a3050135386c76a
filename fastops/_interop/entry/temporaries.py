"""Telling whether an operand is a temporary, whose memory the result may take.

In `x * 2 + 1`, only the interpreter's stack holds the product. Python 3.14 can say so. Before that,
a count of one reference says it only if the interpreter itself called the operator: a C extension,
or an array of objects, may hold that one reference and use it again. So we look at the C stack.
"""

import ctypes
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastops._jit.linking import immortal
from fastops._jit.native import helper
from fastops._jit.pointers import WORD_BYTES, call, on_stack, struct, view_as, words_at
from fastops._runtime import capi

SMALLEST = 1 << 20  # bytes, which repay the look
_DEPTH, _MOST_CALLERS = 10, 128
_ASKS_PYTHON = sys.version_info >= (3, 14)

# The return addresses that lie between an operator and the interpreter's loop.
_CALLERS = struct(
    backtrace=np.intp,
    is_learning=np.intp,
    last=(np.intp, _DEPTH),
    count=np.intp,
    addresses=(np.intp, _MOST_CALLERS),
    is_interpreter=(np.intp, _MOST_CALLERS),
)
callers = immortal(np.zeros(1, _CALLERS))
_callers_at, _trace_on_stack = view_as(_CALLERS), on_stack(_DEPTH * WORD_BYTES)


@helper
def is_learning(address: int) -> bool:
    return _callers_at(address).is_learning != 0


@helper
def is_called_by_interpreter(address: int) -> bool:
    known, trace = _callers_at(address), _trace_on_stack()
    if _ASKS_PYTHON or not known.backtrace:
        return _ASKS_PYTHON
    depth = np.int32(call(known.backtrace, trace, _DEPTH))
    if known.is_learning:
        for frame in range(_DEPTH):
            known.last[frame] = words_at(trace)[frame] if frame < depth else 0
        return False
    for frame in range(depth):
        at = 0
        while at < known.count and known.addresses[at] != words_at(trace)[frame]:
            at += 1
        if at == known.count or known.is_interpreter[at]:
            return at < known.count
    return False


@helper
def is_spare(obj: int, ndarray: int) -> bool:
    """Whether one reference is all that leads to this large, dense array's memory."""
    array = capi.array_at(obj)
    if array.flag_bits & capi.C_ARRAY != capi.C_ARRAY or not capi.is_temporary(obj):
        return False
    if array.flag_bits & capi.OWNS_DATA:
        return True
    if not array.base or capi.type_of(array.base) != ndarray:
        return False
    is_owner = capi.array_at(array.base).flag_bits & capi.OWNS_DATA != 0
    return is_owner and capi.is_only_reference(array.base)


def learn_callers(uses: Iterable[tuple[Callable[..., Any], Callable[..., Any], Any]]) -> None:
    """Each use is an operator written in Python, the same from `operator`, and their operands.

    The two stacks first differ at the operator's caller, which in the first is the interpreter.
    """
    if _ASKS_PYTHON or sys.platform == "win32":
        return
    backtrace = getattr(ctypes.CDLL(None), "backtrace", None)
    callers["backtrace"] = ctypes.cast(backtrace, ctypes.c_void_p).value if backtrace else 0
    found: dict[int, bool] = {}
    callers["is_learning"] = True
    try:
        for written, called, operands in uses:
            ours, other = (_trace_of(function, operands) for function in (written, called))
            same = list(map(operator.eq, ours, other))
            if not all(same):
                found |= {
                    address: not is_same
                    for address, is_same in zip(ours, same[: same.index(False) + 1], strict=False)
                }
    finally:
        callers["is_learning"] = False
    callers["addresses"][0, : len(found)] = list(found)
    callers["is_interpreter"][0, : len(found)] = list(found.values())
    callers["count"] = len(found)


def _trace_of(function: Callable[..., Any], operands: Any) -> list[int]:
    callers["last"] = 0
    function(*operands)
    return callers["last"][0].tolist()
