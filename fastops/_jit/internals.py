"""Every use of private Numba API. Check this file when raising the cap on Numba's version."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import base, codegen
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.registry import cpu_target

# The C functions behind numba.get_num_threads and set_num_threads, which cannot be cached.
GET_THREADS_SYMBOL, SET_THREADS_SYMBOL = "get_num_threads", "set_num_threads"

# A child forked in the middle of a compile would inherit a lock that nobody releases.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiler_lock.acquire,
        after_in_parent=compiler_lock.release,
        after_in_child=compiler_lock.release,
    )


def immortal(obj: Any) -> Any:
    """Keep what native code points to, even through the interpreter's shutdown."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(obj)
    return obj


def cpu_name() -> str:
    return numba.config.CPU_NAME or llvm.get_host_cpu_name()


@functools.cache
def cpu_features() -> frozenset[str]:
    """The features that Numba compiles for, which the user may have narrowed."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return frozenset(flag[1:] for flag in features.split(",") if flag.startswith("+"))


class _KeepObjectCode:
    """Stands in for a cfunc's cache, to be handed its machine code."""

    code: bytes

    def load_overload(self, signature: Any, context: Any) -> None:
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise AssertionError(f"{result.fndesc.qualname} holds an address of this process")
        self.code = result.library._get_compiled_object()


def object_code(function: Callable[..., Any], signature: Any) -> tuple[str, bytes]:
    """Compile `function` as `@cfunc` does. Returns its symbol and an object file."""
    from numba.core.ccallback import CFunc

    options = {"error_model": "numpy", "fastmath": False, "boundscheck": False, "_nrt": False}
    compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    compiled._cache = keeper = _KeepObjectCode()
    compiled.compile()
    return compiled.native_name, keeper.code


def link(symbol: str, code: bytes) -> int:
    """Map an object file for the life of the process and return the address of `symbol`.

    Each file gets a linker of its own, since Numba's symbols are unique only within the process
    that compiled them. This also skips loading Numba's registries, half a second at start-up.
    """
    _register_runtime()
    engine = _new_engine("")
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine.get_function_address(symbol)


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
    engine = _new_engine("\n".join(closures))
    engine.finalize_object()
    return [engine.get_function_address(f"closure{number}") for number in range(len(pairs))]


def _new_engine(assembly: str) -> Any:
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly), machine)
    return immortal(engine)


@functools.cache
def _register_runtime() -> None:
    cpu_target.target_context  # noqa: B018 - making the context registers the C math library
    base._load_global_helpers()


def link_into_caller(context: Any, assembly: str) -> None:
    """From an intrinsic: add LLVM assembly to the function being compiled."""
    module = llvm.parse_assembly(assembly)
    module.triple = llvm.get_process_triple()
    module.verify()
    context.active_code_library.add_llvm_module(module)


def start_threading_layer() -> None:
    """Start Numba's pool without fixing multiprocessing's start method, as Numba alone would."""
    import multiprocessing

    undecided = multiprocessing.get_start_method(allow_none=True) is None
    try:
        numba.get_num_threads()
    finally:
        if undecided:
            multiprocessing.set_start_method(None, force=True)
