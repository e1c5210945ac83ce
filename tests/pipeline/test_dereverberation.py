"""Dereverberation alone, before a separation, and in a stream."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import fftconvolve

import bsscli
from bsscli.api.dereverberation import dereverberate
from bsscli.dsp.recursive_wpe import StreamingDereverberator
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing import dereverberation
from tests.support.audio_fixtures import FAST_OPTIONS
from tests.support.simulated_rooms import RATE, synthesize_speech
from tests.support.synthetic_music import synthesize_notes

LOW_RATE = 1000


@cache
def simulate_room(seconds=6, rate=LOW_RATE):
    """Return two reverberant channels at `rate`, and their first 50 ms of response, both (samples, 2)."""
    rng, times = np.random.default_rng(0), np.arange(rate // 3) / rate
    dry = rng.normal(size=seconds * rate) * np.repeat(rng.uniform(size=10 * seconds) ** 3, rate // 10)
    responses = 0.2 * rng.normal(size=(2, len(times))) * np.exp(-12 * times)
    responses[:, 0] = 1
    reverberant, early = (
        fftconvolve(dry[None], each)[:, : len(dry)].T for each in (responses, responses * (times < 0.05))
    )
    return np.float32(reverberant + 1e-3 * rng.normal(size=early.shape)), early


def compute_snr_db(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / (np.sum((expected - actual) ** 2) + 1e-20))


def compute_gain_db(output, samples=slice(None), seconds=6):
    audio, early = (each[samples, : output.shape[1]] for each in simulate_room(seconds))
    return compute_snr_db(early, output[samples]) - compute_snr_db(early, audio)


@pytest.mark.parametrize(("channels", "min_gain_db"), [(0, 1), ([0, 1, 1], 5)], ids=str)
def test_dereverberate_removes_late_reverberation(channels, min_gain_db):
    assert compute_gain_db(dereverberate(simulate_room()[0][:, channels], LOW_RATE)[:, :2]) > min_gain_db


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_dereverberate_is_independent_of_level(scale):
    assert compute_gain_db(dereverberate(scale * simulate_room()[0], LOW_RATE) / scale) > 5


def test_dereverberate_preserves_digital_silence():
    audio = simulate_room()[0].copy()
    audio[2 * LOW_RATE : 3 * LOW_RATE] = 0
    output = dereverberate(audio, LOW_RATE)
    assert not output[round(2.05 * LOW_RATE) : round(2.95 * LOW_RATE)].any()
    assert compute_gain_db(output, slice(4 * LOW_RATE, None)) > 4
    assert not dereverberate(np.zeros((LOW_RATE, 16)), LOW_RATE).any()


@pytest.mark.parametrize("sample_count", [2, 100, LOW_RATE // 2])
def test_dereverberate_keeps_short_clip(sample_count):
    audio = simulate_room()[0][:sample_count]
    np.testing.assert_array_equal(dereverberate(audio, LOW_RATE), audio)


@pytest.mark.parametrize(
    "synthesize", [lambda *args: synthesize_speech(1, *args)[0], synthesize_notes], ids=["speech", "notes"]
)
def test_dereverberate_keeps_dry_recording(synthesize):
    audio = synthesize(4, np.random.default_rng(0))[:, None]
    assert compute_snr_db(audio, dereverberate(audio, RATE)) > 25


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [([], RATE, "empty"), ([0, np.nan], RATE, "finite"), (np.ones((20, 17)), RATE, "17"), ([0.0], 10, "rate 10")],
)
def test_dereverberate_rejects_invalid_input(audio, rate, message):
    with pytest.raises(bsscli.InputError, match=message):
        dereverberate(audio, rate)


def test_late_reverberation_crossfades_chunks_estimated_once(monkeypatch):
    calls, signals = [], np.random.default_rng(0).normal(size=(1, 100_001)).astype(np.float32)
    monkeypatch.setattr(dereverberation, "estimate_reverberation", lambda chunk, _: calls.append(1) or chunk.copy())
    reverberation = dereverberation.LateReverberation.from_signals(
        signals.T.shape, 1000, lambda start, stop: signals[:, start:stop]
    )
    blocks = [reverberation[start : start + 777] for start in range(0, signals.shape[1], 777)]
    np.testing.assert_allclose(np.vstack(blocks), signals.T, atol=1e-5)
    assert len(calls) == 3


@pytest.mark.parametrize("options", [FAST_OPTIONS, FAST_OPTIONS | {"plain": False}], ids=["plain", "post_filter"])
def test_separate_moves_reverberation_to_residual(options):
    audio = simulate_room()[0]
    result = bsscli.separate(audio, LOW_RATE, sources=2, dereverb=True, **options)
    total = result.sources.sum(axis=1)
    assert compute_gain_db(total[:, None]) > 5
    np.testing.assert_allclose(total + result.residual, audio[:, 0], atol=1e-4)
    assert result.details["left_out"] == pytest.approx(result.residual.var() / audio[:, 0].var(), rel=0.01)


def test_separate_keeps_transient_out_of_prediction():
    rate = 2000
    audio = simulate_room(rate=rate)[0].copy()
    audio[3 * rate : 3 * rate + 40, 0] += 100 * np.random.default_rng(0).normal(size=40)
    result = bsscli.separate(audio, rate, sources=2, dereverb=True, **FAST_OPTIONS | {"plain": False})
    assert any("short, loud event" in warning for warning in result.warnings)
    assert np.abs(result.residual).max() < np.abs(simulate_room(rate=rate)[0]).max()


def test_stream_dereverberates_without_added_latency():
    audio, outputs = simulate_room(10)[0], []
    for split_indices in [[], [0, 1, 7, 333, 5000]]:
        stream = bsscli.Stream(LOW_RATE, 2, dereverb=True)
        outputs.append(np.vstack([*map(stream.process, np.split(audio, split_indices)), stream.flush()]))
    assert stream.delay == bsscli.Stream(LOW_RATE, 2).delay
    np.testing.assert_array_equal(*outputs)
    assert compute_gain_db(outputs[0].sum(axis=1, keepdims=True), slice(7 * LOW_RATE, None), 10) > 3


@use_threads(1)
def test_streaming_dereverberator_resumes_after_digital_silence():
    audio, dereverberator = simulate_room(10)[0], StreamingDereverberator(LOW_RATE, 2)
    dereverberator.process(audio.T)
    assert not dereverberator.process(np.zeros((2, 2 * LOW_RATE), np.float32))[:, LOW_RATE // 10 :].any()
    assert compute_gain_db(dereverberator.process(audio[: 2 * LOW_RATE].T).T, slice(2 * LOW_RATE), 10) > 3
