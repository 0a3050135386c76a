"""Mapping machine code into the process. Most of it needs nothing of Numba's to run."""

import ctypes
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from fastops._core.imports import import_module

# A `cfunc` calls these to report an exception, which none of ours may raise.
_FOR_EXCEPTIONS = frozenset(
    "numba_do_raise numba_gil_ensure numba_gil_release numba_runtime_build_excinfo_struct "
    "numba_unpickle".split()
)


class Code(NamedTuple):
    symbol: str
    needs: Sequence[str]  # the symbols that it leaves undefined
    object_file: bytes

    def to_bytes(self) -> bytes:
        return " ".join([self.symbol, *self.needs]).encode() + b"\0" + self.object_file

    @classmethod
    def from_bytes(cls, payload: bytes) -> "Code":
        names, _, object_file = payload.partition(b"\0")
        symbol, *needs = names.decode().split(" ")
        return cls(symbol, needs, object_file)


def immortal(obj: Any) -> Any:
    """Keep what native code points to, even through the interpreter's shutdown."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(obj)
    return obj


def link(code: Code) -> int:
    """Map an object file for the life of the process, and return the address of its symbol.

    Each file gets a linker of its own, since Numba's symbols are unique only within the process
    that compiled them.
    """
    missing = {name for name in code.needs if not hasattr(ctypes.pythonapi, name)}
    if missing - _FOR_EXCEPTIONS or os.name == "nt":  # where Numba also provides C's math
        import_module("fastops._jit.internals").register_runtime()
        missing = set()
    declared = llvm.parse_assembly("".join(f"declare void @{name}()\n" for name in missing))
    engine = _new_engine(declared)
    for function in declared.functions:
        engine.add_global_mapping(
            function, ctypes.cast(ctypes.pythonapi.abort, ctypes.c_void_p).value
        )
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    return engine.get_function_address(code.symbol)


def bind(address: int, state: int, arity: int) -> int:
    """A C closure of `arity` words, which calls `address(state, pointer to those words, 0)`."""
    return bind_all([(address, state)], arity)[0]


def bind_all(pairs: Sequence[tuple[int, int]], arity: int) -> list[int]:
    """`bind` for each address and state, in one go."""
    words = ", ".join(f"i64 %word{i}" for i in range(arity))
    stores = "".join(
        f"%slot{i} = getelementptr i64, ptr %words, i64 {i}\nstore i64 %word{i}, ptr %slot{i}\n"
        for i in range(arity)
    )
    closures = (
        f"""define i64 @closure{number}({words}) {{
            %words = alloca [{arity} x i64]
            {stores}
            %result = call i64 inttoptr (i64 {address} to ptr)(i64 {state}, ptr %words, i64 0)
            ret i64 %result
        }}"""
        for number, (address, state) in enumerate(pairs)
    )
    engine = _new_engine(llvm.parse_assembly("\n".join(closures)))
    engine.finalize_object()
    return [engine.get_function_address(f"closure{number}") for number in range(len(pairs))]


def new_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)


def _new_engine(module: Any) -> Any:
    return immortal(llvm.create_mcjit_compiler(module, new_machine()))
