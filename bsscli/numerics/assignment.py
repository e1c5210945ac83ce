"""Batched solution of small linear assignment problems."""

import itertools
from functools import cache

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

MAX_ENUMERATION_SIZE = 5
"""Up to this matrix size, enumerating all permutations is faster than importing SciPy."""


@cache
def _enumerate_permutations(size: int) -> np.ndarray:
    return np.array(list(itertools.permutations(range(size))))


def find_best_permutations(scores: np.ndarray) -> np.ndarray:
    """Return the column assigned to each row, shape (problems, n), that maximizes `scores`, shape (problems, n, n)."""
    size = scores.shape[1]
    if size > MAX_ENUMERATION_SIZE:
        return np.array([linear_sum_assignment(score_matrix, maximize=True)[1] for score_matrix in scores])
    candidates = _enumerate_permutations(size)
    return candidates[scores[:, np.arange(size), candidates].sum(axis=2).argmax(axis=1)]


def apply_permutations(values: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    """Permute axis 1 of `values`, shape (problems, n, ...), by `permutations`, shape (problems, n)."""
    return values[np.arange(len(values))[:, None], permutations]
