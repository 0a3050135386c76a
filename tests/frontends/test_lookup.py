"""ATen's names for the ops."""

import operator

import pytest
import torch
from catalogue import ROWS

import fastops as fo


def test_every_overload_gives_its_op_or_the_twin_if_it_writes_its_input():
    for row in ROWS.values():
        for overload in row.aten.strip("-").replace(",", " ").split():
            packet, _, variant = overload.partition(".")
            op = getattr(getattr(torch.ops.aten, packet), variant or "default")
            alias = op._schema.arguments[0].alias_info
            in_place = alias is not None and alias.is_write and not op._schema.arguments[0].is_out
            expected = operator.attrgetter(row.name + "_" * in_place)(fo)
            assert fo.lookup(f"aten::{overload}") is expected, overload
            assert fo.lookup(str(op)) is expected, overload


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match=r"'aten::add\.Out'.*aten::add\.out"):
        fo.lookup("aten::add.Out")
    with pytest.raises(TypeError, match="lookup"):
        fo.lookup(torch.add)
