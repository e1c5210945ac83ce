"""Time-frequency masks from directions of arrival (DOAs), and a cACGMM that is initialized with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bsscli.dsp.doa import compute_steered_response
from bsscli.dsp.steering import build_doa_grid, compute_aperture, compute_steering_vectors
from bsscli.solvers.base import SpatialFilter
from bsscli.solvers.demixing.base import WhitenedSpectra
from bsscli.solvers.full_rank.cacgmm import CacgmmSolver, apply_masks

MAX_CONCENTRATION = 100
"""The softmax concentration for an aperture of `REFERENCE_APERTURE_METERS`. Wider arrays need a lower one."""
MIN_CONCENTRATION = 5
REFERENCE_APERTURE_METERS = 0.04
MIN_FREQUENCY_HZ = 200
HISTOGRAM_SMOOTHING_DEGREES = 11


@dataclass(frozen=True)
class DoaMaskFilter:
    """The masks of a time-frequency bin are the softmax, over the sources, of its steered response."""

    mixing: np.ndarray
    """The steering vectors, (bins, channels, sources)."""
    concentration: float
    is_linear = False

    @classmethod
    def from_doas(cls, doas: np.ndarray, frequencies: np.ndarray, positions: np.ndarray) -> Self:
        aperture_ratio = min(1, REFERENCE_APERTURE_METERS / compute_aperture(positions))
        concentration = max(MAX_CONCENTRATION * aperture_ratio**2, MIN_CONCENTRATION)
        return cls(compute_steering_vectors(positions, frequencies, doas), concentration)

    def compute_masks(self, spectra: np.ndarray) -> np.ndarray:
        responses = compute_steered_response(spectra, self.mixing).swapaxes(0, 1)
        masks = np.exp(np.maximum(self.concentration * (responses - responses.max(axis=0)), -30))
        return masks / masks.sum(axis=0)

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        return apply_masks(self.compute_masks(spectra), spectra, reference_channels)


class DoaInitializedCacgmmSolver(CacgmmSolver):
    """Starts from the masks of `initial_filter`, which is also the result after zero iterations."""

    def __init__(self, spectra: np.ndarray, whitened: WhitenedSpectra, initial_filter: DoaMaskFilter) -> None:
        self.initial_filter: DoaMaskFilter | None = initial_filter
        super().__init__(whitened, initial_filter.compute_masks(spectra))

    def step(self) -> None:
        self.initial_filter = None
        super().step()

    def build_filter(self) -> SpatialFilter:
        return self.initial_filter or super().build_filter()


def find_doa_histogram_peaks(
    spectra: np.ndarray, frequencies: np.ndarray, positions: np.ndarray, peak_count: int
) -> np.ndarray:
    """Return the highest peaks of the histogram of the DOAs of the time-frequency bins, in ascending degrees."""
    doa_grid = build_doa_grid(positions)
    # Spatially aliased bins are spread over all their candidate DOAs, so the true DOA still has the highest peak.
    bin_indices = np.flatnonzero(frequencies >= min(MIN_FREQUENCY_HZ, frequencies[-1]))
    histogram = np.zeros(len(doa_grid))
    for bin_index in bin_indices[:: max(1, len(bin_indices) // 256)]:
        observations = spectra[bin_index : bin_index + 1]
        steering = compute_steering_vectors(positions, frequencies[[bin_index]], doa_grid)
        grid_indices = compute_steered_response(observations, steering)[0].argmax(axis=0)
        magnitudes = np.abs(observations[0, 0])
        histogram += np.bincount(grid_indices, magnitudes / (magnitudes.sum() + 1e-30), len(doa_grid))
    histogram[[0, -1]] = 0  # Observations that match no DOA accumulate at the ends of the grid.
    histogram = np.convolve(histogram, np.hanning(HISTOGRAM_SMOOTHING_DEGREES + 2), "same")
    is_peak = (histogram > np.roll(histogram, 1)) & (histogram >= np.roll(histogram, -1))
    return np.sort(doa_grid[np.lexsort((histogram, is_peak))[-peak_count:]])
