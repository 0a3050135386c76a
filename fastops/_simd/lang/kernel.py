"""Traced code as a Numba `@cfunc`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir

from fastops._core.dtypes import INT64
from fastops._jit import fingerprints, native, pointers
from fastops._simd.lang import trace
from fastops._simd.lang.lanes import Lanes, constant, llvm_type

_WORD = llvm_type(INT64)
_FUNCTION = ir.FunctionType(_WORD, [_WORD] * 3)
_NAME = "fastops_traced"

Body = Callable[[Lanes, Lanes, Lanes], Lanes | None]  # of int64 scalars


class Kernel(NamedTuple):
    address: int
    cost: float  # instructions on the usual path, counting each `steps` loop once
    facts: Any  # what the body gave to `trace.report`


class Traced(NamedTuple):
    key: str  # of its assembly, so that no edit to a formula can leave stale code behind
    cost: float
    facts: Any
    assembly: Callable[[], str]

    def compiled(self) -> Kernel:
        address = native.compile_once("a kernel", self.key, lambda: _as_cfunc(self.assembly()))
        return Kernel(address, self.cost, self.facts)


def trace_kernel(body: Body) -> Traced:
    """The body may not run, if the cache knows what it gives. So it must have no other effect."""
    traced = functools.cache(lambda: _traced(body))

    def summary() -> tuple[str, float, Any]:
        assembly, record = traced()
        return fingerprints.digest(assembly), record.cost, record.facts

    key, cost, facts = native.remembered(body, summary)
    return Traced(key, cost, facts, lambda: traced()[0])


def _traced(body: Body) -> tuple[str, trace.Trace]:
    function = ir.Function(ir.Module(), _FUNCTION, _NAME)
    builder = ir.IRBuilder(function.append_basic_block())
    with trace.recording(builder) as record:
        result = body(*(Lanes(word, INT64) for word in function.args))
        builder.ret((constant(0, INT64) if result is None else result).ir)
    # Inlining would compile the body twice; a call to memcpy would spill a loop's registers.
    attributes = 'noinline nounwind "no-builtins"'
    return str(function.module).replace(")\n{", f") {attributes}\n{{", 1), record


def compile_kernel(body: Body) -> Kernel:
    return trace_kernel(body).compiled()


def call_kernel(address: Lanes, *words: Lanes) -> Lanes:
    """From traced code: call a native function with up to three words."""
    builder, padded = trace.emit(), [*words, *[constant(0, INT64)] * (3 - len(words))]
    callee = builder.inttoptr(address.ir, _FUNCTION.as_pointer())
    return Lanes(builder.call(callee, [x.ir for x in padded]), INT64)


def _as_cfunc(assembly: str) -> native.Native:
    def emit(site: pointers.Site, *words: Any) -> Any:
        site.link(assembly)
        return pointers.call_named(site.builder, _NAME, *words, result=_WORD)

    traced = pointers.Intrinsic(pointers.WORD, emit)
    return lambda a, b, c: traced(a, b, c)
