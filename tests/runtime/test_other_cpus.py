"""The same results from code for older CPUs, which takes other paths."""

import pytest
from support import ROOT, run_python

from fastops._simd.lang import target

AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi2,+sse4.2"}
CPUS = {"generic": {"NUMBA_CPU_NAME": "generic"}, **({"avx2": AVX2} if target.has_avx512() else {})}
TESTS = [
    "ops/pointwise/test_cases.py",
    "dispatch/test_layouts.py::test_random_views_and_broadcasts",
    "dispatch/test_layouts.py::test_sizes_around_the_thresholds_for_threads_recycling_and_streaming",
    "ops/pointwise/test_special_values.py::test_float_remainders_are_exact_for_any_quotient",
    "ops/pointwise/test_special_values.py::test_double_rounds_to_half_once",
    "ops/pointwise/test_accuracy.py",
]


@pytest.mark.parametrize("cpu", CPUS)
def test_suite_on(cpu):
    arguments = ["-p", "no:cacheprovider", *(str(ROOT / "tests" / test) for test in TESTS)]
    script = f"import fastops, pytest; print('exit', int(pytest.main({arguments!r})))"
    report = run_python(script, **CPUS[cpu])
    assert report.endswith("exit 0"), report


def test_float16_conversions_without_hardware():
    script = """
        codes = np.arange(65536, dtype=np.uint16).view(np.float16)
        wide = fo.cast(codes, np.float32)
        assert np.array_equal(wide, codes, equal_nan=True)
        assert (np.signbit(wide) == np.signbit(codes)).all()
        with np.errstate(all="ignore"):
            ties = (wide[:-1] + wide[1:]) / 2
            x = np.concatenate([wide, ties, np.nextafter(ties, 0), ties * 1.0001, wide * 1.5])
            print(np.array_equal(fo.cast(x, np.float16), x.astype(np.float16), equal_nan=True))
    """
    assert run_python(script, **CPUS["generic"]) == "True"
