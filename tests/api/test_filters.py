import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import bsscli
from bsscli.api import separation
from bsscli.config import limits
from bsscli.pipeline import fixed_filters
from tests.support.audio_fixtures import FAST_OPTIONS, RATE, make_instantaneous_mixture
from tests.support.simulated_conversations import simulate_conversation
from tests.support.simulated_podcasts import compute_track_snrs_db, simulate_podcast
from tests.support.simulated_recorders import compute_snr_db, record, simulate_close_microphones
from tests.support.simulated_rooms import compute_mean_snr, simulate_scene

MIXTURE, SOURCES = make_instantaneous_mixture()
WITH_DEAD_CHANNEL = np.insert(MIXTURE * [1, 0.03] + 0.01, 0, 0, axis=1)


@pytest.fixture(scope="module")
def filters():
    return bsscli.separate(MIXTURE, RATE, **FAST_OPTIONS).filters


@pytest.mark.parametrize(
    ("audio", "options"),
    [
        (WITH_DEAD_CHANNEL, FAST_OPTIONS | {"ref_mic": "all"}),
        (MIXTURE, FAST_OPTIONS | {"reference": SOURCES}),
        (MIXTURE, FAST_OPTIONS | {"reference": SOURCES[:, ::-1]}),
        (MIXTURE, {"method": "fastica", "ref_mic": "own", "channels": [2, 1]}),
        (simulate_scene(2, 3, 1.0)[0], FAST_OPTIONS | {"method": "ilrma-shared", "sources": 2, "iterations": 2}),
    ],
)
def test_apply_reproduces_linear_method_at_any_level(audio, options, monkeypatch, tmp_path):
    result = bsscli.separate(audio, RATE, **options)
    result.filters.save(tmp_path / "filters")
    loaded = bsscli.load_filters(tmp_path / "filters")
    monkeypatch.setattr(fixed_filters, "MAX_BLOCK_VALUES", 9000)
    assert compute_snr_db(result.sources, 1000 * loaded.apply(audio / 1000, RATE)) > 80
    assert loaded.demixing.shape == (len(loaded.frequencies), 2, audio.shape[1])
    assert np.allclose(loaded.demixing @ loaded.mixing, np.eye(2), atol=1e-6)
    gains = loaded.mixing[:, loaded.microphones[:, 0], [0, 1]]
    assert np.allclose(gains[..., None] * loaded.demixing, loaded.coefficients[:, :, 0], atol=1e-4)


def test_apply_reproduces_band_limited_separation():
    spectrum = np.fft.rfft(MIXTURE * np.hanning(len(MIXTURE))[:, None], axis=0)
    audio = np.fft.irfft(spectrum * (np.arange(len(spectrum)) < len(spectrum) / 2)[:, None], axis=0)
    audio += 3e-5 * np.random.default_rng(0).normal(size=audio.shape)
    result = bsscli.separate(audio, RATE, method="auxiva", sources=2, fft_size=256, iterations=2, post_filter=False)
    assert result.filters.frequencies[-1] < 0.4 * RATE
    assert compute_snr_db(result.sources, result.filters.apply(audio)) > 80


def test_filters_of_conversation_separate_later_turns():
    conversation, length = simulate_conversation((0, 1, 0, 1)), 6 * RATE
    result = bsscli.separate(conversation.mixture[:length], RATE, rttm=[("a", 0, 3.4), ("b", 3, 6)])
    assert (result.options["method"], result.filters.demixing) == ("guided-cacgmm", None)
    assert compute_mean_snr(result.filters.apply(conversation.mixture[length:]), conversation.references[length:]) > 10


def test_filters_of_close_microphones_cancel_later_bleed():
    podcast, length = simulate_podcast(), 4 * RATE
    filters = bsscli.separate(podcast.mixture[:length], RATE, method="bleed-wiener").filters
    mixture, references = podcast.mixture[length:], podcast.references[length:]
    gains_db = compute_track_snrs_db(filters.apply(mixture), references) - compute_track_snrs_db(mixture, references)
    assert gains_db.min() > 6


