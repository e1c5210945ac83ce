"""Demixing matrices from an initial estimate of the source spectra, whose power serves as the source variances."""

import numpy as np

from bsscli.numerics.linalg import compute_power, normalize_rows
from bsscli.numerics.outer_products import unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.update_rules import update_ip2

VARIANCE_FLOOR = 0.015
"""The floor added to the initial estimate's power, relative to its mean in the bin. Lower values are unreliable."""
EXTRA_COMPONENT_LOADING = 2.0
"""Diagonal loading of the components beyond source_count. With few frames, they would cancel a source's reverberation.
"""


def choose_component_count(source_count: int, channel_count: int) -> int:
    """Return the number of principal components that a warm-started filter uses."""
    return min(channel_count, 2 * source_count + 2)


def compute_floored_variances(initial_estimate: np.ndarray) -> np.ndarray:
    """Convert spectra of shape (bins, sources, frames) to variances with mean near 1, shape (sources, bins, frames)."""
    power = compute_power(initial_estimate).swapaxes(0, 1)
    power /= power.mean(axis=2, keepdims=True) + 1e-30
    power += VARIANCE_FLOOR
    return power


def fit_demixing_to_estimate(whitened: WhitenedSpectra, initial_estimate: np.ndarray) -> np.ndarray:
    """Return W, shape (bins, sources, components), with unit-norm rows. Components must be in descending order."""
    source_count = initial_estimate.shape[1]
    demixing, extra_components = whitened.build_identity(source_count), range(source_count, whitened.channel_count)

    def compute_block_covariances(bins: slice) -> np.ndarray:
        weights = np.reciprocal(compute_floored_variances(initial_estimate[bins]))
        return whitened.compute_weighted_covariances(weights, bins) / weights.mean(axis=2).T[:, :, None]

    def update_block(bins: slice) -> None:
        covariances = unpack_hermitian(packed_covariances[bins])
        for _ in range(1 if source_count <= 2 else 3):
            update_ip2(demixing[bins, :, :source_count], covariances[:, :, :source_count, :source_count])
        if extra_components:
            covariances[:, :, extra_components, extra_components] += (
                EXTRA_COMPONENT_LOADING * whitened.channel_count / whitened.frame_count
            )
            for _ in range(2):
                update_ip2(demixing[bins], covariances)

    packed_covariances = np.concatenate(map_parallel(compute_block_covariances, whitened.blocks))
    map_parallel(update_block, whitened.matrix_blocks)
    return normalize_rows(demixing)
