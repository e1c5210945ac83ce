"""Shared code of the solvers that estimate a full-rank spatial covariance Gₙ for each source and frequency bin."""

from functools import cached_property

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.numerics import linalg
from bsscli.numerics.hermitian import HermitianInverses, compute_trace_coefficients, pack_hermitian
from bsscli.numerics.linalg import compute_weighted_means, matmul_source_major
from bsscli.numerics.outer_products import NOISE_FLOOR, compute_outer_products, unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.base import Solver, SpatialFilter
from bsscli.solvers.full_rank.wiener_filter import MultichannelWienerFilter, split_bins_for_covariances
from bsscli.source_models.nmf import GradientFunction, NmfModel
from bsscli.source_models.unconstrained import UnconstrainedVarianceModel


class Posterior:
    """The statistics Σ⁻¹, q = Σ⁻¹ x and Ω = q qᴴ in each time-frequency bin of a block.

    Matrices are packed, with shape (bins, M², frames) for M channels.
    """

    def __init__(self, spectra: np.ndarray, covariance: np.ndarray, nu: float | None) -> None:
        self.spectra, self.nu, self.inverses = spectra, nu, HermitianInverses(covariance)
        self.precision, self.weighted_spectra = self.inverses.packed, self.inverses.multiply(spectra)

    def _compute_mahalanobis_distance(self) -> np.ndarray:
        return np.maximum((self.spectra.conj() * self.weighted_spectra).real.sum(axis=1, keepdims=True), 0)

    @cached_property
    def weighted_outer_products(self) -> np.ndarray:
        """Ω. Under the Student's t model, outlying time-frequency bins are down-weighted."""
        products = compute_outer_products(self.weighted_spectra)
        if self.nu is not None:
            products *= (2 * self.spectra.shape[1] + self.nu) / (self.nu + 2 * self._compute_mahalanobis_distance())
        return products

    @cached_property
    def negative_gradient(self) -> np.ndarray:
        """Ω − Σ⁻¹, the negative gradient of the cost with respect to Σ."""
        return self.weighted_outer_products - self.precision

    def compute_cost(self) -> float:
        distance = self._compute_mahalanobis_distance()
        if self.nu is not None:
            distance = (self.spectra.shape[1] + self.nu / 2) * np.log1p(2 / self.nu * distance)
        return float(distance.sum(dtype=float)) + self.inverses.compute_log_determinant()


def compute_weighted_covariances(weights: np.ndarray, packed_matrices: np.ndarray) -> np.ndarray:
    """Return ⟨wₙ A⟩, shape (bins, sources, M, M), for `weights` (sources, bins, frames) and packed matrices A."""
    return unpack_hermitian(compute_weighted_means(weights, packed_matrices))


class SpatialCovariances:
    """The spatial covariances Gₙ, shape (bins, sources, M, M), and the noise covariance Ψ, shape (bins, M, M).

    `noise` defaults to NOISE_FLOOR · I. The likelihood is Gaussian or, if `nu` is given, Student's t.
    """

    def __init__(
        self, matrices: np.ndarray, dtype: np.dtype, noise: np.ndarray | None = None, nu: float | None = None
    ) -> None:
        bin_count, _, channel_count, _ = matrices.shape
        self.matrices, self.nu = np.asfortranarray(matrices), nu
        self.noise = np.tile(NOISE_FLOOR * np.eye(channel_count), (bin_count, 1, 1)) if noise is None else noise
        self.coefficients = compute_trace_coefficients(matrices, dtype)
        self._packed_matrices = np.ascontiguousarray(pack_hermitian(matrices, dtype).swapaxes(1, 2))
        self._packed_noise = pack_hermitian(self.noise, dtype)[:, :, None]

    def compute_posterior(self, spectra: np.ndarray, bins: slice, variance: np.ndarray) -> Posterior:
        covariance = self._packed_matrices[bins] @ variance.swapaxes(0, 1)
        covariance += self._packed_noise[bins]
        return Posterior(spectra.astype(np.result_type(spectra, covariance), copy=False), covariance, self.nu)

    def compute_gradient_parts(self, spectra: np.ndarray, bins: slice) -> GradientFunction:
        def compute_parts(variance: np.ndarray) -> list[np.ndarray]:
            posterior = self.compute_posterior(spectra, bins, variance)
            traces = (
                matmul_source_major(self.coefficients[bins], packed_matrices)
                for packed_matrices in (posterior.weighted_outer_products, posterior.precision)
            )
            return [linalg.clip_below(trace, 1e-20, out=trace) for trace in traces]

        return compute_parts

    def filter_spectra(self, spectra: np.ndarray, bins: slice, variance: np.ndarray, rows: np.ndarray) -> np.ndarray:
        weighted_spectra = self.compute_posterior(spectra, bins, variance).weighted_spectra
        return (
            np.ascontiguousarray(linalg.matmul(rows[:, None], self.matrices[bins]), weighted_spectra.dtype)
            @ weighted_spectra[:, None]
        )

    def compute_principal_directions(self) -> np.ndarray:
        return compute_principal_eigenvectors(self.matrices)


def compute_principal_eigenvectors(matrices: np.ndarray) -> np.ndarray:
    """For `matrices` (bins, sources, M, M), return unit-norm principal eigenvectors, shape (bins, M, sources)."""
    return linalg.eigh(matrices)[1][..., -1].swapaxes(1, 2)


class FullRankSolver(Solver):
    """Computes in the dtype of the whitened `spectra`, and forms per-frame matrices for one block of bins at a time."""

    variances: NmfModel | UnconstrainedVarianceModel

    def __init__(self, spectra: np.ndarray, whitening: Whitening, spatial: SpatialCovariances) -> None:
        self.spectra, self.whitening, self.spatial = spectra, whitening, spatial
        self.dtype, self.blocks = spectra.real.dtype, split_bins_for_covariances(spectra)

    def compute_posterior(self, bins: slice) -> tuple[np.ndarray, Posterior]:
        variance = self.variances.compute_variance(bins)
        return variance, self.spatial.compute_posterior(self.spectra[bins], bins, variance)

    def compute_cost(self) -> float:
        return (
            sum(map_parallel(lambda bins: self.compute_posterior(bins)[1].compute_cost(), self.blocks))
            / self.spectra.size
        )

    def build_filter(self) -> SpatialFilter:
        return MultichannelWienerFilter(self.whitening, self.spatial, self.variances, self.spectra)


def concatenate_blocks(block_results: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """Concatenate, along the bin axis, each of the arrays that the blocks returned."""
    return [np.asfortranarray(np.concatenate(arrays)) for arrays in zip(*block_results, strict=True)]
