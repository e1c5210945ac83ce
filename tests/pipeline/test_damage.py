"""Bumps, dropouts and gain changes."""

from functools import cache

import numpy as np
import pytest

from bsscli import separate
from bsscli.pipeline.preprocessing.channel_statistics import compute_channel_statistics
from bsscli.pipeline.preprocessing.damage_detection import find_damage
from bsscli.progress import ignore_progress
from tests.support.simulated_podcasts import simulate_podcast
from tests.support.simulated_rooms import RATE, match_sources, simulate_images, synthesize_speech

SECONDS, ONSET = 10, 6 * RATE


@cache
def simulate_array(channel_count=2, seed=0):
    """Return the mixture, shape (samples, channels), and the images at the first channel."""
    rng = np.random.default_rng(seed)
    images = simulate_images(synthesize_speech(2, SECONDS, rng), [-40, 30], channel_count, rng)
    images *= 0.1 / np.abs(images).max()
    mixture = images.sum(axis=0).T
    return mixture + 3e-5 * rng.normal(size=mixture.shape), images[:, 0].T


def add_damage(mixture, kind, channel):
    damaged, rng = mixture.copy(), np.random.default_rng(1)
    if kind == "dropout":
        damaged[ONSET:, channel] = 1e-6 * rng.normal(size=len(mixture) - ONSET)
    elif kind == "gain":
        damaged[ONSET:, channel] *= 0.35
    else:
        damaged[ONSET : ONSET + RATE // 8, channel] += 0.8 * np.sin(np.arange(RATE // 8) * 2 * np.pi * 90 / RATE)
    return damaged


def detect_damage(mixture):
    channels = list(range(mixture.shape[1]))
    return find_damage(compute_channel_statistics(mixture, RATE, channels, ignore_progress), channels, len(mixture))


@pytest.mark.parametrize("seed", range(6))
def test_find_damage_finds_none_in_clean_recordings(seed):
    assert detect_damage(simulate_array(2 + seed % 3, seed)[0]) == ()
    assert detect_damage(simulate_podcast(bleed_db=-10 - 8 * seed, seed=seed).mixture) == ()


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.parametrize("kind", ["dropout", "gain", "transient"])
def test_find_damage_names_the_kind_channel_and_time(kind, channel):
    (damage,) = detect_damage(add_damage(simulate_array(3, channel)[0], kind, channel))
    assert (damage.kind, damage.channel) == (kind, channel)
    assert damage.start == pytest.approx(ONSET, abs=0.3 * RATE)
    assert damage.gain_db == pytest.approx(20 * np.log10(0.35) * (kind == "gain"), abs=1)


@pytest.mark.parametrize("kind", ["dropout", "gain", "transient"])
def test_separate_keeps_the_quality_of_the_intact_part(kind):
    (mixture, references), intact = simulate_array(), slice(ONSET - RATE // 2)
    expected_db = match_sources(separate(mixture[:ONSET], RATE).sources[intact], references[intact])[1]
    result = separate(add_damage(mixture, kind, 1), RATE)
    assert match_sources(result.sources[intact], references[intact])[1] > expected_db - 3
    assert any(warning.startswith("Channel ") for warning in result.warnings)
    assert [each["kind"] for channel in result.details["analysis"]["channels"] for each in channel["damage"]] == [kind]


def test_separate_does_not_amplify_a_bump():
    damaged = add_damage(simulate_array()[0], "transient", 0)
    sources = separate(damaged, RATE).sources
    assert np.abs(sources).max() <= np.abs(damaged).max()
    np.testing.assert_allclose(sources.sum(axis=1)[ONSET : ONSET + 500], damaged[ONSET : ONSET + 500, 0], atol=1e-3)


def test_separate_outputs_the_working_channel_after_the_reference_dies():
    mixture, later = simulate_array()[0], slice(ONSET + RATE // 2, None)
    total = separate(add_damage(mixture, "dropout", 0), RATE).sources.sum(axis=1)
    assert np.corrcoef(total[later], mixture[later, 1])[0, 1] > 0.99


def test_separate_continues_with_the_remaining_channels():
    (mixture, references), later = simulate_array(4), slice(ONSET + RATE // 2, None)
    sources = separate(add_damage(mixture, "dropout", 0), RATE, sources=2).sources
    assert match_sources(sources[later], references[later])[1] > 10


def test_separate_keeps_a_close_track_after_another_microphone_dies():
    mixture, later = simulate_podcast((0, 1, 0, 1, 0, 1)).mixture, slice(ONSET + RATE // 2, None)
    result = separate(add_damage(mixture, "dropout", 0), RATE)
    assert "Channel 1 has no signal" in result.warnings[0]
    np.testing.assert_allclose(result.sources[later, 1], mixture[later, 1], atol=1e-3 * np.abs(mixture).max())
