"""Synthetic music: a second source class, in contrast to the speech of `simulated_rooms`."""

import numpy as np

from tests.support.simulated_rooms import RATE


def synthesize_notes(seconds, rng):
    """Return overlapping, exponentially decaying harmonic tones, normalized to unit power."""
    sample_count, times = round(seconds * RATE), np.arange(RATE) / RATE
    signal = np.zeros(sample_count + RATE)
    for start in range(0, sample_count, RATE // 4):
        pitch = 130 * 2 ** (rng.integers(24) / 12)
        for harmonic in range(1, int(RATE / 2 / pitch)):
            partial = np.sin(2 * np.pi * (harmonic * pitch * times + rng.random())) * np.exp(-5 * times)
            signal[start : start + RATE] += partial * rng.random() / harmonic
    return signal[:sample_count] / signal[:sample_count].std()
