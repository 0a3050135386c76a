"""The decorators that define ops."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastops._core.promotion import Rule
from fastops._core.registry import Entry, register
from fastops._dispatch import wrappers
from fastops._dispatch.wrappers import target
from fastops._jit import native
from fastops._kernels.map.pointwise import Parameter, Pointwise
from fastops._simd.lang.complex import Number

Tensor: TypeAlias = NDArray[Any]
Out: TypeAlias = Tensor | None
Dims: TypeAlias = int | Sequence[int] | None
Formula: TypeAlias = Callable[..., Number]

__all__ = [
    "ArrayLike",
    "Dims",
    "Out",
    "Parameter",
    "Tensor",
    "kernel",
    "operator",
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
    in_place: bool = False,
    max_ulp: float | None = None,
) -> Callable[[Callable[..., Any]], Any]:
    """Publish a function. `kernel` gives its `ufunc`; `in-place variant` adds the in-place `name_`."""

    def publish(function: Callable[..., Any]) -> Any:
        public = name or function.__name__
        return _register(
            public, wrappers.of_function(public, function), kernel, aliases, in_place, max_ulp
        )

    return publish


def pointwise(
    rule: Rule,
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    in_place: bool = False,
    max_ulp: float | None = None,
    inplace_flag: bool = False,
    **hooks: Any,
) -> Callable[[Formula], Any]:
    """Publish a formula as an op with the same arguments and `out=`. See `operator` for the rest.

    `inplace_flag` adds the `inplace` argument of `torch.nn.functional`'s activations.
    """

    def publish(formula: Formula) -> Any:
        public = name or formula.__name__
        engine = Pointwise(public, formula, rule, **hooks)
        front = wrappers.of_kernel(public, engine, inplace_flag)
        return _register(public, front, engine, aliases, in_place, max_ulp)

    return publish


def _register(
    name: str,
    front: Callable[..., Any],
    kernel: Pointwise | None,
    aliases: Sequence[str],
    in_place: bool,
    max_ulp: float | None,
) -> Any:
    op = PointwiseOp(front, kernel) if kernel else front
    in_place = wrappers.in_place_variant(name, front) if in_place else None
    for spelling in (name, *aliases):
        original = None if spelling == name else name
        register(Entry(spelling, op, alias_of=original, max_ulp=max_ulp))
        if in_place and "." not in spelling:
            register(Entry(f"{spelling}_", in_place, original and f"{name}_", spelling))
    return op
