"""The arrays that a function uses without being given them.

They are read when the plan runs, so the function must not be able to change what a use saw.
"""

import numpy as np

_LARGEST_COPIED = 64 << 10  # bytes


class Constants:
    def __init__(self) -> None:
        self._latest: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._locked: list[np.ndarray] = []

    def frozen(self, array: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """The array as it is now: a copy, or if it is large itself, read-only until `release`.

        For an unchanged array it is the same object each time.
        """
        _, latest = self._latest.get(id(array), (None, None))
        is_large = plain.nbytes > _LARGEST_COPIED
        if latest is None or not (is_large or _same(latest, plain)):
            latest = plain if is_large else plain.copy("K")
            self._latest[id(array)] = array, latest  # the array keeps its id taken
        while is_large and isinstance(array, np.ndarray):
            if array.flags.writeable:
                self._locked.append(array)
                array.flags.writeable = False
            array = array.base  # type: ignore[assignment]
        return latest

    def release(self) -> None:
        """A view can be made writable only after its base."""
        for array in sorted(self._locked, key=_depth):
            array.flags.writeable = True
        self._locked.clear()


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())


def _depth(array: object) -> int:
    return 1 + _depth(array.base) if isinstance(array, np.ndarray) else 0
