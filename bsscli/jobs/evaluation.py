"""Score estimated source files, from any tool, against reference files."""

from collections.abc import Sequence
from pathlib import Path

from bsscli.errors import InputError
from bsscli.evaluation.external_estimates import score_external_estimates
from bsscli.io.audio_reader import build_tracks, open_audio_files
from bsscli.io.input_discovery import expand_directories
from bsscli.io.output_directory import REPORT_FORMAT, Report, read_reference_channel
from bsscli.progress import ProgressCallback
from bsscli.reports.json_report import build_score_entry


def evaluate_files(
    estimate_paths: Sequence[Path],
    reference_paths: Sequence[Path],
    mixture_path: Path | None,
    channel: int | None,
    progress: ProgressCallback,
) -> Report:
    """Return the report of `bss evaluate`. `channel` is the 1-based channel to score in multichannel files."""
    estimate_paths, reference_paths = expand_directories(estimate_paths), expand_directories(reference_paths)
    reference_channels = [channel or read_reference_channel(path) or 1 for path in estimate_paths]
    channel, estimate_count = channel or 1, len(estimate_paths)
    with open_audio_files([*estimate_paths, *reference_paths, *filter(None, [mixture_path])]) as files:
        for index, file in enumerate(files):
            required_channel = channel if index < estimate_count else max(reference_channels)
            if 1 < file.shape[1] < required_channel:
                raise InputError(
                    f"{file.name} has {file.shape[1]} channels, so no channel {required_channel}. "
                    "Give a lower --channel."
                )
        tracks = build_tracks(files)
        mixture = tracks.pop() if mixture_path else None
        estimates, references = tracks[:estimate_count], tracks[estimate_count:]
        channel_indices = [reference_channel - 1 for reference_channel in reference_channels]
        evaluation = score_external_estimates(
            estimates, references, files[0].rate, mixture, channel_indices, channel - 1, progress
        )
    warnings = [warning for file in files for warning in file.warnings] + [
        f"{estimate.name} has {estimate.audio.shape[1]} channels; only channel {channel} was scored."
        for estimate in estimates
        if estimate.audio.shape[1] > 1
    ]
    return {
        "format": REPORT_FORMAT,
        "sources": [
            build_score_entry(estimate.name, score, references)
            for estimate, score in zip(estimates, evaluation.scores, strict=True)
        ],
        "warnings": warnings + evaluation.warnings,
    }
