"""Recording a call of one of our ops."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from fastops._core.registry import OPS
from fastops._dispatch import wrappers
from fastops._fusion import trees
from fastops._ops.define import PointwiseOp
from fastops._ops.pointwise import power

if TYPE_CHECKING:
    from fastops._fusion.tracer import Tracer

# Besides the pointwise ops: those whose result is all the work of one kernel.
_FOLDING = frozenset(
    "all amax amin any argmax argmin count_nonzero layer_norm linalg.vector_norm log_softmax "
    "logsumexp max mean min nanmean nansum prod rms_norm softmax std sum var".split()
)
# Besides the ops that are a bare formula: those that hand a float on without a look at it.
_BLIND_TO_FLOATS = frozenset("add clamp div masked_fill rsub scale sub where".split())


def trace_op(tracer: Tracer, name: str, arguments: dict[str, Any]) -> Any:
    function = OPS[name].function
    has_arrays = any(map(tracer.is_array, trees.flatten(arguments)[0]))
    if (tracer.has_data and not has_arrays) or name == "can_cast":
        with wrappers.intercepted(None):
            return _call(function, tracer.with_floats_read(arguments))

    takes_out, out = "out" in arguments, arguments.pop("out", None)
    if arguments.pop("inplace", False):
        out = wrappers.target(name, next(iter(arguments.values())), True, out)
    args, kwargs = _by_position(function, arguments)
    if out is not None:
        tracer.check_with_out(name, function, args, kwargs, out)

    is_pointwise = isinstance(function, PointwiseOp)
    is_formula = is_pointwise and not hasattr(_front(function), "__wrapped__")
    if name == "pow" and tracer.varies(arguments["exponent"]):
        function, is_formula = power.power_by_value.run, True
    result = tracer.record(
        name,
        function,
        args,
        kwargs,
        takes_floats=is_formula or name in _BLIND_TO_FLOATS,
        takes_out=takes_out,
        needs_data=tracer.has_data and name.startswith("as_strided"),  # it sees a whole buffer
        may_fuse=is_pointwise or name in _FOLDING,
    )
    if out is None:
        return result
    (targets, _), (values, outline) = trees.flatten(out), trees.flatten(result)
    return trees.rebuild(outline, map(tracer.write, targets, values))


def _by_position(function: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    bound = inspect.BoundArguments(_front(function).__signature__, arguments)
    return bound.args, bound.kwargs


def _front(function: Any) -> Any:
    return getattr(function, "__func__", function)


def _call(function: Any, arguments: dict[str, Any]) -> Any:
    args, kwargs = _by_position(function, arguments)
    return function(*args, **kwargs)
