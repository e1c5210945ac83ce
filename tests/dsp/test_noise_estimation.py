"""Noise estimation from the pauses of a source."""

import numpy as np
import pytest

from bsscli.dsp.noise_estimation import estimate_noise
from bsscli.dsp.pca import compute_covariance
from bsscli.dsp.stft import Stft
from tests.support.simulated_rooms import RATE

STFT = Stft(1024, 256)
"""Not the window of the estimator, whose result must hold for any window."""
FREQUENCIES = STFT.compute_frequencies(RATE)
BAND = slice(20, -20)
TIMES = np.arange(6 * RATE) / RATE
NOISE, SOURCE = np.random.default_rng(0).normal(size=(2, 2, len(TIMES)))
NOISE = np.array([[0.1, 0], [0.12, 0.16]]) @ NOISE
SOURCE = 2 * SOURCE * (TIMES % 2 < 1.4)
NOISE_COVARIANCE = compute_covariance(STFT.compute_stft(NOISE))[BAND].mean(axis=0).real


def estimate_covariance(signals):
    return estimate_noise(signals.astype(np.float32), RATE).get_covariance(FREQUENCIES)[BAND].real


def test_estimate_noise_recovers_covariance_from_pauses():
    np.testing.assert_allclose(estimate_covariance(SOURCE + NOISE).mean(axis=0), NOISE_COVARIANCE, rtol=0.15)


@pytest.mark.parametrize("dc_offset", [0, 1e-3])
def test_estimate_noise_ignores_digital_silence(dc_offset):
    signals = np.pad(SOURCE + NOISE, ((0, 0), (4 * RATE, 0))) + dc_offset
    np.testing.assert_allclose(estimate_covariance(signals).mean(axis=0), NOISE_COVARIANCE, rtol=0.15)


def test_estimate_noise_is_zero_for_silence():
    assert not estimate_covariance(np.zeros((2, RATE))).any()


def test_estimate_noise_excludes_sustained_tone():
    """The tone is about 40 dB above the noise in its bin."""
    signals = SOURCE + NOISE + np.sin(2 * np.pi * 1000 * TIMES)
    assert np.trace(estimate_covariance(signals), axis1=1, axis2=2).max() < 10 * np.trace(NOISE_COVARIANCE)


def test_estimate_speech_presence_is_high_only_while_source_is_active():
    signals = (SOURCE + NOISE).astype(np.float32)
    presence = estimate_noise(signals, RATE).estimate_speech_presence(STFT.compute_stft(signals), FREQUENCIES)
    frames_per_second = RATE // STFT.hop
    assert 0 <= presence.min() <= presence.max() <= 1
    assert presence[BAND, 5:frames_per_second].mean() > 0.95
    assert presence[BAND, round(1.6 * frames_per_second) : round(1.9 * frames_per_second)].mean() < 0.25
