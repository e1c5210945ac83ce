"""Compare a podcast from two recorders with the same podcast on one clock: quality per minute, memory and time.

    python benchmarks/recorders.py SPEECH_DIRECTORY [--minutes 60]

The second recorder runs at 44.1 kHz, starts earlier, and has a drift that wanders. The exit status is 1 if a limit is
exceeded. An hour needs about 5 GB in the temporary directory.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
from measurement import measure_bss_command
from meeting import HIGH_PASS_FILTER, RATE
from scipy.signal import oaconvolve, resample_poly, sosfilt

import bsscli
from bsscli.dsp.recording import read_padded

FIRST_RATE, SECOND_RATE, OVERSAMPLING = 48_000, 44_100, 16
LEAD_SECONDS, MEAN_DRIFT, DRIFT_WANDER, WANDER_PERIOD_SECONDS = 2.5, 40e-6, 5e-6, 1200
MAX_LOSS_DB, MAX_MEGABYTES, MAX_TIME_RATIO = 2, 800, 1.5
POSITIONS_PER_TALKER = 5


def simulate_podcast(speech_directory: Path, minutes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two close microphones, and each talker's image at their own, both of shape (samples, 2).

    A talker's position varies by up to 2 cm along each axis between utterances.
    """
    rng, sample_count = np.random.default_rng(seed), minutes * 60 * RATE
    absorption, max_order = pra.inverse_sabine(0.35, room_size := [6, 5, 2.8])
    room = pra.ShoeBox(room_size, RATE, materials=pra.Material(absorption), max_order=min(max_order, 30))
    room.add_microphone_array(np.transpose([[2.6, 2.3, 1.2], [3.4, 2.5, 1.2]]))
    for seat in np.repeat([[2.4, 2.25, 1.2], [3.6, 2.55, 1.2]], POSITIONS_PER_TALKER, axis=0):
        room.add_source(seat + rng.uniform(-0.02, 0.02, 3))
    room.compute_rir()

    paths_by_talker = np.array_split(rng.permutation(sorted(speech_directory.glob("*.flac"))), 2)
    mixture = 2e-4 * rng.standard_normal((sample_count, 2), np.float32)
    images, start, talker = np.zeros_like(mixture), 0, 0
    while start < sample_count:
        utterance = sosfilt(HIGH_PASS_FILTER, sf.read(rng.choice(paths_by_talker[talker]))[0])
        position_index = talker * POSITIONS_PER_TALKER + rng.integers(POSITIONS_PER_TALKER)
        for microphone, responses in enumerate(room.rir):
            image = oaconvolve(0.005 * utterance / utterance.std(), responses[position_index])[: sample_count - start]
            mixture[start : start + len(image), microphone] += image
            if microphone == talker:
                images[start : start + len(image), talker] += image
        start, talker = start + int(len(utterance) * rng.uniform(0.6, 1)), 1 - talker
    return mixture, images


def convert_to_scene_time(times: np.ndarray) -> np.ndarray:
    """Return the time in the scene at which the second recorder's clock shows `times`."""
    angular_frequency = 2 * np.pi / WANDER_PERIOD_SECONDS
    wander = DRIFT_WANDER * np.sin(angular_frequency * times) / angular_frequency
    return times * (1 - MEAN_DRIFT) - wander - LEAD_SECONDS


def write_recorder(
    path: Path, signal: np.ndarray, rate: int, seconds: float, to_scene_time: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Sample `signal`, shape (samples, 1), by oversampling and linear interpolation, which bss does not use."""
    with sf.SoundFile(path, "w", rate, 1, "PCM_24") as file:
        for start in range(0, round(seconds * rate), 10 * rate):
            positions = to_scene_time(np.arange(start, min(start + 10 * rate, round(seconds * rate))) / rate) * RATE
            first = int(positions[0]) - 64
            oversampled = resample_poly(read_padded(signal, first, int(positions[-1]) + 64)[:, 0], OVERSAMPLING, 1)
            file.write(np.interp((positions - first) * OVERSAMPLING, np.arange(len(oversampled)), oversampled))


def score_minute(result_directory: Path, images: np.ndarray, minute: int) -> np.ndarray:
    """Return each talker's SDR. The outputs are delayed by 2 ms, because BSS Eval allows only a positive delay."""
    start, estimates = minute * 60 * FIRST_RATE, []
    for path in sorted(result_directory.glob("source_*.wav")):
        output = resample_poly(sf.read(path, 60 * FIRST_RATE, start)[0], RATE, FIRST_RATE)
        estimates.append(np.roll(output, RATE // 500))
    scores = bsscli.evaluate(estimates, images[minute * 60 * RATE : (minute + 1) * 60 * RATE], RATE).scores
    sdr_by_talker = {score.reference: score.sdr for score in scores}
    return np.array([sdr_by_talker.get(talker, -np.inf) for talker in range(2)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz")
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    mixture, images = simulate_podcast(args.speech_directory, args.minutes, args.seed)
    with tempfile.TemporaryDirectory() as name:
        directory, seconds = Path(name), 60 * args.minutes
        write_recorder(directory / "first.wav", mixture[:, :1], FIRST_RATE, seconds, np.asarray)
        write_recorder(directory / "shared.wav", mixture[:, 1:], FIRST_RATE, seconds, np.asarray)
        write_recorder(directory / "drifting.wav", mixture[:, 1:], SECOND_RATE, seconds + 3, convert_to_scene_time)
        del mixture
        (shared_seconds, shared_megabytes), (drifting_seconds, megabytes) = (
            measure_bss_command(
                "separate", "--merge", directory / "first.wav", directory / f"{stem}.wav", "--out", directory / stem
            )
            for stem in ("shared", "drifting")
        )
        print(json.loads((directory / "drifting/first/report.json").read_bytes())["analysis"]["channels"][1])
        losses_db = []
        for minute in range(args.minutes):
            shared, drifting = (score_minute(directory / s / "first", images, minute) for s in ("shared", "drifting"))
            losses_db.append((shared - drifting).max())
            print(f"minute {minute + 1:2}: SDR {drifting.round(1)} dB, on one clock {shared.round(1)}", flush=True)
    loss_db, time_ratio = np.max(losses_db), drifting_seconds / shared_seconds
    print(f"largest loss of a talker in a minute: {loss_db:.2f} dB (limit {MAX_LOSS_DB})")
    print(f"peak memory: {megabytes:.0f} MB, on one clock {shared_megabytes:.0f} (limit {MAX_MEGABYTES})")
    print(f"time: {drifting_seconds:.1f} s, {time_ratio:.2f} times that on one clock (limit {MAX_TIME_RATIO})")
    sys.exit(not (loss_db <= MAX_LOSS_DB and megabytes <= MAX_MEGABYTES and time_ratio <= MAX_TIME_RATIO))


if __name__ == "__main__":
    main()
