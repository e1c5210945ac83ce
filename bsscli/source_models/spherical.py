"""The spherical source models of IVA: all frequency bins share one scale per frame (Kim et al. 2006; Hiroe 2006)."""

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.source_models.base import SourceModel


class SphericalLaplaceModel(SourceModel):
    """G = 2q, where q is the L2 norm of a frame over all bins, scaled by √bin_count to keep the output power near 1."""

    def fit(self, outputs: OutputPower) -> None:
        self._weights = 1 / np.sqrt(outputs.compute_frame_power() / outputs.observations.bin_count)

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        return self._weights

    def compute_cost(self, outputs: OutputPower) -> float:
        return 2 * np.sqrt(outputs.compute_frame_power() * outputs.observations.bin_count).sum(dtype=float)


class SphericalGaussianModel(SphericalLaplaceModel):
    """The time-varying Gaussian model, with one free variance per frame (Ono 2012)."""

    def fit(self, outputs: OutputPower) -> None:
        self._weights = outputs.observations.bin_count / outputs.compute_frame_power()

    def compute_cost(self, outputs: OutputPower) -> float:
        return outputs.observations.bin_count * np.log(outputs.compute_frame_power()).sum(dtype=float)
