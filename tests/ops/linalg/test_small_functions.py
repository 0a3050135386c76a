"""The smaller functions of matrices: norms, determinants, covariances, chains and the like."""

import numpy as np
import pytest
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import BFLOAT16, assert_close, random

import fastops as fo

NAMES = [
    *"corrcoef cov det dist logdet norm trace".split(),
    *(
        f"linalg.{x}"
        for x in "eigvalsh matrix_exp matrix_norm multi_dot svdvals vander vecdot".split()
    ),
]
DTYPES = [np.dtype("f4"), np.dtype("c16")]


@pytest.mark.filterwarnings("ignore:cov")  # torch's, of too few observations
@each_opinfo(NAMES)
def test_torchs_samples(row, info):
    for _, values, keywords in samples(row, info, DTYPES):
        want = torchs_answer(row, values, keywords)
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        got = row.ours(*values, **keywords)
        if row.name == "cov" and not np.isfinite(want).any():
            # With no degree of freedom, torch divides a variance's imaginary noise by zero.
            got, want = got.real, want.real
        assert_close(got, want, 64, scale)


@each_opinfo(NAMES, with_errors=True)
def test_torchs_errors(row, info):
    check_errors(row, info)


def test_top_level_names_take_input_by_keyword():
    a = random("f4", 2, 3, 3)
    for name, other in [("inverse", "inv"), ("det", "det"), ("slogdet", "slogdet")]:
        assert_close(getattr(fo, name)(input=a), getattr(fo.linalg, other)(a), 0)
    signs = np.float32([[[-1]], [[0]], [[1]]])
    assert_close(fo.logdet(signs), np.float32([np.nan, -np.inf, 0]))


@pytest.mark.parametrize("UPLO", "LU")
def test_eigvalsh_of_many_tiny_matrices(UPLO):
    a = random("f4", 70, 5, 5)
    a[3] = 0
    assert_close(fo.linalg.eigvalsh(a, UPLO), np.linalg.eigvalsh(a, UPLO), 4, 8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_matrix_exp_squares_each_matrix_as_often_as_it_needs(dtype):
    angles = np.array([0, 1e-20, 0.3, 50, 1, 7, np.inf, np.nan], dtype)
    a = np.zeros((len(angles), 2, 2), dtype)
    a[:, 1, 0], a[:, 0, 1] = angles, -angles
    got = fo.matrix_exp(a)
    for ours, angle in zip(got[:-2], angles.astype("f8"), strict=False):
        want = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], dtype)
        assert_close(ours, want, 4, angle)
    assert np.isnan(got[-2:]).all()
    decays = np.array([-30, -1], dtype)
    assert_close(fo.matrix_exp(np.diag(decays)), np.diag(np.exp(decays)), 64)


def test_cov_of_integers_and_far_from_zero():
    x = random("i8", 5, 30000)
    assert_close(fo.cov(x), np.cov(x).astype("f4"), 16, 800)
    assert_close(fo.corrcoef(x + 1e9), np.corrcoef(x), 64, 1)


def test_complex_variances_are_real():
    variances = fo.cov(random("c16", 4, 50), aweights=np.linspace(1, 2, 50)).diagonal()
    assert not variances.imag.any()


def test_multi_dot_never_forms_a_needless_outer_product():
    column = np.ones((1 << 20, 1), "f4")
    assert (fo.linalg.multi_dot([column, column.T, column]) == 1 << 20).all()


@pytest.mark.parametrize("half", [np.dtype("f2"), BFLOAT16])
def test_out_dtype_keeps_the_float32_sums(half):
    a, b = random(half, 2, 9, 30), random(half, 2, 30, 5, seed=1)
    addend, wide = random("f4", 5), fo.bmm(a.astype("f4"), b.astype("f4"))
    assert_close(fo.bmm(a, b, out_dtype=fo.float32), wide, 0)
    assert_close(fo.mm(a[0], b[0], fo.float32), wide[0], 4, 100)
    assert_close(fo.baddbmm(addend, a, b, fo.float32, beta=2), wide + 2 * addend, 4, 100)
    addend = addend.astype(half)
    assert_close(fo.addmm(addend, a[0], b[0], fo.float32), wide[0] + addend.astype("f4"), 4, 100)
    for operands, wanted in [((a, b), "f8"), ((a, b.astype("f4")), "f4")]:
        with pytest.raises(TypeError, match="bmm"):
            fo.bmm(*operands, wanted)


@pytest.mark.parametrize(("dtype", "power"), [("f4", 100), ("f8", 900)])
def test_correlations_do_not_depend_on_units(dtype, power):
    x = np.random.default_rng(0).standard_normal((3, 50)).astype(dtype)
    scaled = np.ldexp(x, [[power], [0], [-power]])
    np.testing.assert_allclose(fo.corrcoef(scaled), np.corrcoef(x), 0, 8 * np.finfo(dtype).eps)
