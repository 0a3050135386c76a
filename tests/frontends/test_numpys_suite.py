"""NumPy's own ufunc tests, with `accelerate` on."""

import re

from support import run_python


def test_numpys_own_tests_pass(tmp_path):
    script = f"""
        import os, pytest
        os.chdir({str(tmp_path)!r})
        fo.accelerate()
        modules = ["numpy._core.tests.test_umath", "numpy._core.tests.test_ufunc"]
        options = ["-q", "--tb=no", "-rfE", "-p", "no:cacheprovider", "-c", os.devnull]
        pytest.main([*options, "--pyargs", *modules])
    """
    report = run_python(script)
    assert not re.search(r"^(FAILED|ERROR) ", report, re.MULTILINE), report
    assert int(re.search(r"(\d+) passed", report)[1]) > 4000
