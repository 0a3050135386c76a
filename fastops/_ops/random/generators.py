"""Where the key of each draw comes from."""

import os
from typing import Any

import numpy as np
from numpy.random import Generator

from fastops._core.dtypes import FLOAT64
from fastops._kernels.random.philox import KEY_LENGTH
from fastops._plan import refs, steps
from fastops._plan.operands import as_int

_default = np.random.default_rng()


def manual_seed(seed: int) -> Generator:
    """Seed the generator that random ops use when they are given none, and return it."""
    global _default
    seed = as_int("manual_seed", "seed", seed)
    if not -(2**63) <= seed < 2**64:
        raise ValueError(f"manual_seed: the seed must fit 64 bits, got {seed}")
    _default = generator = np.random.default_rng(seed % 2**64)
    return generator


def _start_afresh() -> None:
    global _default
    _default = np.random.default_rng()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def check_generator(name: str, generator: Any) -> None:
    if generator is not None and not isinstance(generator, Generator):
        kind = f"{type(generator).__module__}.{type(generator).__name__}"
        raise TypeError(f"{name}: generator must be a np.random.Generator, got {kind}")


def _draw_key(key: np.ndarray, generator: Generator | None) -> np.ndarray:
    return (generator or _default).random(out=key)


def new_key(name: str, generator: Generator | None, is_deferred: bool) -> refs.AnyArray:
    """A plan draws its key each time that it runs."""
    check_generator(name, generator)
    if is_deferred:
        return steps.host_step(_draw_key, refs.new((KEY_LENGTH,), FLOAT64), generator)
    return _draw_key(np.empty(KEY_LENGTH), generator)
