"""The network under `auto`: speech in strong noise, music, and clean recordings."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from scipy.signal import lfilter, resample_poly

from bsscli import separate
from bsscli.pipeline.analysis.background import estimate_speech_share, measure_background
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_images

SAMPLE_DIRECTORY = Path(__file__).parents[2] / "sample_audio"


def read_sample(name):
    signal, rate = sf.read(SAMPLE_DIRECTORY / name, dtype="float32")
    signal = resample_poly(signal[: 6 * rate], RATE, rate)
    return signal / signal.std()


SPEECH = [read_sample(f"two_talkers.refs/source_{number}.wav") for number in (1, 2)]
MUSIC = read_sample("two_instruments.wav")[:, 0]


@cache
def simulate_noisy_scene(talker_count, channel_count):
    """Return talkers in fan noise at an SNR of 3 dB, shape (samples, channels), and their images at channel 1."""
    rng = np.random.default_rng(0)
    images = simulate_images(np.array(SPEECH[:talker_count]), [-40, 30][:talker_count], channel_count, rng)
    noise = lfilter([1], [1, -0.9], rng.normal(size=images.shape[1:]))
    return (images.sum(axis=0) + noise * (images.sum(axis=0).std() / noise.std() / 2**0.5)).T, images[:, 0].T


def test_separate_moves_strong_noise_to_the_residual():
    mixture, references = simulate_noisy_scene(1, 2)
    result = separate(mixture, RATE)
    assert result.sources.shape == references.shape
    assert compute_mean_snr(result.sources, references) > 10
    np.testing.assert_allclose(result.sources[:, 0] + result.residual, mixture[:, 0], atol=1e-4)


def test_separate_denoises_simultaneous_talkers_and_reports_it():
    mixture, references = simulate_noisy_scene(2, 3)
    denoised, noisy = (separate(mixture, RATE, sources=2, denoise=denoise) for denoise in (None, False))
    assert compute_mean_snr(denoised.sources, references) > compute_mean_snr(noisy.sources, references) + 1.5
    assert np.array_equal(separate(mixture, RATE, **denoised.options).sources, denoised.sources)


@pytest.mark.parametrize(
    ("signal", "expected"),
    [(simulate_noisy_scene(1, 2)[0][:, 0], True), (SPEECH[0], False), (SPEECH[0] + MUSIC, False), (MUSIC, False)],
)
def test_measure_background_finds_strong_noise_only_around_speech(signal, expected):
    assert measure_background((signal / signal.std()).astype(np.float32)[None], RATE).is_strong_noise == expected


def test_estimate_speech_share_tells_speech_from_music():
    assert estimate_speech_share(SPEECH[0] + SPEECH[1], RATE) > 0.8
    assert estimate_speech_share(MUSIC, RATE) < 0.2


@pytest.mark.parametrize("plain", [False, True])
def test_idlma_gives_an_untrained_source_an_nmf(plain):
    rng = np.random.default_rng(0)
    bursts = rng.normal(size=len(MUSIC)) * (np.sin(np.arange(len(MUSIC)) * 9 / RATE) > 0)
    images = simulate_images(np.array([SPEECH[0], MUSIC, bursts]), [-50, 0, 50], 3, rng)
    result = separate(images.sum(axis=0).T, RATE, method="idlma", sources=3, plain=plain, iterations=20 if plain else 5)
    assert [each.get("name") for each in result.source_details] == ["speech", "background", None]
    assert compute_mean_snr(result.sources[:, :1], images[:1, 0].T) > 8
    assert compute_mean_snr(result.sources, images[:, 0].T) > 8
