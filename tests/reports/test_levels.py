import numpy as np
import pytest

from bsscli.dsp.activity import Turn
from bsscli.reports import levels

TURNS = [Turn(0, 0, 3), Turn(1, 2, 7)]


def make_frame_energy(*energy_by_second):
    return np.repeat(np.array(energy_by_second, float), 100)


@pytest.mark.parametrize("frame_samples", [1, 5])
def test_compute_frame_energy_sums_channels_without_dc(frame_samples):
    signal = np.random.default_rng(0).normal(size=(levels.MAX_FRAME_COUNT * frame_samples // 2, 1, 2))
    signal = np.hstack([signal, -signal]).reshape(-1, 2)  # every block has a mean of 0
    expected = np.square(signal).reshape(levels.MAX_FRAME_COUNT, -1).sum(axis=1)
    assert np.allclose(levels.compute_frame_energy(signal + 3), expected)


def test_measure_attenuation_separates_bleed_from_noise_and_skips_damage():
    before = make_frame_energy(9, 9, 9, 1, 1, 500, 1, 0.1, 0.1, 0.1)
    after = make_frame_energy(9, 9, 9, 0.01, 0.01, 250, 0.01, 0.01, 0.01, 0.01)
    attenuation = levels.measure_attenuation(before, after, 0, TURNS, [Turn(0, 5, 6)], 10)
    assert attenuation.bleed_db == pytest.approx(20, abs=0.1)
    assert attenuation.noise_db == pytest.approx(10)
    assert attenuation.overall_db == pytest.approx(0.4, abs=0.1)


def test_measure_attenuation_needs_a_pause_and_a_signal():
    energy = make_frame_energy(1, 1, 1)
    assert levels.measure_attenuation(energy, 0 * energy, 0, TURNS, [], 3) == levels.Attenuation(None, None, 60)
    assert levels.measure_attenuation(0 * energy, energy, 0, [], [], 3) == levels.Attenuation(None, None, None)


def test_compute_waveform_uses_the_scale_of_the_reference():
    reference = np.ones(8000)
    reference[0] = 1e6
    assert set(levels.compute_waveform(np.full(8000, 1e-4), reference)) == {10}
    assert set(levels.compute_waveform(0 * reference, 0 * reference)) == {0}
