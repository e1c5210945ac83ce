"""FastMNMF2 (Sekiguchi et al. 2020): one matrix W per bin jointly diagonalizes the spatial covariances.

Gₙ = W⁻¹ diag(gₙ) W⁻ᴴ, so each output of W contains every source, with gains g that all frequency bins share.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bsscli.dsp.pca import apply_filters
from bsscli.numerics import linalg
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower
from bsscli.numerics.parallel import sum_parallel
from bsscli.solvers.base import SpatialFilter
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.solvers.full_rank.wiener_filter import MultichannelWienerFilter
from bsscli.source_models.base import GaussianModel
from bsscli.source_models.nmf import GradientFunction, NmfModel, compute_gaussian_gradient_parts

FIRST_STAGE_ITERATIONS = 30
"""Iterations before `second_stage_model` replaces the initial NMF."""


def _apply_gains(gains: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Multiply the matrix `gains` by `values`, shape (rows, bins, frames), along axis 0."""
    return (gains @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _compute_gradient_parts(gains: np.ndarray, power: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
    return [
        _apply_gains(gains, part) for part in compute_gaussian_gradient_parts(power, _apply_gains(gains.T, variance))
    ]


class FastMnmfSourceModel(GaussianModel):
    """Each output variance is a sum of the source variances, weighted by `gains`, shape (sources, outputs)."""

    def __init__(self, nmf_model: NmfModel, gains: np.ndarray) -> None:
        self.nmf_model, self.gains = nmf_model, gains.astype(nmf_model.bases.dtype)

    def compute_variance(self, bins: slice) -> np.ndarray:
        return _apply_gains(self.gains.T, self.nmf_model.compute_variance(bins))

    def fit(self, outputs: OutputPower) -> None:
        self.nmf_model.update_factors(
            lambda bins: partial(_compute_gradient_parts, self.gains, outputs.compute_block(bins)), outputs.blocks
        )

        def compute_gain_gradient_parts(bins: slice) -> list[np.ndarray]:
            variance = self.nmf_model.compute_variance(bins)
            parts = compute_gaussian_gradient_parts(outputs.compute_block(bins), _apply_gains(self.gains.T, variance))
            return [variance.reshape(len(variance), -1) @ part.reshape(len(part), -1).T for part in parts]

        self.nmf_model.apply_multiplicative_update(
            self.gains, *sum_parallel(compute_gain_gradient_parts, outputs.blocks)
        )
        total = self.gains.sum(axis=1, keepdims=True)
        self.gains /= total
        self.nmf_model.rescale(total)


@dataclass(frozen=True)
class DiagonalizedCovariances:
    demixing: np.ndarray
    inverse: np.ndarray
    gains: np.ndarray

    def compute_gradient_parts(self, spectra: np.ndarray, bins: slice) -> GradientFunction:
        power = np.add(
            linalg.compute_power(apply_filters(self.demixing[bins], spectra)).swapaxes(0, 1), NOISE_FLOOR, order="C"
        )
        return partial(_compute_gradient_parts, self.gains, power)

    def filter_spectra(self, spectra: np.ndarray, bins: slice, variance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weighted_spectra = apply_filters(self.demixing[bins], spectra)
        weighted_spectra *= 1 / _apply_gains(self.gains.T, variance).swapaxes(0, 1)
        return ((rows @ self.inverse[bins])[:, None] * self.gains[:, None]).astype(
            weighted_spectra.dtype
        ) @ weighted_spectra[:, None]

    def compute_principal_directions(self) -> np.ndarray:
        return self.inverse[:, :, self.gains.argmax(axis=1)]


class FastMnmfSolver(DemixingSolver):
    model: FastMnmfSourceModel

    def __init__(
        self,
        whitened: WhitenedSpectra,
        demixing: np.ndarray,
        model: FastMnmfSourceModel,
        update_rule: UpdateRule,
        second_stage_model: NmfModel | None = None,
    ) -> None:
        super().__init__(whitened, demixing, model, update_rule)
        self.second_stage_model, self.completed_iterations = second_stage_model, 0

    def fit_model(self, outputs: OutputPower) -> None:
        if self.completed_iterations == FIRST_STAGE_ITERATIONS and self.second_stage_model:
            self.model.nmf_model = self.second_stage_model
        super().fit_model(outputs)
        self.completed_iterations += 1

    def normalize(self) -> np.ndarray:
        """Scale all outputs of a bin by one factor, because the frequency-independent gains fix their ratios."""
        gain = 1 / linalg.compute_power(self.demixing).sum(axis=2).mean(axis=1)
        self.demixing *= np.sqrt(gain)[:, None, None]
        self.model.nmf_model.rescale(gain[None])
        return gain[:, None]

    def build_filter(self) -> SpatialFilter:
        spatial = DiagonalizedCovariances(self.demixing, linalg.invert(self.demixing), self.model.gains)
        return MultichannelWienerFilter(self.whitened.whitening, spatial, self.model.nmf_model, self.whitened.spectra)
