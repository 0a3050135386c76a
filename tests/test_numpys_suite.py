"""NumPy's own ufunc tests, with `accelerate` on."""

import re

from support import run_python

# Each is listed, with its reason, in docs/numpy.md.
EXCEPTIONS = set()


def test_numpys_own_tests_pass(tmp_path):
    script = f"""
        import os, pytest
        os.chdir({str(tmp_path)!r})
        fo.accelerate()
        modules = ["numpy._core.tests.test_umath", "numpy._core.tests.test_ufunc"]
        pytest.main(["-q", "--tb=no", "-rfE", "-p", "no:cacheprovider", "-c", os.devnull, "--pyargs", *modules])
    """
    report = run_python(script)
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*?::([\w:]+)", report, re.MULTILINE))
    assert failed <= EXCEPTIONS, report
    assert int(re.search(r"(\d+) passed", report)[1]) > 4000
