"""Compare WPE with nara_wpe and the joint methods with the cascade, and measure `--dereverb` on a long recording.

    python benchmarks/dereverberation.py SPEECH_DIRECTORY [--minutes 60] [--room RESPONSE RESPONSE]...

The comparison of the WPE kernel needs the package nara_wpe. With `--room`, only the methods are compared.
"""

import argparse
import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile as sf
from long_files import write_full_band_meeting
from measurement import measure_bss_command
from meeting import HIGH_PASS_FILTER, RATE, simulate_meeting
from nara_wpe.wpe import wpe as run_nara_wpe
from scipy.signal import oaconvolve, sosfilt

import bsscli
from bsscli.dsp import wpe
from bsscli.dsp.stft import Stft
from bsscli.numerics.parallel import use_threads

TAP_COUNT = 10
PUBLISHED_SETTINGS = wpe.WpeSettings(3, 3, variance_floor=1e-10, neighbor_weight=0, diagonal_loading=0)
SCENE_SECONDS, EARLY_SECONDS, SNR_DB = 25, 0.05, 45
METHOD_OPTIONS = {
    "ilrma": {"method": "ilrma"},
    "ilrma --dereverb": {"method": "ilrma", "dereverb": True},
    "ilrma-t": {"method": "ilrma-t"},
    "ilrma-t --update iss": {"method": "ilrma-t", "update": "iss"},
    "fastmnmf --dereverb": {"method": "fastmnmf", "dereverb": True},
    "ar-fastmnmf": {"method": "ar-fastmnmf"},
}


def compare_with_nara_wpe(mixture: np.ndarray) -> None:
    spectra, settings = Stft(512, 128).compute_stft(mixture.T), PUBLISHED_SETTINGS
    bin_count, channel_count, frame_count = spectra.shape
    double_spectra = spectra.astype(complex)
    start = time.perf_counter()
    with use_threads(None):
        tap_counts, is_fitted = np.full(bin_count, TAP_COUNT), np.ones(frame_count, bool)
        output = spectra - wpe.estimate_late_reverberation(spectra, tap_counts, is_fitted, settings)
    middle = time.perf_counter()
    expected = run_nara_wpe(double_spectra, TAP_COUNT, settings.prediction_delay, settings.iteration_count)
    seconds, peer_seconds = middle - start, time.perf_counter() - middle
    agreement_db = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(output - expected))
    print(
        f"{channel_count} channels: {seconds:.2f} s, nara_wpe {peer_seconds:.2f} s, "
        f"{peer_seconds / seconds:.1f} times as fast, agreement {agreement_db:.0f} dB",
        flush=True,
    )


def simulate_room_scene(speech_paths: list[Path], response_paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture, shape (samples, microphones), and the direct and early sound of each talker at channel 1."""
    sample_count, images, references = SCENE_SECONDS * RATE, [], []
    for speech_path, response_path in zip(speech_paths, response_paths, strict=True):
        speech, response = np.resize(sf.read(speech_path)[0], sample_count), sf.read(response_path)[0]
        speech = sosfilt(HIGH_PASS_FILTER, speech / speech.std())
        images.append(oaconvolve(speech[:, None], response, axes=0)[:sample_count])
        early_length = np.abs(response[:, 0]).argmax() + round(EARLY_SECONDS * RATE)
        references.append(oaconvolve(speech, response[:early_length, 0])[:sample_count])
    mixture = np.sum(images, axis=0)
    noise = np.random.default_rng(0).normal(scale=mixture.std() * 10 ** (-SNR_DB / 20), size=mixture.shape)
    return mixture + noise, np.transpose(references)


def compute_mean_si_sdr(estimates: np.ndarray, references: np.ndarray) -> float:
    return np.mean([score.si_sdr for score in bsscli.evaluate(estimates, references, RATE).scores])


def compare_with_cascade(speech_directory: Path, rooms: list[list[Path]], plain: bool) -> None:
    """Print the SI-SDR improvement of each method in each room, and its mean."""
    speech_paths, scenes = cycle(sorted(speech_directory.glob("*.flac"))), []
    for response_paths in rooms:
        scenes.append(simulate_room_scene([next(speech_paths) for _ in response_paths], response_paths))
    unprocessed = [compute_mean_si_sdr(mixture[:, [0] * dry.shape[1]], dry) for mixture, dry in scenes]
    for label, options in METHOD_OPTIONS.items():
        improvements = []
        for (mixture, references), unprocessed_db in zip(scenes, unprocessed, strict=True):
            source_count = references.shape[1]
            sources = bsscli.separate(mixture, RATE, sources=source_count, ref_mic=1, plain=plain, **options).sources
            improvements.append(compute_mean_si_sdr(sources, references) - unprocessed_db)
        columns = "".join(f"{improvement:6.1f}" for improvement in improvements)
        print(f"{label:22}{columns}   mean {np.mean(improvements):.1f} dB", flush=True)


def measure_long_recording(speech_directory: Path, minutes: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_full_band_meeting(path := Path(directory, "long.wav"), speech_directory, minutes, 2, 2)
        seconds, megabytes = measure_bss_command("separate", path, "-o", directory, "--dereverb")
    print(f"{minutes} min of 48 kHz stereo: {seconds:.0f} s, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz")
    parser.add_argument("--minutes", type=int, default=60, help="a multiple of 3; 0 skips the long recording")
    parser.add_argument(
        "--room", type=Path, nargs="+", action="append", help="one multichannel impulse response at 16 kHz per talker"
    )
    parser.add_argument("--plain", action="store_true", help="with --room, run the methods as published")
    args = parser.parse_args()
    if args.room:
        compare_with_cascade(args.speech_directory, args.room, args.plain)
        return
    for channel_count in (2, 8):
        compare_with_nara_wpe(simulate_meeting(args.speech_directory, 1, 2, channel_count)[0])
    if args.minutes:
        measure_long_recording(args.speech_directory, args.minutes)


if __name__ == "__main__":
    main()
