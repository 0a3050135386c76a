"""Views and their copies: torch's elements, in the memory that torch's would be in."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from catalogue import ROWS
from opinfo import check_errors, each_opinfo, samples
from support import (
    BFLOAT16,
    CONTRACT_ERRORS,
    DTYPES,
    LAYOUTS,
    assert_close,
    random,
    to_numpy,
    to_torch,
    unaligned,
)

import fastops as fo

X, MATRIX = random("f4", 4, 1, 6, 2), random("f4", 5, 3)
Z = random("c8", 3, 4)

VIEWS = {
    "adjoint": (X,),
    "alias": (X,),
    "broadcast_to": (X, (3, 4, 5, 6, 2)),
    "chunk": (X, 4, 2),
    "diagonal": (X, -1, 0, 2),
    "expand": (X, 2, -1, 3, -1, 2),
    "imag": (Z,),
    "linalg.diagonal": (X,),
    "mT": (X,),
    "matrix_H": (MATRIX,),
    "movedim": (X, (0, -1), (2, 0)),
    "narrow": (X, 2, -4, 3),
    "numpy_T": (MATRIX,),
    "permute": (X, (2, -1, 0, 1)),
    "real": (Z,),
    "resolve_conj": (Z,),
    "resolve_neg": (X,),
    "select": (MATRIX[0], 0, -1),
    "slice": (X, 2, 1, 2**63 - 1, 2),
    "split": (X, 4, 2),
    "split_with_sizes": (X, [1, 5], -2),
    "squeeze": (X, (0, 1)),
    "swapaxes": (X, 0, 2),
    "t": (MATRIX,),
    "transpose": (X, -1, 0),
    "unbind": (MATRIX[0],),
    "unfold": (X, 2, 3, 2),
    "unsqueeze": (X, -2),
    "view": (X, 2, 2, -1, 2),
    "view_as": (X, X[:, 0]),
    "view_as_real": (Z,),
}
COPIES = {
    "alias_copy": (X,),
    "as_strided_copy": (X, (3, 4), (1, 5), 2),
    "detach_copy": (X,),
    "expand_copy": (X, (4, 3, 6, 2)),
    "lift_fresh_copy": (X,),
    "permute_copy": (X, (2, -1, 0, 1)),
    "select_copy": (X, 2, -1),
    "slice_copy": (X, 2, 1, None, 2),
    "split_copy": (X, 4, 2),
    "squeeze_copy": (X,),
    "t_copy": (MATRIX,),
    "transpose_copy": (X, -1, 0),
    "unbind_copy": (X, 2),
    "unsqueeze_copy": (X, 1),
    "view_copy": (X, (8, -1)),
}
# Whether these are views, or work at all, depends on the strides.
BY_LAYOUT = {
    "as_strided": (X, (3, 4), (1, 5), 2),
    "flatten": (X, 1),
    "ravel": (X,),
    "reshape": (X, (8, -1)),
    "view_as_complex": (X,),
}
CALLS = VIEWS | COPIES | BY_LAYOUT
NAMES = [*CALLS, "mH", "moveaxis", "swapdims"]
SAMPLES = {"expand_dims": [((X, (0, -1, 3)), {}), ((X, 2), {})]}


def parts(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def native(result):
    return [np.asarray(x).astype(x.dtype.newbyteorder("=")) for x in parts(result)]


def torchs(name, *arguments, **keywords):
    return parts(to_numpy(ROWS[name].torchs(*to_torch(arguments), **keywords)))


@each_opinfo(NAMES)
def test_agrees_with_torch(row, info):
    """Views treat all dtypes alike, so a few of different kinds and sizes stand for them."""
    for dtype, values, keywords in samples(row, info, ["?", BFLOAT16, "f4", "c16"]):
        if "partial_views" in info.full_name:  # the buffer is torch's, so NumPy cannot see it all
            values[0] = random(dtype, 20)[5:15]
            want = [to_numpy(row.torchs(to_torch(values[0].base)[5:15], *values[1:], **keywords))]
        else:
            want = torchs(row.name, *values, **keywords)
        assert_close(parts(row.ours(*values, **keywords)), want, ulp=0)


@each_opinfo(NAMES, with_errors=True)
def test_refuses_what_torch_refuses(row, info):
    check_errors(row, info)


@pytest.mark.parametrize("name", VIEWS)
def test_is_a_view_of_any_layout(name):
    first, *rest = VIEWS[name]
    want = torchs(name, first, *rest)
    for layout, writable in itertools.product(LAYOUTS.values(), (True, False)):
        x = layout(first)
        x.setflags(write=writable)
        got = parts(ROWS[name].ours(x, *rest))
        assert_close(native(got), want, ulp=0)
        assert all(np.shares_memory(x, y) and y.flags.writeable == writable for y in got)


@pytest.mark.filterwarnings("error")
def test_results_of_broadcast_arrays_raise_no_warning():
    x = np.broadcast_arrays(np.arange(3.0)[:, None], np.ones(3))[0]
    assert fo.diagonal(x).tolist() == fo.as_strided(x, (3,), (1,)).tolist() == [0, 1, 2]
    assert_close(fo.expand(x, 1, 3, 3), fo.unfold(x, 0, 3, 1).mT)


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_has_its_own_memory_or_goes_to_out(name):
    (first, *rest), op = COPIES[name], ROWS[name].ours
    want = torchs(name, first, *rest)
    for layout in [np.copy] if name == "as_strided_copy" else LAYOUTS.values():
        x = layout(first)
        got = parts(op(x, *rest))
        assert_close(got, want, ulp=0)
        assert all(y.flags.c_contiguous and not np.shares_memory(x, y) for y in got)
    x = first.copy()
    ends = np.cumsum([y.size for y in want])
    over_input = np.split(x.reshape(-1)[::-1], ends)[:-1] if ends[-1] <= x.size else want
    for outs in (
        [np.zeros(y.shape, "f8", "F") for y in want],
        [memory.reshape(y.shape) for memory, y in zip(over_input, want, strict=True)],
    ):
        out = outs if len(outs) > 1 else outs[0]
        assert op(x, *rest, out=out) is out
        assert_close([y.astype("f4") for y in outs], torchs(name, first, *rest), ulp=0)


def test_outputs_may_interleave_but_not_overlap():
    memory = np.zeros((3, 5), "f4")
    with pytest.raises(ValueError, match="overlap each other"):
        fo.unbind_copy(MATRIX, out=[*memory.T[:4], memory[2, :3]])
    assert not memory.any()
    fo.unbind_copy(MATRIX, out=list(memory.T))
    assert_close(memory.T, MATRIX)


@pytest.mark.parametrize("name", CALLS)
def test_keeps_arrays_and_describes_itself(name):
    (first, *rest), op = CALLS[name], ROWS[name].ours
    want = torchs(name, first, *rest)
    assert {type(y) for y in parts(op(fo.asarray(first), *rest))} == {fo.Array}
    described = fo.infer(lambda x: parts(op(x, *rest)), fo.Spec(first.shape, first.dtype))
    assert described == [fo.Spec(y.shape, y.dtype) for y in want]


@pytest.mark.parametrize("name", CALLS)
def test_odd_arguments_do_as_in_torch(name):
    """Each integer argument in turn takes awkward values, on empty and 0-d arrays too."""
    first, *rest = CALLS[name]
    calls = [rest] + [
        [*rest[:at], value, *rest[at + 1 :]]
        for at in range(len(rest))
        for value in (-7, -2, -1, 0, 1, 2, 6, 7)
        if type(rest[at]) is int
    ]
    empty, zero_dim = np.zeros((0, *first.shape[1:]), first.dtype), np.ones((), first.dtype)
    for x, arguments in itertools.product([first.copy(), empty, zero_dim], calls):
        try:
            want = torchs(name, x, *arguments)
        except (RuntimeError, IndexError, ValueError):
            if x.size or name != "view_as_complex":  # an empty array's strides mean nothing
                with pytest.raises(CONTRACT_ERRORS, match=f"^{name}: "):
                    ROWS[name].ours(x, *arguments)
        else:
            assert_close(parts(ROWS[name].ours(x, *arguments)), want, ulp=0)


def test_reshapes_copy_just_where_torch_does():
    base = random("f4", 4, 6, 4)
    for order, step in itertools.product(itertools.permutations(range(3)), (1, 2)):
        x = base.transpose(order)[..., ::step]
        theirs = torch.from_numpy(x)
        shapes = [(-1,), (2, -1), (-1, 2), (2, 1, -1, x.shape[2]), (len(x), -1)]
        for name, *rest in [("ravel",), ("flatten", 1), *(("reshape", each) for each in shapes)]:
            got, want = ROWS[name].ours(x, *rest), ROWS[name].torchs(theirs, *rest).numpy()
            assert_close(got, want, ulp=0)
            assert np.shares_memory(got, x) == np.shares_memory(want, x)
            if name == "reshape" and not np.shares_memory(want, x):
                with pytest.raises(ValueError, match="use reshape"):
                    fo.view(x, *rest)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_new_strides_and_dtypes_for_every_dtype(dtype):
    x = random(dtype, 3, 32)
    for y in (x, x[:, ::-2]):
        assert_close(fo.expand(y, 2, -1, -1), np.stack([y, y]))
        assert_close(fo.unfold(y, 1, 4, 4), y.reshape(3, -1, 4))
    raw = x.view(np.uint8)
    assert_close([fo.view(raw, dtype), fo.view(x, dtype="u1")], [x, raw])
    assert_close(fo.view_copy(np.asfortranarray(raw), dtype), x)


def test_complex_views():
    for layout in (np.copy, unaligned, LAYOUTS["byte-swapped"], LAYOUTS["padded rows"]):
        pairs = layout(X)
        z = fo.view_as_complex(pairs)
        assert np.shares_memory(z, pairs)
        np.testing.assert_array_equal(z, X[..., 0] + 1j * X[..., 1])


def test_sizes_by_position_or_keyword():
    shapes = [fo.view(X, 6, 8), fo.view(X, [6, 8]), fo.view(X, size=(6, -1))]
    assert {y.shape for y in shapes} == {(6, 8)}
    assert_close(fo.view(pd.Series(np.arange(6)), 2, 3), np.arange(6).reshape(2, 3))
    for arguments, keywords in SAMPLES["expand_dims"]:
        assert_close(fo.expand_dims(*arguments, **keywords), np.expand_dims(*arguments))


def _foreign(x):
    """The same memory, with no array among its bases."""
    return torch.from_numpy(x).numpy()


@pytest.mark.parametrize(
    ("make", "first", "last"),
    [
        (lambda x: x[5:9], 0, 23),
        (lambda x: x[::-1], 0, 23),
        (lambda x: x.reshape(4, 6).T[1:], 0, 23),
        (lambda x: fo.expand(x[3:9:2], 5, -1), 0, 23),
        (lambda x: fo.as_strided(x, (2,), (1,), 7), 0, 23),
        (lambda x: unaligned(x)[2:], 0, 23),
        (lambda x: np.frombuffer(x.tobytes(), x.dtype, 5, 16), 2, 6),
        (lambda x: _foreign(x[4:11:3]), 4, 10),
    ],
)
def test_as_strided_reaches_its_whole_buffer_and_no_further(make, first, last):
    x, count = make(np.arange(24)), last - first + 1
    whole = fo.as_strided(x, (count,), (1,), 0)
    assert whole.tolist() == list(range(first, last + 1))
    assert whole.flags.writeable == x.flags.writeable
    assert fo.as_strided(x, (), ()) == x.flat[0]
    assert fo.as_strided(x, (0, 3), (9, 99), 2**70).shape == (0, 3)
    for arguments in [
        ((count + 1,), (1,), 0),
        ((count,), (1,), 1),
        ((), (), count),
        ((), (), -1),
        ((2,), (-1,), 1),
        ((2,), (2**61,), 0),
        ((5, 5), (2**59, 2**59), 0),
        ((1,), (1,), 2**61),
    ]:
        for op in (fo.as_strided, fo.as_strided_copy):
            with pytest.raises(ValueError, match=f"^{op.__name__}: "):
                op(x, *arguments)


def test_huge_arguments_and_arrays():
    assert_close(fo.unfold(MATRIX, 0, 2, 2**70), MATRIX[:2].T[None])
    assert_close(fo.slice(MATRIX, 0, -(2**70), 2**70, 2**70), MATRIX[:1])
    assert fo.diagonal(MATRIX, -(2**70)).shape == (0,)
    wide = fo.expand(np.ones(1, "u1"), 3, 2**33)
    assert fo.diagonal(wide, 2**33 - 2).tolist() == [1, 1]
    deep = np.ones((1,) * 63 + (2,))
    assert (fo.select(deep, 63, 1).ndim, fo.split(deep, 1, 63)[1].ndim) == (63, 64)


DEEP = np.ones((1,) * 64, "c8")


@pytest.mark.parametrize(
    ("error", "name", "arguments"),
    [
        (ValueError, "as_strided", (np.zeros(0), (1,), (1,))),
        (TypeError, "as_strided", (np.zeros(3, [("a", "f8"), ("b", "O")])["a"], (2,), (1,))),
        (ValueError, "expand", (X, 2**40, 2**40, 4, 1, 6, 2)),
        (MemoryError, "expand_copy", (X, (2**50, 4, 1, 6, 2))),
        (MemoryError, "chunk", (X[:0], 2**70)),
        (ValueError, "expand_dims", (X, (1, -5))),
        (IndexError, "expand_dims", (X, 5)),
        (ValueError, "expand_dims", (DEEP, 0)),
        (ValueError, "unsqueeze", (DEEP, 0)),
        (ValueError, "unfold", (DEEP, 0, 1, 1)),
        (ValueError, "view_as_real", (DEEP,)),
        (ValueError, "reshape", (X, (-2, -24))),
        (ValueError, "reshape", (X[:0], (0, 2**62, 2**62))),
        (TypeError, "reshape", (X, (48.0,))),
        (TypeError, "select", (X, 0, True)),
        (ValueError, "view", (MATRIX, np.float64)),
        (ValueError, "view", (MATRIX.T, np.int8)),
        (TypeError, "view", (X.astype(">f4"), np.int32)),
        (ValueError, "view_as_complex", (np.asfortranarray(X),)),
        (TypeError, "imag", (X,)),
        (TypeError, "t", (np.array(["a"]),)),
    ],
)
def test_errors_name_the_op(error, name, arguments):
    with pytest.raises(error, match=f"^{name}: "):
        ROWS[name].ours(*arguments)
