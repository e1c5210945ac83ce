"""Detection of a time offset between an estimate and its reference, which the metrics count as distortion."""

from collections.abc import Sequence

import numpy as np

from bsscli.evaluation.bss_eval import FILTER_TAP_COUNT
from bsscli.evaluation.tracks import Track

MAX_LAG_SECONDS = 1
_MIN_EXPLAINED_FRACTION = 0.25
_MIN_ALIGNMENT_GAIN = 2
"""A periodic signal correlates at many lags, so the peak must explain this many times the energy that lag 0 does."""


def check_lag(
    estimate: Track, channel: int, references: Sequence[Track], reference_channel: int, rate: int
) -> list[str]:
    """Return a warning if `estimate` matches a reference at a nonzero lag.

    A lag can also corrupt the pairing, so every reference is searched.
    """
    max_lag = MAX_LAG_SECONDS * rate
    fractions = _compute_explained_fractions(estimate, channel, references, reference_channel, max_lag)
    reference_index, lag_index = divmod(int(fractions.argmax()), fractions.shape[1])
    if fractions.max() < max(_MIN_EXPLAINED_FRACTION, _MIN_ALIGNMENT_GAIN * fractions[:, max_lag].max()):
        return []
    lag = lag_index - max_lag
    affected_metrics = "its SI-SDR" if 0 < lag < FILTER_TAP_COUNT else "every metric"
    return [
        f"{estimate.name} {'lags' if lag > 0 else 'leads'} {references[reference_index].name} by {abs(lag)} samples "
        f"({1000 * abs(lag) / rate:.1f} ms), which lowers {affected_metrics}. "
        "Align the files, and evaluate again."
    ]


def _compute_explained_fractions(
    estimate: Track, channel: int, references: Sequence[Track], reference_channel: int, max_lag: int
) -> np.ndarray:
    """Return the squared normalized cross-correlation at lags -`max_lag` to `max_lag`: shape (references, lags)."""
    sample_count = min(track.audio.shape[0] for track in (estimate, *references))
    fft_size = 1 << (4 * max_lag).bit_length()
    block_length = fft_size - 2 * max_lag
    cross_spectra = np.zeros((len(references), fft_size // 2 + 1), complex)
    reference_energies, estimate_energy = np.zeros(len(references)), 0.0
    for start in range(0, sample_count, block_length):
        stop = min(start + block_length, sample_count)
        context = estimate.read(max(0, start - max_lag), min(stop + max_lag, sample_count), channel).astype(float)
        context = np.pad(context, (max(0, max_lag - start), 0))
        blocks = np.array([reference.read(start, stop, reference_channel) for reference in references], float)
        cross_spectra += np.fft.rfft(context, fft_size) * np.fft.rfft(blocks, fft_size).conj()
        reference_energies += np.square(blocks).sum(axis=1)
        estimate_energy += np.square(context[max_lag : max_lag + stop - start]).sum()
    energy_products = estimate_energy * reference_energies[:, None]
    return np.fft.irfft(cross_spectra)[:, : 2 * max_lag + 1] ** 2 / np.where(energy_products > 0, energy_products, 1)
