"""In these tests, whatever the cache's index answers is also worked out again, and compared."""

from fastops._jit import native

_remembered = native.remembered


def _verified(function, find_out):
    found = _remembered(function, find_out)
    assert found == find_out(), f"the fingerprint of {function} misses something"
    return found


native.remembered = _verified
