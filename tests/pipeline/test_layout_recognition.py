"""Recognition of close microphones, and the reference channels that follow from it."""

import numpy as np
import pytest

from bsscli import separate
from bsscli.dsp.masks import build_masking_stft, normalize_power
from bsscli.pipeline.analysis.close_microphones import compute_channel_levels, find_close_microphones
from bsscli.pipeline.analysis.microphone_layout import has_unequal_channels
from tests.support.simulated_conversations import simulate_conversation
from tests.support.simulated_podcasts import compute_track_snrs_db, simulate_podcast
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_images, simulate_scene

PODCAST = simulate_podcast()


def find_layout(audio):
    signals = normalize_power(np.ascontiguousarray(audio.T, np.float32))
    return find_close_microphones(compute_channel_levels(build_masking_stft(RATE).compute_stft(signals)))


def get_explained_pairs(layout):
    """Return each (source, channel) in which the source's bleed may be cancelled."""
    return {tuple(pair) for pair in np.argwhere(np.isfinite(layout.bleed_db)).tolist()}


@pytest.mark.parametrize("bleed_db", [-8, -15, -30])
def test_find_close_microphones_measures_margin_at_any_gain(bleed_db):
    layout = find_layout(simulate_podcast(bleed_db=bleed_db).mixture * [30, 0.1])
    assert layout.margin_db == pytest.approx(-2 * bleed_db, abs=4)
    assert get_explained_pairs(layout) == {(0, 1), (1, 0)}


@pytest.mark.parametrize("gains", [[1, 1], [1, 0.01]])
def test_find_close_microphones_rejects_array_at_any_gain(gains):
    assert find_layout(simulate_scene()[0] * gains) is None
    assert find_layout(simulate_conversation().mixture * gains) is None


def test_find_close_microphones_rejects_array_with_late_recorder():
    mixture = simulate_scene()[0].copy()
    mixture[:RATE, 1] = 0
    assert find_layout(mixture) is None


@pytest.mark.parametrize("gate_threshold", [0, 1e-4])
def test_find_close_microphones_recognizes_isolated_tracks(gate_threshold):
    assert find_layout(PODCAST.references * (np.abs(PODCAST.references) > gate_threshold)).margin_db > 80


def test_find_close_microphones_gives_silent_listener_no_source():
    layout = find_layout(simulate_podcast((0, 2, 0, 2), channel_count=3).mixture)
    assert get_explained_pairs(layout) == {(0, 1), (0, 2), (2, 0), (2, 1)}


def test_find_close_microphones_keeps_stereo_pair_from_explaining_itself():
    first, second = PODCAST.mixture.T
    pairs = get_explained_pairs(find_layout(np.column_stack([first, second, np.roll(second, 2)])))
    assert {(0, 1), (0, 2)} <= pairs
    assert not {(1, 2), (2, 1)} & pairs


def test_separate_counts_more_talkers_than_channels_at_directional_stereo_pair():
    talkers = simulate_podcast((0, 1, 2, 0, 2, 1), channel_count=3).references.T
    gains = np.array([[1, 0.42], [0.7, 0.7], [0.42, 1]])[:, :, None]
    mixture = (gains * simulate_images(talkers, [-45, 0, 45], 2, np.random.default_rng(0), echo=0.05)).sum(axis=0).T
    assert find_layout(mixture) is not None
    result = separate(mixture, RATE)
    assert (result.options["method"], result.sources.shape[1]) == ("guided-cacgmm", 3)


@pytest.mark.parametrize(("low_gain", "high_gain", "expected"), [(0.1, 0.7, True), (0.7, 0.01, False)])
def test_has_unequal_channels_uses_only_low_frequencies(low_gain, high_gain, expected):
    frequencies = np.linspace(0, 4000, 100)
    mixing = np.where(np.eye(2), 1 + 0j, np.where(frequencies <= 1000, low_gain, high_gain)[:, None, None])
    assert has_unequal_channels(mixing * [[30], [1]] * [1, 0.01], frequencies) is expected


@pytest.mark.parametrize("method", ["auto", "ilrma", "guided-cacgmm"])
def test_separate_ref_mic_auto_selects_own_for_close_microphones(method):
    result = separate(PODCAST.mixture, RATE, method=method, ref_mic="auto")
    assert result.options["ref_mic"] == "own"
    assert compute_track_snrs_db(result.sources, PODCAST.references).min() > 30


def test_separate_ref_mic_auto_selects_first_channel_for_array():
    mixture = simulate_scene()[0]
    sources = separate(mixture, RATE, ref_mic="auto").sources
    np.testing.assert_allclose(sources, separate(mixture, RATE, ref_mic=1).sources, atol=1e-5)


@pytest.mark.parametrize("options", [{"ref_mic": 1}, {"plain": True, "iterations": 10}])
def test_separate_projects_close_microphones_to_first_channel_on_request(options):
    result = separate(PODCAST.mixture, RATE, **options)
    assert result.options["method"] != "bleed-wiener"
    assert compute_mean_snr(result.sources.sum(axis=1, keepdims=True), PODCAST.mixture[:, :1]) > 50
