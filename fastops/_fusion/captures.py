"""Whether a function's trace can be reused, judged from all that its bytecode can reach.

It can if the function reaches nothing but libraries without state, other such functions, and values
that are immutable or quick to compare with a copy; and for as long as those stay as they are.
"""

import builtins
import dis
import enum
import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

_IMMUTABLE = (
    *(int, float, complex, str, bytes, range, tuple, type(None), type(...)),
    *(np.number, np.bool_, np.dtype, enum.Enum),
)
_STATELESS_PACKAGES = frozenset(
    "builtins cmath fastops functools itertools math ml_dtypes numpy operator _functools "
    "_operator scipy".split()
)
# The members of those that can give another answer tomorrow.
_STATEFUL = frozenset(
    "__import__ attrgetter eval exec getattr globals input locals methodcaller open vars "
    "datasets fromfile genfromtxt get_num_threads geterr io load loadtxt memmap "
    "random stats".split()
)
_SYNONYMS = {"LOAD_CONST": "CONSTANT", "LOAD_SMALL_INT": "CONSTANT", "BINARY_SUBSCR": "[]"}
_COUNTING_AN_ITEM = "CONSTANT COPY COPY [] CONSTANT += SWAP SWAP STORE_SUBSCR"
_MOST_COPIED_BYTES = 1 << 20  # about as quick to compare as a few ops are to trace
_MEMBER_BYTES = 1024  # of an array, that take as long to compare as a member of a list
_UNBOUND = object()


class Binding(NamedTuple):
    read: Callable[[], Any]
    value: Any


class Wrapper:
    """A callable that does what its `plain` function does."""

    plain: Callable[..., Any]


def is_immutable(value: Any) -> bool:
    kind: type = type(value)
    if isinstance(value, type):
        return _is_stateless(value)
    if not isinstance(value, _IMMUTABLE) or has_own_code(kind):
        return False
    if isinstance(value, enum.Enum):
        return is_immutable(value.value)
    members = value if isinstance(value, tuple) else ()
    return not getattr(value, "__dict__", None) and all(map(is_immutable, members))


@functools.lru_cache(maxsize=256)
def has_own_code(kind: type) -> bool:
    """Whether a user has given this enum, named tuple or the like a method."""
    members = (x for base in kind.__mro__ if not _is_stateless(base) for x in vars(base).values())
    functions = (getattr(x, "fget", None) or getattr(x, "__func__", x) for x in members)
    packages = (x.__globals__.get("__name__", "") for x in functions if hasattr(x, "__globals__"))
    return not all(x.startswith(("collections", "enum", "namedtuple_")) for x in packages)


def _is_stateless(value: Any) -> bool:
    """Whether this is a module, class or function of a library that keeps no state."""
    if isinstance(value, np.ufunc):
        return "vectorized" not in value.__name__  # as np.frompyfunc names Python code
    owner = getattr(value, "__self__", None)
    if not (owner is None or isinstance(owner, types.ModuleType)):
        return False
    name = getattr(value, "__name__", None)
    home = "" if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    if not (isinstance(name, str) and isinstance(home, str)):
        return False
    if home and getattr(sys.modules.get(home), name, None) is not value:
        return False  # a wrapper, such as np.vectorize's, around who knows what
    path = f"{home}.{name}".lstrip(".").split(".")
    return path[0] in _STATELESS_PACKAGES and _STATEFUL.isdisjoint(path)


class Captures(NamedTuple):
    bindings: Sequence[Binding]
    copies: Sequence[Callable[[], bool]]  # whether a list, dict or array still equals its copy

    def are_unchanged(self) -> bool:
        for read, value in self.bindings:
            if read() is not value:
                return False
        return not self.copies or all(is_equal() for is_equal in self.copies)


def captures_of(function: Callable[..., Any]) -> Captures | None:
    """What must stay as it is for a trace to hold, or None if that cannot be watched."""
    search = _Search()
    is_fixed = search.is_fixed(function) and not (search.hands_on_library and search.names_state)
    return Captures(list(search.bindings.values()), search.copies) if is_fixed else None


def _content(value: Any) -> Any:
    """Members are compared by identity. The search holds on to them, so their ids stay theirs."""
    if type(value) is np.ndarray:
        return value.shape, value.strides, value.dtype, value.tobytes()
    return [*map(id, value), *map(id, value.values() if type(value) is dict else ())]


