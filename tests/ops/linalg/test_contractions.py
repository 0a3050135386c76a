"""einsum, tensordot and inner."""

import numpy as np
import pytest
import torch
from catalogue import ROWS
from opinfo import check_samples, each_opinfo, op_db, samples, torchs_answer
from support import LAYOUTS, assert_close, assert_same_bits, random, thread_count, to_torch

import fastops as fo
from fastops._kernels.gemm import contraction

LENGTHS = {"i": 3, "j": 4, "k": 5, "l": 2, "A": 6, "u": 1, "z": 0}
EQUATIONS = [
    *["ij", "ji", "ii", "ii->i", "ij->", "iji->j", "iA", "iu->i", "z->", "->", "iii", "i,i", "i,j"],
    *["i,j->", ",i", "ij,j", "ij,jk", "ij,kj->ki", "ij,ij->i", "ij,ji->", "ij,ij->ji", "iz,zj"],
    *["lij,ljk->lik", "ijl,jkl->kli", "ijk,kjl", "iij,jkk->ik", "iu,uj", "ij,jk,kl", "i,ij,j"],
    *["ij,ik,il->jkl", "i,i,i", "lAij,lAkj->lAik", "i j , j k -> i k", "ij,kl,jk,li->"],
]


def operands(equation, dtype):
    terms = equation.replace(" ", "").partition("->")[0].split(",")
    return [random(dtype, *map(LENGTHS.get, x), seed=seed) for seed, x in enumerate(terms)]


@each_opinfo(["tensordot", "inner"])
def test_torchs_samples(row, info):
    check_samples(row, info, floor=64)


def test_torchs_einsum_samples():
    row, info = ROWS["einsum"], next(info for info in op_db if info.name == "einsum")
    for _, (values, equation), _ in samples(row, info):
        want = torchs_answer(row, [equation, *values], {})
        assert_close(fo.einsum(equation, *values), want, 16, floor=64)


