"""Wall time and peak memory of a function or a command."""

import subprocess
import sys
import time
from collections.abc import Callable

# A child process inherits its parent's peak resident set size, so a small intermediate process launches the command.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def measure_seconds(
    function: Callable[[], object], repeat_count: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the minimum duration of `repeat_count` calls of `function`."""

    def measure_call() -> float:
        start = clock()
        function()
        return clock() - start

    return min(measure_call() for _ in range(repeat_count))


def measure_python(*arguments: object, stdin=subprocess.DEVNULL) -> tuple[float, float]:
    """Run this interpreter with `arguments`, and return its wall time in seconds and peak RSS in MB (on Linux)."""
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, *map(str, arguments)]
    seconds, megabytes = subprocess.run(command, check=True, stdin=stdin, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), float(megabytes)


def measure_bss_command(*arguments: object, stdin=subprocess.DEVNULL) -> tuple[float, float]:
    return measure_python("-m", "bsscli", *arguments, stdin=stdin)
