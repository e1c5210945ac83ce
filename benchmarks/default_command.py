"""Time `bss separate` with no options on simulated meetings, beside pyroomacoustics' OverIVA given the talker count.

    python benchmarks/default_command.py SPEECH_DIRECTORY [--max-seconds 600]

Needs the extra `benchmarks`, and an idle machine.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile as sf
from measurement import measure_bss_command, measure_python, measure_seconds
from meeting import FULL_BAND_RATE, RATE, extend_to_full_band, simulate_meeting

import bsscli

CASES = [
    (3, 2, 2, RATE),
    (20, 16, 2, FULL_BAND_RATE),
    (60, 2, 2, RATE),
    (60, 2, 2, FULL_BAND_RATE),
    (60, 4, 3, FULL_BAND_RATE),
    (60, 8, 4, RATE),
    (600, 2, 2, RATE),
]
"""The duration in seconds, the channel count, the talker count and the sample rate."""


def measure_case(speech_directory: Path, seconds: int, channel_count: int, talker_count: int, rate: int) -> str:
    audio, _ = simulate_meeting(speech_directory, seconds / 60, talker_count, channel_count, seed=5)
    audio = audio if rate == RATE else extend_to_full_band(audio)
    audio *= 0.7 / np.abs(audio).max()
    with tempfile.TemporaryDirectory() as directory:
        sf.write(path := Path(directory, "meeting.wav"), audio, rate)
        own_seconds, own_megabytes = measure_bss_command("separate", path, "-o", directory)
        peer_seconds, peer_megabytes = measure_python(
            Path(__file__).with_name("peers.py"), "auxiva", path, talker_count
        )
    api_seconds = measure_seconds(partial(bsscli.separate, audio, rate))
    return (
        f"| {seconds} s, {channel_count} channels, {rate // 1000} kHz | {talker_count} | {api_seconds:.1f} "
        f"| {own_seconds:.1f} | {own_megabytes:.0f} | {peer_seconds:.1f} | {peer_megabytes:.0f} "
        f"| {peer_seconds / own_seconds:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz")
    parser.add_argument("--max-seconds", type=int, default=600, help="skip longer recordings")
    args = parser.parse_args()
    print("| Input | Talkers | Python API, s | Command, s | MB | Peer, s | MB | Ratio |")
    for case in CASES:
        if case[0] <= args.max_seconds:
            print(measure_case(args.speech_directory, *case), flush=True)


if __name__ == "__main__":
    main()
