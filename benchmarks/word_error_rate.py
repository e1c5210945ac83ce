"""Measure Whisper's word error rate on simulated meetings, before and after separation.

    python benchmarks/word_error_rate.py SPEECH_DIRECTORY --cache DIRECTORY [--systems SYSTEM...] [--meetings INDEX...]

SPEECH_DIRECTORY has a subdirectory for each LibriSpeech talker in recipes/held_out.py, with 16 kHz <id>.opus files and
a transcripts.txt of "<id> <text>" lines. The metric is the concatenated minimum-permutation word error rate (cpWER;
Watanabe et al. 2020). Each system yields streams, which are all segmented and transcribed in the same way:

    microphone  the first channel, as one stream without speaker labels
    true-turns  the first channel during each talker's true turns: perfect diarization without separation
    bss         the sources from `bsscli.separate` with no options
    images      each talker's noiseless, reverberant image at the first channel

It needs the `benchmarks` and `whisper` extras. The first run downloads the model.
"""

import argparse
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import soundfile as sf
from conversations import RATE, draw_array, draw_noise_signals, load_voice, make_diffuse, simulate_images
from recipes.held_out import HELD_OUT_TALKERS
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.optimize import linear_sum_assignment
lazy import torch
lazy from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

import bsscli
from bsscli.dsp.activity import Turn, find_runs, rasterize_turns

MEETINGS = ((2, 2, 20), (3, 2, 25), (3, 4, 15), (4, 6, 10), (5, 4, 20), (1, 4, 3))
"""The talker count, channel count and SNR in dB of each meeting."""
SYSTEMS = ("microphone", "true-turns", "bss", "images")
MEETING_SECONDS = 45
MAX_UTTERANCE_SECONDS = 11
OVERLAP_RANGE_SECONDS = (-0.3, 3.0)

FRAME_RATE = 50
FRAME_SAMPLES = RATE // FRAME_RATE
THRESHOLD_DB = -25
"""Relative to the 95th percentile of the frame power."""
MARGIN_FRAMES = 10
MAX_GAP_FRAMES = 30
MIN_ACTIVE_FRAMES = 5
MAX_SEGMENT_FRAMES = 20 * FRAME_RATE
MAX_TOKENS_PER_SECOND = 8
"""About twice the rate of fast speech. It bounds the insertions from a decoder that repeats itself."""


@dataclass(frozen=True)
class Utterance:
    audio: np.ndarray
    text: str


@dataclass(frozen=True)
class Meeting:
    mixture: np.ndarray
    """Shape (channels, samples)."""
    images: np.ndarray
    """At the first channel, shape (talkers, samples)."""
    turns: list[Turn]
    transcripts: list[str]
    """Each talker's utterances, concatenated in order of onset."""


def compute_frame_power(signal: np.ndarray) -> np.ndarray:
    return np.square(np.pad(signal, (0, -len(signal) % FRAME_SAMPLES))).reshape(-1, FRAME_SAMPLES).mean(axis=1)


def compute_threshold(signal: np.ndarray) -> float:
    return np.quantile(compute_frame_power(signal), 0.95) * 10 ** (THRESHOLD_DB / 10)


def find_segments(stream: np.ndarray, threshold: float) -> list[slice]:
    """Return the sample ranges in which the frame power exceeds `threshold`. Long ones are split at a power minimum."""
    power = compute_frame_power(stream)
    is_active, smoothed_power = power > threshold, uniform_filter1d(power, MARGIN_FRAMES)
    segments = []
    for start, stop in find_runs(maximum_filter1d(is_active, 2 * MARGIN_FRAMES + 1), MAX_GAP_FRAMES).tolist():
        if is_active[start:stop].sum() < MIN_ACTIVE_FRAMES:
            continue
        while stop - start > MAX_SEGMENT_FRAMES:
            first = start + MAX_SEGMENT_FRAMES // 2
            boundary = first + int(smoothed_power[first : min(start + MAX_SEGMENT_FRAMES, stop - FRAME_RATE)].argmin())
            segments.append(slice(start * FRAME_SAMPLES, boundary * FRAME_SAMPLES))
            start = boundary
        segments.append(slice(start * FRAME_SAMPLES, stop * FRAME_SAMPLES))
    return segments


def load_utterances(directory: Path) -> list[Utterance]:
    """Return one talker's utterances of at most MAX_UTTERANCE_SECONDS, at unit power and without silent ends."""
    utterances = []
    for line in (directory / "transcripts.txt").read_text().splitlines():
        identifier, text = line.split(maxsplit=1)
        with sf.SoundFile(directory / f"{identifier}.opus") as file:
            if (file.samplerate, file.channels) != (RATE, 1):
                raise ValueError(f"{file.name} has {file.channels} channels at {file.samplerate} Hz, not 1 at {RATE}.")
            if file.frames > MAX_UTTERANCE_SECONDS * RATE:
                continue
            audio = file.read()
        # A lower threshold than the segmentation's keeps weak initial and final consonants.
        segments = find_segments(audio, compute_threshold(audio) / 10)
        audio = audio[segments[0].start : segments[-1].stop]
        utterances.append(Utterance(audio / audio.std(), text))
    return utterances


