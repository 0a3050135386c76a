"""How often rewritten code is tried, where it has not been paying its way.

Gains and costs are estimates from shapes and counts, never from a clock. So a program makes the
same choices, and gets the same rounding, each time that it runs.
"""

from typing import Any

_MOST_SKIPS = 256
_MOST_SAVED = 1e6  # nanoseconds of earlier gains that may pay for later tries


class Ledger:
    __slots__ = "awaits_loop", "balance", "small_calls", "weight"

    def __init__(self) -> None:
        self.balance = 0.0  # nanoseconds gained over plain Python so far
        self.weight = 1  # how many runs the current try stands for
        self.awaits_loop = False  # whether that try is of a loop that may yet compile as a whole
        self.small_calls = 0.0  # nanoseconds that its calls on small arrays have taken


# Threads race on it, which at worst changes when something is compiled.
ledger = Ledger()


class Pace:
    """Tries a piece of code every time while that gains, and else at growing intervals."""

    __slots__ = "_interval", "_left", "_saved", "_seen"

    def __init__(self) -> None:
        self._interval, self._left, self._saved, self._seen = 0.0, 0, 0.0, ledger.balance

    def begin(self) -> None:
        """For code that asks for its skips after a try: what went before does not count."""
        self._seen = ledger.balance

    def next_skips(self) -> int:
        """Once for each try: how many of the following runs are to be plain."""
        ledger.awaits_loop = False
        saved, self._seen = self._saved + ledger.balance - self._seen, ledger.balance
        if saved > 0:
            self._interval, ledger.weight = 0.0, 1
            self._saved = saved if saved < _MOST_SAVED else _MOST_SAVED
            return 0
        self._interval, self._saved = min(self._interval * 1.25 + 0.25, _MOST_SKIPS), 0.0
        ledger.weight = int(self._interval) + 1
        return ledger.weight - 1

    def skips(self) -> bool:
        """For code that does not count for itself: whether this run is to be plain."""
        if self._left > 0:
            self._left -= 1
            return True
        self._left = self.next_skips()
        return False

    def restarted(self, passed: Any = None) -> Any:
        self._interval, self._left = 0.0, 0
        return passed
