"""Following instructions on the values of one run, for as long as they are array code."""

import math
import operator
from collections.abc import Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy import ndarray

from fastops._fusion.calls import lookup
from fastops._fusion.calls.table import HANDLERS
from fastops._fusion.errors import Unsupported
from fastops._fusion.instructions import (
    OUT_OF_PLACE,
    PACKS,
    Block,
    Constant,
    Instruction,
    load_global,
    make_tuple,
    release,
    unpack,
)
from fastops._fusion.ownership import is_from_library, is_users
from fastops._fusion.rewriting.lowering import whole_body
from fastops._fusion.rewriting.scopes import DEEPEST_HELPER, SCALAR_BUILTINS
from fastops._fusion.tracing import reading
from fastops._fusion.tracing.recording import Recorder
from fastops._fusion.tracing.values import ARRAYS, INTEGERS, NUMBERS, Prologue, Value
from fastops._fusion.wrappers import BoundWrapper, Wrapper
from fastops._fusion.writing import Home

_VIEW_ATTRIBUTES = "T", "mT", "real", "imag"
_LAYOUT_ATTRIBUTES = "shape", "size", "ndim", "dtype", "itemsize", "nbytes"
_SPARSE, _SAMPLES, _SMALLEST_SAMPLED = 0.03, 251, 1 << 14


