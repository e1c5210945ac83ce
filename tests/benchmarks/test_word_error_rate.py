"""The word error benchmark's meetings, segmentation, scoring and cache, without a Whisper model."""

from itertools import pairwise
from unittest.mock import MagicMock

import numpy as np
import pytest
import soundfile

RATE = 16000


@pytest.fixture
def benchmark(import_script):
    return import_script("word_error_rate.py")


@pytest.mark.parametrize(
    ("hypotheses", "expected"),
    [
        (["d e", "a b c"], 0),
        (["a x c", "d"], 2),
        (["x a b c", "e d"], 3),
        (["a b c d e"], 4),
        (["a b c", "x y z", "d e"], 3),
        ([], 5),
    ],
)
def test_count_word_errors_minimizes_over_permutations(benchmark, hypotheses, expected):
    assert benchmark.count_word_errors([["a", "b", "c"], ["d", "e"]], [text.split() for text in hypotheses]) == expected


def test_find_segments_skips_silence_and_clicks_and_splits_at_pause(benchmark):
    stream = np.full(40 * RATE, 0.01)
    for start, end in [(2, 17), (17.4, 30), (35, 35.02)]:
        stream[round(start * RATE) : round(end * RATE)] = 1
    threshold = benchmark.compute_threshold(stream)
    first, second = benchmark.find_segments(stream, threshold)
    assert (first.start, first.stop, second.stop) == (1.8 * RATE, second.start, 30.2 * RATE)
    assert 17 * RATE < first.stop < 17.4 * RATE
    assert benchmark.find_segments(stream / 100, threshold) == []


def test_build_meeting_matches_audio_turns_and_transcripts(benchmark, tmp_path, monkeypatch):
    talkers = ("a", "b", "c")
    for talker in talkers:
        (tmp_path / talker).mkdir()
        (tmp_path / talker / "transcripts.txt").write_text(f"1 {talker}1\n2 {talker}2\n")
        for seconds in (1, 2):
            soundfile.write(
                tmp_path / talker / f"{seconds}.opus",
                np.sin(np.arange(seconds * RATE) / 5) / 4,
                RATE,
                "OPUS",
                format="OGG",
            )
    monkeypatch.setattr(benchmark, "HELD_OUT_TALKERS", talkers)
    monkeypatch.setattr(benchmark, "MEETINGS", [(2, 3, 20)])
    monkeypatch.setattr(benchmark, "simulate_images", lambda dry, array, *_: np.repeat(dry[:, None], len(array), 1))
    meeting = benchmark.build_meeting(tmp_path, 0, seed=0)

    assert any(second.start < first.end for first, second in pairwise(meeting.turns))
    for source, transcript in enumerate(meeting.transcripts):
        durations = [round(turn.end - turn.start) for turn in meeting.turns if turn.source == source]
        assert sorted(durations) == [1, 2]
        assert transcript.split() == [f"{transcript[0]}{seconds}" for seconds in durations]
    speech = meeting.images.sum(axis=0)
    assert speech.std() / (meeting.mixture[0] - speech).std() == pytest.approx(10)
    assert np.mean((benchmark.compute_streams("true-turns", meeting) != 0) == (meeting.images != 0)) > 0.999


def test_transcribe_segment_caches_by_model_and_audio(benchmark, tmp_path):
    def transcribe(model_name, audio, decoded_text):
        recognizer = benchmark.WhisperRecognizer(model_name, tmp_path, 1)
        recognizer.model = MagicMock()
        recognizer.processor = MagicMock(return_value={}, decode=lambda *_, **__: decoded_text)
        return recognizer.transcribe_segment(audio)

    assert transcribe("base", np.ones(100), "first") == "first"
    assert transcribe("base", np.ones(100), "second") == "first"
    assert transcribe("tiny", np.ones(100), "third") == "third"
    assert transcribe("base", -np.ones(100), "fourth") == "fourth"


def test_format_closed_gaps_omits_baselines_without_gap(benchmark):
    error_counts = {"microphone": 90, "true-turns": 10, "bss": 30, "images": 10}
    assert benchmark.format_closed_gaps(error_counts) == ["bss closes 75% of the gap from microphone to images."]
    assert benchmark.format_closed_gaps({"microphone": 90, "images": 10}) == []
