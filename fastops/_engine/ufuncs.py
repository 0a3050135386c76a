"""A pointwise kernel as a real NumPy ufunc, built by `@vectorize`."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from fastops import _dtypes as dt
from fastops._dtypes import DType, Kind, Tier
from fastops._engine import cpython as py
from fastops._engine.operands import kind_of
from fastops._engine.pointwise import Pointwise
from fastops._engine.scalars import emit_formula, numba_type
from fastops._jit import internals, native
from fastops._jit.pointers import call, words_at

# NumPy takes the first loop that the inputs cast to safely. Numba has no half types.
_LOOP_ORDER = (
    dt.BOOL,
    *itertools.chain(*zip(dt.SIGNED, dt.UNSIGNED, strict=True)),
    dt.FLOAT32,
    dt.FLOAT64,
    dt.COMPLEX64,
    dt.COMPLEX128,
)
_CLEAR_FLAGS = 27  # PyUFunc_clearfperr's slot


def build_ufunc(kernel: Pointwise, name: str, doc: str | None) -> np.ufunc:
    """The inputs are the operands and the parameters that have no default."""
    arguments = [x for x in kernel.signature.parameters.values() if x.name != "result_dtype"]
    names = [x.name for x in arguments if x.default is inspect.Parameter.empty]
    defaults = [x.default for x in arguments[len(names) :]]
    operands = len(arguments) - len(kernel.parameters)

    def kinds(dtypes: list[DType]) -> tuple[Kind, ...]:
        given = (
            Kind(x, Tier.ARRAY if i < operands else Tier.ZERO_DIM) for i, x in enumerate(dtypes)
        )
        return (*given, *(kind_of(name, value) for value in defaults))

    @intrinsic
    def formula(typing_context: Any, values: Any) -> Any:
        all_kinds = kinds([as_dtype(kind) for kind in values.types[: len(names)]])

        def codegen(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, packed[0])
            return emit_formula(kernel, all_kinds, builder, unpacked, values.types)

        return numba_type(kernel.typing(all_kinds).result)(values), codegen

    def signatures() -> Iterator[Any]:
        for dtype in _LOOP_ORDER:
            for first in (dtype, dt.BOOL):  # `where` starts with its condition
                dtypes = [first, *[dtype] * (len(names) - 1)]
                with contextlib.suppress(TypeError):
                    typing = kernel.typing(kinds(dtypes))
                    if first == dtype or (len(names) > 1 and typing.inputs[0] == dt.BOOL):
                        yield numba_type(typing.result)(*map(numba_type, dtypes))
                        break

    scope: dict[str, Any] = {"formula": formula, **{x.name: x.default for x in arguments}}
    listed = ", ".join(x.name for x in arguments)
    exec(f"def {name}({', '.join(names)}): return formula(({listed},))", scope)
    scope[name].__doc__ = doc
    with internals.compiler_lock:
        ufunc = internals.immortal(numba.vectorize(list(signatures()))(scope[name])).ufunc
        for loop in ufunc.types:
            _silence(ufunc, loop)
    return ufunc


def _run_and_clear_flags(state: int, arguments: int, _: int) -> int:
    words = words_at(arguments)
    call(words_at(state)[0], words[0], words[1], words[2], words[3])
    return call(words_at(state)[1])


def _silence(ufunc: np.ufunc, loop: str) -> None:
    """A formula computes both sides of a choice, so the flags that it leaves mean nothing."""
    state = internals.immortal(np.array([0, py.numpy_api(_CLEAR_FLAGS, ufuncs=True)], np.intp))
    wrapper = internals.bind(native.address_of(_run_and_clear_flags), state.ctypes.data, arity=4)
    state[0] = py.replace_loop(ufunc, loop, wrapper)
