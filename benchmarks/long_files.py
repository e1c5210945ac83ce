"""Measure time, memory and quality on long recordings.

    python benchmarks/long_files.py SPEECH_DIRECTORY speed [--minutes 6,60]
    python benchmarks/long_files.py SPEECH_DIRECTORY quality
    python benchmarks/long_files.py SPEECH_DIRECTORY meeting

`speed` writes up to 3 GB to the temporary directory.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import soundfile as sf
from measurement import measure_bss_command
from meeting import FULL_BAND_RATE, RATE, extend_to_full_band, simulate_meeting

import bsscli


def write_full_band_meeting(
    path: Path, speech_directory: Path, minutes: int, talker_count: int, microphone_count: int
) -> None:
    """Write a looped three-minute meeting at 48 kHz."""
    audio = extend_to_full_band(simulate_meeting(speech_directory, 3, talker_count, microphone_count)[0])
    audio *= 0.7 / np.abs(audio).max()
    with sf.SoundFile(path, "w", FULL_BAND_RATE, microphone_count, "PCM_16", format="RF64") as file:
        for _ in range(minutes // 3):
            file.write(audio)


def measure_speed(speech_directory: Path, durations_minutes: list[int], method: str) -> None:
    for talker_count, microphone_count in [(2, 2), (3, 8)]:
        for minutes in durations_minutes:
            with tempfile.TemporaryDirectory() as directory:
                write_full_band_meeting(
                    path := Path(directory, "long.wav"), speech_directory, minutes, talker_count, microphone_count
                )
                seconds, megabytes = measure_bss_command(
                    "separate", path, "-o", directory, "-n", talker_count, "-m", method
                )
            label = f"{minutes} min, {microphone_count} channels"
            print(
                f"{label}: {seconds:.1f} s, {60 * minutes / seconds:.0f} times real time, {megabytes:.0f} MB",
                flush=True,
            )


def measure_quality(speech_directory: Path, method: str, seed: int) -> None:
    mixture, references = simulate_meeting(speech_directory, 20, 2, 2, move_minutes=[10.5], seed=seed)
    full_result = bsscli.separate(mixture, RATE, method=method)
    print("segments start at", full_result.details["scene_starts"])
    for minute in range(20):
        segment = slice(minute * 60 * RATE, (minute + 1) * 60 * RATE)
        full_evaluation = bsscli.evaluate(full_result.sources[segment], references[segment], RATE)
        segment_result = bsscli.separate(mixture[segment], RATE, method=method, reference=references[segment])
        sdr, segment_sdr = (
            np.mean([score.sdr for score in scores]) for scores in (full_evaluation.scores, segment_result.scores)
        )
        output_number = np.argmax(np.abs(references[segment, 0] @ full_result.sources[segment])) + 1
        print(
            f"minute {minute + 1:2}: talker 1 in output {output_number}, "
            f"SDR {sdr:.1f} dB, in isolation {segment_sdr:.1f} dB",
            flush=True,
        )


def measure_meeting(speech_directory: Path, method: str, seed: int) -> None:
    """Separate an hour on 8 channels in which the last of four talkers joins in minute 40."""
    mixture, references = simulate_meeting(speech_directory, 60, 4, 8, join_minute=40, seed=seed)
    with tempfile.TemporaryDirectory() as directory:
        sf.write(path := Path(directory, "hour.wav"), mixture * (0.7 / np.abs(mixture).max()), RATE, "PCM_24")
        del mixture
        seconds, megabytes = measure_bss_command("separate", path, "-o", directory, "-m", method)
        outputs = [sf.read(each, dtype="float32")[0] for each in sorted(Path(directory, "hour").glob("source_*.wav"))]
    print(f"{seconds:.0f} s, {megabytes:.0f} MB, {len(outputs)} outputs")
    for talker, reference in enumerate(references.T, 1):
        minutes = reference.reshape(60, -1).astype(float)
        energy = np.vecdot(minutes, minutes)
        is_active = energy > 0.01 * energy.max()
        estimates = [output.reshape(60, -1)[is_active] for output in outputs]
        projections = [np.vecdot(minutes[is_active], each) ** 2 / (np.vecdot(each, each) + 1e-20) for each in estimates]
        explained = np.array(projections) / energy[is_active]
        si_sdr = -10 * np.log10(1 / explained.max(axis=0) - 1)
        print(
            f"talker {talker}: in outputs {np.unique(explained.argmax(axis=0)) + 1}, "
            f"SI-SDR per minute {si_sdr.mean():.1f} dB, worst {si_sdr.min():.1f} dB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz")
    parser.add_argument("benchmark", choices=["speed", "quality", "meeting"])
    parser.add_argument("--minutes", default="6,60", help="durations, each a multiple of 3")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seed", type=int, default=21)
    args = parser.parse_args()
    if args.benchmark == "speed":
        measure_speed(args.speech_directory, [int(minutes) for minutes in args.minutes.split(",")], args.method)
    elif args.benchmark == "meeting":
        measure_meeting(args.speech_directory, args.method, args.seed)
    else:
        measure_quality(args.speech_directory, args.method, args.seed)


if __name__ == "__main__":
    main()
