"""Run jobs on a Dask cluster whose workers share the client's file system."""

import logging
import pickle
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker
from distributed.comm import resolve_address

import bsscli
from bsscli.errors import BssError
from bsscli.jobs.job import Job, JobResult
from bsscli.text import escape_unprintable

WORKER_TIMEOUT_SECONDS = 60
POLL_SECONDS = 2


def run_on_cluster(jobs: Sequence[Job], scheduler_address: str) -> Generator[JobResult]:
    """Yield the results in order of completion.

    If a worker dies, Dask reschedules its job on another worker, which clears the stale staging directory.
    """
    logging.getLogger("distributed.client").disabled = True  # It logs tracebacks of the errors handled below.
    try:
        resolve_address(scheduler_address)  # A Client with a malformed address hangs in close().
        client = Client(scheduler_address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BssError(
            f"Cannot connect to a Dask scheduler at {escape_unprintable(scheduler_address)} ({error}). "
            "Start one with `dask scheduler`, and pass the address that it prints to --scheduler."
        ) from None
    with client:
        payloads = [pickle.dumps(_make_paths_absolute(job)) for job in jobs]
        futures = client.map(build_task(bsscli.__version__), payloads, pure=False)
        jobs_by_future = dict(zip(futures, jobs, strict=True))
        for future, outcome in _iterate_outcomes(client, futures):
            yield _build_result(jobs_by_future[future], outcome)


def build_task(expected_version: str) -> Callable[[bytes], bytes | str]:
    """Return a function from a pickled job to its pickled result, or to a description of an unsuitable worker.

    A nested function is serialized by value, so it loads without bsscli. It must use none of this module's globals.
    """

    def run_pickled_job(payload: bytes) -> bytes | str:
        import pickle
        import platform

        try:
            import bsscli

            if bsscli.__version__ != expected_version:
                return f"on {platform.node()} has bsscli {bsscli.__version__}"
            from bsscli.jobs.separation import run_job
        except ImportError as error:
            return f"on {platform.node()} cannot import bsscli ({error})"
        return pickle.dumps(run_job(pickle.loads(payload)))

    return run_pickled_job


def _iterate_outcomes(client: Client, futures: Sequence[Future]) -> Iterator[tuple[Future, bytes | str | Exception]]:
    """Yield each future with its value or exception, in order of completion. Raise if the cluster has no workers."""
    completed: SimpleQueue[Future] = SimpleQueue()
    for future in futures:
        future.add_done_callback(completed.put)
    pending_count, last_worker_time = len(futures), time.monotonic()
    while pending_count:
        try:
            future = completed.get(timeout=POLL_SECONDS)
            outcome = future.result(timeout=POLL_SECONDS)
        except Empty:
            pass
        except TimeoutError:  # The result is still in transit, or was lost with its worker and is being recomputed.
            future.add_done_callback(completed.put)
        except Exception as error:
            pending_count -= 1
            yield future, error
            continue
        else:
            pending_count, last_worker_time = pending_count - 1, time.monotonic()
            yield future, outcome
            continue
        if _has_workers(client):
            last_worker_time = time.monotonic()
        elif time.monotonic() - last_worker_time > WORKER_TIMEOUT_SECONDS:
            raise BssError(
                f"The cluster of --scheduler had no workers for {WORKER_TIMEOUT_SECONDS:g} s. "
                "Start one with `dask worker`, and rerun with --resume."
            )


def _has_workers(client: Client) -> bool:
    with suppress(OSError, RuntimeError):  # The connection to the scheduler is lost.
        return client.status == "running" and bool(client.nthreads())
    return False


def _build_result(job: Job, outcome: bytes | str | Exception) -> JobResult:
    match outcome:
        case bytes():
            return replace(pickle.loads(outcome), job=job)
        case str():
            raise BssError(
                f"A worker {outcome}, but --scheduler needs bsscli {bsscli.__version__} on every worker. "
                "Install it there, restart the worker, and rerun with --resume."
            )
        case KilledWorker():
            return JobResult.from_error(job, "Every worker that ran this job died. Give the workers more memory.")
    message = f"The job failed on the cluster ({type(outcome).__name__}). Check it, and rerun with --resume."
    return JobResult.from_error(job, message)


def _make_paths_absolute(job: Job) -> Job:
    """Return `job` with absolute paths, because each worker has its own working directory."""
    paths = tuple(path.absolute() for path in job.input.paths)
    reference_paths = tuple(path.absolute() for path in job.input.references)
    options = replace(job.options, model=job.options.model and str(Path(job.options.model).absolute()))
    recording = replace(job.input, paths=paths, references=reference_paths)
    return replace(job, input=recording, output_root=job.output_root.absolute(), options=options)
