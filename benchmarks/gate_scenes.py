"""Scenes for the methods whose signal model excludes the reverberant mixtures in sample_audio/.

The references are byte copies of the samples' references, so their hashes in the baselines hold on every processor.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from plane_waves import generate_stationary_noise, simulate_diffuse_noise, sum_plane_waves
from scipy.signal import fftconvolve

SAMPLE_DIRECTORY = Path(__file__).resolve().parents[1] / "sample_audio"
MIXING_MATRICES = {
    "two_talkers": [[1, 1], [0.4, 1.5]],
    "three_talkers": [[1, 1, 1], [0.3, 1.6, 0.8], [1.4, 0.7, 0.2]],
    "two_instruments": [[1, 1], [1.4, 0.5]],
}
"""Shape (microphones, sources), by sample. The first row is all ones, so each reference is its image at channel 1."""
SENSOR_SNR_DB = 35
"""Without sensor noise an instantaneous mixture separates almost exactly, and its SDR measures rounding error."""
MICROPHONE_COUNT, MIC_SPACING_METERS, TARGET_DEGREES = 4, 0.04, 30
ARRAY_POSITIONS = np.outer(np.arange(MICROPHONE_COUNT), [MIC_SPACING_METERS, 0])
TARGET_PATH = SAMPLE_DIRECTORY / "two_talkers.refs/source_1.wav"
NOISE_DEGREES = (-60, -15)
BLEED_DB, BLEED_DELAY_SECONDS, BLEED_RT60_SECONDS = -10, 0.003, 0.3


def read_references(paths: Sequence[Path]) -> tuple[np.ndarray, int]:
    """Return the signals, shape (sources, samples), and their sample rate."""
    return np.array([soundfile.read(path)[0] for path in paths]), soundfile.info(paths[0]).samplerate


def write_scene(path: Path, mixture: np.ndarray, rate: int, reference_paths: Sequence[Path]) -> None:
    """Write `mixture`, shape (samples, microphones), with sensor noise, and copy its references beside it."""
    noise_level = mixture[:, 0].std() * 10 ** (-SENSOR_SNR_DB / 20)
    soundfile.write(path, mixture + np.random.default_rng(0).normal(0, noise_level, mixture.shape), rate, "FLOAT")
    path.with_suffix(".refs").mkdir()
    for reference_path in reference_paths:
        shutil.copy(reference_path, path.with_suffix(".refs"))


def write_instantaneous_scenes(directory: Path) -> None:
    """Write mixtures without delays, as time-domain ICA assumes."""
    for sample, matrix in MIXING_MATRICES.items():
        reference_paths = sorted((SAMPLE_DIRECTORY / f"{sample}.refs").glob("*.wav"))
        references, rate = read_references(reference_paths)
        write_scene(directory / f"instantaneous_{sample}.wav", (matrix @ references).T, rate, reference_paths)


def write_close_microphone_scene(directory: Path) -> None:
    """Write the meeting's talkers at a microphone each, with the reverberant bleed of the others."""
    reference_paths = sorted((SAMPLE_DIRECTORY / "conversations/meeting.refs").glob("*.flac"))
    references, rate = read_references(reference_paths)
    count, times = len(references), np.arange(round(BLEED_RT60_SECONDS * rate)) / rate
    envelope = (times >= BLEED_DELAY_SECONDS) * 10 ** (-3 * times / BLEED_RT60_SECONDS)
    responses = envelope * np.random.default_rng(1).normal(size=(count, count, len(times)))
    responses *= 10 ** (BLEED_DB / 20) / np.linalg.norm(envelope) * (1 - np.eye(count))[:, :, None]
    bleed = fftconvolve(references[:, None], responses, axes=2).sum(axis=0)[:, : references.shape[1]]
    write_scene(directory / "close_microphones.wav", (references + bleed).T, rate, reference_paths)


def simulate_plane_wave(signal: np.ndarray, degrees: float, rate: int) -> np.ndarray:
    """Return the image of `signal`, shape (1, samples), at the array, shape (samples, microphones)."""
    angle = np.radians(degrees)
    return sum_plane_waves(signal, np.array([[np.sin(angle), np.cos(angle)]]), ARRAY_POSITIONS, rate)


def write_diffuse_noise_scene(directory: Path) -> None:
    """Write one talker in stationary diffuse noise at an SNR of 0 dB, at a uniform linear array."""
    (target, rate), rng = read_references([TARGET_PATH]), np.random.default_rng(1)
    noise = simulate_diffuse_noise(generate_stationary_noise(target.shape[1], rng), ARRAY_POSITIONS, rate, rng)
    mixture = simulate_plane_wave(target, TARGET_DEGREES, rate) + target.std() * noise
    write_scene(directory / "talker_in_diffuse_noise.wav", mixture, rate, [TARGET_PATH])


def write_directional_noise_scene(directory: Path) -> None:
    """Write one talker and two sources of white noise, each as powerful as the talker, at a uniform linear array."""
    (target, rate), rng = read_references([TARGET_PATH]), np.random.default_rng(1)
    mixture = simulate_plane_wave(target, TARGET_DEGREES, rate)
    for degrees in NOISE_DEGREES:
        mixture += simulate_plane_wave(rng.normal(0, target.std(), target.shape), degrees, rate)
    write_scene(directory / "talker_in_directional_noise.wav", mixture, rate, [TARGET_PATH])
