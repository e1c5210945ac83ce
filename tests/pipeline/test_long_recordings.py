"""Recordings longer than the estimation excerpt, which is shortened here to keep the tests quick."""

import gc
import tracemalloc

import numpy as np
import pytest

from bsscli import separate
from bsscli.config.options import Options
from bsscli.pipeline import memory, synthesis
from bsscli.pipeline.offline import separate_recording
from bsscli.pipeline.preprocessing import preprocessor
from bsscli.solvers.base import DemixingFilter
from tests.support.simulated_rooms import (
    RATE,
    compute_mean_snr,
    match_sources,
    simulate_images,
    simulate_scene,
    synthesize_speech,
)


@pytest.fixture(autouse=True)
def shorten_excerpts(monkeypatch):
    monkeypatch.setattr(memory, "EXCERPT_SECONDS_RANGE", (12, 12))


def simulate_conversation(is_second_active, move_seconds=None):
    """Simulate 90 s in which the second talker is active where `is_second_active(time)`, and the first elsewhere."""
    rng = np.random.default_rng(0)
    dry = synthesize_speech(2, 90, rng)
    time = np.arange(dry.shape[1]) / RATE
    dry *= [~is_second_active(time) | (time % 4 < 1), is_second_active(time)]
    moved = time > (move_seconds or np.inf)
    images = simulate_images(np.array([dry[0], dry[1] * ~moved, dry[1] * moved]), [-50, 0, 55], 2, rng)
    mixture = images.sum(axis=0).T + 1e-3 * rng.normal(size=(len(time), 2))
    return mixture, np.column_stack([images[0, 0], images[1, 0] + images[2, 0]])


def test_separate_extracts_talker_with_late_onset():
    mixture, references = simulate_conversation(lambda time: (time > 70) & (time < 78))
    result = separate(mixture, RATE)
    assert result.details["scene_starts"] == [0]
    assert compute_mean_snr(result.sources, references) > 12


@pytest.mark.parametrize("method", ["ilrma", "fastmnmf"])
def test_separate_keeps_output_order_after_talker_moves(method):
    mixture, references = simulate_conversation(lambda time: time % 8 > 4, move_seconds=41)
    result = separate(mixture, RATE, method=method)
    assert result.details["scene_starts"] == [0, pytest.approx(42, abs=3)]
    before, after = (
        match_sources(result.sources[interval], references[interval])
        for interval in (slice(38 * RATE), slice(46 * RATE, None))
    )
    assert before[0] == after[0]
    assert min(before[1], after[1]) > 12
    np.testing.assert_allclose(result.sources.sum(axis=1), mixture[:, 0] - mixture[:, 0].mean(), atol=1e-3)


@pytest.mark.parametrize("method", ["auto", "online-auxiva"])
def test_separate_output_is_independent_of_block_size(monkeypatch, method):
    mixture, options = simulate_scene(seconds=8)[0], {"method": method, "fft_size": 1000, "hop": 300}
    expected = separate(mixture, RATE, **options).sources
    monkeypatch.setattr(synthesis, "MAX_BLOCK_VALUES", 1)
    assert len(list(separate_recording(mixture, RATE, Options(**options)).blocks)) > 2
    np.testing.assert_allclose(separate(mixture, RATE, **options).sources, expected, atol=1e-5)


@pytest.mark.parametrize("max_block_values", [1, synthesis.MAX_BLOCK_VALUES])
def test_separate_online_past_the_excerpt_matches_one_pass(monkeypatch, max_block_values):
    mixture = simulate_scene(seconds=8)[0]
    options = {"method": "online-auxiva", "sources": 2, "fft_size": 1000, "hop": 300}
    options |= {"iterations": 0, "post_filter": False}  # The warm-up and the post-filter depend on the excerpt.
    expected = separate(mixture, RATE, **options).sources
    monkeypatch.setattr(memory, "EXCERPT_SECONDS_RANGE", (4, 4))
    monkeypatch.setattr(synthesis, "MAX_BLOCK_VALUES", max_block_values)
    sources = separate(mixture, RATE, **options).sources
    assert min(np.abs(sources[:, order] - expected).max() for order in ([0, 1], [1, 0])) < 1e-6


def test_online_filter_releases_the_filters_of_earlier_blocks(monkeypatch):
    monkeypatch.setattr(memory, "EXCERPT_SECONDS_RANGE", (2, 2))
    monkeypatch.setattr(synthesis, "MAX_BLOCK_VALUES", 1)
    options = Options(method="online-auxiva", sources=2, iterations=0, post_filter=False, fft_size=128, hop=64)
    blocks = separate_recording(simulate_scene(seconds=8)[0], RATE, options).blocks
    filter_counts = [
        sum(type(each) is DemixingFilter for each in gc.get_objects())
        for index, _ in enumerate(blocks)
        if index in (1, 6)
    ]
    assert filter_counts[1] <= filter_counts[0] + 2


def test_finish_requires_all_blocks():
    pending = separate_recording(simulate_scene()[0], RATE, Options(method="auxiva", plain=True, iterations=1))
    with pytest.raises(RuntimeError, match="consume all of its blocks"):
        pending.finish()
    assert np.concatenate(list(pending.blocks)).shape == pending.shape
    assert [(segment.start, segment.stop) for segment in pending.finish().analysis.segments] == [(0, pending.shape[0])]


class LoopedRecording:
    """A recording that repeats `audio` `repeat_count` times without storing the repetitions."""

    def __init__(self, audio, repeat_count):
        self.audio, self.shape = audio, (len(audio) * repeat_count, audio.shape[1])

    def __getitem__(self, sample_slice):
        return self.audio.take(np.arange(*sample_slice.indices(self.shape[0])), axis=0, mode="wrap")


def test_separate_recording_peak_memory_is_nearly_independent_of_length(monkeypatch):
    monkeypatch.setattr(preprocessor, "MAX_CACHED_VALUES", 200_000)
    monkeypatch.setattr(synthesis, "MAX_BLOCK_VALUES", 200_000)

    def measure_peak_bytes(repeat_count):
        tracemalloc.start()
        assert (
            sum(
                map(
                    len,
                    separate_recording(
                        LoopedRecording(simulate_scene()[0], repeat_count), RATE, Options(threads=1)
                    ).blocks,
                )
            )
            == 4 * RATE * repeat_count
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(150) < 1.3 * measure_peak_bytes(15)
