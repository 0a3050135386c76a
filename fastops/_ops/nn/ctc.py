"""The loss of connectionist temporal classification."""

from typing import Literal

import numpy as np
from numpy import ndarray

from fastops._core import dtypes as dt
from fastops._kernels.copy.strided import contiguous
from fastops._kernels.nn.ctc import Options, align
from fastops._ops.define import Ref, operator
from fastops._ops.nn.losses import common_of, reduction_of, with_each_reduction
from fastops._ops.reduce import totals
from fastops._ops.samples import Call, Data
from fastops._ops.settings import check_flags
from fastops._plan.operands import as_int
from fastops._plan.refs import new
from fastops._plan.steps import Host, host_step, step

_NAME = "ctc_loss"


def _find_spans(
    spans: ndarray, frames: int, target_shape: tuple[int, ...], *given: ndarray
) -> None:
    """Fill in what the kernel needs to know of each sample, and check it."""
    limits = ("input_lengths", frames), ("target_lengths", target_shape[-1])
    for column, lengths, (label, most) in zip(spans.T, given, limits, strict=False):
        column[...] = lengths.reshape(-1)
        if (wrong := column[(column < 0) | (column > most)]).size:
            raise ValueError(f"{_NAME}: {label} must lie in [0, {most}], got {wrong[0]}")
    if len(target_shape) == 2:
        spans[:, 2] = np.arange(len(spans)) * target_shape[1]
        return
    ends = np.cumsum(spans[:, 1])
    if ends[-1] != target_shape[0]:
        raise ValueError(
            f"{_NAME}: target_lengths add up to {ends[-1]}, but there are {target_shape[0]} targets"
        )
    spans[:, 2] = ends - spans[:, 1]


def _refuse_labels(targets: ndarray, spans: ndarray, classes: int) -> None:
    used = np.concatenate([targets.reshape(-1)[at : at + length] for _, length, at in spans])
    label = used[(used < 0) | (used >= classes)][0]
    raise IndexError(f"{_NAME}: target {label} is out of range for {classes} classes")


def _samples(d: Data) -> list[Call]:
    frames, samples, classes = max(d.n // 4, 4), max(d.n // 16, 2), 64
    targets = d.indices(samples, frames // 4, below=classes - 1) + 1
    lengths = np.full(samples, frames), np.full(samples, frames // 4)
    return with_each_reduction(d(frames, samples, classes), targets, *lengths)


@operator(samples=_samples, domain=(-6, -3), aten="ctc_loss.IntList ctc_loss.Tensor")
def ctc_loss(
    log_probs: Ref,
    targets: Ref,
    input_lengths: Ref,
    target_lengths: Ref,
    blank: int = 0,
    reduction: Literal["none", "mean", "sum"] = "mean",
    zero_infinity: bool = False,
) -> Ref:
    """-log of the total probability of the alignments of each target with its frames.

    `log_probs` is (T, [N,] C). `targets` is (N, S) with padding, or all targets end to end. The
    mean first divides each loss by its target's length. A target that no alignment gives costs
    inf, or 0 with `zero_infinity`.
    """
    mode = reduction_of(_NAME, reduction, None, None)
    check_flags(_NAME, zero_infinity=zero_infinity)
    dtype = common_of(_NAME, [dt.canonical(_NAME, log_probs.dtype)], dt.FLOATING)
    if log_probs.ndim not in (2, 3) or not log_probs.size:
        raise ValueError(
            f"{_NAME}: log_probs must be a non-empty (T, [N,] C), got {log_probs.shape}"
        )
    scores = log_probs if log_probs.ndim == 3 else log_probs[:, None]
    frames, samples, classes = scores.shape
    if not 0 <= (blank := as_int(_NAME, "blank", blank)) < classes:
        raise ValueError(f"{_NAME}: blank must be one of the {classes} classes, got {blank}")
    lengths = {"input_lengths": input_lengths, "target_lengths": target_lengths}
    for label, each in {"targets": targets, **lengths}.items():
        if each.size and dt.canonical(_NAME, each.dtype) not in dt.INTEGER:
            raise TypeError(f"{_NAME}: {label} must be integers, got {each.dtype}")
        if label in lengths and each.size != samples:
            raise ValueError(f"{_NAME}: {label} has shape {each.shape}, for {samples} samples")
    if not targets.ndim or targets.shape[:-1] not in ((), (samples,)):
        raise ValueError(f"{_NAME}: targets must be 1-d or ({samples}, S), got {targets.shape}")

    spans = new((samples, 3), dt.INT64)
    host_step(_find_spans, spans, frames, targets.shape, *lengths.values())
    targets = contiguous(targets, dt.INT64)
    if scores.strides[-1] != scores.itemsize:
        scores = contiguous(scores, dtype)
    options = Options(blank, bool(zero_infinity), mode == "mean")
    refusal = Host(_refuse_labels, targets, spans, classes)
    losses = new(log_probs.shape[1:-1], dt.FLOAT64)
    step(align, losses, scores, targets, spans, options, refusal)
    return contiguous(losses if mode == "none" else getattr(totals, mode)(losses), dtype)
