"""How many threads to use when the user has not said."""

import contextlib
import math
import os
from pathlib import Path

_VARIABLES = ("FASTOPS_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")


def default_thread_count() -> int:
    for name in _VARIABLES:
        value = os.environ.get(name, "").split(",")[0].strip()  # OpenMP allows a list
        if value.isdecimal() and int(value) > 0:
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, math.ceil(min(cores or 1, cgroup_quota())))


def cgroup_quota(root: Path = Path("/")) -> float:
    """The tightest CPU quota, in cores, on this process's cgroups and their ancestors."""
    quota = math.inf
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            group = Path(name.lstrip("/"))
            for mount in _mounts(root / "sys/fs/cgroup", controllers):
                quota = min(quota, *(_quota_of(mount / level) for level in (group, *group.parents)))
    return quota


def _mounts(top: Path, controllers: str) -> list[Path]:
    """Version 1 has a folder named after its controllers, in any order or only in part."""
    if not controllers:
        return [top]
    return [path for path in top.iterdir() if "cpu" in path.name.split(",")]


def _quota_of(group: Path) -> float:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            allowed, period = map(int, " ".join((group / f).read_text() for f in files).split())
            if allowed > 0:
                return allowed / period
    return math.inf
