"""Fixed and adaptive beamformers."""

import numpy as np

from bsscli.dsp.beamformers import design_null_beamformer, design_souden_mvdr, replace_singular_with_identity
from bsscli.dsp.steering import compute_steering_vectors
from tests.support.plane_waves import ARRAYS, FREQUENCIES
from tests.support.synthetic_problems import draw_complex_normal


def test_design_null_beamformer_passes_one_doa_per_output():
    positions, doas = np.array(ARRAYS["uneven line"][0]), np.array([-40, 25])
    steering = compute_steering_vectors(positions, FREQUENCIES, doas)
    assert np.allclose(design_null_beamformer(steering[20:40], 0) @ steering[20:40], np.eye(2), atol=1e-4)
    assert np.array_equal(replace_singular_with_identity(design_null_beamformer(steering))[0], np.eye(2, 3))


def draw_mvdr_inputs():
    """Return a steering vector, shape (bins, channels, 1), its rank-1 covariance, and a full-rank noise covariance."""
    rng = np.random.default_rng(0)
    steering, factors = draw_complex_normal(rng, 5, 3, 1), draw_complex_normal(rng, 5, 3, 8)
    return steering, steering @ steering.mT.conj(), factors @ factors.mT.conj()


def test_design_souden_mvdr_is_distortionless_with_minimum_noise_power():
    steering, target, noise = draw_mvdr_inputs()
    filters = design_souden_mvdr(target, noise, [2, 0], normalize=False)
    np.testing.assert_allclose(filters @ steering, steering[:, [2, 0]], rtol=1e-9)
    min_power = np.abs(steering[:, [2, 0]]) ** 2 / (steering.mT.conj() @ np.linalg.solve(noise, steering)).real
    np.testing.assert_allclose(np.vecdot(filters, filters @ noise).real, min_power[:, :, 0], rtol=1e-6)


def test_design_souden_mvdr_normalization_gives_rms_response_with_reference_phase():
    steering, target, noise = draw_mvdr_inputs()
    expected = np.sqrt(np.mean(np.abs(steering) ** 2, axis=1, keepdims=True)) * np.sign(steering[:, [2, 0]])
    np.testing.assert_allclose(design_souden_mvdr(target, noise, [2, 0], normalize=True) @ steering, expected)


def test_design_souden_mvdr_is_zero_for_silence():
    silence = np.zeros((1, 2, 2), complex)
    assert not design_souden_mvdr(silence, silence, [0], normalize=True).any()
