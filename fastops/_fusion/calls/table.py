"""The table of NumPy's calls that a stretch can hold.

A *handler* takes the call's arguments, with a `Ref` for each array. It returns the result's `Ref`
and leaves its steps, as a meta does. It raises `Unsupported` for what it cannot do as NumPy would.
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Gives(enum.Enum):
    ELEMENTS = "a new array, each element from the matching ones of the operands; or a scalar"
    ARRAY_OR_SCALAR = "a new array, but a scalar in place of a 0-d one"
    ARRAY = "a new array, or the one that it has written"
    VIEW = "a view of its first argument"


class Handler(NamedTuple):
    function: Callable[..., Any]
    gives: Gives
    overhead: int  # nanoseconds that the plain call takes on a tiny array
    is_pointwise: bool = False  # whether it asks nothing of shapes but that they broadcast


HANDLERS: dict[Any, Handler] = {}  # a method is there by its name


def handles(*keys: Any, **facts: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        HANDLERS.update(dict.fromkeys(keys, Handler(function, **facts)))
        return function

    return register
