"""Simulate conversations and simultaneous sources, with head movement, walking talkers and background noise.

    python benchmarks/conversations.py SPEECH_DIRECTORY OUT [--seed N] [--groups GROUP...] [--count N]
    python benchmarks/conversations.py SPEECH_DIRECTORY OUT --rooms DIRECTORY --noise DIRECTORY --groups turns

SPEECH_DIRECTORY has a subdirectory of dry 16 kHz utterances for each talker. Each scene is <group>/<scene>.wav, with
<scene>.refs/ and <scene>.rttm. With --rooms, which has a subdirectory of two-channel impulse responses for each room,
the scenes use those and the recordings in --noise. Music needs fluidsynth and a General MIDI soundfont.
"""

import argparse
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
from music import render_random_parts
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import maximum_filter1d
from scipy.signal import butter, istft, oaconvolve, resample_poly, sosfilt, stft

from bsscli.dsp.activity import Turn

RATE = 16000
SCENE_COUNTS = {"simultaneous": 200, "turns": 150, "aligned": 60, "noisy": 90}
"""All sources sound at once; talkers take turns; the same from one direction; one or two talkers in loud noise."""
PATH_STEP_METERS = 0.025
SOUNDFONT = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")


def load_voice(directory: Path, seconds: float = 70) -> np.ndarray:
    """Return one talker's speech at unit power, with every pause shortened to 0.4 s at most."""
    utterances = []
    for path in sorted(path for path in directory.iterdir() if path.suffix != ".txt"):
        if sum(map(len, utterances)) < seconds * RATE:
            utterances.append(sf.read(path)[0])
    speech = sosfilt(butter(2, 50, "highpass", fs=RATE, output="sos"), np.concatenate(utterances))
    frames = speech[: len(speech) // 400 * 400].reshape(-1, 400)
    levels = frames.std(axis=1)
    speech = frames[maximum_filter1d(levels, 17) > 0.1 * np.quantile(levels, 0.8)].ravel()
    return speech / speech.std()


def draw_turns(talker_count: int, seconds: float, rng: np.random.Generator) -> list[Turn]:
    """Draw turns of 1.5 to 7 s. Every talker speaks, and in a quarter of the scenes the last one speaks only once."""
    mean_overlap = rng.uniform(-0.4, 0.9) if talker_count > 1 else -0.6
    regular_count = talker_count - (talker_count > 2 and rng.random() < 0.25)
    pending, turns, start = list(rng.permutation(talker_count)), [], rng.uniform(0, 1)
    while start < seconds - 2:
        others = [talker for talker in range(regular_count) if not turns or talker != turns[-1].source] or [0]
        talker = int(pending.pop() if pending else rng.choice(others))
        duration = rng.uniform(2, 3.5) if talker >= regular_count else rng.uniform(2.5 if pending else 1.5, 7)
        start = max([start, *(turn.end + 0.2 for turn in turns if turn.source == talker)])
        turns.append(Turn(talker, start, min(start + duration, seconds)))
        start += duration - min(rng.normal(mean_overlap, 0.5), duration / 2)
    return turns


def place_speech(voices: list[np.ndarray], turns: list[Turn], seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Return the dry signals, shape (talkers, samples), in which each talker speaks during their turns."""
    dry = np.zeros((len(voices), round(seconds * RATE)))
    for turn in turns:
        interval = dry[turn.source, round(turn.start * RATE) : round(turn.end * RATE)]
        offsets = np.arange(len(interval))
        fade = np.clip(np.minimum(offsets, offsets[::-1]) / (0.02 * RATE), 0, 1)
        interval[:] = fade * voices[turn.source].take(rng.integers(10**6) + offsets, mode="wrap")
    return dry


def draw_array(channel_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the offsets in meters of a circular array or of a pair, shape (channels, 3)."""
    diameter = np.exp(rng.uniform(*np.log((0.05, 0.6 if channel_count == 2 else 0.3))))
    angles = 2 * np.pi * np.arange(channel_count) / channel_count
    return diameter / 2 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def draw_seats(talker_count: int, channel_count: int, aligned: bool, rng: np.random.Generator) -> np.ndarray:
    """Return offsets from the array, at least 0.6 m apart. If `aligned`, all have nearly the same direction."""
    if aligned:
        distances = rng.permutation(np.linspace(rng.uniform(0.5, 1), 2.4, talker_count))
        return np.column_stack([rng.normal(0, 0.1, talker_count), distances, np.full(talker_count, 0.3)])
    while True:
        angles = rng.uniform(*((0.2, np.pi - 0.2) if channel_count == 2 else (0, 2 * np.pi)), talker_count)
        seats = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * rng.uniform(0.7, 1.9, (talker_count, 1))
        if (np.linalg.norm(seats[:, None] - seats, axis=2) + np.eye(talker_count)).min() > 0.6:
            return seats + np.outer(rng.uniform(0.2, 0.5, talker_count), [0, 0, 1])


def simulate_images(
    dry: np.ndarray, array: np.ndarray, amplitudes: np.ndarray, aligned: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return the images, shape (sources, channels, samples), of sources that move by up to ±`amplitudes` meters."""
    size = rng.uniform([5.6, 5.4, 2.6], [8, 6.5, 3.3])
    center = np.array([*(size[:2] / 2 + rng.uniform(-0.15, 0.15, 2)), 0.9])
    absorption, order = pra.inverse_sabine(rng.uniform(0.2, 0.45 if amplitudes.max() > 0.1 else 0.75), size)
    times, images = np.arange(dry.shape[1]) / RATE, np.zeros((len(dry), len(array), dry.shape[1] + 2 * RATE))
    seats = center + draw_seats(len(dry), len(array), aligned, rng)
    for signal, seat, amplitude, image in zip(dry, seats, amplitudes, images, strict=True):
        room = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 40))
        room.add_microphone_array((center + array).T)
        heading, step_count = rng.uniform(0, np.pi), int(np.ceil(amplitude / PATH_STEP_METERS))
        for offset in np.linspace(-amplitude, amplitude, 2 * step_count + 1):
            room.add_source(seat + offset * np.array([np.cos(heading), np.sin(heading), 0]))
        room.compute_rir()
        knots = np.arange(0, times[-1] + 10, 8 if amplitude > 0.1 else rng.uniform(1, 4))
        path_index = PchipInterpolator(knots, rng.uniform(0, 2 * step_count, len(knots)))(times)
        for index, responses in enumerate(zip(*room.rir, strict=True)):
            weighted = signal * np.maximum(1 - np.abs(path_index - index), 0)
            if len(support := np.flatnonzero(weighted)):
                for row, response in zip(image, responses, strict=True):
                    wet = oaconvolve(weighted[support[0] : support[-1] + 1], response[: 2 * RATE])
                    row[support[0] : support[0] + len(wet)] += wet
    return images[:, :, : dry.shape[1]]


def convolve_with_measured_room(dry: np.ndarray, room: Path, rng: np.random.Generator) -> np.ndarray:
    responses = [sf.read(path) for path in rng.permutation(np.array(sorted(room.iterdir())))[: len(dry)]]
    return np.array(
        [
            oaconvolve(signal[None], resample_poly(response, RATE, rate).T, axes=1)[:, : len(signal)]
            for signal, (response, rate) in zip(dry, responses, strict=True)
        ]
    )


def draw_noise_signals(shape: tuple[int, int], voices: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Return independent channels of babble, or of colored noise whose level is steady or fluctuates."""
    channel_count, sample_count = shape
    if rng.random() < 0.4:
        starts = rng.integers(10**7, size=(rng.integers(5, 12), channel_count, 1))
        return np.concatenate(voices).take(starts + np.arange(sample_count), mode="wrap").sum(axis=0)
    frequencies = np.fft.rfftfreq(sample_count, 1 / RATE)
    slope = np.maximum(frequencies, rng.uniform(30, 300)) ** -rng.uniform(0.2, 1)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=shape)) * slope, sample_count)
    knots = np.linspace(0, sample_count, 2 + int(sample_count / RATE * rng.choice([0.3, 1, 4])))
    levels_db = np.interp(np.arange(sample_count), knots, rng.normal(0, rng.choice([0, 0, 3, 6]), len(knots)))
    return noise * 10 ** (levels_db / 20)


