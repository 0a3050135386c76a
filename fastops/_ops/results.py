"""The named tuples that ops return."""

from typing import NamedTuple

from fastops._ops.define import Tensor


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor
