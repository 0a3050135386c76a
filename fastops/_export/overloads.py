"""From a node's target and arguments to the function that runs it.

A name from the file is only ever a key in one of our tables.
"""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

from fastops._aten import op_for
from fastops._core.registry import OPS, Op, OpKind
from fastops._export.adapters import ADAPTERS
from fastops._export.formulas import NUMBER_OPS
from fastops._export.graph import Overload

# These concern devices, strides and gradients, and never a value.
IGNORED = frozenset(
    "cudnn_enable cudnn_enabled device half_to_float implicit layout memory_format non_blocking "
    "pin_memory scale_grad_by_freq sparse sparse_grad".split()
)
# Our names for ATen's arguments, where a function has no argument of ATen's name.
_SPELLINGS = {
    "axis0": "dim0",
    "axis1": "dim1",
    "element": "elements",
    "input2": "tau",
    "self": "input",
    "split_size": "split_size_or_sections",
    "tensor_indices_or_sections": "indices_or_sections",
    "test_element": "test_elements",
    "train": "training",
}
_RENAMED = {"cross_entropy_loss": "cross_entropy", "nll_loss_nd": "nll_loss"}
_REDUCTIONS = "none", "mean", "sum"  # of a loss
_READ_LAYOUT = re.compile(r"as_strided.*|is_contiguous|storage_offset|stride")
# Our functions of these names take other arguments than ATen's, or give other results.
_UNLIKE = re.compile(r"fractional_max_pool.*|(gru|lstm|rnn_\w+)\.data")


@functools.lru_cache(maxsize=4096)
def resolve(target: str, names: tuple[str, ...]) -> Overload | None:
    """For a call with these arguments, of which none is `IGNORED`. None if it is not supported."""
    if target in NUMBER_OPS:
        return Overload(target, lambda **given: NUMBER_OPS[target](*given.values()))
    name = target.removeprefix("torch.ops.").removeprefix("aten.")
    if found := ADAPTERS.get(name) or ADAPTERS.get(name.partition(".")[0]):
        if name.startswith("higher_order."):
            function = found.function
            return found._replace(name=name, function=lambda **given: function(*given.values()))
        return found if _binds(found.function, (), names) else None
    op = _op_named(name.removesuffix(".default")) if target.startswith("torch.ops.aten.") else None
    if op is None or op.name.endswith("_") or not (call := _caller(op.function, names)):
        return None
    return Overload(
        op.name,
        call,
        may_alias=op.kind is OpKind.VIEW or op.may_return_input,
        is_random=op.is_random,
        reads_layout=bool(_READ_LAYOUT.fullmatch(op.name)),
        needs_data=op.name.startswith("as_strided"),
    )


def _op_named(overload: str) -> Op | None:
    """A default export keeps composite ops, which have the names of torch's functions."""
    if _UNLIKE.fullmatch(overload):
        return None
    name = re.sub(r"^(fft|linalg|special)_", r"\1.", overload.partition(".")[0])
    return OPS.get(_RENAMED.get(name, name)) or op_for(overload)


def _binds(function: Callable[..., Any], args: Collection[Any], names: Collection[str]) -> bool:
    try:
        inspect.signature(function).bind(*args, **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _caller(function: Callable[..., Any], names: tuple[str, ...]) -> Callable[..., Any] | None:
    parameters = inspect.signature(function).parameters
    ours = [x if x in parameters else _SPELLINGS.get(x, x) for x in names]
    if "self" in names and ours[names.index("self")] not in parameters:
        ours[names.index("self")] = next(iter(parameters))
    if len(set(ours)) < len(ours) or not {"out", "inplace", "generator"}.isdisjoint(ours):
        return None
    # A `*size` or `*tensors` comes as one list, and all before it by position.
    starred = next((k for k, x in parameters.items() if x.kind is x.VAR_POSITIONAL), None)
    leading = list(parameters)[: list(parameters).index(starred) + 1] if starred else []
    leading = [x for x in leading if x in ours]
    if not _binds(function, leading, [x for x in ours if x not in leading]):
        return None
    spelled = dict(zip(names, ours, strict=True))

    def call(**given: Any) -> Any:
        keywords = {spelled.get(name, name): x for name, x in given.items()}
        if type(keywords.get("reduction")) is int:
            keywords["reduction"] = _REDUCTIONS[keywords["reduction"]]
        args = [keywords.pop(x) for x in leading]
        if starred == "tensors" and type(args[0]) is list:
            args = args[0]
        return function(*args, **keywords)

    return call
