"""Whether `np.errstate` lets kernels run, for stretches and for loops."""

from typing import Any

import numpy as np

current_errstate = np._core._multiarray_umath._extobj_contextvar.get  # type: ignore[attr-defined]


class _Quiet:
    """Kernels report no floating-point errors, so they run only where those would at most warn."""

    errstate: Any = None  # the last one that was seen to be so

    def holds(self) -> bool:
        is_quiet = {"ignore", "warn"}.issuperset(np.geterr().values())
        self.errstate = current_errstate() if is_quiet else None
        return is_quiet


quiet = _Quiet()
