"""Write the audio, the turns and the filters of a separation to its staging directory."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.evaluation.tracks import Track
from bsscli.io import audio_writer
from bsscli.io.audio_formats import FLOAT32_WAV, FORMATS
from bsscli.io.audio_reader import open_audio_files
from bsscli.io.output_directory import FILTERS_FILENAME, TURNS_FILENAME, Report
from bsscli.jobs.job import Job, Mixture
from bsscli.pipeline.postprocessing.reference_matching import match_references
from bsscli.pipeline.report_fields import build_details, build_source_details
from bsscli.pipeline.residual_recording import build_residual
from bsscli.pipeline.result import PendingSeparation, SeparationResult
from bsscli.progress import ProgressCallback
from bsscli.reports.json_report import build_score_entry
from bsscli.reports.rttm_writer import write_rttm
from bsscli.text import escape_unprintable
lazy from bsscli.io.filters_file import serialize_filters
lazy from bsscli.pipeline.filter_derivation import derive_filters


def write_outputs(
    job: Job,
    pending: PendingSeparation,
    start_time: float,
    mixture: Mixture,
    references: Sequence[Track],
    staging_directory: Path,
    progress: ProgressCallback,
) -> Report:
    """Synthesize `pending`, write its audio, turns and filters to `staging_directory`, and return their report fields.

    `start_time` is the value of `time.perf_counter` when the separation began.
    """
    audio, rate, time_reference = mixture.track.audio, mixture.rate, mixture.time_reference
    # The source order and the gain are known only after the last block, so write unordered float32 files first.
    # Their names start with a period, which no source's filename does.
    sample_count, source_count, microphone_count = pending.shape
    temporary_paths = [staging_directory / f".part_{index}.wav" for index in range(source_count)]
    peak = audio_writer.write_sources(
        pending.blocks, temporary_paths, (sample_count, microphone_count), rate, time_reference
    )
    separation = _name_sources(pending.finish(), mixture.channel_names)
    elapsed_seconds = time.perf_counter() - start_time

    temporary_residual_path = staging_directory / ".part_residual.wav"
    with open_audio_files(temporary_paths) as files:
        if residual := build_residual(separation, audio, files):
            peak = max(peak, _write_residual(residual, temporary_residual_path, rate, time_reference))
        estimates = [Track("A source", file) for file in files]
        matching = match_references(separation, estimates, references, mixture.track, rate, progress)
        filter_warnings: tuple[str, ...] = ()
        if job.save_filters:
            filters = derive_filters(separation, audio, files).permute_sources(matching.order)
            (staging_directory / FILTERS_FILENAME).write_bytes(serialize_filters(filters))
            filter_warnings = filters.warnings
    gain = audio_writer.compute_anti_clipping_gain(peak, FORMATS[job.output_format])
    separation, source_entries = matching.separation, []
    source_details = build_source_details(separation)
    filenames = job.format_source_filenames([source.name for source in separation.sources])
    for output_index, (source_index, source) in enumerate(zip(matching.order, separation.sources, strict=True)):
        filename = filenames[output_index]
        _convert_source_file(
            temporary_paths[source_index], staging_directory / filename, job.output_format, gain, time_reference
        )
        entry = build_score_entry(filename, matching.scores[output_index], references)
        entry["microphones"] = [channel + 1 for channel in source.microphones]
        source_entries.append(entry | source_details[output_index])
    if residual:
        _convert_source_file(
            temporary_residual_path, staging_directory / job.residual_filename, job.output_format, gain, time_reference
        )
    speaker_names = [Path(entry["file"]).stem for entry in source_entries]
    write_rttm(staging_directory / TURNS_FILENAME, job.input.stem, speaker_names, separation.turns)
    return {
        "method": separation.options.method,
        "options": separation.options.to_report_dict(),
        "sources": source_entries,
        "residual": job.residual_filename if residual else None,
        "references": [reference.name for reference in references],
        "warnings": [escape_unprintable(warning) for warning in (*separation.warnings, *filter_warnings)]
        + audio_writer.format_gain_warnings(gain),
        "output_gain_db": 20 * math.log10(gain),
        "seconds": round(elapsed_seconds, 3),
    } | build_details(separation, mixture.alignments)


def _name_sources(separation: SeparationResult, channel_names: Sequence[str | None]) -> SeparationResult:
    """Give each unnamed source that is rendered at a microphone of its own the name of that channel."""
    if separation.options.ref_mic != "own":
        return separation
    source_counts = Counter(source.microphones for source in separation.sources)
    sources = tuple(
        replace(source, name=channel_names[source.microphones[0]])
        if source.name is None and source_counts[source.microphones] == 1
        else source
        for source in separation.sources
    )
    return replace(separation, sources=sources)


def _write_residual(residual: Recording, path: Path, rate: int, time_reference: int | None) -> float:
    """Write `residual` as a float32 WAV file, and return its peak absolute sample value."""
    sample_count, microphone_count = residual.shape
    blocks = (block[:, None] for block in iterate_blocks(residual))
    return audio_writer.write_sources(blocks, [path], (sample_count, microphone_count), rate, time_reference)


def _convert_source_file(
    temporary_path: Path, output_path: Path, output_format: str, gain: float, time_reference: int | None
) -> None:
    """Move the float32 WAV file at `temporary_path` to `output_path`, re-encoding it for any other format."""
    if FORMATS[output_format] == FLOAT32_WAV:
        temporary_path.rename(output_path)
        return
    with open_audio_files([temporary_path]) as (file,):
        audio_writer.write_audio(output_path, file, file.rate, FORMATS[output_format], gain, time_reference)
    temporary_path.unlink()
