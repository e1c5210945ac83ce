"""Generate random pieces whose parts share a key, a tempo and a chord sequence, rendered by FluidSynth."""

import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np
import soundfile as sf

MAJOR_SCALE = [0, 2, 4, 5, 7, 9, 11]
DRUM_CHANNEL = 9
ROLES = {  # General MIDI programs, lowest pitch, polyphony, note lengths in sixteenths
    "chords": ([0, 4, 19, 24, 25, 27, 29, 48], 48, 3, [2, 4, 8, 16]),
    "melody": ([0, 11, 40, 53, 56, 65, 71, 73], 57, 1, [1, 2, 2, 4, 6]),
    "bass": ([32, 33, 34, 38, 42], 31, 1, [2, 4, 4, 6]),
    "drums": ([0], 0, 2, [1, 2, 2]),
}


def compose_part(role: str, key: int, chords: np.ndarray, tempo: int, rng: np.random.Generator) -> mido.MidiFile:
    programs, lowest_pitch, voice_count, note_lengths = ROLES[role]
    channel = DRUM_CHANNEL if role == "drums" else 0
    track = mido.MidiTrack([mido.MetaMessage("set_tempo", tempo=tempo)])
    track.append(mido.Message("program_change", channel=channel, program=int(rng.choice(programs))))
    tick = 0
    while tick < 16 * len(chords):
        degrees = chords[tick // 16] + rng.choice([0, 2, 4, 7, 1, 5] if role == "melody" else [0, 2, 4, 7], voice_count)
        notes = {lowest_pitch + key + 12 * (degree // 7) + MAJOR_SCALE[degree % 7] for degree in degrees}
        if role == "drums":
            notes = set(rng.choice([36, 36, 38, 42, 42, 42, 45, 46], voice_count))
        velocity, length = int(rng.integers(60, 110)) * (rng.random() > 0.1), int(rng.choice(note_lengths))
        track += [mido.Message("note_on", channel=channel, note=int(note), velocity=velocity) for note in notes]
        for index, note in enumerate(notes):
            track.append(mido.Message("note_off", channel=channel, note=int(note), time=0 if index else length))
        tick += length
    return mido.MidiFile(ticks_per_beat=4, tracks=[track])


def render_random_parts(
    part_count: int, sample_count: int, rate: int, soundfont: Path, rng: np.random.Generator
) -> np.ndarray:
    """Return the dry parts of one piece, shape (part_count, sample_count)."""
    tempo = mido.bpm2tempo(rng.uniform(80, 140))
    key, chords = int(rng.integers(7)), rng.integers(6, size=int(sample_count / rate / (4e-6 * tempo)) + 2)
    parts = []
    for role in rng.choice(list(ROLES), part_count, replace=False):
        with tempfile.TemporaryDirectory() as directory:
            midi_path, wav_path = Path(directory, "part.mid"), Path(directory, "part.wav")
            compose_part(role, key, chords, tempo, rng).save(midi_path)
            dry_flags = ["--reverb=0", "--chorus=0", "-o", "synth.dynamic-sample-loading=1", "-O", "float"]
            subprocess.run(
                ["fluidsynth", "-niq", *dry_flags, "-r", str(rate), "-F", wav_path, soundfont, midi_path], check=True
            )
            parts.append(sf.read(wav_path)[0][:sample_count].mean(axis=1))
    return np.array(parts)
