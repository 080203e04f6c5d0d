"""Counts the cores and the memory that this process should use."""

import math
import os
import re
from pathlib import Path

from pixelmill.transforms.engine import cgroups

# As torchrun, DeepSpeed, Open MPI, and MPICH or Intel MPI call the number of ranks on a host.
_LOCAL_SIZES = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


def usable_cores(cgroup: Path = cgroups.ROOT) -> int:
    """Return this rank's share of the job's cores, and at most those that it is bound to."""
    bound, ranks = _affinity(0), local_ranks()
    limits = [cgroups.cpu_quota(cgroup), _number("SLURM_CPUS_ON_NODE") or math.inf]
    if ranks > 1:
        # A rank may be bound to a part of these, which must not be divided again.
        sets = [os.cpu_count() or 1, *cgroups.cpuset_sizes(cgroup)]
        if "TORCHELASTIC_RUN_ID" in os.environ:  # torchrun may itself run under taskset
            sets.append(_affinity(os.getppid()))
        limits.append(min((size for size in sets if size >= bound), default=bound))
    return max(int(min(bound, min(limits) / ranks)), 1)


def usable_memory(cgroup: Path = cgroups.ROOT) -> int:
    """Return this rank's share of the host's memory, or of its job's or container's, in bytes."""
    # Windows has no sysconf. There, assume a small machine.
    pages = hasattr(os, "sysconf") and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(min(pages or 8 << 30, cgroups.memory_limit(cgroup))) // local_ranks()


def default_index_bytes() -> int:
    """Return how much memory a crop index may take, unless the user says."""
    return usable_memory() // 10


def local_ranks() -> int:
    """Return the number of training processes that share this host."""
    names = list(_LOCAL_SIZES)
    if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1"):
        names.append("WORLD_SIZE")  # all on this host, and Lightning sets no other count
    # Slurm comes last, as its one task on a host is often another launcher.
    return next(filter(None, map(_number, names)), 0) or _slurm_tasks()


def _slurm_tasks() -> int:
    """Return the number of tasks that srun started on this host. A batch script is none of them."""
    node = _number("SLURM_NODEID")
    # "4(x2),3" stands for 4, 4 and 3.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    for tasks, nodes in runs:
        node -= int(nodes or 1)
        if node < 0:
            return max(int(tasks), 1)
    return 1


def _number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def _affinity(pid: int) -> int:
    """Return the number of cores that a process may run on."""
    return (
        len(os.sched_getaffinity(pid)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
