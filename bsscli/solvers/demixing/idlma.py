"""The IDLMA solver: demixing with source variances that an external estimator recomputes from the current outputs."""

from collections.abc import Callable

import numpy as np

from bsscli.numerics.linalg import compute_power
from bsscli.solvers.base import SolverDiagnostics
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.source_models.fixed_variance import FixedVarianceModel, InterpolatedVarianceModel
from bsscli.source_models.nmf import NmfModel

VARIANCE_FLOOR = 0.005
"""The floor added to the estimated power, relative to its mean in the frequency bin. Lower estimates are unreliable."""
ESTIMATES_BEFORE_INTERPOLATION = 2

SourceEstimator = Callable[[np.ndarray], np.ndarray]
"""Maps the source images at the first channel to enhanced source spectra. Both have shape (bins, sources, frames)."""


class IdlmaSolver(DemixingSolver):
    """Estimates variances from `initial_images`, then from the outputs every `iterations_per_estimate` iterations.

    Sources beyond `class_names` have `nmf_model` alone: the semi-supervised mode. If it `interpolates`, the solver
    stops calling the estimator once the block permutations are resolved, and gives the classes the geometric mean of
    the last estimate and that model. The cost is not monotonic.
    """

    tolerance = 0
    model: FixedVarianceModel

    def __init__(
        self,
        initialization: tuple[WhitenedSpectra, np.ndarray],
        initial_images: np.ndarray,
        estimator: SourceEstimator,
        update_rule: UpdateRule,
        iterations_per_estimate: int,
        nu: float | None,
        class_names: tuple[str, ...],
        nmf_model: NmfModel | None = None,
        interpolates: bool = False,
    ) -> None:
        self.estimator, self.iterations_per_estimate, self.completed_iterations = estimator, iterations_per_estimate, 0
        self.nu, self.class_names, self.nmf_model, self.interpolates = nu, class_names, nmf_model, interpolates
        self.untrained_count = initial_images.shape[1] - len(class_names)
        self._network_model = self._estimate_model(initial_images)
        super().__init__(*initialization, self._network_model, update_rule)
        if nmf_model and self.untrained_count:
            # From a blind start, the NMF alone guides these sources, and a fit to fewer bins loses about 1 dB.
            nmf_model.fit_to_power(self.build_output_power().compute_all_bins(), self.whitened.blocks, bin_stride=1)
            self._combine_models(0)

    def _estimate_model(self, images: np.ndarray) -> FixedVarianceModel:
        power = compute_power(self.estimator(images)).swapaxes(0, 1)
        return FixedVarianceModel(power / (power.mean(axis=2, keepdims=True) + 1e-30) + VARIANCE_FLOOR, self.nu)

    def _combine_models(self, nmf_weight: float) -> None:
        weights = [nmf_weight] * len(self.class_names) + [1] * self.untrained_count
        self.model = self._network_model
        if self.nmf_model and any(weights):
            self.model = InterpolatedVarianceModel(self._network_model, self.nmf_model, weights)

    def step(self) -> None:
        estimate_count, remainder = divmod(self.completed_iterations, self.iterations_per_estimate)
        if estimate_count and not remainder:
            if not self.interpolates or estimate_count < ESTIMATES_BEFORE_INTERPOLATION:
                self._network_model = self._estimate_model(self.whitened.project_back(self.demixing))
                self._combine_models(0)
            elif self.nmf_model and estimate_count == ESTIMATES_BEFORE_INTERPOLATION:
                self.nmf_model.warm_up(self.build_output_power())
                self._combine_models(0.5)
        super().step()
        self.completed_iterations += 1

    def get_diagnostics(self) -> SolverDiagnostics:
        return SolverDiagnostics(source_names=(*self.class_names, *[None] * self.untrained_count))
