"""The `fuse` decorator."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from numpy import ndarray

from fastops._dispatch.wrappers import interceptor
from fastops._fusion.explaining import Report, copies_of
from fastops._fusion.pacing import Pace
from fastops._fusion.rewriting.source import Source, source_of
from fastops._fusion.tracebacks import without_regions
from fastops._fusion.twins import Twins, twins
from fastops._fusion.wrappers import BoundWrapper, Wrapper

_Arguments = ParamSpec("_Arguments")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


def fuse(function: Callable[_Arguments, _Result]) -> "Fused[_Arguments, _Result]":
    """Make a function's array code run as a few fused kernels.

    It does what the plain function does, to rounding, on every call. What cannot be compiled runs
    as it is written. `explain(*args)` shows which lines are fused.

    >>> @fo.fuse
    ... def length(x, y):
    ...     return np.sqrt(x * x + y * y)
    >>> length(np.array([3.0, 5.0]), np.array([4.0, 12.0]))
    array([ 5., 13.])
    """
    if not callable(function):
        raise TypeError(f"fuse: expected a function, got {function!r}")
    return Fused(function)


class Fused(Wrapper, Generic[_Arguments, _Result]):
    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.plain = function
        self._source: Source | None = None  # if it came by pickle
        self._twin: tuple[Any, Any] = None, None  # with the code that it was made from
        self._pace, self._skips, self._skipped_size = Pace(), 0, 0

    def __call__(self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        size = 0
        for each in args:
            if type(each) is ndarray:
                size += each.size
        if self._skips > 0 and size <= self._skipped_size:
            self._skips -= 1
            return self.plain(*args, **kwargs)
        if interceptor():  # `infer` is at work
            return self.plain(*args, **kwargs)
        if size > self._skipped_size:
            self._pace.restarted()
        self._skips, self._skipped_size = self._pace.next_skips(), 2 * size
        try:
            return self._current_twin()(*args, **kwargs)
        except Exception as error:
            BaseException.with_traceback(error, without_regions(error.__traceback__))
            raise

    def _current_twin(self) -> Any:
        plain, (twin, code) = self.plain, self._twin
        if type(plain) is not FunctionType:
            return twins.of(None, plain)
        if (
            plain.__code__ is not code
            or plain.__defaults__ is not twin.__defaults__
            or plain.__kwdefaults__ is not twin.__kwdefaults__
        ):
            twin, _ = self._twin = twins.of(None, plain, self._source), plain.__code__
        return twin

    def explain(self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        """Call it on copies of the arrays, and print what each line became.

        Its other side effects do happen.
        """
        report, (given, named) = Report(), copies_of((args, kwargs))
        Twins(report).of(None, self.plain, self._source)(*given, **named)
        print(*report.lines(), sep="\n")

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(
        self: "Fused[Concatenate[Any, _Rest], _Result]", instance: object, owner: Any = None
    ) -> "Fused[_Rest, _Result]": ...
    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_unbound = instance is None or type(self.plain) is staticmethod
        return self if is_unbound else BoundWrapper(self, instance)

    # With these, `inspect` can tell a coroutine or a generator function.
    __code__ = property(lambda self: self.plain.__code__)
    __defaults__ = property(lambda self: self.plain.__defaults__)
    __kwdefaults__ = property(lambda self: self.plain.__kwdefaults__)

    def __repr__(self) -> str:
        return f"fuse({self.plain!r})"

    def __reduce__(self) -> Any:
        """As a function is: by name, but by value from a script if the pickler can do that."""
        name, plain = getattr(self, "__qualname__", ""), self.plain
        home = sys.modules.get(self.__module__)
        found = functools.reduce(lambda x, part: getattr(x, part, None), name.split("."), home)
        if found is self and self.__module__ != "__main__":
            return name
        if type(plain) is not FunctionType:
            return fuse, (plain,)
        state = {"_source": source_of(plain, self._source)}
        return fuse, (self._by_value if found is self else plain,), state

    @functools.cached_property
    def _by_value(self) -> FunctionType:
        """The plain function, under a name by which `pickle` finds it. Its own now means us."""
        plain: Any = self.plain
        function = FunctionType(plain.__code__, plain.__globals__, None, None, plain.__closure__)
        for name in ("__defaults__", "__kwdefaults__", "__annotations__", "__doc__", "__dict__"):
            setattr(function, name, getattr(plain, name))
        function.__qualname__ = f"{plain.__qualname__}._by_value"
        return function
