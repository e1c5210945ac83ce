"""The preprocessing stage that subtracts late reverberation, with one set of WPE filters per chunk."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bsscli.dsp import wpe
from bsscli.dsp.masks import find_recorded_frames
from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.dsp.wpe_order import MAX_REGRESSOR_COUNT, select_tap_counts
from bsscli.numerics.smoothing import compute_moving_average

CHUNK_SECONDS_RANGE, MAX_CHUNK_VALUES = (10, 40), 6_000_000
"""The limits on a chunk's length, and on its samples times its channels. `CHUNK_SECONDS_RANGE` takes precedence."""
HISTORY_SECONDS = 1
"""Read before each chunk. It exceeds the prediction delay plus the longest filter."""
CROSSFADE_SECONDS = 0.25
PEAK_BYTES_PER_VALUE = 64
SOURCE_SETTINGS = wpe.WpeSettings(variance_floor=0.03, diagonal_loading=1e-4)
"""The variance of one source falls much lower in its pauses than that of a mixture, so it needs a higher floor."""
MIN_FRAMES_PER_REGRESSOR = 8


def compute_chunk_length(shape: tuple[int, ...], rate: int) -> int:
    """Return the length in samples of the near-equal chunks of a recording of `shape` (samples, channels)."""
    sample_count, channel_count = shape
    min_length, max_length = (seconds * rate for seconds in CHUNK_SECONDS_RANGE)
    chunk_count = math.ceil(sample_count / max(min_length, min(max_length, MAX_CHUNK_VALUES // channel_count)))
    return math.ceil(sample_count / chunk_count) if sample_count else 0


def estimate_dereverberation_bytes(shape: tuple[int, ...], rate: int) -> int:
    """Return the working memory in bytes for a recording of `shape` (samples, channels)."""
    return PEAK_BYTES_PER_VALUE * shape[1] * (compute_chunk_length(shape, rate) + 2 * HISTORY_SECONDS * rate)


@dataclass(frozen=True)
class DereverberatedRecording:
    recording: Recording
    reverberation: LateReverberation

    @property
    def shape(self) -> tuple[int, ...]:
        return self.recording.shape

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        return self.recording[sample_slice] - self.reverberation[sample_slice]


class LateReverberation:
    """Late reverberation of `shape` (samples, channels), as a `Recording`.

    Each chunk is estimated when it is first needed, and only the latest two are kept: read the samples once, in order.
    """

    def __init__(
        self, shape: tuple[int, ...], rate: int, estimate: Callable[[int, int], np.ndarray], input_count: int
    ) -> None:
        """`estimate(start, stop)` returns a new array of shape (channels, samples), from `input_count` signals."""
        self.shape, self._rate, self._estimate = shape, rate, estimate
        self._chunk_length = compute_chunk_length((shape[0], input_count), rate)
        self._fade_length = round(CROSSFADE_SECONDS * rate)
        self._chunks: dict[int, np.ndarray] = {}

    @classmethod
    def from_signals(
        cls, shape: tuple[int, ...], rate: int, read_trusted_signals: Callable[[int, int], np.ndarray]
    ) -> LateReverberation:
        """`read_trusted_signals(start, stop)` returns (channels, samples) at about unit power, silent where damaged."""
        return cls(
            shape, rate, lambda start, stop: estimate_reverberation(read_trusted_signals(start, stop), rate), shape[1]
        )

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        start, stop, _ = sample_slice.indices(self.shape[0])
        block = np.zeros((max(0, stop - start), self.shape[1]), np.float32)
        first_index = max(0, start - self._fade_length) // self._chunk_length
        for chunk_start in range(first_index * self._chunk_length, stop, self._chunk_length):
            if chunk_start not in self._chunks:
                self._chunks = {
                    key: self._chunks[key] for key in self._chunks.keys() & {chunk_start - self._chunk_length}
                }
                self._chunks[chunk_start] = self._estimate_chunk(chunk_start)
            first = max(start, chunk_start)
            reverberation = self._chunks[chunk_start][:, first - chunk_start : stop - chunk_start].T
            block[first - start : first - start + len(reverberation)] += reverberation
        return block

    def _estimate_chunk(self, start: int) -> np.ndarray:
        """Return the reverberation from `start`, shape (channels, samples), with a crossfade to each adjacent chunk."""
        stop, fade_length = start + self._chunk_length + self._fade_length, self._fade_length
        read_start = max(0, start - HISTORY_SECONDS * self._rate)
        reverberation = self._estimate(read_start, min(stop, self.shape[0]))[:, start - read_start :]
        fade_in = np.linspace(0, 1, fade_length, dtype=np.float32)
        if start:
            reverberation[:, :fade_length] *= fade_in
        if stop <= self.shape[0]:
            reverberation[:, -fade_length:] *= 1 - fade_in
        return reverberation


def dereverberate_samples(samples: np.ndarray, rate: int) -> np.ndarray:
    """Return float32 `samples`, shape (samples, channels), of any level, minus their late reverberation."""
    offsets = samples.mean(axis=0, dtype=float)
    energy = sum(np.square(block - offsets).sum(axis=0) for block in iterate_blocks(samples))
    scales = np.sqrt(energy / len(samples)) + 1e-60

    def read_normalized(start: int, stop: int) -> np.ndarray:
        return ((samples[start:stop] - offsets) / scales).T.astype(np.float32)

    reverberation = LateReverberation.from_signals(samples.shape, rate, read_normalized)[:]
    reverberation *= scales
    return np.subtract(samples, reverberation, out=reverberation)


def estimate_reverberation(signals: np.ndarray, rate: int) -> np.ndarray:
    """Return the late reverberation in `signals`, shape (channels, samples), ignoring digital silence."""
    stft, settings = wpe.build_wpe_stft(rate), wpe.WpeSettings()
    spectra = stft.compute_stft(signals)
    is_recorded, is_fitted = _classify_frames(spectra)
    if not is_fitted.any() or not (tap_counts := select_tap_counts(spectra, is_fitted, settings)).any():
        return np.zeros_like(signals)
    reverberation = wpe.estimate_late_reverberation(spectra, tap_counts, is_fitted, settings)
    reverberation *= wpe.compute_prediction_attenuation(spectra, reverberation) * is_recorded
    del spectra
    return stft.compute_istft(reverberation, signals.shape[1])


def estimate_source_reverberation(images: np.ndarray, signals: np.ndarray, rate: int, max_tap_count: int) -> np.ndarray:
    """Return the late reverberation that remains in separated `images`, shape (sources, microphones, samples).

    This is the tap update of joint dereverberation and separation, in WPE's STFT. Each source is predicted from the
    past of itself and of the reverberant channels `signals`, shape (channels, samples), weighted by its own variance.
    """
    stft, settings, (_, microphone_count, sample_count) = wpe.build_wpe_stft(rate), SOURCE_SETTINGS, images.shape
    spectra, reverberation = stft.compute_stft(signals), np.zeros_like(images)
    is_recorded, is_fitted = _classify_frames(spectra)
    if not is_fitted.any() or not (tap_counts := select_tap_counts(spectra, is_fitted, wpe.WpeSettings())).any():
        return reverberation
    max_regressor_count = min(MAX_REGRESSOR_COUNT, np.count_nonzero(is_fitted) // MIN_FRAMES_PER_REGRESSOR)
    tap_counts = tap_counts.clip(max=min(max_tap_count, max_regressor_count // (len(signals) + microphone_count)))
    for source, image in enumerate(images):
        image_spectra = stft.compute_stft(image)
        stacked = np.concatenate([spectra, image_spectra], axis=1)
        prediction = wpe.estimate_late_reverberation(stacked, tap_counts, is_fitted, settings, microphone_count)
        prediction *= wpe.compute_prediction_attenuation(image_spectra, prediction) * is_recorded
        reverberation[source] = stft.compute_istft(prediction, sample_count)
    return reverberation


def _classify_frames(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of the frames that are not digital silence, and of those that the filters are fitted to."""
    is_recorded = find_recorded_frames(spectra).any(axis=0)
    # A frame that overlaps the edge of a silent interval does not follow the room's decay either.
    return is_recorded, compute_moving_average((~is_recorded).astype(float), 2 * wpe.OVERLAP + 1) == 0
