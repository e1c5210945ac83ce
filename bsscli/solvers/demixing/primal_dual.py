"""Demixing by primal-dual splitting with a mask M (Yatabe and Kitamura 2018, 2019). With X Xᴴ = I in every bin,

    W′ = prox(W − Z Xᴴ),    V = Z + (2 W′ − W) X,    Z′ = V − M(V) V

where prox belongs to −log|det W| / ρ. Then W and Z move by α times the step to W′ and Z′.
"""

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.outer_products import OutputPower
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.solvers.base import Solver, SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.proximal_operators import prox_log_determinant
from bsscli.source_models.masks import MaskModel


class PrimalDualSolver(Solver):
    """X, V and Z hold real parts above imaginary parts, because BLAS is much faster on small real matrices."""

    def __init__(self, whitened: WhitenedSpectra, demixing: np.ndarray, model: MaskModel, rho: float, alpha: float):
        self.whitened, self.model, self.rho, self.alpha = whitened, model, rho, alpha
        self.demixing = self.previous_demixing = np.array(demixing, complex, order="F")
        self.spectra = np.concatenate([whitened.spectra.real, whitened.spectra.imag], axis=1)
        self.spectra *= whitened.frame_count**-0.5
        self.blocks = split_into_blocks(whitened.bin_count, self.spectra[0].size)
        self.duals = np.zeros((whitened.bin_count, 2, *whitened.spectra.shape[1:]), whitened.dtype)
        self._mask_input = self.duals if alpha == 1 else np.empty_like(self.duals)
        self._correlations = np.zeros_like(self.demixing)
        """Z Xᴴ."""

    def step(self) -> None:
        proximal_input = self.demixing - self._correlations
        proximal = np.concatenate(
            map_parallel(
                lambda bins: prox_log_determinant(proximal_input[bins], 1 / self.rho), self.whitened.matrix_blocks
            )
        )
        extrapolated = 2 * proximal - self.demixing
        filters = np.block([[extrapolated.real, -extrapolated.imag], [extrapolated.imag, extrapolated.real]])
        filters = np.ascontiguousarray(filters, self.whitened.dtype)

        def compute_mask_input(bins: slice) -> np.ndarray:
            outputs = (filters[bins] @ self.spectra[bins]).reshape(self.duals[bins].shape)
            return np.add(self.duals[bins], outputs, out=self._mask_input[bins])

        self.model.fit(compute_mask_input, self.blocks)
        products = np.concatenate(map_parallel(self._update_duals, self.blocks))
        self._correlations.real = products[:, 0, :, 0] + products[:, 1, :, 1]
        self._correlations.imag = products[:, 1, :, 0] - products[:, 0, :, 1]
        self.previous_demixing, self.demixing = self.demixing, self.demixing + self.alpha * (proximal - self.demixing)

    @linalg.use_small_ufunc_buffers()
    def _update_duals(self, bins: slice) -> np.ndarray:
        """Update Z, and return the real products that form Z Xᴴ, shape (bins, 2, sources, 2, components)."""
        values, duals, spectra = self._mask_input[bins], self.duals[bins], self.spectra[bins]
        values *= 1 - self.model.get_mask(bins)[:, None]
        if self.alpha != 1:
            duals += self.alpha * (values - duals)
        return (duals.reshape(spectra.shape) @ spectra.swapaxes(1, 2)).reshape(*duals.shape[:3], 2, -1)

    def compute_cost(self) -> float:
        penalty = self.model.compute_penalty(OutputPower(self.whitened, self.demixing))
        log_determinants = linalg.compute_log_gram_determinant(self.demixing)
        return float(2 * penalty - log_determinants.sum()) / self.demixing[..., 0].size

    def has_converged(self, cost_decrease: float) -> bool:
        change = linalg.compute_power(self.demixing - self.previous_demixing).sum()
        return bool(change < self.tolerance**2 * linalg.compute_power(self.demixing).sum())

    def build_filter(self) -> SpatialFilter:
        return self.whitened.build_filter(self.demixing)
