import numpy as np
import pytest
from scipy.optimize import minimize

from bsscli.solvers.demixing.proximal_operators import prox_log_determinant, prox_log_sum, prox_perspective
from tests.support.synthetic_problems import draw_complex_normal


@pytest.mark.parametrize("channel_count", [2, 3])
def test_prox_log_determinant_matches_numerical_minimization(channel_count):
    initial_matrix = draw_complex_normal(np.random.default_rng(0), channel_count, channel_count)

    def compute_objective(parts):
        matrix = parts.view(complex).reshape(channel_count, channel_count)
        return np.linalg.norm(matrix - initial_matrix) ** 2 / 2 - 0.3 * np.log(abs(np.linalg.det(matrix)))

    expected = minimize(compute_objective, initial_matrix.ravel().view(float)).x.view(complex)
    np.testing.assert_allclose(prox_log_determinant(initial_matrix[None], 0.3).ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-4), (np.float32, 1e-3)])
def test_prox_perspective_matches_grid_search(dtype, tolerance):
    weight, rng = 0.01, np.random.default_rng(0)
    values = draw_complex_normal(rng, 300) * 10 ** rng.uniform(-3, 0, 300)
    variances = rng.normal(size=300) * 10 ** rng.uniform(-3, 0, 300)
    # For a given v the optimal y is values · v / (v + 2μ), so a one-dimensional search over v suffices.
    grid = np.r_[0, np.geomspace(1e-6, 5, 30_000)][:, None]
    expected = grid[np.argmin(weight * abs(values) ** 2 / (grid + 2 * weight) + (grid - variances) ** 2 / 2, axis=0), 0]
    actual = prox_perspective(values.astype(np.result_type(dtype, 1j)), variances.astype(dtype), weight)
    np.testing.assert_allclose(
        actual, [values * expected / (expected + 2 * weight), expected], atol=tolerance, rtol=1e-3
    )
    assert 0 < np.mean(expected == 0) < 1


@pytest.mark.parametrize(("weight", "offset"), [(2.5e-5, 1e-3), (2.5e-5, 1e-2), (0, 1e-3)])
def test_prox_log_sum_matches_grid_search(weight, offset):
    values, grid = np.linspace(-0.03, 0.03, 121), np.arange(-30_000, 30_001)[:, None] * 1e-6
    expected = grid[np.argmin(weight * np.log(abs(grid) + offset) + (grid - values) ** 2 / 2, axis=0), 0]
    np.testing.assert_allclose(prox_log_sum(values, weight, offset), expected, atol=2e-6)
