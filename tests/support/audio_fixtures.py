"""Short recordings that separate in milliseconds, for tests of I/O, jobs, reports and the CLI."""

import json
import sysconfig
from pathlib import Path

import numpy as np
import soundfile

RATE = 8000
FAST_FLAGS = "-m auxiva --plain --iterations 12 --fft-size 256"
FAST_OPTIONS = {"method": "auxiva", "plain": True, "iterations": 12, "fft_size": 256}
BSS_EXECUTABLE = Path(sysconfig.get_path("scripts"), "bss")
SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_audio"
PODCAST_DIRECTORY = SAMPLE_DIRECTORY.with_name("sample_podcast")


def make_modulated_noise(count=2, seconds=2.0, seed=0):
    """Return independent noise signals with speech-like amplitude modulation, shape (samples, count)."""
    rng = np.random.default_rng(seed)
    sample_count = round(seconds * RATE)
    envelopes = np.repeat(rng.uniform(size=(sample_count // 800 + 1, count)) ** 3, 800, axis=0)[:sample_count]
    return 0.1 * envelopes * rng.normal(size=(sample_count, count))


def make_instantaneous_mixture(count=2, seconds=2.0, seed=0):
    """Return a mixture and its source images at the first microphone, both of shape (samples, count)."""
    sources = make_modulated_noise(count, seconds, seed)
    gains = 0.5 ** np.abs(np.subtract.outer(range(count), range(count)))
    return sources @ gains, sources * gains[0]


def write_audio_file(path, audio, subtype="PCM_16", rate=RATE, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, audio, rate, subtype, **{"format": path.suffix[1:]} | options)
    return path


def write_mixture(path, references=False, **mixture_options):
    mixture, sources = make_instantaneous_mixture(**mixture_options)
    for number, source in enumerate(sources.T if references else (), start=1):
        write_audio_file(Path(path).with_suffix(".refs") / f"{number}.wav", source)
    return write_audio_file(path, mixture)


def read_audio_file(path):
    return soundfile.read(path)[0]


def load_report(directory="separated/talk"):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads(Path(directory, "report.json").read_bytes(), parse_constant=reject_constant)


def read_directory_bytes(directory, pattern="*"):
    """Return the contents of every file under `directory`, including hidden files, keyed by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in Path(directory).rglob(pattern)
        if path.is_file()
    }