def make_diffuse(signals: np.ndarray, array: np.ndarray) -> np.ndarray:
    """Give independent `signals` the coherence of a spherically isotropic field (Habets et al. 2008)."""
    frequencies, _, spectra = stft(signals, RATE, nperseg=512)
    distances = np.linalg.norm(array[:, None] - array, axis=2)
    coherence = np.sinc(2 * frequencies[:, None, None] * distances / pra.constants.get("c")) + 1e-3 * np.eye(len(array))
    return istft(np.einsum("fcd,dft->cft", np.linalg.cholesky(coherence), spectra))[1][:, : signals.shape[1]]


def write_scene(path: Path, images: np.ndarray, noise: np.ndarray, turns: list[Turn], snr_db: float) -> None:
    mixture = images.sum(axis=0)
    mixture = mixture + noise * (mixture.std() / noise.std() * 10 ** (-snr_db / 20))
    gain = 0.7 / np.abs(mixture).max()
    path.with_suffix(".refs").mkdir(parents=True, exist_ok=True)
    sf.write(path.with_suffix(".wav"), gain * mixture.T, RATE)
    for number, image in enumerate(images[:, 0], 1):
        sf.write(path.with_suffix(".refs") / f"source_{number}.wav", gain * image, RATE, "FLOAT")
    path.with_suffix(".rttm").write_text(
        "".join(
            f"SPEAKER {path.name} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
            f"<NA> <NA> {turn.source + 1} <NA> <NA>\n"
            for turn in turns
        )
    )


