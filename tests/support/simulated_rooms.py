"""Seeded, mildly reverberant simulated scenes, for tests of separation quality."""

from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import fftconvolve, lfilter

RATE = 8000
SPACING = 0.05


def synthesize_speech(source_count, seconds, rng):
    """Return syllables of a pulse train plus noise through random formant filters, shape (sources, samples)."""
    sample_count = round(seconds * RATE)
    dry_signals = np.zeros((source_count, sample_count + RATE))
    for voice in dry_signals:
        onset, pitch = int(rng.integers(800)), rng.uniform(100, 220)
        while onset < sample_count:
            syllable_length = int(rng.integers(800, 2400))
            cycles = np.cumsum(np.linspace(*pitch * rng.uniform(0.8, 1.25, 2), syllable_length)) / RATE
            syllable = np.diff(np.floor(cycles), prepend=0) + 0.03 * rng.normal(size=syllable_length)
            formant = 2 * np.pi * rng.uniform(300, 2500) / RATE
            syllable = lfilter([1], [1, -1.6 * np.cos(formant), 0.64], syllable - syllable.mean()) * np.hanning(
                syllable_length
            )
            voice[onset : onset + syllable_length] += syllable / syllable.std() * rng.uniform(0.3, 1)
            onset += syllable_length + int(rng.integers(1600))
    return dry_signals[:, :sample_count]


def simulate_images(dry_signals, doas, channel_count, rng, echo=0.02):
    """Return the source images at a uniform linear array, shape (sources, channels, samples)."""
    tap_indices = np.arange(400)
    delays = 20 - np.outer(np.sin(np.radians(doas)), np.arange(channel_count)) * SPACING / 343 * RATE
    impulse_responses = np.sinc(tap_indices - delays[:, :, None]) * np.exp(-(((tap_indices - 20) / 12) ** 2))
    impulse_responses += (
        echo * rng.normal(size=impulse_responses.shape) * np.exp(-tap_indices / 80) * (tap_indices > 30)
    )
    return fftconvolve(dry_signals[:, None], impulse_responses, axes=2)[:, :, : dry_signals.shape[1]]


def get_scene_doas(source_count):
    return tuple(np.linspace(-45, 40, source_count).tolist())


@cache
def simulate_scene(sources=2, channels=2, seconds=4.0, seed=0):
    """Return the mixture, shape (samples, channels), and the images at the first microphone: (samples, sources)."""
    rng = np.random.default_rng(seed)
    images = 0.05 * simulate_images(synthesize_speech(sources, seconds, rng), get_scene_doas(sources), channels, rng)
    mixture = images.sum(axis=0) + 1e-4 * rng.normal(size=images.shape[1:])
    mixture.flags.writeable = images.flags.writeable = False
    return mixture.T, images[:, 0].T


def match_sources(outputs, references):
    """Return the index of the output that best matches each reference, and the mean SNR in dB."""
    error_energy = ((references[:, :, None] - outputs[:, None, :]) ** 2).sum(axis=0)
    snr_db = 10 * np.log10((references**2).sum(axis=0)[:, None] / error_energy)
    rows, columns = linear_sum_assignment(-snr_db)
    return columns.tolist(), snr_db[rows, columns].mean()


def compute_mean_snr(outputs, references):
    return match_sources(outputs, references)[1]


def simulate_talker_in_noise(seconds=5):
    """Return four channels of a talker at 20 degrees in diffuse noise at 0 dB SNR, and its first-channel image."""
    rng = np.random.default_rng(0)
    talker = simulate_images(synthesize_speech(1, seconds, rng), [20], 4, rng)[0]
    noise = simulate_images(rng.normal(size=(19, talker.shape[1])), np.linspace(-90, 90, 19), 4, rng).sum(axis=0)
    return (talker + noise * talker.std() / noise.std()).T, talker[:1].T
