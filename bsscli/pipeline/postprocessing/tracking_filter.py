"""A post-filter for sources that move while they sound at once, which leave crosstalk in any fixed demixing filter."""

from collections.abc import Sequence

import numpy as np

from bsscli.dsp.masks import EPSILON, normalize_power
from bsscli.dsp.pca import compute_covariance
from bsscli.dsp.residual import redistribute_residual
from bsscli.dsp.stft import Stft
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.stft_selection import build_stft_for_duration
from bsscli.solvers.full_rank.guided_wiener import MAX_FREQUENCY_HZ, apply_guided_wiener_filter

WINDOW_MS = 256
INTERVAL_FRAMES = 64
"""The spatial covariances are estimated anew in half-overlapping intervals of this many frames, about 4 s."""
MIN_PERSISTENCE, MAX_STRENGTH, STRENGTH_SLOPE = 0.015, 0.8, 20
MEASURED_SECONDS = 30
NOISE_POWER = 1e-4


def choose_tracking_strength(outputs: np.ndarray, rate: int) -> float:
    """Return a weight from 0 to 1 for the filter, from the crosstalk in `outputs`, shape (sources, samples).

    The crosstalk of a moving source is a slowly varying copy, so the phase between two outputs persists from one window
    to the next. That of a still source is reverberation, and covariances from a few seconds would only add errors.
    """
    stft, (first, second) = build_stft_for_duration(WINDOW_MS, rate), np.triu_indices(len(outputs), 1)
    bin_count, lag = stft.count_bins_below(MAX_FREQUENCY_HZ, rate), stft.size // stft.hop
    spectra = stft.compute_stft(normalize_power(outputs[:, : MEASURED_SECONDS * rate]), bin_count)
    power = compute_power(spectra).sum(axis=1)
    power += 0.03 * power.mean(axis=1, keepdims=True) + EPSILON
    persistent = total = 0.0
    for pair in zip(first, second, strict=True):
        products = spectra[:, pair[0]] * spectra[:, pair[1]].conj() / power
        products -= products.mean(axis=1, keepdims=True)
        persistent += float(np.vecdot(products[:, :-lag], products[:, lag:]).real.sum())
        total += float(compute_power(products).sum())
    return float(np.clip(STRENGTH_SLOPE * (persistent / (total + EPSILON) - MIN_PERSISTENCE), 0, MAX_STRENGTH))


def compute_tracking_correction(
    images: np.ndarray,
    signals: np.ndarray,
    channels: Sequence[int],
    best_references: np.ndarray,
    stft: Stft,
    rate: int,
    start_frame: int,
) -> np.ndarray:
    """Return the difference from `images` to a time-varying multichannel Wiener filter's output. It sums to zero.

    `images` has shape (sources, `channels`, samples). `best_references` indexes each source's clearest channel in it.
    """
    bin_count, step = stft.count_bins_below(MAX_FREQUENCY_HZ, rate), INTERVAL_FRAMES // 2
    spectra = stft.compute_stft(signals, bin_count)
    previous = stft.compute_stft(images.reshape(-1, images.shape[2]), bin_count).reshape(
        bin_count, *images.shape[:2], -1
    )
    power, own_channels = (
        compute_power(previous[:, range(len(images)), best_references]),
        np.asarray(channels)[best_references],
    )
    corrections, window = np.zeros_like(previous), np.hanning(INTERVAL_FRAMES + 1).astype(np.float32)
    for start in range(-step - start_frame % step, spectra.shape[2], step):
        frames = slice(max(start, 0), min(start + INTERVAL_FRAMES, spectra.shape[2]))
        if frames.stop - frames.start >= step:
            interval = np.ascontiguousarray(spectra[:, :, frames])
            noise = NOISE_POWER * compute_covariance(interval), np.ones(interval[:, 0].shape, np.float32)
            filtered = apply_guided_wiener_filter(interval, power[:, :, frames], own_channels, *noise, channels)
            corrections[..., frames] += window[frames.start - start : frames.stop - start] * (
                filtered - previous[..., frames]
            )
    redistribute_residual(corrections, -corrections.sum(axis=1, keepdims=True), compute_power(previous) + EPSILON)
    return stft.compute_istft(corrections.reshape(bin_count, -1, spectra.shape[2]), images.shape[2]).reshape(
        images.shape
    )
