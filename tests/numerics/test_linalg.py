"""The batched small-matrix kernels, compared with NumPy and SciPy."""

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.optimize import nnls

from bsscli.numerics import linalg
from tests.support.synthetic_problems import draw_complex_normal


def draw_positive_definite(seed, size):
    factors = draw_complex_normal(np.random.default_rng(seed), 7, size, size + 2)
    return factors @ linalg.conjugate_transpose(factors)


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_linalg_kernels_match_numpy(size):
    matrices, vectors = draw_positive_definite(0, size), draw_complex_normal(np.random.default_rng(1), 7, size)
    solution = linalg.solve_ldl(linalg.factorize_ldl(matrices), vectors)
    np.testing.assert_allclose(linalg.matvec(matrices, solution), vectors, atol=1e-9)
    for shape in [(size, size), (size, size + 2)]:
        general_matrices = draw_complex_normal(np.random.default_rng(2), 7, *shape)
        np.testing.assert_allclose(linalg.invert(general_matrices), np.linalg.pinv(general_matrices), atol=1e-9)
        np.testing.assert_allclose(
            linalg.compute_log_gram_determinant(general_matrices),
            2 * np.log(np.linalg.svdvals(general_matrices)).sum(axis=1),
        )
    eigenvalues, eigenvectors = linalg.eigh(matrices)
    np.testing.assert_allclose(eigenvalues, np.linalg.eigvalsh(matrices))
    np.testing.assert_allclose(
        (eigenvectors * eigenvalues[:, None]) @ linalg.conjugate_transpose(eigenvectors), matrices, atol=1e-9
    )


def test_compute_generalized_eigenvectors_matches_scipy():
    left, right = draw_positive_definite(0, 2), draw_positive_definite(1, 2)
    left[0], right[0] = np.diag([2, 1]), np.eye(2)
    left[1] = right[1]
    for left_matrix, right_matrix, eigenvectors in zip(
        left, right, linalg.compute_generalized_eigenvectors(left, right), strict=True
    ):
        np.testing.assert_allclose(
            left_matrix @ eigenvectors,
            right_matrix @ eigenvectors * eigh(left_matrix, right_matrix, eigvals_only=True),
            atol=1e-9,
        )
        assert np.linalg.cond(eigenvectors) < 100


@pytest.mark.parametrize("is_masked", [False, True])
def test_solve_nonnegative_least_squares_matches_scipy(is_masked):
    rng = np.random.default_rng(0)
    design, observations = rng.normal(size=(20, 5)) + 0.5, rng.normal(size=(20, 8))
    design /= np.linalg.norm(design, axis=0)
    allowed = rng.random((5, 8)) > 0.3 * is_masked
    solution = linalg.solve_nonnegative_least_squares(design.T @ design, design.T @ observations, allowed)
    # The diagonal loading of 0.02 is equivalent to ridge regression.
    ridge_design = np.vstack([design, np.sqrt(0.02) * np.eye(5)])
    expected = [
        nnls(ridge_design * mask, np.pad(column, (0, 5)))[0]
        for column, mask in zip(observations.T, allowed.T, strict=True)
    ]
    assert 0.2 < np.mean(solution > 0) < 0.8
    np.testing.assert_allclose(solution.T, expected, atol=1e-4)


def test_solve_nonnegative_least_squares_is_bounded_for_indefinite_gram():
    solution = linalg.solve_nonnegative_least_squares(np.array([[1, -1.5], [-1.5, 1]]), np.ones((2, 1)), True, 3000)
    np.testing.assert_allclose(solution, 1 / 0.02, rtol=1e-3)
