"""What a function sees in place of its array and float arguments while it is traced."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fastops._core.dtypes import DType
from fastops._core.registry import OPS
from fastops._fusion import numpy_calls
from fastops._fusion.recorder import Recorder


class Traced(NDArrayOperatorsMixin):
    """An array without data. Operators and methods follow NumPy's rules, as the array's would."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, tracer: Recorder, number: int, returned_as: type = np.ndarray) -> None:
        self._tracer, self._number = tracer, number
        self._returned_as = returned_as  # or np.generic, or the type of a Python number
        self._owns_memory = True
        self._sharers = [weakref.ref(self)]  # the same list for all views of one memory

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the function's `isinstance` tests go the way that they would."""
        return self.dtype.type if self._returned_as is np.generic else self._returned_as

    @property
    def dtype(self) -> DType:
        return self._tracer.examples[self._number].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tracer.read_shape(self._number)

    @property
    def ndim(self) -> int:
        return self._tracer.read_ndim(self._number)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self._tracer.examples[self._number].shape}>"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[position] for position in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return numpy_calls.trace_ufunc(self._tracer, ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_calls.trace_function(self._tracer, function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return numpy_calls.trace_indexing(self._tracer, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        numpy_calls.trace_assignment(self._tracer, self, key, value)

    def __pow__(self, exponent: Any) -> Any:
        is_square = type(exponent) is int and exponent == 2  # which differs for bools
        return np.square(self) if is_square else super().__pow__(exponent)

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", copy: bool = True
    ) -> Any:
        np.empty(0, self.dtype).astype(dtype, casting=casting)
        if order != "K":
            return np.copy(self.astype(dtype), order)  # type: ignore[call-overload]
        return np.astype(self, np.dtype(dtype), copy=copy)  # type: ignore[call-overload]

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.reshape(self, -1) if order == "C" else np.ravel(self, order))

    def copy(self, order: Any = "C") -> Any:
        """A fused copy keeps its source's order, but `x.T.copy()` is there to change it."""
        if order == "C" and self._tracer.is_view(self):
            return OPS["clone"].function(self, memory_format="contiguous_format")
        return self.astype(self.dtype) if order in ("C", "K") else np.copy(self, order)

    def __copy__(self, *memo: Any) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return np.clip(self, min, max, out=out)

    T = property(np.transpose)
    mT = property(np.matrix_transpose)
    real, imag = property(np.real), property(np.imag)

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._tracer.read_value(self._number), dtype)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise self._tracer.refusal(f"setting an array's .{name} cannot be traced")
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        raise self._tracer.refusal(f"an array's .{name} cannot be traced")


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _on_value(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self._tracer.read_value(self._number), name)(*args)


def _in_place(name: str) -> Callable[..., Any]:
    """A NumPy scalar has no such operators, so Python makes a new one."""
    write = getattr(NDArrayOperatorsMixin, name)
    return lambda self, x: write(self, x) if self._returned_as is np.ndarray else NotImplemented


_METHODS = (
    "all any argmax argmin argsort cumprod cumsum diagonal dot max mean min "
    "nonzero prod ravel repeat round squeeze std sum swapaxes take trace var"
)
for _name in _METHODS.split():
    setattr(Traced, _name, _method(getattr(np, _name)))
for _name in "bool int float complex index round contains reduce_ex".split():
    setattr(Traced, f"__{_name}__", _on_value(f"__{_name}__"))
for _name in ("item", "tolist", "tobytes"):
    setattr(Traced, _name, _on_value(_name))
for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and xor or".split():
    setattr(Traced, f"__i{_name}__", _in_place(f"__i{_name}__"))


class TracedFloat:
    """A float argument. Arithmetic on it is recorded; any other use ties the trace to its value."""

    def __init__(self, tracer: Recorder, number: int) -> None:
        self._tracer, self._number = tracer, number

    __class__ = property(lambda self: float)

    def __float__(self) -> float:
        return self._tracer.read_float(self._number)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(float(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(float(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return numpy_calls.trace_ufunc(self._tracer, ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_calls.trace_function(self._tracer, function, args, kwargs)


def _on_floats(function: Callable[..., Any], recorded: bool, reflected: bool) -> Any:
    def apply(*operands: Any) -> Any:
        tracer, kinds = operands[0]._tracer, set(map(type, operands))
        operands = operands[::-1] if reflected else operands
        if Traced in kinds:
            return NotImplemented
        if recorded and kinds <= {TracedFloat, float, int}:
            return tracer.record_arithmetic(function, operands)
        return function(*(float(x) if type(x) is TracedFloat else x for x in operands))

    return apply


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "divmod"):
    _function = divmod if _name == "divmod" else getattr(operator, _name)
    _gives_float = _name not in ("pow", "divmod")
    setattr(TracedFloat, f"__{_name}__", _on_floats(_function, _gives_float, reflected=False))
    setattr(TracedFloat, f"__r{_name}__", _on_floats(_function, _gives_float, reflected=True))
for _function in (operator.neg, operator.pos, operator.abs):
    setattr(TracedFloat, f"__{_function.__name__}__", _on_floats(_function, True, False))
for _function in (
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(bool, int, hash, repr, str, format, round, math.floor, math.ceil, math.trunc),
):
    setattr(TracedFloat, f"__{_function.__name__}__", _on_floats(_function, False, False))
