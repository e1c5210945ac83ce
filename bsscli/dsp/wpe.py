"""Weighted prediction error (WPE) dereverberation (Nakatani et al. 2010; Yoshioka and Nakatani 2012).

In each bin, the late reverberation in frame x is predicted as Gᴴ x̄, where x̄ stacks past frames of all channels.
G minimizes the prediction error, weighted by the inverse variance of the dereverberated signal.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.dsp.masks import EPSILON
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.numerics.linalg import compute_power, use_small_ufunc_buffers
from bsscli.numerics.parallel import map_parallel, split_into_blocks

WINDOW_SECONDS, OVERLAP = 0.04, 4
MAX_PREDICTION_RATIO = 2
"""A prediction with more than this multiple of its frame's energy is attenuated."""
IGNORED_FRAME_WEIGHT = 1e-14
"""The relative weight of a frame that is not fitted. It is positive so that the weighting can be inverted."""
MIN_THREE_PRODUCT_SIZE = 48
"""For a smaller covariance, BLAS is limited by copying its operands, so fewer multiplications save no time."""


@dataclass(frozen=True)
class WpeSettings:
    prediction_delay: int = 6
    """In frames. With the STFT of `build_wpe_stft`, the default preserves the first 50 ms of the room response."""
    iteration_count: int = 2
    variance_floor: float = 0.01
    """Added to the variance, relative to the bin's mean, so that a few quiet frames do not determine the filter."""
    neighbor_weight: float = 0.3
    """The weight of the adjacent frames and bins in the variance. The published algorithm has 0."""
    diagonal_loading: float = 1e-6
    """Relative to each diagonal element of the covariance."""


