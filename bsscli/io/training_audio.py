"""Validate and resample training stems, and store them in a memory-mapped temporary file to bound memory use."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from bsscli.errors import InputError
from bsscli.evaluation.tracks import require_finite
from bsscli.io.audio_reader import AudioFile, open_audio_files
from bsscli.io.input_discovery import find_inputs, get_display_name
from bsscli.progress import ProgressCallback

BLOCK_SECONDS = 20
MIN_SEGMENT_POWER = 1e-8
"""One-second segments below this power, −80 dBFS, are dropped."""
MIN_CLASS_SECONDS = 10


def find_stems(class_name: str, paths: Sequence[Path]) -> list[Path]:
    """Return the audio files of one class. Directories in `paths` are searched recursively."""
    stems = [recording.paths[0] for path in paths for recording in find_inputs([path])]
    for path in filter(Path.is_dir, stems):
        raise InputError(
            f"{get_display_name(path)} holds no audio files for {class_name}. Check the path, or name the files."
        )
    return stems


def load_stems(
    class_name: str, stems: Sequence[Path], rate: int, exit_stack: ExitStack, progress: ProgressCallback
) -> tuple[np.ndarray, list[str]]:
    """Concatenate `stems` as mono audio at `rate` Hz. Return the samples and any warnings.

    The samples are valid until `exit_stack` closes.
    """
    spool, warnings = exit_stack.enter_context(tempfile.TemporaryFile()), []  # noqa: SIM115
    for stem_index, path in enumerate(stems):
        progress(f"reading {class_name}", stem_index, len(stems))
        with open_audio_files([path]) as (stem,):
            warnings += stem.warnings
            start_offset = spool.tell()
            spool.writelines(segment.tobytes() for segment in _iterate_active_segments(stem, rate))
            if spool.tell() == start_offset:
                warnings.append(f"{stem.name} is silent, so it was skipped.")
    seconds = spool.tell() / np.dtype(np.float32).itemsize / rate
    if seconds < MIN_CLASS_SECONDS:
        raise InputError(
            f"The stems of {class_name} hold {seconds:.1f} s of sound; training needs {MIN_CLASS_SECONDS} s, "
            "and works best with ten minutes or more."
        )
    spool.flush()
    return np.memmap(spool, np.float32, "r"), warnings


def _iterate_active_segments(stem: AudioFile, rate: int) -> Iterator[np.ndarray]:
    rate_gcd = math.gcd(rate, stem.rate)
    block_samples = BLOCK_SECONDS * stem.rate
    for start in range(0, stem.shape[0], block_samples):
        # One second of margin on each side keeps the resampling filter's transients out of the block.
        block = stem[max(0, start - stem.rate) : start + block_samples + stem.rate]
        require_finite(stem.name, block)
        resampled = resample_poly(block.mean(axis=1), rate // rate_gcd, stem.rate // rate_gcd).astype(np.float32)
        resampled = resampled[rate if start else 0 :][: BLOCK_SECONDS * rate]
        for segment in np.split(resampled, range(rate, len(resampled), rate)):
            if segment.var(dtype=float) > MIN_SEGMENT_POWER:
                yield segment
