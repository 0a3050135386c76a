"""The lock around every import that waits for its first use."""

import importlib
import logging  # noqa: F401 - a compile may log, so its fork hook too must run after ours
import os
import threading
from types import ModuleType

# A child forked in the middle of an import would wait for it forever. A compile may import, so a
# fork takes this lock after the compiler's: the hooks that were registered first run last.
import_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=import_lock.acquire,
        after_in_parent=import_lock.release,
        after_in_child=import_lock.release,
    )


def import_module(name: str) -> ModuleType:
    with import_lock:
        return importlib.import_module(name)
