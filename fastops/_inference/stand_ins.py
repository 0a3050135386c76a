"""What a function sees in place of its arrays, and the way from its calls to their descriptions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastops._core import dtypes as dt
from fastops._core import trees
from fastops._core.dtypes import DType
from fastops._inference import errors, numpy_calls, op_calls
from fastops._inference.placeholders import placeholder
from fastops._plan import operands

_NUMBERS = bool, int, float, complex
# Their answers come from shapes and dtypes alone, so the function may branch on them.
_KNOWN_ANSWERS = frozenset(
    "broadcast_shapes is_complex is_floating_point is_same_size is_signed numel size".split()
)
_QUESTIONS = {np.iscomplexobj, np.isrealobj, np.ndim, np.result_type, np.shape, np.size}
_KEEPING_SCALARS = numpy_calls.VIEWS | {np.astype}


class StandIn(NDArrayOperatorsMixin):
    """An array or a scalar without data. Operators and methods follow NumPy's rules."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, shape: tuple[int, ...], dtype: DType, kind: type = np.ndarray) -> None:
        self._array, self._kind = placeholder(shape, dtype), kind

    # So that the function's `isinstance` tests go the way that they would.
    __class__ = property(lambda self: self._kind)
    dtype = property(lambda self: self._array.dtype)
    shape = property(lambda self: self._array.shape)
    ndim = property(lambda self: self._array.ndim)
    size = property(lambda self: self._array.size)
    itemsize = property(lambda self: self._array.itemsize)
    nbytes = property(lambda self: self._array.nbytes)
    T, mT = property(np.transpose), property(np.matrix_transpose)
    real, imag = property(np.real), property(np.imag)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[StandIn]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = f"np.{ufunc.__name__}"
        return _follow(name, numpy_calls.ufunc_call, ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _QUESTIONS:
            args, kwargs = trees.mapped(_plain, (args, kwargs))
            return function(*args, **kwargs)
        name = f"np.{function.__name__}"
        result = _follow(name, numpy_calls.function_call, function, args, kwargs)
        is_scalar = function in _KEEPING_SCALARS and isinstance(self, np.generic)
        return result[()] if is_scalar and type(result) is StandIn else result

    def __getitem__(self, key: Any) -> Any:
        return _follow("index", numpy_calls.indexed, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _follow("assign", numpy_calls.check_assignment, self, key, value)

    def __pow__(self, exponent: Any) -> Any:
        is_square = type(exponent) is int and exponent == 2  # which differs for bools
        return np.square(self) if is_square else super().__pow__(exponent)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True
    ) -> Any:
        sample = np.empty(0, self.dtype).astype(dtype, casting=casting)
        dt.canonical("astype", sample.dtype)
        return np.astype(self, sample.dtype)  # type: ignore[call-overload]

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    def copy(self, order: Any = "C") -> StandIn:
        return StandIn(self.shape, self.dtype, self._kind)

    def conj(self) -> StandIn:
        return self

    conjugate = conj
    __copy__ = __deepcopy__ = copy

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise errors.refusal(f"setting an array's .{name} cannot be traced")
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise errors.refusal(f"an array's .{name} cannot be traced")


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _in_place(name: str) -> Callable[..., Any]:
    """A scalar has no such operators, so Python makes a new one."""
    write = getattr(NDArrayOperatorsMixin, name)
    return lambda self, x: write(self, x) if isinstance(self, np.ndarray) else NotImplemented


for _name in (
    "all any argmax argmin argsort cumprod cumsum diagonal dot max mean min "
    "nonzero prod ravel repeat round squeeze std sum swapaxes take trace var"
).split():
    setattr(StandIn, _name, _method(getattr(np, _name)))
for _name in (
    "__array__ __bool__ __complex__ __contains__ __float__ __index__ __int__ __reduce_ex__ "
    "__round__ item tobytes tolist"
).split():
    setattr(StandIn, _name, errors.needs_values)
for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():
    setattr(StandIn, f"__i{_name}__", _in_place(f"__i{_name}__"))


def follow_op(name: str, arguments: dict[str, Any]) -> Any:
    """The interceptor of our ops."""
    if name in _KNOWN_ANSWERS:
        return op_calls.describe(name, trees.mapped(_plain, arguments))
    is_of_dtypes = all(isinstance(x, np.dtype | type | str) for x in trees.leaves(arguments))
    if is_of_dtypes and op_calls.answers_yes_or_no(name):  # so the answer is known
        return op_calls.describe(name, arguments)
    return _follow(name, op_calls.describe, name, arguments)


def _follow(name: str, describe: Callable[..., Any], *arguments: Any) -> Any:
    """Call `describe` with placeholders for stand-ins, and give stand-ins for its results."""
    plain = trees.mapped(_plain, arguments)
    pairs = list(zip(trees.leaves(plain), trees.leaves(arguments), strict=True))
    given = {id(array): x for array, x in pairs if isinstance(array, np.ndarray)}  # such as `out`
    results = describe(*plain)
    return trees.mapped(lambda x: given[id(x)] if id(x) in given else _stand_in(name, x), results)


def _plain(leaf: Any) -> Any:
    if type(leaf) is StandIn:
        return errors.needs_values() if leaf._kind in _NUMBERS else leaf._array
    if isinstance(leaf, np.matrix):
        raise TypeError("infer: np.matrix is not supported; its operators mean other things")
    # Labelled and lazy arrays are not converted, since ops treat them in ways of their own.
    is_other = isinstance(leaf, np.generic | type) or operands.container_library(leaf)
    return operands.as_array("infer", leaf) if hasattr(leaf, "__array__") and not is_other else leaf


def _stand_in(name: str, result: Any) -> Any:
    if not isinstance(result, (np.ndarray, np.generic, *_NUMBERS)):
        return result
    array = np.asarray(result)
    dt.canonical(name, array.dtype)
    return StandIn(array.shape, array.dtype, type(result))
