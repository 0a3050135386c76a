"""A pointwise formula on single values, as a function for Numba to compile."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numba
from numba.core import cgutils, errors
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from fastops._core.dtypes import COMPLEX, DType, Kind, Tier, compute_dtype, real_dtype
from fastops._core.promotion import Typing
from fastops._kernels.map.loops import Input, apply
from fastops._kernels.map.pointwise import Pointwise
from fastops._simd.lang import trace
from fastops._simd.lang.complex import Complex, Number
from fastops._simd.lang.convert import convert
from fastops._simd.lang.lanes import Lanes


def arguments_of(kernel: Pointwise) -> list[inspect.Parameter]:
    return [x for x in kernel.signature.parameters.values() if x.name != "result_dtype"]


def typing_of(kernel: Pointwise, dtypes: Sequence[DType]) -> Typing:
    """Numba's values all have a dtype, so every operand has the same say in promotion."""
    operands = len(dtypes) - len(kernel.parameters)
    tiers = (Tier.ARRAY if index < operands else Tier.ZERO_DIM for index in range(len(dtypes)))
    return kernel.typing(tuple(map(Kind, dtypes, tiers)))


def numba_type(dtype: DType) -> Any:
    return numba.from_dtype(compute_dtype(dtype))


def scalar_function(
    kernel: Pointwise, name: str, operand_names: Sequence[str] = (), with_defaults: bool = False
) -> Callable[..., Any]:
    """Settings that have a default are fixed at it, unless `with_defaults` makes them arguments."""

    @intrinsic
    def formula(typing_context: Any, values: Any) -> Any:
        if not all(isinstance(kind, numba.types.Number | numba.types.Boolean) for kind in values):
            raise errors.TypingError(f"fastops.{name} takes only numbers in compiled code")
        stored = [as_dtype(kind) for kind in values]
        try:
            typing = typing_of(kernel, stored)
        except TypeError as error:
            raise errors.TypingError(str(error)) from None

        def codegen(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            return _emit(kernel, typing, stored, builder, cgutils.unpack_tuple(builder, packed[0]))

        return numba_type(typing.result)(values), codegen

    arguments = arguments_of(kernel)
    operands = len(arguments) - len(kernel.parameters)
    names = [*(operand_names or [x.name for x in arguments])[:operands], *kernel.parameters]
    defaults = {x.name: x.default for x in arguments if x.default is not x.empty}
    listed = [
        f"{x}={x}" if x in defaults else x for x in names if with_defaults or x not in defaults
    ]
    scope: dict[str, Any] = {"_formula": formula, **defaults}
    exec(f"def _op({', '.join(listed)}): return _formula(({', '.join(names)},))", scope)
    function = scope["_op"]  # not defined under its own name, which a setting may have too
    function.__name__ = function.__qualname__ = name
    return function


def _emit(kernel: Pointwise, typing: Typing, stored: list[DType], builder: Any, values: Any) -> Any:
    inputs = [Input(*dtypes, uniform=False) for dtypes in zip(stored, typing.inputs, strict=True)]
    with trace.recording(builder):
        numbers = [_from_numba(builder, *pair) for pair in zip(values, stored, strict=True)]
        answer = convert(apply(kernel.formula_for(typing.result), inputs, numbers), typing.result)
    if isinstance(answer, Complex):
        return cgutils.make_anonymous_struct(builder, [part.ir for part in answer])
    return answer.ir


def _from_numba(builder: Any, value: Any, dtype: DType) -> Number:
    if dtype in COMPLEX:
        return Complex(*(Lanes(builder.extract_value(value, i), real_dtype(dtype)) for i in (0, 1)))
    return Lanes(value, dtype)
