"""ATen's names for the ops."""

import pytest
import torch

import fastops as fo
from fastops._core.registry import OPS


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.aten])
def test_each_overload_exists_and_writes_its_input_if_the_op_does(name):
    for overload in OPS[name].aten:
        packet, _, variant = overload.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), variant or "default")
        first = op._schema.arguments[0]
        in_place = bool(first.alias_info and first.alias_info.is_write and not first.is_out)
        assert in_place == name.endswith("_"), overload
        assert fo.lookup(f"aten::{overload}") is fo.lookup(str(op)) is OPS[name].function, overload


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match=r"'aten::add\.Out'.*aten::add\.out"):
        fo.lookup("aten::add.Out")
    with pytest.raises(TypeError, match="lookup"):
        fo.lookup(torch.add)


def core_overloads():
    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, overload = name.partition("::")
        packet, _, variant = overload.partition(".")
        op = getattr(getattr(torch.ops.aten, packet, None), variant or "default", None)
        if namespace == "aten" and op is not None and torch.Tag.core in op.tags:
            yield op


def test_core_aten_is_whole():
    names = [str(op) for op in core_overloads()]
    wanted = [x for x in names if "_backward" not in x and x != "aten.resize_.default"]
    assert len(wanted) > 180
    assert all(callable(fo.lookup(name)) for name in wanted)
