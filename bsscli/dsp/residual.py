"""Mixture consistency: redistribution of the residual, the mixture minus the sum of the sources, to the sources.

Arrays have shape (bins, sources, ...). A residual has length 1 along the source axis.
"""

import numpy as np


def redistribute_residual(
    sources: np.ndarray, residual: np.ndarray, weights: np.ndarray, noise_power: np.ndarray | float = 0
) -> None:
    """Add `residual` to `sources` in place, in proportion to the positive `weights`.

        sₙ ← sₙ + r wₙ / (Σₖ wₖ + noise_power)

    With `noise_power` 0, the sources then sum to the mixture. With source variances as `weights` and |r|² as
    `noise_power`, the factor is a Wiener gain, which leaves the residual out of the bins where it dominates.
    """
    sources += residual * (weights / (weights.sum(axis=1, keepdims=True) + noise_power))


def apply_gains_preserving_sum(sources: np.ndarray, gains: np.ndarray, weights: np.ndarray) -> None:
    """Multiply `sources` by `gains` in place, and redistribute the removed signal in proportion to `weights`."""
    removed = sources.sum(axis=1, keepdims=True)
    sources *= gains
    removed -= sources.sum(axis=1, keepdims=True)
    redistribute_residual(sources, removed, weights)
