"""The functions that users call, written out as source: `*args` would double a small call's time.

A wrapper has the op's real signature. It maps NumPy's keywords to torch's, and passes a call on to
`containers_handler` if the op finds an xarray, pandas or Dask object among its arguments. While
a function is traced, every call goes to the `interceptor` instead.

An op's `*size` may also come as one sequence by keyword, which is how the handler gets it.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from inspect import Parameter
from typing import Any, TypeAlias

from numpy import ndarray

from fastops._core.dtypes import CANONICAL
from fastops._dispatch import call_cache
from fastops._dispatch.call import Dispatcher
from fastops._dispatch.coercion import NUMBERS
from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.operands import ContainerFound
from fastops._plan.steps import active_recording

NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
_ALIASES = {**NUMPY_KEYWORDS, "self": "input"}

# Takes the op's name and its arguments by name. The layer above sets these.
Handler: TypeAlias = Callable[[str, dict[str, Any]], Any]
containers_handler: Handler
_INTERCEPTOR = ContextVar[Handler | None]("interceptor", default=None)
interceptor = _INTERCEPTOR.get

_MISSING = object()
_PASSED: dict[Any, str] = {Parameter.KEYWORD_ONLY: "{0}={0}", Parameter.VAR_POSITIONAL: "*{0}"}


@contextlib.contextmanager
def intercepted(handler: Handler | None) -> Iterator[None]:
    token = _INTERCEPTOR.set(handler)
    try:
        yield
    finally:
        _INTERCEPTOR.reset(token)


def of_function(dispatcher: Dispatcher, takes_self: bool = False) -> Callable[..., Any]:
    function, scope = dispatcher.function, _scope_for(dispatcher)
    name, arguments, call = dispatcher.name, dispatcher.parameters, _call_of(dispatcher)
    wrapper = _write(name, arguments, call, scope, function.__doc__, takes_self)
    wrapper.__wrapped__ = function
    return wrapper


def of_private_function(dispatcher: Dispatcher) -> Callable[..., Any]:
    """No user calls it, so it needs no more than the dispatch."""
    listed, defaults = _listed(dispatcher.parameters, ())
    source = f"def wrapper({listed}): return {_call_of(dispatcher)}"
    scope = {**_HELPERS, **_scope_for(dispatcher), "_defaults": defaults}
    exec(compile(source, f"<fastops.{dispatcher.name}>", "exec"), scope)
    return scope["wrapper"]


def _scope_for(dispatcher: Dispatcher) -> dict[str, Any]:
    return {"_function": dispatcher.function, "_slowly": dispatcher.on_miss}


def _call_of(dispatcher: Dispatcher) -> str:
    """The expression that makes the call, by the quickest way that its arguments allow."""
    names = ", ".join(x.name for x in dispatcher.parameters)
    if dispatcher.is_planned:
        cached = f"_cache.call(_slowly, {dispatcher.written}, {names})"
        return f"_slowly({names}) if _recording() else {cached}"
    own = inspect.signature(dispatcher.function).parameters
    is_plain = [] if len(own) == len(dispatcher.parameters) else ["out is None"]
    for each, operand in zip(dispatcher.parameters, dispatcher.operands, strict=True):
        if operand:
            test = "(type({0}) is _ndarray and {0}.dtype in _CANONICAL)"
            test = f"({{0}} is None or {test})" if operand.takes_none else test
            test = f"({test} or type({{0}}) in _NUMBERS)" if operand.takes_numbers else test
            if operand.is_list:
                test = (
                    f"type({{0}}) in (list, tuple) and all([{test.format('_x')} for _x in {{0}}])"
                )
            is_plain.append(test.format(each.name))
    if is_plain and "out" in own:
        is_plain.append("(out is None or type(out) is _ndarray)")
    passed = ", ".join(_PASSED.get(x.kind, "{0}").format(x.name) for x in own.values())
    direct = f"_function({passed})"
    return f"{direct} if {' and '.join(is_plain)} else _slowly({names})" if is_plain else direct


def of_kernel(
    name: str, kernel: Pointwise, inplace_flag: bool, takes_self: bool
) -> Callable[..., Any]:
    """The formula's arguments and `out`, and `inplace` as `torch.nn.functional` has it."""
    arguments = [x for x in kernel.signature.parameters.values() if x.name != "result_dtype"]
    names = [x.name for x in arguments]
    types = {x: "complex" if x in kernel.parameters else "ArrayLike" for x in names}
    out = "out"
    if inplace_flag:
        arguments.append(Parameter("inplace", Parameter.POSITIONAL_OR_KEYWORD, default=False))
        out, types["inplace"] = f"_target(_name, {names[0]}, True, out) if inplace else out", "bool"
    arguments.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None))
    call, doc = f"_run({', '.join(names)}, out={out})", kernel.formula.__doc__
    wrapper = _write(name, arguments, call, {"_run": kernel.run}, doc, takes_self)
    wrapper.__annotations__ = {**types, "out": "Out", "return": "Tensor"}
    return wrapper


