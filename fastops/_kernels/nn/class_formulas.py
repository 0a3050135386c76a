"""What each loss over classes computes for its samples."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fastops._core.dtypes import BOOL, FLOAT64, INT64
from fastops._kernels.nn.class_loops import SCORES, TARGET, WEIGHT, Classes, Outcome, Samples
from fastops._kernels.nn.class_plans import Loss
from fastops._simd.folds import basic as folds
from fastops._simd.folds.rows import Peak
from fastops._simd.lang.flow import Variable, repeat_while, steps, when
from fastops._simd.lang.lanes import Lanes, at_least, at_most, constant, lane_numbers, where
from fastops._simd.lang.memory import Pointer
from fastops._simd.math.exponential import exp
from fastops._simd.math.logarithm import log1p

WINDOW = 2048  # classes that multilabel_margin holds at once


class _Labels:
    """Each sample's class, with 0 in place of one that is ignored or out of range."""

    def __init__(self, samples: Samples, may_ignore: bool = True) -> None:
        given = samples.at_class(TARGET)
        exists = (given >= 0) & (given < samples.classes)
        self.ignored = (given == samples.integer_setting) & may_ignore
        self.bad = ~exists & ~self.ignored
        self.number = where(exists, given, 0)
        self.score = samples.pick(SCORES, self.number)
        weight = samples.pick(WEIGHT, self.number) if samples.weighted else self.score.like(1)
        self.weight = weight.to(FLOAT64)

    def outcome(self, loss: Lanes) -> Outcome:
        return Outcome(where(self.ignored, 0, loss), where(self.ignored, 0, self.weight), self.bad)


def _negative_log_likelihood(samples: Samples) -> Outcome:
    labels = _Labels(samples)
    return labels.outcome(-labels.score.to(FLOAT64) * labels.weight)


NEGATIVE_LOG_LIKELIHOOD = Loss(_negative_log_likelihood, passes=0)


def _surprise(
    samples: Samples, mass: Callable[[Classes], Lanes] | None
) -> tuple[Callable[[Lanes], Lanes], Any]:
    """-log_softmax as a function of a score, and its sum over the classes, weighted by `mass`.

    It is (peak - score) + log(sum(exp(scores - peak))), two parts that cannot cancel.
    """
    (peak,) = samples.fold(Peak(samples.dtype), lambda at: [at.load(SCORES)], prefetches=False)

    def terms(at: Classes) -> Sequence[Lanes]:
        gap = at.load(SCORES) - peak
        if mass is None:
            return [exp(gap)]
        share = mass(at)
        return [exp(gap), share, where(share == 0, 0, share * gap)]  # 0 log(0) is 0

    total, *sums = samples.fold(folds.Sum(samples.dtype), terms, 3 if mass else 1)
    log_total = log1p(at_least(total - 1, 0).to(samples.dtype)).to(FLOAT64)
    expected = sums[0] * log_total - sums[1] if mass else None
    return lambda score: (peak.to(FLOAT64) - score.to(FLOAT64)) + log_total, expected


def _class_weight(samples: Samples, at: Classes) -> Lanes:
    weight = at.load(WEIGHT) if samples.weighted else at.number.like(1)
    return weight.to(samples.dtype)


@functools.cache
def cross_entropy_of_indices(smooths: bool) -> Loss:
    def formula(samples: Samples) -> Outcome:
        labels, smoothing = _Labels(samples), samples.real_setting
        mass = functools.partial(_class_weight, samples) if smooths else None
        surprise, of_all = _surprise(samples, mass)
        loss = surprise(labels.score) * labels.weight
        if smooths:
            loss = loss * (1 - smoothing) + of_all * (smoothing / samples.classes.to(FLOAT64))
        return labels.outcome(loss)

    return Loss(formula, passes=2)


def _cross_entropy_of_probabilities(samples: Samples) -> Outcome:
    smoothing = samples.real_setting
    kept = (1 - smoothing).to(samples.dtype)
    floor = (smoothing / samples.classes.to(FLOAT64)).to(samples.dtype)
    _, loss = _surprise(
        samples, lambda at: (at.load(TARGET) * kept + floor) * _class_weight(samples, at)
    )
    share = (samples.classes > 0).to(FLOAT64).spread(samples.width)
    return Outcome(loss, share, constant(False, BOOL, samples.width))


CROSS_ENTROPY_OF_PROBABILITIES = Loss(_cross_entropy_of_probabilities, passes=2)


def _hinge(score: Lanes, right: Lanes, margin: Lanes | float) -> Lanes:
    """The scores are subtracted first, so a common offset costs nothing. As in torch, NaN is 0."""
    excess = (score - right) + margin
    return where(excess > 0, excess, 0)


@functools.cache
def multi_margin(squares: bool) -> Loss:
    def formula(samples: Samples) -> Outcome:
        labels, margin = _Labels(samples, may_ignore=False), samples.real_setting.to(samples.dtype)
        own = labels.number.to(samples.class_dtype)

        def terms(at: Classes) -> Sequence[Lanes]:
            hinge = where(at.number == own, 0, _hinge(at.load(SCORES), labels.score, margin))
            return [hinge * hinge if squares else hinge]

        (mean,) = samples.fold(folds.Mean(samples.dtype), terms)
        return Outcome(mean * labels.weight, mean.like(1), labels.bad)

    return Loss(formula, passes=1)


def _listed_labels(samples: Samples) -> Iterator[Lanes]:
    """A loop over one sample's targets, up to the first that is not a class."""
    slot = Variable(constant(0, INT64))

    def label() -> Lanes:
        return samples.at_class(TARGET, at_most(slot.value, samples.classes - 1))

    with repeat_while(
        lambda: (slot.value < samples.classes) & (label() >= 0) & (label() < samples.classes)
    ):
        yield label()
        slot.value += 1


def _multilabel_margin(samples: Samples) -> Outcome:
    """Each window of scores is copied with -inf for the labels, which no hinge then counts."""
    classes, width, adder = samples.classes, samples.run_length, folds.Mean(samples.dtype)

    def out_of_range(at: Classes) -> Sequence[Lanes]:
        return [((label := at.load(TARGET)) < -1) | (label >= classes)]

    (bad,) = samples.fold(folds.Max(BOOL), out_of_range)

    def hinges(start: Lanes, stop: Lanes) -> list[Any]:
        window = Pointer.on_stack(samples.dtype, WINDOW)
        total = Variable(adder.start(constant(0, samples.dtype, width)))
        for first in steps(start, stop, WINDOW):
            length = at_most(stop - first, WINDOW)
            for index in steps(0, length, width):
                scores = samples.run_of(SCORES, first + index, length - index)
                exists = lane_numbers(INT64, width) < length - index
                (window + index).store(where(exists, scores, -math.inf))
            for label in _listed_labels(samples):
                with when((label >= first) & (label < first + length)):
                    window[label - first] = constant(-math.inf, samples.dtype)
            for label in _listed_labels(samples):
                right = samples.at_class(SCORES, label)
                for index in steps(0, length, width):
                    hinge = _hinge((window + index).load(width), right, 1)
                    total.value = adder.step(total.value, hinge, index)
        return [adder.finish(adder.collapse(total.value), classes.to(FLOAT64))]

    (mean,) = samples.make_pass(adder, hinges)
    return Outcome(mean, mean.like(1), bad)


MULTILABEL_MARGIN = Loss(_multilabel_margin, passes=2, one_sample_at_a_time=True)
