"""The dispatcher: from a call's arguments to its results, by way of a meta and a plan.

A function that has `Ref` in its annotations is *planned*. It is the op's meta, and runs only when
the call cache has no plan for a call's layouts and settings. Any other function is *direct*: it
runs on every call, on the arrays themselves. That suits views, pointwise ops, and ops whose shapes
depend on the data. A direct function leaves its computing to planned ones and to `Pointwise`.

Making a plan takes as long as some 30 small copies. So a planned function that also works on
ndarrays can be *direct at first*: it gets a plan only for a call that keeps coming back.
"""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from operator import is_
from typing import Any, get_type_hints

import numpy as np
from numpy import ndarray

from fastops._core.dtypes import CANONICAL
from fastops._dispatch import call_cache, coercion
from fastops._dispatch import out as outs
from fastops._kernels.copy.strided import copied, copied_alike
from fastops._plan import refs, steps
from fastops._plan.operands import ResultSubclass
from fastops._plan.overlap import is_same_view, note_overlaps
from fastops._plan.plan import Plan
from fastops._plan.refs import Buffer, Ref
from fastops._plan.steps import Action, Host, refs_in, refs_of, replaced

_Values = Sequence[Any]
CALLS_BEFORE_PLANNING = 32
_MOST_COUNTED = 4096  # distinct calls
_direct_calls: dict[int, int] = {}  # how often each has come, by the hash of its key


