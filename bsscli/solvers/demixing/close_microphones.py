"""Linear bleed cancellation: demixing from the identity, with only those coefficients that the data support."""

import numpy as np

from bsscli.dsp.masks import SILENCE_POWER, find_recorded_frames
from bsscli.dsp.pca import apply_filters
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import compute_outer_products, unpack_hermitian
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.solvers.demixing.update_rules import update_ip

ITERATIONS = 4
SMOOTHING_BINS = 31
VARIANCE_FLOOR = 1e-5
LOADING = 1e-6
MIN_SIGNIFICANCE = 10
"""A coefficient is shrunk to zero at this squared ratio to its standard error, where it adds what it removes."""
MAX_EXCESS_DB = 12
"""A larger coefficient would use the bleed of a source to cancel the source itself."""


def fit_bleed_filters(spectra: np.ndarray, bleed_db: np.ndarray) -> np.ndarray:
    """Return W, shape (bins, channels, channels), with a unit diagonal.

    Column j enters row k at no more than `MAX_EXCESS_DB` above `bleed_db[j, k]`. The variance of each output is its own
    smoothed power, so the frames in which a channel's source is active count for little.
    """
    bin_count, channel_count, frame_count = spectra.shape
    identity = np.eye(channel_count)
    max_power = 10 ** ((bleed_db.T + MAX_EXCESS_DB) / 10)
    is_recorded = find_recorded_frames(spectra).all(axis=0)

    def fit_block(bins: slice) -> np.ndarray:
        products, demixing = (
            compute_outer_products(spectra[bins]),
            np.tile(identity.astype(complex), (bins.stop - bins.start, 1, 1)),
        )
        floor = VARIANCE_FLOOR * products[:, :channel_count].mean(axis=2, keepdims=True) + SILENCE_POWER
        for _ in range(ITERATIONS):
            power = linalg.compute_power(apply_filters(demixing, spectra[bins]))
            weights = is_recorded / (compute_moving_average(power, SMOOTHING_BINS, 0, "edge") + floor)
            covariances = unpack_hermitian(weights @ products.swapaxes(1, 2))
            precisions = np.einsum("fkjj->fkj", covariances).real
            covariances += (LOADING * precisions + 1e-3)[..., None] * identity
            demixing = np.asfortranarray(demixing)
            update_ip(demixing, covariances)
            demixing /= np.diagonal(demixing, axis1=1, axis2=2)[:, :, None] + 1e-30
            coefficient_power = linalg.compute_power(demixing)
            shrinkage = np.maximum(1 - MIN_SIGNIFICANCE / (coefficient_power * precisions + 1e-30), 0)
            demixing = identity + demixing * shrinkage * (coefficient_power < max_power)
        return demixing

    return np.concatenate(
        map_parallel(fit_block, split_into_blocks(bin_count, channel_count**2 * frame_count, min_block_size=64))
    )
