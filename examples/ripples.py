"""Raindrops on a pond: the wave equation, written in place in a time loop, plain and fused."""

import time
from collections.abc import Callable

import numpy as np

import fastops as fo

SIDE, STEPS = 600, 200


def curvature(z: np.ndarray) -> np.ndarray:
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]


def rain(height: np.ndarray, speed: np.ndarray, rng: np.random.Generator) -> list[float]:
    """Advance both arrays in place. Returns the kinetic energy after every twentieth step."""
    energies = []
    for step in range(STEPS):
        if rng.random() < 0.1:
            row, column = rng.integers(10, SIDE - 10, 2)
            height[row - 2 : row + 3, column - 2 : column + 3] -= 1.0
        speed[1:-1, 1:-1] += 0.25 * curvature(height)
        speed *= 0.999
        height += speed
        height[0], height[-1] = height[1], height[-2]  # two banks reflect the waves
        if step % 20 == 0:
            energies.append(float(np.sum(speed**2) / 2))
    return energies


def timed(simulate: Callable[..., list[float]]) -> tuple[float, np.ndarray, list[float]]:
    height, speed = np.zeros((SIDE, SIDE)), np.zeros((SIDE, SIDE))
    start = time.perf_counter()
    energies = simulate(height, speed, np.random.default_rng(0))
    return time.perf_counter() - start, height, energies


def main() -> None:
    fused = fo.fuse(rain)
    fused.explain(np.zeros((SIDE, SIDE)), np.zeros((SIDE, SIDE)), np.random.default_rng(0))
    plain_seconds, want, want_energies = timed(rain)
    fused_seconds, height, energies = timed(fused)
    np.testing.assert_allclose(height, want, atol=1e-12)
    np.testing.assert_allclose(energies, want_energies)
    print(f"\nNumPy {plain_seconds:.2f} s, fused {fused_seconds:.2f} s")


if __name__ == "__main__":
    main()
