"""Estimation of the background noise from the pauses of the sources."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp.masks import EPSILON, SILENCE_POWER, build_masking_stft
from bsscli.dsp.pca import compute_covariance
from bsscli.numerics.hermitian import compute_trace
from bsscli.numerics.linalg import compute_mean_power
from bsscli.numerics.parallel import map_blocks
from bsscli.numerics.smoothing import compute_moving_average

MAX_FREQUENCY_HZ = 8000
PAUSE_FRAMES = 5
PAUSE_QUANTILE, PAUSE_RANGE = 0.03, 0.15
"""Pauses are at most `PAUSE_RANGE` above this quantile of the mean natural log power."""
MIN_VOICE_HZ = 65
RUMBLE_BIAS = 8
"""Rumble fluctuates so widely that the pauses underestimate it by about this factor."""
MAX_QUANTILE_RATIO = 4
TONE_BINS, MAX_TONE_RATIO = 9, 3


@dataclass(frozen=True)
class NoiseModel:
    covariance: np.ndarray
    """Shape (bins, channels, channels). The STFT is orthonormal, so its scale holds for any window length."""
    bin_spacing_hz: float

    def get_covariance(self, frequencies: np.ndarray) -> np.ndarray:
        return self.covariance.take(np.rint(frequencies / self.bin_spacing_hz).astype(int), axis=0, mode="clip")

    def get_power(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the mean over the channels, shape (bins, 1)."""
        power = compute_trace(self.get_covariance(frequencies)) / self.covariance.shape[1] + EPSILON
        return power[:, None].astype(np.float32)

    def estimate_gains(self, spectra: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return the factor by which the noise in each bin of `spectra` exceeds its mean, shape (bins, frames).

        At a frequency that holds little but noise, the peaks are noise too.
        """
        return map_blocks(self._compute_gains, compute_mean_power(spectra), frequencies)

    def estimate_speech_presence(self, spectra: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return the fraction of the power of `spectra` that is not noise, shape (bins, frames)."""
        return map_blocks(self._compute_presence, compute_mean_power(spectra), frequencies)

    def _compute_gains(self, power: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        noise_power = self.get_power(frequencies)
        bias = np.where(frequencies < MIN_VOICE_HZ, RUMBLE_BIAS, 1).astype(np.float32)[:, None]
        noise_fraction = np.clip(bias * noise_power / (power.mean(axis=1, keepdims=True) + EPSILON), 1e-4, 1)
        weights = noise_fraction**4 * (noise_power > 2 * EPSILON) / noise_power
        return 1 + weights * compute_moving_average(power, 3, 1, "edge")

    def _compute_presence(self, power: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        smoothed = (power + compute_moving_average(power, 3, 1, "edge")) / 2 + EPSILON
        return np.maximum(1 - self.get_power(frequencies) * self._compute_gains(power, frequencies) / smoothed, 0)


def estimate_floor(power: np.ndarray, smoothing_frames: int, quantile: float) -> np.ndarray:
    """Return a low `quantile` over time of the smoothed `power`, shape (bins, frames), as (bins, 1)."""
    return map_blocks(
        lambda block: np.quantile(
            compute_moving_average(block, smoothing_frames, 1, "edge"), quantile, 1, keepdims=True
        ),
        power,
    )


def estimate_noise(signals: np.ndarray, rate: int) -> NoiseModel:
    """Estimate the noise of unit-power `signals`, shape (channels, samples).

    The pauses are chosen by the broadband level, because per-bin minima underestimate noise that fluctuates.
    """
    stft = build_masking_stft(rate)
    spectra = stft.compute_stft(signals, stft.count_bins_below(MAX_FREQUENCY_HZ, rate))[:, :, 1:-2]
    power, is_rumble = (
        compute_mean_power(spectra) + EPSILON,
        stft.compute_frequencies(rate)[: len(spectra)] < MIN_VOICE_HZ,
    )
    # Digital silence is no evidence of the noise elsewhere. After DC removal it is nonzero in the rumble bins.
    voice_power = power[~is_rumble]
    levels = np.where(voice_power.mean(axis=0) > SILENCE_POWER, np.log(voice_power).mean(axis=0), np.inf)
    window_levels = sliding_window_view(levels, PAUSE_FRAMES).max(axis=1)
    if not len(finite_levels := window_levels[np.isfinite(window_levels)]):
        return NoiseModel(np.zeros((1, len(signals), len(signals)), complex), rate / stft.size)
    starts = np.flatnonzero(window_levels <= np.quantile(finite_levels, PAUSE_QUANTILE) + PAUSE_RANGE)
    frames = starts[:, None] + np.arange(PAUSE_FRAMES)
    # Pauses in which the level still falls hold reverberation, and the noise lies further below.
    profile = np.exp(levels[frames].mean(axis=0))
    flatness = min(1.3 * profile.min() / profile.max(), 1)
    covariance = compute_covariance(spectra[:, :, np.unique(frames)]) * flatness**3

    noise_power = compute_trace(covariance) / len(signals) + EPSILON
    # A spectral peak that lasts through the pauses can be a sustained note, and a source can remain in a few bins.
    medians = np.median(sliding_window_view(np.pad(noise_power, TONE_BINS // 2, "edge"), TONE_BINS), axis=1)
    quantiles = estimate_floor(power.compress(np.isfinite(levels), axis=1), 5, 0.1)[:, 0]
    bounds = np.where(is_rumble, np.inf, np.minimum(MAX_TONE_RATIO * medians, MAX_QUANTILE_RATIO * quantiles))
    return NoiseModel(covariance * np.minimum(bounds / noise_power, 1)[:, None, None], rate / stft.size)
