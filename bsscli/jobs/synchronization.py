"""Write the files of several recorders on the first one's clock."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bsscli.errors import BssError, UsageError
from bsscli.evaluation.tracks import require_finite_recording
from bsscli.io import audio_writer
from bsscli.io.atomic_writes import defer_signals, open_staging_directory
from bsscli.io.audio_formats import FLOAT32_WAV
from bsscli.io.audio_reader import AudioFile, open_audio_files
from bsscli.io.input_discovery import fold_path, get_input_stem
from bsscli.io.metadata import read_time_reference
from bsscli.io.output_directory import is_input_file
from bsscli.jobs.disk_space import require_disk_space
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.synchronization import Recorder, Synchronization, synchronize_recorders
from bsscli.progress import ProgressCallback
from bsscli.text import escape_unprintable


def build_recorders(paths: Sequence[Path], files: Sequence[AudioFile]) -> list[Recorder]:
    return [
        Recorder(file.name, file, file.rate, read_time_reference(path)) for path, file in zip(paths, files, strict=True)
    ]


def compute_time_reference(first: Recorder, synchronization: Synchronization) -> int | None:
    """Return the time of the first synchronized sample, in samples since midnight."""
    return None if first.time_reference is None else first.time_reference + synchronization.start_sample


def get_output_paths(input_paths: Sequence[Path], output_directory: Path) -> list[Path]:
    return [output_directory / f"{get_input_stem(path)}.wav" for path in input_paths]


def write_synchronized_files(
    input_paths: Sequence[Path], output_directory: Path, extend_span: bool, overwrite: bool, progress: ProgressCallback
) -> Synchronization:
    """Write one float32 WAV file per input: all of them, or none after a failure."""
    output_paths = get_output_paths(input_paths, output_directory)
    with (
        open_audio_files(input_paths, mixed_rates=True) as files,
        open_staging_directory(output_paths[0]) as staging_directory,
        use_threads(None),
    ):
        _check_output_paths(input_paths, output_paths, overwrite)
        for file in files:
            require_finite_recording(file.name, file)
        recorders = build_recorders(input_paths, files)
        result = synchronize_recorders(recorders, extend_span, progress)
        sample_count, channel_count = result.audio.shape
        require_disk_space(output_directory, sample_count * channel_count * FLOAT32_WAV.sample_bytes)
        time_reference = compute_time_reference(recorders[0], result)
        for index, part in enumerate(result.parts):
            progress("writing", index, len(files))
            path = staging_directory / str(index)
            audio_writer.write_audio(path, part, files[0].rate, FLOAT32_WAV, time_reference=time_reference)
        with defer_signals():
            for index, path in enumerate(output_paths):
                (staging_directory / str(index)).replace(path)
    return replace(result, warnings=(*(warning for file in files for warning in file.warnings), *result.warnings))


def _check_output_paths(input_paths: Sequence[Path], output_paths: Sequence[Path], overwrite: bool) -> None:
    folded_paths = list(map(fold_path, output_paths))
    for path in output_paths:
        name = escape_unprintable(path)
        if folded_paths.count(fold_path(path)) > 1:
            raise UsageError(f"Two inputs have the same stem, so both would be written to {name}. Rename one of them.")
        if is_input_file(path, input_paths):
            raise BssError(f"The output would replace its own input, {name}. Choose another --out.")
        if path.is_dir():
            raise BssError(f"{name} is a directory. Choose another --out.")
        if os.path.lexists(path) and not overwrite:
            raise BssError(f"{name} exists. Choose another --out, or pass --overwrite.")
