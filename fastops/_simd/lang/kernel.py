"""Traced code as a Numba `@cfunc`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fastops._core.dtypes import INT64
from fastops._jit import internals, native
from fastops._simd.lang import trace
from fastops._simd.lang.lanes import Lanes, constant, llvm_type

_WORD = llvm_type(INT64)
_FUNCTION = ir.FunctionType(_WORD, [_WORD] * 3)
_NAME = "fastops_traced"

Body = Callable[[Lanes, Lanes, Lanes], Lanes | None]  # of int64 scalars


class Kernel(NamedTuple):
    address: int
    cost: float  # instructions on the usual path, counting each `steps` loop once


class Traced(NamedTuple):
    assembly: str
    cost: float

    def compiled(self) -> Kernel:
        """The assembly is the cache's key, so no edit to a formula can leave stale code behind."""
        address = native.compile_once(self.assembly, lambda: _as_cfunc(self.assembly))
        return Kernel(address, self.cost)


def trace_kernel(body: Body) -> Traced:
    function = ir.Function(ir.Module(), _FUNCTION, _NAME)
    builder = ir.IRBuilder(function.append_basic_block())
    with trace.recording(builder) as record:
        result = body(*(Lanes(word, INT64) for word in function.args))
        builder.ret((constant(0, INT64) if result is None else result).ir)
    # Inlining would compile the body twice; a call to memcpy would spill a loop's registers.
    attributes = 'noinline nounwind "no-builtins"'
    return Traced(str(function.module).replace(")\n{", f") {attributes}\n{{", 1), record.cost)


def compile_kernel(body: Body) -> Kernel:
    return trace_kernel(body).compiled()


def call_kernel(address: Lanes, *words: Lanes) -> None:
    """From traced code: call a native function with up to three words."""
    builder, padded = trace.emit(), [*words, *[constant(0, INT64)] * (3 - len(words))]
    builder.call(builder.inttoptr(address.ir, _FUNCTION.as_pointer()), [x.ir for x in padded])


def _as_cfunc(assembly: str) -> native.Native:
    @intrinsic
    def traced(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, words: Any) -> Any:
            internals.link_into_caller(context, assembly)
            callee = cgutils.get_or_insert_function(builder.module, _FUNCTION, _NAME)
            return builder.call(callee, words)

        return native.SIGNATURE, codegen

    return lambda a, b, c: traced(a, b, c)
