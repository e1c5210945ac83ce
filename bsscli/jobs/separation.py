"""Separate one recording from its input files into its output directory."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from bsscli.dsp.recording import MAX_CACHED_VALUES, StackedRecording
from bsscli.errors import InputError
from bsscli.evaluation.tracks import Track, check_references, find_common_length
from bsscli.io import audio_writer, output_directory
from bsscli.io.atomic_writes import open_staging_directory
from bsscli.io.audio_formats import FORMATS
from bsscli.io.audio_reader import AudioFile, build_tracks, open_audio_files, require_same_rate
from bsscli.io.metadata import read_channel_names
from bsscli.io.output_directory import REPORT_FILENAME, REPORT_FORMAT
from bsscli.io.spool import SpooledRecording
from bsscli.jobs.disk_space import count_output_channels, require_staging_space
from bsscli.jobs.job import Job, JobResult, Mixture
from bsscli.jobs.outputs import write_outputs
from bsscli.jobs.provenance import compute_provenance, read_reusable_report
from bsscli.jobs.synchronization import build_recorders, compute_time_reference
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.annotation import build_annotation
from bsscli.pipeline.offline import separate_recording
from bsscli.pipeline.preprocessing.synchronization import (
    SEPARATE_CLOCKS_MESSAGE,
    Recorder,
    Synchronization,
    needs_synchronization,
    synchronize_inputs,
    synchronize_recorders,
)
from bsscli.pipeline.result import PendingSeparation
from bsscli.progress import ProgressCallback, ignore_progress
from bsscli.reports.json_report import make_json_safe, serialize_json
from bsscli.text import describe_error
lazy from bsscli.pipeline.filter_application import apply_fixed_filters
lazy from bsscli.reports.result_page import write_page


def run_job(job: Job, progress: ProgressCallback = ignore_progress) -> JobResult:
    """Run `job`. An exception is returned as a failed result, and leaves no partial output."""
    try:
        return _separate_and_publish(job, progress)
    except Exception as error:
        return JobResult.from_error(job, describe_error(error))


def _separate_and_publish(job: Job, progress: ProgressCallback) -> JobResult:
    input_paths = [*job.input.paths, *job.input.find_references()]
    with (
        open_audio_files(input_paths, mixed_rates=True, max_cached_values=MAX_CACHED_VALUES) as files,
        ExitStack() as spools,
    ):
        microphone_files, reference_files = files[: len(job.input.paths)], files[len(job.input.paths) :]
        require_same_rate([files[0], *reference_files])
        recorders, rate = build_recorders(job.input.paths, microphone_files), files[0].rate
        synchronization = _merge_inputs(job, recorders, microphone_files, progress)
        channel_names = read_channel_names(job.input.paths, [file.shape[1] for file in microphone_files])
        time_reference = compute_time_reference(recorders[0], synchronization)
        mixture = Mixture(
            Track(job.input.name, synchronization.audio),
            rate,
            time_reference,
            channel_names,
            synchronization.alignments,
        )
        output_channel_count = count_output_channels(job, mixture.track.audio.shape[1])
        audio_writer.require_writable(FORMATS[job.output_format], rate, output_channel_count)
        check_references(build_tracks(reference_files), mixture.track, rate)
        provenance = compute_provenance(job, mixture, microphone_files, reference_files, progress)
        warnings = [warning for file in files for warning in file.warnings] + list(synchronization.warnings)

        def check_replaceable(*filenames: str) -> None:
            audio_sha256 = provenance["audio"]["sha256"]
            output_directory.check_replaceable(
                job.output_directory,
                [REPORT_FILENAME, *filenames],
                audio_sha256,
                input_paths + job.side_file_paths,
                job.overwrite,
            )

        with open_staging_directory(job.output_directory) as staging_directory:
            if job.resume and (previous_report := read_reusable_report(job, provenance)):
                return JobResult(job, "skipped", previous_report)
            known_filenames = [] if job.name_template.uses_name else job.format_source_filenames([None])
            check_replaceable(*known_filenames, *job.auxiliary_filenames)
            recording = synchronization.store_interpolated(
                lambda part: SpooledRecording(part, spools, progress), job.options.threads
            ).audio
            mixture = replace(mixture, track=Track(job.input.name, recording))
            start_time, pending = time.perf_counter(), _start_separation(job, mixture, spools, progress)
            references = build_tracks(reference_files)
            report_fields = write_outputs(job, pending, start_time, mixture, references, staging_directory, progress)
            report = {"format": REPORT_FORMAT, "input": job.input.name} | report_fields | provenance
            report = make_json_safe(report | {"warnings": warnings + report_fields["warnings"]})
            if job.write_html:
                write_page(report, recording, staging_directory)
            report["files"] = {
                path.name: output_directory.compute_file_sha256(path) for path in sorted(staging_directory.iterdir())
            }
            (staging_directory / REPORT_FILENAME).write_text(serialize_json(report, indent=2) + "\n", encoding="utf-8")
            check_replaceable(*report["files"])
            output_directory.publish_result(staging_directory, job.output_directory, report)
    return JobResult(job, "done", report)


def _merge_inputs(
    job: Job, recorders: Sequence[Recorder], files: Sequence[AudioFile], progress: ProgressCallback
) -> Synchronization:
    if job.saved_filters:
        filters = job.saved_filters.filters
        channel_count = sum(file.shape[1] for file in files)
        for file in files:
            filters.check_recording((file.shape[0], channel_count), file.rate)
        if len(files) == 1 or filters.layout == "sensors" or not job.options.synchronizes:
            return _merge_unchanged(files)
        with use_threads(job.options.threads):
            synchronization = synchronize_recorders(recorders, False, progress)
    elif needs_synchronization(recorders, job.options):
        synchronization = synchronize_inputs(recorders, job.options, progress)
    else:
        return _merge_unchanged(files)
    if (job.save_filters or job.saved_filters) and synchronization.has_separate_clocks:
        raise InputError(SEPARATE_CLOCKS_MESSAGE)
    return synchronization


def _merge_unchanged(files: Sequence[AudioFile]) -> Synchronization:
    """Stack the channels of `files`, which must have one sample rate and nearly one length."""
    try:
        require_same_rate(files)
        _, warnings = find_common_length(build_tracks(files), files[0].rate)
    except InputError as error:
        raise InputError(f"{error} Alternatively, give --sync.") from None
    return Synchronization.from_recording(StackedRecording(files), warnings)


def _start_separation(job: Job, mixture: Mixture, spools: ExitStack, progress: ProgressCallback) -> PendingSeparation:
    audio, rate = mixture.track.audio, mixture.rate
    annotation = build_annotation(job.options, audio.shape[0] / rate)
    require_staging_space(job, audio.shape)
    if job.saved_filters:
        pending = apply_fixed_filters(job.saved_filters.filters, audio, rate, job.options.threads, progress)
    else:
        pending = separate_recording(
            audio,
            rate,
            job.options,
            progress,
            annotation,
            lambda stage, callback: SpooledRecording(stage, spools, callback),
        )
    require_staging_space(job, audio.shape, pending.shape[1])
    return pending
