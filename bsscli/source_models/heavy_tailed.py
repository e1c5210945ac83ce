"""Heavy-tailed NMF source models. The product B H models σᵖ, where σ is the scale and p is the domain parameter."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import map_parallel
from bsscli.source_models.nmf import NmfModel


class HeavyTailedNmfModel(NmfModel):
    """The cost of a time-frequency bin is ℓ(u) + log σ², where u = P/σ² and P is the output power."""

    def __init__(self, bases: np.ndarray, activations: np.ndarray, shape_parameter: float, domain: float) -> None:
        super().__init__(bases, activations)
        self.shape_parameter, self.domain = shape_parameter, domain
        self.update_exponent = domain / (domain + self.majorizer_degree)

    @property
    @abstractmethod
    def majorizer_degree(self) -> float:
        """The exponent of 1/σ in the majorizer of ℓ that the multiplicative updates minimize."""

    @abstractmethod
    def compute_loss(self, ratio: np.ndarray) -> np.ndarray:
        """Return ℓ(u) for u = `ratio`."""

    @abstractmethod
    def compute_weighted_power(self, ratio: np.ndarray) -> np.ndarray:
        """Return u ℓ′(u), which equals the weight times the output power. May overwrite `ratio`."""

    def _compute_power_ratio(self, power: np.ndarray, precision: np.ndarray) -> np.ndarray:
        return power * (precision if self.domain == 2 else precision ** (2 / self.domain))

    def compute_gradient_parts(self, power: np.ndarray, variance: np.ndarray) -> Sequence[np.ndarray]:
        precision = np.divide(1, variance, out=variance)
        negative = self.compute_weighted_power(self._compute_power_ratio(power, precision))
        negative *= precision
        return negative, precision

    def rescale(self, gain: np.ndarray) -> None:
        super().rescale(gain ** (self.domain / 2))

    def compute_weights(self, outputs: OutputPower, bins: slice) -> np.ndarray:
        power = outputs.compute_block(bins)
        return np.divide(
            self.compute_weighted_power(self._compute_power_ratio(power, super().compute_weights(outputs, bins))),
            power,
            out=power,
        )

    def compute_cost(self, outputs: OutputPower) -> float:
        def compute_block_cost(bins: slice) -> float:
            precision = 1 / self.compute_variance(bins)
            loss = self.compute_loss(self._compute_power_ratio(outputs.compute_block(bins), precision))
            return float((loss - 2 / self.domain * np.log(precision)).sum())

        return sum(map_parallel(compute_block_cost, outputs.blocks))


class StudentTNmfModel(HeavyTailedNmfModel):
    """Student's t model. The shape parameter is the degrees of freedom ν (Mogami et al. 2017)."""

    @property
    def majorizer_degree(self) -> float:
        return 2

    def compute_loss(self, ratio: np.ndarray) -> np.ndarray:
        return (1 + self.shape_parameter / 2) * np.log1p(2 / self.shape_parameter * ratio)

    def compute_weighted_power(self, ratio: np.ndarray) -> np.ndarray:
        ratio /= ratio + self.shape_parameter / 2
        ratio *= 1 + self.shape_parameter / 2
        return ratio


class GeneralizedGaussianNmfModel(HeavyTailedNmfModel):
    """Generalized Gaussian model. The shape parameter is β ≤ 2 (Kitamura et al. 2018)."""

    @property
    def majorizer_degree(self) -> float:
        return self.shape_parameter

    def compute_loss(self, ratio: np.ndarray) -> np.ndarray:
        return ratio ** (self.shape_parameter / 2)

    def compute_weighted_power(self, ratio: np.ndarray) -> np.ndarray:
        np.log(ratio, out=ratio)  # log followed by exp is a third faster than np.power
        ratio *= self.shape_parameter / 2
        np.exp(ratio, out=ratio)
        ratio *= self.shape_parameter / 2
        return ratio
