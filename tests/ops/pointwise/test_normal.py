"""erf, erfc, the normal distribution and their inverses: what a bound in ULP does not show."""

import numpy as np
import pytest

import fastops as fo

for_each_width = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def test_log_ndtr_keeps_both_tails():
    x = np.resize([5.625, 9.5, -45.0], 67)
    exact = np.resize([-9.275398777577332e-09, -1.0494515075362608e-21, -1017.2260942419524], 67)
    np.testing.assert_allclose(fo.special.log_ndtr(x), exact, rtol=2e-15)


@for_each_width
def test_landmarks_are_exact(dtype):
    far = np.linspace(6, 50, 99, dtype=dtype)
    assert (fo.erf(far) == 1).all()
    assert (fo.erfc(-far) == 2).all()
    for name, x, value in [("erfc", 0, 1), ("erfcx", 0, 1), ("ndtr", 0, 0.5), ("ndtri", 0.5, 0)]:
        assert getattr(fo.special, name)(dtype(x)) == value, name


@for_each_width
def test_erf_never_passes_one(dtype):
    assert fo.erf(np.linspace(3, 6, 100_000, dtype=dtype)).max() == 1


@for_each_width
@pytest.mark.parametrize(
    ("name", "usual", "rare"),
    [
        ("erf", (-4, 4), np.nan),
        ("erfc", (-11, 11), 10),
        ("erfcx", (0, 10), -1),
        ("erfcx", (-9, 10), 1e9),
        ("ndtr", (-15, 15), -14),
        ("log_ndtr", (-14, 14), -1e9),
        ("erfinv", (-1, 1), 1),
        ("ndtri", (0, 1), 1e-30),
    ],
)
def test_a_rare_neighbour_changes_nothing(name, usual, rare, dtype):
    function = getattr(fo.special, name)
    x = np.linspace(*usual, 4001, dtype=dtype)
    mixed = np.column_stack([x, np.full_like(x, rare)])
    np.testing.assert_array_equal(function(mixed)[:, 0], function(x))


def test_erf_has_the_same_bits_through_its_ufunc():
    x = np.linspace(-4, 4, 4001, dtype=np.float32)[::3]
    np.testing.assert_array_equal(fo.erf.ufunc(x), fo.erf(x))
