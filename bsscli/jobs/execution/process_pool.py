"""A local process pool in which, unlike in the standard library's pools, a killed worker fails only its current job."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from bsscli.io.atomic_writes import open_staging_directory
from bsscli.io.audio_reader import read_header
from bsscli.jobs.job import Job, JobResult
from bsscli.jobs.separation import run_job
from bsscli.numerics.cgroups import read_memory_limit_bytes
from bsscli.pipeline.memory import estimate_peak_bytes

_MAX_MEMORY_FRACTION = 0.75


def run_in_process_pool(jobs: Sequence[Job], max_workers: int) -> Generator[JobResult]:
    """Run at most `max_workers` jobs concurrently, and fewer if their estimated memory would exceed the budget."""
    pending_jobs = deque(jobs)
    budget_bytes = _MAX_MEMORY_FRACTION * get_memory_limit_bytes()
    idle_workers: list[_Worker] = []
    busy_workers: dict[object, _Worker] = {}
    try:
        while pending_jobs or busy_workers:
            while pending_jobs and len(busy_workers) < max_workers:
                required_bytes = estimate_job_bytes(pending_jobs[0])
                reserved_bytes = sum(worker.reserved_bytes for worker in busy_workers.values())
                if busy_workers and required_bytes + reserved_bytes > budget_bytes:
                    break
                worker = idle_workers.pop() if idle_workers else _Worker()
                worker.submit_job(pending_jobs.popleft(), required_bytes)
                busy_workers[worker.connection] = worker
            for connection in wait([worker.connection for worker in busy_workers.values()]):
                worker = busy_workers.pop(connection)
                result = worker.receive_result()
                if not worker.connection.closed:
                    idle_workers.append(worker)
                yield result
    finally:
        for worker in (*idle_workers, *busy_workers.values()):
            worker.terminate()


class _Worker:
    job: Job
    reserved_bytes: int

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self._process = context.Process(target=_serve_jobs, args=(child_connection,), daemon=True)
        # Only the parent handles SIGINT. The child inherits SIG_IGN, so it ignores the signal even during startup.
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        child_connection.close()

    def submit_job(self, job: Job, reserved_bytes: int) -> None:
        self.job, self.reserved_bytes = job, reserved_bytes
        with suppress(OSError):  # `receive_result` reports a dead worker.
            self.connection.send(job)

    def receive_result(self) -> JobResult:
        with suppress(EOFError, OSError):
            return self.connection.recv()
        self.terminate()
        with suppress(OSError), open_staging_directory(self.job.output_directory):
            pass  # Opening the staging directory removes the dead worker's temporary files.
        return JobResult.from_error(
            self.job,
            f"Its worker was killed (exit status {self._process.exitcode}), possibly for lack of memory. "
            "Rerun with --resume and, if necessary, a lower --jobs.",
        )

    def terminate(self) -> None:
        self.connection.close()
        self._process.terminate()
        self._process.join()


def _serve_jobs(connection: Connection) -> None:
    threading.Thread(target=_terminate_on_parent_exit, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            job = connection.recv()
            # During a job, SIGTERM must unwind the stack to remove the staging directory. An idle worker just exits.
            signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
            result = run_job(job)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            connection.send(result)


def _terminate_on_parent_exit() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def estimate_job_bytes(job: Job) -> int:
    """Estimate the peak memory from the file header. Return 0 for an unreadable file, whose job reports the error."""
    with suppress(Exception):
        if job.input.paths[0].is_file():
            return estimate_peak_bytes(*read_header(job.input.paths[0]), job.options)
    return 0


def get_memory_limit_bytes() -> float:
    """Return the physical memory, or the cgroup limit if that is lower."""
    limits = [read_memory_limit_bytes()]
    if sys.platform != "win32":
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(limits)
