"""Generate the stems that the bundled model is trained on. docs/idlma.md has the command that then trains it.

    python benchmarks/recipes/speech_music.py SPEECH_DIRECTORY TALKERS_DIRECTORY OUT [--soundfont FILE]

Writes OUT/speech and OUT/background. Needs mido, the fluidsynth program and a General MIDI soundfont.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile
from held_out import HELD_OUT_TALKERS
from instruments import PIECE_SECONDS, render_pieces
from noises import mix_talkers, synthesize_noise
from voices import synthesize_singing

RATE = 16000
SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")
BATCH_COUNT, PIECES_PER_BATCH = 12, 60
STEM_SAMPLES = 4 * PIECE_SECONDS * RATE
MIXED_SPEECH_COUNT, NOISE_COUNT, BABBLE_COUNT = 400, 220, 160


def write_normalized(path: Path, signal: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, 0.9 * signal / (abs(signal).max() + 1e-9), RATE)


def load_voices(speech_directory: Path, talkers_directory: Path) -> list[np.ndarray]:
    """Return one unit-power signal per talker. Every second utterance is held out for benchmarks/scenes.py."""
    path_lists = [[path] for path in sorted(speech_directory.glob("*.flac"))[::2]]
    path_lists += [
        sorted(directory.glob("*.opus"))
        for directory in sorted(talkers_directory.iterdir())
        if directory.is_dir() and directory.name not in HELD_OUT_TALKERS
    ]
    voices = [np.concatenate([soundfile.read(path, dtype="float32")[0] for path in paths]) for paths in path_lists]
    return [(voice - voice.mean()) / voice.std() for voice in voices]


def generate_speech(voices: Sequence[np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield every voice, then excerpts that weight all talkers equally, some of which overlap."""
    for voice in voices:
        yield from np.array_split(voice, -(-len(voice) // STEM_SAMPLES))
    for _ in range(MIXED_SPEECH_COUNT):
        yield mix_talkers(voices, rng.choice([1, 2, 3], p=[0.5, 0.42, 0.08]), STEM_SAMPLES, rng)


def generate_backgrounds(
    pieces: Iterable[np.ndarray], voices: Sequence[np.ndarray], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    for piece in pieces:
        piece /= piece.std() + 1e-9
        yield np.tanh(piece * rng.uniform(0.5, 5)) if rng.random() < 0.1 else piece
        if rng.random() < 0.25:
            yield synthesize_singing(len(piece), RATE, rng) + rng.choice([0, 0, 0.3, 1]) * piece
    for _ in range(NOISE_COUNT):
        yield np.concatenate([synthesize_noise(STEM_SAMPLES // 2, RATE, rng) for _ in range(2)])
    for _ in range(BABBLE_COUNT):
        babble = mix_talkers(voices, int(np.exp(rng.uniform(np.log(6), np.log(40)))), STEM_SAMPLES, rng)
        yield babble + rng.choice([0, 0, 0.3, 1]) * synthesize_noise(STEM_SAMPLES, RATE, rng)


def write_stems(directory: Path, pieces: Iterable[np.ndarray], voices: Sequence[np.ndarray]) -> None:
    rng = np.random.default_rng(1)
    stems = {"speech": generate_speech(voices, rng), "background": generate_backgrounds(pieces, voices, rng)}
    for name, signals in stems.items():
        for index, signal in enumerate(signals):
            write_normalized(directory / name / f"{index:04}.wav", signal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path, help="dry utterances, one per talker")
    parser.add_argument("talkers_directory", type=Path, help="a subdirectory of dry Opus utterances per talker")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    pieces = (piece for _ in range(BATCH_COUNT) for piece in render_pieces(PIECES_PER_BATCH, RATE, args.soundfont, rng))
    write_stems(args.output_directory, pieces, load_voices(args.speech_directory, args.talkers_directory))


if __name__ == "__main__":
    main()