def generate_scene(group: str, index: int, voices: list[np.ndarray], args: argparse.Namespace) -> None:
    rng = np.random.default_rng([args.seed, list(SCENE_COUNTS).index(group), index])
    takes_turns = group in ("turns", "aligned")
    room = rng.choice(np.array(sorted(filter(Path.is_dir, args.rooms.iterdir())))) if args.rooms else None
    channel_count = 2 if room else int(rng.choice([2, 2, 2, 2, 3, 4, 4, 6]))
    source_count = int(rng.choice([1, 2, 2, 3, 3, 4, 5] if takes_turns else [1, 1, 2, 2, 2, 2, 3, 3, 4]))
    source_count = min(source_count, channel_count + 2 * takes_turns, len(list(room.iterdir())) if room else 9)
    source_count = {"aligned": 2 + index % 3, "noisy": 1 + (index % 3 == 2)}.get(group, source_count)
    seconds = rng.uniform(12 + 7 * source_count, 60) if takes_turns else rng.uniform(5, 20)
    turns = [Turn(source, 0, seconds) for source in range(source_count)]
    turns = draw_turns(source_count, seconds, rng) if takes_turns or (group == "noisy" and index % 3 == 0) else turns
    voices = [voices[talker] for talker in rng.permutation(len(voices))]
    dry = place_speech(voices[:source_count], turns, seconds, rng)
    instrument_count = (
        0 if group != "simultaneous" or source_count > 2 else min(source_count, int(rng.choice([0, 0, 0, 1, 2])))
    )
    if instrument_count:
        dry[-instrument_count:] = render_random_parts(instrument_count, dry.shape[1], RATE, args.soundfont, rng)

    amplitudes = np.full(source_count, 0 if instrument_count else rng.choice([0, 0, 0.01, 0.02, 0.025, 0.05]), float)
    amplitudes *= group != "aligned" or index % 4 == 0
    walks = not (room or instrument_count or group in ("aligned", "noisy")) and rng.random() < 0.2
    amplitudes[0] = rng.uniform(0.2, 0.6) if walks else amplitudes[0]
    if room:
        array, images = np.array([[0, 0, 0], [0.17, 0, 0]]), convolve_with_measured_room(dry, room, rng)
        recording = sf.read(rng.choice(np.array(sorted(args.noise.glob("*.flac")))))[0]
        noise = recording.take(np.arange(dry.shape[1]) + np.array([[0], [len(recording) // 2]]), mode="wrap")
    else:
        array = draw_array(channel_count, rng)
        images = simulate_images(dry, array, amplitudes, group == "aligned", rng)
        noise = draw_noise_signals(images.shape[1:], voices[source_count:], rng)
    active_fractions = np.count_nonzero(dry, axis=1) / dry.shape[1]
    levels = 10 ** (rng.uniform(-4, 4, source_count) / 20) * np.sqrt(active_fractions)
    images *= (levels / images.std(axis=(1, 2)))[:, None, None]
    snr_db = rng.uniform(20 if instrument_count else 10 if room else 0 if source_count == 1 else 5, 35)
    snr_db = rng.uniform(-2, 10) if group == "noisy" else snr_db
    kind = room.name if room else "walk" if walks else "music" if instrument_count else "seated"
    path = args.output_directory / group / f"{index:03}_{source_count}x{channel_count}_{kind}_snr{snr_db:.0f}"
    write_scene(path, images, make_diffuse(noise, array), turns, snr_db)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--groups", nargs="+", choices=SCENE_COUNTS, default=SCENE_COUNTS)
    parser.add_argument("--count", type=int, help="the number of scenes in each group")
    parser.add_argument("--rooms", type=Path)
    parser.add_argument("--noise", type=Path)
    parser.add_argument("--soundfont", type=Path, default=SOUNDFONT)
    args = parser.parse_args()
    voices = [load_voice(path) for path in sorted(args.speech_directory.iterdir()) if path.is_dir()]
    for group in args.groups:
        for index in range(args.count or SCENE_COUNTS[group]):
            generate_scene(group, index, voices, args)


if __name__ == "__main__":
    main()
