"""Frequency-domain ICA that alternates with null beamforming (Saruwatari and others 2006)."""

from collections.abc import Callable

import numpy as np

from bsscli.dsp.beamformers import design_null_beamformer, replace_singular_with_identity
from bsscli.dsp.steering import compute_steering_vectors
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.base import DemixingFilter, SolverDiagnostics
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.solvers.permutation.classical import align_by_doa
from bsscli.source_models.per_bin import PerBinLaplaceModel


def compute_output_coherence(demixing: np.ndarray) -> np.ndarray:
    """Return the sum of the squared coherences between the outputs in each bin, for whitened observations."""
    off_diagonal = linalg.compute_gram(linalg.normalize_rows(demixing)) - np.eye(demixing.shape[1])
    return linalg.compute_power(off_diagonal).sum(axis=(1, 2))


class FastConvergenceIcaSolver(DemixingSolver):
    """After each ICA step, a bin switches to the null beamformer if that lowers the coherence of its outputs.

    `resolve_doas` maps mixing matrices, (bins, channels, sources), to the DOA of each source in degrees.
    """

    def __init__(
        self,
        whitened: WhitenedSpectra,
        demixing: np.ndarray,
        rule: UpdateRule,
        frequencies: np.ndarray,
        positions: np.ndarray,
        resolve_doas: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(whitened, demixing, PerBinLaplaceModel(), rule)
        self.frequencies, self.positions, self.resolve_doas = frequencies, positions, resolve_doas
        self.beamformed_fractions: list[float] = []
        subspace_basis = np.linalg.qr(whitened.whitening.inverse).Q
        self._subspace_projection = np.asfortranarray(linalg.conjugate_transpose(subspace_basis))
        self._dewhitening = np.asfortranarray(self._subspace_projection @ whitened.whitening.inverse)

    def design_null_beamformer(self, doas: np.ndarray) -> np.ndarray:
        """Return the null beamformer for `doas`, in degrees, as demixing matrices for the whitened components."""
        steering = compute_steering_vectors(self.positions, self.frequencies, doas)
        projected_steering = linalg.matmul(self._subspace_projection, np.asfortranarray(steering))
        beamformer = replace_singular_with_identity(design_null_beamformer(projected_steering))
        return linalg.normalize_rows(linalg.matmul(np.asfortranarray(beamformer), self._dewhitening))

    def step(self) -> None:
        super().step()
        beamformer = self.design_null_beamformer(self.resolve_doas(self.whitened.compute_mixing(self.demixing)))
        use_beamformer = compute_output_coherence(beamformer) < compute_output_coherence(self.demixing)
        self.demixing = linalg.normalize_rows(np.where(use_beamformer[:, None, None], beamformer, self.demixing))
        self.beamformed_fractions.append(round(float(use_beamformer.mean()), 3))

    def build_filter(self) -> DemixingFilter:
        mixing = self.whitened.compute_mixing(self.demixing)
        permutations = align_by_doa(mixing, self.frequencies, self.positions, self.resolve_doas(mixing))
        return self.whitened.build_filter(apply_permutations(self.demixing, permutations))

    def get_diagnostics(self) -> SolverDiagnostics:
        return SolverDiagnostics(beamformed_fractions=tuple(self.beamformed_fractions))
