"""Generate random music for every General MIDI instrument, alone and in bands, rendered by FluidSynth."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mido
import numpy as np
import soundfile

TICKS_PER_SECOND = 960
DRUM_CHANNEL = 9
DRUM_KITS = [0, 8, 16, 24, 25, 32, 40, 48]
COMMON_DRUM_NOTES = [35, 36, 36, 38, 38, 40, 41, 42, 42, 42, 44, 45, 46, 48, 49, 51]
COMMON_PROGRAMS = [*range(6), *range(24, 44), 48, 52, 53, 54, 56, 65, 66, 73]
BASS_PROGRAMS = range(32, 40)
SCALES = [[0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 10], [0, 3, 5, 6, 7, 10, 11]]
PIECE_SECONDS = 5

TimedMessages = Iterator[tuple[float, mido.Message]]


def _generate_drum_events(step_seconds: float, rng: np.random.Generator) -> TimedMessages:
    yield 0, mido.Message("program_change", channel=DRUM_CHANNEL, program=int(rng.choice(DRUM_KITS)))
    for note in rng.choice(COMMON_DRUM_NOTES if rng.random() < 0.75 else range(35, 82), rng.integers(2, 7)):
        pattern = rng.random(16) < rng.uniform(0.1, 0.6)
        for step in np.flatnonzero(np.resize(pattern, int(PIECE_SECONDS / step_seconds))):
            velocity = int(rng.integers(50, 127))
            yield step * step_seconds, mido.Message("note_on", channel=DRUM_CHANNEL, note=int(note), velocity=velocity)


def _generate_pitched_events(
    channel: int, program: int, step_seconds: float, scale: np.ndarray, rng: np.random.Generator
) -> TimedMessages:
    yield 0, mido.Message("program_change", channel=channel, program=program)
    yield 0, mido.Message("control_change", channel=channel, control=1, value=int(100 * rng.random() ** 3))
    voice_count = 1 if program in BASS_PROGRAMS else rng.choice([1, 1, 2, 3, 5])
    center_degree = rng.integers(2, 10) if program in BASS_PROGRAMS else rng.integers(9, 28)
    note_lengths = rng.choice([1, 1, 2, 2, 3, 4, 6, 8, 16], 3)
    legato, strum_seconds, rest_probability = rng.uniform(0.4, 1.6), 0.02 * rng.random() ** 2, 0.35 * rng.random()
    pitch_bend = 5000 * rng.random() ** 4
    onset = 0.0
    while onset < PIECE_SECONDS:
        length = step_seconds * rng.choice(note_lengths)
        degrees = center_degree + rng.integers(-4, 5) + np.cumsum(rng.integers(2, 4, voice_count)) - 2
        for note_index, note in enumerate(scale[degrees.clip(0)] if rng.random() > rest_probability else []):
            velocity = int(rng.integers(45, 120))
            yield (
                onset + note_index * strum_seconds,
                mido.Message("note_on", channel=channel, note=int(note), velocity=velocity),
            )
            yield onset + length * legato, mido.Message("note_off", channel=channel, note=int(note))
        for delay, pitch in enumerate(np.linspace(pitch_bend * rng.uniform(-1, 1), 0, 10)):
            yield onset + 0.015 * delay, mido.Message("pitchwheel", channel=channel, pitch=int(pitch))
        onset += length


def _generate_piece_events(rng: np.random.Generator) -> TimedMessages:
    step_seconds = rng.uniform(0.08, 0.22)
    scale = rng.integers(23, 30) + np.add.outer(12 * np.arange(8), rng.choice(SCALES)).ravel()
    for channel in range(rng.choice([1, 1, 1, 1, 2, 3, 4])):
        if channel == 0 and rng.random() < 0.22:
            yield from _generate_drum_events(step_seconds, rng)
        else:
            program = int(rng.choice(COMMON_PROGRAMS if rng.random() < 0.6 else 120))
            yield from _generate_pitched_events(channel, program, step_seconds, scale, rng)
    for channel in range(4):
        yield PIECE_SECONDS - 0.01, mido.Message("control_change", channel=channel, control=123)  # all notes off


def render_pieces(piece_count: int, rate: int, soundfont: Path, rng: np.random.Generator) -> np.ndarray:
    """Return pieces of PIECE_SECONDS each, shape (piece_count, samples)."""
    events = [
        (round((piece * PIECE_SECONDS + time) * TICKS_PER_SECOND), message)
        for piece in range(piece_count)
        for time, message in _generate_piece_events(rng)
        if time < PIECE_SECONDS
    ]
    events.sort(key=lambda event: event[0])
    delays = np.diff([tick for tick, _ in events], prepend=0)
    track = mido.MidiTrack(message.copy(time=int(delay)) for (_, message), delay in zip(events, delays, strict=True))
    with tempfile.TemporaryDirectory() as directory:
        midi_path, wav_path = Path(directory, "pieces.mid"), Path(directory, "pieces.wav")
        mido.MidiFile(ticks_per_beat=TICKS_PER_SECOND // 2, tracks=[track]).save(midi_path)
        subprocess.run(
            ["fluidsynth", "-niq", "-R0", "-C0", "-Ofloat", f"-r{rate}", "-F", wav_path, soundfont, midi_path],
            check=True,
        )
        return np.resize(soundfile.read(wav_path)[0].mean(axis=1), (piece_count, PIECE_SECONDS * rate))
