"""Counting, diarization and guided separation of talkers who take turns."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import resample_poly

from bsscli import InputError, Turn, separate
from bsscli.pipeline import chunked_estimation
from bsscli.pipeline.analysis import scanning
from tests.support.simulated_conversations import simulate_conversation
from tests.support.simulated_rooms import RATE, compute_mean_snr, match_sources, simulate_scene

MEETING = simulate_conversation()
"""Three talkers on two channels."""
NOISY_MEETING = simulate_conversation(snr_db=20)
DIALOG = simulate_conversation((0, 1))
MIN_SNR_DB = 20


@cache
def separate_noisy_meeting():
    return separate(NOISY_MEETING.mixture, RATE, threads=1)


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(scanning, "MAX_CHUNK_SECONDS", 10)
    monkeypatch.setattr(chunked_estimation, "CHUNK_SECONDS_RANGE", (8, 8))


def assert_matches_conversation(result, conversation):
    outputs, snr_db = match_sources(result.sources, conversation.references)
    assert result.sources.shape == conversation.references.shape
    assert snr_db > MIN_SNR_DB
    assert result.turns == [
        Turn(outputs[turn.source], pytest.approx(turn.start, abs=0.5), pytest.approx(turn.end, abs=0.5))
        for turn in conversation.turns
    ]


@pytest.mark.parametrize(("talker_sequence", "channel_count"), [((0, 1, 2, 0, 2, 1), 2), ((0, 1, 2, 3, 1, 3, 0, 2), 3)])
def test_separate_finds_more_talkers_than_channels_and_their_turns(talker_sequence, channel_count):
    conversation = simulate_conversation(talker_sequence, channel_count)
    result = separate(conversation.mixture, RATE)
    assert_matches_conversation(result, conversation)
    assert result.options["method"] == "guided-cacgmm"
    assert result.details["analysis"]["estimated_count"] == channel_count + 1
    assert not result.warnings


def test_separate_gives_one_output_for_one_talker_in_stereo():
    monolog = simulate_conversation((0,))
    result = separate(monolog.mixture, RATE)
    assert_matches_conversation(result, monolog)
    assert any("Only one source" in warning for warning in result.warnings)


@pytest.mark.parametrize("is_panned", [False, True])
def test_separate_denoises_one_voice_without_warning(is_panned):
    monolog = simulate_conversation((0,))
    voice = monolog.references[:, :1]
    clean = voice * [1, 0.8] if is_panned else monolog.mixture
    mixture = clean + 0.5 * voice.std() * np.random.default_rng(0).standard_normal(clean.shape)
    result = separate(mixture, RATE)
    assert compute_mean_snr(result.sources, voice) > compute_mean_snr(mixture[:, :1], voice) + 5
    assert not result.warnings


def test_separate_moves_noise_to_residual():
    result, channel = separate_noisy_meeting(), NOISY_MEETING.mixture[:, 0]
    np.testing.assert_allclose(result.sources.sum(axis=1) + result.residual, channel, atol=1e-6)
    final_pause = slice(-RATE // 4, None)
    assert result.sources[final_pause].sum(axis=1).var() < 0.1 * channel[final_pause].var()
    assert result.details["analysis"]["noise_db"] == pytest.approx(-20, abs=1.5)


def test_separate_without_denoising_sums_to_channel():
    result, channel = separate(NOISY_MEETING.mixture, RATE, denoise=False), NOISY_MEETING.mixture[:, 0]
    np.testing.assert_allclose(result.sources.sum(axis=1), channel - channel.mean(), atol=2e-6)
    assert result.residual is None
    noisy_db, denoised_db = (
        compute_mean_snr(each.sources, NOISY_MEETING.references) for each in (result, separate_noisy_meeting())
    )
    assert 12 < noisy_db < denoised_db


def test_separate_repeats_from_resolved_options_on_other_thread_count():
    expected = separate_noisy_meeting()
    result = separate(NOISY_MEETING.mixture, RATE, threads=3, **expected.options)
    assert np.array_equal(result.sources, expected.sources)
    assert result.turns == expected.turns


@pytest.mark.usefixtures("short_chunks")
def test_separate_keeps_talker_of_late_chunk_in_one_output():
    conversation = simulate_conversation((0, 1, 0, 1, 0, 1, 2, 0, 2))
    assert_matches_conversation(separate(conversation.mixture, RATE), conversation)


@pytest.mark.parametrize("pause_noise_level", [0, 3e-4])
def test_separate_finds_conversation_in_recording_that_is_mostly_pause(pause_noise_level):
    pause = pause_noise_level * np.random.default_rng(0).normal(size=(70 * RATE, 2))
    result = separate(np.concatenate([pause, MEETING.mixture]), RATE)
    assert result.sources.shape[1] == 3
    assert compute_mean_snr(result.sources[len(pause) :], MEETING.references) > MIN_SNR_DB
    assert result.details["analysis"]["noise_db"] > -40


@pytest.mark.parametrize("method", ["auto", "guided-cacgmm", "ilrma"])
@pytest.mark.parametrize("gains", [(1, 0.4), (0.4, 1)])
def test_separate_takes_count_order_and_names_from_rttm(method, gains):
    """Whichever talker is louder, the first to speak is the first output."""
    envelope = np.interp(np.arange(len(DIALOG.mixture)) / RATE, [2.9, 3.5], gains)[:, None]
    result = separate(DIALOG.mixture * envelope, RATE, method=method, rttm=[("alice", 3, 6.4), ("zoe", 0, 3.4)])
    outputs, snr_db = match_sources(result.sources, DIALOG.references * envelope)
    assert outputs == [0, 1]
    assert snr_db > 15
    assert [source["name"] for source in result.source_details] == ["zoe", "alice"]
    assert result.details["analysis"]["count_origin"] == "given"


def test_separate_rejects_rttm_with_more_talkers_than_method_separates():
    with pytest.raises(InputError, match=r"ilrma cannot find 3 sources with 2 usable channels.*guided-cacgmm"):
        separate(MEETING.mixture, RATE, method="ilrma", rttm=MEETING.rttm_rows)


def test_separate_warns_if_method_caps_estimated_count():
    result = separate(MEETING.mixture, RATE, method="auxiva", fft_size=512, iterations=1)
    assert result.sources.shape[1] == 2
    assert result.details["analysis"]["estimated_count"] == 3
    assert any("3 sources were found, but auxiva separates at most 2" in warning for warning in result.warnings)


def test_guided_cacgmm_rejects_simultaneous_sources_without_rttm():
    with pytest.raises(InputError, match=r"needs sources that take turns.*rttm"):
        separate(simulate_scene()[0], RATE, method="guided-cacgmm")


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("variant", "min_snr_db"), [("wiener", 18), ("mask", 10), ("mvdr", 10)])
def test_guided_cacgmm_variant_separates_at_every_ref_mic(variant, min_snr_db, plain):
    options = {"method": "guided-cacgmm", "variant": variant, "plain": plain, "rttm": DIALOG.rttm_rows}
    sources = separate(DIALOG.mixture, RATE, ref_mic="all", **options).sources
    assert compute_mean_snr(sources[:, :, 0], DIALOG.references) > min_snr_db
    assert compute_mean_snr(sources.sum(axis=1)[:, 1:], DIALOG.mixture[:, 1:]) > min_snr_db


@pytest.mark.parametrize("duration", [0.001, 0.1])
def test_guided_cacgmm_gives_spurious_brief_turn_little_of_another_talker(duration):
    sources = separate(DIALOG.mixture, RATE, rttm=[*DIALOG.rttm_rows, ("brief", 5, 5 + duration)]).sources
    assert sources.shape[1] == 3
    assert compute_mean_snr(sources[:, :2], DIALOG.references) > 12


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("rate", "channel_count", "seconds", "padding_seconds", "rows"),
    [
        pytest.param(RATE, 2, 0.5, 0, [("a", 0, 0.2), ("b", 0.2, 0.4), ("c", 0.4, 0.5)], id="shortest"),
        pytest.param(1000, 2, 0.5, 0, [("a", 0, 0.3), ("b", 0.2, 0.5)], id="1 kHz"),
        pytest.param(96_000, 2, 0.6, 0, [("a", 0, 0.3), ("b", 0.2, 0.6)], id="96 kHz"),
        pytest.param(2000, 16, 1, 0, [("a", 0, 0.6), ("b", 0.5, 1)], id="16 channels"),
        pytest.param(RATE, 2, 1, 0, [("a", 0, 1), ("b", 0, 1)], id="identical turns"),
        pytest.param(1000, 2, 2, 28, [("a", 0, 2), ("b", 28, 29)], id="silent chunks"),
    ],
)
def test_guided_cacgmm_loses_no_audio_of_unusual_input(rate, channel_count, seconds, padding_seconds, rows, plain):
    audio = resample_poly(simulate_conversation((0,), channel_count).mixture[: round(seconds * RATE)], rate, RATE)
    audio += 1e-3 * np.random.default_rng(0).normal(size=audio.shape)
    audio = np.pad(audio, ((0, padding_seconds * rate), (0, 0)))
    sources = separate(audio, rate, method="guided-cacgmm", rttm=rows, plain=plain, denoise=False).sources
    assert sources.shape == (len(audio), len(rows))
    np.testing.assert_allclose(sources.sum(axis=1), audio[:, 0] - audio[:, 0].mean(), atol=2e-6)


def test_separate_limits_the_count_to_the_channels_for_an_option_of_ilrma():
    result = separate(simulate_conversation().mixture, RATE, bases=2)
    assert (result.options["method"], result.sources.shape[1]) == ("ilrma", 2)
    assert any("3 sources were found" in warning for warning in result.warnings)


def test_separate_passes_a_long_digital_silence():
    mixture = simulate_conversation((0, 1, 0, 1)).mixture
    sources = separate(np.vstack([mixture, np.zeros((150 * RATE, 2)), mixture]), RATE, method="auxiva").sources
    assert np.abs(sources[len(mixture) + RATE : -len(mixture) - RATE]).max() < 1e-3 * np.abs(sources).max()


def test_separate_warns_that_simultaneous_sources_are_not_denoised():
    result = separate(simulate_scene()[0], RATE, sources=2, denoise=True)
    assert any("denoise=True" in warning for warning in result.warnings)
