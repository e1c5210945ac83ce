"""The method `bleed-wiener`, which `auto` selects for close microphones."""

from pathlib import Path

import numpy as np
import pytest

from bsscli import InputError, UsageError, separate
from bsscli.pipeline import chunked_estimation
from tests.support.audio_fixtures import PODCAST_DIRECTORY, load_report, read_audio_file
from tests.support.simulated_podcasts import compute_track_snrs_db, simulate_podcast
from tests.support.simulated_rooms import RATE, simulate_scene, synthesize_speech

PODCAST = simulate_podcast()
ISOLATED_TRACKS = PODCAST.references - PODCAST.references.mean(axis=0)


def separate_tracks(mixture):
    """Return the default outputs, which must be one track per channel, without a warning."""
    result = separate(mixture, RATE)
    assert (result.options["method"], result.sources.shape, result.warnings) == ("bleed-wiener", mixture.shape, [])
    return result.sources


def compute_improvements_db(mixture, references):
    """Return each track's SNR improvement. The outputs have no DC offset, so the references' is removed."""
    mixture, references = mixture - mixture.mean(axis=0), references - references.mean(axis=0)
    return compute_track_snrs_db(separate_tracks(mixture), references) - compute_track_snrs_db(mixture, references)


@pytest.mark.parametrize(("bleed_db", "min_improvement_db"), [(-8, 25), (-30, 15), (-50, 3)])
def test_separate_improves_every_track(bleed_db, min_improvement_db):
    podcast = simulate_podcast(bleed_db=bleed_db)
    assert compute_improvements_db(podcast.mixture, podcast.references).min() > min_improvement_db


def test_separate_keeps_channel_order_and_gains():
    podcast, gains = simulate_podcast((2, 0, 1), channel_count=3), [1, 0.05, 3]
    assert compute_improvements_db(podcast.mixture * gains, podcast.references * gains).min() > 25


def test_separate_writes_track_for_silent_listener():
    podcast = simulate_podcast((0, 2, 0, 2), channel_count=3)
    assert compute_improvements_db(podcast.mixture, podcast.references).min() > 8


@pytest.mark.parametrize("seed", range(6))
def test_separate_degrades_no_track_in_random_scene(seed):
    rng = np.random.default_rng(seed)
    channel_count = int(rng.integers(2, 5))
    talker_sequence = (*rng.permutation(channel_count).tolist(), *rng.integers(channel_count, size=2).tolist())
    podcast = simulate_podcast(talker_sequence, channel_count, rng.uniform(-50, -8), seed)
    gains = 10 ** rng.uniform(-1, 1, channel_count)
    assert compute_improvements_db(podcast.mixture * gains, podcast.references * gains).min() > 0


@pytest.mark.parametrize("takes_turns", [True, False])
def test_separate_leaves_isolated_tracks_unchanged(takes_turns):
    tracks = ISOLATED_TRACKS if takes_turns else 0.05 * synthesize_speech(2, 4, np.random.default_rng(0)).T
    np.testing.assert_allclose(separate_tracks(tracks), tracks - tracks.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("delay_seconds", [0.1, 0.5])
def test_separate_cancels_echo_without_synchronization_warning(delay_seconds):
    mixture, delay = ISOLATED_TRACKS.copy(), round(delay_seconds * RATE)
    mixture[delay:, 1] += 0.3 * ISOLATED_TRACKS[:-delay, 0]
    assert compute_track_snrs_db(separate_tracks(mixture), ISOLATED_TRACKS).min() > 40


def test_separate_improves_every_track_across_chunks(monkeypatch):
    monkeypatch.setattr(chunked_estimation, "CHUNK_SECONDS_RANGE", (6, 6))
    podcast = simulate_podcast((0, 1) * 4)
    assert compute_improvements_db(podcast.mixture, podcast.references).min() > 25


@pytest.mark.parametrize(
    ("mixture", "options", "error", "cause"),
    [
        (simulate_scene()[0], {}, InputError, "omit method"),
        (PODCAST.mixture, {"sources": 1}, InputError, "omit sources"),
        (PODCAST.mixture, {"ref_mic": 1}, UsageError, "omit ref_mic"),
        (PODCAST.mixture, {"window_ms": 64}, UsageError, "window_ms"),
    ],
)
def test_bleed_wiener_rejects_array_and_conflicting_options(mixture, options, error, cause):
    with pytest.raises(error, match=cause):
        separate(mixture, RATE, method="bleed-wiener", **options)


def test_separate_removes_bleed_from_podcast_sample(bss):
    filenames, rate = ["anna.wav", "ben.wav"], 16_000
    bss("separate --name-template {name} --merge", *(PODCAST_DIRECTORY / filename for filename in filenames))
    (output_directory,) = Path("separated").iterdir()
    assert load_report(output_directory)["options"]["method"] == "bleed-wiener"
    inputs, outputs = (
        np.column_stack([read_audio_file(directory / filename) for filename in filenames])
        for directory in (PODCAST_DIRECTORY, output_directory)
    )
    for talker, solo_interval in enumerate([slice(0, round(2.5 * rate)), slice(round(4.5 * rate), 6 * rate)]):
        before, after = inputs[solo_interval], outputs[solo_interval]
        assert compute_track_snrs_db(after, before)[talker] > 25
        assert 20 * np.log10(before.std(axis=0) / after.std(axis=0))[1 - talker] > 30
