"""The solver interface, and the spatial filters that solvers estimate."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bsscli.dsp.pca import apply_filters
from bsscli.dsp.projection_back import project_back


class SpatialFilter(Protocol):
    """The result of a solver. It applies to any block of the recording."""

    @property
    def is_linear(self) -> bool:
        """Whether the images come from a linear filter, so that a post-filter can suppress residual crosstalk."""

    @property
    def mixing(self) -> np.ndarray | None:
        """The mixing matrices up to scale, shape (bins, channels, sources), or None if they are unknown."""

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        """Separate `spectra`, shape (bins, channels, frames), into the source images at `reference_channels`.

        `start_frame` is the index of the first frame of `spectra` in the STFT of the whole recording. The result has
        shape (bins, sources, reference channels, frames).
        """


@dataclass(frozen=True)
class DemixingFilter:
    """Linear demixing followed by projection back (Murata et al. 2001)."""

    demixing: np.ndarray
    """Shape (bins, sources, channels)."""
    mixing: np.ndarray
    """Shape (bins, channels, sources)."""
    is_linear = True

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        filters = project_back(self.demixing, self.mixing, reference_channels)
        images = apply_filters(filters.reshape(len(filters), -1, filters.shape[-1]), spectra)
        return images.reshape(*filters.shape[:-1], -1)


@dataclass(frozen=True)
class SolverDiagnostics:
    warnings: tuple[str, ...] = ()
    source_names: tuple[str | None, ...] | None = None
    """The name of each output. Only a method that fixes the source order may give names."""
    target_degrees: float | None = None
    """The direction of arrival of the extracted target."""
    beamformed_fractions: tuple[float, ...] | None = None
    """The fraction of the bins that switched to a beamformer, in each iteration."""
    residuals: Mapping[str, float] | None = None
    """The relative norm of each ADMM residual."""


class Solver(ABC):
    tolerance = 1e-3
    """With early stopping, the solver has converged once the cost changes by less than this per iteration."""

    @abstractmethod
    def step(self) -> None:
        """Run one iteration."""

    @abstractmethod
    def compute_cost(self) -> float:
        """Return the cost per bin, frame and source or channel, so that one tolerance suits every problem size."""

    @abstractmethod
    def build_filter(self) -> SpatialFilter: ...

    def has_converged(self, cost_decrease: float) -> bool:
        """Return whether to stop, given the mean decrease of the cost per iteration since its last evaluation."""
        return abs(cost_decrease) < self.tolerance

    def get_diagnostics(self) -> SolverDiagnostics:
        return SolverDiagnostics()
