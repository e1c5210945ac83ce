"""Offline separation of degenerate recordings, and the effect of each option."""

import numpy as np
import pytest
from scipy.signal import resample_poly

from bsscli import InputError, UsageError, separate
from bsscli.dsp.stft import Stft
from bsscli.pipeline.postprocessing import tracking_filter
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_images, simulate_scene, synthesize_speech

MIXTURE, REFERENCES = simulate_scene()
LEFT, RIGHT = MIXTURE.T
CONVERTER_NOISE = 3e-5 * np.random.default_rng(0).normal(size=(2, len(MIXTURE)))
MIN_SNR_DB = 15
"""The unmodified mixture reaches about 20 dB."""


def stack_channels(*channels):
    return np.column_stack(channels)


@pytest.mark.parametrize("gains", [(1e-4, 1e-4), (1e-25, 1e-25), (1e25, 1e25), (1, 0.01), (-3, 1)])
def test_separate_is_invariant_to_channel_gains(gains):
    assert compute_mean_snr(separate(MIXTURE * gains, RATE).sources.astype(float) / gains[0], REFERENCES) > MIN_SNR_DB


def test_separate_sources_sum_to_input_without_dc_offset():
    sources = separate(MIXTURE + np.array([0.3, -0.2]), RATE).sources
    np.testing.assert_allclose(sources.sum(axis=1), LEFT - LEFT.mean(), atol=2e-6)
    assert compute_mean_snr(sources, REFERENCES) > MIN_SNR_DB


def test_separate_preserves_digital_silence():
    def pad_with_silence(audio):
        return np.pad(audio, ((3 * RATE, 5 * RATE), (0, 0)))

    sources = separate(pad_with_silence(MIXTURE), RATE).sources
    assert compute_mean_snr(sources, pad_with_silence(REFERENCES)) > MIN_SNR_DB
    assert np.abs(sources[-RATE:]).max() < 1e-3


@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_separate_band_limited_input_keeps_snr_and_sum(rate):
    audio = np.round(resample_poly(MIXTURE, rate, RATE) * 2**15) / 2**15
    sources = separate(audio, rate).sources
    assert compute_mean_snr(sources, resample_poly(REFERENCES, rate, RATE)) > MIN_SNR_DB
    np.testing.assert_allclose(sources.sum(axis=1), audio[:, 0] - audio[:, 0].mean(), atol=2e-6)


def test_separate_covers_frequencies_above_search_band():
    rng, rate = np.random.default_rng(1), 6 * RATE
    envelopes = np.repeat(rng.uniform(size=(2, 30)) ** 4, rate // 10, axis=1)
    images = simulate_images(envelopes * rng.normal(size=envelopes.shape), [-45, 40], 2, rng)
    sources = separate(images.sum(axis=0).T, rate).sources
    assert compute_mean_snr(np.diff(sources, 4, axis=0), np.diff(images[:, 0].T, 4, axis=0)) > MIN_SNR_DB


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        (LEFT, {}, "mono"),
        (MIXTURE[:0], {}, "empty"),
        (MIXTURE[:1000], {}, "too short"),
        (np.pad(MIXTURE[5000:6000], ((RATE, 0), (0, 0))), {}, "between the silences is too short"),
        (0 * MIXTURE, {}, "silent"),
        (CONVERTER_NOISE.T, {}, "converter noise"),
        (stack_channels(LEFT, 0.4 * LEFT), {}, "same signal twice"),
        (stack_channels(LEFT, CONVERTER_NOISE[0]), {}, "Channel 2 is dead"),
        (
            stack_channels(LEFT, np.where(np.arange(len(MIXTURE)) == RATE, np.inf, RIGHT)),
            {},
            "Channel 2 .* not finite .* 1.000 s",
        ),
        (np.tile(MIXTURE, 9), {}, "limit of 16"),
        (MIXTURE, {"channels": [1, 3]}, "no channel 3"),
        (stack_channels(0 * LEFT, LEFT, RIGHT), {"ref_mic": 1}, "another ref_mic"),
        (MIXTURE, {"fft_size": 2**16}, "too short for a window"),
        (MIXTURE, {"sources": 3, "method": "ilrma"}, "cannot find 3 sources.*fastmnmf"),
        (np.broadcast_to(MIXTURE[0].astype(np.float32), (10**7, 2)), {"plain": True, "hop": 64}, "GiB of memory"),
    ],
)
def test_separate_rejects_invalid_input(audio, options, cause):
    with pytest.raises(InputError, match=cause):
        separate(audio, RATE, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "ilmra"}, "Did you mean ilrma"),
        ({"method": "auxiva", "bases": 2}, "auxiva has no bases"),
        ({"update": "newton"}, "one of ip, ip2, iss"),
        ({"bases": 0}, "bases must be a whole number from 1"),
        ({"fft_size": 512, "hop": 400}, "hop must be"),
        ({"fft_size": 512, "window_ms": 64}, "give one of them"),
        ({"channels": "1,1"}, "different values"),
        ({"doa": "10,20"}, "needs the geometry"),
    ],
)
def test_separate_rejects_invalid_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        separate(MIXTURE, RATE, **options)


