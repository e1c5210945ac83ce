"""Initialization of the full-rank methods, which are all sensitive to it."""

import numpy as np

from bsscli.methods.problem import Problem
from bsscli.numerics import linalg
from bsscli.numerics.hermitian import compute_trace
from bsscli.numerics.outer_products import NOISE_FLOOR, OutputPower
from bsscli.solvers.demixing.warm_start import fit_demixing_to_estimate
from bsscli.solvers.full_rank.cacgmm import CacgmmSolver, estimate_blind_masks
from bsscli.source_models.nmf import NmfModel

CLUSTERING_WINDOW_MS = 256
CLUSTERING_ITERATIONS = 10
DIAGONAL_LOADING = 0.01
"""The isotropic fraction of a spatial covariance that is initialized from a demixing filter."""


def choose_window_ms(source_count: int, channel_count: int) -> float | None:
    """An underdetermined mixture needs a window at which the sources rarely overlap in time and frequency."""
    return CLUSTERING_WINDOW_MS if source_count > channel_count else None


def estimate_covariances_and_power(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return initial spatial covariances, (bins, sources, M, M), and source power, (sources, bins, frames).

    They come from demixing filters fitted to the initial estimate or, if there is none, from a cACGMM.
    """
    whitened, source_count = problem.whitened, problem.source_count
    if problem.initial_estimate is None:
        cacgmm = CacgmmSolver(whitened, estimate_blind_masks(whitened, source_count, problem.rng))
        for _ in range(CLUSTERING_ITERATIONS):
            cacgmm.step()
        covariances = cacgmm.compute_covariances()
        power = cacgmm.masks * cacgmm.compute_squared_norms() + NOISE_FLOOR
        return covariances / compute_trace(covariances)[..., None, None], power
    demixing = fit_demixing_to_estimate(whitened, problem.initial_estimate)
    mixing, identity = linalg.invert(demixing), np.eye(whitened.channel_count)
    residual_projection = identity - linalg.matmul(mixing, demixing)
    covariances = (
        linalg.compute_gram(mixing.swapaxes(1, 2)[..., None])
        + residual_projection[:, None] / source_count
        + DIAGONAL_LOADING * identity
    )
    return covariances, OutputPower(whitened, demixing).compute_all_bins()


def initialize_nmf_model(problem: Problem, power: np.ndarray | None) -> NmfModel:
    """Draw random NMF factors for each source, and fit them to `power` unless it is None."""
    model = NmfModel(*problem.draw_nmf_factors())
    if power is not None:
        model.fit_to_power(power, problem.whitened.blocks)
    return model
