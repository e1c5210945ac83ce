"""The MVDR beamformer, and the Solver interface for filters that have a closed form."""

import numpy as np

from bsscli.dsp.pca import compute_covariance
from bsscli.numerics import linalg
from bsscli.solvers.base import DemixingFilter, Solver

MVDR_LOADING = 0.01
"""Diagonal loading, relative to the mean channel power. It prevents cancellation of the target by its reverberation."""


def design_mvdr_beamformer(steering: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Design MVDR filters (Capon 1969), (bins, sources, channels), for `steering`, (bins, channels, sources)."""
    covariance = compute_covariance(spectra)
    covariance /= np.trace(covariance, axis1=1, axis2=2).real[:, None, None] / covariance.shape[1] + 1e-30
    weights = np.linalg.solve(covariance + MVDR_LOADING * np.eye(covariance.shape[1]), steering)
    return linalg.conjugate_transpose(weights / (steering.conj() * weights).sum(axis=1, keepdims=True).real)


class BeamformerSolver(Solver):
    """Holds fixed filters. The steering vectors are the mixing matrices, because projection back can be singular."""

    def __init__(self, demixing: np.ndarray, steering: np.ndarray) -> None:
        self.demixing, self.steering = demixing, steering

    def step(self) -> None:
        pass

    def compute_cost(self) -> float:
        """Return the mean squared difference between the responses to the steering vectors and the identity."""
        return float(linalg.compute_power(self.demixing @ self.steering - np.eye(self.steering.shape[2])).mean())

    def build_filter(self) -> DemixingFilter:
        return DemixingFilter(self.demixing, self.steering)
