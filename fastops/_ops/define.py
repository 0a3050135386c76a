"""The decorators that define ops."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastops._engine.pointwise import Parameter, Pointwise
from fastops._promotion import Rule
from fastops._registry import Entry, register
from fastops._simd.complex import Number

Tensor: TypeAlias = NDArray[Any]
Out: TypeAlias = Tensor | None
Dims: TypeAlias = int | Sequence[int] | None
Formula: TypeAlias = Callable[..., Number]

NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}

__all__ = ["ArrayLike", "Dims", "Out", "Parameter", "Tensor", "kernel", "operator", "pointwise"]


class PointwiseOp(staticmethod):
    """A function with a lazy `ufunc`. As a staticmethod, it is called and documented like one."""

    def __init__(self, function: Callable[..., Any], kernel: Pointwise) -> None:
        super().__init__(function)
        self._kernel = kernel

    @functools.cached_property
    def ufunc(self) -> np.ufunc:
        """The op as a NumPy ufunc, with its optional settings at their defaults."""
        from fastops._engine.ufuncs import build_ufunc

        return build_ufunc(self._kernel, self.__name__, self.__doc__)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__name__}>"


if TYPE_CHECKING:  # how the stubs spell a PointwiseOp
    _Arguments = ParamSpec("_Arguments")

    class HasUfunc(Protocol[_Arguments]):
        ufunc: np.ufunc

        def __call__(self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Tensor: ...

    def with_ufunc(function: Callable[_Arguments, Any]) -> HasUfunc[_Arguments]: ...


def kernel(name: str, rule: Rule, **hooks: Any) -> Callable[[Formula], Pointwise]:
    """Make a formula a private kernel, for an `operator` to run. Errors carry `name`."""
    return lambda formula: Pointwise(name, formula, rule, **hooks)


def operator(
    kernel: Pointwise | None = None,
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    twin: bool = False,
    max_ulp: float | None = None,
) -> Callable[[Callable[..., Any]], Any]:
    """Publish a function. `kernel` gives its `ufunc`; `twin` adds the in-place `name_`."""

    def publish(function: Callable[..., Any]) -> Any:
        public = name or function.__name__
        function = _with_numpy_keywords(function, public)
        _present(function, public, inspect.signature(function).parameters.values())
        op = PointwiseOp(function, kernel) if kernel else function
        in_place = _in_place_twin(function, public) if twin else None
        for spelling in (public, *aliases):
            original = None if spelling == public else public
            register(Entry(spelling, op, alias_of=original, max_ulp=max_ulp))
            if in_place and "." not in spelling:
                register(Entry(f"{spelling}_", in_place, original and f"{public}_", spelling))
        return op

    return publish


def pointwise(
    rule: Rule,
    *,
    name: str | None = None,
    guard: Callable[..., None] | None = None,
    check: Callable[..., None] | None = None,
    inplace_flag: bool = False,
    **publishing: Any,
) -> Callable[[Formula], Any]:
    """Publish a formula as an op with the same arguments and `out=`. See `operator` for the rest.

    `inplace_flag` adds the `inplace` argument of `torch.nn.functional`'s activations.
    """

    def publish(formula: Formula) -> Any:
        engine = Pointwise(name or formula.__name__, formula, rule, guard, check)
        return operator(engine, name=name, **publishing)(_front(engine, inplace_flag))

    return publish


def target(name: str, input: Any, inplace: bool, out: Any) -> Any:
    """Where a function with both `inplace` and `out` arguments writes."""
    if inplace and out is not None:
        raise ValueError(f"{name}: give either inplace=True or out, not both")
    return input if inplace else out


def _front(engine: Pointwise, inplace_flag: bool) -> Callable[..., Any]:
    """Write the function out as source: binding `*args` at each call would double a small one."""
    empty = inspect.Parameter.empty
    arguments = [
        each for each in engine.signature.parameters.values() if each.name != "result_dtype"
    ]
    names = [each.name for each in arguments]
    arguments = [each.replace(annotation=empty) for each in arguments]
    out = "out"
    if inplace_flag:
        arguments.append(inspect.Parameter("inplace", arguments[0].kind, default=False))
        out = f"target({engine.name!r}, {names[0]}, inplace, out) if inplace else out"
    arguments.append(inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None))
    source = (
        f"def {engine.formula.__name__}{inspect.Signature(arguments)}:\n"
        f"    return run({', '.join(names)}, out={out})"
    )
    scope: dict[str, Any] = {**globals(), "run": engine.run}
    exec(compile(source, f"<fastops.{engine.name}>", "exec"), scope)
    front = scope[engine.formula.__name__]
    front.__doc__ = engine.formula.__doc__
    types = {name: "complex" if name in engine.parameters else "ArrayLike" for name in names}
    types |= {"inplace": "bool"} if inplace_flag else {}
    front.__annotations__ = {**types, "out": "Out", "return": "Tensor"}
    return front


def _with_numpy_keywords(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`."""
    signature = inspect.signature(function)
    aliases = {alias: x for alias, x in NUMPY_KEYWORDS.items() if x in signature.parameters}
    if not aliases:
        return function

    @functools.wraps(function)
    def front(*values: Any, **keywords: Any) -> Any:
        if not keywords:
            return function(*values)
        for alias in aliases:
            if alias in keywords and (value := keywords.pop(alias)) is not None:
                if aliases[alias] in keywords:
                    raise TypeError(f"{name}: give either {aliases[alias]} or {alias}, not both")
                keywords[aliases[alias]] = value
        return function(*values, **keywords)

    extra = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None) for x in aliases]
    _present(front, name, [*signature.parameters.values(), *extra])
    return front


def _in_place_twin(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    arguments = list(inspect.signature(function).parameters.values())
    first = arguments[0].name

    def twin(*values: Any, **keywords: Any) -> Any:
        return function(*values, **keywords, out=values[0] if values else keywords.get(first))

    _present(twin, f"{name}_", [each for each in arguments if each.name not in ("out", "inplace")])
    twin.__doc__ = f"`{name}`, written over `{first}`."
    return twin


def _present(function: Any, name: str, arguments: Iterable[inspect.Parameter]) -> None:
    """Set what `help` shows and `pickle` looks up. Spelled out, ArrayLike would fill a screen."""
    function.__module__, _, function.__name__ = f"fastops.{name}".rpartition(".")
    function.__qualname__ = function.__name__
    function.__signature__ = inspect.Signature([x.replace(annotation=x.empty) for x in arguments])
