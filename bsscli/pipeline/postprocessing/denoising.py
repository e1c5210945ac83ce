"""Removal of strong noise from speech: a beamformer, then the network, then a multichannel Wiener filter.

The network tells speech from noise by its spectrum, where the pauses and the positions alone do not. Its estimates are
then the variances of a filter that uses all microphones.
"""

from collections.abc import Sequence

import numpy as np

from bsscli.dsp.masks import EPSILON, find_recorded_frames
from bsscli.dsp.pca import apply_filters, compute_covariance
from bsscli.dsp.residual import redistribute_residual
from bsscli.neural.inference import load_speech_estimator
from bsscli.numerics.hermitian import compute_trace
from bsscli.numerics.linalg import compute_power, conjugate_transpose, eigh
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.guided_separation import build_wiener_stft
from bsscli.solvers.full_rank.guided_wiener import apply_guided_wiener_filter

MAX_FREQUENCY_HZ = 8000
WINDOW_MS = 256
PASS_COUNT = 2
"""The second pass gives the beamformer better covariances than the method's outputs do."""
VARIANCE_SMOOTHING = 0.1
"""The network's estimates are already smooth."""
LOADING = 3e-3
"""Of the noise covariance, which holds some speech that the beamformer would otherwise cancel."""
SUBSPACE_TOLERANCE = 0.15
"""The beamformer attenuates the components whose SNR is below this fraction of the best one's."""


def remove_noise(images: np.ndarray, signals: np.ndarray, channels: Sequence[int], rate: int, strength: float) -> None:
    """Move `images`, shape (sources, channels, samples), toward noiseless speech by the fraction `strength`, in place.

    `channels` are their indices in `signals`, shape (all channels, samples).
    """
    estimator = load_speech_estimator(rate)
    stft, sample_count = build_wiener_stft(WINDOW_MS, rate, signals.shape[1]), signals.shape[1]
    mixture = stft.compute_stft(signals, stft.count_bins_below(MAX_FREQUENCY_HZ, rate))
    for estimates, channel in zip(images.swapaxes(0, 1), channels, strict=True):
        denoised = estimates
        for _ in range(PASS_COUNT):
            total = stft.compute_stft(denoised.sum(axis=0, keepdims=True), len(mixture))[:, 0]
            change = _apply_beamformer(mixture, total, channel) - mixture[:, [channel]]
            speech = estimator.extract_first_class(signals[channel] + stft.compute_istft(change, sample_count)[0])
            spectra = estimator.stft.compute_stft(np.vstack([denoised, speech - denoised.sum(axis=0)]))
            redistribute_residual(spectra[:, :-1], spectra[:, -1:], compute_power(spectra[:, :-1]) + EPSILON)
            denoised = estimator.stft.compute_istft(spectra[:, :-1], sample_count)
            sources = stft.compute_stft(denoised, len(mixture))
            denoised += stft.compute_istft(_apply_wiener_filter(mixture, sources, channel) - sources, sample_count)
        estimates += strength * (denoised - estimates)


def _compute_weighted_covariance(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights * find_recorded_frames(spectra).all(axis=0)
    return compute_covariance(spectra * np.sqrt(weights / (weights.mean(axis=1, keepdims=True) + EPSILON))[:, None])


def _apply_beamformer(spectra: np.ndarray, speech: np.ndarray, channel: int) -> np.ndarray:
    """Project `channel` of `spectra` onto the generalized eigenvectors with a high SNR (Doclo and Moonen 2002).

    It barely distorts the speech, so the result is still a mixture like those that the network was trained on.
    """
    noise_power = compute_power(spectra[:, channel] - speech) + EPSILON
    noise_mask = noise_power / (noise_power + compute_power(speech))
    covariance = _compute_weighted_covariance(spectra, noise_mask**3)
    covariance += (LOADING * compute_trace(covariance) + 1e-12)[:, None, None] * np.eye(spectra.shape[1])
    whitening = np.linalg.inv(coloring := np.linalg.cholesky(covariance))
    eigenvalues, eigenvectors = eigh(
        whitening @ _compute_weighted_covariance(spectra, 1 - noise_mask) @ conjugate_transpose(whitening)
    )
    snrs = np.maximum(eigenvalues - 1, 1e-3)[:, None]
    gains = (1 + SUBSPACE_TOLERANCE) * snrs / (snrs + SUBSPACE_TOLERANCE * snrs[:, :, -1:])
    filters = (coloring[:, [channel]] @ eigenvectors * gains) @ conjugate_transpose(eigenvectors) @ whitening
    return apply_filters(filters, spectra)


def _apply_wiener_filter(spectra: np.ndarray, sources: np.ndarray, channel: int) -> np.ndarray:
    """Estimate `sources`, shape (bins, sources, frames), again. What they leave of `channel` is the noise."""
    power, noise_power = compute_power(sources), compute_power(spectra[:, channel] - sources.sum(axis=1)) + EPSILON
    covariance = _compute_weighted_covariance(spectra, (noise_power / (noise_power + power.sum(axis=1))) ** 4)
    variances = compute_moving_average(compute_moving_average(noise_power, 11, 1, "edge"), 7, 0, "edge")
    mean_variances = variances.mean(axis=1, keepdims=True)
    covariance *= (mean_variances / (covariance[:, channel, channel, None].real + EPSILON))[:, None]
    own_channels = np.full(sources.shape[1], channel)
    filtered = apply_guided_wiener_filter(
        spectra, power, own_channels, covariance, variances / mean_variances, [channel], smoothing=VARIANCE_SMOOTHING
    )
    return filtered[:, :, 0]
