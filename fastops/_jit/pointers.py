"""Raw memory for Numba code: intrinsics on addresses, which are plain integers."""

import platform
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

WORD_BYTES = 8
_WORD = ir.IntType(8 * WORD_BYTES)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_X86_FLAG_BITS = 0x3F  # of MXCSR, which record exceptions; the rest is the mode


def _word_intrinsic(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic that takes integers. `emit(context, builder, *words)` gives its code."""

    def typer(typing_context: Any, *arguments: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))

        return result(types.StarArgTuple([types.intp] * len(arguments))), codegen

    return intrinsic(typer)


def _reinterpret(pointer: Any) -> Any:
    def emit(context: Any, builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, context.get_value_type(pointer))

    return _word_intrinsic(pointer, emit)


words_at = _reinterpret(types.CPointer(types.intp))
floats_at = _reinterpret(types.CPointer(types.float64))


def struct(**fields: Any) -> np.dtype[Any]:
    """A C struct, given as the NumPy dtype of each field."""
    return np.dtype(list(fields.items()), align=True)


def view_as(layout: np.dtype[Any]) -> Any:
    """An intrinsic that views an address as a record."""
    return _reinterpret(numba.from_dtype(layout))


def on_stack(size: int) -> Any:
    """An intrinsic that gives `size` cache-aligned bytes, until the calling function returns."""

    def emit(context: Any, builder: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(ir.IntType(8), size))
        memory.align = 64
        return builder.ptrtoint(memory, _WORD)

    return _word_intrinsic(types.intp, emit)


def _emit_call(context: Any, builder: Any, address: Any, *words: Any) -> Any:
    function = ir.FunctionType(_WORD, [_WORD] * len(words))
    return builder.call(builder.inttoptr(address, function.as_pointer()), words)


call = _word_intrinsic(types.intp, _emit_call)  # call(address, *words)


def c_function(name: str, result: Any = types.intp) -> Any:
    """An intrinsic that calls a function of the process, such as Python's C API, on words."""

    def emit(context: Any, builder: Any, *words: Any) -> Any:
        returned = ir.VoidType() if result == types.none else context.get_value_type(result)
        signature = ir.FunctionType(returned, [_WORD] * len(words))
        value = builder.call(cgutils.get_or_insert_function(builder.module, signature, name), words)
        return context.get_dummy_value() if result == types.none else value

    return _word_intrinsic(result, emit)


def _atomic(operation: str) -> Any:
    def emit(context: Any, builder: Any, address: Any, operand: Any) -> Any:
        pointer = builder.inttoptr(address, _WORD.as_pointer())
        return builder.atomic_rmw(operation, pointer, operand, "seq_cst")

    return _word_intrinsic(types.intp, emit)


# Each takes an address and an operand, and returns the old word.
atomic_add, atomic_or = _atomic("add"), _atomic("or")


def _emit_load(context: Any, builder: Any, address: Any) -> Any:
    pointer = builder.inttoptr(address, _WORD.as_pointer())
    return builder.load_atomic(pointer, "seq_cst", WORD_BYTES)


def _emit_replace(context: Any, builder: Any, address: Any, old: Any, new: Any) -> Any:
    pointer = builder.inttoptr(address, _WORD.as_pointer())
    return builder.extract_value(builder.cmpxchg(pointer, old, new, "seq_cst"), 1)


def _emit_fence(context: Any, builder: Any) -> Any:
    builder.fence("seq_cst")
    return context.get_dummy_value()


def _call_llvm(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    signature = ir.FunctionType(result or ir.VoidType(), [x.type for x in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _emit_pause(context: Any, builder: Any) -> Any:
    if _IS_X86:
        _call_llvm(builder, "llvm.x86.sse2.pause")
    elif _IS_ARM:
        _call_llvm(builder, "llvm.aarch64.isb", ir.IntType(32)(15))  # ARM's own hint takes no time
    return context.get_dummy_value()


def _emit_float_mode(context: Any, builder: Any) -> Any:
    if _IS_X86:
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        _call_llvm(builder, "llvm.x86.sse.stmxcsr", slot)
        return builder.and_(builder.zext(builder.load(slot), _WORD), _WORD(~_X86_FLAG_BITS))
    return _call_llvm(builder, "llvm.aarch64.get.fpcr", result=_WORD) if _IS_ARM else _WORD(0)


def _emit_set_float_mode(context: Any, builder: Any, mode: Any) -> Any:
    if _IS_X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(mode, ir.IntType(32)))
        _call_llvm(builder, "llvm.x86.sse.ldmxcsr", slot)
    elif _IS_ARM:
        _call_llvm(builder, "llvm.aarch64.set.fpcr", mode)
    return context.get_dummy_value()


atomic_load = _word_intrinsic(types.intp, _emit_load)
atomic_replace = _word_intrinsic(types.boolean, _emit_replace)  # (address, old, new): if it was old
fence = _word_intrinsic(types.none, _emit_fence)
pause = _word_intrinsic(types.none, _emit_pause)  # eases a loop that waits for another core
# This thread's rounding direction and handling of subnormals, as a word.
float_mode = _word_intrinsic(types.intp, _emit_float_mode)
set_float_mode = _word_intrinsic(types.none, _emit_set_float_mode)
