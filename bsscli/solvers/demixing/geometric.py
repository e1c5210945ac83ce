"""Geometric source separation: a blind cost plus λ ‖W S − I‖² for steering vectors S (Parra and Alvino 2002)."""

from abc import abstractmethod

import numpy as np

from bsscli.dsp.beamformers import design_null_beamformer, replace_singular_with_identity
from bsscli.dsp.pca import compute_covariance
from bsscli.numerics import linalg
from bsscli.numerics.linalg import conjugate_transpose, matmul
from bsscli.numerics.outer_products import OutputPower, unpack_hermitian
from bsscli.numerics.parallel import map_parallel
from bsscli.solvers.base import DemixingFilter, Solver
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.natural_gradient import PUBLISHED_STEP_SIZE, compute_relative_gradient

SEGMENT_COUNT = 10


def _compute_squared_norm(matrices: np.ndarray) -> np.ndarray:
    return linalg.compute_power(matrices).sum(axis=(-2, -1))


class GeometricSolver(Solver):
    """Gradient descent from the null beamformer. Each bin adapts its step size and rejects steps that raise its cost.

    W has shape (bins, sources, channels) and applies to the channels with each bin normalized to unit power.
    """

    tolerance = 1e-4

    def __init__(self, whitened: WhitenedSpectra, steering: np.ndarray, penalty_weight: float) -> None:
        """`whitened` must have one component per channel."""
        self.whitened, self.steering, self.penalty_weight = (
            whitened,
            np.asfortranarray(steering, complex),
            penalty_weight,
        )
        inverse = whitened.whitening.inverse
        self.unwhitening = np.asfortranarray(
            inverse / np.sqrt(_compute_squared_norm(inverse) / whitened.channel_count)[:, None, None]
        )
        self.identity = np.eye(steering.shape[2])
        self.demixing = np.asfortranarray(replace_singular_with_identity(design_null_beamformer(steering)))
        self.step_sizes = np.full(whitened.bin_count, PUBLISHED_STEP_SIZE)
        self.precompute_statistics()
        self.costs, self.direction = self.compute_costs_and_direction(self.demixing)

    def precompute_statistics(self) -> None:
        """Precompute the signal statistics that `compute_costs_and_direction` needs."""

    @abstractmethod
    def compute_costs_and_direction(self, demixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost and the descent direction for each frequency bin."""

    def step(self) -> None:
        candidate = self.demixing + self.step_sizes[:, None, None] * self.direction
        costs, direction = self.compute_costs_and_direction(candidate)
        accepted = costs < self.costs
        self.demixing[accepted], self.costs[accepted], self.direction[accepted] = (
            candidate[accepted],
            costs[accepted],
            direction[accepted],
        )
        self.step_sizes *= np.where(accepted, 1.2, 0.5)

    def compute_cost(self) -> float:
        return float(self.costs.mean()) / len(self.identity)

    def build_filter(self) -> DemixingFilter:
        return self.whitened.build_filter(matmul(self.demixing, self.unwhitening))


class GeometricDecorrelationSolver(GeometricSolver):
    """The blind cost is the cross-correlation of the outputs in each of `SEGMENT_COUNT` time segments."""

    def precompute_statistics(self) -> None:
        segments = np.array_split(self.whitened.spectra, min(SEGMENT_COUNT, self.whitened.frame_count), axis=2)
        whitened_covariances = np.asfortranarray(
            np.stack([compute_covariance(segment) for segment in segments], axis=1)
        )
        self.covariances = matmul(
            matmul(self.unwhitening[:, None], whitened_covariances), conjugate_transpose(self.unwhitening)[:, None]
        )
        self.scale = 1 / (_compute_squared_norm(self.covariances).sum(axis=1) + 1e-30)

    def compute_costs_and_direction(self, demixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        filtered = matmul(demixing[:, None], self.covariances)
        crosstalk = matmul(filtered, conjugate_transpose(demixing)[:, None])
        crosstalk *= 1 - self.identity
        constraint_error = matmul(demixing, self.steering) - self.identity
        gradient = 2 * self.scale[:, None, None] * matmul(crosstalk, filtered).sum(axis=1)
        gradient += self.penalty_weight * matmul(constraint_error, conjugate_transpose(self.steering))
        return self.scale * _compute_squared_norm(crosstalk).sum(axis=1) + self.penalty_weight * _compute_squared_norm(
            constraint_error
        ), -gradient


class GeometricIcaSolver(GeometricSolver):
    """The blind cost is that of frequency-domain ICA, minimized by the natural gradient."""

    def compute_costs_and_direction(self, demixing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        whitened_demixing = matmul(demixing, self.unwhitening)
        outputs = OutputPower(self.whitened, whitened_demixing)

        def compute_block_statistics(bins: slice) -> tuple[np.ndarray, np.ndarray]:
            amplitude = np.sqrt(outputs.compute_block(bins))
            return amplitude.mean(axis=2).sum(axis=0), self.whitened.compute_weighted_covariances(1 / amplitude, bins)

        amplitude, packed_covariances = map(
            np.concatenate, zip(*map_parallel(compute_block_statistics, self.whitened.blocks), strict=True)
        )
        response = matmul(demixing, self.steering)
        constraint_error = response - self.identity
        relative_gradient = compute_relative_gradient(
            whitened_demixing, unpack_hermitian(packed_covariances)
        ) - self.penalty_weight * matmul(constraint_error, conjugate_transpose(response))
        costs = (
            2 * amplitude
            - linalg.compute_log_gram_determinant(whitened_demixing)
            + self.penalty_weight * _compute_squared_norm(constraint_error)
        )
        return costs, matmul(np.asfortranarray(relative_gradient), demixing)
