"""What every pointwise op promises, checked over the registry."""

import inspect
import pickle
import pydoc

import accuracy
import numpy as np
import pytest
import torch
from catalogue import LONG_FORMULAS, POINTWISE, ROWS, with_stand_ins
from pointwise_calls import pointwise_names
from support import (
    DTYPES,
    TORCH_DTYPES,
    WIDE_UNSIGNED,
    assert_close,
    assert_same_bits,
    random,
    special_values,
    thread_count,
    to_numpy,
    to_torch,
    widened,
)

import fastops as fo
from fastops._core import dtypes as dt
from fastops._core.registry import OPS
from fastops._samples import sample_arguments

NAMES = with_stand_ins(pointwise_names())
each_op = pytest.mark.parametrize("name", NAMES)
WITH_REFERENCE = [name for name in NAMES if ROWS[name].reference != "-"]
# We take these dtypes where torch has no kernel, or (i0 and i1) one that overflows early.
BEYOND_TORCH = {
    **dict.fromkeys(["igamma", "igammac", "i0", "special.i1"], dt.INTEGRAL),
    **{f"special.{name}": dt.HALF for name in ("erfcx", "log_ndtr", "ndtri", "zeta")},
    **dict.fromkeys(LONG_FORMULAS, dt.HALF),
}


def sample(name, dtype, size=67):
    def array(position):
        values = random(dtype, size, seed=position)
        return np.where(values == 0, np.ones((), dtype), values) if position else values

    return sample_arguments(name, array)


def takes(name, dtype):
    try:
        ROWS[name].ours(*sample(name, dtype))
    except (TypeError, ValueError):  # hardtanh's default of -1 does not fit an unsigned dtype
        return False
    return True


def usual_dtype(name):
    return dt.FLOAT32 if takes(name, dt.FLOAT32) else dt.INT32


def first_array(arguments):
    return next(x for x in arguments if isinstance(x, np.ndarray))


def arrays_changed(arguments, change):
    size = len(first_array(arguments))
    return [change(x) if isinstance(x, np.ndarray) and len(x) == size else x for x in arguments]


def test_the_registry_follows_the_catalogue():
    registered = {name for name, entry in OPS.items() if not entry.in_place_of}
    assert registered == set(ROWS)


@pytest.mark.parametrize("name", OPS)
def test_documents_itself_and_pickles(name):
    function = OPS[name].function
    page = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert f"{function.__name__}{inspect.signature(function)}" in page
    assert function.__doc__.splitlines()[0] in page
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_takes_torchs_dtypes_and_gives_its_values(name):
    row = ROWS[name]
    for dtype in TORCH_DTYPES:
        arguments = sample(name, dtype)
        if dtype in BEYOND_TORCH.get(name, ()):
            exact = to_numpy(
                row.torchs(*to_torch(arrays_changed(arguments, lambda x: x.astype(float))))
            )
            with np.errstate(over="ignore"):
                want = exact.astype(dtype if dtype in dt.HALF else dt.FLOAT32)
            assert_close(row.ours(*arguments), want, ulp=32)
            continue
        try:
            want = to_numpy(row.torchs(*to_torch(arguments)))
            if name == "neg_view":  # lazy in torch, so it fails only when it is read
                torch.neg(to_torch(arguments[0]))
        except (RuntimeError, TypeError):
            with pytest.raises(
                ValueError if name == "hardtanh" and dtype.kind == "u" else TypeError, match=name
            ):
                row.ours(*arguments)
            continue
        if dtype in dt.INEXACT and name != "nextafter":
            with np.errstate(over="ignore"):
                exact = to_numpy(row.torchs(*to_torch(widened(arguments))))
                if name == "hardsigmoid_backward":  # torch's sixth is a float32
                    exact *= (1 / 6) / float(np.float32(1 / 6))
                want = exact.astype(want.dtype)
        # torch's own sums cancel, which shows less where it had more precision than we do.
        floor = 1e-8 if dtype in (dt.FLOAT32, *dt.HALF) else 1
        if name in accuracy.cylinder.ROUGH_IN_TORCH:
            want = accuracy.exact_values(name, *arguments).astype(want.dtype)
            floor = 0.1  # the bound is absolute near a root
        if name == "mvlgamma":  # torch rounds x - 1/2, which shows beside a pole
            floor *= 10
        assert_close(row.ours(*arguments), want, ulp=32, floor=floor)


@each_op
def test_wide_unsigned_integers_work_where_uint8_does(name):
    op = ROWS[name].ours
    for dtype in WIDE_UNSIGNED:
        assert takes(name, dtype) == takes(name, dt.UINT8)
    if takes(name, dt.UINT8) and name not in ("clz", "popc"):
        small = sample_arguments(
            name, lambda i: random(np.uint8, 67, seed=i) % 3 + 3 * (i == 0) + 1
        )
        want = op(*small)
        for dtype in WIDE_UNSIGNED:
            got = op(
                *arrays_changed(small, lambda x, to=dtype: x if x.dtype == bool else x.astype(to))
            )
            assert got.dtype == (dtype if want.dtype == np.uint8 else want.dtype)
            assert_same_bits(got.astype(want.dtype), want)


