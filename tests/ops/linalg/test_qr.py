"""QR and Householder products: by reconstruction, and against torch for LAPACK's signs."""

import numpy as np
import pytest
import torch
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import (
    BFLOAT16,
    LAYOUTS,
    assert_close,
    assert_same_bits,
    random,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo

NAMES = ["linalg.qr", "linalg.householder_product", "orgqr", "ormqr"]
each_dtype = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
SMALL = [(m, n) for m in (0, 1, 2, 5, 17, 36) for n in (0, 1, 3, 4, 5, 17, 33)]
BLOCKED = [(301, 203), (97, 500), (9000, 19)]


def assert_near(got, want, dtype, ulp=16):
    """In units of the largest element."""
    assert got.shape == want.shape
    bound = ulp * np.finfo(dtype).eps * np.abs(want).max(initial=0)
    assert np.abs(got - want).max(initial=0) <= bound


def check_qr(a, mode="reduced"):
    q, r = widened(tuple(fo.linalg.qr(a, mode)))
    assert_same_bits(r, np.triu(r))
    assert not r.diagonal(0, -2, -1).imag.any()
    assert_near(q @ r, widened(a), a.dtype, 32)
    gram = q.conj().mT @ q
    assert_near(gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape), a.dtype)


@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    for _, values, keywords in samples(row, info):
        want = torchs_answer(row, values, keywords)
        size = max(np.abs(x).max(initial=1) for x in (want if type(want) is tuple else [want]))
        assert_close(row.ours(*values, **keywords), want, 32, float(size))


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_does(row, info):
    check_errors(row, info)


@each_dtype
def test_reconstruction(dtype):
    for shape in SMALL:
        check_qr(random(dtype, 2, *shape))
        check_qr(random(dtype, *shape), "complete")
    for shape in [(5, 16, 16), (67, 9, 13), (259, 4, 3)]:
        check_qr(random(dtype, *shape))
    for shape in BLOCKED:
        check_qr(random(dtype, 2, *shape))
    check_qr(random(dtype, 400, 60), "complete")


@each_dtype
@pytest.mark.parametrize(("rows", "columns"), [(20, 12), (8, 6)])
def test_hard_matrices(dtype, rows, columns):
    info, a = np.finfo(dtype), random(dtype, rows, columns)
    hilbert = (1 / np.add.outer(np.arange(1, rows + 1), np.arange(columns))).astype(dtype)
    huge, tiny = a * (info.max / 256), a * (info.tiny * 1024)
    for each in (hilbert, huge, tiny, a * 0, a * 0 + 1, np.triu(a), a[:, [0, 1, 0, 1]]):
        check_qr(each)
    a[7, 3] = np.nan
    r = fo.linalg.qr(a).R
    assert np.isfinite(r[:, :3]).all()
    assert np.isnan(r[3, 3])


@pytest.mark.parametrize("a", [[[-1.0]], [[1j]], [[-0.0], [1.0]], [[0.0, 1], [0, 2]], np.eye(3)])
def test_lapacks_signs(a):
    a = np.array(a)
    assert_close(fo.linalg.qr(a), to_numpy(torch.linalg.qr(to_torch(a))), floor=1)


def product_of_reflectors(a, tau):
    """In a wider dtype: in double precision, LAPACK's own error is as large as ours."""
    wide = np.result_type(a, "f8" if np.finfo(a.dtype).bits == 32 else np.longdouble)
    q = np.eye(len(a), dtype=wide)
    for j in reversed(range(len(tau))):
        v = np.concatenate([[1], a[j + 1 :, j].astype(wide)])
        q[j:, j:] -= np.outer(tau[j] * v, v.conj() @ q[j:, j:])
    return q.astype(widened(a).dtype)


@each_dtype
@pytest.mark.parametrize("shape", [(7, 4), (35, 35), (301, 203)])
def test_products_with_lapacks_reflectors(dtype, shape):
    a, tau = to_numpy(torch.geqrf(to_torch(random(dtype, 2, *shape))))
    q = np.stack([product_of_reflectors(*pair) for pair in zip(a, tau, strict=True)])
    assert_near(fo.orgqr(a, tau), q[..., : shape[1]], dtype)
    c = random(dtype, 2, shape[0], shape[1] + 1, seed=1)
    for transpose, matrix in [(False, q), (True, q.conj().mT)]:
        assert_near(fo.ormqr(a, tau, c, True, transpose), matrix @ c, dtype)
        assert_near(fo.ormqr(a, tau, c.mT, False, transpose), c.mT @ matrix, dtype)


@pytest.mark.parametrize("shape", [(200, 20, 9), (301, 203)])
def test_same_bits_in_any_layout_and_on_any_number_of_threads(shape):
    a = random("f4", *shape)
    want = fo.linalg.qr(a)
    for count, layout in zip([1, 2, 7] * len(LAYOUTS), LAYOUTS.values(), strict=False):
        with thread_count(count):
            for pair in zip(fo.linalg.qr(layout(a)), want, strict=True):
                assert_same_bits(*pair)


@pytest.mark.parametrize("half", [np.float16, BFLOAT16])
def test_halves_round_once(half):
    a = random(half, 6, 4)
    for got, want in zip(fo.linalg.qr(a), fo.linalg.qr(a.astype("f4")), strict=True):
        assert_same_bits(got, want.astype(half))


def test_out_and_arrays():
    a = random("f8", 6, 4)
    q, r = fo.linalg.qr(a)
    assert {type(x) for x in fo.linalg.qr(fo.asarray(a))} == {fo.Array}
    assert fo.linalg.qr(a, "r").Q.shape == (0,)
    out = a, np.empty((4, 4))
    assert fo.linalg.qr(a, out=out).Q is a
    assert_same_bits(a, q)
    assert_same_bits(out[1], r)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (TypeError, lambda a: fo.linalg.qr(a.astype(int))),
        (TypeError, lambda a: fo.linalg.qr(a, out=a)),
        (TypeError, lambda a: fo.orgqr(a, a[0].astype("f4"))),
        (ValueError, lambda a: fo.linalg.qr(a[0])),
        (ValueError, lambda a: fo.linalg.qr(a, "raw")),
        (ValueError, lambda a: fo.linalg.qr(a, out=(a, a[:2]))),
        (ValueError, lambda a: fo.linalg.qr(a, out=(a, np.ones((3, 3))))),
        (ValueError, lambda a: fo.orgqr(a.T, a[0])),
        (ValueError, lambda a: fo.orgqr(a, a[:, 0])),
        (ValueError, lambda a: fo.orgqr(a[None], a[0])),
        (ValueError, lambda a: fo.ormqr(a, a[0], a.T)),
        (ValueError, lambda a: fo.ormqr(a, a[0, :1], a)),
    ],
)
def test_errors_name_the_op_and_write_nothing(error, call):
    a = np.ones((3, 2))
    with pytest.raises(error, match=r"^(linalg\.|ormqr)"):
        call(a)
    assert (a == 1).all()
