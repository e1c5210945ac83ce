"""The separator interface, and its implementation by a spatial filter in the STFT domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bsscli.dsp.stft import Transform
from bsscli.numerics.assignment import apply_permutations
from bsscli.solvers.base import DemixingFilter, SpatialFilter
from bsscli.solvers.demixing.convolutive_filter import ConvolutiveFilter
from bsscli.solvers.demixing.grouped import GroupedDemixingFilter


class Separator(Protocol):
    """Separates any block of a recording. Synthesis depends on nothing else."""

    @property
    def context_samples(self) -> int:
        """The length of the input on each side of a sample that affects its separated value."""

    @property
    def hop(self) -> int:
        """Blocks start at multiples of this number of samples, so that they share one frame grid."""

    def separate(self, signals: np.ndarray, reference_channels: Sequence[int], start_sample: int) -> np.ndarray:
        """Separate `signals`, shape (channels, samples), which start at `start_sample` of the recording.

        Return the source images as a new array, shape (sources, reference channels, samples).
        """


@dataclass(frozen=True)
class StftSeparator:
    spatial_filter: SpatialFilter
    stft: Transform
    bin_count: int
    """The number of frequency bins, from 0 Hz upward, that `spatial_filter` covers."""
    permutations: np.ndarray | None = None
    """The index of the filter output for each source in each bin, shape (bins, sources)."""
    source_tap_count: int = 0
    """The maximum number of taps with which synthesis predicts the reverberation that remains in each source."""

    @property
    def context_samples(self) -> int:
        if isinstance(self.spatial_filter, ConvolutiveFilter):
            return self.stft.size + self.spatial_filter.predictor.delays[-1] * self.hop
        return self.stft.size

    @property
    def hop(self) -> int:
        return self.stft.hop

    @property
    def is_fixed(self) -> bool:
        """Whether the images are one time-invariant matrix per bin times the current frame."""
        return type(self.spatial_filter) in (DemixingFilter, GroupedDemixingFilter) and not self.source_tap_count

    def compute_frequencies(self, rate: int) -> np.ndarray:
        return self.stft.compute_frequencies(rate)[: self.bin_count]

    def permute_sources(self, permutations: np.ndarray) -> StftSeparator:
        """Return a copy with the sources permuted. `permutations` has shape (bins, sources) or (sources,)."""
        permutations = np.broadcast_to(permutations, (self.bin_count, permutations.shape[-1]))
        if isinstance(self.spatial_filter, DemixingFilter):  # far cheaper than permuting the outputs of every block
            return replace(
                self,
                spatial_filter=DemixingFilter(
                    apply_permutations(self.spatial_filter.demixing, permutations),
                    _permute_columns(self.spatial_filter.mixing, permutations),
                ),
            )
        return replace(
            self,
            permutations=permutations
            if self.permutations is None
            else apply_permutations(self.permutations, permutations),
        )

    @property
    def mixing(self) -> np.ndarray | None:
        """The mixing matrices, shape (bins, channels, sources), or None if the spatial filter has none."""
        mixing = self.spatial_filter.mixing
        return mixing if mixing is None or self.permutations is None else _permute_columns(mixing, self.permutations)

    @property
    def demixing(self) -> np.ndarray | None:
        """The demixing matrices, shape (bins, sources, channels), or None unless the filter is a `DemixingFilter`."""
        return self.spatial_filter.demixing if isinstance(self.spatial_filter, DemixingFilter) else None

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        """Return the source images, shape (bins, sources, reference channels, frames).

        `spectra` has shape (bins, channels, frames) and holds the lowest `bin_count` bins.
        """
        images = self.spatial_filter.compute_images(spectra, reference_channels, start_frame)
        return images if self.permutations is None else apply_permutations(images, self.permutations)

    def separate(self, signals: np.ndarray, reference_channels: Sequence[int], start_sample: int = 0) -> np.ndarray:
        sample_count = signals.shape[1]
        spectra = self.stft.compute_stft(signals, self.bin_count)
        images = self.compute_images(spectra, reference_channels, start_sample // self.hop)
        source_count = images.shape[1]
        band_limited = self.bin_count < self.stft.bin_count
        if band_limited:
            # The noise above `bin_count` is divided equally among the sources, so that they still sum to the mixture.
            images -= spectra[:, None, list(reference_channels)] / source_count
        outputs = self.stft.compute_istft(images.reshape(self.bin_count, -1, images.shape[3]), sample_count)
        outputs = outputs.reshape(source_count, len(reference_channels), sample_count)
        return outputs + signals[list(reference_channels)] / source_count if band_limited else outputs


def _permute_columns(mixing: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    return apply_permutations(mixing.swapaxes(1, 2), permutations).swapaxes(1, 2)