def test_filters_are_fitted_on_first_use_from_a_private_copy(monkeypatch):
    audio, options = MIXTURE.astype(np.float32), FAST_OPTIONS | {"method": "fastmnmf", "iterations": 3}
    with monkeypatch.context() as patch:
        patch.delattr(separation, "derive_filters")
        result = bsscli.separate(audio, RATE, **options)
    expected = pickle.loads(pickle.dumps(result)).filters.coefficients
    audio[:] = result.sources[:] = 0
    assert np.array_equal(result.filters.coefficients, expected)


def test_filters_warn_that_they_do_not_dereverberate():
    filters = bsscli.separate(MIXTURE, RATE, dereverb=True, **FAST_OPTIONS).filters
    assert filters.demixing is None
    assert "do not dereverberate" in filters.warnings[0]


def test_filters_warn_of_a_gain_change():
    audio = simulate_scene(seconds=12)[0].copy()
    audio[6 * RATE :, 1] *= 0.1
    filters = bsscli.separate(audio, RATE, method="auxiva", sources=2, fft_size=256, iterations=1).filters
    assert filters.demixing is None
    assert "a gain changes" in filters.warnings[0]


def test_filters_reject_channels_that_were_synchronized():
    first, second = simulate_close_microphones()[:, : 8 * RATE]
    late = record(second, offset_seconds=0.5)
    audio = np.column_stack([first[: len(late)], late])
    result = bsscli.separate(audio, RATE, sync=True, **FAST_OPTIONS | {"iterations": 1})
    with pytest.raises(bsscli.InputError, match="share one clock"):
        result.filters.apply(audio)


@pytest.mark.parametrize(
    ("audio", "rate", "message"),
    [
        (MIXTURE, 16_000, "for 2 channels at 8000 Hz, .* has 2 channels at 16000 Hz"),
        (WITH_DEAD_CHANNEL, None, "for 2 channels .* has 3 channels"),
        (MIXTURE * [1, np.nan], None, "Channel 2 is not finite"),
        (MIXTURE[:0], None, "empty"),
    ],
)
def test_apply_rejects_other_setup(filters, audio, rate, message):
    with pytest.raises(bsscli.InputError, match=message):
        filters.apply(audio, rate)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"kind": "bss idlma model"}, "not a file of filters"),
        ({"microphones": [[1], [3]]}, "damaged"),
        ({"names": ["a"]}, "damaged"),
        ({"hop": 1}, "damaged"),
        ({"fft_size": 128}, "damaged"),
        ({"rate": 0}, "damaged"),
        ({"coefficients": np.full((129, 2, 1, 2), np.nan, np.complex64)}, "damaged"),
        ({"coefficients": np.array([print], object)}, "damaged"),
        ({"mixing": np.ones((129, 2))}, "damaged"),
    ],
)
def test_load_filters_rejects_invalid_content(filters, tmp_path, changes, message):
    filters.save(path := tmp_path / "filters.npz")
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    header = json.loads(arrays.pop("header").item())
    (arrays if changes.keys() <= arrays.keys() else header).update(changes)
    np.savez(path, header=json.dumps(header), **arrays)
    with pytest.raises(bsscli.UsageError, match=message):
        bsscli.load_filters(path)


def test_load_filters_limits_stored_and_decompressed_size(filters, tmp_path, monkeypatch):
    filters.save(tmp_path / "stored.npz")
    with zipfile.ZipFile(tmp_path / "compressed.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("coefficients.npy", bytes(20_000))
    monkeypatch.setattr(limits, "MAX_FILTERS_BYTES", 10_000)
    for name in ("stored.npz", "compressed.npz"):
        with pytest.raises(bsscli.UsageError, match="exceeds the limit"):
            bsscli.load_filters(tmp_path / name)
