"""A pointwise kernel as a real NumPy ufunc, built by `@vectorize`."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from fastops._core import dtypes as dt
from fastops._jit import linking, native
from fastops._jit.pointers import call, words_at
from fastops._kernels.map.pointwise import Pointwise
from fastops._kernels.map.scalars import arguments_of, numba_type, scalar_function, typing_of
from fastops._plan.operands import stored_dtype
from fastops._runtime import capi

# NumPy takes the first loop that the inputs cast to safely. Numba has no half types.
_LOOP_ORDER = (
    dt.BOOL,
    *itertools.chain(*zip(dt.SIGNED, dt.UNSIGNED, strict=True)),
    dt.FLOAT32,
    dt.FLOAT64,
    dt.COMPLEX64,
    dt.COMPLEX128,
)


def _signatures(kernel: Pointwise) -> Iterator[Any]:
    defaults = [x.default for x in arguments_of(kernel) if x.default is not x.empty]
    count = len(arguments_of(kernel)) - len(defaults)
    for dtype in _LOOP_ORDER:
        for first in (dtype, dt.BOOL):  # `where` starts with its condition
            dtypes = [first, *[dtype] * (count - 1)]
            with contextlib.suppress(TypeError):
                typing = typing_of(kernel, [*dtypes, *map(stored_dtype, defaults)])
                if first == dtype or (count > 1 and typing.inputs[0] == dt.BOOL):
                    yield numba_type(typing.result)(*map(numba_type, dtypes))
                    break


def build_ufunc(kernel: Pointwise, name: str, doc: str | None) -> np.ufunc:
    """The inputs are the operands and the parameters that have no default."""
    function = scalar_function(kernel, name)
    function.__doc__ = doc
    ufunc = linking.immortal(numba.vectorize(list(_signatures(kernel)))(function)).ufunc
    for loop in ufunc.types:
        _silence(ufunc, loop)
    return ufunc


def run_and_clear_flags(state: int, arguments: int, _: int) -> int:
    words = words_at(arguments)
    call(words_at(state)[0], words[0], words[1], words[2], words[3])
    return call(words_at(state)[1])


def _silence(ufunc: np.ufunc, loop: str) -> None:
    """A formula computes both sides of a choice, so the flags that it leaves mean nothing."""
    state = linking.immortal(np.array([0, capi.numpy_api(capi.UfuncApi.CLEAR_FLAGS)], np.intp))
    wrapper = linking.bind(native.address_of(run_and_clear_flags), state.ctypes.data, arity=4)
    capi.replace_loop(ufunc, loop, wrapper, previous=state.ctypes.data)
