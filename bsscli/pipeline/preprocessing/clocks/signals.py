"""The features of one recorder's signal. Times are in seconds, so that recorders of different rates compare."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp.recording import Recording, read_padded
from bsscli.numerics.linalg import compute_power

FRAME_SECONDS = 0.32
"""A whole number of samples at every common rate, so that all recorders have the same bin frequencies."""
HOP_SECONDS, FRAMES_PER_SEGMENT = FRAME_SECONDS / 2, 6
SEGMENT_SECONDS = FRAMES_PER_SEGMENT * HOP_SECONDS
BIN_COUNT = 1280
ANGULAR_FREQUENCIES = (2 * np.pi * np.arange(BIN_COUNT) / FRAME_SECONDS).astype(np.float32)
MIN_RELATIVE_POWER = 1e-8
"""Bins below this fraction of a frame's peak power hold only leakage, whose phase is that of the window."""
ONSET_HOP_SECONDS, ONSET_BLOCK_FRAMES = 0.02, 512
LEVEL_PROBE_COUNT = 8
ONSET_BAND_EDGES_HZ = np.array([100, 250, 450, 700, 1050, 1550, 2200, 3000, 4000])


@dataclass(frozen=True, eq=False)
class Signal:
    """One channel of `recording`, or the sum of its channels if `channel` is None."""

    recording: Recording
    rate: int
    channel: int | None = None

    @property
    def duration(self) -> float:
        return self.recording.shape[0] / self.rate

    def compute_spectra(self, times: np.ndarray) -> np.ndarray:
        """Return the spectra up to 4 kHz of the frames centered on `times`, shape (frames, bins)."""
        frame_length = round(FRAME_SECONDS * self.rate)
        positions = times * self.rate - frame_length / 2
        starts = np.rint(positions).astype(int)
        spectra = self._transform_frames(starts, frame_length)[:, :BIN_COUNT]
        power = compute_power(spectra)
        spectra = spectra * (power > MIN_RELATIVE_POWER * power[:, 2:].max(axis=1, keepdims=True))
        spectra = np.pad(spectra, [(0, 0), (0, BIN_COUNT - spectra.shape[1])])
        return advance_spectra(spectra, (positions - starts) / self.rate)

    @cached_property
    def onsets(self) -> np.ndarray:
        """The change of the log power in each band, shape (bands, frames).

        Unlike the level, it is similar at a talker's own microphone and at a distant one.
        """
        frame_length, frame_count = round(ONSET_HOP_SECONDS * self.rate), int(self.duration / ONSET_HOP_SECONDS) + 1
        frequencies = np.fft.rfftfreq(frame_length, 1 / self.rate)[:, None]
        bands = ((frequencies >= ONSET_BAND_EDGES_HZ[:-1]) & (frequencies < ONSET_BAND_EDGES_HZ[1:])).astype(np.float32)
        bands = bands[: np.count_nonzero(frequencies < ONSET_BAND_EDGES_HZ[-1])]
        starts = np.rint(np.arange(frame_count) * ONSET_HOP_SECONDS * self.rate).astype(int)
        blocks = np.split(starts, range(ONSET_BLOCK_FRAMES, frame_count, ONSET_BLOCK_FRAMES))
        power = np.vstack(
            [compute_power(self._transform_frames(block, frame_length)[:, : len(bands)]) @ bands for block in blocks]
        )
        levels = np.log(power + 1e-5 * power.mean(axis=0) + 1e-30).T
        return np.tanh((levels - np.roll(levels, 2, axis=1)) / 2)

    @cached_property
    def _scale(self) -> np.float32:
        """A gain that keeps single-precision powers in range. It is 1 at any usual level."""
        starts = np.linspace(0, self.recording.shape[0], LEVEL_PROBE_COUNT, endpoint=False).astype(int)
        peak = max(np.abs(self.recording[start : start + 64]).max(initial=0) for start in starts)
        return np.float32(1 / peak if 1e6 < peak < 1e38 else 1)

    def _transform_frames(self, starts: np.ndarray, frame_length: int) -> np.ndarray:
        first = int(starts.min())
        block = read_padded(self.recording, first, int(starts.max()) + frame_length)
        samples = sum(block.T[1:], block[:, 0]) if self.channel is None else block[:, self.channel]
        if not np.isfinite(samples).all():  # reported later, with its channel and time
            samples = np.zeros_like(samples)
        frames = sliding_window_view(samples, frame_length)[starts - first]
        frames *= self._scale * _build_window(frame_length)
        return np.fft.rfft(frames, norm="forward")


def advance_spectra(spectra: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Shift each row of `spectra`, shape (rows, bins), earlier by its value in `seconds`."""
    if np.abs(seconds).max(initial=0) < 1e-9:
        return spectra
    angles = seconds.astype(np.float32)[:, None] * ANGULAR_FREQUENCIES
    return spectra * (np.cos(angles) + 1j * np.sin(angles))


def get_frame_times(center_time: float, frame_count: int = FRAMES_PER_SEGMENT) -> np.ndarray:
    return center_time + (np.arange(frame_count) - (frame_count - 1) / 2) * HOP_SECONDS


def spread_times(start: float, stop: float, length: float, max_count: int) -> np.ndarray:
    """Return the centers of up to `max_count` disjoint intervals of `length`, spread from `start` to `stop`."""
    count = int(np.clip((stop - start) // length, 1, max_count))
    return start + (np.arange(count) + 0.5) * (stop - start) / count


@cache
def _build_window(length: int) -> np.ndarray:
    return np.hanning(length + 1)[:-1].astype(np.float32)
