"""Running a function on traced values, and recording its calls."""

import contextlib
import functools
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastops._core import dtypes as dt
from fastops._dispatch import wrappers
from fastops._fusion import errors, numpy_kernels, op_calls, trees
from fastops._fusion.constants import Constants
from fastops._fusion.examples import describe, may_be_view, placeholder
from fastops._fusion.graph import Call
from fastops._fusion.traced import Traced, TracedFloat
from fastops._fusion.trees import Static
from fastops._plan.operands import container_library
from fastops._plan.refs import DependsOnData

MAX_CALLS = 4096
_PYTHON_NUMBERS = (bool, int, float, complex)
# In the names of the calls for which sizes decide how many results or axes there are.
_COUNTED_BY_SIZES = re.compile(r"split|\b(chunk|squeeze|unbind|unstack)")


def _holds_array(leaf: Any) -> bool:
    """Labelled and lazy arrays are not converted, since ops treat them in ways of their own."""
    is_other = isinstance(leaf, np.generic | type) or container_library(leaf)
    return hasattr(leaf, "__array__") and not is_other


class Tracer:
    """Values are numbered as they appear. Each has an example: a placeholder or a float.

    `name` is "fuse" or "infer". Without data, as for the second, nothing is ever run or written.
    """

    def __init__(self, name: str, has_data: bool) -> None:
        self.name, self.has_data = name, has_data
        self.examples: list[Any] = []
        self.calls: list[Call] = []
        self.constants: dict[int, np.ndarray] = {}  # the arrays that were no arguments
        self.reads_shapes = self.reads_floats = False
        self.is_reusable = True
        self._data: dict[int, Any] = {}
        self._arguments: set[int] = set()
        self._shaped_by_data: set[int] = set()
        self._constant_numbers: dict[int, int] = {}
        self._freezer = Constants()
        self._scalars: set[int] = set()  # computed from scalar arguments alone
        self._is_running = False

    def refusal(self, reason: str) -> errors.TraceError:
        return errors.refusal(self.name, reason)

    def _add(self, example: Any) -> int:
        self.examples.append(example)
        return len(self.examples) - 1

    def argument(self, value: Any) -> Traced | TracedFloat:
        """For a float, or anything with a shape and a dtype."""
        if type(value) is float:
            self._scalars.add(number := self._add(value))
            return TracedFloat(self, number)
        number = self._add(placeholder(value.shape, value.dtype))
        self._data[number] = value
        self._arguments.add(number)
        if isinstance(value, np.generic):
            self._scalars.add(number)
        traced = Traced(self, number, np.generic if isinstance(value, np.generic) else np.ndarray)
        traced._owns_memory = False
        return traced

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._is_running = True
        try:
            with wrappers.intercepted(functools.partial(op_calls.trace_op, self)):
                return function(*args, **kwargs)
        finally:
            self._is_running = False
            self._freezer.release()

    def read_shape(self, number: int) -> tuple[int, ...]:
        self.reads_shapes = True
        self.is_reusable &= number not in self._shaped_by_data
        return self.examples[number].shape

    def read_ndim(self, number: int) -> int:
        is_given = number in self._arguments
        return self.examples[number].ndim if is_given else len(self.read_shape(number))

    def read_float(self, number: int) -> float:
        self.reads_floats = True
        return self.examples[number]

    def read_value(self, number: int) -> Any:
        """Only NumPy scalars among the arguments, and what comes of them, have one."""
        if number not in self._scalars:
            raise self.refusal(
                "this needs an array's values, which a trace does not have. "
                "Choose by value with where(), and look up in an outside array with np.take()"
            )
        self.is_reusable = False
        self._catch_up([call for call in self.calls if call.results[0] in self._scalars])
        return self._data[number]

    def is_view(self, array: Traced) -> bool:
        return not array._owns_memory and array._number not in self._arguments

    def varies(self, value: Any) -> bool:
        """Whether this is a float that the next call may have another of."""
        return self.is_float(value) or (type(value) is float and self.reads_floats)

    @staticmethod
    def is_array(value: Any) -> bool:
        return type(value) is Traced

    @staticmethod
    def is_float(value: Any) -> bool:
        return type(value) is TracedFloat

    def with_floats_read(self, tree: Any) -> Any:
        leaves, outline = trees.flatten(tree)
        if not any(map(self.is_float, leaves)):
            return tree
        return trees.rebuild(outline, (float(x) if self.is_float(x) else x for x in leaves))

    def number_of(self, value: Traced | TracedFloat) -> int:
        if value._tracer is not self:
            raise self.refusal("this value was traced in another call, and has no data")
        return value._number

    def _argument_for(self, leaf: Any, literals: Sequence[Any], takes_floats: bool) -> int | Static:
        if self.is_array(leaf) and leaf._returned_as in _PYTHON_NUMBERS:
            return Static(self.read_value(self.number_of(leaf)))
        if self.is_array(leaf) or (self.is_float(leaf) and takes_floats):
            return self.number_of(leaf)
        if self.is_float(leaf):
            return Static(float(leaf))
        if _holds_array(leaf):
            return self._constant(leaf)
        if type(leaf) is int and self.reads_shapes:  # a small size is the same object as a literal
            return Static(leaf)
        return Static(leaf, any(leaf is literal for literal in literals))

    def _constant(self, array: np.ndarray) -> int:
        plain = numpy_kernels.as_plain(self.name, array)
        frozen = self._freezer.frozen(array, plain) if self.has_data else plain
        if id(frozen) not in self._constant_numbers:
            is_known = not (self.has_data or plain.ndim)  # such as a size, which `infer` may read
            number = self._add(plain if is_known else placeholder(plain.shape, plain.dtype))
            self.constants[number] = self._data[number] = frozen
            self._constant_numbers[id(frozen)] = number
        return self._constant_numbers[id(frozen)]

    def record_arithmetic(self, function: Any, operands: Sequence[Any]) -> TracedFloat:
        call = self._call(function.__name__, function, (operands, {}), takes_floats=True)
        number = self._add(call.on(self.examples.__getitem__))
        self.calls.append(call._replace(results=(number,)))
        self._scalars.add(number)
        return TracedFloat(self, number)

    def _call(self, name: str, function: Any, arguments: Any, takes_floats: bool) -> Call:
        if not self._is_running:
            raise self.refusal("this value was traced in a call that is over, and has no data")
        if len(self.calls) >= MAX_CALLS:
            raise self.refusal(f"the function makes more than {MAX_CALLS} calls; split it up")
        leaves, outline = trees.flatten(arguments)
        literals = errors.users_frame().f_code.co_consts
        listed = tuple([self._argument_for(leaf, literals, takes_floats) for leaf in leaves])
        return Call(name, function, outline, listed, ())

    def record(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        takes_floats: bool = False,
        **traits: Any,
    ) -> Any:
        """Add a call, and return its traced results. `traits` are fields of the `Call`.

        With `takes_floats`, the function has no use for a float's value but to compute with it.
        """
        traits.setdefault("meta", getattr(function, "meta", None))
        call = self._call(name, function, (tuple(args), kwargs), takes_floats)._replace(**traits)
        try:
            if call.needs_data:
                raise DependsOnData(f"{name}: the result's shape is not known without running it")
            result = self._described(call)
        except DependsOnData:
            if not self.has_data:
                raise
            call = call._replace(needs_data=True, takes_out=False, may_fuse=False)
            result = self._evaluated(call)
        leaves, outline = trees.flatten(result)
        if all(isinstance(leaf, np.dtype) for leaf in leaves) and outline is None:
            return result
        given = [x for x in trees.flatten((args, kwargs))[0] if self.is_array(x)]
        results = [self._result(call, leaf, given) for leaf in leaves]
        self.calls.append(call._replace(results=tuple(x._number for x in results)))
        is_counted = bool(_COUNTED_BY_SIZES.search(name))
        self.reads_shapes |= is_counted or type(result) in (tuple, list)
        self.is_reusable &= not (is_counted and self._is_shaped_by_data(call))
        return trees.rebuild(outline, results)

    def check_with_out(self, name: str, function: Any, args: Any, kwargs: Any, out: Any) -> None:
        """Raise what the call would for this `out`."""
        call = self._call(name, function, (tuple(args), {**kwargs, "out": out}), takes_floats=True)
        with contextlib.suppress(DependsOnData):
            describe(call._replace(meta=function), self.examples.__getitem__)

    def _described(self, call: Call) -> Any:
        with self._writes_refused(call):
            return describe(call, lambda number: self._guarded(self.examples[number])).result

    def _guarded(self, value: Any) -> Any:
        if self.has_data and isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        return value

    @contextlib.contextmanager
    def _writes_refused(self, call: Call) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise self.refusal(f"{call.name} writes to one of its arguments") from None

    def _data_of(self, number: int) -> Any:
        return self._guarded(self._data.get(number, self.examples[number]))

    def _catch_up(self, calls: Sequence[Call]) -> None:
        """Run those of the calls that have not been run for real."""
        with wrappers.intercepted(None):
            for call in calls:
                if not self._data.keys() >= set(call.results):
                    results, _ = trees.flatten(call.on(self._data_of))
                    self._data.update(zip(call.results, results, strict=True))

    def _evaluated(self, call: Call) -> Any:
        self._catch_up(self.calls)
        with wrappers.intercepted(None), self._writes_refused(call):
            return call.on(self._data_of)

    def _is_shaped_by_data(self, call: Call) -> bool:
        return call.needs_data or not self._shaped_by_data.isdisjoint(call.operands)

    def _result(self, call: Call, leaf: Any, given: Sequence[Any]) -> Traced:
        if not isinstance(leaf, (np.ndarray, np.generic, *_PYTHON_NUMBERS)):
            raise self.refusal(f"{call.name} gives {type(leaf).__name__}, which cannot be traced")
        array = np.asarray(leaf)
        dt.canonical(call.name, array.dtype)
        kind = np.generic if isinstance(leaf, np.generic) else type(leaf)
        result = Traced(self, self._add(placeholder(array.shape, array.dtype)), kind)
        if call.needs_data:
            self._data[result._number] = leaf
        if self._is_shaped_by_data(call):
            self._shaped_by_data.add(result._number)
        if call.operands and not array.ndim and self._scalars.issuperset(call.operands):
            self._scalars.add(result._number)
        memories = self._data if call.needs_data else self.examples
        for number in call.operands if kind is np.ndarray else ():
            if isinstance(memories[number], np.ndarray) and may_be_view(array, memories[number]):
                result._owns_memory = False
                self.is_reusable &= number not in self.constants  # or one could be returned
                for source in (x for x in given if x._number == number):
                    result._sharers = source._sharers
                    result._sharers.append(weakref.ref(result))
        return result

    def write(self, target: Any, value: Any) -> Any:
        """Stand for an in-place write, by making `target` mean `value` from here on."""
        if self.has_data:
            self._check_writable(target)
        new = self.examples[value._number]
        old = self.examples[target._number] if self.is_array(target) else target
        if (new.shape, new.dtype) != (old.shape, old.dtype) or not value._owns_memory:
            pair = target, value
            value = self.record("copy", numpy_kernels.overwritten, pair, {}, may_fuse=True)
        elif self.has_data and target._number not in self.calls[-1].operands:
            self.reads_shapes = True  # other sizes may not fit
        if self.has_data:
            target._number = value._number
        return target

    def _check_writable(self, target: Any) -> None:
        if not self.is_array(target) or not target._owns_memory:
            raise self.refusal(
                "cannot write to an argument, a view or an array from outside. "
                "Make a new array instead, as x = x + y and np.zeros_like(x) do"
            )
        if sum(sharer() is not None for sharer in target._sharers) > 1:
            raise self.refusal("cannot write to an array while a view of it exists")
