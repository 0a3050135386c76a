"""Raw memory for Numba code: intrinsics on addresses, which are plain integers."""

import dataclasses
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

WORD_BYTES = 8
WORD, INT32, FLOAT64, _BOOL = map(np.dtype, (np.intp, np.int32, np.float64, np.bool_))
_WORD = ir.IntType(8 * WORD_BYTES)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_X86_FLAG_BITS = 0x3F  # of MXCSR, which record exceptions; the rest is the mode


class PointerTo(NamedTuple):
    element: np.dtype[Any]


class Site(NamedTuple):
    """Where an intrinsic's code goes."""

    builder: Any
    returned: Any  # the LLVM type of its result, if any
    link: Callable[[str], None]  # adds LLVM assembly to the function that is being compiled


@dataclasses.dataclass(frozen=True, eq=False)
class Intrinsic:
    """A function of integers whose code is `emit(site, *words)`. `internals` tells Numba of it."""

    result: np.dtype[Any] | PointerTo | None
    emit: Callable[..., Any]

    def __call__(self, *words: Any) -> Any:
        raise TypeError("an intrinsic exists only in compiled code")


def _reinterpret(site: Site, address: Any) -> Any:
    return site.builder.inttoptr(address, site.returned)


words_at = Intrinsic(PointerTo(WORD), _reinterpret)
floats_at = Intrinsic(PointerTo(FLOAT64), _reinterpret)


def struct(**fields: Any) -> np.dtype[Any]:
    """A C struct, given as the NumPy dtype of each field."""
    return np.dtype(list(fields.items()), align=True)


def view_as(layout: np.dtype[Any]) -> Intrinsic:
    """An intrinsic that views an address as a record."""
    return Intrinsic(layout, _reinterpret)


def _alloca(builder: Any, kind: Any) -> Any:
    with builder.goto_entry_block():
        return builder.alloca(kind)


def on_stack(size: int) -> Intrinsic:
    """An intrinsic that gives `size` cache-aligned bytes, until the calling function returns."""

    def emit(site: Site) -> Any:
        memory = _alloca(site.builder, ir.ArrayType(ir.IntType(8), size))
        memory.align = 64
        return site.builder.ptrtoint(memory, _WORD)

    return Intrinsic(WORD, emit)


def _emit_call(site: Site, address: Any, *words: Any) -> Any:
    function = ir.FunctionType(_WORD, [_WORD] * len(words))
    return site.builder.call(site.builder.inttoptr(address, function.as_pointer()), words)


call = Intrinsic(WORD, _emit_call)  # call(address, *words)


def call_named(builder: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    signature = ir.FunctionType(result or ir.VoidType(), [x.type for x in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


def c_function(name: str, result: np.dtype[Any] | None = WORD) -> Intrinsic:
    """An intrinsic that calls a function of the process, such as Python's C API, on words."""
    return Intrinsic(
        result, lambda site, *words: call_named(site.builder, name, *words, result=site.returned)
    )


def _word_at(site: Site, address: Any) -> Any:
    return site.builder.inttoptr(address, _WORD.as_pointer())


def _atomic(operation: str) -> Intrinsic:
    def emit(site: Site, address: Any, operand: Any) -> Any:
        return site.builder.atomic_rmw(operation, _word_at(site, address), operand, "seq_cst")

    return Intrinsic(WORD, emit)


# Each takes an address and an operand, and returns the old word.
atomic_add, atomic_or = _atomic("add"), _atomic("or")


def _emit_load(site: Site, address: Any) -> Any:
    return site.builder.load_atomic(_word_at(site, address), "seq_cst", WORD_BYTES)


def _emit_replace(site: Site, address: Any, old: Any, new: Any) -> Any:
    outcome = site.builder.cmpxchg(_word_at(site, address), old, new, "seq_cst")
    return site.builder.extract_value(outcome, 1)


def _emit_pause(site: Site) -> None:
    if _IS_X86:
        call_named(site.builder, "llvm.x86.sse2.pause")
    elif _IS_ARM:  # whose own hint takes no time
        call_named(site.builder, "llvm.aarch64.isb", ir.IntType(32)(15))


def _emit_float_mode(site: Site) -> Any:
    builder = site.builder
    if _IS_X86:
        slot = _alloca(builder, ir.IntType(32))
        call_named(builder, "llvm.x86.sse.stmxcsr", slot)
        return builder.and_(builder.zext(builder.load(slot), _WORD), _WORD(~_X86_FLAG_BITS))
    return call_named(builder, "llvm.aarch64.get.fpcr", result=_WORD) if _IS_ARM else _WORD(0)


def _emit_set_float_mode(site: Site, mode: Any) -> None:
    builder = site.builder
    if _IS_X86:
        slot = _alloca(builder, ir.IntType(32))
        builder.store(builder.trunc(mode, ir.IntType(32)), slot)
        call_named(builder, "llvm.x86.sse.ldmxcsr", slot)
    elif _IS_ARM:
        call_named(builder, "llvm.aarch64.set.fpcr", mode)


atomic_load = Intrinsic(WORD, _emit_load)
atomic_replace = Intrinsic(_BOOL, _emit_replace)  # (address, old, new): if it was old
fence = Intrinsic(None, lambda site: site.builder.fence("seq_cst"))
pause = Intrinsic(None, _emit_pause)  # eases a loop that waits for another core
# This thread's rounding direction and handling of subnormals, as a word.
float_mode = Intrinsic(WORD, _emit_float_mode)
set_float_mode = Intrinsic(None, _emit_set_float_mode)
