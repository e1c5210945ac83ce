"""Make the sample scenes: synthetic talkers and instruments, recorded in simulated rooms.

README.md in this directory lists what to install first.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import mido
import numpy as np
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperVoice
from scipy.signal import resample_poly

Samples = NDArray[np.float64]

SEED = 1
SAMPLE_RATE = 16_000
MIXTURE_PEAK = 0.7
SENSOR_SNR_DB = 55.0
FADE_OUT_S = 0.2
PAUSE_RANGE_S = (0.15, 0.45)
TICKS_PER_BEAT = 480
BEATS_PER_MINUTE = 108
PIANO_CHANNEL, DRUM_CHANNEL = 0, 9  # General MIDI assigns these instruments to these channels by default.
DEBIAN_SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")


@dataclass(frozen=True)
class Talker:
    voice: str
    text: str
    onsets_s: Sequence[float] = ()  # The start of each sentence. By default, each follows a short random pause.


@dataclass(frozen=True)
class Instrument:
    midi_channel: int
    score: str  # Tokens of the form pitch:beats; "+" joins the pitches of a chord.


@dataclass(frozen=True)
class Source:
    performer: Talker | Instrument
    direction_deg: float  # Off broadside, which is the y axis, towards x.
    distance_m: float


@dataclass(frozen=True)
class Scene:
    name: str
    room_size_m: tuple[float, float, float]
    reverberation_s: float
    microphone_offsets_m: Sequence[tuple[float, float]]  # (x, y) from the center of the array.
    sources: Sequence[Source]
    duration_s: int = 10
    suffix: str = ".wav"
    track_names: Sequence[
        str
    ] = ()  # If given, `name` is a directory with a mono file per microphone, and no references.


LJSPEECH, JOHN, CORI = "en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"

# Four bars over Am, F, G and Am. The piano keeps to the beat and the drums syncopate around it.
PIANO = Instrument(
    midi_channel=PIANO_CHANNEL,
    score="""
        A2+E4:1  A3+C4+A4:1     E3+C5:1.5     B4:0.5
        F2+A4:1  A3+C4+F4:1     C3+A4:2
        G2+G4:1  B3+D4+B4:1     D3+D5:1       G3+B4:1
        A2+C5:1  E3+G#3+B4:1    A2+C4+A4:2
    """,
)
# General MIDI drum keys: C2 kick, D2 snare, F#2 closed and A#2 open hi-hat, A2 and C3 toms, C#3 crash cymbal.
DRUMS = Instrument(
    midi_channel=DRUM_CHANNEL,
    score="""
        C2+F#2:0.5  F#2:0.5   D2+F#2:0.5  F#2:0.25  C2:0.25  F#2:0.5  C2+F#2:0.5  D2+F#2:0.5  A#2:0.5
        C2+F#2:0.5  F#2:0.25  C2:0.25  D2+F#2:0.5  F#2:0.25  D2:0.25  F#2:0.5  C2+F#2:0.5  D2+F#2:0.5  A#2:0.5
        C2+F#2:0.5  F#2:0.5   D2+F#2:0.5  F#2:0.25  C2:0.25  F#2:0.5  C2+F#2:0.5  D2+F#2:0.75  D2:0.25
        C2+F#2:0.5  D2:0.25   D2:0.25  C3:0.25  C3:0.25  A2:0.25  A2:0.25  C2+C#3:2
    """,
)

FERRY = Talker(
    LJSPEECH,
    "The morning ferry was late again. We waited on the pier, and watched the fog lift off the water. "
    "By nine, the island was in sunshine.",
)
BREAD = Talker(
    JOHN,
    "Good bread needs very little. Mix the flour with warm water and a pinch of salt. "
    "Leave it overnight, and bake it for breakfast.",
)
GARDEN = Talker(
    CORI,
    "I planted six tomatoes behind the shed. The snails have eaten four of them already. "
    "Next year, I think I shall just grow potatoes instead.",
)
BICYCLE = Talker(
    JOHN,
    "My old bicycle has a squeaky chain, and only one gear. It still gets me up the hill. "
    "Coming down again is the exciting part.",
)
LIBRARY = Talker(
    LJSPEECH,
    "The library closes early today. Please bring your books to the front desk before five. "
    "We open again on Monday, at the usual time.",
)
COMET = Talker(
    CORI,
    "Look just above the church tower, a little to the left. That faint smudge beside the bright star is a comet. "
    "It will not come back for another eighty years.",
)
TRAIN = Talker(
    JOHN,
    "Take the slow train if you can spare the time. It follows the river for most of the journey. "
    "Sit on the right, and you will see the old castle.",
)
CHAIR = Talker(
    LJSPEECH,
    "Shall we move the summer fair to the school field this year? Then I will ask the head teacher about it tomorrow.",
    onsets_s=(0.3, 9.4),
)
TREASURER = Talker(
    JOHN,
    "That would save us the rent for the village hall, and the cleaning too. "
    "We can spend the money on a good band and some colored lights.",
    onsets_s=(3.0, 15.4),
)
SECRETARY = Talker(
    CORI,
    "But we will need a large tent in case it rains all afternoon again. "
    "My brother has one that we could probably borrow for the whole weekend.",
    onsets_s=(6.6, 12.4),
)
ANNA = Talker(
    CORI,
    "Welcome back to the show, where today we are talking about keeping bees. "
    "And how many times have you been stung since then?",
    onsets_s=(0.3, 6.6),
)
BEN = Talker(
    JOHN,
    "Thank you, I started with a single hive on my roof about ten years ago. "
    "I stopped counting after the first summer.",
    onsets_s=(3.2, 8.8),
)

SCENES = (
    Scene(
        name="two_talkers",
        room_size_m=(5.0, 4.0, 2.7),
        reverberation_s=0.25,
        microphone_offsets_m=[(-0.05, 0.0), (0.05, 0.0)],
        sources=[Source(FERRY, direction_deg=45, distance_m=1.1), Source(BREAD, direction_deg=-35, distance_m=1.2)],
    ),
    Scene(
        name="three_talkers",
        room_size_m=(5.0, 4.5, 2.7),
        reverberation_s=0.2,
        microphone_offsets_m=[(0.0, 0.058), (-0.05, -0.029), (0.05, -0.029)],
        sources=[
            Source(GARDEN, direction_deg=70, distance_m=1.1),
            Source(BICYCLE, direction_deg=-50, distance_m=1.0),
            Source(LIBRARY, direction_deg=-165, distance_m=1.2),
        ],
    ),
    Scene(
        name="two_instruments",
        room_size_m=(6.0, 4.5, 3.0),
        reverberation_s=0.25,
        microphone_offsets_m=[(-0.04, 0.0), (0.04, 0.0)],
        sources=[Source(PIANO, direction_deg=50, distance_m=1.4), Source(DRUMS, direction_deg=-40, distance_m=1.1)],
    ),
    Scene(
        name="four_microphones",
        room_size_m=(6.0, 5.0, 2.8),
        reverberation_s=0.3,
        microphone_offsets_m=[(-0.09, 0.0), (-0.03, 0.0), (0.03, 0.0), (0.09, 0.0)],
        sources=[Source(COMET, direction_deg=35, distance_m=1.3), Source(TRAIN, direction_deg=-45, distance_m=1.5)],
    ),
    Scene(
        name="conversations/meeting",
        room_size_m=(6.0, 5.0, 2.8),
        reverberation_s=0.3,
        microphone_offsets_m=[(-0.075, 0.0), (0.075, 0.0)],
        sources=[
            Source(CHAIR, direction_deg=-50, distance_m=1.2),
            Source(TREASURER, direction_deg=5, distance_m=1.4),
            Source(SECRETARY, direction_deg=55, distance_m=1.1),
        ],
        duration_s=20,
        suffix=".flac",
    ),
    # Outside sample_audio/, where a directory search would take each mono file for a recording.
    Scene(
        name="../sample_podcast",
        room_size_m=(4.5, 4.0, 2.6),
        reverberation_s=0.3,
        microphone_offsets_m=[(-0.45, 0.0), (0.45, 0.0)],
        sources=[Source(ANNA, direction_deg=-85, distance_m=0.6), Source(BEN, direction_deg=80, distance_m=0.6)],
        duration_s=12,
        track_names=("anna", "ben"),
    ),
)


def load_voice(name: str) -> PiperVoice:
    locale, speaker, quality = name.split("-")
    stem = f"en/{locale}/{speaker}/{quality}/{name}"
    model, config = (hf_hub_download("rhasspy/piper-voices", stem + suffix) for suffix in (".onnx", ".onnx.json"))
    # Piper draws its prosody inside the ONNX graph, which takes its seed when it is loaded.
    onnxruntime.set_seed(SEED)
    return PiperVoice.load(model, config)


def synthesize_speech(talker: Talker, sample_count: int, rng: np.random.Generator) -> Samples:
    """Return the talker's dry speech, with each sentence at its onset or after a pause of random length."""
    segments = []
    for index, sentence in enumerate(load_voice(talker.voice).synthesize(talker.text)):
        elapsed_s = sum(map(len, segments)) / SAMPLE_RATE
        pause_s = talker.onsets_s[index] - elapsed_s if talker.onsets_s else rng.uniform(*PAUSE_RANGE_S)
        segments.append(np.zeros(round(pause_s * SAMPLE_RATE)))
        segments.append(resample_poly(sentence.audio_float_array, SAMPLE_RATE, sentence.sample_rate))
    speech = np.concatenate(segments)
    if len(speech) > sample_count:
        raise ValueError(f"{talker.text!r} takes {len(speech)} samples, more than {sample_count}. Shorten the text.")
    return speech


