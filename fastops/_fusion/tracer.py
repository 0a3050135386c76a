"""Running a function on traced values, and recording its calls."""

import contextlib
import functools
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fastops import _dtypes as dt
from fastops._engine.describing import DependsOnData, descriptions_only, placeholder
from fastops._fusion import errors, numpy_kernels, op_calls, trees
from fastops._fusion.graph import Call, Static
from fastops._fusion.traced import Traced, TracedFloat
from fastops._ops import fronts

MAX_CALLS = 4096
_PYTHON_NUMBERS = (bool, int, float, complex)


class Tracer:
    """Values are numbered as they appear. Each has an example: a placeholder or a float.

    `name` is "fuse" or "infer". Without data, as for the second, nothing is ever run or written.
    """

    def __init__(self, name: str, has_data: bool, watches_constants: bool = False) -> None:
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
        self._checksums: list[tuple[np.ndarray, int]] | None = [] if watches_constants else None
        self._is_running = False

    def refusal(self, reason: str) -> errors.TraceError:
        return errors.refusal(self.name, reason)

    def _add(self, example: Any) -> int:
        self.examples.append(example)
        return len(self.examples) - 1

    def argument(self, value: Any) -> Traced | TracedFloat:
        """For a float, or anything with a shape and a dtype."""
        if type(value) is float:
            return TracedFloat(self, self._add(value))
        number = self._add(placeholder(value.shape, value.dtype))
        self._data[number] = value
        self._arguments.add(number)
        traced = Traced(self, number, np.generic if isinstance(value, np.generic) else np.ndarray)
        traced._owns_memory = False
        return traced

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._is_running = True
        try:
            with fronts.intercepted(functools.partial(op_calls.trace_op, self)):
                result = function(*args, **kwargs)
        finally:
            self._is_running = False
        for array, checksum in self._checksums or ():
            if _checksum(array) != checksum:
                raise self.refusal("the function changes an array after it has used it")
        return result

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
            leaf._needs_values()
        if self.is_array(leaf) or (self.is_float(leaf) and takes_floats):
            return self.number_of(leaf)
        if self.is_float(leaf):
            return Static(float(leaf))
        if isinstance(leaf, np.ndarray):
            return self._constant(leaf)
        return Static(leaf, any(leaf is literal for literal in literals))

    def _constant(self, array: np.ndarray) -> int:
        if self._checksums is not None:
            self._checksums.append((array, _checksum(array)))
        if id(array) not in self._constant_numbers:
            plain = numpy_kernels.as_plain(self.name, array)
            is_known = not (self.has_data or plain.ndim)  # such as a size, which `infer` may read
            number = self._add(plain if is_known else placeholder(plain.shape, plain.dtype))
            self.constants[number], self._data[number] = plain, array  # its id stays taken
            self._constant_numbers[id(array)] = number
        return self._constant_numbers[id(array)]

    def record_arithmetic(self, function: Any, operands: Sequence[Any]) -> TracedFloat:
        call = self._call(function.__name__, function, (operands, {}), takes_floats=True)
        number = self._add(call.on(self.examples.__getitem__))
        self.calls.append(call._replace(results=(number,)))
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
        if outline and outline[0] in (tuple, list):  # as many as a shape has to say
            self.reads_shapes = True
        given = [x for x in trees.flatten((args, kwargs))[0] if isinstance(x, np.ndarray)]
        results = [self._result(call, leaf, given) for leaf in leaves]
        self.calls.append(call._replace(results=tuple(x._number for x in results)))
        return trees.rebuild(outline, results)

    def check_with_out(self, name: str, function: Any, args: Any, kwargs: Any, out: Any) -> None:
        """Raise what the call would for this `out`."""
        call = self._call(name, function, (tuple(args), {**kwargs, "out": out}), takes_floats=True)
        with contextlib.suppress(DependsOnData), fronts.intercepted(None), descriptions_only():
            call.on(self.examples.__getitem__)

    def _described(self, call: Call) -> Any:
        with fronts.intercepted(None), descriptions_only(), self._writes_refused(call):
            return call.on(lambda number: self._guarded(self.examples[number]))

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

    def _evaluated(self, call: Call) -> Any:
        """The call's real result, from those of the calls so far."""

        def data_of(number: int) -> Any:
            return self._guarded(self._data.get(number, self.examples[number]))

        with fronts.intercepted(None), self._writes_refused(call):
            for earlier in self.calls:
                if not self._data.keys() >= set(earlier.results):
                    results, _ = trees.flatten(earlier.on(data_of))
                    self._data.update(zip(earlier.results, results, strict=True))
            return call.on(data_of)

    def _result(self, call: Call, leaf: Any, given: Sequence[Any]) -> Traced:
        if not isinstance(leaf, (np.ndarray, np.generic, *_PYTHON_NUMBERS)):
            raise self.refusal(f"{call.name} gives {type(leaf).__name__}, which cannot be traced")
        array = np.asarray(leaf)
        dt.canonical(call.name, array.dtype)
        kind = np.generic if isinstance(leaf, np.generic) else type(leaf)
        result = Traced(self, self._add(placeholder(array.shape, array.dtype)), kind)
        if call.needs_data:
            self._data[result._number] = leaf
        if call.needs_data or not self._shaped_by_data.isdisjoint(call.operands):
            self._shaped_by_data.add(result._number)
        for source in given if kind is np.ndarray else ():
            number = source._number if self.is_array(source) else self._constant_numbers[id(source)]
            memory = (self._data if call.needs_data else self.examples)[number]
            if np.may_share_memory(array, memory):
                result._owns_memory = False
                self.is_reusable &= self.is_array(source)  # or a constant could be returned
                if self.is_array(source):
                    result._sharers = source._sharers
                    result._sharers.append(weakref.ref(result))
        return result

    def write(self, target: Any, value: Any) -> Any:
        """Stand for an in-place write, by making `target` mean `value` from here on."""
        if not self.has_data:
            return target
        if not self.is_array(target) or not target._owns_memory:
            raise self.refusal(
                "cannot write to an argument, a view or an array from outside. "
                "Make a new array instead, as in x = x + y"
            )
        if sum(sharer() is not None for sharer in target._sharers) > 1:
            raise self.refusal("cannot write to an array while a view of it exists")
        new, old = (self.examples[x._number] if self.is_array(x) else x for x in (value, target))
        fits = self.is_array(value) and (new.shape, new.dtype) == (old.shape, old.dtype)
        if not (fits and value._owns_memory):
            arguments = target, value
            value = self.record(
                "copy", numpy_kernels.overwritten, arguments, {}, True, may_fuse=True
            )
        target._number = value._number
        return target


def _checksum(array: np.ndarray) -> int:
    chunks: Any = np.nditer(array, ["external_loop", "buffered", "zerosize_ok", "refs_ok"])
    return functools.reduce(lambda total, x: zlib.crc32(x.tobytes(), total), chunks, 0)
