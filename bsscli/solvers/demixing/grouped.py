"""Demixing with more outputs than sources, where each source is the sum of a group (Kitamura and others 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.solvers.base import DemixingFilter, SpatialFilter
from bsscli.solvers.demixing.base import DemixingSolver


@dataclass(frozen=True)
class GroupedDemixingFilter:
    """Output j of `demixing_filter` belongs to source j modulo `source_count`."""

    demixing_filter: DemixingFilter
    source_count: int
    is_linear = True

    @property
    def mixing(self) -> np.ndarray:
        return self.demixing_filter.mixing[:, :, : self.source_count]

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        images, source_count = self.demixing_filter.compute_images(spectra, reference_channels), self.source_count
        return np.stack([images[:, source::source_count].sum(axis=1) for source in range(source_count)], axis=1)


class GroupedDemixingSolver(DemixingSolver):
    def __init__(self, initial_solver: DemixingSolver, source_count: int) -> None:
        super().__init__(
            initial_solver.whitened, initial_solver.demixing, initial_solver.model, initial_solver.update_rule
        )
        self.source_count = source_count

    def build_filter(self) -> SpatialFilter:
        return GroupedDemixingFilter(self.whitened.build_filter(self.demixing), self.source_count)
