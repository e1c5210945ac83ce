import numpy as np
import pytest

from bsscli.numerics.hermitian import HermitianInverses, pack_hermitian, solve_riccati
from bsscli.numerics.linalg import conjugate_transpose
from tests.support.synthetic_problems import draw_complex_normal


def draw_positive_definite(rng, *shape):
    root = draw_complex_normal(rng, *shape)
    return root @ conjugate_transpose(root)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_hermitian_inverses_match_numpy(size):
    rng = np.random.default_rng(0)
    matrices, vectors = draw_positive_definite(rng, 3, 5, size, size), draw_complex_normal(rng, 3, size, 5)
    inverses, expected = HermitianInverses(pack_hermitian(matrices, float).swapaxes(1, 2)), np.linalg.inv(matrices)
    np.testing.assert_allclose(inverses.packed.swapaxes(1, 2), pack_hermitian(expected, float))
    np.testing.assert_allclose(inverses.multiply(vectors), np.einsum("ftij,fjt->fit", expected, vectors))
    assert inverses.compute_log_determinant() == pytest.approx(np.linalg.slogdet(matrices)[1].sum())


@pytest.mark.parametrize("size", [2, 3])
def test_solve_riccati_returns_positive_definite_solution(size):
    first, second = draw_positive_definite(np.random.default_rng(0), 2, 6, size, size)
    solution = solve_riccati(first, second)
    np.testing.assert_allclose(solution @ first @ solution, second, atol=1e-10)
    assert np.linalg.eigvalsh(solution).min() > 0
