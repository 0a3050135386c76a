"""Many C closures of four words at once, for callbacks that are given no state of their own."""

import ctypes
import enum
from collections.abc import Sequence

import llvmlite.binding as llvm
import numpy as np

from fastops._jit import cache, linking
from fastops._jit.pointers import struct

# The closure at `address` calls `function(state, pointer to its four words, 0)`. But if the call's
# size is under `smallest`, it jumps to `original`, which takes a nanosecond.
GATE = struct(smallest=np.intp, original=np.intp, function=np.intp, state=np.intp, address=np.intp)


class Size(enum.Enum):
    """Where a closure finds its call's size, as an LLVM instruction."""

    NOWHERE = ""
    IN_SECOND_WORD = "ptrtoint ptr %b to i64"
    IN_THIRD_WORD = "ptrtoint ptr %c to i64"
    AT_SECOND_WORD = "load i64, ptr %b"


_WORDS = "ptr %a, ptr %b, ptr %c, ptr %d"
_SHARED = f"""
    %Gate = type {{i64, ptr, ptr, ptr, ptr}}
    define internal ptr @enter({_WORDS}, ptr %gate) noinline nounwind {{
        %words = alloca [4 x ptr]
        %with_a = insertvalue [4 x ptr] poison, ptr %a, 0
        %with_b = insertvalue [4 x ptr] %with_a, ptr %b, 1
        %with_c = insertvalue [4 x ptr] %with_b, ptr %c, 2
        %with_d = insertvalue [4 x ptr] %with_c, ptr %d, 3
        store [4 x ptr] %with_d, ptr %words
        %fields = load %Gate, ptr %gate
        %function = extractvalue %Gate %fields, 2
        %state = extractvalue %Gate %fields, 3
        %result = call ptr %function(ptr %state, ptr %words, i64 0)
        ret ptr %result
    }}"""


def _closure(index: int, size: Size) -> str:
    gate = f"getelementptr (%Gate, ptr @gates, i64 {index})"
    screen = f"""
        %count = {size.value}
        %smallest = load i64, ptr {gate}
        %is_small = icmp slt i64 %count, %smallest
        br i1 %is_small, label %small, label %large
    small:
        %original = load ptr, ptr getelementptr (%Gate, ptr @gates, i64 {index}, i32 1)
        %theirs = tail call ptr %original({_WORDS})
        ret ptr %theirs
    large:"""
    return f"""
    define internal ptr @closure{index}({_WORDS}) nounwind {{ {screen if size.value else ""}
        %ours = tail call ptr @enter({_WORDS}, ptr {gate})
        ret ptr %ours
    }}"""


def new_gates(sizes: Sequence[Size]) -> np.ndarray:
    """`GATE` records that live as long as the process, with only their `address` filled in."""
    count = len(sizes)
    records = ", ".join(
        f"%Gate {{i64 0, ptr null, ptr null, ptr null, ptr @closure{index}}}"
        for index in range(count)
    )
    assembly = f"""{_SHARED}
    @gates = global [{count} x %Gate] [{records}]
    define ptr @find_gates() nounwind {{ ret ptr @gates }}
    {"".join(_closure(index, size) for index, size in enumerate(sizes))}"""
    code = cache.load(assembly)
    if code is None:
        code = linking.new_machine().emit_object(llvm.parse_assembly(assembly))
        cache.save(assembly, code)
    address = ctypes.CFUNCTYPE(ctypes.c_size_t)(
        linking.link(linking.Code("find_gates", (), code))
    )()
    memory = (ctypes.c_char * (count * GATE.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), GATE)
