"""ADMM-ILRMA (Watarai et al. 2024). With κ = frame_count / 160 and X Xᴴ = κ I in every bin, it minimizes

    −κ Σ log|det W̃| + Σ |Y|²/R₁ + γ Σ log(|R₂| + ε)

subject to W̃ = W, Y = W X, R = B H, R₁ = R₂ = R, B = B̃ ≥ 0 and H = H̃ ≥ 0. The paper has no κ. It makes ρ, γ and ε
independent of the recording length, and equal to the paper's parameters at its 160 frames.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bsscli.numerics import linalg
from bsscli.numerics.parallel import map_parallel, split_into_blocks, sum_parallel
from bsscli.solvers.base import Solver, SolverDiagnostics, SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.demixing.proximal_operators import prox_log_determinant, prox_log_sum, prox_perspective
from bsscli.source_models.nmf import NmfModel

REFERENCE_FRAME_COUNT = 160
BALANCED_GAMMA = 1 / (2 * REFERENCE_FRAME_COUNT)
"""The γ at which the problem equals ILRMA's. Above it, scaling W and R down together always decreases the cost."""
WARM_START_VARIANCE = 0.3
"""The mean of R at a warm start. The scale is arbitrary but sets the relative step size: a large R converges slowly."""
RESIDUAL_TOLERANCES = {"outputs": 0.05, "variances": 0.02, "demixing": 3e-3}
"""Early stopping requires every residual to be below its tolerance. The keys are also keys of report.json."""


@dataclass(frozen=True)
class AdmmParameters:
    rho: float
    alpha: float
    gamma: float
    epsilon: float


class SplitVariable:
    """A primal variable and the scaled dual variable u of the constraint that equates it to an expression."""

    def __init__(self, value: np.ndarray, relaxation: float) -> None:
        self.value, self.dual, self.relaxation = value.copy(order="K"), np.zeros_like(value), relaxation

    def compute_target(self, index: Any = ...) -> np.ndarray:
        """Return value − u, the target of the expression in its least-squares update."""
        return self.value[index] - self.dual[index]

    def over_relax(self, expression: np.ndarray, index: Any = ...) -> np.ndarray:
        """Return the over-relaxed expression ξ = α · expression + (1 − α) · value."""
        relaxed = expression - self.value[index]
        relaxed *= self.relaxation - 1
        relaxed += expression
        return relaxed

    def accumulate_dual(self, relaxed: np.ndarray, index: Any = ...) -> np.ndarray:
        """Return ξ + u, the input of the proximal operator. `dual` stores it until `update_primal_and_dual`."""
        dual = self.dual[index]
        dual += relaxed
        return dual

    def update_primal_and_dual(self, value: np.ndarray, index: Any = ...) -> None:
        self.value[index] = value
        self.dual[index] -= value


