"""Multichannel NMF by multiplicative updates (Sawada et al. 2013)."""

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.numerics.hermitian import apply_congruence, limit_condition_number, solve_riccati
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.full_rank.base import (
    FullRankSolver,
    SpatialCovariances,
    compute_weighted_covariances,
    concatenate_blocks,
)
from bsscli.source_models.nmf import NmfModel


class MnmfSolver(FullRankSolver):
    variances: NmfModel

    def __init__(
        self, spectra: np.ndarray, whitening: Whitening, spatial: SpatialCovariances, variances: NmfModel
    ) -> None:
        super().__init__(spectra, whitening, spatial)
        self.variances = variances

    def step(self) -> None:
        self.variances.update_factors(
            lambda bins: self.spatial.compute_gradient_parts(self.spectra[bins], bins), self.blocks
        )

        def compute_block_statistics(bins: slice) -> tuple[np.ndarray, ...]:
            variance, posterior = self.compute_posterior(bins)
            return compute_weighted_covariances(variance, posterior.precision), compute_weighted_covariances(
                variance, posterior.weighted_outer_products
            )

        precision, outer_products = concatenate_blocks(map_parallel(compute_block_statistics, self.blocks))
        matrices = solve_riccati(precision, apply_congruence(self.spatial.matrices, outer_products))
        self.spatial = SpatialCovariances(limit_condition_number(matrices, self.dtype), self.dtype, nu=self.spatial.nu)
