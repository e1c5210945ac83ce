"""Contrast functions G for ICA of real signals (Hyvärinen 1999). As a cost, G is a negative log-density."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LAPLACE_SMOOTHING = 0.1
"""Added to y² to smooth |y| at zero, where its second derivative is undefined."""


@dataclass(frozen=True)
class Contrast:
    value: Callable[[np.ndarray], np.ndarray]
    score: Callable[[np.ndarray], np.ndarray]
    """The score function G′, applied elementwise."""
    curvature: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """The sum of G″ along the last axis, computed from y and G′(y)."""


def _compute_log_cosh(y: np.ndarray) -> np.ndarray:
    magnitude = np.abs(y)
    return magnitude + np.log((1 + np.exp(-2 * np.minimum(magnitude, 20))) / 2)


def _compute_laplace_score(y: np.ndarray) -> np.ndarray:
    norm = y * y
    norm += LAPLACE_SMOOTHING
    return np.divide(y, np.sqrt(norm, out=norm), out=norm)


CONTRASTS = {
    "logcosh": Contrast(_compute_log_cosh, np.tanh, lambda y, score: y.shape[-1] - np.vecdot(score, score)),
    "laplace": Contrast(
        lambda y: np.sqrt(y * y + LAPLACE_SMOOTHING),
        _compute_laplace_score,
        lambda y, score: np.vecdot(1 - score * score, 1 / np.sqrt(y * y + LAPLACE_SMOOTHING)),
    ),
    "cubic": Contrast(lambda y: np.square(y * y) / 4, lambda y: y * y * y, lambda y, score: 3 * np.vecdot(y, y)),
}
