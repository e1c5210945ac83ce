"""Selection of the number of WPE taps in each octave, by cross-validation."""

import numpy as np

from bsscli.dsp import wpe
from bsscli.dsp.wpe_bands import compute_tonal_energy, find_tonal_bins, split_into_octaves
from bsscli.numerics.parallel import map_parallel

MAX_TAP_COUNT, MAX_REGRESSOR_COUNT = 64, 160
"""The second limits taps · channels, in which the cost is quadratic. More channels need fewer taps."""
SAMPLED_BIN_COUNT = 6
FOLD_COUNT, FOLD_RUN_FRAMES = 4, 100
"""The folds take turns in runs of about this many frames, so that each one holds every talker."""
MIN_ERROR_REDUCTION = 0.01
"""A band in which prediction removes less than this fraction of the weighted held-out energy gets no taps."""
SUFFICIENT_FRACTION = 0.99
"""The shortest filter that achieves this fraction of the best reduction is selected."""


def select_tap_counts(spectra: np.ndarray, is_fitted: np.ndarray, settings: wpe.WpeSettings) -> np.ndarray:
    """Return the tap count for each bin of `spectra`, shape (bins, channels, frames).

    Taps that only fit the frames they were estimated on are rejected, so a dry or very short recording gets none.
    Neither does a band with sustained tones.
    """
    bin_count, channel_count, _ = spectra.shape
    tap_counts, fitted_frames = np.zeros(bin_count, int), np.flatnonzero(is_fitted)
    max_regressor_count = min(MAX_REGRESSOR_COUNT, len(fitted_frames) // 4)
    max_tap_count = min(MAX_TAP_COUNT, max_regressor_count // channel_count)
    if not max_tap_count or len(fitted_frames) < FOLD_RUN_FRAMES:
        return tap_counts
    run_count = FOLD_COUNT * max(1, round(len(fitted_frames) / (FOLD_COUNT * FOLD_RUN_FRAMES)))
    runs = [slice(run[0], run[-1] + 1) for run in np.array_split(fitted_frames, run_count)]
    weights = wpe.compute_frame_weights(wpe.compute_channel_power(spectra), is_fitted, settings)

    def validate_bin(index: int) -> np.ndarray:
        # Double precision keeps the covariance of identical channels positive definite.
        regressors = wpe.WeightedRegressors(
            spectra[index], weights[index].astype(float), max_tap_count, settings.prediction_delay
        )
        folds = [sum(map(regressors.compute_covariance, runs[fold::FOLD_COUNT])) for fold in range(FOLD_COUNT)]
        return _compute_error_reductions(np.array(folds), channel_count, settings.diagonal_loading)

    is_tonal = find_tonal_bins(compute_tonal_energy(spectra))
    for band in split_into_octaves(bin_count):
        if is_tonal[band.start]:
            continue
        # The two lowest bins hold the DC offset.
        sampled_bins = np.linspace(max(band.start, 2), band.stop - 1, SAMPLED_BIN_COUNT).round().astype(int)
        reductions = np.mean(map_parallel(validate_bin, sampled_bins.tolist()), axis=0)
        if reductions.max() > MIN_ERROR_REDUCTION:
            tap_counts[band] = 1 + np.argmax(reductions >= SUFFICIENT_FRACTION * reductions.max())
    return tap_counts


def _compute_error_reductions(folds: np.ndarray, channel_count: int, loading: float) -> np.ndarray:
    """Return the fraction of the held-out energy that 1, 2, … taps remove, from the covariance of each fold.

    Whitening by the Cholesky factor orthogonalizes the regressors in order, so each shorter filter is a prefix of the
    longest one, and the errors of all lengths are cumulative sums.
    """
    past, current, total = slice(-channel_count), slice(-channel_count, None), folds.sum(axis=0)
    training = total - folds
    whitening = np.linalg.inv(np.linalg.cholesky(wpe.load_diagonal(training[:, past, past], loading)))
    filters = whitening @ training[:, past, current]
    linear_terms = np.vecdot(filters, whitening @ folds[:, past, current]).real.sum(axis=0)
    held_out = whitening @ folds[:, past, past] @ whitening.conj().mT
    quadratic_terms = (held_out * (filters.conj() @ filters.mT)).real.sum(axis=0)
    reductions = 2 * linear_terms.cumsum() - quadratic_terms.cumsum(axis=0).cumsum(axis=1).diagonal()
    return reductions[channel_count - 1 :: channel_count] / (np.trace(total[current, current]).real + 1e-20)