def parse_pitch(pitch: str) -> int:
    """Convert a pitch such as "C4" or "G#3" to its MIDI note number."""
    semitones = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"]
    return 12 * (int(pitch[-1]) + 1) + semitones.index(pitch[:-1])


def convert_score_to_midi(instrument: Instrument, rng: np.random.Generator) -> mido.MidiFile:
    track = mido.MidiTrack()
    track.append(mido.MetaMessage("set_tempo", tempo=mido.bpm2tempo(BEATS_PER_MINUTE)))
    channel = instrument.midi_channel
    for token in instrument.score.split():
        chord, beats = token.split(":")
        notes = [parse_pitch(pitch) for pitch in chord.split("+")]
        velocity = int(rng.integers(72, 96))  # Random velocities avoid identical repeated notes.
        track.extend(mido.Message("note_on", channel=channel, note=note, velocity=velocity) for note in notes)
        # MIDI has no "wait" message, so a silent marker carries the duration of the chord.
        track.append(mido.MetaMessage("marker", time=round(float(beats) * TICKS_PER_BEAT)))
        track.extend(mido.Message("note_off", channel=channel, note=note) for note in notes)
    return mido.MidiFile(ticks_per_beat=TICKS_PER_BEAT, tracks=[track])


def render_instrument(instrument: Instrument, soundfont: Path, rng: np.random.Generator) -> Samples:
    """Return the instrument's dry signal, in mono."""
    with tempfile.TemporaryDirectory() as directory:
        midi_path, wav_path = Path(directory, "part.mid"), Path(directory, "part.wav")
        convert_score_to_midi(instrument, rng).save(midi_path)
        # The simulated room supplies the reverberation, so the synthesizer's effects stay off.
        options = ["-niq", "--reverb=0", "--chorus=0", "--audio-file-format=float", f"--fast-render={wav_path}"]
        subprocess.run(["fluidsynth", *options, soundfont, midi_path], check=True)
        stereo, rate = soundfile.read(wav_path)
    return resample_poly(stereo.mean(axis=1), SAMPLE_RATE, rate)


