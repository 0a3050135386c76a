"""What a node leaves out takes ATen's default, and every op gives its own values in a plan."""

import inspect

import numpy as np
import pytest
import torch

from fastops import _samples
from fastops._core import trees
from fastops._core.registry import OPS, OpKind
from fastops._export import overloads
from fastops._export.graph import Graph, Node, Overload, Value
from fastops._export.runner import Runner

# Where our default is spelled another way, and means the same.
SAME_DEFAULTS = {
    ("reduction", 1, "mean"),
    ("padding", "valid", 0),
    ("nan", None, 0.0),
    ("p", 2, "fro"),
    ("unbiased", True, None),
    ("dx", 1, None),
    ("dtype", 4, None),
}


def schemas():
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, overload = qualified.partition("::")
        name, _, suffix = overload.partition(".")
        if namespace == "aten":
            yield overload, getattr(getattr(torch.ops.aten, name), suffix or "default")._schema


def resolved(overload, schema):
    target = f"torch.ops.aten.{overload}" + ".default" * ("." not in overload)
    names = tuple(x.name for x in schema.arguments if x.name not in overloads.IGNORED)
    return overloads.resolve(target, names)


def test_defaults_are_atens():
    differing = []
    for overload, schema in schemas():
        found = resolved(overload, schema)
        if not found or not found.function.__qualname__.startswith("_caller"):
            continue
        ours = inspect.signature(OPS[found.name].function).parameters
        for x in schema.arguments:
            if x.has_default_value() and x.name in ours and x.name not in overloads.IGNORED:
                default, own = x.default_value, ours[x.name].default
                if isinstance(default, list):
                    is_same = tuple(default) == own or set(default) <= {own}
                else:
                    is_same = default == own or (x.name, default, own) in SAME_DEFAULTS
                differing += [] if is_same else [(overload, x.name)]
    assert not differing


def test_core_aten_is_supported():
    missing = {
        overload
        for overload, schema in schemas()
        if torch.Tag.core in torch._C._get_operation_overload(schema.name, schema.overload_name)[2]
        and not ("backward" in overload or overload.endswith(".out"))
        and not resolved(overload, schema)
    }
    assert missing == {"resize_"}


def plannable():
    """Pointwise ops and reductions reach the same steps through `fuse`, whose tests cover them."""
    kinds = OpKind.OTHER, OpKind.VIEW, OpKind.DATA_DEPENDENT, OpKind.RANKING, OpKind.SCAN
    ops = (x for x in OPS.values() if x.is_pure and not x.alias_of and x.samples)
    return [x.name for x in ops if x.kind in kinds and not x.name.startswith(("empty", "as_str"))]


@pytest.mark.parametrize("name", plannable())
def test_an_op_in_a_graph_gives_what_it_gives_alone(name):
    for dtype in "float32", "int64", "complex64":
        try:
            args, kwargs = next(_samples.calls(name, dtype, 256))
            want = trees.leaves(OPS[name].function(*args, **kwargs))
            break
        except TypeError:
            continue
    arrays = {}

    def as_value(x):
        if isinstance(x, np.ndarray):
            arrays[value := Value()] = x
            return value
        return x

    overload = Overload("the op", lambda args, kwargs: OPS[name].function(*args, **kwargs))
    arguments = trees.mapped(as_value, {"args": args, "kwargs": kwargs})
    node = Node(overload, arguments, [Value() for _ in want])
    got = Runner(Graph(list(arrays), [node], node.results), {}, lambda: None)(*arrays.values())
    for ours, alone in zip(got, want, strict=True):
        if isinstance(alone, np.ndarray):
            np.testing.assert_allclose(ours, alone, rtol=1e-5, atol=1e-5, strict=True)
        else:
            assert ours == alone