@pytest.mark.parametrize("equation", EQUATIONS)
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_equations(equation, dtype):
    values = operands(equation, dtype)
    want = torch.einsum(equation, *to_torch([x.astype("f8") for x in values])).numpy()
    got = fo.einsum(equation, *values)
    assert_close(got, want.astype(got.dtype), floor=1000)
    if len(values) == 1 or equation in ("i,i", "i,j->", "ij,jk", "ij,ij->ji"):
        assert got.dtype == torch.einsum(equation, *to_torch(values)).numpy().dtype


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j...->...i", [(3, 2, 5, 4), (4, 1)]),
        ("...i->i", [(2, 3, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("...,...->", [(2, 3), (3,)]),
        ("i...->...", [(3,)]),
        ("ij,jk", [(3, 4), (1, 2)]),
        ("ij,ij->j", [(1, 4), (3, 1)]),
    ],
)
def test_ellipses_and_broadcasting(equation, shapes):
    values = [random("f8", *shape, seed=seed) for seed, shape in enumerate(shapes)]
    want = torch.einsum(equation, *to_torch(values)).numpy()
    assert_close(fo.einsum(equation, *values), want, floor=100)
    assert_close(fo.einsum(equation, values), want, floor=100)


def test_sublists_and_lists():
    a, b = random("f8", 2, 3, 4), random("f8", 4, 5)
    assert_same_bits(
        fo.einsum(a, [..., 30], b, [30, 1], [1, ...]), fo.einsum("...j,jk->k...", a, b)
    )
    assert_same_bits(fo.einsum(b, [26, 0]), b.T)
    assert fo.einsum("ii", [[1, 2], [3, 4]]) == 5
    assert fo.einsum("i,i", [1, 2], [3, 4]) == 11


@pytest.mark.parametrize("equation", ["ii->i", "ij,ij->i", "ijl,jkl->kli", "iij,jkk->ik"])
def test_layouts(equation):
    values = operands(equation, "i4")
    want = fo.einsum(equation, *values)
    for layout in LAYOUTS.values():
        assert_same_bits(fo.einsum(equation, *map(layout, values)), want)
    assert type(fo.einsum(equation, *map(fo.asarray, values))) is fo.Array


def test_halves_round_once():
    values = operands("ij,jk,kl", "f2")
    want = np.einsum("ij,jk,kl", *(x.astype("f8") for x in values)).astype("f2")
    assert_close(fo.einsum("ij,jk,kl", *values), want)


def test_same_bits_on_any_threads():
    a, b = random("f4", 40, 50, 60), random("f4", 60, 50, 40, seed=1)
    for equation in ("ijk,kjl->li", "ijk,kji->j"):
        want = fo.einsum(equation, a, b)
        assert_close(want, np.einsum(equation, a.astype("f8"), b).astype("f4"), 16, 1000)
        for threads in (1, 2, 7):
            with thread_count(threads):
                assert_same_bits(fo.einsum(equation, a, b), want)


def test_a_chain_starts_at_its_vector():
    plan = contraction.plan(((0, 1), (1, 2), (2, 3), (3,)), ((99, 99),) * 3 + ((99,),), (0,))
    assert [pairing.shape for pairing in plan.pairings] == [(99,)] * 3


@pytest.mark.parametrize("terms", [["a"], ["ab", "bc", "c", "ad", ""], [""]])
def test_many_operands(terms):
    arrays = [np.ones((2,) * len(term), int) for term in terms] * 300
    arrays[0] = arrays[0] * 3
    want = np.einsum(",".join(terms) + "->", *arrays[: len(terms)])
    assert fo.einsum(",".join(terms * 300) + "->", *arrays) == want


def test_planning_works_out_a_few_costs_for_each_operand(monkeypatch):
    kept, calls = contraction._Pending._kept, []
    monkeypatch.setattr(contraction._Pending, "_kept", lambda *x: calls.append(1) or kept(*x))
    plan = contraction.plan(tuple((0, i, i + 1) for i in range(1, 1001)), ((2, 3, 3),) * 1000, (0,))
    assert max(len(pairing.shape) for pairing in plan.pairings) <= 3
    assert 1000 < len(calls) < 100 * 1000


def test_tensordot_forms():
    a, b = random("i4", 3, 4), random("i4", 4, 3)
    for dims in (1, np.array([1]), ([1], [0]), np.array([[-1], [0]])):
        assert_same_bits(fo.tensordot(a, b, dims), a @ b)
    assert_same_bits(fo.tensordot(a, b[:1], 1), a @ b[[0] * 4])
    square = a @ b
    want = square @ square.T
    assert fo.inner(square, square, out=square) is square
    assert_same_bits(square, want)


@pytest.mark.parametrize(
    ("error", "call"),
    [
        *[
            (ValueError, lambda m, equation=equation: fo.einsum(equation, m))
            for equation in [
                "i",
                "ijk",
                "ii",
                "i1",
                "i.j",
                "...i...",
                "ij,j",
                "ij->k",
                "ij->ii",
                "ij->i->j",
                "ijk...",
                "ij-i",
            ]
        ],
        (ValueError, lambda m: fo.einsum("ij")),
        (ValueError, lambda m: fo.einsum("ij,jk", m, m)),
        (ValueError, lambda m: fo.einsum("...,...", m, m.T)),
        (ValueError, lambda m: fo.einsum(m, [0, 52])),
        (TypeError, lambda m: fo.einsum(m, "ij")),
        (TypeError, lambda m: fo.einsum("ij,kj", m, m.astype("f8"))),
        (TypeError, lambda m: fo.einsum("ij", m.astype(object))),
        (ValueError, lambda m: fo.tensordot(m, m, 1)),
        (ValueError, lambda m: fo.tensordot(m, m, 3)),
        (ValueError, lambda m: fo.tensordot(m, m, -1)),
        (ValueError, lambda m: fo.tensordot(m, m, ([0, 0], [0, 1]))),
        (ValueError, lambda m: fo.tensordot(m, m, ([0], [0, 1]))),
        (IndexError, lambda m: fo.tensordot(m, m, ([2], [0]))),
        (TypeError, lambda m: fo.tensordot(m > 0, m > 0)),
        (ValueError, lambda m: fo.inner(m, m[:, :1])),
    ],
)
def test_refusals(error, call):
    with pytest.raises(error, match=r"einsum|tensordot|inner"):
        call(random("f4", 2, 3))