@pytest.mark.parametrize(
    ("source_count", "channel_count", "method"),
    [(1, 3, "guided-cacgmm"), (2, 4, "ilrma-shared"), (3, 3, "ilrma"), (3, 5, "ilrma")],
)
def test_separate_estimates_source_count_and_selects_method(source_count, channel_count, method):
    mixture, references = simulate_scene(source_count, channel_count, seconds=6)
    result = separate(mixture, RATE)
    assert result.options["sources"] == source_count
    assert result.options["method"] == method
    assert compute_mean_snr(result.sources, references) > 12
    assert result.details["left_out"] < 0.01


def test_separate_reports_residual_energy_with_too_few_outputs():
    assert separate(simulate_scene(3, 4)[0], RATE, sources=1, method="ilrma").details["left_out"] > 0.05


@pytest.mark.parametrize("plain", [False, True])
def test_separate_overdetermined_without_pca(plain):
    mixture, references = simulate_scene(2, 4)
    assert (
        compute_mean_snr(separate(mixture, RATE, sources=2, pca=False, plain=plain, window_ms=128).sources, references)
        > 8
    )


def test_separate_orders_sources_by_descending_power():
    power = (separate(simulate_scene(3, 3)[0], RATE, sources=3).sources ** 2).sum(axis=0)
    assert list(power) == sorted(power, reverse=True)


@pytest.mark.parametrize("post_filter", [False, True])
def test_separate_projects_back_to_ref_mic(post_filter, monkeypatch):
    monkeypatch.setattr(tracking_filter, "MAX_STRENGTH", 0)
    all_images = separate(MIXTURE, RATE, ref_mic="all", post_filter=post_filter).sources
    np.testing.assert_allclose(all_images.sum(axis=1), MIXTURE - MIXTURE.mean(axis=0), atol=2e-6)
    second_images = separate(MIXTURE, RATE, ref_mic=2, post_filter=post_filter).sources
    np.testing.assert_allclose(second_images, all_images[:, :, 1], atol=2e-6)


def test_choose_tracking_strength_responds_to_drifting_crosstalk_only():
    first, second = synthesize_speech(2, 10, np.random.default_rng(0))
    drifting = 0.3 * np.sin(np.arange(len(first)) / RATE * 2) * first
    assert tracking_filter.choose_tracking_strength(np.array([first, second + drifting]), RATE) > 0.5
    assert tracking_filter.choose_tracking_strength(np.array([first, second + 0.3 * np.roll(first, RATE)]), RATE) < 0.1


def test_tracking_filter_preserves_sum_at_every_ref_mic(monkeypatch):
    """The filter takes its variances from the first reference channel, so the two runs agree only approximately."""
    monkeypatch.setattr(tracking_filter, "MIN_PERSISTENCE", -1)
    all_images = separate(MIXTURE, RATE, ref_mic="all").sources
    np.testing.assert_allclose(all_images.sum(axis=1), MIXTURE - MIXTURE.mean(axis=0), atol=2e-6)
    assert compute_mean_snr(all_images[:, :, 0], REFERENCES) > MIN_SNR_DB
    assert compute_mean_snr(separate(MIXTURE, RATE, ref_mic=2).sources, all_images[:, :, 1]) > 25


def test_separate_is_linear_without_post_filter():
    linear, filtered = (separate(MIXTURE, RATE, post_filter=enabled, fft_size=512).sources for enabled in (False, True))
    assert 20 < compute_mean_snr(filtered, linear) < 60
    # Two time-invariant filters explain a linear output, but not a masked one.
    stft = Stft(8192, 2048)
    mixture = stft.compute_stft(MIXTURE.T)

    def compute_residual_norm(sources):
        spectra = stft.compute_stft(sources.T)
        return np.linalg.norm(spectra - spectra @ np.linalg.pinv(mixture) @ mixture)

    assert compute_residual_norm(linear) < 0.7 * compute_residual_norm(filtered)


def test_window_search_reports_scores_and_selects_best():
    result = separate(MIXTURE, RATE)
    best = max(result.details["windows"], key=lambda window: window["blind_score"])
    assert len(result.details["windows"]) > 1
    assert result.options["fft_size"] == best["fft_size"]


def test_window_search_skips_long_windows_with_too_few_frames():
    mixture = simulate_scene(5, 5, seconds=3)[0]
    assert [window["fft_size"] for window in separate(mixture, RATE, sources=5).details["windows"]] == [2048]


@pytest.mark.parametrize("seed", range(12))
def test_separate_output_is_finite_for_random_shape_level_and_rate(seed):
    rng = np.random.default_rng(seed)
    rate, channel_count = int(rng.choice([1000, 4000, 11_025, 32_000, 96_000])), int(rng.choice([2, 2, 3, 4, 7]))
    audio = rng.laplace(size=(int(rate * rng.uniform(0.5, 1)) + 1, channel_count)) ** 3 * 10 ** rng.uniform(-4, 6)
    result = separate(audio, rate)
    assert len(result.sources) == len(audio)
    assert np.isfinite(result.sources).all()
