"""A pointwise kernel: a formula with a promotion rule, run over any arrays."""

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
from fastops._kernels.map import entry
from fastops._kernels.map.loops import REGISTERS_PER_TRIP, Flagged, Input, make_plan
from fastops._plan import operands
from fastops._plan.describing import describing, noted, placeholder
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

    def _forget(self) -> None:
        self._plans: dict[int, ndarray] = {}
        self.typing = functools.cache(self._find_typing)

    def run(self, *arguments: Any, out: Any = None) -> Any:
        outcome = None if describing() else entry.launch(self._plans, arguments, out)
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
        shape = operands.broadcast(self.name, [x.shape for x in arguments if type(x) is ndarray])
        by_value = False
        while True:
            try:
                inputs, result, _ = self.typing(kinds)
                return Description(shape, result, inputs, by_value)
            except ScalarRangeError as error:
                position = kinds.index(error.kind)
                value = int(arguments[position])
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
        if describing():
            out = placeholder(shape, result) if out is None else out
            return self._conclude(noted(self, arguments, description, (), out), 0)
        if out is not None:
            arguments = tuple(operands.apart_from(out, argument) for argument in arguments)
        inputs = tuple(
            Input(operands.stored_dtype(argument), target, uniform=not np.ndim(argument))
            for argument, target in zip(arguments, targets, strict=True)
        )
        plan = self._plan(inputs, result, result if out is None else out.dtype)
        if key is not None and not (guarded or by_value):
            plans[key] = plan
        outcome = entry.launch(plan, arguments, out)
        return outcome if type(outcome) is ndarray else self._settle(outcome, arguments)

    def _plan(self, inputs: tuple[Input, ...], result: DType, stored: DType) -> ndarray:
        return make_plan(self.formula_for(result), inputs, result, stored, registers=self.registers)

    def _conclude(self, result: Any, status: int) -> Any:
        return result


class Search(Pointwise):
    """Whether a formula's mask holds anywhere. `run` returns a bool and stores nothing."""

    def __init__(self, name: str, formula: Callable[..., Number], rule: Rule) -> None:
        super().__init__(name, formula, rule)
        self._flagged = lambda *values: Flagged(None, [formula(*values)])

    def _plan(self, inputs: tuple[Input, ...], result: DType, stored: DType) -> ndarray:
        return make_plan(self._flagged, inputs, None, None)

    def _conclude(self, result: Any, status: int) -> Any:
        return bool(status)


def _forget_plans() -> None:
    for kernel in list(_kernels):
        kernel._forget()


dt.on_default_change.append(_forget_plans)
