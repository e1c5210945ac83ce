"""Published permutation alignment algorithms for frequency-domain ICA.

Each returns the index of the output that belongs to each source, shape (bins, sources). `power` is the output power,
shape (bins, sources, frames), and `mixing` has shape (bins, channels, sources).
"""

import numpy as np

from bsscli.dsp.doa import compute_steered_response, find_permutations_by_doa
from bsscli.dsp.steering import compute_steering_vectors
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations, find_best_permutations
from bsscli.solvers.permutation.affinity import standardize_rows

CENTROID_ITERATIONS = 5
NEIGHBOR_OFFSETS = np.array([-3, -2, -1, 1, 2, 3])
MIN_SELECTIVITY_DB = 10
MAX_STANDARD_DEVIATIONS = 1.5


def align_by_doa(
    mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray, doa_degrees: np.ndarray
) -> np.ndarray:
    """Assign each output to the DOA whose steering vector best matches its mixing vector (Kurita et al. 2000)."""
    return find_permutations_by_doa(mixing, compute_steering_vectors(positions, frequencies, doa_degrees))


def align_by_correlation(power: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Assign each output to the source whose power ratio correlates best with its own (Murata 2001; Sawada 2007)."""
    power = power * linalg.compute_power(mixing).sum(axis=1)[:, :, None].astype(power.dtype)
    power_ratios, amplitudes = (
        standardize_rows(power / power.sum(axis=1, keepdims=True)),
        standardize_rows(np.sqrt(power)),
    )
    permutations, centroids = np.empty(power.shape[:2], int), np.zeros_like(power_ratios[0])
    for bin_index in np.argsort(np.square(amplitudes.sum(axis=1)).sum(axis=1), kind="stable"):  # best separated first
        permutations[bin_index] = find_best_permutations((centroids @ power_ratios[bin_index].T)[None])[0]
        centroids += power_ratios[bin_index, permutations[bin_index]]
    for _ in range(CENTROID_ITERATIONS):
        permutations = find_best_permutations(
            apply_permutations(power_ratios, permutations).sum(axis=0) @ power_ratios.swapaxes(1, 2)
        )
    return permutations


def align_by_doa_and_correlation(
    power: np.ndarray, mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray, doa_degrees: np.ndarray
) -> np.ndarray:
    """Align bins by DOA where reliable, and the rest by neighbor and harmonic correlation (Sawada et al. 2004)."""
    steering = compute_steering_vectors(positions, frequencies, doa_degrees)
    permutations = find_permutations_by_doa(mixing, steering)
    fixed = _find_reliable_bins(
        apply_permutations(mixing.swapaxes(1, 2), permutations).swapaxes(1, 2), steering, frequencies
    )
    if not fixed.any():
        return permutations
    envelopes, bins = standardize_rows(np.sqrt(power)), np.arange(len(power))
    neighbors = bins[:, None] + NEIGHBOR_OFFSETS
    harmonics = (bins[:, None, None] * np.array([[2], [3]]) + [-1, 0, 1]).reshape(len(bins), -1)

    def fix_correlated_bins(related_bins: np.ndarray, threshold: float) -> bool:
        """Fix each bin whose correlation with its fixed `related_bins` exceeds `threshold`. Return whether any did."""
        is_usable = (related_bins >= 0) & (related_bins < len(bins)) & fixed.take(related_bins, mode="clip")
        candidate_bins = np.flatnonzero(~fixed & is_usable.any(axis=1))
        related_indices = np.clip(related_bins[candidate_bins], 0, len(bins) - 1)
        weights = (is_usable[candidate_bins] / is_usable[candidate_bins].sum(axis=1, keepdims=True)).astype(
            envelopes.dtype
        )
        reference_envelopes = np.einsum(
            "bp,bpst->bst", weights, envelopes[related_indices[:, :, None], permutations[related_indices]]
        )
        scores = reference_envelopes @ envelopes[candidate_bins].swapaxes(1, 2)
        best_permutations = find_best_permutations(scores) if len(candidate_bins) else permutations[:0]
        confident = np.take_along_axis(scores, best_permutations[:, :, None], axis=2).mean(axis=(1, 2)) > threshold
        permutations[candidate_bins[confident]], fixed[candidate_bins[confident]] = best_permutations[confident], True
        return bool(confident.any())

    while fix_correlated_bins(neighbors, 0.5) or fix_correlated_bins(harmonics, 0.3):
        pass
    for threshold in (0.4, 0.3, 0.2, 0.1, 0, -np.inf):
        while fix_correlated_bins(neighbors, threshold):
            pass
    return permutations


def _find_reliable_bins(mixing: np.ndarray, steering: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return a mask of the bins of aligned `mixing` with filters selective for their DOA and no phase outliers."""
    source_count = mixing.shape[2]
    gains = linalg.compute_power(mixing[:, 0, :, None] * (np.linalg.pinv(mixing) @ steering)) + 1e-30
    target_gains = np.diagonal(gains, axis1=1, axis2=2)
    selectivity = 10 * np.log10(target_gains / (gains.sum(axis=2) - target_gains + 1e-30)).mean(axis=1)
    # The phase error divided by the frequency is a proxy for the angular error, for any array geometry.
    phase_error = 1 - compute_steered_response(mixing, steering)[:, range(source_count), range(source_count)]
    squared_error = phase_error[1:] / frequencies[1:, None] ** 2
    is_inlier = squared_error <= MAX_STANDARD_DEVIATIONS**2 * squared_error[len(frequencies) // 50 :].mean(axis=0)
    return (selectivity > MIN_SELECTIVITY_DB) & np.r_[False, is_inlier.all(axis=1)]
