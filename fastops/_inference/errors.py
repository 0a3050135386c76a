"""The errors for what cannot be followed without data."""

import linecache
import sys
from typing import Any, NoReturn

from fastops._plan.refs import DependsOnData


def refusal(reason: str) -> TypeError:
    """It quotes the innermost line outside fastops and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and (
        frame.f_globals.get("__name__", "").partition(".")[0] in ("fastops", "numpy")
        or frame.f_code.co_filename.startswith("<fastops")
    ):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    return TypeError(f'infer: {reason}\n  File "{file}", line {line}\n    {source}'.rstrip())


def needs_values(*_: Any, **__: Any) -> NoReturn:
    raise refusal(
        "this needs an array's values, which a trace does not have. "
        "Choose by value with where(), and look up in an outside array with np.take()"
    )


def unknown(name: str) -> DependsOnData:
    return DependsOnData(f"{name}: the result's shape is not known without running it")


def shaped_by_data(name: str) -> DependsOnData:
    return DependsOnData(f"{name}: the result's shape depends on the data")
