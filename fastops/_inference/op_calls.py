"""What a call of one of our ops gives, by its meta."""

import contextlib
import inspect
from typing import Any

import numpy as np

from fastops._core import trees
from fastops._core.registry import OPS
from fastops._dispatch import wrappers
from fastops._inference import errors
from fastops._inference.placeholders import is_placeholder, placeholder
from fastops._plan import refs, steps
from fastops._plan.refs import DependsOnData, Ref


def describe(name: str, arguments: dict[str, Any]) -> Any:
    """For a call as the op's wrapper hands it over."""
    out = arguments.pop("out", None)
    if arguments.pop("inplace", False):
        out = wrappers.target(name, next(iter(arguments.values())), True, out)
    bound = inspect.BoundArguments(_wrapper(name).__signature__, arguments)
    if out is not None:
        with contextlib.suppress(DependsOnData):  # only for the op's checks of `out`
            by_meta(name, *bound.args, **bound.kwargs, out=out)
    try:
        result = by_meta(name, *bound.args, **bound.kwargs)
    except DependsOnData:
        if answers_yes_or_no(name):  # the data decides the answer, but not its type
            return False
        raise errors.shaped_by_data(name) from None
    if out is None:
        return result
    targets = iter(trees.leaves(out))
    return trees.mapped(lambda _: next(targets), result)


def by_meta(name: str, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = trees.mapped(_as_ref, (args, kwargs))
    with wrappers.intercepted(None), steps.recording(takes_every_call=True):
        result = OPS[name].function(*args, **kwargs)
    return trees.mapped(lambda x: placeholder(x.shape, x.dtype) if type(x) is Ref else x, result)


def answers_yes_or_no(name: str) -> bool:
    return inspect.unwrap(_wrapper(name)).__annotations__.get("return") is bool


def _wrapper(name: str) -> Any:
    function = OPS[name].function
    return getattr(function, "__func__", function)


def _as_ref(leaf: Any) -> Any:
    """A real 0-d array stays as it is, since it may be a size."""
    if not (isinstance(leaf, np.ndarray) and (leaf.ndim or is_placeholder(leaf))):
        return leaf
    ref = refs.new(leaf.shape, leaf.dtype)
    ref.buffer.is_argument = True
    return ref
