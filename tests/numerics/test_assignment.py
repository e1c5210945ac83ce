"""Batched linear assignment, compared with SciPy."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from bsscli.numerics.assignment import find_best_permutations


@pytest.mark.parametrize("size", [1, 2, 5, 8])
def test_find_best_permutations_matches_scipy(size):
    scores = np.random.default_rng(size).normal(size=(20, size, size))
    assert find_best_permutations(scores).tolist() == [
        linear_sum_assignment(-score_matrix)[1].tolist() for score_matrix in scores
    ]
