"""Source models whose variances are supplied by the caller."""

from collections.abc import Sequence

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import map_parallel
from bsscli.source_models.base import SourceModel
from bsscli.source_models.nmf import NmfModel


class FixedVarianceModel(SourceModel):
    """Fixed variances of shape (sources, bins, frames), for a Gaussian or, if `nu` is given, a Student's t density."""

    is_scale_invariant = True

    def __init__(self, variances: np.ndarray, nu: float | None) -> None:
        self.variances, self.nu = variances, nu

    def rescale(self, gain: np.ndarray) -> None:
        self.variances *= gain[:, :, None].astype(self.variances.dtype)

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        if self.nu is None:
            return 1 / self.variances[:, bins]
        return (self.nu + 2) / (self.nu * self.variances[:, bins] + 2 * outputs.compute_block(bins))

    def compute_cost(self, outputs: OutputPower) -> float:
        def compute_block_cost(bins: slice) -> float:
            ratio = outputs.compute_block(bins) / self.variances[:, bins]
            loss = ratio if self.nu is None else (1 + self.nu / 2) * np.log1p(2 / self.nu * ratio)
            return float((loss + np.log(self.variances[:, bins])).sum())

        return sum(map_parallel(compute_block_cost, outputs.blocks))


class InterpolatedVarianceModel(FixedVarianceModel):
    """A geometric mean of fixed variances and an NMF of the outputs, whose estimation errors are complementary."""

    def __init__(self, fixed_model: FixedVarianceModel, nmf_model: NmfModel, nmf_weights: Sequence[float]) -> None:
        """`nmf_weights` holds a weight from 0 to 1 for each source."""
        super().__init__(fixed_model.variances.copy(), fixed_model.nu)
        self.fixed_model, self.nmf_model, self.nmf_weights = fixed_model, nmf_model, nmf_weights

    def fit(self, outputs: OutputPower) -> None:
        self.nmf_model.fit(outputs)
        fixed, low_rank = self.fixed_model.variances, self.nmf_model.compute_variance(slice(None))
        for source, weight in enumerate(self.nmf_weights):
            self.variances[source] = fixed[source] ** (1 - weight) * low_rank[source] ** weight

    def rescale(self, gain: np.ndarray) -> None:
        super().rescale(gain)
        self.fixed_model.rescale(gain)
        self.nmf_model.rescale(gain)
