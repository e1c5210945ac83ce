"""The level of the background noise, and whether the network should remove it."""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.framing import select_even_intervals
from bsscli.dsp.masks import EPSILON, build_masking_stft
from bsscli.dsp.noise_estimation import estimate_noise
from bsscli.numerics.hermitian import compute_trace
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.smoothing import compute_moving_average
lazy from bsscli.neural.inference import load_speech_estimator

MIN_OBSCURING_NOISE_DB = -12.5
MIN_STRONG_NOISE_DB = -9
"""If the pauses are quieter, the spatial filters alone do better than the network."""
STRENGTH_RANGE_DB, MAX_STRENGTH = (-11, -7), 0.85
MIN_SPEECH_FRACTION = 0.05
MAX_NOISE_CONTRAST_DB = 5.5
"""Steady noise measures under 2 dB, babble under 5 dB, and music more."""
CONTRAST_BINS = slice(10, 256)
"""From 150 Hz to 4 kHz, above rumble."""
MEASURED_SECONDS = 24
PROBE_COUNT, MIN_VOICE_BIN = 8, 6


@dataclass(frozen=True)
class Background:
    noise_db: float
    """The power of the noise in the pauses, relative to the recording's."""
    denoising_strength: float = 0
    """From 0 to 1. It is positive only for speech in strong noise that is not music."""

    @property
    def is_strong_noise(self) -> bool:
        return self.denoising_strength > 0

    @property
    def obscures_positions(self) -> bool:
        return self.noise_db > MIN_OBSCURING_NOISE_DB


def measure_background(signals: np.ndarray, rate: int) -> Background:
    """`signals` is a sample of the recording at unit power, shape (channels, samples)."""
    noise = estimate_noise(signals, rate)
    # The Hann window has a mean square of 3/8, and the bins cover positive frequencies only.
    noise_power = compute_trace(noise.covariance).sum() / len(signals) * (2 * noise.bin_spacing_hz / rate) * 8 / 3
    noise_db = float(10 * np.log10(noise_power + 1e-12))
    if noise_db < MIN_STRONG_NOISE_DB:
        return Background(noise_db)
    start = max(0, signals.shape[1] - MEASURED_SECONDS * rate) // 2
    estimator = load_speech_estimator(rate)
    power = estimator.split_power(signals[0, start : start + MEASURED_SECONDS * rate])
    speech_fraction = float(power[:, 0].sum() / power.sum())
    if speech_fraction < MIN_SPEECH_FRACTION or _compute_contrast_db(power[CONTRAST_BINS, 1]) > MAX_NOISE_CONTRAST_DB:
        return Background(noise_db)
    background_db = 10 * np.log10(1 - speech_fraction + EPSILON)
    return Background(noise_db, float(np.interp(background_db, STRENGTH_RANGE_DB, (0, MAX_STRENGTH))))


def estimate_speech_share(signal: np.ndarray, rate: int) -> float:
    """Return how much of `signal` is speech, from 0 to 1, judged from a few evenly spaced seconds."""
    intervals = select_even_intervals(len(signal), rate, min(PROBE_COUNT, -(-len(signal) // rate)))
    probes = np.concatenate([signal[start:stop] for start, stop in intervals])
    power = load_speech_estimator(rate).split_power(probes)[MIN_VOICE_BIN:].sum(axis=0)
    # The square root keeps one loud interval, such as a jingle, from deciding.
    shares = (power / np.sqrt(power.sum(axis=0))).sum(axis=1)
    return float(shares[0] / shares.sum())


def estimate_speech_mask(signal: np.ndarray, rate: int) -> np.ndarray:
    """Return the share of speech in each time-frequency bin of the masking STFT of `signal`, shape (bins, frames)."""
    speech = load_speech_estimator(rate).extract_first_class(signal)
    power = compute_power(build_masking_stft(rate).compute_stft(np.array([speech, signal - speech])))
    return power[:, 0] / (power.sum(axis=1) + EPSILON)


def _compute_contrast_db(power: np.ndarray) -> float:
    """Return how far `power`, shape (bins, frames), is from a smooth, steady spectrum. Notes and beats raise it."""
    power = compute_moving_average(power[:, power.sum(axis=0) > 1e-6 * power.mean()], 5, 1, "edge")
    spectrum = compute_moving_average(power.mean(axis=1, keepdims=True), 9, 0, "edge")
    levels_db = 10 * np.log10(power / spectrum + 1e-2)
    return float(np.average(-levels_db.mean(axis=1), weights=np.sqrt(spectrum[:, 0])))
