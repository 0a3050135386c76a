"""What the ULP bounds of J, Y, K and Ai leave unsaid."""

import accuracy
import numpy as np
import pytest
from accuracy.reference import mp

import fastops as fo

MPMATHS = {
    "airy_ai": mp.airyai,
    **{f"bessel_j{n}": lambda x, n=n: mp.besselj(n, x) for n in (0, 1)},
    **{f"bessel_y{n}": lambda x, n=n: mp.bessely(n, x) for n in (0, 1)},
    **{f"modified_bessel_k{n}": lambda x, n=n: mp.besselk(n, x) for n in (0, 1)},
    "scaled_modified_bessel_k1": lambda x: mp.besselk(1, x) * mp.exp(x),
}


@pytest.mark.parametrize("name", MPMATHS)
def test_the_reference_is_mpmaths_function(name):
    points = [1e-9, 0.7, 20.5, 59.5, 60.5, 200.25]
    if name.startswith(("airy", "bessel_j")):
        points += [-0.7, -20.5, -21.5, -1e9]
    for x in points:
        exact = accuracy.REFERENCES[f"special.{name}"](x)
        assert mp.almosteq(exact, MPMATHS[name](mp.mpf(x)), 1e-25, 0), x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_airy_keeps_within_its_waves_where_their_phase_is_lost(dtype):
    x = -np.geomspace(1e9, np.finfo(dtype).max / 2, 500).astype(dtype)
    shares = abs(fo.special.airy_ai(x)) * np.sqrt(np.pi * np.sqrt(-x))
    assert 0.99 < shares.max() < 1 + 1e-6
