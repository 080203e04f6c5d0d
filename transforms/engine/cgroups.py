"""Reads the limits that Linux's control groups, v1 or v2, put on this process.

Those of every parent hold too: Slurm limits the job above a task, and systemd the slice above a
service.
"""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cpu_quota(root: Path) -> float:
    """Return how many cores' worth of time we may use, rounded up, or infinity."""
    limits = [math.inf]
    for group in _groups(root, "cpu"):
        words = _read(group, "cpu.max").split()
        quota, period = words or (_read(group, f"cpu.cfs_{key}_us") for key in ("quota", "period"))
        if quota.isdecimal():  # no limit is "max" or -1
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def cpuset_sizes(root: Path) -> Iterator[int]:
    """Yield the number of cores of each group that lists its own, as in "0-3,8"."""
    for group in _groups(root, "cpuset"):
        listed = _read(group, "cpuset.cpus.effective") or _read(group, "cpuset.cpus")
        if runs := re.findall(r"(\d+)(?:-(\d+))?", listed):
            yield sum(int(last or first) - int(first) + 1 for first, last in runs)


def memory_limit(root: Path) -> float:
    """Return the bytes beyond which we are killed or throttled, or infinity."""
    limits = []
    for group in _groups(root, "memory"):
        limits += [_read(group, f"memory.{key}") for key in ("max", "high", "limit_in_bytes")]
        # Only here does v1 show the limit of a parent outside the container.
        limits += re.findall(r"hierarchical_memory_limit (\d+)", _read(group, "memory.stat"))
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def _groups(root: Path, controller: str) -> Iterator[str]:
    """Yield the folders of our group and its parents.

    Some may be missing, since a container can have its own group mounted as the root.
    """
    # A line is "number:controllers:path". That of v2 names no controller.
    lines = [line.split(":", 2) for line in _read(MEMBERSHIP).splitlines()]
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    for mount in (controller, ""):
        names = [name for name in paths.get(mount, "").split("/") if name]
        for depth in range(len(names) + 1):
            yield os.path.join(root, mount, *names[:depth])


def _read(*path: str | Path) -> str:
    """Return a file's text, or none if the system lacks it or hides it from us."""
    try:
        with open(os.path.join(*path), "rb", buffering=0) as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
