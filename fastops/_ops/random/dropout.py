"""Dropout: a random mask, and then a pointwise kernel. Other ops may call these on `Ref`s."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from fastops._core import dtypes as dt
from fastops._core.promotion import FLOATS
from fastops._kernels.copy.strided import copied, copy_into
from fastops._kernels.random.samplers import COIN
from fastops._ops.define import Out, Parameter, Tensor, kernel, operator, target
from fastops._ops.pointwise.activation import SELU_ALPHA, SELU_SCALE
from fastops._ops.random.drawing import draw, floating, probability, written_to
from fastops._ops.random.generators import check_generator
from fastops._ops.samples import Call, Data, call
from fastops._ops.settings import check_flags
from fastops._ops.shape.allocation import new_result
from fastops._plan.operands import check_out
from fastops._simd.lang.fused_multiply import fma
from fastops._simd.lang.lanes import Lanes, where

_SATURATION = SELU_ALPHA * SELU_SCALE  # -selu(-inf)
_FACTS: dict[str, Any] = {"is_random": True, "may_return_input": True}


@kernel("dropout", FLOATS)
def _scaled(input: Lanes, kept: Lanes, scale: Parameter) -> Lanes:
    return input * (kept * scale)


@kernel("alpha_dropout", FLOATS)
def _shifted(
    input: Lanes, kept: Lanes, scale: Parameter, shift: Parameter, dropped: Parameter
) -> Lanes:
    return fma(input, kept * scale, where(kept != 0, shift, dropped))


def _zeroing(input: Any, kept: Any, p: float, out: Out) -> Tensor:
    return _scaled.run(input, kept, 1 / (1 - p) if p < 1 else 0.0, out=out)


def _saturating(input: Any, kept: Any, p: float, out: Out) -> Tensor:
    """Dropped elements go to selu's lower limit. An affine map then restores mean and variance."""
    scale = 1 / math.sqrt((_SATURATION**2 * p + 1) * (1 - p)) if p < 1 else 0.0
    depth = _SATURATION * scale
    return _shifted.run(input, kept, scale, depth * p, depth * (p - 1), out=out)


def _drop(
    name: str,
    input: Any,
    p: Any,
    training: bool,
    generator: Generator | None,
    out: Out,
    leading: int | None = None,
    apply: Callable[..., Tensor] = _zeroing,
) -> Tensor:
    """One choice for each element, or for each index along the `leading` dims."""
    p = probability(name, p)
    check_flags(name, training=training)
    check_generator(name, generator)
    if not (training and p and input.size):
        return written_to(name, input, out)
    dtype, shape = floating(name, input.dtype), input.shape
    if leading is not None:
        if input.ndim < 2:
            raise ValueError(f"{name}: the input needs at least 2 dims, got shape {shape}")
        shape = shape[:leading] + (1,) * (input.ndim - leading)
    if out is not None:
        check_out(name, out, input.shape, dtype)
    # A mask as large as the input is cheapest in bytes, and a small one if it needs no converting.
    stored = dt.BOOL if leading is None else dtype
    return apply(input, draw(name, COIN, shape, stored, generator, 1 - p, model=input), p, out)


def _elements(d: Data) -> list[Call]:
    return [call(d.x, 0.25, True), call(d.x, 0.25, False)]


def _channels(dims: int) -> Callable[[Data], list[Call]]:
    return lambda d: [call(d.image(dims), 0.25, True)]


@operator(**_FACTS, in_place=True, aten="dropout dropout_", samples=_elements)
def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """Zero each element with probability `p`, and divide the others by 1 - p.

    Outside training it returns the input itself, as the other dropouts do.
    """
    return _drop("dropout", input, p, training, generator, target("dropout", input, inplace, out))


@operator(**_FACTS, samples=_channels(1))
def dropout1d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """`dropout` of whole channels of an (N, C, L) or (C, L) array."""
    if input.ndim not in (2, 3):
        raise ValueError(f"dropout1d: the input needs 2 or 3 dims, got shape {input.shape}")
    out = target("dropout1d", input, inplace, out)
    return _drop("dropout1d", input, p, training, generator, out, input.ndim - 1)


@operator(**_FACTS, samples=_channels(2))
def dropout2d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """`dropout` of whole channels of an (N, C, H, W) array. Three dims mean (N, C, L)."""
    out = target("dropout2d", input, inplace, out)
    return _drop("dropout2d", input, p, training, generator, out, 2)


@operator(**_FACTS, samples=_channels(3))
def dropout3d(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """`dropout` of whole channels of an (N, C, D, H, W) or (C, D, H, W) array."""
    out, leading = target("dropout3d", input, inplace, out), 2 if input.ndim == 5 else 1
    return _drop(
        "dropout3d", input, p, training, generator, out, None if input.ndim == 1 else leading
    )


@operator(**_FACTS, in_place=True, aten="feature_dropout feature_dropout_", samples=_channels(2))
def feature_dropout(
    input: Tensor, p: float, train: bool, *, generator: Generator | None = None, out: Out = None
) -> Tensor:
    """`dropout` of whole channels of an (N, C, ...) array."""
    return _drop("feature_dropout", input, p, train, generator, out, 2)


@operator(**_FACTS, in_place=True, aten="alpha_dropout alpha_dropout_", samples=_elements)
def alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """The dropout for `selu` networks, which keeps a mean of 0 and a variance of 1."""
    out = target("alpha_dropout", input, inplace, out)
    return _drop("alpha_dropout", input, p, training, generator, out, apply=_saturating)


@operator(
    **_FACTS,
    in_place=True,
    aten="feature_alpha_dropout feature_alpha_dropout_",
    samples=_channels(2),
)
def feature_alpha_dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = False,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """`alpha_dropout` of whole channels of an (N, C, ...) array."""
    out = target("feature_alpha_dropout", input, inplace, out)
    return _drop("feature_alpha_dropout", input, p, training, generator, out, 2, _saturating)


@operator(is_random=True, aten="native_dropout native_dropout.out", samples=_elements)
def native_dropout(
    input: Tensor, p: float, train: bool | None, *, generator: Generator | None = None
) -> tuple[Tensor, Tensor]:
    """`dropout`, and the mask of the elements that it kept. None for `train` means True."""
    name, train = "native_dropout", True if train is None else train
    p = probability(name, p)
    check_flags(name, train=train)
    if not train:
        check_generator(name, generator)
        copy_into(kept := new_result(name, [input], input.shape, dt.BOOL), np.array(True))
        return copied(input), kept
    floating(name, input.dtype)
    kept = draw(name, COIN, input.shape, dt.BOOL, generator, 1 - p, model=input)
    return _zeroing(input, kept, p, None), kept