class AdmmSolver(Solver):
    """Variables are named as in the module docstring. Y, R, R₁ and R₂ have shape (sources, bins, frames)."""

    def __init__(
        self,
        whitened: WhitenedSpectra,
        demixing: np.ndarray,
        factors: NmfModel,
        parameters: AdmmParameters,
        variances: np.ndarray | None = None,
    ) -> None:
        """`variances` defaults to the magnitudes of the outputs."""
        self.whitened, self.parameters = whitened, parameters
        self.spectra = whitened.spectra * REFERENCE_FRAME_COUNT**-0.5
        self.blocks = split_into_blocks(whitened.bin_count, 4 * whitened.channel_count * whitened.frame_count)
        self.demixing = self.previous_demixing = np.asfortranarray(demixing)
        self.activations = factors.activations
        outputs = self._compute_outputs(slice(None))
        variances = np.abs(outputs) if variances is None else variances
        self.w, self.y = SplitVariable(self.demixing, parameters.alpha), SplitVariable(outputs, parameters.alpha)
        self.r, self.r1, self.r2 = (SplitVariable(variances, parameters.alpha) for _ in range(3))
        self.b, self.h = (
            SplitVariable(factors.bases, parameters.alpha),
            SplitVariable(factors.activations, parameters.alpha),
        )

    @classmethod
    def from_warm_start(
        cls, whitened: WhitenedSpectra, demixing: np.ndarray, fitted_model: NmfModel, parameters: AdmmParameters
    ) -> AdmmSolver:
        """Warm-start from unit-norm `demixing` rows and an NMF of their outputs, with consistent dual variables."""
        bases, activations = fitted_model.bases * WARM_START_VARIANCE, fitted_model.activations.copy()
        factors = NmfModel(bases, activations)
        factors.transfer_scale_to_bases(np.sqrt(np.linalg.norm(activations, axis=2) / np.linalg.norm(bases, axis=1)))
        demixing = demixing * (WARM_START_VARIANCE / 2) ** 0.5
        solver = cls(whitened, demixing, factors, parameters, factors.compute_variance(slice(None)))
        solver.w.dual[:] = linalg.conjugate_transpose(linalg.invert(demixing)) / -parameters.rho
        solver.y.dual[:] = solver.y.value * (2 / parameters.rho / solver.r.value)
        return solver

    def step(self) -> None:
        activations, basis_count = self.activations, self.activations.shape[1]
        inverse_gram = np.linalg.inv(_add_identity(activations @ activations.swapaxes(1, 2))).astype(activations.dtype)
        output_correlations, bases = np.empty_like(self.demixing, complex), np.empty_like(self.b.value)
        normal_equations = sum_parallel(
            lambda bins: self._update_bases_and_correlations(bins, inverse_gram, output_correlations, bases),
            self.blocks,
        )

        right_hand_side = normal_equations[:, :, basis_count:] + self.h.compute_target()
        self.activations = np.linalg.solve(_add_identity(normal_equations[:, :, :basis_count]), right_hand_side).astype(
            right_hand_side.dtype
        )
        self.h.update_primal_and_dual(np.maximum(self.h.accumulate_dual(self.h.over_relax(self.activations)), 0))

        self.previous_demixing = self.demixing
        self.demixing = (self.w.compute_target() + output_correlations) / 2
        proximal_input = self.w.accumulate_dual(self.w.over_relax(self.demixing))
        proximal = map_parallel(
            lambda bins: prox_log_determinant(proximal_input[bins], 1 / self.parameters.rho),
            self.whitened.matrix_blocks,
        )
        self.w.update_primal_and_dual(np.concatenate(proximal))
        map_parallel(lambda bins: self._update_outputs_and_variances(bins, bases[:, bins]), self.blocks)

    def _update_bases_and_correlations(
        self, bins: slice, inverse_gram: np.ndarray, output_correlations: np.ndarray, bases: np.ndarray
    ) -> np.ndarray:
        """Write the correlation of Y's target with X to `output_correlations`, and the updated B to `bases`.

        Return this block's terms of the normal equations for H: the Gram matrix and the right-hand side, concatenated.
        """
        index = np.s_[:, bins]
        correlation = np.vecdot(self.spectra[bins, None], self.y.compute_target(index).swapaxes(0, 1)[:, :, None])
        output_correlations[bins] = correlation * (REFERENCE_FRAME_COUNT / self.whitened.frame_count)
        target = self.r.compute_target(index)
        bases[index] = (target @ self.activations.swapaxes(1, 2) + self.b.compute_target(index)) @ inverse_gram
        relaxed = self.b.over_relax(bases[index], index)
        self.b.update_primal_and_dual(np.maximum(self.b.accumulate_dual(relaxed, index), 0), index)
        transposed = relaxed.swapaxes(1, 2)
        return np.concatenate([transposed @ relaxed, transposed @ target], axis=2)

    def _compute_outputs(self, bins: slice) -> np.ndarray:
        return linalg.matmul_source_major(
            np.ascontiguousarray(self.demixing[bins], self.spectra.dtype), self.spectra[bins]
        )

    def _update_outputs_and_variances(self, bins: slice, bases: np.ndarray) -> None:
        index, parameters = np.s_[:, bins], self.parameters
        y, r, r1, r2 = self.y, self.r, self.r1, self.r2
        variances = r.accumulate_dual(r.over_relax(bases @ self.activations, index), index) + r1.compute_target(index)
        variances += r2.compute_target(index)
        variances *= 1 / 3
        r.update_primal_and_dual(variances, index)
        outputs, perspective_variances = prox_perspective(
            y.accumulate_dual(y.over_relax(self._compute_outputs(bins), index), index),
            r1.accumulate_dual(r1.over_relax(variances, index), index),
            1 / parameters.rho,
        )
        y.update_primal_and_dual(outputs, index)
        r1.update_primal_and_dual(perspective_variances, index)
        proximal_input = r2.accumulate_dual(r2.over_relax(variances, index), index)
        r2.update_primal_and_dual(
            prox_log_sum(proximal_input, parameters.gamma / parameters.rho, parameters.epsilon), index
        )

    def compute_cost(self) -> float:
        """Return the objective at the proximal variables, in ILRMA's units. It ignores the constraints and may rise."""

        def compute_block_cost(bins: slice) -> float:
            loss = linalg.compute_power(self.y.value[:, bins]) / (self.r1.value[:, bins] + 1e-20)
            loss += self.parameters.gamma * np.log(np.abs(self.r2.value[:, bins]) + self.parameters.epsilon)
            return float(loss.sum())

        loss = sum(map_parallel(compute_block_cost, self.blocks)) / (BALANCED_GAMMA * self.whitened.frame_count)
        return float(loss - linalg.compute_log_gram_determinant(self.w.value).sum()) / (
            self.whitened.bin_count * self.whitened.channel_count
        )

    def compute_residuals(self) -> dict[str, float]:
        """Return the relative norms of W X − Y, of B̃ H̃ − R, and of the last update of W."""

        def compute_squared_norms(bins: slice) -> list[float]:
            outputs, variances, demixing = self._compute_outputs(bins), self.r.value[:, bins], self.demixing[bins]
            pairs = (
                (outputs, self.y.value[:, bins]),
                (variances, self.b.value[:, bins] @ self.h.value),
                (demixing, self.previous_demixing[bins]),
            )
            return [
                linalg.compute_power(array).sum()
                for reference, estimate in pairs
                for array in (reference - estimate, reference)
            ]

        residual_energies, reference_energies = (
            np.sum(map_parallel(compute_squared_norms, self.blocks), axis=0, dtype=float).reshape(-1, 2).T
        )
        return dict(
            zip(RESIDUAL_TOLERANCES, np.sqrt(residual_energies / (reference_energies + 1e-300)).tolist(), strict=True)
        )

    def has_converged(self, cost_decrease: float) -> bool:
        return all(residual < RESIDUAL_TOLERANCES[name] for name, residual in self.compute_residuals().items())

    def get_diagnostics(self) -> SolverDiagnostics:
        return SolverDiagnostics(residuals=self.compute_residuals())

    def build_filter(self) -> SpatialFilter:
        return self.whitened.build_filter(self.demixing)


def _add_identity(matrices: np.ndarray) -> np.ndarray:
    return matrices + np.eye(matrices.shape[-1])
