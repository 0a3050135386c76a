"""Small pieces of traced code that the resampling kernels share."""

from typing import Any

from fastops._core.dtypes import DType
from fastops._core.intmath import power_of_two_up_to
from fastops._kernels.common.strided_copy import transposed
from fastops._simd.lang import target
from fastops._simd.lang.flow import steps
from fastops._simd.lang.lanes import Lanes, constant, intrinsic
from fastops._simd.lang.memory import Pointer


def widest(dtype: DType, most: int = 64) -> int:
    """The largest power of two of elements, up to `most`, that a register holds."""
    return min(target.register_bytes() // dtype.itemsize, power_of_two_up_to(most))


def add_product(total: Lanes | None, a: Lanes, b: Lanes) -> Lanes:
    if total is None:
        return a * b
    return intrinsic("fmuladd", a, b, total) if a.is_float else total + a * b


class Square:
    """As many vectors as each has lanes, on the stack, to be transposed."""

    def __init__(self, dtype: DType, side: int) -> None:
        self._memory, self._side = Pointer.on_stack(dtype, side * side), side
        for line in steps(0, side):  # stray subnormals in unused lines would be slow
            self[line] = constant(0, dtype, side)

    def __getitem__(self, line: Lanes | int) -> Any:
        return (self._memory + line * self._side).load(self._side)

    def __setitem__(self, line: Lanes | int, values: Lanes) -> None:
        """Any lanes that fill the line, as they are."""
        (self._memory + line * self._side).store_raw(values)

    def columns(self) -> list[Lanes]:
        return transposed([self[line] for line in range(self._side)])

    def transpose(self) -> None:
        for line, values in enumerate(self.columns()):
            self[line] = values
