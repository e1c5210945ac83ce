"""The natural gradient (Amari et al. 1996), with the same interface as the rules in `update_rules`."""

import numpy as np

from bsscli.numerics import linalg
from bsscli.solvers.demixing.update_rules import UpdateRule

PUBLISHED_STEP_SIZE = 0.1


def compute_relative_gradient(demixing: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return I − ⟨φ y yᴴ⟩, shape (bins, sources, sources), from W and the weighted covariances."""
    weighted = linalg.matvec(covariances.swapaxes(2, 3), demixing)
    return np.eye(demixing.shape[1]) - linalg.matmul(weighted, linalg.conjugate_transpose(demixing))


def build_natural_gradient_rule(max_step_size: float, holonomic: bool = True) -> UpdateRule:
    """Build the rule W ← W + η (I − ⟨φ y yᴴ⟩) W. The nonholonomic form does not update the scale of the outputs.

    In each bin, η is limited to the minimizer of the auxiliary function along the step, so the cost cannot increase.
    """

    def update_demixing(demixing: np.ndarray, covariances: np.ndarray) -> None:
        relative_gradient = np.asfortranarray(compute_relative_gradient(demixing, covariances))
        if not holonomic:
            relative_gradient *= 1 - np.eye(demixing.shape[1])
        direction = linalg.matmul(relative_gradient, demixing)
        squared_gradient_norm = linalg.compute_power(relative_gradient).sum(axis=(1, 2)) + 1e-30
        curvature = (
            linalg.dot(direction, linalg.matvec(covariances, direction.conj())).real.sum(axis=1) + squared_gradient_norm
        )
        # The bound on the curvature of the log-determinant holds for a relative step of norm at most 0.5.
        step_size = np.minimum(
            np.minimum(squared_gradient_norm / curvature, 0.5 / np.sqrt(squared_gradient_norm)), max_step_size
        )
        demixing += step_size[:, None, None] * direction

    return update_demixing


def build_gradient_rules(plain: bool) -> dict[str, UpdateRule]:
    """Return the rules by name. `plain` selects the published step size instead of the largest monotonic one."""
    step_size = PUBLISHED_STEP_SIZE if plain else np.inf
    return {
        "natural": build_natural_gradient_rule(step_size),
        "nonholonomic": build_natural_gradient_rule(step_size, holonomic=False),
    }
