"""The natural-gradient update rule."""

import numpy as np
import pytest

from bsscli.numerics import linalg
from bsscli.solvers.demixing.natural_gradient import build_natural_gradient_rule


@pytest.mark.parametrize("holonomic", [True, False])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_natural_gradient_rule_decreases_cost_at_any_scale(scale, holonomic):
    rng = np.random.default_rng(0)
    demixing = rng.normal(size=(200, 3, 3, 2)) @ [1, 1j]
    covariances = scale * linalg.compute_gram(rng.normal(size=(200, 3, 3, 4, 2)) @ [1, 1j])

    def compute_cost():
        quadratic_term = np.einsum("fnm,fnmk,fnk->f", demixing, covariances, demixing.conj()).real
        return quadratic_term - linalg.compute_log_gram_determinant(demixing)

    for _ in range(5):
        previous_cost = compute_cost()
        build_natural_gradient_rule(np.inf, holonomic)(demixing, covariances)
        assert (compute_cost() < previous_cost).all()
