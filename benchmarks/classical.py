"""Measure the results in docs/classical.md and docs/live.md that need no corpus of mixtures.

    python benchmarks/classical.py SPEECH_DIRECTORY instantaneous|rooms|speed

Needs pyroomacoustics and scikit-learn. Everything runs on one thread.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile as sf
from measurement import measure_seconds
from plane_waves import DIFFUSE_WAVE_COUNT, generate_stationary_noise, simulate_diffuse_noise
from scipy.signal import fftconvolve
from sklearn.decomposition import FastICA
from threadpoolctl import threadpool_limits

import bsscli
from bsscli.jobs.impulse_responses import SimulatedRoom

RATE = 16000
ROOM_SCENE_COUNT, ROOM_SCENE_SECONDS = 12, 8
ROOM_METHODS = {
    "delay-and-sum": {"method": "beamformer", "variant": "delay-and-sum"},
    "mvdr": {"method": "beamformer", "variant": "mvdr"},
    "null": {"method": "beamformer"},
    "gss decorrelation": {"method": "gss", "variant": "decorrelation"},
    "gss": {"method": "gss"},
}
DIFFUSE_NOISE_METHODS = {
    "delay-and-sum": ROOM_METHODS["delay-and-sum"],
    "bssa": {"method": "bssa"},
    "bssa plain": {"method": "bssa", "plain": True},
}
INSTANTANEOUS_METHODS = {"fastica": {"method": "fastica"}, "infomax": {"method": "infomax"}, "auto": {}}

type Utterances = Sequence[np.ndarray]
type Measurements = Iterator[tuple[str, float]]
"""Pairs of a metric's label and one value of it."""


def draw_talkers(utterances: Utterances, talker_count: int, seconds: int, rng: np.random.Generator) -> np.ndarray:
    """Return dry speech at unit power, shape (talkers, samples). No two talkers share an utterance."""
    groups = np.array_split(rng.permutation(len(utterances)), talker_count)
    dry = np.array([np.resize(np.concatenate([utterances[k] for k in group]), seconds * RATE) for group in groups])
    return dry / dry.std(axis=1, keepdims=True)


def compute_sdr_improvement(sources: np.ndarray, references: np.ndarray, mixture: np.ndarray) -> float:
    scores = bsscli.evaluate(sources[:, : len(references)], references.T, RATE, mixture=mixture).scores
    return float(np.mean([score.sdr_improvement or 0 for score in scores]))


