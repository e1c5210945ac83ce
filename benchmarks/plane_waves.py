"""Far-field sources and diffuse noise at a planar microphone array."""

import numpy as np
from scipy.signal import fftconvolve

from bsscli.dsp.steering import SPEED_OF_SOUND

DIFFUSE_WAVE_COUNT = 36


def sum_plane_waves(signals: np.ndarray, directions: np.ndarray, positions: np.ndarray, rate: int) -> np.ndarray:
    """Return the sum of `signals`, shape (waves, samples), at each microphone, shape (samples, microphones).

    `directions`, shape (waves, 2), are the x and y components of unit vectors toward the sources. `positions`, shape
    (microphones, 2), are in meters. A microphone at the origin receives each signal without delay.
    """
    advance_seconds = directions @ positions.T / SPEED_OF_SOUND
    frequencies = np.fft.rfftfreq(signals.shape[1], 1 / rate)
    spectra = np.fft.rfft(signals)[:, None] * np.exp(2j * np.pi * advance_seconds[:, :, None] * frequencies)
    return np.fft.irfft(spectra.sum(axis=0)).T


def simulate_diffuse_noise(
    signals: np.ndarray, positions: np.ndarray, rate: int, rng: np.random.Generator
) -> np.ndarray:
    """Sum `signals` as plane waves from uniformly random directions on the sphere, and normalize to unit power."""
    points = rng.normal(size=(len(signals), 3))
    noise = sum_plane_waves(signals, (points / np.linalg.norm(points, axis=1, keepdims=True))[:, :2], positions, rate)
    return noise / noise.std()


def generate_stationary_noise(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return independent low-pass Gaussian noise signals, shape (DIFFUSE_WAVE_COUNT, sample_count)."""
    return fftconvolve(rng.normal(size=(DIFFUSE_WAVE_COUNT, sample_count)), 0.85 ** np.arange(60)[None], "same", axes=1)
