"""The pointwise ops against torch's op_db."""

import accuracy
import numpy as np
from catalogue import LONG_FORMULAS, POINTWISE
from opinfo import check_errors, each_opinfo, samples, torchs_answer
from support import TORCH_DTYPES, assert_close

# These depend on the dtype's own spacing or rounding, so double precision is no reference.
IN_OWN_PRECISION = {"nextafter", "nan_to_num", "round", "special.round"}
# The error of these is relative to their terms, on both sides.
CANCELLING = {"addcmul", "addcdiv", "lerp", *(name for name in POINTWISE if "_polynomial_" in name)}


def assert_close_powers(got, want, z, w):
    """Both sides round w log z, which exp magnifies: torch is itself 22 steps off on these samples.

    test_complex.py holds our side to mpmath.
    """
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    steps = np.maximum(16, 2 * abs(w * np.log(z)))
    assert (abs(got - want) <= steps * np.finfo(float).eps * np.maximum(abs(want), 1)).all()


@each_opinfo(POINTWISE)
def test_samples(row, info):
    usual = map(np.dtype, ["f4", "f8"]) if row.name in LONG_FORMULAS else TORCH_DTYPES
    for dtype, values, keywords in samples(row, info, usual):
        if row.name == "true_divide" and keywords.pop("rounding_mode", None):
            continue  # a sample for div
        if row.name == "special.round" and dtype.kind in "iu":
            continue  # a sample for round
        want = torchs_answer(row, values, keywords, row.name not in IN_OWN_PRECISION)
        if row.name in ("pow", "float_power") and want.dtype == np.complex128:
            assert_close_powers(row.ours(*values), want, *values)
            continue
        if row.name.endswith("polygamma") and values[0] == 1:
            # torch's has about nine digits in float64, and is finite at the negative integers.
            want = accuracy.exact_values("polygamma 1", values[1]).astype(want.dtype)
        if row.name in accuracy.cylinder.ROUGH_IN_TORCH:
            want = accuracy.exact_values(row.name, *values).astype(want.dtype)
        floor = 100 if row.name in CANCELLING else 1
        assert_close(row.ours(*values, **keywords), want, ulp=16, floor=floor)


@each_opinfo(POINTWISE, with_errors=True)
def test_error_inputs(row, info):
    def out_can_be_cast_to(values, keywords):
        return row.name == "complex" and "out" in keywords and keywords["out"].dtype.kind == "c"

    check_errors(row, info, out_can_be_cast_to)
