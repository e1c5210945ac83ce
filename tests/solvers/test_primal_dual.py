import numpy as np
import pytest

from bsscli.numerics.linalg import conjugate_transpose
from bsscli.source_models.masks import HarmonicMask, enhance_harmonics
from tests.support.synthetic_problems import build_solver, run_steps


@pytest.mark.parametrize(("rho", "alpha"), [(1, 1), (3, 1.5)])
def test_pds_iva_step_matches_reference(rho, alpha):
    solver, _ = build_solver("pds-iva", 3, 3, frames=20, rho=rho, alpha=alpha)
    x, w, z = solver.whitened.spectra / np.sqrt(20), solver.demixing, np.zeros_like(solver.whitened.spectra)
    for _ in range(4):
        left, values, right = np.linalg.svd(w - z @ conjugate_transpose(x))
        proximal = left * (values + np.sqrt(values**2 + 4 / rho))[:, None] / 2 @ right
        v = z + (2 * proximal - w) @ x
        mask = np.maximum(0, 1 - 1 / rho / np.linalg.norm(v, axis=0))
        w, z = alpha * proximal + (1 - alpha) * w, alpha * (v - mask * v) + (1 - alpha) * z
    np.testing.assert_allclose(run_steps(solver, 4).demixing, w, atol=1e-9)


def test_pds_iva_fixed_point_is_stationary_for_laplace_cost():
    solver, _ = build_solver("pds-iva", frames=40, rho=40)
    assert not run_steps(solver, 1).has_converged(0)
    outputs = run_steps(solver, 500).demixing @ solver.whitened.spectra / np.sqrt(40)
    gradient = outputs / np.linalg.norm(outputs, axis=0) @ conjugate_transpose(outputs) - np.eye(2)
    assert np.abs(gradient).max() < 0.02
    assert solver.has_converged(0)


@pytest.mark.parametrize(("bin_count", "source_count"), [(33, 2), (20, 3), (1, 2)])
def test_harmonic_mask_powers_sum_to_one(bin_count, source_count):
    values = np.random.default_rng(0).normal(size=(bin_count, 2, source_count, 10))
    model = HarmonicMask((bin_count, source_count, 10), values.dtype)
    model.fit(values.__getitem__, [slice(0, 8), slice(8, None)])
    np.testing.assert_allclose((model.get_mask(slice(None)) ** source_count).sum(axis=1), 1)


def test_enhance_harmonics_with_unit_gains_is_identity():
    log_power = np.random.default_rng(0).normal(size=(2, 33))
    np.testing.assert_allclose(enhance_harmonics(log_power, threshold=1e-9), log_power, atol=1e-8)


def test_enhance_harmonics_keeps_comb_and_removes_noise():
    comb = 3 - 2 * np.cos(np.pi * 20 * np.arange(513) / 512)
    noise = np.random.default_rng(0).normal(0, 0.5, 513)
    assert (enhance_harmonics(comb + noise) - comb).std() < 0.3 * noise.std()
