"""The decorators that define ops."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import ArrayLike

from fastops._core.imports import import_module
from fastops._core.promotion import Rule
from fastops._core.registry import Op, OpKind, register
from fastops._dispatch import wrappers
from fastops._dispatch.call import Dispatcher
from fastops._dispatch.coercion import Tensor
from fastops._dispatch.wrappers import target
from fastops._jit import native
from fastops._kernels.map.pointwise import Parameter, Pointwise
from fastops._plan.refs import Ref
from fastops._simd.lang.complex import Number

Out: TypeAlias = Tensor | None
Dims: TypeAlias = int | Sequence[int] | None
Formula: TypeAlias = Callable[..., Number]
_IN_PLACE_OVERLOAD = re.compile(r"(__i\w+__|\w+[^_]_)(\.|$)")

__all__ = [
    "ArrayLike",
    "Dims",
    "OpKind",
    "Out",
    "Parameter",
    "Ref",
    "Tensor",
    "kernel",
    "operator",
    "planned",
    "pointwise",
    "target",
]


class PointwiseOp(staticmethod):
    """A function with a lazy `ufunc`. As a staticmethod, it is called and documented like one."""

    def __init__(self, function: Callable[..., Any], kernel: Pointwise) -> None:
        super().__init__(function)
        self._kernel = kernel
        self._ufunc: np.ufunc | None = None

    @property
    def ufunc(self) -> np.ufunc:
        """The op as a NumPy ufunc, with its optional settings at their defaults."""
        if self._ufunc is None:
            with native.compiling():
                from fastops._kernels.map.ufuncs import build_ufunc

                self._ufunc = self._ufunc or build_ufunc(self._kernel, self.__name__, self.__doc__)
        return self._ufunc

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it meets the op in a user's `@njit` code."""
        return import_module("fastops._kernels.map.jitted").dispatcher_of(self)._numba_type_

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__module__}.{self.__name__}>"


if TYPE_CHECKING:  # how the stubs spell containers and a PointwiseOp

    class _Labelled(Protocol):
        """An object of xarray or pandas, known by a method so that neither need be installed."""

        @property
        def fillna(self) -> Any: ...

    class _Lazy(Protocol):
        """A Dask array."""

        @property
        def compute(self) -> Any: ...

    Container: TypeAlias = _Labelled | _Lazy
    _Same = TypeVar("_Same", bound=Container)
    _Arguments = ParamSpec("_Arguments")
    _Rest = ParamSpec("_Rest")

    class HasUfunc(Protocol[_Arguments]):
        """A container in gives its like out. With one in second place, either may lead."""

        ufunc: np.ufunc

        @overload
        def __call__(  # type: ignore[overload-overlap]
            self, first: Container, /, *args: Any, out: Tensor, **kwargs: Any
        ) -> Tensor: ...
        @overload
        def __call__(self, first: Any, second: Container, /, *args: Any, **kwargs: Any) -> Any: ...
        @overload
        def __call__(  # type: ignore[overload-overlap]
            self: "HasUfunc[Concatenate[Any, _Rest]]",
            first: _Same,
            /,
            *args: _Rest.args,
            **kwargs: _Rest.kwargs,
        ) -> _Same: ...
        @overload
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
    in_place: bool = False,
    takes_self: bool = False,
    takes_out: bool = True,
    direct_at_first: bool = False,
    **facts: Any,
) -> Callable[[Callable[..., Any]], Any]:
    """Publish a function, planned, direct or `direct_at_first` as `_dispatch/call.py` explains.

    `kernel` gives its `ufunc`, and makes it pointwise. `in_place` adds the variant `name_`.
    `takes_self` accepts torch's other name for `input`. It gains `out=` unless it is a view, ends
    in an underscore, or not `takes_out`. `facts` are fields of its `Op`, with `aten` and `writes`
    as strings of words.
    """

    def publish(function: Callable[..., Any]) -> Any:
        op = _record(name or function.__name__, function, kernel, facts)
        adds_out = takes_out and op.kind != OpKind.VIEW and not op.name.endswith("_")
        dispatcher = Dispatcher(op.name, function, adds_out, op.writes, direct_at_first)
        return _register(
            op, wrappers.of_function(dispatcher, takes_self), kernel, aliases, in_place
        )

    return publish


def pointwise(
    rule: Rule,
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    in_place: bool = False,
    takes_self: bool = False,
    inplace_flag: bool = False,
    **options: Any,
) -> Callable[[Formula], Any]:
    """Publish a formula as an op with the same arguments and `out=`. See `operator` for the rest.

    `inplace_flag` adds the `inplace` argument of `torch.nn.functional`'s activations. `options` are
    facts, or arguments of `Pointwise`.
    """

    def publish(formula: Formula) -> Any:
        public = name or formula.__name__
        facts = {key: x for key, x in options.items() if key in Op.__dataclass_fields__}
        hooks = {key: x for key, x in options.items() if key not in facts}
        kernel = Pointwise(public, formula, rule, **hooks)
        op = _record(public, formula, kernel, {"passes_floats": True, **facts})
        wrapper = wrappers.of_kernel(public, kernel, inplace_flag, takes_self)
        return _register(op, wrapper, kernel, aliases, in_place)

    return publish


def planned(
    name: str, *, writes: str = "", direct_at_first: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Dispatch a private function of `Ref`s as an op's, for direct functions to call on arrays.

    It gains `out=`, and errors carry `name`.
    """
    return lambda function: wrappers.of_private_function(
        Dispatcher(name, function, True, writes.split(), direct_at_first)
    )


def _record(name: str, function: Any, kernel: Pointwise | None, facts: dict[str, Any]) -> Op:
    words = {key: tuple(facts.get(key, "").split()) for key in ("aten", "writes")}
    kind = OpKind.POINTWISE if kernel else OpKind.OTHER
    return Op(name, function, **{"kind": kind, **facts, **words})


def _register(
    op: Op, wrapper: Any, kernel: Pointwise | None, aliases: Sequence[str], in_place: bool
) -> Any:
    function = PointwiseOp(wrapper, kernel) if kernel else wrapper
    writing = tuple(x for x in op.aten if in_place and _IN_PLACE_OVERLOAD.match(x))
    plain = tuple(x for x in op.aten if x not in writing)
    variant, written = wrappers.in_place_variant(op.name, wrapper) if in_place else (None, "")
    for name in (op.name, *aliases):
        original = None if name == op.name else op.name
        spelled = dataclasses.replace(op, name=name, function=function, alias_of=original)
        register(dataclasses.replace(spelled, aten=() if original else plain))
        if variant and "." not in name:
            changes = {"name": f"{name}_", "function": variant, "writes": (written, *op.writes)}
            changes |= {
                "alias_of": original and f"{op.name}_",
                "in_place_of": name,
                "max_ulp": None,
            }
            register(dataclasses.replace(spelled, aten=() if original else writing, **changes))
    return function
