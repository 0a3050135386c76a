"""What the layers below `fused.py` need to know of a fused function."""

import functools
from collections.abc import Callable
from typing import Any


class Wrapper:
    plain: Callable[..., Any]


class BoundWrapper(functools.partial[Any]):
    """A fused method with its instance. Python's own would call `explain` without that."""

    __func__ = property(lambda self: self.func)
    __self__ = property(lambda self: self.args[0])
    __name__ = property(lambda self: self.func.__name__)
    __doc__ = property(lambda self: self.func.__doc__)

    def explain(self, /, *args: Any, **kwargs: Any) -> None:
        self.__func__.explain(self.__self__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        is_alike = type(other) is type(self) and other.func is self.func
        return is_alike and other.__self__ is self.__self__  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))
