"""Numba as our compiler, with every use of its private API. It is imported only to compile.

Check this file when raising the cap on Numba's version.
"""

import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import base, cgutils, codegen
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock as compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable, typeof_impl

from fastops._jit import native, pointers
from fastops._jit.linking import Code

# Without options, a helper would inherit its caller's.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "boundscheck": False, "_nrt": False}


def cpu_settings() -> tuple[str, str, int]:
    """The name and features of the CPU that Numba compiles for, and its optimisation level."""
    config = numba.config
    features = (
        codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    )
    return config.CPU_NAME or llvm.get_host_cpu_name(), features, int(config.OPT)


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, pointers.PointerTo):
        return types.CPointer(numba.from_dtype(kind.element))
    return types.none if kind is None else numba.from_dtype(kind)


@typeof_impl.register(pointers.Intrinsic)
@functools.cache
def _type_of(ours: pointers.Intrinsic, _: Any) -> Any:
    result = _numba_type(ours.result)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        returned = None if ours.result is None else context.get_value_type(result)
        site = pointers.Site(builder, returned, functools.partial(_link_into_caller, context))
        value = ours.emit(site, *cgutils.unpack_tuple(builder, values[0]))
        return context.get_dummy_value() if ours.result is None else value

    @intrinsic
    def on_words(typing_context: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple([types.intp] * len(arguments))), generate

    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(on_words)


def _link_into_caller(context: Any, assembly: str) -> None:
    module = llvm.parse_assembly(assembly)
    module.triple = llvm.get_process_triple()
    module.verify()
    context.active_code_library.add_llvm_module(module)


class _KeepObjectCode:
    """Stands in for a cfunc's cache, to be handed its machine code."""

    needs: list[str]
    object_file: bytes

    def load_overload(self, signature: Any, context: Any) -> None:
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise AssertionError(f"{result.fndesc.qualname} holds an address of this process")
        module = result.library._final_module
        declared = (
            x.name for x in (*module.functions, *module.global_variables) if x.is_declaration
        )
        self.needs = [name for name in declared if not name.startswith("llvm.")]
        self.object_file = result.library._get_compiled_object()


def object_code(function: Callable[..., Any]) -> Code:
    """Compile a function of three words as `@cfunc` does."""
    with compiler_lock:
        while native.unregistered:
            register_jitable(**_OPTIONS)(native.unregistered.pop())
        compiled: Any = CFunc(function, ((types.intp,) * 3, types.intp), {}, _OPTIONS)
        compiled._cache = keeper = _KeepObjectCode()
        compiled.compile()
    return Code(compiled.native_name, keeper.needs, keeper.object_file)


@functools.cache
def register_runtime() -> None:
    """Make Numba's own symbols known to the linker."""
    with compiler_lock:
        cpu_target.target_context  # noqa: B018 - making the context registers the C math library
        base._load_global_helpers()


def start_threading_layer() -> None:
    """Start Numba's pool without fixing multiprocessing's start method, as Numba alone would."""
    import multiprocessing

    undecided = multiprocessing.get_start_method(allow_none=True) is None
    try:
        numba.get_num_threads()
    finally:
        if undecided:
            multiprocessing.set_start_method(None, force=True)