def draw_utterance_turns(
    utterances_by_talker: Sequence[Sequence[Utterance]], rng: np.random.Generator
) -> list[tuple[Turn, Utterance]]:
    """Draw whole utterances, none twice, until all have spoken and about MEETING_SECONDS are filled or none remain."""
    remaining = [
        [utterances[index] for index in rng.permutation(len(utterances))] for utterances in utterances_by_talker
    ]
    talker_count = len(remaining)
    schedule, talker_ends = [], np.zeros(talker_count)
    previous = Turn(-1, 0.5, 0.5)
    while len(schedule) < talker_count or previous.end < MEETING_SECONDS - MAX_UTTERANCE_SECONDS / 4:
        others = [talker for talker in range(talker_count) if talker != previous.source or talker_count == 1]
        if not (candidates := [talker for talker in others if remaining[talker]]):
            break
        talker = len(schedule) if len(schedule) < talker_count else int(rng.choice(candidates))
        utterance = remaining[talker].pop()
        duration = len(utterance.audio) / RATE
        overlap = min(rng.uniform(*OVERLAP_RANGE_SECONDS), duration / 2, (previous.end - previous.start) / 2)
        start = max(previous.end - overlap, talker_ends[talker] + 0.5)
        previous = Turn(talker, start, start + duration)
        talker_ends[talker] = previous.end
        schedule.append((previous, utterance))
    return schedule


def build_meeting(speech_directory: Path, index: int, seed: int) -> Meeting:
    """Simulate MEETINGS[index], with stationary talkers whose levels are within ±3 dB, in diffuse noise."""
    talker_count, channel_count, snr_db = MEETINGS[index]
    rng = np.random.default_rng([seed, index])
    directories = [speech_directory / talker for talker in rng.permutation(HELD_OUT_TALKERS)]
    schedule = draw_utterance_turns([load_utterances(path) for path in directories[:talker_count]], rng)
    turns = [turn for turn, _ in schedule]
    dry = np.zeros((talker_count, round((turns[-1].end + 0.5) * RATE)))
    for turn, utterance in schedule:
        dry[turn.source, round(turn.start * RATE) :][: len(utterance.audio)] = utterance.audio

    array = draw_array(channel_count, rng)
    images = simulate_images(dry, array, np.zeros(talker_count), False, rng)
    levels = dry.std(axis=1) * 10 ** (rng.uniform(-3, 3, talker_count) / 20)
    images *= (levels / images[:, 0].std(axis=1))[:, None, None]
    babble_voices = [load_voice(path) for path in directories[talker_count:]]
    noise = make_diffuse(draw_noise_signals(images.shape[1:], babble_voices, rng), array)
    mixture = images.sum(axis=0)
    mixture += noise * (mixture[0].std() / noise[0].std() * 10 ** (-snr_db / 20))
    gain = 0.7 / np.abs(mixture).max()
    transcripts = [
        " ".join(utterance.text for turn, utterance in schedule if turn.source == talker)
        for talker in range(talker_count)
    ]
    return Meeting(gain * mixture, gain * images[:, 0], turns, transcripts)


def compute_streams(system: str, meeting: Meeting) -> np.ndarray:
    """Return the signals that `system` passes to the recognizer, shape (streams, samples)."""
    microphone = meeting.mixture[0]
    if system == "true-turns":
        return microphone * rasterize_turns(meeting.turns, len(meeting.images), np.arange(len(microphone)) / RATE)
    if system == "bss":
        return bsscli.separate(meeting.mixture.T, RATE).sources.T
    return {"microphone": microphone[None], "images": meeting.images}[system]