@each_op
def test_bits_do_not_depend_on_position_length_strides_or_threads(name):
    op = ROWS[name].ours
    for dtype in (dt.FLOAT32, dt.FLOAT64, dt.INT64):
        if not takes(name, dtype):
            continue
        extremes = special_values(dtype)
        extremes = extremes[extremes != 0] if dtype == dt.INT64 else extremes

        def with_extremes(x, extremes=extremes):
            mixed = np.concatenate([x, np.resize(np.roll(extremes, int(abs(x[0]) * 7)), 30)])
            return mixed.astype(x.dtype)

        arguments = arrays_changed(sample(name, dtype), with_extremes)
        want = op(*arguments)
        for pick in (
            slice(None, None, -1),
            slice(5, 70, 3),
            *(slice(i, i + 1) for i in range(60, 97)),
        ):
            assert_same_bits(op(*arrays_changed(arguments, lambda x, p=pick: x[p])), want[pick])
        with thread_count(2):
            long = op(*arrays_changed(arguments, lambda x: np.tile(x, 3001)))
        assert long.tobytes() == want.tobytes() * 3001


@each_op
def test_out(name):
    op, arguments = ROWS[name].ours, sample(name, usual_dtype(name))
    want = op(*arguments)
    memory = np.zeros(2 * want.size, want.dtype)
    out = memory[::2]
    assert op(*arguments, out=out) is out
    assert_same_bits(out, want)
    assert not memory[1::2].any()
    with pytest.raises(ValueError, match=name):
        op(*arguments, out=memory)


@pytest.mark.parametrize("name", [name for name in POINTWISE if "." not in name])
def test_has_an_in_place_twin_where_torch_does(name):
    in_torch = hasattr(torch.Tensor, f"{name}_") or hasattr(torch.nn.functional, f"{name}_")
    assert hasattr(fo, f"{name}_") == (in_torch or name == "add_relu")
    if hasattr(fo, f"{name}_"):
        original = OPS[name].alias_of or name
        arguments = sample(original, usual_dtype(original))
        target = first_array(arguments)
        want = ROWS[name].ours(*arguments).astype(target.dtype)
        assert getattr(fo, f"{name}_")(*arguments) is target
        assert_same_bits(target, want)


@pytest.mark.parametrize(
    "name",
    "pow remainder xlogy special.xlog1py special.zeta bitwise_and bitwise_or "
    "bitwise_xor bitwise_left_shift bitwise_right_shift".split(),
)
def test_a_number_may_come_first_as_self(name):
    op, other = ROWS[name].ours, np.arange(1, 5, dtype=usual_dtype(name))
    second = list(inspect.signature(op).parameters)[1]
    want = to_numpy(ROWS[name].torchs(self=3, **{second: to_torch(other)}))
    np.testing.assert_allclose(op(self=3, **{second: other}), want, rtol=1e-6)
    with pytest.raises(TypeError, match="either input or self"):
        op(3, other, self=3)
    with pytest.raises(TypeError, match=f"{second} is required"):
        op(self=3)


@each_op
def test_keeps_array_and_takes_empty_and_zero_dim_input(name):
    op, arguments = ROWS[name].ours, sample(name, usual_dtype(name))
    want = op(*arguments)
    got = op(*arrays_changed(arguments, fo.asarray))
    assert type(got) is fo.Array
    assert_same_bits(got, want)
    assert_same_bits(op(*arrays_changed(arguments, lambda x: x[:0])), want[:0])
    single = op(*arrays_changed(arguments, lambda x: x[3]))
    assert type(single) is np.ndarray
    assert_same_bits(single, want[3, ...])


@each_op
def test_ufunc_has_the_ops_bits_and_never_warns(name):
    op = ROWS[name].ours
    assert isinstance(op.ufunc, np.ufunc)
    assert op.ufunc.__name__ == name.removeprefix("special.")
    for dtype in (dtype for dtype in DTYPES if dtype not in dt.HALF and takes(name, dtype)):
        arguments = sample(name, dtype)
        if dtype in dt.FLOATING and name != "where":
            first_array(arguments)[: special_values(dtype).size] = special_values(dtype)
        if not all(isinstance(x, np.ndarray) for x in arguments):
            assert op.ufunc.nin >= sum(isinstance(x, np.ndarray) for x in arguments)
            continue
        with np.errstate(all="raise"):
            assert_same_bits(op.ufunc(*arguments), op(*arguments))


def test_ufuncs_take_settings_without_defaults_as_inputs_and_have_methods():
    x = np.array([-1, 2, 0.5], np.float32)
    assert fo.threshold.ufunc(x, 1, 7).tolist() == [7, 2, 7]
    assert fo.maximum.ufunc.reduce(x) == 2
    assert fo.add.ufunc.accumulate(x).tolist() == [-1, 1, 1.5]
    assert fo.mul.ufunc.outer(x, x).shape == (3, 3)
