"""Reference-free metrics of separation quality. Each takes the output `power`, shape (bins, outputs, frames)."""

import numpy as np

from bsscli.dsp.masks import EPSILON
from bsscli.solvers.permutation.affinity import compute_log_envelopes

CORRELATION_PENALTY_DB = 4


def compute_blind_score(power: np.ndarray) -> float:
    """Return the score that ranks candidate separations, for outputs of equal power. Higher is better.

    Dominance alone rewards splitting one tone by frequency; the penalty detects that the envelopes remain correlated.
    """
    return compute_dominance_db(power) - CORRELATION_PENALTY_DB * compute_envelope_correlation(power)


def compute_dominance_db(power: np.ndarray) -> float:
    """Return how strongly one output dominates each time-frequency bin, in dB, weighted by magnitude."""
    magnitude = np.sqrt(power.sum(axis=1) + EPSILON)
    overlap = magnitude - power.max(axis=1) / magnitude
    return float(-10 * np.log10(max(overlap.sum() / magnitude.sum(), 1e-6)))


def compute_envelope_correlation(power: np.ndarray) -> float:
    """Return the mean envelope correlation over all pairs of outputs, with bins weighted by magnitude."""
    output_count, bin_weights = power.shape[1], np.sqrt(power.sum(axis=(1, 2)) + EPSILON)
    correlation_sums = compute_pairwise_envelope_correlation(power).sum(axis=(1, 2))
    return float(np.average(correlation_sums, weights=bin_weights)) / max(1, output_count**2 - output_count)


def compute_pairwise_envelope_correlation(power: np.ndarray) -> np.ndarray:
    """Return the correlation between the log envelopes of each pair of outputs, shape (bins, outputs, outputs)."""
    envelopes = compute_log_envelopes(power / (power.mean(axis=2, keepdims=True) + EPSILON))
    return envelopes @ envelopes.swapaxes(1, 2) * (1 - np.eye(power.shape[1]))


def compute_min_peak_power_ratio(power: np.ndarray) -> float:
    """Return the minimum over outputs of the peak fraction of a frame's power. A real source dominates some frames.

    The result is scaled by the square root of the output count, since such frames become rarer with more outputs.
    """
    total_power = power.sum(axis=1, keepdims=True) + EPSILON
    weights = np.sqrt(total_power / total_power.mean(axis=2, keepdims=True))
    frame_weights = weights.sum(axis=(0, 1))
    power_ratios = (power * (weights / total_power)).sum(axis=0) / frame_weights
    peak_ratios = np.quantile(power_ratios[:, frame_weights >= 0.8 * np.quantile(frame_weights, 0.3)], 0.97, axis=1)
    return float(peak_ratios.min() * np.sqrt(power.shape[1]))
