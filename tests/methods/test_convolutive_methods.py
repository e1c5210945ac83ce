"""`ilrma-t` and `ar-fastmnmf` in a reverberant room, scored against the direct sound and the early reflections."""

from functools import cache

import numpy as np
import pytest
from scipy.signal import fftconvolve

from bsscli import separate
from bsscli.dsp import wpe_order
from bsscli.pipeline import synthesis
from bsscli.pipeline.preprocessing import dereverberation
from tests.support.simulated_rooms import compute_mean_snr

RATE = 1000
BASE_METHODS = {"ilrma-t": "ilrma", "ar-fastmnmf": "fastmnmf"}
PLAIN_OPTIONS = {"sources": 2, "plain": True, "window_ms": 128, "iterations": 20}


@pytest.fixture(autouse=True)
def shorten_tap_selection(monkeypatch):
    monkeypatch.setattr(wpe_order, "MAX_TAP_COUNT", 20)
    monkeypatch.setattr(wpe_order, "SAMPLED_BIN_COUNT", 2)


@cache
def simulate_room(seconds=16):
    """Return the mixture, shape (samples, 2), and each source's first 50 ms of response at channel 1."""
    rng, times = np.random.default_rng(0), np.arange(RATE // 2) / RATE
    envelopes = np.repeat(rng.uniform(size=(2, 1, 4 * seconds)) ** 3, RATE // 4, axis=2)
    dry = rng.normal(size=envelopes.shape) * envelopes
    responses = 0.15 * rng.normal(size=(2, 2, len(times))) * np.exp(-9 * times)
    responses[..., 0] = [[1, 1], [1, -1]]
    images, early = (fftconvolve(dry, each, axes=2)[..., : dry.shape[2]] for each in (responses, responses[..., :50]))
    return np.float32(images.sum(axis=0).T + 1e-3 * rng.normal(size=(dry.shape[2], 2))), early[:, 0].T


@pytest.mark.parametrize("name", BASE_METHODS)
def test_joint_method_beats_cascade_and_moves_reverberation_to_residual(name):
    mixture, references = simulate_room()
    result = separate(mixture, RATE, method=name, sources=2)
    cascade = separate(mixture, RATE, method=BASE_METHODS[name], sources=2, dereverb=True)
    assert compute_mean_snr(result.sources, references) > compute_mean_snr(cascade.sources, references) + 0.5
    np.testing.assert_allclose(result.sources.sum(axis=1) + result.residual, mixture[:, 0], atol=1e-4)
    assert result.details["left_out"] == pytest.approx(result.residual.var() / mixture[:, 0].var(), rel=0.01)


@pytest.mark.parametrize("update", ["ip", "iss"])
def test_plain_ilrma_t_beats_ilrma(update):
    mixture, references = simulate_room()
    joint, base = (
        separate(mixture, RATE, method=name, update=update, **PLAIN_OPTIONS) for name in ("ilrma-t", "ilrma")
    )
    assert compute_mean_snr(joint.sources, references) > compute_mean_snr(base.sources, references) + 2


@pytest.mark.parametrize("name", BASE_METHODS)
def test_plain_joint_method_without_taps_equals_base_method(name):
    mixture = simulate_room()[0][: 3 * RATE]
    expected = separate(mixture, RATE, method=BASE_METHODS[name], **PLAIN_OPTIONS).sources
    np.testing.assert_array_equal(separate(mixture, RATE, method=name, taps=0, **PLAIN_OPTIONS).sources, expected)


@pytest.mark.parametrize("plain", [False, True])
def test_ilrma_t_keeps_short_clip(plain):
    mixture = simulate_room()[0][: RATE * 3 // 4]
    sources = separate(mixture, RATE, method="ilrma-t", sources=2, plain=plain, taps=32).sources
    assert sources.sum(axis=1).var() > 0.7 * mixture[:, 0].var()


@pytest.mark.parametrize(
    "options", [PLAIN_OPTIONS, {"sources": 2, "dereverb": False, "taps": 8}], ids=["plain", "default"]
)
def test_ilrma_t_is_independent_of_block_size_and_has_no_exact_filters(options, monkeypatch):
    monkeypatch.setattr(dereverberation, "CHUNK_SECONDS_RANGE", (4, 4))
    mixture = simulate_room()[0][: 8 * RATE]
    expected = separate(mixture, RATE, method="ilrma-t", ref_mic="all", **options)
    monkeypatch.setattr(synthesis, "MAX_BLOCK_VALUES", 1)
    actual = separate(mixture, RATE, method="ilrma-t", ref_mic="all", **options)
    np.testing.assert_allclose(actual.sources, expected.sources, atol=1e-3)
    assert actual.filters.demixing is None
