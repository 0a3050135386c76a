"""What `precompile` runs: the shared runtime, and the ordinary uses of an op."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from fastops._cli.runtime import GROUPS
from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._jit import internals, native
from fastops._kernels.common import strided_copy
from fastops._kernels.copy.runs import row_copy_kernel
from fastops._ops.define import PointwiseOp
from fastops._ops.samples import Call
from fastops._runtime import parallel, threads
from fastops._samples import calls

# Elements and threads. Some plans choose their kernels by both.
_SCALES = ((64, 1), (10_000, 1), (1 << 18, 1), (1 << 18, 16))
_REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, NotImplementedError)


class NoSuchKernelError(Exception):
    """The op does not take the dtype."""


def runtime() -> list[Callable[[], object]]:
    """Steps that compile what ops share, whether or not this process's settings would need it."""
    functions = (x for group in GROUPS for x in group if x is not parallel.run_on_tbb)
    return [
        _parallel_driver,
        *(functools.partial(native.address_of, function) for function in functions),
        *(functools.partial(strided_copy.copy_kernel, itemsize) for itemsize in (1, 2, 4, 8, 16)),
        *(functools.partial(row_copy_kernel, streams) for streams in (False, True)),
    ]


def _parallel_driver() -> None:
    """Its code is the same on every layer, but links only once one of them is running."""
    if threads.layer() != "tbb" and not numba.config.DISABLE_JIT:
        with contextlib.suppress(ValueError):  # the layer that the user chose is not installed
            internals.start_threading_layer()
            native.address_of(parallel.run_on_tbb)


def uses(name: str, dtype: DType) -> Iterator[None]:
    """Call the op in every ordinary way, pausing after each sample."""
    op, twin = OPS[name].function, OPS.get(f"{name}_")
    args, kwargs = next(calls(name, dtype, 64))
    try:
        op(*args, **kwargs)
    except _REFUSALS as error:
        raise NoSuchKernelError(error) from None
    takes_out = "out" in inspect.signature(op).parameters
    for elements, thread_count in _SCALES:
        threads.set_num_threads(thread_count)
        for position, sample in enumerate(calls(name, dtype, elements)):
            forms = [sample, *_in_other_layouts(sample)]
            if isinstance(op, PointwiseOp) and (position == 0 or name in ("add", "sub", "div")):
                forms += _with_numbers(sample, dtype)
            for args, kwargs in forms:
                # A form may be one that the op refuses, such as a matrix of equal rows to invert.
                with contextlib.suppress(*_REFUSALS), np.errstate(all="ignore"):
                    result = op(*args, **kwargs)
                    if takes_out and args is sample[0]:
                        op(*args, **kwargs, out=_mapped(np.empty_like, result))
                        op(*args, **kwargs, out=_mapped(_strided, result))
                    if twin and isinstance(args[0], ndarray):
                        twin.function(args[0].copy("K"), *args[1:], **kwargs)
            yield


def _mapped(change: Callable[[ndarray], ndarray], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_mapped(change, x) for x in value)
    return change(value) if isinstance(value, ndarray) and value.ndim else value


def _strided(array: ndarray) -> ndarray:
    return np.repeat(array, 2, -1)[..., ::2]


def _transposed(array: ndarray) -> ndarray:
    return array.mT.copy().mT if array.ndim > 1 else array


def _channels_last(array: ndarray) -> ndarray:
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1) if array.ndim > 3 else array


def _broadcast(array: ndarray) -> ndarray:
    return np.broadcast_to(array[:1], array.shape)


def _in_other_layouts(sample: Call) -> Iterator[Call]:
    args, kwargs = sample
    for layout in (_strided, _transposed, _broadcast):
        yield _mapped(layout, args), kwargs
    arrays = [at for at, x in enumerate(args) if isinstance(x, ndarray) and x.ndim > 1]
    for at in arrays:
        for layout in [_transposed] * (len(arrays) > 1) + [_channels_last] * (args[at].ndim > 3):
            yield (*args[:at], layout(args[at]), *args[at + 1 :]), kwargs


def _with_numbers(sample: Call, dtype: DType) -> Iterator[Call]:
    """A number for each operand, and for all after the first, as in `clamp(x, 0, 6)`."""
    args, kwargs = sample
    arrays = [at for at, x in enumerate(args) if isinstance(x, ndarray)]
    if len(arrays) > 1:
        for places in {*((at,) for at in arrays), tuple(arrays[1:])}:
            # Not 1 or 2, which some ops have shortcuts for.
            for number in (1.75, 17, dtype.type(17)):
                yield tuple(number if at in places else x for at, x in enumerate(args)), kwargs
