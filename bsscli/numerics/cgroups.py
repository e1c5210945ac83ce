"""The resource limits of this process's Linux control groups, version 1 or 2. Each ancestor's limit applies too."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP_PATH = Path("/proc/self/cgroup")
MOUNT_DIRECTORY = Path("/sys/fs/cgroup")


def read_memory_limit_bytes() -> float:
    """Return the lowest memory limit, or infinity if there is none."""
    limits = [math.inf]
    for directory in _iterate_directories("memory"):
        for filename in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" means no limit.
                limits.append(int((directory / filename).read_text()))
    return min(limits)


def read_core_limit() -> float:
    """Return the lowest CPU quota in cores, or infinity if there is none."""
    limits = [math.inf]
    for directory in _iterate_directories("cpu"):
        for filenames in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # "max" and -1 mean no limit.
                quota, period = (int(text) for name in filenames for text in (directory / name).read_text().split())
                if quota > 0:
                    limits.append(quota / period)
    return min(limits)


def _iterate_directories(controller: str) -> Iterator[Path]:
    """Yield the process's group and its ancestors. A container may have only the last, which is then its own group."""
    with suppress(OSError):
        for line in MEMBERSHIP_PATH.read_text(errors="surrogateescape").splitlines():
            _, controllers, group_name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(group_name.lstrip("/"))
                yield from (MOUNT_DIRECTORY / controllers / ancestor for ancestor in (group, *group.parents))
