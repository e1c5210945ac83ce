"""Vectorwise coordinate descent."""

import numpy as np
import pytest
from scipy.optimize import minimize

from bsscli.numerics.linalg import conjugate_transpose
from bsscli.solvers.demixing.regularized import update_vcd
from tests.support.synthetic_problems import draw_complex_normal


@pytest.mark.parametrize("linear_weight", [0, 1])
def test_update_vcd_matches_numerical_minimum(linear_weight):
    rng = np.random.default_rng(0)
    demixing, root, linear = (draw_complex_normal(rng, 1, *shape) for shape in [(3, 3), (3, 3, 3), (3, 3)])
    quadratic, linear = root @ conjugate_transpose(root), linear_weight * linear
    update_vcd(demixing, quadratic, linear)

    def compute_cost(real_parameters):
        last_row = real_parameters.view(complex)
        determinant = abs(np.linalg.det(np.vstack([demixing[0, :2], last_row])))
        return (last_row @ quadratic[0, 2] @ last_row.conj() - 2 * last_row @ linear[0, 2]).real - 2 * np.log(
            determinant
        )

    min_cost = min(minimize(compute_cost, rng.normal(size=6)).fun for _ in range(4))
    assert compute_cost(demixing[0, 2].copy().view(float)) == pytest.approx(min_cost, abs=1e-6)
