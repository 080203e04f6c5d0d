"""A rank's share of a host of 64 cores and 512 GiB, under launchers and control groups."""

import os

import pytest

from pixelmill.transforms.engine import cgroups
from pixelmill.transforms.engine.cores import local_ranks, usable_cores, usable_memory

GIB = 1 << 30
TORCHRUN = {"LOCAL_WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "none"}
MPIRUN = {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}
SRUN = {"SLURM_STEP_TASKS_PER_NODE": "4(x2)", "SLURM_NODEID": "1"}
JOB = "system.slice/slurmstepd.scope/job_7"
TASK = f"0::/{JOB}/step_0/user/task_2"
V1_JOB = "slurm/uid_1000/job_7"
V1_TASK = f"5:memory:/{V1_JOB}/step_0/task_2\n4:cpuset:/{V1_JOB}/step_0\n3:cpu,cpuacct:/a/b\n0::/"
DOCKER = "5:memory:/docker/f00d\n4:cpuset:/docker/f00d\n3:cpu,cpuacct:/docker/f00d"
NO_V1_LIMIT = 9223372036854771712


@pytest.fixture
def host(tmp_path, monkeypatch):
    def set_up(env=None, bound=64, launcher=64, member="0::/", files=None):
        monkeypatch.setattr(os, "environ", env or {})
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 512, "SC_PAGE_SIZE": GIB}.get)
        affinity = {0: range(bound), os.getppid(): range(launcher)}
        monkeypatch.setattr(os, "sched_getaffinity", affinity.get, raising=False)
        monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "member")
        for name, text in {"member": member, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return set_up


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


CORES = {
    "alone": (64, {}),
    "alone under taskset": (6, {"bound": 6}),
    "unbound ranks": (8, {"env": TORCHRUN}),
    "ranks with their own cores": (8, {"env": TORCHRUN, "bound": 8}),
    "ranks with less than a share": (2, {"env": MPIRUN, "bound": 2}),
    "ranks bound to a socket": (8, {"env": MPIRUN, "bound": 32}),
    "a script between mpirun and us": (8, {"env": MPIRUN, "bound": 8, "launcher": 8}),
    "torchrun under taskset": (2, {"env": TORCHRUN, "bound": 16, "launcher": 16}),
    "a shared cpuset": (
        2,
        {"env": MPIRUN, "bound": 16, "files": {"cpuset.cpus.effective": "0-6,9,32-39"}},
    ),
    "own cores in a cpuset": (
        4,
        {"env": MPIRUN, "bound": 4, "files": {"cpuset.cpus.effective": "0-31"}},
    ),
    "a v1 container's cpuset": (
        3,
        {"env": MPIRUN, "bound": 24, "member": DOCKER, "files": {"cpuset/cpuset.cpus": "8-31"}},
    ),
    "srun binds": (6, {"env": SRUN | {"SLURM_CPUS_ON_NODE": "24"}, "bound": 6}),
    "srun does not bind": (6, {"env": SRUN | {"SLURM_CPUS_ON_NODE": "24"}}),
    "a job's cpuset": (
        5,
        {
            "env": SRUN,
            "bound": 20,
            "member": TASK,
            "files": {"cpuset.cpus.effective": "0-63", f"{JOB}/cpuset.cpus.effective": "4-23"},
        },
    ),
    "a v1 job's cpuset": (
        5,
        {
            "env": SRUN,
            "bound": 20,
            "member": V1_TASK,
            "files": {f"cpuset/{V1_JOB}/step_0/cpuset.cpus": "4-23"},
        },
    ),
    "no quota": (8, {"env": MPIRUN, "files": {"cpu.max": "max 100000", **v1_quota("cpu", -1)}}),
    "a part of a core": (3, {"files": {"cpu.max": "250000 100000"}}),
    "a quota for bound ranks": (
        2,
        {"env": MPIRUN, "bound": 8, "files": {"cpu.max": "1600000 100000"}},
    ),
    "more ranks than cores": (1, {"env": MPIRUN, "files": v1_quota("cpu", 400000)}),
    "a slice's quota": (
        4,
        {
            "member": "0::/user.slice/run:1.scope",
            "files": {
                "user.slice/cpu.max": "200000 50000",
                "user.slice/run:1.scope/cpu.max": "900000 100000",
                "system.slice/cpu.max": "100000 100000",
            },
        },
    ),
    "a v1 parent's quota": (
        5,
        {"member": V1_TASK, "files": v1_quota("cpu/a", 500000) | v1_quota("cpu/a/b", -1)},
    ),
    "a v1 container's quota": (7, {"member": DOCKER, "files": v1_quota("cpu", 700000)}),
}


@pytest.mark.parametrize(("expected", "setting"), CORES.values(), ids=CORES)
def test_cores(expected, setting, host):
    assert usable_cores(host(**setting)) == expected


@pytest.mark.parametrize(
    ("member", "files", "gib"),
    [
        ("", {}, 512),
        ("0::/", {"memory.max": "max", "memory.high": "max"}, 512),
        ("0::/", {"memory.max": 16 * GIB}, 16),
        (TASK, {f"{JOB}/memory.max": 32 * GIB, f"{JOB}/step_0/memory.max": 64 * GIB}, 32),
        (TASK, {f"{JOB}/memory.max": 32 * GIB, "system.slice/memory.high": 8 * GIB}, 8),
        (TASK, {f"{JOB}0/memory.max": GIB}, 512),
        (V1_TASK, {"memory/memory.limit_in_bytes": NO_V1_LIMIT}, 512),
        (V1_TASK, {f"memory/{V1_JOB}/memory.limit_in_bytes": 24 * GIB}, 24),
        (DOCKER, {"memory/memory.limit_in_bytes": 12 * GIB}, 12),
        (DOCKER, {"memory/memory.stat": f"rss 0\nhierarchical_memory_limit {4 * GIB}"}, 4),
    ],
)
def test_memory(member, files, gib, host):
    assert usable_memory(host(SRUN, member=member, files=files)) == gib * GIB // 4


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"LOCAL_WORLD_SIZE": "", "MPI_LOCALNRANKS": "3"}, 3),
        ({"WORLD_SIZE": "4", "MASTER_ADDR": "localhost"}, 4),
        ({"WORLD_SIZE": "4", "MASTER_ADDR": "node1"}, 1),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3,2(x5)", "SLURM_NODEID": "1"}, 4),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3,2(x5)", "SLURM_NODEID": "2"}, 3),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),3,2(x5)", "SLURM_NODEID": "7"}, 2),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "LOCAL_WORLD_SIZE": "8"}, 8),
        ({"SLURM_TASKS_PER_NODE": "8", "SLURM_NTASKS": "8", "SLURM_NODEID": "0"}, 1),
    ],
)
def test_local_ranks(env, expected, host):
    host(env)
    assert local_ranks() == expected
