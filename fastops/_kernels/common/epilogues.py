"""What a product or a convolution can do to its sums before it leaves them."""

import abc
from collections.abc import Callable
from typing import TypeAlias

from fastops._core import dtypes as dt
from fastops._plan.refs import Ref
from fastops._plan.steps import Step
from fastops._simd.lang.lanes import Lanes

# A traced formula of one value. Kernels are cached by it, so reuse the object.
Activation: TypeAlias = Callable[[Lanes], Lanes]


class HasEpilogue(abc.ABC):
    """The `plan` of a step that can take over the pointwise work that follows it."""

    @abc.abstractmethod
    def with_epilogue(
        self, step: Step, out: Ref, addend: Ref | None, activation: Activation | None
    ) -> Step | None:
        """A step that writes activation(step's result + addend) to `out`, or None if it cannot.

        `out` and `addend` have the shape and dtype of the result, and `out` overlaps nothing.
        """


def can_extend(
    out: Ref,
    own_activation: Activation | None,
    own_residual: Ref | None,
    addend: Ref | None,
    activation: Activation | None,
) -> bool:
    """Whether the new work fits the order of every epilogue: a bias, a residual, an activation."""
    if out.dtype not in (dt.FLOAT32, dt.FLOAT64):  # half types would skip a rounding
        return False
    if own_activation is not None:
        return addend is None and activation is None
    return addend is None or own_residual is None
