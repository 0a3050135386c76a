"""Telling the user's functions, which may be rewritten, from those of libraries."""

import functools
import os
import site
import sysconfig
from types import FunctionType, ModuleType
from typing import Any

from fastops._fusion.wrappers import BoundWrapper, Wrapper

_LIBRARIES = frozenset({"numpy", "fastops", "math", "scipy"})


def is_from_library(value: Any) -> bool:
    """Whether it is a module, function or type of NumPy's, SciPy's, `math`'s or our own."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(vars(value).get("__name__")).partition(".")[0] in _LIBRARIES
    is_own_module = kind in (FunctionType, type(len), type) or kind.__name__ == "PointwiseOp"
    module = (value if is_own_module else kind).__module__
    is_library = str(module).partition(".")[0] in _LIBRARIES and not issubclass(
        kind, Wrapper | BoundWrapper
    )
    return is_library and callable(value)


def is_users(function: FunctionType, callers: dict[str, Any]) -> bool:
    """Whether it is no installed library's, or else is from the same package as its caller."""
    own, theirs = (
        str(x.get("__name__")).partition(".")[0] for x in (function.__globals__, callers)
    )
    if own in _LIBRARIES or function.__code__.co_filename.startswith(("<frozen", "<fastops")):
        return False
    return own == theirs or not function.__code__.co_filename.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return tuple(os.path.join(x, "") for x in folders)
