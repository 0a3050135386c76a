"""Data with missing values, and a comparison with a result in higher precision."""

import numpy as np


def gappy(*shape, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.2, np.nan, rng.normal(size=shape)).astype(dtype)


def assert_near(got, want, tolerance=1e-11):
    assert np.shape(got) == np.shape(want)
    got, want = np.asarray(got, "f8"), np.asarray(want, "f8")
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