def in_place_variant(name: str, wrapper: Callable[..., Any]) -> tuple[Any, str]:
    """The op with `out=` its input, and the name of that argument."""
    arguments = list(inspect.signature(wrapper).parameters.values())
    names = [x.name for x in arguments]
    position = names.index("input") if "input" in names else 0
    written = names[position]

    def in_place(*values: Any, **keywords: Any) -> Any:
        if position < len(values):
            return wrapper(*values, **keywords, out=values[position])
        return wrapper(*values, **keywords, out=keywords.get(written, keywords.get("self")))

    kept = [x for x in arguments if x.name not in ("out", "inplace")]
    return _present(in_place, f"{name}_", kept, f"`{name}`, written over `{written}`."), written


def target(name: str, input: Any, inplace: bool, out: Any) -> Any:
    """Where a function with both `inplace` and `out` arguments writes."""
    if inplace and out is not None:
        raise ValueError(f"{name}: give either inplace=True or out, not both")
    return input if inplace else out


def _listed(arguments: Sequence[Parameter], required: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The parameters as source, and their defaults. Those of `required` are `_MISSING`."""
    defaults = {x.name: _MISSING if x.name in required else x.default for x in arguments}
    listed: list[str] = []
    for each in arguments:
        if each.kind == each.VAR_POSITIONAL:
            listed += ["*_rest", f"{each.name}=None"]
            continue
        if each.kind == each.KEYWORD_ONLY and not any(x.startswith("*") for x in listed):
            listed.append("*")
        has_default = defaults[each.name] is not each.empty
        listed.append(f"{each.name}=_defaults[{each.name!r}]" if has_default else each.name)
    return ", ".join(listed), defaults


def _write(
    name: str,
    arguments: list[Parameter],
    run: str,
    scope: dict[str, Any],
    doc: str | None,
    takes_self: bool,
) -> Any:
    names = [x.name for x in arguments]
    aliases = {alias: x for alias, x in NUMPY_KEYWORDS.items() if x in names and alias not in names}
    aliases |= {"self": "input"} if takes_self else {}
    extra = [Parameter(alias, Parameter.KEYWORD_ONLY, default=None) for alias in aliases]
    # A required argument may come by its alias, so Python cannot be the one to miss it.
    optional_from = min(map(names.index, aliases.values()), default=len(names))
    required = [x.name for x in arguments[optional_from:] if x.default is x.empty]
    listed, defaults = _listed(arguments + extra, required)

    lines = [f"def wrapper({listed}):"]
    if variadic := next((x.name for x in arguments if x.kind == x.VAR_POSITIONAL), None):
        by_keyword = f"_by_keyword(_name, {variadic!r}, {variadic}, _rest)"
        lines += [f"{variadic} = _rest if {variadic} is None else {by_keyword}"]
    for alias, x in aliases.items():
        unset = f"{x} is _defaults[{x!r}]"
        lines += [f"if {alias} is not None: {x} = _aliased(_name, {alias!r}, {alias}, {unset})"]
    lines += [f"if {x} is _MISSING: _missed(_name, {x!r})" for x in required]
    call = f"(_name, dict({', '.join(f'{x}={x}' for x in names)}))"
    lines += [f"if _interceptor(): return _interceptor(){call}"]
    lines += [f"try: return {run}", "except _ContainerFound: pass"]
    lines += [f"return _on_containers{call}"]

    scope = {**_HELPERS, **scope, "_name": name, "_defaults": defaults}
    exec(compile("\n    ".join(lines), f"<fastops.{name}>", "exec"), scope)
    return _present(scope["wrapper"], name, arguments + [x for x in extra if x.name != "self"], doc)


def _aliased(name: str, alias: str, value: Any, original_is_unset: bool) -> Any:
    if not original_is_unset:
        raise TypeError(f"{name}: give either {_ALIASES[alias]} or {alias}, not both")
    return value


def _by_keyword(name: str, argument: str, values: Any, by_position: tuple[Any, ...]) -> Any:
    if by_position:
        raise TypeError(f"{name}: give {argument} either by position or by keyword, not both")
    return values if isinstance(values, list | tuple) else (values,)


def _missed(name: str, argument: str) -> None:
    raise TypeError(f"{name}: the argument {argument} is required")


_HELPERS = {
    "_CANONICAL": CANONICAL,
    "_MISSING": _MISSING,
    "_NUMBERS": NUMBERS,
    "_cache": call_cache,
    "_ndarray": ndarray,
    "_recording": active_recording,
    "_ContainerFound": ContainerFound,
    "_aliased": _aliased,
    "_by_keyword": _by_keyword,
    "_interceptor": interceptor,
    "_missed": _missed,
    "_target": target,
    "_on_containers": lambda name, arguments: containers_handler(name, arguments),  # noqa: F821
}


def _present(function: Any, name: str, arguments: Iterable[Parameter], doc: str | None) -> Any:
    """Set what `help` shows and `pickle` looks up. Spelled out, ArrayLike would fill a screen."""
    function.__module__, _, function.__name__ = f"fastops.{name}".rpartition(".")
    function.__qualname__, function.__doc__ = function.__name__, doc
    function.__signature__ = inspect.Signature([x.replace(annotation=x.empty) for x in arguments])
    return function
