"""Our own ops, whose metas take `Ref`s as they are."""

import functools
from typing import Any

from fastops._core.registry import OPS, Op, OpKind
from fastops._fusion.calls.scalars import Weak
from fastops._fusion.calls.table import Gives, Handler
from fastops._fusion.errors import Unsupported
from fastops._graph.nodes import is_map, work_of
from fastops._kernels.common.epilogues import HasEpilogue
from fastops._ops.define import PointwiseOp
from fastops._ops.pointwise import power
from fastops._plan import steps
from fastops._plan.refs import DependsOnData, Ref

_OVERHEAD, _VIEW_OVERHEAD = 900, 300


def handler_for(function: Any) -> Handler | None:
    name = f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
    op = OPS.loaded.get(name.removeprefix("fastops."))
    if not op or op.function is not function or op.is_random or op.sees_whole_buffer:
        return None
    call = _caller(op.name)
    if op.kind is OpKind.VIEW:
        return Handler(call, Gives.VIEW, _VIEW_OVERHEAD)
    is_pointwise = isinstance(function, PointwiseOp) and not op.whole_axes
    return Handler(call, Gives.ARRAY, _OVERHEAD, is_pointwise)


@functools.cache
def _caller(name: str) -> Any:
    return functools.partial(_call, OPS[name])


def _call(op: Op, /, *args: Any, **kwargs: Any) -> Ref:
    # A number goes in as a float of its own, to be found again among the steps' arguments.
    numbers: dict[int, tuple[float, Ref]] = {}

    def stand_in(value: Any) -> Any:
        # Any other op may check a number's value, or tell a NumPy integer from a 0-d array.
        is_number = type(value) is Weak or (type(value) is Ref and not value.ndim)
        if is_number and not isinstance(op.function, PointwiseOp):
            raise Unsupported("it needs the value of a number")
        if type(value) is not Weak:
            return value
        if value.kind is not float or not (op.passes_floats or op.function is power.pow):
            raise Unsupported("it needs the value of a number")
        example = float("0.75")
        numbers[id(example)] = example, value.ref
        return example

    args, kwargs = steps.replaced(args, stand_in), {k: stand_in(x) for k, x in kwargs.items()}
    varies = op.function is power.pow and len(args) == 2 and id(args[1]) in numbers
    try:
        with steps.recording(takes_every_call=True) as items:
            result = (power.power_by_value.run if varies else op.function)(*args, **kwargs)
    except (DependsOnData, TypeError) as error:
        raise Unsupported(str(error)) from None
    if type(result) is not Ref:
        raise Unsupported("it gives more than one array")
    unseen = set(numbers)
    for item in items:
        if not (
            isinstance(item, steps.Step) and (work_of(item) or isinstance(item.plan, HasEpilogue))
        ):
            raise Unsupported("its kernel does not fuse")
        if is_map(item):
            unseen.difference_update(map(id, item.arguments))
            given = (numbers[id(x)][1] if id(x) in numbers else x for x in item.arguments)
            item = item._replace(arguments=tuple(given))
        steps.record(item)
    if unseen or (op.function is power.pow and "exponent" in kwargs and numbers):
        raise Unsupported("it needs the value of a number")
    return result
