import numpy as np

import bsscli
from tests.support.simulated_rooms import RATE, compute_mean_snr, simulate_scene


def test_separate_is_invariant_to_input_gain():
    mixture, references = simulate_scene()
    unit_gain_sources, low_gain_sources = (
        bsscli.separate(mixture * gain, RATE, method="admm-ilrma").sources / gain for gain in (1, 2**-12)
    )
    np.testing.assert_allclose(unit_gain_sources, low_gain_sources, atol=1e-4)
    assert compute_mean_snr(unit_gain_sources, references) > 15


def test_separate_plain_is_finite_with_unstable_published_gamma():
    options = {"method": "admm-ilrma", "plain": True, "gamma": 0.0035, "iterations": 100, "fft_size": 256}
    assert np.isfinite(bsscli.separate(simulate_scene()[0], RATE, **options).sources).all()
