"""What an inexact op is held to."""

import dataclasses
import math
from collections.abc import Callable

import mpmath
import numpy as np
from numpy import nan

mp = mpmath.mp.clone()
mp.prec = 100
FAR = 4096  # beyond this, exponentials have left the range of every dtype


def bounded(x):
    return mp.mpf(max(-FAR, min(x, FAR)))


def limits(*values):
    """The results at -inf, -0, +0 and +inf."""
    table = dict(zip(("-inf", "-0.0", "0.0", "inf"), values, strict=True))
    return lambda x: table.get(str(x), nan)


@dataclasses.dataclass(frozen=True)
class Reference:
    exact: Callable  # in mpmath, for finite, nonzero arguments; a complex result means NaN
    at_edges: Callable  # for zeros, infinities and NaN
    samplers: tuple[Callable, ...]
    arity: int = 1
    keywords: dict = dataclasses.field(default_factory=dict)
    scale: Callable | None = None  # a magnitude whose ULP is the unit, if above the result's
    bounds: tuple[float, float] | None = None  # ULP in float32 and float64, if not the op's own

    def __call__(self, *arguments):
        if not all(x and math.isfinite(x) for x in arguments):
            with np.errstate(all="ignore"):
                return float(self.at_edges(*arguments))
        result = self.exact(*map(mp.mpf, arguments))
        return nan if isinstance(result, mp.mpc) else result
