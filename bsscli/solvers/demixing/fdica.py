"""Frequency-domain ICA (Smaragdis 1998): independent ICA in each bin, then permutation alignment."""

from collections.abc import Callable

import numpy as np

from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.base import DemixingFilter
from bsscli.solvers.demixing.base import DemixingSolver, WhitenedSpectra
from bsscli.solvers.demixing.update_rules import UpdateRule
from bsscli.source_models.per_bin import PerBinLaplaceModel

PermutationAligner = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Maps output power (bins, sources, frames) and mixing matrices (bins, channels, sources) to per-bin permutations."""


class FdicaSolver(DemixingSolver):
    """`aligner` is None if the initial demixing matrices are already aligned."""

    def __init__(
        self, whitened: WhitenedSpectra, demixing: np.ndarray, rule: UpdateRule, aligner: PermutationAligner | None
    ) -> None:
        super().__init__(whitened, demixing, PerBinLaplaceModel(), rule)
        self.aligner = aligner

    def build_filter(self) -> DemixingFilter:
        if self.aligner is None:
            return self.whitened.build_filter(self.demixing)
        power = self.build_output_power().compute_all_bins().swapaxes(0, 1)
        permutations = self.aligner(power, self.whitened.compute_mixing(self.demixing))
        return self.whitened.build_filter(apply_permutations(self.demixing, permutations))
