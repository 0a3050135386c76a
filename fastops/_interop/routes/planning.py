"""Whether a call repays a new plan, for routes that often get a new length each time."""

from collections.abc import Hashable

_MOST_REMEMBERED = 64  # a loop over more layouts than this is left to NumPy
_seen: set[Hashable] = set()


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
