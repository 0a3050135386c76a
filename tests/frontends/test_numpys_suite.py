"""NumPy's own ufunc tests, with `accelerate` on."""

import re

import pytest
from support import run_python

# Their arrays are small. With these, they reach our kernels and our threads all the same.
# Single elements stay with NumPy, as do the steps of `accumulate`, which must agree with them.
LOWERED = """
        from fastops._interop import inner_loops, shared_loops
        inner_loops.SMALLEST, shared_loops.BUFFERED = 2, 1
        shared_loops.NANOSECONDS_PER_BYTE = 1000
        fo.set_num_threads(3)
"""


@pytest.mark.parametrize("settings", ["", LOWERED], ids=["as shipped", "from two elements"])
def test_numpys_own_tests_pass(settings, tmp_path):
    script = f"""
        import os, pytest
        os.chdir({str(tmp_path)!r})
        {settings}
        fo.accelerate()
        modules = ["numpy._core.tests.test_umath", "numpy._core.tests.test_ufunc"]
        options = ["-q", "--tb=no", "-rfE", "-p", "no:cacheprovider", "-c", os.devnull]
        pytest.main([*options, "--pyargs", *modules])
    """
    report = run_python(script)
    assert not re.search(r"^(FAILED|ERROR) ", report, re.MULTILINE), report
    assert int(re.search(r"(\d+) passed", report)[1]) > 4000