def separate_streaming(mixture: np.ndarray, **options: object) -> np.ndarray:
    stream = bsscli.Stream(RATE, mixture.shape[1], **options)
    return np.vstack([*map(stream.process, np.array_split(mixture, len(mixture) // 512)), stream.flush()])


def measure_instantaneous_mixtures(utterances: Utterances, rng: np.random.Generator) -> Measurements:
    for source_count in [2, 3, 4] * 4:
        dry = draw_talkers(utterances, source_count, 10, rng)
        mixture = (rng.normal(size=(source_count, source_count)) @ dry).T
        for label, options in INSTANTANEOUS_METHODS.items():
            sources = bsscli.separate(mixture, RATE, sources=source_count, **options).sources
            yield label, compute_sdr_improvement(sources, dry, mixture)
        yield "scikit-learn", compute_sdr_improvement(FastICA(random_state=0).fit_transform(mixture), dry, mixture)


def measure_room_mixtures(utterances: Utterances, rng: np.random.Generator) -> Measurements:
    for index in range(ROOM_SCENE_COUNT):
        microphone_count, is_circular = [2, 4, 4, 6][index % 4], index % 4 > 1
        unit_circle = np.exp(2j * np.pi * np.arange(microphone_count) / microphone_count)
        unit_line = np.arange(microphone_count) - (microphone_count - 1) / 2 + 0j
        coordinates = [0.04, 0.08, 0.16][index // 4] * (unit_circle if is_circular else unit_line)
        positions = np.column_stack([coordinates.real, coordinates.imag])
        doa = np.round(rng.uniform([-55, 10], [-15, 55]) * (3 if is_circular else 1)).tolist()
        room = SimulatedRoom(2, rng.uniform([5, 4.5, 2.6], [7, 6, 3]), 0.2, array=positions.tolist(), doa=doa)
        dry, responses = draw_talkers(utterances, 2, ROOM_SCENE_SECONDS, rng), room.compute_impulse_responses(RATE, [])
        images = np.array([fftconvolve(dry[[k]], responses[k], axes=1)[:, : dry.shape[1]] for k in range(2)])
        images /= images.std(axis=(1, 2), keepdims=True)
        mixture = images.sum(axis=0).T + 0.004 * rng.normal(size=images[0].T.shape)
        shared_options = {"mic_positions": positions, "post_filter": False}

        source_details = bsscli.separate(mixture, RATE, sources=2, **shared_options).source_details
        for doa_error in np.abs(np.sort([source["direction_degrees"] for source in source_details]) - doa):
            yield f"DOA error in degrees, {'circular' if is_circular else 'linear'} array", doa_error
        for label, options in ROOM_METHODS.items():
            sources = bsscli.separate(mixture, RATE, doa=doa, **shared_options, **options).sources
            yield label, compute_sdr_improvement(sources, images[:, 0], mixture)

        noise_type = "babble" if (index + index // 4) % 2 else "stationary noise"
        noise_signals = generate_stationary_noise(dry.shape[1], rng)
        if noise_type == "babble":
            noise_signals = draw_talkers(utterances, DIFFUSE_WAVE_COUNT, ROOM_SCENE_SECONDS, rng)
        noisy = images[0].T + simulate_diffuse_noise(noise_signals, positions, RATE, rng)
        outputs = {
            label: bsscli.separate(noisy, RATE, doa=doa[:1], **shared_options, **options).sources
            for label, options in DIFFUSE_NOISE_METHODS.items()
        }
        outputs["bssa streaming"] = separate_streaming(noisy, method="bssa", doa=doa[:1], mic_positions=positions)
        for label, sources in outputs.items():
            yield f"{label}, {noise_type}", compute_sdr_improvement(sources, images[:1, 0], noisy)


def measure_speed(utterances: Utterances, rng: np.random.Generator) -> Measurements:
    dry = draw_talkers(utterances, 4, 60, rng)
    mixture = np.ascontiguousarray((rng.normal(size=(4, 4)) @ dry).T)
    mixture_float32 = mixture.astype(np.float32)
    delayed = np.array([sum(np.roll(row, lag * k) for k, row in enumerate(dry)) for lag in range(4)], np.float32).T
    workloads: dict[str, Callable[[], object]] = {
        "fastica": lambda: bsscli.separate(mixture, RATE, method="fastica", threads=1),
        "scikit-learn": lambda: FastICA(random_state=0).fit_transform(mixture),
        "fastica, float32": lambda: bsscli.separate(mixture_float32, RATE, method="fastica", threads=1),
        "scikit-learn, float32": lambda: FastICA(random_state=0).fit_transform(mixture_float32),
        "stream, 2 sources": lambda: separate_streaming(delayed, sources=2),
        "stream, 3 sources": lambda: separate_streaming(delayed, sources=3),
        "stream, 4 sources": lambda: separate_streaming(delayed),
        "stream, bssa": lambda: separate_streaming(delayed, method="bssa", mic_spacing=0.04),
    }
    for label, workload in workloads.items():
        for _ in range(3):
            yield f"{label}: seconds per minute", measure_seconds(workload)


def main() -> None:
    benchmarks = {
        "instantaneous": measure_instantaneous_mixtures,
        "rooms": measure_room_mixtures,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz")
    parser.add_argument("benchmark", choices=benchmarks)
    args = parser.parse_args()
    utterances = [sf.read(path)[0] for path in sorted(args.speech_directory.glob("*.flac"))]
    metrics: dict[str, list[float]] = defaultdict(list)
    with threadpool_limits(1):
        for label, value in benchmarks[args.benchmark](utterances, np.random.default_rng(0)):
            metrics[label].append(value)
    for label, values in metrics.items():
        print(f"{label:48} mean {np.mean(values):7.3f}   min {min(values):7.3f}   max {max(values):7.3f}")


if __name__ == "__main__":
    main()
