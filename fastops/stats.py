"""Moving, grouped and NaN-skipping statistics, with the names of numbagg and bottleneck."""

from fastops._stats.moving import (
    move_argmax,
    move_argmin,
    move_corr,
    move_cov,
    move_max,
    move_mean,
    move_median,
    move_min,
    move_quantile,
    move_rank,
    move_std,
    move_sum,
    move_var,
)

__all__ = [
    "move_argmax",
    "move_argmin",
    "move_corr",
    "move_cov",
    "move_max",
    "move_mean",
    "move_median",
    "move_min",
    "move_quantile",
    "move_rank",
    "move_std",
    "move_sum",
    "move_var",
]
