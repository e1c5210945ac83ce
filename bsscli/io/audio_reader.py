"""Audio files that slice like arrays, whatever their format."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

from bsscli.dsp.recording import BLOCK_SAMPLES
from bsscli.errors import InputError
from bsscli.evaluation.tracks import Track, require_finite
from bsscli.io import containers, video_reader
from bsscli.io.input_discovery import get_display_name
from bsscli.io.sound_file_opener import SoundFileOpener


class AudioFile:
    """An open audio file that slices like an array of shape (samples, channels). `exit_stack` closes it."""

    def __init__(self, path: Path, exit_stack: ExitStack, max_cached_values: int = 0) -> None:
        opener = SoundFileOpener(get_display_name(path), exit_stack)
        self._sound_file, sample_count = opener.open_path(path)
        self._is_right_justified, self._lock = opener.is_right_justified, threading.Lock()
        self.name, self.warnings = opener.name, opener.warnings
        self.rate: int = self._sound_file.samplerate
        self.shape: tuple[int, ...] = (sample_count, self._sound_file.channels)
        self._is_cached = sample_count * self.shape[1] <= max_cached_values

    def __getitem__(self, sample_range: slice, /) -> np.ndarray:
        start, stop, _ = sample_range.indices(self.shape[0])
        return self._samples[start:stop].copy() if self._is_cached else self._decode(start, stop)

    @cached_property
    def _samples(self) -> np.ndarray:
        """Decoded in blocks, so that an error names the time of the damage."""
        sample_count = self.shape[0]
        starts = range(0, max(sample_count, 1), BLOCK_SAMPLES)
        return np.vstack([self._decode(start, min(start + BLOCK_SAMPLES, sample_count)) for start in starts])

    def _decode(self, start: int, stop: int) -> np.ndarray:
        requested_count = max(stop - start, 0)
        with self._lock, suppress(soundfile.LibsndfileError):
            self._sound_file.seek(start)
            if self._is_right_justified:
                block = (self._sound_file.read(requested_count, "int32", always_2d=True) << 8).astype("f4") / 2**31
            else:
                block = self._sound_file.read(requested_count, "float32", always_2d=True)
            if len(block) == requested_count:
                return block
        raise InputError(f"{self.name} is damaged after {start / self.rate:.1f} s. Copy or export it again.")

    def read_all(self) -> np.ndarray:
        """Read the entire file as float64, shape (samples, channels), and require finite samples."""
        audio = self[:].astype(np.float64)
        require_finite(self.name, audio)
        return audio


@contextmanager
def open_audio_files(
    paths: Sequence[Path], *, mixed_rates: bool = False, max_cached_values: int = 0
) -> Iterator[list[AudioFile]]:
    """Open the files of one recording. They must have the same sample rate, unless `mixed_rates` is true.

    The files share a budget of `max_cached_values` samples. One that fits its share is decoded only once.
    """
    with ExitStack() as exit_stack:
        files = [AudioFile(path, exit_stack, max_cached_values // len(paths)) for path in paths]
        if not mixed_rates:
            require_same_rate(files)
        yield files


def require_same_rate(files: Sequence[AudioFile]) -> None:
    for file in files:
        if file.rate != files[0].rate:
            raise InputError(
                f"{file.name} has a sample rate of {file.rate} Hz but {files[0].name} has {files[0].rate} Hz. "
                "Resample one of them."
            )


def read_header(path: Path) -> tuple[tuple[int, int], int]:
    """Return the shape, (samples, channels), and the sample rate in Hz. A compressed file's length is an estimate."""
    with path.open("rb") as binary_file:
        if demuxer := video_reader.detect_demuxer(binary_file):
            with video_reader.open_audio_track(get_display_name(path), binary_file, demuxer) as track:
                return (round(track.estimated_seconds * track.rate), track.channel_count), track.rate
        extent = containers.locate_audio_data(binary_file)
    if extent and extent.actual_bytes != extent.declared_bytes:
        with open_audio_files([path]) as (file,):
            return (file.shape[0], file.shape[1]), file.rate
    header = soundfile.info(os.fsencode(path))
    return (header.frames, header.channels), header.samplerate


def build_tracks(files: Sequence[AudioFile]) -> list[Track]:
    return [Track(file.name, file) for file in files]
