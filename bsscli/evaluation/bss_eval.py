"""BSS Eval v3 (Vincent, Gribonval and Févotte, 2006) and SI-SDR (Le Roux et al., 2019).

Every metric follows from the fraction of a signal's energy in the span of the filtered references. That fraction
depends only on correlations, which are additive over blocks, so a signal of any length is scored in constant memory.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bsscli.numerics.assignment import find_best_permutations

FILTER_TAP_COUNT = 512
SDR_VARIANT = f"BSS Eval v3 (bss_eval_sources), {FILTER_TAP_COUNT} taps"
_FFT_SIZE = 4096
_DIAGONAL_LOADING = 1e-13
"""Keeps the Gram matrix invertible when references are band-limited or identical."""
_MIN_ENERGY_FRACTION = 1e-10
"""Bounds every metric to ±100 dB, beyond which rounding error dominates."""


@dataclass(frozen=True)
class Correlations:
    """The sufficient statistics for scoring a set of signals, of which the leading ones are the references."""

    lagged: np.ndarray
    """The sum over t of reference[t] · signal[t + tap], shape (references, signals, taps)."""
    energy: np.ndarray
    """The sum of squares, shape (signals,)."""

    def __add__(self, other: Correlations) -> Correlations:
        return Correlations(self.lagged + other.lagged, self.energy + other.energy)

    def __sub__(self, other: Correlations) -> Correlations:
        return Correlations(self.lagged - other.lagged, self.energy - other.energy)

    def compute_explained_fraction(self, reference_indices: list[int], tap_count: int = FILTER_TAP_COUNT) -> np.ndarray:
        """Return the fraction of each signal's energy in the span of the references filtered with `tap_count` taps."""
        norms = np.sqrt(np.where(self.energy > 0, self.energy, 1))
        lagged = self.lagged[reference_indices, :, :tap_count] / np.outer(norms[reference_indices], norms)[..., None]
        between_references = lagged[:, reference_indices]
        two_sided = np.concatenate([between_references[..., :0:-1], between_references.swapaxes(0, 1)], axis=-1)
        toeplitz = sliding_window_view(two_sided, tap_count, axis=-1)[:, :, ::-1]
        gram_size = len(reference_indices) * tap_count
        gram = np.array(toeplitz.swapaxes(1, 2), order="C").reshape(gram_size, gram_size)
        gram.flat[:: gram_size + 1] += _DIAGONAL_LOADING
        targets = lagged.swapaxes(1, 2).reshape(gram_size, -1)
        return np.sum(targets * np.linalg.solve(gram, targets), axis=0)


def compute_correlations(signals: np.ndarray, reference_count: int) -> Correlations:
    """Correlate the first `reference_count` rows of `signals`, shape (signals, samples), with all of its rows."""
    hop = _FFT_SIZE - FILTER_TAP_COUNT
    signal_count, sample_count = signals.shape
    padded = np.zeros((signal_count, (sample_count // hop + 1) * hop + FILTER_TAP_COUNT))
    padded[:, :sample_count] = signals
    frames = sliding_window_view(padded, _FFT_SIZE, axis=1)[:, ::hop]
    cross_spectra = np.einsum(
        "rfb,sfb->rsb", np.fft.rfft(frames[:reference_count, :, :hop], _FFT_SIZE).conj(), np.fft.rfft(frames)
    )
    return Correlations(np.fft.irfft(cross_spectra)[..., :FILTER_TAP_COUNT], np.einsum("st,st->s", padded, padded))


def convert_fraction_to_db(fraction: np.ndarray | float) -> np.ndarray:
    """Return the energy ratio `fraction` / (1 - `fraction`), in dB."""
    fraction = np.clip(fraction, _MIN_ENERGY_FRACTION, 1 - _MIN_ENERGY_FRACTION)
    return 10 * np.log10(fraction / (1 - fraction))


def find_best_assignment(scores: np.ndarray) -> dict[int, int]:
    """Return the one-to-one map from rows to columns that maximizes the total of `scores`, which may be rectangular."""
    row_count, column_count = scores.shape
    padded_scores = np.pad(scores, [(0, max(scores.shape) - row_count), (0, max(scores.shape) - column_count)])
    return {
        row: column
        for row, column in enumerate(find_best_permutations(padded_scores[None])[0, :row_count].tolist())
        if column < column_count
    }
