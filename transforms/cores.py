"""Counts the cores that this process should use."""

import math
import os
from pathlib import Path


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return this rank's share of the cores that affinity and a container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    allowed = min(cores or 1, _quota(cgroup))
    return max(int(allowed) // local_ranks(), 1)


def local_ranks() -> int:
    """Return the number of training processes that share this host."""
    names = ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"]
    if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1"):
        names.append("WORLD_SIZE")  # all on this host, and Lightning sets no other count
    counts = [os.environ.get(name, "") for name in names]
    return next((max(int(count), 1) for count in counts if count.isdecimal()), 1)


def _quota(cgroup: Path) -> float:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((cgroup / name).read_text() for name in files).split()
        except OSError:
            continue
        if quota.isdecimal():  # no limit is "max" or -1
            return math.ceil(int(quota) / int(period))
    return math.inf
