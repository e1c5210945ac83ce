"""Dispatch jobs to this process, to a process pool, or to a Dask cluster."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from bsscli import extras
from bsscli.config.options import Options
from bsscli.errors import InputError, UsageError
from bsscli.io.input_discovery import InputRecording
from bsscli.jobs.job import Job, JobResult
from bsscli.jobs.separation import run_job
from bsscli.numerics.parallel import count_usable_cores
from bsscli.progress import ProgressCallback
from bsscli.reports.rttm_writer import format_rttm_id
from bsscli.text import describe_error
lazy from bsscli.jobs.execution.dask_cluster import run_on_cluster
lazy from bsscli.jobs.execution.process_pool import run_in_process_pool


@contextmanager
def run_batch(
    jobs: Sequence[Job], max_workers: int | None, scheduler_address: str | None, progress: ProgressCallback
) -> Iterator[Iterator[JobResult]]:
    """Provide an iterator over the results in order of completion. Exiting the context cancels unfinished jobs."""
    with closing(_dispatch_jobs(jobs, max_workers, scheduler_address, progress)) as results:
        yield results


def run_trials(
    trials: Sequence[tuple[InputRecording, Options]], max_workers: int | None, progress: ProgressCallback
) -> list[JobResult]:
    """Separate each recording with its options, and discard the audio. Return the results in the order of `trials`."""
    if any(recording.is_piped for recording, _ in trials):
        raise UsageError("This command needs files, not a pipe. Save the audio to a file first.")
    results_by_root = {}
    with tempfile.TemporaryDirectory(prefix="bss-") as temporary_directory:
        jobs = [
            Job(recording, Path(temporary_directory, str(index)), options)
            for index, (recording, options) in enumerate(trials)
        ]
        with run_batch(jobs, max_workers, None, progress) as results:
            for result in results:
                results_by_root[result.job.output_root] = result
                shutil.rmtree(result.job.output_root, ignore_errors=True)
    return [results_by_root[job.output_root] for job in jobs]


def _dispatch_jobs(
    jobs: Sequence[Job], max_workers: int | None, scheduler_address: str | None, progress: ProgressCallback
) -> Generator[JobResult]:
    jobs, rejected = _select_turns(jobs)
    yield from rejected
    if not jobs:
        return
    if len(jobs) == 1 and not rejected and not scheduler_address:
        yield run_job(jobs[0], progress)
        return
    pipe_jobs = [job for job in jobs if job.input.is_piped]
    file_jobs = [job for job in jobs if not job.input.is_piped]
    if scheduler_address:
        if pipe_jobs or max_workers:
            raise UsageError("With --scheduler, give files rather than pipes, and omit --jobs, which the cluster sets.")
        extras.require_extra("cluster", "--scheduler")
        worker_results = run_on_cluster(_apply_default_threads(file_jobs, 1), scheduler_address)
    else:
        core_count = count_usable_cores()
        worker_count = max(1, min(len(file_jobs), max_workers or core_count // (jobs[0].options.threads or 1)))
        thread_count = max(1, core_count // worker_count)
        worker_results = run_in_process_pool(_apply_default_threads(file_jobs, thread_count), worker_count)

    yield from (run_job(job, progress) for job in pipe_jobs)
    with closing(worker_results):
        progress("files", 0, len(file_jobs))
        for completed_count, result in enumerate(worker_results, start=1):
            yield result
            progress("files", completed_count, len(file_jobs))


def _select_turns(jobs: Sequence[Job]) -> tuple[list[Job], list[JobResult]]:
    """Reduce each job's `rttm` to the turns of its recording. Return those jobs, and the failures of the others."""
    input_counts = Counter(format_rttm_id(recording.stem) for recording in {job.input for job in jobs})
    is_only_input = input_counts.total() == 1
    selected_jobs, failures = [], []
    for job in jobs:
        if (rttm := job.options.rttm) is None or None in rttm.recordings:
            selected_jobs.append(job)
            continue
        recording_id = format_rttm_id(job.input.stem)
        try:
            if input_counts[recording_id] > 1:
                raise InputError(
                    f"{input_counts[recording_id]} inputs have the recording id {recording_id!r}, so their turns in "
                    f"{rttm.origin} are ambiguous. Rename them, or separate each with its own --rttm."
                )
            options = replace(job.options, rttm=rttm.select_recording(recording_id, is_only_input))
            selected_jobs.append(replace(job, options=options))
        except InputError as error:
            failures.append(JobResult.from_error(job, describe_error(error)))
    return selected_jobs, failures


def _apply_default_threads(jobs: Sequence[Job], thread_count: int) -> list[Job]:
    return [replace(job, options=replace(job.options, threads=job.options.threads or thread_count)) for job in jobs]