def render_dry_source(
    performer: Talker | Instrument, sample_count: int, soundfont: Path, rng: np.random.Generator
) -> Samples:
    """Return the performer's dry signal, padded or cut to `sample_count`."""
    dry = (
        synthesize_speech(performer, sample_count, rng)
        if isinstance(performer, Talker)
        else render_instrument(performer, soundfont, rng)
    )
    return np.pad(dry, (0, sample_count))[:sample_count]


def build_mix_options(scene: Scene) -> dict[str, object]:
    """Return the options with which `bss mix` records the scene."""

    def join_values(values: Iterable[float]) -> str:
        return ",".join(map(str, values))

    return {
        "room": join_values(scene.room_size_m),
        "rt60": scene.reverberation_s,
        "array": ";".join(map(join_values, scene.microphone_offsets_m)),
        "doa": join_values(source.direction_deg for source in scene.sources),
        "distance": join_values(source.distance_m for source in scene.sources),
        "fade-out": FADE_OUT_S,  # Truncating the reverberation tail without a fade would cause a click.
        "snr": SENSOR_SNR_DB,
        "seed": SEED,
        "peak": MIXTURE_PEAK,
        "format": "pcm16",
    }


def read_pcm16(path: Path) -> NDArray[np.int16]:
    return soundfile.read(path, dtype="int16")[0]


