"""Spatial clustering with a complex angular central Gaussian mixture model (cACGMM) per bin (Ito et al. 2016).

Masks have shape (sources, bins, frames). They depend on the direction of each observation vector, not on its norm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.pca import Whitening
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations
from bsscli.numerics.hermitian import compute_trace, compute_trace_coefficients, limit_condition_number
from bsscli.numerics.outer_products import unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.base import Solver, SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.full_rank.base import compute_principal_eigenvectors
from bsscli.solvers.permutation.agglomerative import align_permutations

BLIND_ITERATIONS = 30
REFIT_ITERATIONS = 4
MIN_MASK = 1e-6


def apply_masks(masks: np.ndarray, spectra: np.ndarray, reference_channels: Sequence[int]) -> np.ndarray:
    return masks.swapaxes(0, 1)[:, :, None] * spectra[:, None, list(reference_channels)]


class CacgmmSolver(Solver):
    """EM for a cACGMM whose mixture weights vary over time and are shared by all bins, which keeps the bins aligned.

    If `aligned` is false, each bin has its own time-invariant weights instead. Where `activity`, shape
    (sources, frames), is false, a source's weight is zero.
    """

    def __init__(
        self, whitened: WhitenedSpectra, masks: np.ndarray, *, aligned: bool = True, activity: np.ndarray | None = None
    ) -> None:
        self.activity = activity
        self.whitened, self.masks, self.aligned = whitened, np.maximum(masks, MIN_MASK, dtype=whitened.dtype), aligned
        self.distances = np.empty_like(self.masks)
        self.distances[:] = self.compute_squared_norms()

    def compute_squared_norms(self) -> np.ndarray:
        """Return ‖x‖², shape (bins, frames)."""
        whitened = self.whitened
        return np.concatenate(
            map_parallel(
                lambda bins: whitened.get_block(bins)[:, : whitened.channel_count].sum(axis=1), whitened.blocks
            )
        )

    def compute_covariances(self) -> np.ndarray:
        """Return the covariance of each cluster, shape (bins, sources, M, M), normalized to unit determinant."""
        whitened = self.whitened
        weighted_sums = map_parallel(
            lambda bins: whitened.compute_weighted_covariances(self.masks[:, bins] / self.distances[:, bins], bins),
            whitened.blocks,
        )
        covariances = unpack_hermitian(np.concatenate(weighted_sums))
        covariances = limit_condition_number(covariances / compute_trace(covariances)[..., None, None], whitened.dtype)
        return (
            covariances
            / (linalg.compute_determinant(covariances).real ** (1 / whitened.channel_count))[..., None, None]
        )

    def update_distances(self, covariances: np.ndarray) -> None:
        """Compute xᴴ B⁻¹ x for the covariance B of every cluster."""
        coefficients = compute_trace_coefficients(linalg.invert(covariances), self.whitened.dtype)

        def update_block(bins: slice) -> None:
            self.distances[:, bins] = linalg.matmul_source_major(coefficients[bins], self.whitened.get_block(bins))

        map_parallel(update_block, self.whitened.blocks)

    def _compute_likelihoods(self, weights: np.ndarray, bins: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted likelihoods relative to the nearest cluster's likelihood, and that cluster's distance."""
        min_distance, channel_count = self.distances[:, bins].min(axis=0), self.whitened.channel_count
        ratios = linalg.clip_below(min_distance / self.distances[:, bins], 1e-20 ** (1 / channel_count))
        likelihoods = ratios * (weights if self.aligned else weights[:, bins])
        for _ in range(channel_count - 1):  # several times as fast as numpy.power
            likelihoods *= ratios
        return likelihoods, min_distance

    def _compute_mixture_weights(self) -> np.ndarray:
        weights = self.masks.mean(axis=1 if self.aligned else 2, keepdims=True)
        return weights if self.activity is None else weights * self.activity[:, None]

    def update_masks(self) -> None:
        weights = self._compute_mixture_weights()

        def update_block(bins: slice) -> None:
            likelihoods, _ = self._compute_likelihoods(weights, bins)
            likelihoods /= likelihoods.sum(axis=0)
            linalg.clip_below(likelihoods, 1e-12, out=self.masks[:, bins])

        map_parallel(update_block, self.whitened.blocks)

    def step(self) -> None:
        self.update_distances(self.compute_covariances())
        self.update_masks()

    def compute_cost(self) -> float:
        weights = self._compute_mixture_weights()

        def compute_block_cost(bins: slice) -> float:
            likelihoods, min_distance = self._compute_likelihoods(weights, bins)
            return float(
                (np.log(min_distance) - np.log(likelihoods.sum(axis=0)) / self.whitened.channel_count).sum(dtype=float)
            )

        return sum(map_parallel(compute_block_cost, self.whitened.blocks)) / self.masks[0].size

    def build_filter(self) -> SpatialFilter:
        return CacgmmMaskFilter(self.whitened.whitening, self.compute_covariances())


@dataclass(frozen=True)
class CacgmmMaskFilter:
    whitening: Whitening
    covariances: np.ndarray
    is_linear = False

    @property
    def mixing(self) -> np.ndarray:
        return self.whitening.inverse @ compute_principal_eigenvectors(self.covariances)

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        whitened = WhitenedSpectra(spectra, self.whitening)
        solver = CacgmmSolver(
            whitened, np.ones((self.covariances.shape[1], whitened.bin_count, whitened.frame_count), whitened.dtype)
        )
        solver.update_distances(self.covariances)
        for _ in range(REFIT_ITERATIONS):
            solver.update_masks()
        return apply_masks(solver.masks, spectra, reference_channels)


def estimate_blind_masks(whitened: WhitenedSpectra, source_count: int, rng: np.random.Generator) -> np.ndarray:
    """Cluster each bin independently, then align the permutations (Sawada, Araki and Makino 2011)."""
    initial_masks = rng.random((source_count, whitened.bin_count, whitened.frame_count), np.float32) ** 4 + MIN_MASK
    solver = CacgmmSolver(whitened, initial_masks / initial_masks.sum(axis=0), aligned=False)
    for _ in range(BLIND_ITERATIONS):
        solver.step()
    masks = solver.masks.swapaxes(0, 1)
    # Weight by the amplitude: all clusters share the power, so weighting by it would correlate their envelopes.
    permutations = align_permutations(
        masks * np.sqrt(solver.compute_squared_norms())[:, None],
        whitened.whitening.inverse @ compute_principal_eigenvectors(solver.compute_covariances()),
    )
    return np.ascontiguousarray(apply_permutations(masks, permutations).swapaxes(0, 1))
