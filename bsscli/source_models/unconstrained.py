"""The source model with a free variance in every time-frequency bin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.numerics.parallel import map_parallel
from bsscli.source_models.nmf import MIN_FACTOR, BlockGradientFactory

REFIT_ITERATIONS = 8


@dataclass(frozen=True)
class UnconstrainedVarianceModel:
    values: np.ndarray
    """The variances, shape (sources, bins, frames)."""

    def compute_variance(self, bins: slice) -> np.ndarray:
        return self.values[:, bins].copy()

    def refit_activations(
        self, frame_count: int, gradient_factory: BlockGradientFactory, blocks: Sequence[slice]
    ) -> UnconstrainedVarianceModel:
        """Fit variances to `frame_count` new frames by multiplicative updates, starting from the mean of each bin."""
        refitted = UnconstrainedVarianceModel(self.values.mean(axis=2, keepdims=True).repeat(frame_count, axis=2))

        def fit_block(bins: slice) -> None:
            gradient_function, values = gradient_factory(bins), refitted.values[:, bins]
            for _ in range(REFIT_ITERATIONS):
                np.maximum(
                    values * np.sqrt(np.divide(*gradient_function(refitted.compute_variance(bins)))),
                    MIN_FACTOR,
                    out=values,
                )

        map_parallel(fit_block, blocks)
        return refitted
