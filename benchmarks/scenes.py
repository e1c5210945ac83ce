"""Simulate a corpus of scenes in rooms, to evaluate the defaults on recordings that they were not tuned on.

    python benchmarks/scenes.py SPEECH_DIRECTORY OUT [--soundfont FILE]

Writes the splits OUT/tuning and OUT/unseen, which share no talker, piece or room. Each is laid out as
<group>/<scene>.wav beside <scene>.refs/. Music needs the fluidsynth program and a General MIDI soundfont.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
from music import render_random_parts
from scipy.signal import fftconvolve

RATE = 16000
SCENE_COUNTS_PER_SPLIT = {"pair": 50, "many": 20, "spare": 50, "music": 24, "speech_over_music": 12, "solo": 12}


def draw_source_and_microphone_counts(group: str, rng: np.random.Generator) -> tuple[int, int]:
    if group == "many":
        return (int(rng.choice([3, 3, 4])),) * 2
    if group == "spare":
        source_count = int(rng.choice([2, 2, 2, 3, 3, 4]))
        return source_count, int(rng.integers(source_count + 1, 9))
    return (1, int(rng.integers(2, 7))) if group == "solo" else (2, 2)


def draw_talkers(
    speech_paths: list[Path], talker_count: int, sample_count: int, take_turns: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return dry speech, shape (talker_count, sample_count). Long scenes concatenate several utterances per talker."""
    signals = []
    for talker_paths in np.array_split(rng.permutation(np.array(speech_paths)), talker_count):
        speech = np.concatenate([sf.read(path)[0] for path in talker_paths[: 3 + sample_count // (8 * RATE)]])
        signals.append(np.resize(speech, sample_count))
    dry = np.array(signals)
    if take_turns:
        turn_length = int(min(rng.uniform(2, 6) * RATE, sample_count / talker_count))
        activity = (np.arange(sample_count) // turn_length) % talker_count == np.arange(talker_count)[:, None]
        fade = np.hanning(turn_length // 3)
        dry *= fftconvolve(activity, fade[None] / fade.sum(), "same")
    return dry


def simulate_images(dry: np.ndarray, microphone_count: int, rng: np.random.Generator) -> tuple[np.ndarray, dict]:
    """Return the source images in a random room, shape (sources, microphones, samples), and the room's metadata."""
    rt60 = rng.uniform(0.1, 0.8) if rng.random() < 0.5 else rng.uniform(0.1, 0.45)
    room_size = rng.uniform([4, 4, 2.5], [6, 5, 3]) * (0.85 + rt60)
    absorption, max_order = pra.inverse_sabine(rt60, room_size)
    room = pra.ShoeBox(
        room_size, RATE, materials=pra.Material(absorption), max_order=min(max_order, 60), use_rand_ism=True
    )
    spacing = np.exp(rng.uniform(np.log(0.02), np.log(2.0 if microphone_count == 2 else 0.6)))
    center = np.array([*(room_size[:2] / 2 + rng.uniform(-0.4, 0.4, 2)), 1.3])
    if microphone_count == 2 or (rng.random() < 0.5 and spacing * microphone_count < 2):
        microphone_positions, sector = pra.linear_2D_array(center[:2], microphone_count, 0, spacing), (15, 165)
    else:
        radius = spacing / (2 * np.sin(np.pi / microphone_count))
        microphone_positions, sector = pra.circular_2D_array(center[:2], microphone_count, 0, radius), (0, 335)
    room.add_microphone_array(np.vstack([microphone_positions, np.full(microphone_count, center[2])]))
    while (np.diff(degrees := np.sort(rng.uniform(*sector, len(dry)))) < 25).any():
        pass
    for angle in np.radians(degrees):
        offset = rng.uniform(0.8, 2) * np.array([np.cos(angle), np.sin(angle), rng.uniform(-0.1, 0.2)])
        room.add_source(np.clip(center + offset, 0.3, room_size - 0.3))
    room.compute_rir()
    source_images = [
        [fftconvolve(source, row[index])[: len(source)] for row in room.rir] for index, source in enumerate(dry)
    ]
    return np.array(source_images), {"reverberation_s": round(rt60, 2), "spacing_m": round(spacing, 3)}


def write_scene(path: Path, group: str, speech_paths: list[Path], soundfont: Path, rng: np.random.Generator) -> dict:
    source_count, microphone_count = draw_source_and_microphone_counts(group, rng)
    seconds = np.exp(rng.uniform(*np.log((20, 120) if rng.random() < 0.08 else (3, 20))))
    take_turns = "music" not in group and bool(rng.random() < 0.3)
    sample_count = int(max(seconds, 8 if "music" in group else 0) * RATE)
    dry = draw_talkers(speech_paths, source_count, sample_count, take_turns, rng)
    if "music" in group:
        instrument_count = 2 if group == "music" else 1
        dry[-instrument_count:] = render_random_parts(instrument_count, sample_count, RATE, soundfont, rng)
    source_images, metadata = simulate_images(dry, microphone_count, rng)
    source_images *= (10 ** (rng.uniform(-4, 4, source_count) / 20) / source_images.std(axis=(1, 2)))[:, None, None]
    mixture, snr_db = source_images.sum(axis=0), rng.uniform(25, 60)
    mixture += rng.normal(size=mixture.shape) * mixture.std() * 10 ** (-snr_db / 20)
    gain = 0.7 / max(abs(mixture).max(), abs(source_images).max())
    path.with_suffix(".refs").mkdir(parents=True, exist_ok=True)
    sf.write(path.with_suffix(".wav"), gain * mixture.T, RATE)
    for number, image in enumerate(source_images[:, 0], 1):
        sf.write(path.with_suffix(".refs") / f"source_{number}.wav", gain * image, RATE)
    metadata |= {"seconds": round(sample_count / RATE, 1), "noise_db": round(snr_db), "take_turns": take_turns}
    return {"sources": source_count, "channels": microphone_count, **metadata}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances at 16 kHz, one per talker")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--soundfont", type=Path, default=Path("/usr/share/sounds/sf2/FluidR3_GM.sf2"))
    args = parser.parse_args()
    speech_paths = sorted(args.speech_directory.glob("*.flac"))
    for split_index, split in enumerate(["tuning", "unseen"]):
        cases = {}
        for group_index, (group, scene_count) in enumerate(SCENE_COUNTS_PER_SPLIT.items()):
            for index in range(scene_count):
                name, rng = f"{group}/{index:02}", np.random.default_rng([split_index, group_index, index])
                pra.random.seed(int(rng.integers(2**31)))
                cases[name] = write_scene(
                    args.output_directory / split / name, group, speech_paths[split_index::2], args.soundfont, rng
                )
        (args.output_directory / split / "cases.json").write_text(json.dumps(cases, indent=1))


if __name__ == "__main__":
    main()
