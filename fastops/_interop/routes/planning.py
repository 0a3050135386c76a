"""Whether a call repays a new plan, for routes that often get a new length each time."""

from collections.abc import Hashable

_MOST_REMEMBERED = 64  # a loop over more layouts than this is left to NumPy
_seen: set[Hashable] = set()

PLAN_BYTES = 4 << 20  # that NumPy moves in the time that a plan takes to make
_CALL_BYTES = 256 << 10  # and in the time that it spends on a call
_MOST_COUNTED = 4096
_moved: dict[int, int] = {}


def repays_plan(is_large: bool, *key: Hashable) -> bool:
    """A large call does at once, and a smaller one when its key comes again.

    Only for results that have NumPy's very bits, or they would depend on earlier calls.
    """
    if is_large or key in _seen:
        return True
    if len(_seen) >= _MOST_REMEMBERED:
        _seen.clear()
    _seen.add(key)
    return False


def repays_plan_by_bytes(nbytes: int, *key: Hashable) -> bool:
    """Whether such calls, with this one, have cost as much as planning them would.

    So shapes and settings that change on every call stay with NumPy, unless they are large.
    """
    code = hash(key)
    total = _moved.get(code, 0) + nbytes + _CALL_BYTES
    if total < PLAN_BYTES:
        if len(_moved) >= _MOST_COUNTED:
            _moved.clear()
        _moved[code] = total
    return total >= PLAN_BYTES
