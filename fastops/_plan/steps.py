"""What an op leaves to be done: steps from its meta, and launches once those are planned.

An op's body, its *meta*, checks the arguments and describes the results as `Ref`s. It names the
work with `step`, and compiles nothing. Each step's function is later called to *plan*: it picks
kernels and scratch memory, and records `Grid.launch`es, `on_host` calls or further steps.
"""

import contextlib
import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

from fastops._plan.refs import Ref

_Results = TypeVar("_Results")
STATUS = object()  # among the arguments of a launch's `on_status`, this stands for the status


class Into(enum.IntEnum):
    """The kinds of `out` that a step can write itself. For others, its result is copied there."""

    NOTHING = 0
    SAME_LAYOUT = 1  # aligned, with the dtype and strides of the result that the meta described
    ANY_STRIDES = 2
    ANY_DTYPE = 3


class Step(NamedTuple):
    plan: Callable[..., None]
    results: Any
    arguments: tuple[Any, ...]
    into: Into
    over: Sequence[Ref]


class Host:
    """A Python function to call at run time, with an ndarray for each `Ref` among its arguments.

    Those may be in tuples and lists. Unless it is said that it never `raises`, the dispatcher keeps
    `out` unwritten until it has run.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any, raises: bool = True) -> None:
        self.function, self.arguments, self.raises = function, arguments, raises


class Launch(NamedTuple):
    grid: Any
    words: list[Any]  # of its arguments
    on_status: Host | None  # is called if any block returns a status


Action: TypeAlias = Launch | Host


class Recording(list[Step | Action]):
    # A call on real arrays, such as a signal handler's, runs at once. `infer` takes those too.
    takes_every_call = False

    def __bool__(self) -> bool:
        return True


_ACTIVE = ContextVar[Recording | None]("recording", default=None)
active_recording = _ACTIVE.get


@contextlib.contextmanager
def recording(takes_every_call: bool = False) -> Iterator[Recording]:
    items = Recording()
    items.takes_every_call = takes_every_call
    outer = active_recording()
    try:
        _ACTIVE.set(items)
        yield items
    finally:
        _ACTIVE.set(outer)


def is_deferred(values: Iterable[Any]) -> bool:
    """Whether a call on these values is to be recorded, and not run."""
    active = active_recording()
    return active is not None and (active.takes_every_call or any(True for _ in refs_in(values)))


def record(item: Step | Action) -> None:
    active = active_recording()
    assert active is not None, "a Ref is used after its op has returned"
    active.append(item)


def step(
    plan: Callable[..., None],
    results: _Results,
    *arguments: Any,
    into: Into = Into.SAME_LAYOUT,
    over: Sequence[Ref] = (),
    even_if_empty: bool = False,
) -> _Results:
    """Leave `plan(results, *arguments)` to be called, and return the results.

    `results` is the `Ref` that the step writes, or a tuple of them and Nones. By the time of the
    call, the dispatcher may have moved them to the caller's `out`, as `into` allows. That never
    overlaps an argument, except that it may be exactly one of those in `over`.
    """
    written = list(refs_in([results]))
    for ref in written:
        ref.buffer.writers += 1
    if even_if_empty or any(ref.size for ref in written):
        record(Step(plan, results, arguments, into, over))
    return results


def on_host(function: Callable[..., Any], *arguments: Any, raises: bool = True) -> None:
    """Record a `Host` call. Work that writes a result belongs in a `host_step`."""
    record(Host(function, *arguments, raises=raises))


def host_step(
    function: Callable[..., Any], results: _Results, *arguments: Any, **options: Any
) -> _Results:
    """A `step` that is all Python: `function(results, *arguments)`, on ndarrays at run time."""
    return step(lambda *given: on_host(function, *given), results, *arguments, **options)


def planned_actions(items: Iterable[Step | Action]) -> Iterator[Action]:
    """Plan each step, and the steps that it leaves in turn."""
    for item in items:
        if isinstance(item, Step):
            with recording() as inner:
                item.plan(item.results, *item.arguments)
            yield from planned_actions(inner)
        else:
            yield item


def refs_in(values: Iterable[Any]) -> Iterator[Ref]:
    for value in values:
        if type(value) is Ref:
            yield value
        elif isinstance(value, tuple | list):
            yield from refs_in(value)


def refs_of(action: Action) -> Iterator[Ref]:
    if isinstance(action, Host):
        return refs_in(action.arguments)
    return refs_in([action.words, action.on_status.arguments if action.on_status else ()])


def replaced(tree: Any, replace: Callable[[Any], Any]) -> Any:
    """Tuples and lists, however nested, with `replace(leaf)` for each leaf."""
    if not isinstance(tree, tuple | list):
        return replace(tree)
    items = [replaced(item, replace) for item in tree]
    return getattr(type(tree), "_make", type(tree))(items)
