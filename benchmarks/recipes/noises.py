"""Synthesize background noise: fans, machines, traffic, weather, clatter and babble."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import oaconvolve
from voices import generate_colored_noise, generate_random_contour


def _draw_envelope(sample_count: int, max_knot_count: int, depth: float, rng: np.random.Generator) -> np.ndarray:
    return np.exp(depth * generate_random_contour(rng.integers(2, max_knot_count), sample_count, rng))


def _draw_phase(sample_count: int, frequency: float, drift: float, rng: np.random.Generator) -> np.ndarray:
    """Return the phase of a tone at `frequency`, in cycles per sample, which wanders by the fraction `drift`."""
    return 2 * np.pi * np.cumsum(frequency * _draw_envelope(sample_count, 8, drift, rng))


def _synthesize_airflow(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    return generate_colored_noise(sample_count, rng.uniform(-1.3, 0.2), rng)


def _synthesize_traffic(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Several spectra that swell and fade independently, as passing vehicles and gusts do."""
    max_knot_count = rng.choice([6, 40])
    return sum(
        _synthesize_airflow(sample_count, rate, rng) * _draw_envelope(sample_count, max_knot_count, rng.random(), rng)
        for _ in range(3)
    )


def _synthesize_rotor(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    phase = _draw_phase(sample_count, np.exp(rng.uniform(0.5, 4)) / rate, 0.05 * rng.random(), rng)
    return _synthesize_airflow(sample_count, rate, rng) * np.exp(rng.uniform(0.3, 1.8) * np.sin(phase))


def _synthesize_hum(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    frequency = np.exp(rng.uniform(np.log(20), np.log(700)))
    phase, slope = _draw_phase(sample_count, frequency / rate, 0.08 * rng.random() ** 3, rng), rng.random()
    harmonics = range(1, min(30, int(0.4 * rate / frequency)))
    return sum(rng.random() ** 4 * np.sin(harmonic * phase) / harmonic**slope for harmonic in harmonics)


def _synthesize_impacts(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """From a few knocks to dense rain: impulses that excite a few decaying resonators."""
    total, times = np.zeros(sample_count), np.arange(rate // 2) / rate
    event_count = 1 + int(np.exp(rng.uniform(-1, 5)) * sample_count / rate)
    for _ in range(4):
        impulses = np.zeros(sample_count)
        impulses[rng.integers(sample_count, size=event_count)] = np.exp(rng.normal(0, 0.8, event_count))
        response = generate_colored_noise(len(times), rng.uniform(-1, 0.5), rng)
        response += 3 * rng.random() ** 3 * np.sin(2 * np.pi * rng.uniform(100, 0.4 * rate) * times)
        total += oaconvolve(impulses, response * np.exp(-times / np.exp(rng.uniform(-6.5, -2.3))))[:sample_count]
    return total


COMPONENTS = {
    _synthesize_airflow: 0.8,
    _synthesize_traffic: 0.4,
    _synthesize_rotor: 0.15,
    _synthesize_hum: 0.3,
    _synthesize_impacts: 0.3,
}
"""The concentration of each component's weight in a Dirichlet distribution."""


def synthesize_noise(sample_count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random mixture of the `COMPONENTS`, at unit power."""
    components = [synthesize(sample_count, rate, rng) for synthesize in COMPONENTS]
    noise = np.sqrt(rng.dirichlet(list(COMPONENTS.values()))) @ [signal / signal.std() for signal in components]
    return noise / noise.std()


def mix_talkers(voices: Sequence[np.ndarray], count: int, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the sum of excerpts of `count` random unit-power `voices`, at unit power."""
    total = sum(
        voices[index].take(rng.integers(len(voices[index])) + np.arange(sample_count), mode="wrap")
        * 10 ** rng.normal(0, 0.1)
        for index in rng.integers(len(voices), size=count)
    )
    return total / total.std()
