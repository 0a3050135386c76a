"""Ranks, pseudoinverses and least squares, by QR and by the SVD."""

import numpy as np
import pytest
import torch
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import assert_close, random, to_numpy, to_torch

import fastops as fo

DTYPES = [np.dtype("f8"), np.dtype("c16")]


@each_opinfo(["linalg.pinv", "pinverse", "linalg.matrix_rank", "linalg.lstsq"])
def test_torchs_samples(row, info):
    for _, values, keywords in samples(row, info, DTYPES):
        if info.variant_test_name == "singular":  # whose samples are two thin factors
            values = [values[0] @ values[1].mT]
        want = torchs_answer(row, values, keywords, in_double=False)
        scale = np.abs(want[0] if isinstance(want, tuple) else want).max(initial=1)
        assert_close(row.ours(*values, **keywords), want, 1024, scale)


@each_opinfo(["linalg.lstsq"], with_errors=True)
def test_torchs_errors(row, info):
    check_errors(row, info)


def of_ranks(ranks, rows, columns):
    """A matrix of each rank, whose other singular values are from 1 to 2."""
    u, _, vh = np.linalg.svd(random("f8", len(ranks), rows, columns), full_matrices=False)
    count = min(rows, columns)
    values = np.linspace(2, 1, count) * (np.arange(count) < np.array(ranks)[:, None])
    return u * values[:, None] @ vh


@pytest.mark.parametrize("shape", [(4, 4), (40, 6), (20, 50)])
@pytest.mark.parametrize("driver", [None, "gelsd"])
def test_a_batch_of_mixed_ranks(shape, driver):
    full = min(shape)
    a = of_ranks(ranks := [full, 2, full, 0, full - 1], *shape)
    b = random("f8", 3, 5, shape[0], 2, seed=1)
    want = np.linalg.pinv(a, 1e-8)
    assert fo.linalg.matrix_rank(a).tolist() == ranks
    assert_close(fo.linalg.pinv(a), want, 64, 1)
    x, residuals, rank, values = fo.linalg.lstsq(a[None], b, driver=driver)
    assert_close(x, want @ b, 64, 8)
    assert_close(fo.linalg.lstsq(a, b[0]).solution, x[0], 64, 8)
    assert (rank.tolist(), residuals.shape) == ([ranks], (0,))
    assert values.shape == ((1, 5, full) if driver else (0,))


def test_tolerances_broadcast_and_cut_where_torchs_do():
    a = of_ranks([6, 6], 9, 6)
    for given in [{"atol": np.array([[0], [1.1], [3]])}, {"rtol": np.array([0.4, 0.75])}]:
        want = torch.linalg.matrix_rank(to_torch(a), **{k: to_torch(x) for k, x in given.items()})
        assert_close(fo.linalg.matrix_rank(a, **given), to_numpy(want))
    assert fo.linalg.matrix_rank(a, 1.5).tolist() == [3, 3]
    assert_close(fo.linalg.pinv(a, 0.75), np.linalg.pinv(a, 0.75), 64, 1)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_ends_of_the_range(scale):
    a = of_ranks([4, 3], 5, 4)
    assert fo.linalg.matrix_rank(a * scale).tolist() == [4, 3]
    assert_close(fo.linalg.pinv(a * scale) * scale, np.linalg.pinv(a, 1e-8), 64, 1)


def test_matrices_that_are_not_finite_or_of_full_rank():
    a = of_ranks([4, 4, 0], 4, 4)
    with pytest.raises(np.linalg.LinAlgError, match="gels"):
        fo.linalg.lstsq(a, a, driver="gels")
    a[1, 2, 3] = np.inf
    assert np.isnan(fo.linalg.pinv(a)).all((1, 2)).tolist() == [False, True, False]
    a[1, 2, 3] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match=r"pinv: matrix \(1,\)"):
        fo.linalg.pinv(a)
