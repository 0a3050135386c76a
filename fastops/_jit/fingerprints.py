"""Keys that find compiled code without making it again."""

import dataclasses
import enum
import functools
import hashlib
import opcode
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = Path(__file__).parents[1]
_CACHE, _LOAD_GLOBAL = opcode.opmap["CACHE"], opcode.opmap["LOAD_GLOBAL"]
_LOADS_OF_ATTRIBUTES = opcode.opmap["LOAD_ATTR"], opcode.opmap.get("LOAD_METHOD")
_IMPORT_TIME = time.time()
_ATOMS = bool, int, float, complex, str, bytes, type(None), type(...), range, slice
_checked: dict[str, bool] = {}


class Opaque(Exception):
    """A value may hold more than can be written down."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class _Speller:
    """Writes a value down, so that equal text means equal behaviour."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, Any]] = {}

    def spelled(self, value: Any) -> str:
        kind = type(value)
        if kind in _ATOMS or isinstance(value, enum.Enum):
            return repr(value)
        if isinstance(value, np.dtype):
            return f"{value!r}{value.byteorder}"  # bfloat16's repr hides its byte order
        if isinstance(value, np.generic):
            return f"{value.dtype}:{value.tobytes().hex()}"
        if kind is tuple:
            return f"({','.join(map(self.spelled, value))})"
        if isinstance(value, frozenset):  # its own iterator may import bfloat16
            return self.spelled((kind, *sorted(frozenset.__iter__(value), key=repr)))
        if id(value) in self._seen:
            return f"#{self._seen[id(value)][0]}"
        self._seen[id(value)] = len(self._seen), value
        return f"{kind.__name__}<{','.join(map(self.spelled, self._parts(value)))}>"

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, FunctionType):
            cells = tuple(_content(cell) for cell in value.__closure__ or ())
            named = tuple((value.__kwdefaults__ or {}).items())
            return *self._function(value), cells, value.__defaults__, named
        if type(value) is CodeType:
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
            return value.co_code, value.co_consts, value.co_names, *counts
        if type(value) is MethodType:
            return value.__func__, value.__self__
        if hasattr(value, "cache_info"):
            return (value.__wrapped__,)
        if type(value) is functools.partial:
            return value.func, value.args, tuple(value.keywords.items())
        if isinstance(value, tuple):
            return type(value), *value
        if isinstance(value, type | BuiltinFunctionType) and "<" not in value.__qualname__:
            owner = getattr(value, "__self__", None)
            return (
                value.__module__,
                value.__qualname__,
                None if type(owner) is ModuleType else owner,
            )
        if dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen:  # type: ignore[union-attr]
            return type(value), *(getattr(value, x.name) for x in dataclasses.fields(value))
        if isinstance(value, type):  # one that a function has made
            members = (each for each in vars(value).items() if not each[0].startswith("_abc"))
            return value.__bases__, *(x for x in members if x[0] not in ("__dict__", "__weakref__"))
        if hasattr(type(value), "_fingerprint"):
            return type(value), value._fingerprint()
        raise Opaque(type(value))

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        raise NotImplementedError


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        raise Opaque("an empty cell") from None


class _BySource(_Speller):
    """Where the package's source stands for all that a function does."""

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        code = function.__code__
        if not code.co_filename.startswith(os.path.join(_PACKAGE, "")):
            raise Opaque(function)
        return function.__globals__["__name__"], code.co_qualname, code


class _ByReach(_Speller):
    """For a Numba function: its bytecode, and all that it reaches, as Numba would freeze it."""

    def _function(self, function: FunctionType) -> tuple[Any, ...]:
        return function.__code__, *_reached(function.__code__, function.__globals__)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        if type(value).__module__.startswith("llvmlite."):
            return (str(value),)
        if hasattr(value, "py_func"):  # Numba compiles it by itself, and it runs on Numba's runtime
            return (
                value.py_func,
                tuple(sorted(value.targetoptions)),
                sys.modules["numba"].__version__,
            )
        return super()._parts(value)


def _reached(code: CodeType, scope: dict[str, Any]) -> Iterator[Any]:
    """Each global that the code loads, or for a module of ours, the attribute that it takes.

    Going through `dis` would take longer than loading the kernel.
    """
    module: Any = None
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        argument, high = high | low, (high | low) << 8 if operation == opcode.EXTENDED_ARG else 0
        if operation in (_CACHE, opcode.EXTENDED_ARG):
            continue
        if operation == _LOAD_GLOBAL or (module and operation in _LOADS_OF_ATTRIBUTES):
            has_flag = operation == _LOAD_GLOBAL or sys.version_info >= (3, 12)
            value: Any = (scope if operation == _LOAD_GLOBAL else module).get(
                code.co_names[argument >> has_flag]
            )
            is_module = isinstance(value, ModuleType)
            module = vars(value) if is_module and value.__name__.startswith("fastops") else None
            yield value.__name__ if is_module else value
        else:
            assert not module, "a module is only good for its attributes"
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _reached(inner, scope)


def of_numba_function(function: Any) -> str:
    """It needs no source, so it holds in a zip, in a frozen program and after an upgrade."""
    return digest(_ByReach().spelled(function))


def of_own_code(body: Any) -> str | None:
    """For a function of this package, with its closure. None if that holds anything mutable."""
    try:
        sources = _source_digest() if _imports_are_unchanged() else None
        return sources and digest(sources + _BySource().spelled(body))
    except Opaque:
        return None


def _is_newer(status: os.stat_result) -> bool:
    return _IMPORT_TIME < status.st_ctime <= time.time()


def _imports_are_unchanged() -> bool:
    """Ops are imported on first use, when their files may no longer be those of the digest."""
    for name, module in list(sys.modules.items()):
        if name.startswith("fastops.") and name not in _checked:
            try:
                _checked[name] = not _is_newer(os.stat(module.__file__ or ""))
            except (OSError, AttributeError):
                _checked[name] = False
    return all(_checked.values())


@functools.cache
def _source_digest() -> str | None:
    """None where the files may not be what is running: there are none, or they are newer."""
    total = hashlib.sha256()
    for path in (paths := sorted(_source_files(str(_PACKAGE)))):
        with open(path, "rb", buffering=0) as file:
            total.update(path[len(str(_PACKAGE)) :].encode() + b"\0" + file.read() + b"\0")
            if _is_newer(os.fstat(file.fileno())):
                return None
    return total.hexdigest() if paths else None


def _source_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from (os.path.join(parent, name) for name in names if name.endswith(".py"))