def build_wpe_stft(rate: int) -> Stft:
    size = find_fast_fft_size(WINDOW_SECONDS * rate, OVERLAP)
    return Stft(size, size // OVERLAP)


class WeightedRegressors:
    """The past frames x̄ and the current frame x of one bin, times the square root of each frame's weight.

    Real and imaginary parts are separate rows, because NumPy passes a real symmetric product to BLAS `syrk`. It has no
    such path for the complex Hermitian product.
    """

    @use_small_ufunc_buffers()
    def __init__(
        self, spectra: np.ndarray, weights: np.ndarray, tap_count: int, prediction_delay: int, target_count: int = 0
    ) -> None:
        """`spectra` has the shape (channels, frames), and `weights`, (frames,), sets the precision.

        x holds the last `target_count` channels, or all of them if it is 0.
        """
        channel_count, frame_count = spectra.shape
        self._target_count, past_count = target_count or channel_count, tap_count * channel_count
        size = past_count + self._target_count
        part_count = 2 if size < MIN_THREE_PRODUCT_SIZE else 3
        padded = np.zeros((part_count, channel_count, tap_count + prediction_delay - 1 + frame_count), weights.dtype)
        padded[0, :, -frame_count:], padded[1, :, -frame_count:] = spectra.real, spectra.imag
        if part_count == 3:
            np.add(padded[0], padded[1], out=padded[2])
        delayed = sliding_window_view(padded, frame_count, axis=2).swapaxes(1, 2)[:, ::-1]
        self._amplitudes = np.sqrt(weights)
        self._parts = np.empty((part_count, size, frame_count), weights.dtype)
        """The real parts, the imaginary parts and, for a large covariance, their sum."""
        past = self._parts[:, :past_count].reshape(part_count, tap_count, channel_count, frame_count, copy=False)
        np.multiply(delayed[:, prediction_delay:], self._amplitudes, out=past)
        np.multiply(delayed[:, 0, -self._target_count :], self._amplitudes, out=self._parts[:, past_count:])
        self._rows = self._parts[:2].reshape(2 * size, frame_count)

    def compute_covariance(self, frames: slice = slice(None)) -> np.ndarray:
        """Return the weighted sum of [x̄; x] [x̄; x]ᴴ over `frames`, with the taps in order of increasing delay."""
        part_count, size, _ = self._parts.shape
        covariance = np.empty((size, size), complex)
        if part_count == 2:
            rows = self._rows[:, frames]
            products = rows @ rows.T
            np.add(products[:size, :size], products[size:, size:], out=covariance.real, dtype=float)
            cross_products = products[size:, :size].astype(float)
        else:  # Gauss's complex multiplication saves a quarter of the operations.
            real, imaginary, total = self._parts[:, :, frames]
            cross_products = (imaginary @ real.T).astype(float)
            covariance.real = total @ total.T - (cross_products + cross_products.T)
        np.subtract(cross_products, cross_products.T, out=covariance.imag)
        return covariance

    def predict_reverberation(self, filters: np.ndarray) -> np.ndarray:
        """Return Gᴴ x̄, shape (targets, frames), for `filters` G of shape (taps · channels, targets)."""
        real, imaginary = self._predict_weighted_parts(filters)
        prediction = np.empty(real.shape, np.complex64)
        np.divide(real, self._amplitudes, out=prediction.real)
        np.divide(imaginary, self._amplitudes, out=prediction.imag)
        return prediction

    def compute_error_power(self, filters: np.ndarray) -> np.ndarray:
        """Return ‖x − Gᴴ x̄‖², shape (frames,)."""
        errors = self._predict_weighted_parts(filters)
        errors -= self._parts[:2, -self._target_count :]
        return np.einsum("pcf,pcf->f", errors, errors) / np.square(self._amplitudes)

    def _predict_weighted_parts(self, filters: np.ndarray) -> np.ndarray:
        count = self._target_count
        matrix = np.zeros((2, count, 2, len(filters) + count), self._rows.dtype)
        matrix[0, :, 0, :-count] = matrix[1, :, 1, :-count] = filters.real.T
        matrix[0, :, 1, :-count], matrix[1, :, 0, :-count] = filters.imag.T, -filters.imag.T
        return (matrix.reshape(2 * count, -1) @ self._rows).reshape(2, count, -1)


def load_diagonal(covariance: np.ndarray, loading: float | np.ndarray) -> np.ndarray:
    """Return `covariance`, (..., size, size), with its diagonal times 1 + `loading`. A zero row stays solvable."""
    loaded = covariance.copy()
    diagonal = np.einsum("...ii->...i", loaded)
    diagonal += loading * diagonal.real + 1e-12 * diagonal.real.mean(axis=-1, keepdims=True) + EPSILON
    return loaded


def solve_prediction_filters(covariance: np.ndarray, channel_count: int, loading: float | np.ndarray) -> np.ndarray:
    """Return G, shape (..., taps · channels, channels), from the weighted covariance of [x̄; x]."""
    past = slice(-channel_count)
    return np.linalg.solve(load_diagonal(covariance[..., past, past], loading), covariance[..., past, -channel_count:])


def smooth_power(power: np.ndarray, neighbor_weight: float) -> np.ndarray:
    """Average `power`, shape (bins, frames), with the adjacent bins and frames."""
    for _ in range(2 if neighbor_weight else 0):
        smoothed = power.copy(order="K")
        smoothed[1:] += neighbor_weight * power[:-1]
        smoothed[:-1] += neighbor_weight * power[1:]
        power = smoothed.T / (1 + 2 * neighbor_weight)
    return power


def compute_frame_weights(power: np.ndarray, is_fitted: np.ndarray, settings: WpeSettings) -> np.ndarray:
    """Return the inverse variances, shape (bins, frames), for the dereverberated `power` of that shape."""
    variances = smooth_power(power, settings.neighbor_weight)
    means = variances @ (is_fitted / np.count_nonzero(is_fitted)).astype(power.dtype) + EPSILON
    variances = variances + settings.variance_floor * means[:, None]
    return np.divide(np.where(is_fitted, 1, IGNORED_FRAME_WEIGHT).astype(power.dtype), variances, out=variances)


def compute_channel_power(spectra: np.ndarray) -> np.ndarray:
    """Return the power of `spectra`, shape (bins, channels, frames), summed over the channels."""
    blocks = split_into_blocks(len(spectra), spectra[0].size)
    return np.concatenate(map_parallel(lambda bins: compute_power(spectra[bins]).sum(axis=1), blocks))


def estimate_late_reverberation(
    spectra: np.ndarray, tap_counts: np.ndarray, is_fitted: np.ndarray, settings: WpeSettings, target_count: int = 0
) -> np.ndarray:
    """Return the late reverberation in complex64 `spectra`, shape (bins, channels, frames).

    `tap_counts` has the shape (bins,). The filters are estimated where `is_fitted`, shape (frames,), is true. With a
    `target_count`, only that many last channels set the variance and are in the result; all channels predict them.
    """

    def update_bin(weights: np.ndarray, is_last_iteration: bool, index: int) -> None:
        regressors = WeightedRegressors(
            spectra[index], weights[index], tap_counts[index], settings.prediction_delay, target_count
        )
        filters = solve_prediction_filters(regressors.compute_covariance(), targets.shape[1], settings.diagonal_loading)
        if is_last_iteration:
            reverberation[index] = regressors.predict_reverberation(filters)
        else:
            power[index] = regressors.compute_error_power(filters)

    targets = spectra[:, -target_count:]
    reverberation, power = np.zeros(targets.shape, spectra.dtype), compute_channel_power(targets)
    for iteration in range(1, settings.iteration_count + 1):
        weights = compute_frame_weights(power, is_fitted, settings)
        is_last_iteration = iteration == settings.iteration_count
        map_parallel(partial(update_bin, weights, is_last_iteration), np.flatnonzero(tap_counts).tolist())
    return reverberation


def compute_prediction_attenuation(spectra: np.ndarray, reverberation: np.ndarray) -> np.ndarray:
    """Return gains for `reverberation`, predicted for `spectra`. Both have the bins first, and the gains have none.

    After an edit, a noise gate or a dropout, the recording lacks the predicted decay, so subtracting would add it.
    """
    limits = MAX_PREDICTION_RATIO * _sum_power_over_bins(spectra)
    return limits / (np.maximum(_sum_power_over_bins(reverberation), limits) + 1e-37)


def _sum_power_over_bins(spectra: np.ndarray) -> np.ndarray:
    real, imaginary = (np.einsum("f...,f...->...", part, part) for part in (spectra.real, spectra.imag))
    return real + imaginary
