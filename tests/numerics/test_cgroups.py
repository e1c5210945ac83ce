import math
import os

import pytest

from bsscli.jobs.execution.process_pool import get_memory_limit_bytes
from bsscli.numerics import cgroups
from bsscli.numerics.parallel import count_usable_cores

NESTED_VERSION_2 = {
    "cgroup": "0::/slurm/job/step\n",
    "slurm/memory.max": "9000\n",
    "slurm/job/memory.max": "4096\n",
    "slurm/job/cpu.max": "250000 100000\n",
    "slurm/job/step/memory.max": "max\n",
    "slurm/job/step/cpu.max": "max 100000\n",
}
NESTED_VERSION_1 = {
    "cgroup": "4:memory:/job/step\n2:cpu,cpuacct:/job\n0::/\n",
    "memory/job/memory.limit_in_bytes": "4096\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "150000\n",
    "cpu,cpuacct/job/cpu.cfs_period_us": "50000\n",
}
CONTAINER = {"cgroup": "0::/docker/unmounted\n", "memory.max": "4096\n", "cpu.max": "300000 100000\n"}


@pytest.fixture(autouse=True)
def mock_cgroup_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIP_PATH", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT_DIRECTORY", tmp_path)


@pytest.mark.parametrize("files", [NESTED_VERSION_2, NESTED_VERSION_1, CONTAINER])
def test_budgets_use_lowest_limit_of_any_ancestor(tmp_path, monkeypatch, files):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    for relative_path, text in files.items():
        (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / relative_path).write_text(text)
    assert (get_memory_limit_bytes(), count_usable_cores()) == (4096, 3)


def test_limits_are_infinite_without_cgroups():
    assert cgroups.read_memory_limit_bytes() == cgroups.read_core_limit() == math.inf