class _Search:
    def __init__(self) -> None:
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.copies: list[Callable[[], bool]] = []
        # After `xp = np`, only its name gives `xp.random` away.
        self.hands_on_library = self.names_state = False
        self._seen: set[int] = set()
        self._room = _MOST_COPIED_BYTES

    def is_fixed(self, value: Any) -> bool:
        value = value.plain if isinstance(value, Wrapper) else value
        if isinstance(value, tuple | frozenset):
            return not has_own_code(type(value)) and all(map(self.is_fixed, value))
        if is_immutable(value) or _is_stateless(value):
            self.hands_on_library |= isinstance(value, types.ModuleType)
            return True
        if id(value) in self._seen:
            return True
        self._seen.add(id(value))
        if type(value) in (list, dict, np.ndarray):
            return self._is_copied(value)
        if type(value) is not types.FunctionType:
            return False
        self._watched(value, "__code__")  # which reloading a module may replace
        defaults = self._watched(value, "__defaults__"), self._watched(value, "__kwdefaults__")
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        return self.is_fixed(defaults) and self._code_is_fixed(value.__code__, value, cells)

    def _is_copied(self, value: Any) -> bool:
        is_array = type(value) is np.ndarray
        self._room -= value.nbytes if is_array else len(value) * _MEMBER_BYTES
        if self._room < 0 or (is_array and value.dtype.hasobject):
            return False
        members = () if is_array else (*value, *(value.values() if type(value) is dict else ()))
        copy = _content(value)
        self.copies.append(lambda held=members: _content(value) == copy)  # type: ignore[misc]
        return self.is_fixed(members)

    def _code_is_fixed(self, code: types.CodeType, function: Any, cells: dict[str, Any]) -> bool:
        cells = {name: cell for name, cell in cells.items() if name in code.co_freevars}
        self.names_state |= not _STATEFUL.isdisjoint(code.co_names)
        steps = [x for x in dis.get_instructions(code) if x.opname != "EXTENDED_ARG"]
        for position, step in enumerate(steps):
            name, later = step.argval, steps[position + 1 : position + 12]
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                home = function.__globals__
            elif step.opname == "LOAD_DEREF" and name in cells:
                home = cells[name]
            elif step.opname == "IMPORT_NAME":
                return False
            else:
                continue
            is_update = _only_updates(_reader(home, name)(), name, later)
            if not (is_update or self._use_is_fixed(home, name, later)):
                return False
        inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
        return all(self._code_is_fixed(each, function, cells) for each in inner)

    def _use_is_fixed(self, home: Any, name: str, later: Sequence[dis.Instruction]) -> bool:
        """Follows `module.attribute` as far as it goes."""
        value = self._watched(home, name)
        value = getattr(builtins, name, _UNBOUND) if value is _UNBOUND else value
        for step in later:
            if not _is_attribute(step):
                break
            if isinstance(value, types.FunctionType | Wrapper) and not _is_stateless(value):
                return False
            if not isinstance(value, types.ModuleType):
                break
            if not _is_stateless(value):
                value = self._watched(vars(value), step.argval)
            elif step.argval in _STATEFUL:
                return False
            else:
                value = getattr(value, step.argval, _UNBOUND)
        return self.is_fixed(value)

    def _watched(self, home: Any, name: str) -> Any:
        read = _reader(home, name)
        return self.bindings.setdefault((id(home), name), Binding(read, read())).value


def _reader(home: Any, name: str) -> Callable[[], Any]:
    """For a name in a namespace, an attribute of a function, or the content of a cell."""
    if isinstance(home, types.FunctionType):
        return functools.partial(getattr, home, name)
    if isinstance(home, dict):
        return functools.partial(home.get, name, _UNBOUND)

    def read() -> Any:
        try:
            return home.cell_contents
        except ValueError:
            return _UNBOUND

    return read


def _is_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def _only_updates(value: Any, name: str, later: Sequence[dis.Instruction]) -> bool:
    """Whether this use is `log.append(...)`, `count += 1` or `counts[0] += 1`, and so no input."""
    if type(value) is list and _is_attribute(later[0]):
        return later[0].argval == "append"
    spelled = " ".join(_spelled(step) for step in later)
    if type(value) is int:
        return spelled.startswith(f"CONSTANT += STORE:{name} ")
    return isinstance(value, list | dict) and spelled.startswith(_COUNTING_AN_ITEM)


def _spelled(step: dis.Instruction) -> str:
    """The same in every version of Python."""
    if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
        return f"STORE:{step.argval}"
    return step.argrepr if step.opname == "BINARY_OP" else _SYNONYMS.get(step.opname, step.opname)
