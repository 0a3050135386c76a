"""The `fuse` decorator: finding the trace and the plan for a call."""

import functools
import sys
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._dispatch import wrappers
from fastops._fusion import captures, traces, trees
from fastops._fusion.nodes import pattern
from fastops._fusion.numpy_kernels import as_plain
from fastops._fusion.traces import Trace, is_traced
from fastops._fusion.trees import Outline, Static
from fastops._plan import operands

_MOST_ENTRIES = 512
_KEYED_BY_VALUE = frozenset({int, bool, str, type(None)})
_MISSED = object()
_everyone: "weakref.WeakSet[Fused]" = weakref.WeakSet()


def fuse(function: Callable[..., Any]) -> "Fused":
    """Make a function of arrays run as a few fused kernels, with planned memory.

    It returns what the plain function does, to rounding. `fo` calls keep PyTorch's rules, and
    operators and NumPy's calls keep NumPy's. It may not branch on the values in an array, nor
    write to its arguments. `explain(*args)` shows the kernels and buffers.
    """
    if not callable(function):
        raise TypeError(f"fuse: expected a function, got {function!r}")
    return Fused(function)


class Fused(captures.Wrapper):
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plain = function
        self._forget()
        _everyone.add(self)

    def _forget(self) -> None:
        self._state: _State | None = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name if it decorates a definition, as a function is."""
        name = getattr(self, "__qualname__", "")
        home = sys.modules.get(self.__module__)
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), home)
        return name if found is self else (fuse, (self.plain,))

    def __repr__(self) -> str:
        return f"fuse({self.plain!r})"

    def _current(self) -> "_State":
        state = self._state
        if state is None or (state.captures and not state.captures.are_unchanged()):
            state = self._state = _State(self.plain)
        return state

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if wrappers.interceptor():  # within another trace
            return self.plain(*args, **kwargs)
        state = self._current()
        ready = None if kwargs else state.ready.get(_quick_key(args))
        if ready and (result := ready(*args)) is not _MISSED:
            return result
        leaves, outline, sticky = _arguments(args, kwargs)
        if not any(type(leaf) is np.ndarray for leaf in leaves):
            return self.plain(*args, **kwargs)
        result = state.call(leaves, outline, None if kwargs else _quick_key(args))
        if not sticky:
            return result
        results, outline = trees.flatten(result)
        return trees.rebuild(outline, [operands.like_inputs(x, sticky) for x in results])

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        """Print the kernels, steps and buffers that a call with these arguments uses."""
        leaves, outline, _ = _arguments(args, kwargs)
        trace, is_stored = self._current().trace_for(leaves, outline)
        print(*trace.program.explained(trace.inputs(leaves)), sep="\n")
        if not is_stored:
            print("traced on every call: it uses mutable objects, or a shape that depends on data")


def _quick_key(args: Sequence[Any]) -> tuple[Any, ...]:
    """Tells calls apart if their arguments are plain; a key with an `object` is never stored."""
    return tuple(
        [
            (x.shape, x.dtype)
            if (kind := type(x)) is np.ndarray
            else kind
            if kind is float
            else (kind, x)
            if kind in _KEYED_BY_VALUE
            else object
            for x in args
        ]
    )


def _arguments(args: Any, kwargs: Any) -> tuple[list[Any], Outline, list[Any]]:
    """The leaves with plain arrays, their outline, and those whose type the results take."""
    given, outline = trees.flatten((args, kwargs))
    leaves = [as_plain("fuse", x) if isinstance(x, np.ndarray) else x for x in given]
    return leaves, outline, [x for x in given if isinstance(x, operands.ResultSubclass)]


class _State:
    """What is known of a function while the names that it uses stay bound as they are."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.captures = function, captures.captures_of(function)
        self.ready: dict[Any, Callable[..., Any]] = {}
        self._traces: dict[Any, Trace] = {}

    def call(self, leaves: list[Any], outline: Outline, key: Any) -> Any:
        trace, is_stored = self.trace_for(leaves, outline)
        try:
            function = trace.bound_to(leaves)
            result = function(*leaves)
        except (ValueError, IndexError):
            traces.trace(self.function, leaves, outline)  # bad sizes then raise in the user's line
            raise
        if is_stored and key is not None and object not in key:
            ready = self._only_for_floats(leaves, function) if trace.reads_floats else function
            _store(self.ready, key, ready)
        return result

    @staticmethod
    def _only_for_floats(leaves: list[Any], function: Callable[..., Any]) -> Callable[..., Any]:
        floats = _floats(leaves)
        return lambda *args: function(*args) if _floats(args) == floats else _MISSED

    def trace_for(self, leaves: list[Any], outline: Outline) -> tuple[Trace, bool]:
        """The trace, and whether it is stored for later calls."""
        signature = outline, *map(_kind, leaves)
        shapes = tuple([x.shape for x in leaves if type(x) is np.ndarray])
        floats = _floats(leaves)
        for read in ((), ()), (shapes, ()), ((), floats), (shapes, floats):
            if trace := self._traces.get((signature, *read)):
                return trace, True
        trace = traces.trace(self.function, leaves, outline)
        is_watched = object not in signature and all(
            captures.is_immutable(tuple(keys)) and not captures.has_own_code(kind)
            for kind, keys in trees.containers_in(outline)
        )
        is_stored = self.captures is not None and trace.is_reusable and is_watched
        if is_stored:
            read = shapes if trace.reads_shapes else (), floats if trace.reads_floats else ()
            _store(self._traces, (signature, *read), trace)
        return trace, is_stored


def _floats(leaves: Sequence[Any]) -> tuple[str, ...]:
    return tuple([x.hex() for x in leaves if type(x) is float])


def _kind(leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        return pattern(leaf.shape), leaf.dtype
    if is_traced(leaf):
        return type(leaf)
    return Static(leaf) if captures.is_immutable(leaf) else object


def _store(table: dict[Any, Any], key: Any, value: Any) -> None:
    if len(table) >= _MOST_ENTRIES:
        table.clear()
    table[key] = value


def _forget_traces() -> None:
    for fused in list(_everyone):
        fused._forget()


dt.on_default_change.append(_forget_traces)
