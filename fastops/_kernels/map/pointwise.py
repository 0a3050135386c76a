"""A pointwise kernel: a formula with a promotion rule, run over any arrays."""

import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._core.dtypes import DType, Kind, Tier
from fastops._core.promotion import Rule, ScalarRangeError, Typing
from fastops._kernels.map import entry, planned
from fastops._kernels.map.loops import REGISTERS_PER_TRIP, Flagged, Input, make_plan
from fastops._plan import operands, overlap, refs, steps
from fastops._plan.refs import DependsOnData, Ref
from fastops._plan.steps import active_recording
from fastops._simd.lang.complex import Number

# Marks a formula's argument as a setting, such as `alpha`: one number, which takes no part in
# promotion. The formula gets it as lanes, like its operands.
Parameter: TypeAlias = Annotated[Any, "parameter"]

_kernels: "weakref.WeakSet[Pointwise]" = weakref.WeakSet()


class Description(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType
    inputs: tuple[DType, ...]  # what each argument is converted to
    by_value: bool  # whether a 0-d integer had to be read


class Pointwise:
    """The formula's arguments are its operands, then its `Parameter`s.

    If it has one named `result_dtype`, that is the dtype that its value will be rounded to.
    `check(name, kinds, typing)` may refuse kinds of arguments that the rule lets through.
    `guard(name, *arguments)` may refuse data, before an integer result is written.
    `long_chain` says that most steps wait for the one before, so wider vectors run quicker.
    """

    def __init__(
        self,
        name: str,
        formula: Callable[..., Number],
        rule: Rule,
        guard: Callable[..., None] | None = None,
        check: Callable[[str, Sequence[Kind], Typing], None] | None = None,
        long_chain: bool = False,
    ) -> None:
        self.name, self.formula, self.rule = name, formula, rule
        self.guard, self.check = guard, check
        self.registers = REGISTERS_PER_TRIP * (2 if long_chain else 1)
        self.signature = inspect.signature(formula)
        arguments = self.signature.parameters.values()
        self.parameters = [each.name for each in arguments if each.annotation is Parameter]
        self.formula_for = functools.cache(self._bind)
        self._forget()
        _kernels.add(self)

    def _fingerprint(self) -> Any:
        """All that its formula depends on."""
        return self.formula

    def _forget(self) -> None:
        self._plans: dict[int, ndarray] = {}
        self.typing = functools.cache(self._find_typing)

    def run(self, *arguments: Any, out: Any = None) -> Any:
        outcome = None if active_recording() else entry.launch(self._plans, arguments, out)
        if type(outcome) is ndarray:
            return outcome
        return self._run_with_checks(outcome, arguments, out)

    def _bind(self, result: DType) -> Callable[..., Number]:
        """The formula for this result dtype, taking all its arguments by position."""

        def formula(*values: Number) -> Number:
            count = len(values) - len(self.parameters)
            named = dict(zip(self.parameters, values[count:], strict=True))
            if "result_dtype" in self.signature.parameters:
                named["result_dtype"] = result
            return self.formula(*values[:count], **named)

        return formula

    def describe(self, arguments: Sequence[Any]) -> Description:
        """Check plain arguments and give the result's shape and dtype, without reading arrays."""
        kinds = tuple(operands.kind_of(self.name, argument) for argument in arguments)
        shape = operands.broadcast(self.name, [x.shape for x in arguments if hasattr(x, "shape")])
        by_value = False
        while True:
            try:
                inputs, result, _ = self.typing(kinds)
                return Description(shape, result, inputs, by_value)
            except ScalarRangeError as error:
                position = kinds.index(error.kind)
                value = 0 if type(arguments[position]) is Ref else int(arguments[position])
                if error.kind.bounds:
                    raise ValueError(f"{self.name}: {value} does not fit {error.dtype}") from None
                # A 0-d array whose dtype is too wide may still hold a value that fits.
                known = error.kind._replace(bounds=operands.bounds_of(value))
                kinds, by_value = (*kinds[:position], known, *kinds[position + 1 :]), True

    def _find_typing(self, kinds: tuple[Kind, ...]) -> Typing:
        count = len(kinds) - len(self.parameters)
        typing = self.rule(self.name, kinds[:count])
        for name, kind in zip(self.parameters, kinds[count:], strict=True):
            if kind.tier == Tier.ARRAY:
                raise TypeError(f"{self.name}: {name} must be a number, got an array")
            if kind.dtype in dt.COMPLEX and typing.parameters not in dt.COMPLEX:
                raise TypeError(f"{self.name}: {name} is complex, but the input is {typing.result}")
        if self.check:
            self.check(self.name, kinds, typing)
        return typing._replace(inputs=typing.inputs + (typing.parameters,) * len(self.parameters))

    def _run_with_checks(self, outcome: Any, arguments: tuple[Any, ...], out: Any) -> Any:
        if type(outcome) is tuple:
            return self._settle(outcome, arguments)
        if steps.is_deferred((*arguments, out)):
            return self._meta(arguments, out)
        if out is not None and type(out) is not ndarray:
            self.run(*arguments, out=operands.as_out(self.name, out))
            return out
        if operands.PLAIN_TYPES.issuperset(map(type, arguments)):
            return self._launch_checked(outcome, arguments, out)
        result = self.run(*(operands.as_operand(self.name, x) for x in arguments), out=out)
        return operands.like_inputs(result, arguments) if out is None else result

    def _settle(self, outcome: tuple[Any, Any], arguments: tuple[Any, ...]) -> Any:
        result, status = outcome
        if type(status) is bytes:
            status = entry.finish(status)
        return self._conclude(result, status)

    def _launch_checked(self, key: int | None, arguments: tuple[Any, ...], out: Any) -> Any:
        name, plans = self.name, self._plans
        shape, result, targets, by_value = description = self.describe(arguments)
        if out is not None:
            operands.check_out(name, out, shape, result)
        guarded = self.guard is not None and result in dt.INTEGRAL
        if self.guard and guarded and 0 not in shape:
            self.guard(name, *arguments)
        arguments = tuple(map(functools.partial(operands.storable, name), arguments, targets))
        if out is not None:
            arguments = tuple(_apart_from(out, argument) for argument in arguments)
        plan = self.plan_for(arguments, description, result if out is None else out.dtype)
        if key is not None and not (guarded or by_value):
            plans[key] = plan
        outcome = entry.launch(plan, arguments, out)
        return outcome if type(outcome) is ndarray else self._settle(outcome, arguments)

    def _checked(self, given: Sequence[Any]) -> tuple[list[Any], Description]:
        arguments = [operands.as_operand(self.name, x) for x in given]
        arguments = [refs.as_ref(x) if type(x) is ndarray and x.ndim else x for x in arguments]
        return arguments, self.describe(arguments)

    def _meta(self, given: Sequence[Any], out: Any) -> Any:
        arguments, description = self._checked(given)
        arrays = [x for x in arguments if type(x) is Ref]
        if out is None:
            order = planned.result_order(description.shape, arrays)
            out = refs.new(description.shape, description.dtype, order)
        else:
            out = operands.as_out(self.name, out)
            operands.check_out(self.name, out, description.shape, description.dtype)
        is_guarded = bool(self.guard and description.dtype in dt.INTEGRAL and out.size)
        if self.guard and is_guarded:
            with contextlib.suppress(DependsOnData):
                self.guard(self.name, *arguments)
                is_guarded = False
        work = Mapping(self, description, needs_python=is_guarded or description.by_value)
        return steps.step(
            work, refs.as_ref(out), *arguments, into=steps.Into.ANY_DTYPE, over=arrays
        )

    def launch(self, out: Ref | None, given: Sequence[Any], on_status: Any = None) -> None:
        """In a step: the kernel, on operands that `out` overlaps exactly or not at all."""
        arguments, description = self._checked(given)
        arguments = list(
            map(functools.partial(operands.storable, self.name), arguments, description.inputs)
        )
        plan = self.plan_for(
            arguments, description, description.dtype if out is None else out.dtype
        )
        arrays = [
            x if type(x) is Ref else refs.as_ref(np.array(x, operands.stored_dtype(x)))
            for x in arguments
        ]
        planned.launch(plan, description.shape, out, arrays, on_status)

    def plan_for(self, arguments: Sequence[Any], description: Description, stored: DType) -> Any:
        inputs = tuple(
            Input(operands.stored_dtype(argument), target, uniform=not np.ndim(argument))
            for argument, target in zip(arguments, description.inputs, strict=True)
        )
        return self._plan(inputs, description.dtype, stored)

    def _plan(self, inputs: tuple[Input, ...], result: DType, stored: DType) -> ndarray:
        return make_plan(self.formula_for(result), inputs, result, stored, registers=self.registers)

    def _conclude(self, result: Any, status: int) -> Any:
        return result


@dataclasses.dataclass(frozen=True)
class Mapping:
    """The plan function of a pointwise step, whose arguments are the kernel's."""

    kernel: Pointwise
    description: Description
    needs_python: bool  # to look at the data first

    def __call__(self, out: Ref, *arguments: Any) -> None:
        if self.needs_python:
            steps.on_host(lambda out, *given: self.kernel.run(*given, out=out), out, *arguments)
        else:
            self.kernel.launch(out, [_apart_from(out, x) for x in arguments])


def _apart_from(out: Any, operand: Any) -> Any:
    """The operand, copied if writing `out` element by element could change it too soon."""
    if type(operand) is not type(out) or not overlap.may_overlap(out, operand):
        return operand
    if type(out) is ndarray and not (operand.ndim and overlap.shares_elements(out, operand)):
        return operand  # a single value is read before the kernel starts
    is_in_step = operand.itemsize == out.itemsize and overlap.starts_together(out, operand)
    if is_in_step and overlap.lies_alike(np.broadcast_to(operand, out.shape), out):
        return operand
    distinct = operand[(*(slice(None) if stride else slice(1) for stride in operand.strides), ...)]
    copy = copier(dt.canonical("copy", operand.dtype)).run(distinct)
    return np.broadcast_to(copy, operand.shape)


@functools.cache
def copier(dtype: DType) -> Pointwise:
    """A kernel that converts its operand to this dtype."""
    return Pointwise("copy", lambda x: x, lambda _, kinds: Typing((kinds[0].dtype,), dtype, dtype))


class Search(Pointwise):
    """Whether a formula's mask holds anywhere. `run` returns a bool and stores nothing."""

    def __init__(self, name: str, formula: Callable[..., Number], rule: Rule) -> None:
        super().__init__(name, formula, rule)
        self._flagged = lambda *values: Flagged(None, [formula(*values)])

    def _plan(self, inputs: tuple[Input, ...], result: DType, stored: DType) -> ndarray:
        return make_plan(self._flagged, inputs, None, None)

    def _conclude(self, result: Any, status: int) -> Any:
        return bool(status)

    def _meta(self, given: Sequence[Any], out: Any) -> Any:
        self._checked(given)
        raise DependsOnData(f"{self.name}: the result depends on the data")

    def if_found(self, then: steps.Host, *given: Any) -> None:
        """In a meta or a step: at run time, call `then` if the mask holds anywhere."""
        if 0 not in self._checked(given)[1].shape:
            steps.step(lambda _: self.launch(None, given, then), (), even_if_empty=True)


def _forget_plans() -> None:
    for kernel in list(_kernels):
        kernel._forget()


dt.on_default_change.append(_forget_plans)
