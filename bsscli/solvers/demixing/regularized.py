"""Demixing regularized toward target filters, solved by vectorwise coordinate descent (Mitsui et al. 2018)."""

from collections.abc import Callable

import numpy as np

from bsscli.numerics import linalg
from bsscli.solvers.demixing.base import DemixingSolver


def update_vcd(demixing: np.ndarray, quadratic: np.ndarray, linear: np.ndarray) -> None:
    """Minimize wᴴ D w − 2 Re wᴴ t − 2 log|det W| over one row of W at a time, in place. With t = 0 this is IP.

    D is `quadratic`, shape (bins, sources, channels, channels), and t is `linear`, shape (bins, sources, channels).
    """
    factors = linalg.factorize_ldl(quadratic)
    offsets = linalg.solve_ldl(factors, linear)
    for source in range(demixing.shape[1]):
        column = linalg.invert(demixing)[:, :, source]
        direction = linalg.solve_ldl(factors[:, source], column)
        quadratic_form, linear_form = (linalg.dot(direction.conj(), vector) for vector in (column, linear[:, source]))
        magnitude = np.abs(linear_form)
        phase = np.divide(linear_form, magnitude, out=np.ones_like(linear_form), where=magnitude > 0)
        gain = 2 * phase / (magnitude + np.sqrt(magnitude**2 + 4 * quadratic_form.real))
        demixing[:, source] = (gain[:, None] * direction + offsets[:, source]).conj()


class RegularizedDemixingSolver(DemixingSolver):
    """Adds the penalty λ ‖W Q − Ŵ‖² to the cost of each bin."""

    def __init__(
        self,
        initial_solver: DemixingSolver,
        basis: np.ndarray,
        target: np.ndarray,
        weight_schedule: Callable[[int], float],
    ):
        """Q is `basis`, shape (bins, components, channels), and Ŵ is `target`, shape (bins, sources, channels).

        `weight_schedule` maps a zero-based iteration number to λ.
        """
        super().__init__(
            initial_solver.whitened, initial_solver.demixing, initial_solver.model, initial_solver.update_rule
        )
        self.basis, self.target, self.weight_schedule = basis, target, weight_schedule
        self._quadratic_term = np.asfortranarray(linalg.compute_gram(basis))[:, None]
        self._linear_term = np.asfortranarray(target.conj() @ basis.swapaxes(1, 2))
        self.completed_iterations, self.penalty_weight = 0, weight_schedule(0)

    def step(self) -> None:
        super().step()
        self.completed_iterations += 1
        self.penalty_weight = self.weight_schedule(self.completed_iterations)

    def update_demixing(self, bins: slice, covariances: np.ndarray) -> None:
        if not self.penalty_weight:
            return super().update_demixing(bins, covariances)
        covariances += self.penalty_weight * self._quadratic_term[bins]
        update_vcd(self.demixing[bins], covariances, self.penalty_weight * self._linear_term[bins])

    def normalize(self) -> np.ndarray:
        # A nonzero penalty determines the scale.
        return np.ones(self.demixing.shape[:2]) if self.penalty_weight else super().normalize()

    def compute_cost(self) -> float:
        distance = linalg.compute_power(linalg.matmul(self.demixing, self.basis) - self.target).sum(axis=2).mean()
        return super().compute_cost() + self.penalty_weight * float(distance)

    def has_converged(self, cost_decrease: float) -> bool:
        # An annealing schedule spans all requested iterations, so a run that stopped early could not be reproduced from
        # its report.
        return self.penalty_weight == self.weight_schedule(0) and super().has_converged(cost_decrease)