class Tracer:
    def __init__(self, home: Home, prologue: Prologue) -> None:
        self.prologue, self.recorder = prologue, Recorder(prologue)
        self.position = 0  # of the region's instruction that is being followed
        self.attribute_writes: list[tuple[Value, str, Value]] = []  # which follow the plan
        self._home, self._helpers = home, list[Value]()  # those that are being followed

    def operands_of(self, instruction: Instruction, values: dict[Any, Value]) -> list[Value]:
        constant = self.prologue.constant
        return [
            constant(x.value) if type(x) is Constant else values[x] for x in instruction.operands
        ]

    def follow(self, instruction: Instruction, operands: Sequence[Value]) -> Value:
        """The result. Raises `Unsupported` if the instruction has to run as Python."""
        function = instruction.function
        if function in PACKS:
            return Value(instruction, operands)
        if function is release:
            return self.prologue.constant(None)
        special: dict[Any, Any] = {
            load_global: self._global,
            getattr: self._attribute,
            setattr: self._set_attribute,
            operator.getitem: self._item,
            operator.setitem: self._set_item,
            operator.call: self._call,
            unpack: self._unpack,
        }
        return special.get(function, self._operator)(instruction, *operands)

    def _are_numbers(self, values: Sequence[Value]) -> bool:
        return all(x.ref is None and self.prologue.type_of(x) in NUMBERS for x in values)

    def _on_numbers(self, instruction: Instruction, operands: Sequence[Value]) -> Value:
        result = self.prologue.run(instruction, operands)
        return (
            self.prologue.constant(result.example)
            if all(x.is_constant for x in operands)
            else result
        )

    def _operator(self, instruction: Instruction, *operands: Value) -> Value:
        if self._are_numbers(operands):
            return self._on_numbers(instruction, operands)
        function = instruction.function
        if self.prologue.type_of(operands[0]) in NUMBERS:  # which nothing changes in place
            function = OUT_OF_PLACE.get(function, function)
        if function not in HANDLERS:
            raise Unsupported("no kernel does it")
        return self.recorder.record(HANDLERS[function], instruction, operands, operands)

    def _global(self, instruction: Instruction, name: Value) -> Value:
        function = self._helpers[-1] if self._helpers else None
        scope = function.example.__globals__ if function else self._home.globals
        builtins = function.example.__builtins__ if function else self._home.builtins
        if type(scope) is not dict or type(builtins) is not dict:
            raise Unsupported("its globals are no plain dict")
        example = (scope if name.example in scope else builtins)[name.example]
        if not function:
            return self.prologue.computed(name.example, example)
        own, key = f"{function.name}.__globals__", repr(name.example)
        expression = f"{own}[{key}] if {key} in {own} else {function.name}.__builtins__[{key}]"
        return self.prologue.computed(expression, example)

    def _attribute(self, instruction: Instruction, owner: Value, key: Value) -> Value:
        prologue, name = self.prologue, key.example
        if prologue.is_array(owner) or prologue.type_of(owner) is np.ufunc:
            return self._array_attribute(instruction, owner, key)
        for written, written_name, value in reversed(self.attribute_writes):
            if written_name == name and written is owner:
                return value
            if written_name == name:
                self._require_apart(written, owner)
        if not (self._are_numbers([owner]) and name in ("real", "imag", "dtype")):
            reading.check_readable(prologue.early(owner).example, name)
        if isinstance(owner.example, ModuleType | type):  # its type says little about it
            prologue.fixed(owner)
        return prologue.run(instruction, [owner, key])

    def _require_apart(self, a: Value, b: Value) -> None:
        are_same = self.prologue.early(b).example is a.example
        self.prologue.require(f"{a.name} {'is' if are_same else 'is not'} {b.name}")
        if are_same:
            raise Unsupported("one object has two names")

    def _array_attribute(self, instruction: Instruction, owner: Value, key: Value) -> Value:
        name = key.example
        if owner.labelled or owner.selection:
            raise Unsupported("it needs the array itself")
        if name in _VIEW_ATTRIBUTES:
            return self.recorder.record(HANDLERS[name], instruction, [owner, key], [owner])
        if name in _LAYOUT_ATTRIBUTES:
            if name in ("ndim", "dtype") and not owner.can_be_early:
                return self.prologue.constant(getattr(owner.ref, name))
            return self.prologue.run(instruction, [owner, key])
        if not callable(getattr(owner.kind, name, None)):
            raise Unsupported(f"it needs .{name} of an array")
        return Value(instruction, [owner, key], kind=MethodType)  # until it is called

    def _set_attribute(self, _: Instruction, owner: Value, key: Value, value: Value) -> Value:
        self.prologue.type_of(owner)
        reading.check_writable(self.prologue.early(owner).example, key.example)
        self.attribute_writes.append((owner, key.example, value))
        return self.prologue.constant(None)

    def _unpack(self, instruction: Instruction, value: Value, count: Value) -> Value:
        items = self.prologue.items_of(value)
        if items is None or value.kind is slice or len(items) != count.example:
            raise Unsupported("only a plain tuple or list is unpacked in a stretch")
        return Value(instruction._replace(function=make_tuple), items)

    def _varies(self, key: Value) -> bool | None:
        """Whether a basic index has an integer that may change. None for any other index."""
        kind = self.prologue.type_of(key)
        if kind in (tuple, slice):
            parts = list(map(self._varies, self.prologue.items_of(key) or ()))
            return None if None in parts or not (parts or key.is_constant) else any(parts)
        if kind in (type(None), type(...)):
            return False
        return not key.is_constant if kind in INTEGERS and key.ref is None else None

    def _early_view(self, instruction: Instruction, array: Value, key: Value) -> Value | None:
        """NumPy makes a view whose place may change, so that one plan serves all places."""
        varies = self._varies(key)
        if varies is None or not array.can_be_early:
            return None
        items = self.prologue.items_of(key) if key.kind is tuple else [key]
        ndim = array.example.ndim if array.ref is None else array.ref.ndim
        is_element = sum(x.kind in INTEGERS for x in items or ()) == ndim
        if is_element and self.recorder.stores:
            raise Unsupported("it takes a single element")
        getter = instruction._replace(function=operator.getitem)
        return self.prologue.run(getter, [array, key]) if varies or is_element else None

    def is_sparse_mask(self, key: Value) -> bool:
        """NumPy skips most of such a mask, where a kernel would load every element."""
        if not (key.is_early and self.prologue.is_array(key) and key.example.dtype == bool):
            return False
        answer = _is_sparse(key.example)
        self.prologue.require(f"{self.prologue.name_of(_is_sparse)}({key.name}) is {answer}")
        return answer

    def _check_dense(self, key: Value) -> None:
        if self.is_sparse_mask(key):
            raise Unsupported("its mask selects few elements")

    def _item(self, instruction: Instruction, owner: Value, key: Value) -> Value:
        prologue, recorder = self.prologue, self.recorder
        if prologue.is_array(owner):
            if owner.labelled or owner.kind not in ARRAYS:
                raise Unsupported("it indexes what is no array")
            if not prologue.is_array(key):
                view = self._early_view(instruction, owner, key)
                return view or recorder.record(
                    HANDLERS[operator.getitem], instruction, [owner, key], [owner, key]
                )
            self._check_dense(key)
            mask = recorder.identity_of(key)
            result = recorder.record(lookup.SELECTED, instruction, [owner, key], [owner, key])
            result.selection, result.kind = (mask, self.position), owner.kind
            return result
        kind = prologue.type_of(owner)
        if owner.pack in (tuple, list) and key.is_constant and key.kind is int:
            return owner.operands[key.example]
        is_position = (
            kind in (tuple, list) and self._varies(key) is not None and key.kind is not slice
        )
        is_key = kind is dict and prologue.type_of(key) in (str, int) and not self.attribute_writes
        if not (is_position or is_key or (kind is tuple and self._varies(key) is not None)):
            raise Unsupported(f"it indexes a {kind.__name__}")
        return prologue.run(instruction, [owner, key])

    def _set_item(self, instruction: Instruction, owner: Value, key: Value, value: Value) -> Value:
        prologue, recorder, handler = self.prologue, self.recorder, HANDLERS[operator.setitem]
        if not prologue.is_array(owner) or owner.kind not in ARRAYS or owner.selection:
            raise Unsupported(f"it writes to a {prologue.type_of(owner).__name__}")
        if value.selection:
            if (
                not prologue.is_array(key)
                or key.selection
                or recorder.identity_of(key) != value.selection[0]
            ):
                raise Unsupported("the data decides where its values go")
            recorder.record(lookup.PUT_SELECTED, instruction, (), [owner, key, value], True)
            return prologue.constant(None)
        self._check_dense(key)
        if view := self._early_view(instruction, owner, key):
            if not prologue.is_array(view):
                raise Unsupported("it writes a single element")
            owner, key = view, prologue.constant(...)
        recorder.record(handler, instruction, (), [owner, key, value])
        return prologue.constant(None)

    def _call(self, instruction: Instruction, callee: Value, *given: Value) -> Value:
        prologue, operands = self.prologue, [callee, *given]
        if callee.kind is MethodType and not callee.is_early:
            owner, name = callee.operands[0], callee.operands[1].example
            if owner.kind is np.ufunc:
                handler = lookup.outer_of(prologue.fixed(owner)) if name == "outer" else None
            else:
                handler = HANDLERS.get(name) if owner.kind in ARRAYS else None
                given = (owner, *given)
        else:
            function = prologue.early(callee).example
            is_builtin = any(function is x for x in SCALAR_BUILTINS)
            if not (is_builtin or is_from_library(function)):
                return self._helper(instruction, callee, given)
            prologue.fixed(callee)
            if _is_scalar_function(function) and self._are_numbers(given):
                return self._on_numbers(instruction, operands)
            if (
                function is len
                and len(given) == 1
                and prologue.type_of(given[0]) in (*ARRAYS, tuple, list)
            ):
                return prologue.run(instruction, operands)
            if (
                function is np.asarray
                and len(given) == 1
                and prologue.type_of(given[0]) is ndarray
                and not instruction.keywords
            ):
                return given[0]
            handler = HANDLERS[operator.abs] if function is abs else lookup.handler_of(function)
        if not handler:
            raise Unsupported("it does not fuse, and runs as a call of its own")
        return self.recorder.record(handler, instruction, operands, given)

    def _helper(self, instruction: Instruction, callee: Value, given: Sequence[Value]) -> Value:
        """Follow the user's own function, if it is one region."""
        prologue = self.prologue
        while (kind := prologue.type_of(callee)) is not FunctionType:
            if kind in (MethodType, BoundWrapper):
                given = [
                    prologue.computed(f"{callee.name}.__self__", callee.example.__self__),
                    *given,
                ]
            elif not issubclass(kind, Wrapper):
                raise Unsupported(f"it calls a {kind.__name__}")
            inner = "plain" if issubclass(kind, Wrapper) else "__func__"
            callee = prologue.computed(f"{callee.name}.{inner}", getattr(callee.example, inner))
        function = callee.example
        prologue.require(f"{callee.name}.__code__ is {prologue.name_of(function.__code__)}")
        body = is_users(function, self._home.globals) and whole_body(function)
        if not body or len(self._helpers) >= DEEPEST_HELPER:
            raise Unsupported("it calls a function that has more than array code")
        names, block = body
        variables = self._bound(callee, given, instruction.keywords)
        self._helpers.append(callee)
        result = self._follow_block(block, [variables[name] for name in names])
        self._helpers.pop()
        return result

    def _bound(
        self, callee: Value, given: Sequence[Value], keywords: Sequence[str]
    ) -> dict[str, Value]:
        """A helper's parameters and free variables."""
        function, code, computed = callee.example, callee.example.__code__, self.prologue.computed
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        split = len(given) - len(keywords)
        if split > code.co_argcount or not {*keywords} <= {
            *names[max(split, code.co_posonlyargcount) :]
        }:
            raise TypeError("the arguments do not fit")
        found = dict(zip([*names[:split], *keywords], given, strict=True))
        for at, name in enumerate(names):
            if name not in found:
                is_positional = at < code.co_argcount
                table, key = (
                    ("__defaults__", at - code.co_argcount)
                    if is_positional
                    else ("__kwdefaults__", name)
                )
                found[name] = computed(
                    f"{callee.name}.{table}[{key!r}]", getattr(function, table)[key]
                )
        for at, name in enumerate(code.co_freevars):
            found[name] = computed(
                f"{callee.name}.__closure__[{at}].cell_contents",
                function.__closure__[at].cell_contents,
            )
        return found

    def _follow_block(self, block: Block, inputs: Sequence[Value]) -> Value:
        values = dict(enumerate(inputs))
        for number, instruction in enumerate(block.instructions, block.inputs):
            values[number] = self.follow(instruction, self.operands_of(instruction, values))
        (result,) = block.outputs
        return self.prologue.constant(result.value) if type(result) is Constant else values[result]  # type: ignore[index]


def _is_sparse(mask: ndarray) -> bool:
    if mask.size < _SMALLEST_SAMPLED:
        return False
    sample = mask.flat[:: mask.size // _SAMPLES | 1]
    return bool(np.count_nonzero(sample) < _SPARSE * sample.size)


def _is_scalar_function(function: Any) -> bool:
    is_math = getattr(function, "__self__", None) is math
    is_type = type(function) is type and function in NUMBERS
    return (
        is_math
        or is_type
        or type(function) is np.ufunc
        or any(function is x for x in SCALAR_BUILTINS)
    )
