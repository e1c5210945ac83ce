"""Synthesize singing with vowels and consonants, which a soundfont lacks."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

CONTROL_RATE = 200
VOWEL_FORMANTS_HZ = np.array(
    [[800, 1150, 2800], [400, 1900, 2600], [300, 2200, 2900], [450, 800, 2830], [325, 700, 2530], [620, 1650, 2450]]
)
"""The first three formants of each vowel."""


def generate_random_contour(knot_count: int, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Interpolate linearly between `knot_count` standard normal values."""
    return np.interp(np.linspace(0, knot_count - 1, sample_count), range(knot_count), rng.normal(size=knot_count))


def generate_colored_noise(sample_count: int, spectral_exponent: float, rng: np.random.Generator) -> np.ndarray:
    """Return unit-power noise with magnitude proportional to frequency ** spectral_exponent, times a random ripple."""
    spectrum = np.fft.rfft(rng.normal(size=sample_count))
    gains = (np.arange(len(spectrum)) + 100.0) ** spectral_exponent * np.exp(
        generate_random_contour(rng.integers(3, 40), len(spectrum), rng)
    )
    signal = np.fft.irfft(spectrum * gains, sample_count)
    return signal / signal.std()


def synthesize_singing(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return harmonics shaped by time-varying formants, with portamento, vibrato and consonants at note onsets."""
    step_count = sample_count * CONTROL_RATE // rate
    note_lengths = (CONTROL_RATE * rng.uniform(0.16, 0.4) * rng.choice([1, 1, 1, 2, 2, 3, 5], step_count)).astype(int)
    note_index = np.repeat(np.arange(step_count), note_lengths)[:step_count]
    seconds_since_onset = (np.arange(step_count) - (np.cumsum(note_lengths) - note_lengths)[note_index]) / CONTROL_RATE
    semitones = rng.uniform(-9, 12) + np.cumsum(rng.choice([-4, -2, -2, -1, 0, 0, 1, 2, 2, 4], step_count))[note_index]
    semitones = gaussian_filter1d(semitones.clip(-14, 20), rng.uniform(2, 9)) + 0.12 * generate_random_contour(
        60, step_count, rng
    )
    semitones += (
        rng.uniform(0, 0.8)
        * seconds_since_onset.clip(0, 0.4)
        / 0.4
        * np.sin(2 * np.pi * rng.uniform(4.5, 7) * seconds_since_onset)
    )
    pitch = 220 * 2 ** (semitones / 12)

    formants = gaussian_filter1d(
        rng.choice(VOWEL_FORMANTS_HZ, step_count)[note_index] * rng.uniform(0.9, 1.2), 8, axis=0
    )
    formants = np.hstack([formants, np.broadcast_to([3500, 4700], (step_count, 2))])
    is_consonant = (seconds_since_onset < 0.07) & (rng.random(step_count) < 0.5)[note_index]
    level = (rng.uniform(0.3, 1, step_count) * (rng.random(step_count) > 0.15))[note_index] * np.exp(
        -seconds_since_onset * rng.random()
    )
    frequencies = np.arange(1, int(rate / 2 / pitch.min()))[:, None] * pitch
    resonances = 1 / np.abs(1 - (frequencies[..., None] / formants) ** 2 + 0.12j * frequencies[..., None] / formants)
    amplitudes = (
        resonances @ [1, 0.5, 0.3, 0.2, 0.1] * (pitch / frequencies) ** rng.uniform(0.3, 1.2) * (frequencies < rate / 2)
    )
    amplitudes *= gaussian_filter1d(level * ~is_consonant, 3)

    def upsample_control(control: np.ndarray) -> np.ndarray:
        return np.interp(np.arange(sample_count) * CONTROL_RATE / rate, range(step_count), control)

    phasor = np.exp(
        2j
        * np.pi
        * np.cumsum(upsample_control(pitch) * (1 + 0.004 * generate_random_contour(step_count, sample_count, rng)))
        / rate
    )
    voice, harmonic = np.zeros(sample_count), np.ones(sample_count, complex)
    for amplitude in amplitudes:
        harmonic *= phasor
        voice += upsample_control(amplitude) * harmonic.imag
    noise_envelope = gaussian_filter1d(level * (0.03 + 0.3 * rng.random() * is_consonant), 1.5)
    return voice / (voice.std() + 1e-9) + upsample_control(noise_envelope) * generate_colored_noise(
        sample_count, rng.uniform(0, 1), rng
    )
