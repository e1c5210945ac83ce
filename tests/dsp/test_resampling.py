import numpy as np
import pytest

from bsscli.dsp.resampling import Clock, Dropout, ResampledRecording
from tests.support.simulated_recorders import compute_snr_db


def compute_tone(frequency, times):
    return np.sin(2 * np.pi * frequency * times)[:, None]


@pytest.mark.parametrize(("source_rate", "rate"), [(8000, 8000), (44100, 48000), (48000, 8000)])
@pytest.mark.parametrize("nyquist_fraction", [0.1, 0.5, 0.9])
def test_resampled_recording_matches_analytic_tone(source_rate, rate, nyquist_fraction):
    frequency, times = nyquist_fraction * min(source_rate, rate) / 2, np.arange(rate // 2) / rate
    source = compute_tone(frequency, np.arange(source_rate) / source_rate)
    resampled = ResampledRecording(source, source_rate, Clock.from_line(0.1234, 500e-6), rate, range(len(times)))
    assert compute_snr_db(compute_tone(frequency, 0.1234 + 1.0005 * times), resampled[:]) > 65


def test_resampled_recording_suppresses_aliasing():
    source = compute_tone(4500, np.arange(48000) / 48000)
    assert np.abs(ResampledRecording(source, 48000, Clock(), 8000, range(100, 7900))[:]).max() < 1e-3


def test_resampled_recording_is_independent_of_slices_and_zero_without_audio():
    source = np.random.default_rng(0).normal(size=(8000, 2))
    clock = Clock((0.2, 0.5, 0.8), (-0.1, -0.1001, -0.1), (Dropout(0.6, -0.05),))
    resampled = ResampledRecording(source, 8000, clock, 8000, range(-400, 10000))
    whole = resampled[:]
    np.testing.assert_array_equal(np.vstack([resampled[start : start + 777] for start in range(0, 10400, 777)]), whole)
    for silent, audible in [(slice(0, 1190), 1210), (slice(5200, 5600), 5610), (slice(9610, None), 9590)]:
        assert not whole[silent].any()
        assert whole[audible].all()
    assert clock.find_span(1) == pytest.approx((0.1, 1.15), abs=2e-4)
