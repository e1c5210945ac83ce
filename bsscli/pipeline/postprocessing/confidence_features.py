"""Reference-free features of a separation, from which its confidence is estimated."""

import numpy as np

from bsscli.dsp.activity import find_runs
from bsscli.dsp.framing import compute_difference_energy, split_into_frames
from bsscli.dsp.masks import EPSILON, build_masking_stft
from bsscli.dsp.noise_estimation import estimate_floor
from bsscli.dsp.pca import Whitening, apply_filters, compute_covariance
from bsscli.evaluation import blind_metrics
from bsscli.numerics.linalg import compute_mean_power, compute_power
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.analysis.block_features import MAX_COMPONENTS, compute_harmonicity

MAX_BIN_COUNT = 256
"""The number of masking-window bins that cover 0 to 4 kHz."""
MAX_FRAME_COUNT = 480
MAX_PAUSE_FRAMES = 8
PITCH_FLOOR = 0.03
MAX_FITTED_COUNT = 5
"""The output count saturates here, because the models were fitted to no more outputs."""


def compute_active_spectra(tracks: np.ndarray, mixture: np.ndarray, rate: int) -> np.ndarray:
    """Return the spectra of `tracks`, shape (bins, tracks, frames), in frames where `mixture` is active.

    `mixture` has shape (channels, samples). Long pauses are skipped: in them, every output holds the same noise.
    """
    stft = build_masking_stft(rate)
    energy = compute_difference_energy(mixture, stft.size).sum(axis=0)
    ascending = np.sort(energy)
    # Unlike a quantile, the magnitude-weighted median hardly depends on the length of the pauses.
    magnitude_sums = np.sqrt(ascending).cumsum()
    median = ascending[np.searchsorted(magnitude_sums, magnitude_sums[-1] / 2)]
    is_active = energy >= np.clip(2 * np.quantile(energy, 0.05), median / 1000, median / 4)
    indices = np.concatenate([np.arange(*run) for run in find_runs(is_active, MAX_PAUSE_FRAMES)])
    indices = indices[np.linspace(0, len(indices) - 1, min(len(indices), MAX_FRAME_COUNT)).astype(int)]
    spectra = stft.analyze_frames(split_into_frames(tracks, stft.size)[:, indices])
    return np.ascontiguousarray(spectra[..., :MAX_BIN_COUNT].transpose(2, 0, 1))


def normalize_outputs(power: np.ndarray) -> np.ndarray:
    """Scale each output in `power`, shape (bins, outputs, frames), to a mean of 1."""
    return power / (power.mean(axis=(0, 2), keepdims=True) + EPSILON)


def compute_confidence_features(power: np.ndarray, spectra: np.ndarray) -> dict[str, float]:
    """Describe the outputs' `power` and the mixture's `spectra`, each of shape (bins, outputs or channels, frames)."""
    power, mixture_power = power + EPSILON, compute_mean_power(spectra) + EPSILON
    bin_count, output_count, _ = power.shape
    normalized, pairs = normalize_outputs(power), np.triu_indices(output_count, 1)
    # Among more outputs, the strongest has a smaller share by chance alone.
    dominance_db = blind_metrics.compute_dominance_db(normalized) + 10 * np.log10(2 - 2 / output_count)
    magnitudes = np.sqrt(power.mean(axis=2)).sum(axis=0)
    levels = np.log(power / power.mean(axis=2, keepdims=True) + 0.03)[bin_count // 32 :]
    contrast = compute_moving_average(levels, 15, 0, "edge").std(axis=2).mean(axis=0)

    # Harmonicity does not depend on the level, so without a floor, inaudible crosstalk in a pause would count in full.
    floored = power + PITCH_FLOOR * power.mean(axis=2, keepdims=True)
    harmonicity = np.array([compute_harmonicity(row) for row in floored.swapaxes(0, 1)]) ** 2
    harmonicity = (harmonicity - harmonicity.mean(axis=2, keepdims=True)).reshape(output_count, -1)
    harmonicity /= np.linalg.norm(harmonicity, axis=1, keepdims=True) + EPSILON

    noise_floor = estimate_floor(mixture_power, 3, 0.05)
    noise_fraction = np.clip(noise_floor.sum() / mixture_power.mean(axis=1).sum(), 10**-3.5, 0.4)
    masks = (power / power.sum(axis=1, keepdims=True)) ** 2 * np.minimum(2 * power / mixture_power[:, None], 1)
    masks *= np.maximum(1 - 6 * noise_floor / mixture_power, 0)[:, None]
    products = _compare_spatial_covariances((spectra / np.sqrt(mixture_power[:, None]))[bin_count // 32 :], masks)
    coherence = np.diag(products).clip(1e-3)
    spatial_correlation = (products / np.sqrt(np.outer(coherence, coherence)))[pairs].max()
    features = {
        "log_count": np.log(min(output_count, MAX_FITTED_COUNT)),
        "log_channel_ratio": np.log(spectra.shape[1] / output_count).clip(-1, 1),
        "log_dominance_db": np.log(min(dominance_db, 30)),
        "envelope_correlation": blind_metrics.compute_envelope_correlation(normalized),
        "pitch_correlation": (harmonicity @ harmonicity.T)[pairs].max(),
        "min_peak_ratio": min(blind_metrics.compute_min_peak_power_ratio(power[bin_count // 8 :]), 2),
        "log_magnitude_ratio": np.log(magnitudes.min() / magnitudes.max()).clip(-3),
        "log_min_contrast": np.log(contrast.min() + 0.01),
        "noise_floor_db": 10 * np.log10(noise_fraction),
        "noise_fraction": noise_fraction,
        "log_min_coherence": np.log(coherence.min()),
        "log_spatial_distance": np.log(1.05 - min(spatial_correlation, 1)),
    }
    return {name: float(value) for name, value in features.items()}


def _compare_spatial_covariances(spectra: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the inner products of the traceless covariances that `masks` select, shape (outputs, outputs).

    The diagonal is 1 for a source with one steering vector in each bin, and near 0 for diffuse sound. `masks` may have
    more bins than `spectra`, of which the lowest are ignored.
    """
    whitened = apply_filters(Whitening.fit(spectra, MAX_COMPONENTS).matrix, spectra)
    whitened /= np.sqrt(compute_power(whitened).sum(axis=1, keepdims=True) + EPSILON)
    (component_count, frame_count), masks = whitened.shape[1:], masks[-len(whitened) :].swapaxes(0, 1)
    sums = np.array([compute_covariance(whitened * np.sqrt(mask[:, None])) for mask in masks]) * frame_count
    traces = masks.sum(axis=2)
    sums -= traces[..., None, None] * np.eye(component_count) / component_count
    # The offset shrinks the bins in which an output has few frames toward zero.
    rows, weights = (sums / (traces[..., None, None] + 2)).reshape(len(masks), -1), traces / (traces + 2)
    return (rows @ rows.conj().T).real / (weights @ weights.T + 1e-6) * component_count / (component_count - 1)
