"""Removal of uninformative data before estimation: digital silence, and upper bands that contain only noise."""

import numpy as np

from bsscli.config import limits
from bsscli.dsp.framing import compute_difference_energy
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.errors import InputError
from bsscli.numerics.linalg import compute_power

FRAME_SECONDS = 0.032
MAX_SILENCE_POWER = 1e-10
BINS_PER_BAND = 16
MAX_STATIONARY_POWER_RATIO = 3.0
"""In a band of stationary noise, the ratio of the peak to the median frame power is below this value."""


def find_sounding_samples(signals: np.ndarray, rate: int) -> np.ndarray | slice:
    """Return an index into unit-power `signals`, shape (channels, samples), that skips digital silence."""
    frame_length = int(FRAME_SECONDS * rate)
    active = compute_difference_energy(signals, frame_length).max(axis=0) > MAX_SILENCE_POWER * frame_length
    if active.all():
        return slice(None)
    if active.sum() * frame_length < 0.9 * limits.MIN_DURATION_SECONDS * rate:
        raise InputError(
            f"The signal between the silences is too short ({active.sum() * frame_length / rate:.3g} s); "
            f"separation needs {limits.MIN_DURATION_SECONDS} s of non-silent audio."
        )
    return np.flatnonzero(np.repeat(active, frame_length))


def estimate_bandwidth_fraction(signals: np.ndarray, rate: int) -> float:
    """Return the fraction of the spectrum, from 0 Hz upward, that contains more than low-level stationary noise.

    `signals` has unit power and shape (channels, samples). Whitening would amplify that noise to the level of the
    sources, and it would dominate every source model that couples the frequency bins.
    """
    fft_size = find_fast_fft_size(max(FRAME_SECONDS * rate, 8 * BINS_PER_BAND), 2 * BINS_PER_BAND)
    power = compute_power(Stft(fft_size, fft_size).compute_stft(signals)[:-1]).sum(axis=1)
    band_power = power.reshape(-1, BINS_PER_BAND, power.shape[1]).sum(axis=1)
    median, peak = np.quantile(band_power, [0.5, 0.99], axis=1)
    occupied = (peak > MAX_STATIONARY_POWER_RATIO * median) & (peak > 1e-9 * peak.max()) | (peak >= 1e-4 * peak.max())
    return min(1.0, (np.flatnonzero(occupied)[-1] + 2) / len(band_power))


def count_occupied_bins(stft: Stft, bandwidth_fraction: float) -> int:
    return min(stft.bin_count, max(4, round(stft.bin_count * bandwidth_fraction)))
