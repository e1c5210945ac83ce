"""Measure the command's overhead: start-up, scoring, a batch on two cores, and a batch that is killed and resumed.

    python benchmarks/batch.py start-up|speed|kills

Run it on an idle machine.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from measurement import measure_seconds

import bsscli

BSS_EXECUTABLE = Path(sysconfig.get_path("scripts"), "bss")
SAMPLE_PATH = Path(__file__).resolve().parents[1] / "sample_audio/two_talkers.wav"
FILE_COUNT, CORRUPT_FILE_COUNT, CLIP_SECONDS = 200, 3, 2
KILL_COUNT = 10
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def measure_startup() -> None:
    Path("talk.wav").write_bytes(SAMPLE_PATH.read_bytes())
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "bss --help": [BSS_EXECUTABLE, "--help"],
        "bss separate, 10 s": [BSS_EXECUTABLE, "separate", "talk.wav"],
        "bss separate, 10 s, with references": [BSS_EXECUTABLE, "separate", SAMPLE_PATH],
    }
    for label, command in commands.items():
        print(f"{label:40}{measure_seconds(partial(subprocess.run, command, check=True, **DISCARD_OUTPUT), 5):.3f} s")
    mixture, rate = soundfile.read(SAMPLE_PATH)
    references = [soundfile.read(path)[0] for path in sorted(SAMPLE_PATH.with_suffix(".refs").iterdir())]
    seconds = measure_seconds(lambda: bsscli.evaluate(mixture, references, rate, mixture=mixture), 5)
    print(f"{'scoring 10 s of two sources':40}{seconds:.3f} s")


def write_batch_inputs() -> None:
    audio, rate = soundfile.read(SAMPLE_PATH)
    Path("in").mkdir()
    for index, start in enumerate(np.linspace(0, len(audio) - CLIP_SECONDS * rate, FILE_COUNT).astype(int)):
        soundfile.write(f"in/{index}.wav", audio[start : start + CLIP_SECONDS * rate], rate)
    for index in np.linspace(0, FILE_COUNT - 1, CORRUPT_FILE_COUNT).astype(int):
        Path(f"in/{index}.wav").write_text("not audio")


def count_results(output_directory: str) -> int:
    return len(list(Path(output_directory).glob("*/report.json")))


def run_batch(output_directory: str, *flags: str) -> float:
    """Run the batch to completion, and return its wall time in seconds."""
    start = time.perf_counter()
    process = subprocess.run([BSS_EXECUTABLE, "separate", "in", "--out", output_directory, *flags], **DISCARD_OUTPUT)
    seconds = time.perf_counter() - start
    print(f"{' '.join(flags):24}{seconds:6.1f} s, exit {process.returncode}, {count_results(output_directory)} results")
    return seconds


def read_audio_bytes(directory: str) -> dict[Path, bytes]:
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*.wav")}


def measure_parallel_speedup() -> None:
    write_batch_inputs()
    speedup = run_batch("serial", "--jobs", "1", "--threads", "1") / run_batch("parallel", "--jobs", "2")
    print(f"speedup {speedup:.2f}; same audio bytes: {read_audio_bytes('serial') == read_audio_bytes('parallel')}")


def check_resume_after_kills() -> None:
    write_batch_inputs()
    seconds = run_batch("uninterrupted", "--jobs", "2")
    rng = random.Random(0)
    for _ in range(KILL_COUNT):
        command = [BSS_EXECUTABLE, "separate", "in", "--out", "killed", "--jobs", "2", "--resume"]
        with subprocess.Popen(command, start_new_session=True, **DISCARD_OUTPUT) as process:
            time.sleep(0.5 + rng.uniform(0, seconds / 8))
            os.killpg(process.pid, signal.SIGKILL)
        print(f"killed with {count_results('killed')} results")
    run_batch("killed", "--jobs", "2", "--resume")
    is_identical = read_audio_bytes("uninterrupted") == read_audio_bytes("killed")
    print(f"same audio bytes: {is_identical}; temporary files left: {len(list(Path('killed').rglob('.*')))}")


def main() -> None:
    benchmarks = {"start-up": measure_startup, "speed": measure_parallel_speedup, "kills": check_resume_after_kills}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    run_benchmark = benchmarks[parser.parse_args().benchmark]
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        run_benchmark()


if __name__ == "__main__":
    main()
