"""Whole NumPy programs, unchanged: on plain arrays, on `Array`s, under `accelerate` and fused."""

import numpy as np

import fastops as fo

from .common import _Timed, data


def heat(start):
    """A stencil in a time loop: slices, temporaries and writes in place."""
    plate = start.copy()
    for _ in range(40):
        inner = plate[1:-1, 1:-1]
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        inner += 0.2 * (around - 4 * inner)
        plate[0], plate[-1] = plate[1], plate[-2]
    return plate


def kmeans(points):
    """Broadcasting, reductions over short axes, and masks."""
    centres = points[:12]
    for _ in range(3):
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        centres = np.stack([points[nearest == k].mean(axis=0) for k in range(len(centres))])
    return centres


def survey(answers):
    """Data analysis: gaps, outliers, quantiles, groups and correlations."""
    answers = np.where(answers > 1.95, np.nan, answers)
    filled = np.where(np.isnan(answers), np.nanmedian(answers, axis=0), answers)
    clipped = np.clip(filled, *np.percentile(filled, [1, 99], axis=0))
    scores = (clipped - clipped.mean(axis=0)) / clipped.std(axis=0)
    groups = np.searchsorted(np.linspace(-2, 2, 9), scores[:, 0])
    totals = np.bincount(groups, weights=scores[:, 1])
    return totals, np.histogram(scores, 50)[0], scores.T @ scores / len(scores)


def orbit(state):
    """A loop over arrays of three elements, where only the cost of a call counts."""
    position, velocity = state[0].copy(), state[1] / 4
    for _ in range(4000):
        velocity -= 1e-3 * position / np.sqrt(np.dot(position, position)) ** 3
        position += 1e-3 * velocity
    return position


def tridiagonal(bands):
    """A recurrence over single elements, forwards and then back."""
    lower, upper, x = bands[0] / 4, bands[1] / 4, bands[2].copy()
    for i in range(1, len(x)):
        pivot = 1 - lower[i] * upper[i - 1]
        upper[i] /= pivot
        x[i] = (x[i] - lower[i] * x[i - 1]) / pivot
    for i in range(len(x) - 2, -1, -1):
        x[i] -= upper[i] * x[i + 1]
    return x


PROGRAMS = {
    "heat": (heat, (400, 400)),
    "kmeans": (kmeans, (20_000, 8)),
    "survey": (survey, (50_000, 12)),
    "orbit": (orbit, (2, 3)),
    "tridiagonal": (tridiagonal, (3, 40_000)),
}


class Programs(_Timed):
    params = (list(PROGRAMS), ["numpy", "Array", "accelerate", "fuse"])
    param_names = ["program", "door"]

    def setup(self, program, door):
        self.op, shape = PROGRAMS[program]
        x = data("float64", shape)
        self.switch = fo.accelerate() if door == "accelerate" else None
        self.op = fo.fuse(self.op) if door == "fuse" else self.op
        self.arguments = [fo.asarray(x) if door == "Array" else x]
        self.op(*self.arguments)

    def teardown(self, *_):
        if self.switch:
            self.switch.restore()
