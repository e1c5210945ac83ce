"""The source model interface."""

from abc import ABC, abstractmethod

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import map_parallel


class SourceModel(ABC):
    """A probability density for the outputs. Its negative log-likelihood and the log-determinant of W form the cost."""

    is_scale_invariant = False
    """Whether the model has a free scale for each source and frequency bin, which `rescale` adjusts."""

    def fit(self, outputs: OutputPower) -> None:  # noqa: B027 (optional hook)
        """Decrease the cost by updating the model parameters, with the demixing matrices fixed."""

    def warm_up(self, outputs: OutputPower) -> None:  # noqa: B027
        """Fit a randomly initialized model closely, so that it does not degrade well-initialized demixing matrices."""

    def rescale(self, gain: np.ndarray) -> None:  # noqa: B027
        """Rescale the model after the output power has been multiplied by `gain`, shape (sources, bins)."""

    @abstractmethod
    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        """Return the derivative of the cost with respect to the output power.

        The shape is (sources, bins, frames), or (sources, frames) if all frequency bins share the weights.
        """

    @abstractmethod
    def compute_cost(self, outputs: OutputPower) -> float:
        """Return the negative log-likelihood of the outputs, summed over sources, bins and frames."""


class GaussianModel(SourceModel):
    """A zero-mean complex Gaussian model with one variance per source and time-frequency bin."""

    is_scale_invariant = True

    @abstractmethod
    def compute_variance(self, bins: slice) -> np.ndarray:
        """Return the variances as a new array of shape (sources, bins, frames)."""

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        variance = self.compute_variance(bins)
        return np.divide(1, variance, out=variance)

    def compute_cost(self, outputs: OutputPower) -> float:
        def compute_block_cost(bins: slice) -> float:
            loss, variance = outputs.compute_block(bins), self.compute_variance(bins)
            loss /= variance
            loss += np.log(variance, out=variance)
            return float(loss.sum())

        return sum(map_parallel(compute_block_cost, outputs.blocks))
