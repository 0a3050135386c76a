"""The functions that users call, written out as source: `*args` would double a small call's time.

A front has the op's real signature. It maps NumPy's keywords to torch's, and passes a call on to
`containers_handler` if the op finds an xarray, pandas or Dask object among its arguments. While
a function is traced, every call goes to the `interceptor` instead.

An op's `*size` may also come as one sequence by keyword, which is how the handler gets it.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from inspect import Parameter
from typing import Any, TypeAlias

from fastops._kernels.map.pointwise import Pointwise
from fastops._plan.operands import ContainerFound

NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
# Where `input` is a number, torch calls it `self` in these. Signatures leave that spelling out.
_TAKE_SELF = frozenset(
    "pow remainder xlogy special.xlog1py special.zeta where searchsorted "
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift".split()
)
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


def of_function(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    arguments = list(inspect.signature(function).parameters.values())
    passed = (_PASSED.get(x.kind, "{0}").format(x.name) for x in arguments)
    front = _write(name, arguments, function, ", ".join(passed), function.__doc__)
    front.__wrapped__ = function
    return front


def of_kernel(name: str, kernel: Pointwise, inplace_flag: bool) -> Callable[..., Any]:
    """The formula's arguments and `out`, and `inplace` as `torch.nn.functional` has it."""
    arguments = [x for x in kernel.signature.parameters.values() if x.name != "result_dtype"]
    names = [x.name for x in arguments]
    types = {x: "complex" if x in kernel.parameters else "ArrayLike" for x in names}
    out = "out"
    if inplace_flag:
        arguments.append(Parameter("inplace", Parameter.POSITIONAL_OR_KEYWORD, default=False))
        out, types["inplace"] = f"_target(_name, {names[0]}, True, out) if inplace else out", "bool"
    arguments.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None))
    passed = f"{', '.join(names)}, out={out}"
    front = _write(name, arguments, kernel.run, passed, kernel.formula.__doc__)
    front.__annotations__ = {**types, "out": "Out", "return": "Tensor"}
    return front


def in_place_variant(name: str, front: Callable[..., Any]) -> Callable[..., Any]:
    arguments = list(inspect.signature(front).parameters.values())
    names = [x.name for x in arguments]
    position = names.index("input") if "input" in names else 0
    written = names[position]

    def twin(*values: Any, **keywords: Any) -> Any:
        if position < len(values):
            return front(*values, **keywords, out=values[position])
        return front(*values, **keywords, out=keywords.get(written, keywords.get("self")))

    kept = [x for x in arguments if x.name not in ("out", "inplace")]
    return _present(twin, f"{name}_", kept, f"`{name}`, written over `{written}`.")


def target(name: str, input: Any, inplace: bool, out: Any) -> Any:
    """Where a function with both `inplace` and `out` arguments writes."""
    if inplace and out is not None:
        raise ValueError(f"{name}: give either inplace=True or out, not both")
    return input if inplace else out


def _write(
    name: str, arguments: list[Parameter], run: Callable[..., Any], passed: str, doc: str | None
) -> Any:
    names = [x.name for x in arguments]
    aliases = {alias: x for alias, x in NUMPY_KEYWORDS.items() if x in names and alias not in names}
    aliases |= {"self": "input"} if name in _TAKE_SELF else {}
    extra = [Parameter(alias, Parameter.KEYWORD_ONLY, default=None) for alias in aliases]
    # A required argument may come by its alias, so Python cannot be the one to miss it.
    optional_from = min(map(names.index, aliases.values()), default=len(names))
    required = [x.name for x in arguments[optional_from:] if x.default is x.empty]
    defaults = {x.name: _MISSING if x.name in required else x.default for x in arguments + extra}

    variadic = next((x.name for x in arguments if x.kind == x.VAR_POSITIONAL), None)
    listed = []
    for each in arguments + extra:
        if each.name == variadic:
            listed += ["*_rest", f"{variadic}=None"]
            continue
        if each.kind == each.KEYWORD_ONLY and not variadic and "*" not in listed:
            listed.append("*")
        has_default = defaults[each.name] is not each.empty
        listed.append(f"{each.name}=_defaults[{each.name!r}]" if has_default else each.name)
    lines = [f"def front({', '.join(listed)}):"]
    if variadic:
        by_keyword = f"_by_keyword(_name, {variadic!r}, {variadic}, _rest)"
        lines += [f"{variadic} = _rest if {variadic} is None else {by_keyword}"]
    for alias, x in aliases.items():
        unset = f"{x} is _defaults[{x!r}]"
        lines += [f"if {alias} is not None: {x} = _aliased(_name, {alias!r}, {alias}, {unset})"]
    lines += [f"if {x} is _MISSING: _missed(_name, {x!r})" for x in required]
    call = f"(_name, dict({', '.join(f'{x}={x}' for x in names)}))"
    lines += [f"if _interceptor(): return _interceptor(){call}"]
    lines += [f"try: return _run({passed})", "except _ContainerFound: pass"]
    lines += [f"return _on_containers{call}"]

    scope = {**_HELPERS, "_name": name, "_run": run, "_defaults": defaults}
    exec(compile("\n    ".join(lines), f"<fastops.{name}>", "exec"), scope)
    return _present(scope["front"], name, arguments + [x for x in extra if x.name != "self"], doc)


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
    "_MISSING": _MISSING,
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
