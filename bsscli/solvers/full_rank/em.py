"""Spatial covariance models fitted by EM. All statistics are computed before any parameter is updated."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations
from bsscli.numerics.hermitian import (
    apply_congruence,
    compute_trace,
    compute_trace_coefficients,
    limit_condition_number,
    map_eigenvalues,
)
from bsscli.numerics.linalg import matmul_source_major
from bsscli.numerics.outer_products import NOISE_FLOOR, unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.base import SpatialFilter
from bsscli.solvers.full_rank.base import (
    FullRankSolver,
    Posterior,
    SpatialCovariances,
    compute_weighted_covariances,
    concatenate_blocks,
)
from bsscli.solvers.full_rank.wiener_filter import MultichannelWienerFilter
from bsscli.solvers.permutation.agglomerative import align_permutations
from bsscli.source_models.constrained_nmf import PartitionedNmfModel
from bsscli.source_models.nmf import MIN_FACTOR, NmfModel, compute_gaussian_gradient_parts
from bsscli.source_models.unconstrained import UnconstrainedVarianceModel

MIN_UPDATE_RATIO = 1e-3
"""The minimum ratio of an updated variance to its previous value. Posterior powers are differences of large terms."""
MIN_RELATIVE_NOISE_POWER = 1e-6


class CovarianceEmSolver(FullRankSolver):
    """Full-rank Gₙ with unconstrained variances (Duong et al. 2010), or with NMF and noise (Arberet et al. 2010)."""

    def __init__(
        self,
        spectra: np.ndarray,
        whitening: Whitening,
        spatial: SpatialCovariances,
        variances: NmfModel | UnconstrainedVarianceModel,
    ) -> None:
        super().__init__(spectra, whitening, spatial)
        self.variances = variances

    def step(self) -> None:
        previous, is_unconstrained = self.spatial, isinstance(self.variances, UnconstrainedVarianceModel)
        _, channel_count, frame_count = self.spectra.shape
        power = np.empty((previous.matrices.shape[1], len(self.spectra), frame_count), self.dtype)

        def process_block(bins: slice) -> tuple[np.ndarray, ...]:
            variance, posterior = self.compute_posterior(bins)
            matrices = np.asfortranarray(previous.matrices[bins])
            updated = limit_condition_number(
                matrices
                + apply_congruence(matrices, compute_weighted_covariances(variance, posterior.negative_gradient)),
                self.dtype,
            )
            inverse = linalg.invert(updated)
            gain = matmul_source_major(
                compute_trace_coefficients(apply_congruence(matrices, inverse) / channel_count, self.dtype),
                posterior.negative_gradient,
            )
            gain *= variance
            gain += (compute_trace(linalg.matmul(inverse, matrices)).T[:, :, None] / channel_count).astype(self.dtype)
            linalg.clip_below(variance * linalg.clip_below(gain, MIN_UPDATE_RATIO), MIN_FACTOR, out=power[:, bins])
            return (
                (updated,)
                if is_unconstrained
                else (updated, _estimate_noise_covariance(previous.noise[bins], posterior))
            )

        matrices, *noise = concatenate_blocks(map_parallel(process_block, self.blocks))
        self.spatial = SpatialCovariances(matrices, self.dtype, None if is_unconstrained else noise[0])
        if isinstance(self.variances, UnconstrainedVarianceModel):
            self.variances = UnconstrainedVarianceModel(power)
        else:
            self.variances.update_factors(
                lambda bins: partial(compute_gaussian_gradient_parts, power[:, bins]), self.blocks
            )


class UnalignedEmSolver(CovarianceEmSolver):
    """With unconstrained variances and random initialization, bins are independent. `build_filter` aligns them."""

    def build_filter(self) -> SpatialFilter:
        matrices, variance = self.spatial.matrices, self.variances.compute_variance(slice(None)).swapaxes(0, 1)
        mixing = (
            self.whitening.inverse
            @ self.spatial.compute_principal_directions()
            * np.sqrt(compute_trace(matrices))[:, None]
        )
        permutations = align_permutations(variance, mixing)
        spatial = SpatialCovariances(apply_permutations(matrices, permutations), self.dtype)
        return MultichannelWienerFilter(
            self.whitening,
            spatial,
            UnconstrainedVarianceModel(apply_permutations(variance, permutations).swapaxes(0, 1)),
            self.spectra,
        )


def _estimate_noise_covariance(noise: np.ndarray, posterior: Posterior) -> np.ndarray:
    covariance = noise + apply_congruence(noise, unpack_hermitian(posterior.negative_gradient.mean(axis=2)))
    return map_eigenvalues(covariance, lambda eigenvalues: np.maximum(eigenvalues, NOISE_FLOOR))


class MixingEmSolver(FullRankSolver):
    """x = A s + noise, with NMF variances for s (Ozerov and Févotte 2010; partitioned, Ozerov et al. 2011).

    The noise is spatially white at the microphones, and `noise_levels` are fractions of the power of the bin. With
    `anneal` they give the level at each iteration. Otherwise the first initializes a level that is estimated per
    microphone.
    """

    variances: NmfModel

    def __init__(
        self,
        spectra: np.ndarray,
        whitening: Whitening,
        mixing: np.ndarray,
        variances: NmfModel,
        noise_levels: Sequence[float],
        anneal: bool,
    ) -> None:
        self.mixing, self.variances, self.noise_levels, self.anneal, self.completed_iterations = (
            mixing,
            variances,
            noise_levels,
            anneal,
            0,
        )
        self._bin_power = linalg.compute_power(whitening.inverse).sum(axis=2).mean(axis=1)
        self._unit_noise = linalg.compute_gram(whitening.matrix) * self._bin_power[:, None, None]
        super().__init__(
            spectra, whitening, self._build_spatial_covariances(noise_levels[0] * self._unit_noise, spectra.real.dtype)
        )

    def _build_spatial_covariances(self, noise: np.ndarray, dtype: np.dtype) -> SpatialCovariances:
        return SpatialCovariances(linalg.compute_gram(self.mixing.swapaxes(1, 2)[..., None]), dtype, noise)

    def step(self) -> None:
        source_count, frame_count = self.mixing.shape[2], self.spectra.shape[2]
        prior_variance, negative_gradient = np.empty((2, source_count, len(self.spectra), frame_count), self.dtype)

        def process_block(bins: slice) -> tuple[np.ndarray, ...]:
            variance, posterior = self.compute_posterior(bins)
            prior_variance[:, bins], negative_gradient[:, bins] = (
                variance,
                matmul_source_major(self.spatial.coefficients[bins], posterior.negative_gradient),
            )
            mixing, bin_major_variance = self.mixing[bins], variance.swapaxes(0, 1)
            posterior_means = bin_major_variance * (
                np.ascontiguousarray(linalg.conjugate_transpose(mixing)) @ posterior.weighted_spectra
            )
            cross_covariance = np.vecdot(posterior_means[:, None], self.spectra[bins, :, None]) / frame_count
            source_covariance = np.vecdot(posterior_means[:, None], posterior_means[:, :, None]) / frame_count
            source_covariance[:, range(source_count), range(source_count)] += bin_major_variance.mean(axis=2)
            for source in range(source_count):
                weighted_precision = compute_weighted_covariances(variance * variance[source], posterior.precision)
                columns = linalg.matvec(weighted_precision, mixing.swapaxes(1, 2))
                source_covariance[:, source] -= linalg.matvec(columns, mixing[:, :, source].conj())
            return cross_covariance, source_covariance

        cross_covariance, source_covariance = concatenate_blocks(map_parallel(process_block, self.blocks))
        self.mixing = linalg.matmul(cross_covariance, linalg.invert(source_covariance))
        self.completed_iterations += 1
        noise = self._update_noise_covariance(cross_covariance)
        self._fit_variances(prior_variance, negative_gradient)
        self.spatial = self._build_spatial_covariances(noise, self.dtype)

    def _fit_variances(self, prior_variance: np.ndarray, negative_gradient: np.ndarray) -> None:
        model = self.variances
        if isinstance(model, PartitionedNmfModel):
            power = prior_variance * linalg.clip_below(1 + prior_variance * negative_gradient, MIN_UPDATE_RATIO)
            model.update_factors(lambda bins: partial(compute_gaussian_gradient_parts, power[:, bins]), self.blocks)
            return
        # The posterior power of a component is v + v² (α − β), so its means over frames and bins are matrix products.
        bases, activations = model.bases, model.activations
        basis_ratio = np.maximum(
            1 + bases * (negative_gradient @ activations.swapaxes(1, 2)) / negative_gradient.shape[2], MIN_UPDATE_RATIO
        )
        activation_ratio = (1 / basis_ratio).mean(axis=1)[:, :, None]
        activation_ratio = (
            activation_ratio
            + activations * ((bases / basis_ratio).swapaxes(1, 2) @ negative_gradient) / negative_gradient.shape[1]
        )
        model.bases = np.maximum(bases * basis_ratio, MIN_FACTOR)
        model.activations = np.maximum(activations * np.maximum(activation_ratio, MIN_UPDATE_RATIO), MIN_FACTOR)
        power = linalg.compute_power(self.mixing).sum(axis=1) + 1e-12
        self.mixing /= np.sqrt(power)[:, None]
        model.rescale(power.T)
        model.normalize_factors()

    def _update_noise_covariance(self, cross_covariance: np.ndarray) -> np.ndarray:
        if self.anneal:
            return self.noise_levels[min(self.completed_iterations, len(self.noise_levels) - 1)] * self._unit_noise
        residual_covariance = self.spectra @ linalg.conjugate_transpose(self.spectra) / self.spectra.shape[2]
        residual_covariance -= self.mixing @ linalg.conjugate_transpose(cross_covariance)
        power = np.diagonal(apply_congruence(self.whitening.inverse, residual_covariance), axis1=1, axis2=2).real
        return linalg.compute_gram(
            self.whitening.matrix
            * np.sqrt(np.maximum(power, MIN_RELATIVE_NOISE_POWER * self._bin_power[:, None]))[:, None]
        )

    def has_converged(self, cost_decrease: float) -> bool:
        # The annealing schedule spans all requested iterations, so a run that stopped early could not be reproduced
        # from its report.
        return not self.anneal and super().has_converged(cost_decrease)
