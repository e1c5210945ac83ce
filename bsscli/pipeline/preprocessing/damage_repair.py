"""The preprocessing stage that undoes gain changes and fills dropouts, and the mask of what remains untrusted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bsscli.dsp.masks import EPSILON, compute_limiter_gains
from bsscli.dsp.pca import apply_filters, compute_covariance
from bsscli.dsp.recording import Recording, read_padded
from bsscli.dsp.stft import Stft
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.preprocessing.damage_detection import Damage, DamageKind
from bsscli.pipeline.stft_selection import build_stft_for_duration

FADE_SECONDS = 0.02
PREDICTION_WINDOW_MS = 256
FIT_INTERVAL_SECONDS, FIT_INTERVAL_COUNT = 3, 20
LOADING = 1e-4
MAX_PREDICTION_RATIO = 4
"""Of the power of the loudest working channel in each time-frequency bin."""


@dataclass(frozen=True)
class DamageMask:
    """Which samples of which channels can be trusted. All arrays cover the samples from `start` to `stop`."""

    damage: Sequence[Damage]
    channel_count: int
    rate: int

    def rasterize_damage(self, kind: DamageKind, start: int, stop: int) -> np.ndarray:
        """Return where the channels have damage of `kind`, shape (channels, samples)."""
        mask = np.zeros((self.channel_count, stop - start), bool)
        for each in self.select_damage(kind, start, stop):
            mask[each.channel, max(0, each.start - start) : each.stop - start] = True
        return mask

    def select_damage(self, kind: DamageKind, start: int, stop: int) -> list[Damage]:
        return [each for each in self.damage if each.kind == kind and each.start < stop and each.stop > start]

    def compute_gains(self, start: int, stop: int) -> np.ndarray:
        """Return each channel's gain relative to the start of the recording, shape (channels, samples or 1)."""
        steps = self.select_damage("gain", start, stop)
        gains = np.ones((self.channel_count, stop - start if steps else 1), np.float32)
        for step in steps:
            gains[step.channel, max(0, step.start - start) :] *= 10 ** (step.gain_db / 20)
        return gains

    def compute_weights(self, start: int, stop: int, min_channel_count: int = 2) -> np.ndarray:
        """Return 0 during transients and where fewer than `min_channel_count` channels work, fading to 1 elsewhere."""
        width = 2 * round(FADE_SECONDS * self.rate / 2) + 1
        start, stop = start - width, stop + width
        is_trusted = self.channel_count - self.rasterize_damage("dropout", start, stop).sum(axis=0) >= min_channel_count
        is_trusted &= ~self.rasterize_damage("transient", start, stop).any(axis=0)
        return compute_moving_average(is_trusted.astype(np.float32), width)[width:-width]


@dataclass(frozen=True)
class RepairedRecording:
    """`recording` at constant gains, with each dropout predicted from the other channels by least squares.

    The channels of an array are largely redundant, so a separator for all of them still applies to the prediction, and
    the sources keep their order and their reference channel.
    """

    recording: Recording
    mask: DamageMask

    @property
    def shape(self) -> tuple[int, ...]:
        return self.recording.shape

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        start, stop, _ = sample_slice.indices(self.shape[0])
        stop = max(start, stop)
        signals = self._read_at_constant_gain(start, stop)
        edges = {edge for each in self.mask.select_damage("dropout", start, stop) for edge in (each.start, each.stop)}
        for first, last in pairwise(sorted({min(max(edge, start), stop) for edge in edges})):
            if (is_missing := self.mask.rasterize_damage("dropout", first, first + 1)[:, 0]).any():
                signals[is_missing, first - start : last - start] = self._predict(is_missing, first, last)
        return signals.T

    def _read_at_constant_gain(self, start: int, stop: int) -> np.ndarray:
        return read_padded(self.recording, start, stop).T / self.mask.compute_gains(start, stop)

    @cached_property
    def _stft(self) -> Stft:
        return build_stft_for_duration(PREDICTION_WINDOW_MS, self.mask.rate)

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The covariance where all channels work, shape (bins, channels, channels)."""
        channel_count, length = self.shape[1], FIT_INTERVAL_SECONDS * self.mask.rate
        all_starts = list(range(0, self.shape[0], length))
        intact_starts = [start for start in all_starts if not self.mask.select_damage("dropout", start, start + length)]
        starts = intact_starts if len(intact_starts) > 1 else all_starts
        covariance = np.zeros((self._stft.bin_count, channel_count, channel_count), complex)
        for start in starts[:: -(-len(starts) // FIT_INTERVAL_COUNT)]:
            weights = self.mask.compute_weights(start, start + length, channel_count)
            signals = weights * self._read_at_constant_gain(start, start + length)
            covariance += compute_covariance(self._stft.compute_stft(signals))
        loading = LOADING * np.einsum("fii->fi", covariance).real + 1e-12
        return covariance + loading[:, :, None] * np.eye(channel_count)

    def _predict(self, is_missing: np.ndarray, start: int, stop: int) -> np.ndarray:
        stft, working_rows = self._stft, self._covariance[:, ~is_missing]
        filters = np.linalg.solve(working_rows[:, :, ~is_missing], working_rows[:, :, is_missing]).conj().mT
        read_start = (start - stft.size) // stft.hop * stft.hop
        signals = self._read_at_constant_gain(read_start, stop + stft.size)[~is_missing]
        spectra = stft.compute_stft(signals)
        prediction = apply_filters(filters, spectra)
        # The filters can have any gain for a source that was silent where they were fitted.
        limits = MAX_PREDICTION_RATIO * compute_power(spectra).max(axis=1, keepdims=True) + EPSILON
        prediction *= compute_limiter_gains(prediction, limits)
        return stft.compute_istft(prediction, signals.shape[1])[:, start - read_start : stop - read_start]


def compute_trusted_scales(frame_power: np.ndarray, frame_length: int, damage: Iterable[Damage]) -> np.ndarray:
    """Return the standard deviation of each channel outside its damage. `frame_power` is (channels, frames)."""
    power, weights = frame_power.copy(), np.ones(frame_power.shape)
    for each in damage:
        frames = each.channel, slice(each.start // frame_length, each.stop // frame_length)
        if each.kind == "gain":
            power[frames] /= 10 ** (each.gain_db / 10)
        else:
            weights[frames] = 1e-12
    return np.sqrt(np.average(power, axis=1, weights=weights))
