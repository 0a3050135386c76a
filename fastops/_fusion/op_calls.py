"""Recording a call of one of our ops."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

import numpy as np

from fastops._core.registry import OPS, OpKind
from fastops._dispatch import wrappers
from fastops._fusion import trees
from fastops._fusion.errors import TraceError
from fastops._fusion.recorder import Recorder
from fastops._ops.define import PointwiseOp
from fastops._ops.pointwise import power
from fastops._plan.refs import DependsOnData

_DTYPE_LIKE = np.dtype, type, str


def trace_op(tracer: Recorder, name: str, arguments: dict[str, Any]) -> Any:
    op = OPS[name]
    function, answers = op.function, _answers_yes_or_no(op.function)
    leaves, _ = trees.flatten(arguments)
    is_known = tracer.has_data or (answers and all(isinstance(x, _DTYPE_LIKE) for x in leaves))
    if is_known and not (op.is_random or any(map(tracer.is_array, leaves))):
        with wrappers.intercepted(None):
            return _call(function, tracer.with_floats_read(arguments))

    if isinstance(dim := arguments.get("dim"), np.integer):
        with contextlib.suppress(TraceError):  # as a 0-d array, `max` would take it for an operand
            arguments["dim"] = int(dim)
    takes_out, out = "out" in arguments, arguments.pop("out", None)
    if arguments.pop("inplace", False):
        out = wrappers.target(name, next(iter(arguments.values())), True, out)
    args, kwargs = _by_position(function, arguments)
    if out is not None:
        tracer.check_with_out(name, function, args, kwargs, out)

    takes_floats = op.passes_floats
    if function is power.pow and tracer.varies(arguments["exponent"]):
        function, takes_floats = power.power_by_value.run, True
    result = tracer.record(
        name,
        function,
        args,
        kwargs,
        takes_floats,
        meta=_answer_of(function) if answers else function,
        is_view=op.kind is OpKind.VIEW,
        is_pure=op.is_pure,
        takes_out=takes_out,
        needs_data=tracer.has_data and op.sees_whole_buffer,
        # A pointwise op without a kernel of its own may check values that a fused one would not.
        may_fuse=isinstance(op.function, PointwiseOp) or op.kind in (OpKind.REDUCTION, OpKind.ROW),
    )
    if out is None:
        return result
    (targets, _), (values, outline) = trees.flatten(out), trees.flatten(result)
    return trees.rebuild(outline, map(tracer.write, targets, values))


def _answers_yes_or_no(function: Any) -> bool:
    return inspect.unwrap(_wrapper(function)).__annotations__.get("return") is bool


@functools.cache
def _answer_of(function: Any) -> Any:
    """The meta of such an op: the data decides the answer, but not its type."""

    def meta(*args: Any, **kwargs: Any) -> bool:
        with contextlib.suppress(DependsOnData):
            function(*args, **kwargs)
        return False

    return meta


def _by_position(function: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    bound = inspect.BoundArguments(_wrapper(function).__signature__, arguments)
    return bound.args, bound.kwargs


def _wrapper(function: Any) -> Any:
    return getattr(function, "__func__", function)


def _call(function: Any, arguments: dict[str, Any]) -> Any:
    args, kwargs = _by_position(function, arguments)
    return function(*args, **kwargs)
