"""Whole NumPy programs, unchanged: on plain arrays, on `Array`s, under `accelerate` and fused."""

from functools import partial

import numba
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


def life(noise):
    """Conway's game on a torus: rolls of bytes, and logic."""
    alive = (noise > 1.4).astype(np.uint8)
    for _ in range(30):
        column = alive + np.roll(alive, 1, 0) + np.roll(alive, -1, 0)
        block = column + np.roll(column, 1, 1) + np.roll(column, -1, 1)
        alive = ((block == 3) | ((block == 4) & (alive == 1))).astype(np.uint8)
    return alive


def traffic(start):
    """A conservation law on a line, in many steps over arrays that fit the cache."""
    density = start / 2
    for _ in range(600):
        flow = density * (1 - density)
        between = 0.5 * (flow[1:] + flow[:-1]) - 0.5 * (density[1:] - density[:-1])
        density[1:-1] -= 0.4 * (between[1:] - between[:-1])
    return density


def distances(places):
    """Trigonometry on all pairs: how near each place on a sphere is to the others."""
    latitude, longitude = places[0] - 1, places[1] * 3
    north = np.sin((latitude[:, None] - latitude) / 2) ** 2
    east = np.sin((longitude[:, None] - longitude) / 2) ** 2
    angle = 2 * np.arcsin(np.sqrt(north + np.cos(latitude)[:, None] * np.cos(latitude) * east))
    return np.exp(-4 * angle).sum(axis=1)


def spectrogram(signal):
    """Windows, FFTs and logarithms."""
    frames = (signal - signal.mean()).reshape(-1, 512) * np.hanning(512)
    spectra = np.fft.rfft(frames)
    return 10 * np.log10(spectra.real**2 + spectra.imag**2 + 1e-3)


def ridge(table):
    """Least squares by conjugate gradients. NumPy spends its time in BLAS."""
    features, target = table[1:] - table.mean(), table[0]
    residual = features @ target
    weights, direction = np.zeros(len(residual)), residual.copy()
    for _ in range(15):
        image = features @ (direction @ features) + direction
        before = residual @ residual
        length = before / (direction @ image)
        weights += length * direction
        residual -= length * image
        direction = residual + residual @ residual / before * direction
    return weights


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


def components(table):
    """Principal components, and the spread of the scores. NumPy spends its time in LAPACK."""
    centred = table - table.sum(axis=0) / len(table)
    _, strengths, axes = np.linalg.svd(centred, full_matrices=False)
    return strengths, np.sort(np.abs(centred @ axes[0]))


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


def warping(series):
    """Dynamic time warping: a table filled cell by cell."""
    first, second = series[0], series[1]
    cost = np.full((len(first) + 1, len(second) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(first)):
        for j in range(len(second)):
            cheapest = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = cheapest + abs(first[i] - second[j])
    return cost[-1]


# Each program's kind, and the shape of its argument.
PROGRAMS = {
    "heat": (heat, "stencil", (400, 400)),
    "life": (life, "stencil", (1000, 1000)),
    "traffic": (traffic, "stencil", (5000,)),
    "distances": (distances, "array mathematics", (2, 1000)),
    "spectrogram": (spectrogram, "array mathematics", (1 << 21,)),
    "ridge": (ridge, "array mathematics", (500, 4000)),
    "kmeans": (kmeans, "data analysis", (20_000, 8)),
    "survey": (survey, "data analysis", (50_000, 12)),
    "components": (components, "data analysis", (4000, 120)),
    "orbit": (orbit, "loop", (2, 3)),
    "tridiagonal": (tridiagonal, "loop", (3, 40_000)),
    "warping": (warping, "loop", (2, 250)),
}


def bind(name, way):
    """The program as a call without arguments. The caller switches `accelerate` on."""
    function, _, shape = PROGRAMS[name]
    x = data("float64", shape)
    function = {"fuse": fo.fuse, "njit": numba.njit}.get(way, lambda plain: plain)(function)
    return partial(function, fo.asarray(x) if way == "Array" else x)


class Programs(_Timed):
    params = (list(PROGRAMS), ["numpy", "Array", "accelerate", "fuse"])
    param_names = ["program", "way"]

    def setup(self, program, way):
        self.switch = fo.accelerate() if way == "accelerate" else None
        self.op, self.arguments = bind(program, way), ()
        self.op()

    def teardown(self, *_):
        if self.switch:
            self.switch.restore()
