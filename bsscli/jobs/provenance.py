"""The report fields that determine a result, by which --resume recognizes one that is already done."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import bsscli
from bsscli.io import output_directory
from bsscli.io.audio_reader import AudioFile
from bsscli.io.digests import compute_audio_sha256, compute_merged_audio_sha256
from bsscli.io.output_directory import Report
from bsscli.jobs.job import Job, Mixture
from bsscli.methods import registry
from bsscli.progress import ProgressCallback
from bsscli.reports.json_report import make_json_safe
lazy from bsscli.io.filters_file import serialize_filters


def compute_provenance(
    job: Job,
    mixture: Mixture,
    microphone_files: Sequence[AudioFile],
    reference_files: Sequence[AudioFile],
    progress: ProgressCallback,
) -> Report:
    """Return the report fields that determine the result, excluding paths."""
    recording, rate = mixture.track.audio, mixture.rate
    sample_count, channel_count = recording.shape
    audio_sha256 = compute_merged_audio_sha256(microphone_files, progress)
    return {
        "version": bsscli.__version__,
        "audio": {"sha256": audio_sha256, "rate": rate, "channels": channel_count, "samples": sample_count},
        "references_sha256": [compute_audio_sha256(file, rate, progress) for file in reference_files],
        "requested_options": make_json_safe(replace(job.options, model=None).to_report_dict()),
        "model_sha256": registry.get_requested_method(job.options).compute_model_sha256(job.options),
        "filters_sha256": job.saved_filters
        and hashlib.sha256(serialize_filters(job.saved_filters.filters)).hexdigest(),
        "output_format": job.output_format,
        "name_template": job.name_template.text,
        "channel_names": list(mixture.channel_names),
        "time_reference": mixture.time_reference,
    }


def read_reusable_report(job: Job, provenance: Report) -> Report | None:
    """Return the existing report if its files are intact and its provenance equals `provenance`."""
    report = output_directory.read_intact_report(job.output_directory)
    required_filenames = set(job.auxiliary_filenames)
    if report is None or not required_filenames <= report["files"].keys():
        return None
    return report if all(report.get(key) == value for key, value in provenance.items()) else None
