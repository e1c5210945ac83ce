"""Two talkers in turn at close microphones, and recorders with clocks of their own."""

from functools import cache

import numpy as np
from scipy.signal import fftconvolve, resample_poly

from tests.support.simulated_rooms import RATE, synthesize_speech


@cache
def simulate_turns(seconds=24, turn_seconds=3):
    """Return two talkers' dry signals, shape (2, samples)."""
    dry_signals = 0.05 * synthesize_speech(2, seconds, np.random.default_rng(0))
    return dry_signals * (np.arange(seconds * RATE) // (turn_seconds * RATE) % 2 == np.arange(2)[:, None])


@cache
def simulate_close_microphones(seconds=24):
    """Return two microphones, shape (2, samples). Each talker reaches the other's 4 ms later, and reverberant."""
    rng, dry_signals = np.random.default_rng(1), simulate_turns(seconds)
    responses = 0.015 * rng.normal(size=(2, 600)) * np.exp(-np.arange(600) / 200) * (np.arange(600) > 32)
    responses[:, 32] = 0.15
    bleed = fftconvolve(dry_signals[::-1], responses, axes=1)[:, : seconds * RATE]
    return dry_signals + bleed + 1e-4 * rng.normal(size=bleed.shape)


def sample_at(signal, times):
    """Return `signal` at `times` in seconds, by another method than the one that is tested."""
    oversampled = resample_poly(signal, 16, 1)
    return np.interp(times * RATE * 16, np.arange(len(oversampled)), oversampled, left=0, right=0)


def record(signal, offset_seconds=0.0, drift_ppm=0.0, rate=RATE):
    """Return what a recorder captures that starts at `offset_seconds`, and whose clock is `drift_ppm` fast."""
    return sample_at(signal, np.arange(offset_seconds, len(signal) / RATE, 1 / rate / (1 + 1e-6 * drift_ppm)))


def compute_snr_db(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))