class Dispatcher:
    """Its methods take every argument by position: `*args` as one tuple, and `out` last.

    A function that has no `out` argument is given one if `adds_out`. One that has its own may look
    at it, or write and return it. `writes` names the other arguments that it may write to.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        adds_out: bool,
        writes: Sequence[str] = (),
        direct_at_first: bool = False,
    ) -> None:
        self.name, self.function = name, function
        self._own = list(inspect.signature(function).parameters.values())
        self._sees_out = bool(self._own) and self._own[-1].name == "out"
        self._positional = sum(x.kind < x.VAR_POSITIONAL for x in self._own)
        self.parameters = list(self._own)
        if adds_out and all(x.name != "out" for x in self._own):
            kind = inspect.Parameter.KEYWORD_ONLY
            self.parameters.append(inspect.Parameter("out", kind, default=None))
        names = [x.name for x in self.parameters]
        self.has_out = names[-1:] == ["out"]
        hints = get_type_hints(function)
        self.is_planned = any(map(coercion.mentions_ref, hints.values()))
        self.operands = [None if x == "out" else self._operand(x, hints) for x in names]
        self.written = sum(1 << at for at, x in enumerate(names) if x in writes or x == "out")
        is_simple = not (
            writes or name.endswith("_") or any(x and x.is_list for x in self.operands)
        )
        self._arrays_at = [at for at, x in enumerate(self.operands) if x and is_simple]
        # One object, since keys have its address.
        self.on_miss = self._call_directly_at_first if direct_at_first else self._call_slowly

    def _operand(self, name: str, hints: dict[str, Any]) -> coercion.Operand | None:
        operand = coercion.operand_for(hints.get(name))
        is_variadic = any(x.name == name and x.kind == x.VAR_POSITIONAL for x in self._own)
        return operand._replace(is_list=True) if operand and is_variadic else operand

    def _call_function(self, values: _Values) -> Any:
        args, kwargs = values[: self._positional], {}
        if self._positional < len(self._own):
            rest = zip(self._own[self._positional :], values[self._positional :], strict=False)
            for parameter, value in rest:
                if parameter.kind == parameter.KEYWORD_ONLY:
                    kwargs[parameter.name] = value
                else:
                    args = [*args, *value]
        try:
            return self.function(*args, **kwargs)
        except refs.ImpossibleShape as error:
            raise ValueError(f"{self.name}: {error}") from None

    def _coerced(self, given: _Values) -> list[Any]:
        values = list(given)
        for at, (operand, value) in enumerate(zip(self.operands, given, strict=True)):
            if operand:
                values[at] = plain = operand.coerce(self.name, value)
                if self.written >> at & 1 and plain is not value and _is_a_copy(plain):
                    values[at] = plain = plain.view()
                    plain.flags.writeable = False  # a write to a copy would be lost
        if self._out_of(given) is not None:
            values[-1] = coercion.coerce_out(self.name, given[-1])
        return values

    def _out_of(self, values: _Values) -> Any:
        return values[-1] if self.has_out else None

    def _call_directly_at_first(self, *given: Any) -> Any:
        if steps.active_recording() or not self._is_plain(given) or self._keeps_coming(given):
            return self._call_slowly(*given)
        result, out = self._call_function(given), self._out_of(given)
        return result if out is None or result is out else deliver(self.name, result, out)

    def _is_plain(self, given: _Values) -> bool:
        """Whether the function can take these as they are."""
        for at, operand in enumerate(self.operands):
            if operand and not operand.is_plain(given[at]):
                return False
        out = self._out_of(given)
        return out is None or (self._sees_out and type(out) is ndarray and out.dtype in CANONICAL)

    def _keeps_coming(self, given: _Values) -> bool:
        """Count this call. True for every one that passes `CALLS_BEFORE_PLANNING`."""
        if (key := call_cache.key_of(self.on_miss, self.written, *given)) is None:
            return False
        if (count := _direct_calls.pop(hash(key), 0)) >= CALLS_BEFORE_PLANNING:
            return True
        if len(_direct_calls) >= _MOST_COUNTED:
            _direct_calls.clear()
        _direct_calls[hash(key)] = count + 1
        return False

    def _call_on_subclass(self, given: _Values) -> Any:
        """A short way for the usual call on `Array`s, or None for any other."""
        values, subclass = list(given), None
        for at in self._arrays_at:
            if isinstance(x := given[at], ResultSubclass) and x.dtype in CANONICAL:
                values[at], subclass = np.asarray(x), subclass or type(x)
            elif type(x) is not ndarray or x.dtype not in CANONICAL:
                return None
        if not subclass or self._out_of(given) is not None or steps.active_recording():
            return None
        if self.is_planned:
            result = call_cache.call(self.on_miss, self.written, *values)
        else:
            result = self._call_function(values)
        if type(result) is ndarray and id(result) not in map(id, values):
            return result.view(subclass)
        return coercion.like_given(result, given, values, False)

    def _call_slowly(self, *given: Any) -> Any:
        if self._arrays_at and (result := self._call_on_subclass(given)) is not None:
            return result
        values, has_out = self._coerced(given), self._out_of(given) is not None
        if not self.is_planned:
            result = self._call_function(values)
            if has_out and not self._sees_out:
                result = deliver(self.name, result, values[-1])
        elif steps.is_deferred(values):
            return self._inline(self._with_arrays(values, refs.as_ref))
        elif all(map(is_, values, given)):
            return self._plan_and_run(values)
        else:
            result = call_cache.call(self.on_miss, self.written, *values)
        return coercion.like_given(result, given, values, has_out)

    def _with_arrays(self, values: _Values, convert: Callable[[Any], Any]) -> list[Any]:
        """The values, with `convert(array)` for each operand's and for `out`'s, in order."""

        def converted(leaf: Any) -> Any:
            return convert(leaf) if type(leaf) is ndarray else leaf

        pairs = enumerate(zip(self.operands, values, strict=True))
        return [
            replaced(x, converted) if op or self.written >> k & 1 else x for k, (op, x) in pairs
        ]

    def _meta(self, values: _Values) -> Any:
        """The results. A constant among them is copied, since the caller may write to it."""

        def owned(leaf: Any) -> Any:
            is_ref = type(leaf) is Ref
            is_constant = leaf.buffer.data is not None if is_ref else type(leaf) is ndarray
            return copied(refs.as_ref(leaf)) if is_constant else leaf

        return replaced(self._call_function(values), owned)

    def _inline(self, values: _Values) -> Any:
        """Within another op's meta or step, or for `infer`."""
        result, out = self._meta(values), self._out_of(values)
        return result if out is None else outs.copy_to_out(self.name, result, out)

    def _plan_and_run(self, values: _Values) -> Any:
        arrays: list[ndarray] = []
        # With lists of our own, the key and the plan see the same arrays whatever the caller does.
        values = self._with_arrays(values, lambda array: array)
        self._with_arrays(values, arrays.append)
        key = parts = None
        with contextlib.suppress(coercion.Unkeyable):
            parts = list(self._key_parts(values))
            key = call_cache.key_of(self.on_miss, self.written, *parts)
        plan = call_cache.find(key) if key else None
        if plan is None:
            plan = self._plan(values, arrays, writes_directly=True) or self._plan(values, arrays)
            assert plan is not None
            if key:
                held = self.on_miss, replaced(parts, lambda x: None if type(x) is ndarray else x)
                call_cache.keep(key, plan, held)
        return plan.run(*arrays)

    def _key_parts(self, values: list[Any]) -> Iterator[Any]:
        for at, (operand, value) in enumerate(zip(self.operands, values, strict=True)):
            is_arrays = type(value) is ndarray or type(value) in (tuple, list)
            if not (is_arrays and (operand or self.written >> at & 1)):
                if type(value) in (list, ndarray):
                    values[at] = value = copy.deepcopy(value)  # the plan may keep it
                value = coercion.key_part(value)
            elif any(type(x) is complex for x in (value if type(value) is not ndarray else ())):
                raise coercion.Unkeyable
            yield value

    def _plan(
        self, values: _Values, arrays: Sequence[ndarray], writes_directly: bool = False
    ) -> Plan | None:
        """None if writing `out` directly could leave it half written by a call that raises."""
        arguments = [refs.argument(x) for x in arrays]
        each = iter(arguments)
        values = self._with_arrays(values, lambda _: next(each))
        written = {
            x.buffer for at, v in enumerate(values) if self.written >> at & 1 for x in refs_in([v])
        }
        note_overlaps(arguments, arrays, written)
        out, moved, checks = self._out_of(values), {}, []
        with steps.recording() as items:
            result = self._meta(self._apart_from_in_place(values))
            if out is not None:
                pairs = outs.targets_for(self.name, result, out)
                checks = outs.overlap_check(self.name, [target for _, target in pairs])
                result = outs.with_targets(result, pairs)
                moved = outs.move_results(pairs, items, arguments) if writes_directly else {}
                own_work = len(items)
                outs.copy_all([pair for pair in pairs if pair[0].buffer not in moved])
        for ref in refs_in([result]):
            ref.buffer.is_result = not ref.buffer.is_argument
        try:
            actions = list(steps.planned_actions(items if out is None else items[:own_work]))
            if out is not None:
                if writes_directly and _raises_late(
                    actions, {*moved, *(x.buffer for x in refs_in([out]))}
                ):
                    return None
                actions += steps.planned_actions(items[own_work:])
            return Plan(self.name, arguments, [*checks, *actions], result, moved)
        except refs.ImpossibleShape as error:
            raise MemoryError(f"{self.name}: cannot allocate scratch memory: {error}") from None

    def _apart_from_in_place(self, values: _Values) -> _Values:
        """For a call in place, copy any other input that overlaps `out`.

        The op can then write in place, which may touch far less than a new result would.
        """
        out = self._out_of(values)
        if type(out) is not Ref or not out.buffer.overlaps:
            return values
        if not any(is_same_view(x, out) for x in refs_in(values[:-1])):
            return values

        def apart(x: Any) -> Any:
            meets = type(x) is Ref and x.buffer in out.buffer.overlaps and not is_same_view(x, out)
            if meets:
                del out.buffer.overlaps[x.buffer]
            return copied_alike(x) if meets else x

        is_read = [op and not self.written >> k & 1 for k, op in enumerate(self.operands)]
        return [replaced(x, apart) if read else x for x, read in zip(values, is_read, strict=True)]


def _is_a_copy(coerced: Any) -> bool:
    return type(coerced) is ndarray and coerced.base is None


def _raises_late(actions: Sequence[Action], targets: set[Buffer]) -> bool:
    is_written = False
    for action in actions:
        is_written = is_written or any(x.buffer in targets for x in refs_of(action))
        host = action if isinstance(action, Host) else action.on_status
        if is_written and host and host.raises:
            return True
    return False


def deliver(name: str, result: Any, out: Any) -> Any:
    """`out=` for a direct function: a plan that only copies."""
    if not isinstance(result, tuple | list):
        return _delivery(name, False)([result], out)
    each = iter(_delivery(name, True)([x for x in result if x is not None], out))
    return replaced(result, lambda leaf: leaf if leaf is None else next(each))


@functools.cache
def _delivery(name: str, are_several: bool) -> Callable[..., Any]:
    def as_they_are(results: Sequence[Ref]) -> Any:
        return tuple(results) if are_several else results[0]

    def call(results: Sequence[Any], out: Any) -> Any:
        if steps.active_recording():
            return dispatcher.on_miss(results, out)
        return call_cache.call(dispatcher.on_miss, dispatcher.written, results, out)

    dispatcher = Dispatcher(name, as_they_are, adds_out=True)
    return call