def write_pcm16(path: Path, audio: NDArray[np.int16]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, SAMPLE_RATE, "PCM_16")
    print(path)


def write_scene(scene: Scene, directory: Path, soundfont: Path) -> None:
    # A generator per scene, so that editing one scene leaves the others as they are.
    rng = np.random.default_rng([SEED, *scene.name.encode()])
    with tempfile.TemporaryDirectory() as dry_directory, tempfile.TemporaryDirectory() as mix_directory:
        for number, source in enumerate(scene.sources, start=1):
            dry = render_dry_source(source.performer, scene.duration_s * SAMPLE_RATE, soundfont, rng)
            soundfile.write(Path(dry_directory, f"{number}.wav"), dry, SAMPLE_RATE, "FLOAT")
        options = [f"--{name}={value}" for name, value in build_mix_options(scene).items()]
        scene_path = directory / scene.name
        mixture_path = Path(mix_directory, f"{scene_path.name}.wav")
        command = ["bss", "mix", dry_directory, "--out", mixture_path]
        # Equal power at the first microphone would make the talker at another close microphone far too loud.
        command += [] if scene.track_names else ["--equal-power"]
        subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
        if scene.track_names:
            for name, track in zip(scene.track_names, read_pcm16(mixture_path).T, strict=True):
                write_pcm16(scene_path / f"{name}{scene.suffix}", track)
            return
        # `bss mix` writes FLAC with 24 bits only, which would double the size.
        for path in sorted(Path(mix_directory).rglob("*.wav")):
            write_pcm16(scene_path.parent / path.relative_to(mix_directory).with_suffix(scene.suffix), read_pcm16(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="output directory of the scenes")
    parser.add_argument("--soundfont", type=Path, default=DEBIAN_SOUNDFONT, help="path of FluidR3_GM.sf2")
    names = [scene.name for scene in SCENES]
    parser.add_argument("--scenes", nargs="+", choices=names, default=names, help="scenes to write; by default, all")
    arguments = parser.parse_args()
    if not arguments.soundfont.is_file():
        parser.error(f"no soundfont at {arguments.soundfont}: install fluid-soundfont-gm or pass --soundfont")
    for scene in SCENES:
        if scene.name in arguments.scenes:
            write_scene(scene, arguments.output, arguments.soundfont)


if __name__ == "__main__":
    main()