class WhisperRecognizer:
    """Greedy English decoding, with a cache of transcripts that is keyed by the model, the audio and the options."""

    def __init__(self, model_name: str, cache_directory: Path, thread_count: int) -> None:
        self.model_name, self.cache_directory, self.thread_count = model_name, cache_directory, thread_count
        cache_directory.mkdir(parents=True, exist_ok=True)

    @cached_property
    def processor(self) -> WhisperProcessor:
        return WhisperProcessor.from_pretrained(self.model_name)

    @cached_property
    def model(self) -> WhisperForConditionalGeneration:
        torch.set_num_threads(self.thread_count)
        logging.set_verbosity_error()  # generate() warns on every call that max_new_tokens overrides max_length.
        return WhisperForConditionalGeneration.from_pretrained(self.model_name, use_safetensors=True)

    def split_words(self, text: str) -> list[str]:
        """Apply Whisper's English normalizer, which unifies case, punctuation, numbers and spelling."""
        return self.processor.tokenizer.normalize(text).split()

    def transcribe_segment(self, audio: np.ndarray) -> str:
        audio = audio.astype(np.float32)
        max_token_count = 4 + MAX_TOKENS_PER_SECOND * len(audio) // RATE
        options = {"language": "en", "task": "transcribe", "num_beams": 1, "max_new_tokens": max_token_count}
        digest = hashlib.sha256(f"{self.model_name} {options}".encode() + audio.tobytes()).hexdigest()
        path = self.cache_directory / f"{digest}.txt"
        if not path.exists():
            inputs = self.processor(audio, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
            text = self.processor.decode(self.model.generate(**inputs, **options)[0], skip_special_tokens=True)
            path.with_suffix(".tmp").write_text(text)
            path.with_suffix(".tmp").replace(path)
        return path.read_text()


def transcribe_streams(streams: np.ndarray, threshold: float, transcribe: Callable[[np.ndarray], str]) -> list[str]:
    return [" ".join(transcribe(stream[segment]) for segment in find_segments(stream, threshold)) for stream in streams]


def compute_edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """Return the minimum number of word substitutions, deletions and insertions."""
    row = list(range(len(hypothesis) + 1))
    for reference_word in reference:
        previous_row, row = row, [row[0] + 1]
        for index, word in enumerate(hypothesis):
            row.append(min(previous_row[index] + (word != reference_word), previous_row[index + 1] + 1, row[-1] + 1))
    return row[-1]


def count_word_errors(references: list[list[str]], hypotheses: list[list[str]]) -> int:
    """Return the numerator of the cpWER. An unmatched talker counts as deletions, an unmatched stream as insertions."""
    size = max(len(references), len(hypotheses))
    references, hypotheses = (streams + [[]] * (size - len(streams)) for streams in (references, hypotheses))
    costs = np.array([[compute_edit_distance(words, stream) for stream in hypotheses] for words in references])
    return int(costs[linear_sum_assignment(costs)].sum())


def format_row(name: str, word_count: int, error_counts: dict[str, int]) -> str:
    cells = [name, str(word_count), *(f"{count / word_count:.1%}" for count in error_counts.values())]
    return f"| {' | '.join(cells)} |"


def format_closed_gaps(error_counts: dict[str, int]) -> list[str]:
    """Return, for each baseline, the share of its excess errors over the true images that separation removes."""
    return [
        f"bss closes {(error_counts[baseline] - error_counts['bss']) / gap:.0%} of the gap from {baseline} to images."
        for baseline in ("microphone", "true-turns")
        if error_counts.keys() >= {baseline, "bss", "images"}
        and (gap := error_counts[baseline] - error_counts["images"]) > 0
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech_directory", type=Path)
    parser.add_argument("--cache", type=Path, required=True, help="the directory of the cached transcripts")
    parser.add_argument("--model", default="openai/whisper-base", help="a multilingual Whisper model on Hugging Face")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--meetings", nargs="+", type=int, choices=range(len(MEETINGS)), default=range(len(MEETINGS)))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1, help="the number of PyTorch threads")
    args = parser.parse_args()
    for path in (args.speech_directory / talker / "transcripts.txt" for talker in HELD_OUT_TALKERS):
        if not path.is_file():
            parser.error(f"{path} does not exist. speech_directory needs the talkers {', '.join(HELD_OUT_TALKERS)}.")
    if not (find_spec("torch") and find_spec("transformers")):
        parser.error('Transcription needs the whisper extra. Run: pip install ".[whisper]"')

    recognizer = WhisperRecognizer(args.model, args.cache, args.threads)
    total_word_count, total_error_counts = 0, dict.fromkeys(args.systems, 0)
    print(f"| Meeting | Words | {' | '.join(total_error_counts)} |\n{'| --- ' * (2 + len(total_error_counts))}|")
    for index in args.meetings:
        meeting = build_meeting(args.speech_directory, index, args.seed)
        references = [recognizer.split_words(text) for text in meeting.transcripts]
        # One threshold for all systems: a threshold per stream would treat any residual crosstalk as speech.
        threshold, error_counts = compute_threshold(meeting.mixture[0]), {}
        for system in total_error_counts:
            texts = transcribe_streams(compute_streams(system, meeting), threshold, recognizer.transcribe_segment)
            error_counts[system] = count_word_errors(references, [recognizer.split_words(text) for text in texts])
            total_error_counts[system] += error_counts[system]
        word_count = sum(map(len, references))
        total_word_count += word_count
        name = "{}: {} on {} channels, SNR {} dB".format(index, *MEETINGS[index])
        print(format_row(name, word_count, error_counts), flush=True)
    print(
        format_row("All", total_word_count, total_error_counts), "", *format_closed_gaps(total_error_counts), sep="\n"
    )


if __name__ == "__main__":
    main()
