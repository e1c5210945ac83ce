"""The result of joint dereverberation and separation: linear prediction from past frames, then a spatial filter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.pca import apply_filters
from bsscli.dsp.wpe import compute_prediction_attenuation
from bsscli.numerics.parallel import map_parallel, split_into_blocks
from bsscli.solvers.base import SpatialFilter


def stack_past_frames(spectra: np.ndarray, delays: range) -> np.ndarray:
    """Return x̄, shape (bins, delays · channels, frames), which is zero before the first frame of `spectra`."""
    bin_count, channel_count, frame_count = spectra.shape
    stacked = np.zeros((bin_count, len(delays), channel_count, frame_count), spectra.dtype)
    for index, delay in enumerate(delays):
        stacked[:, index, :, delay:] = spectra[:, :, :-delay]
    return stacked.reshape(bin_count, -1, frame_count)


@dataclass(frozen=True)
class ReverberationPredictor:
    filters: np.ndarray
    """From x̄ to the reverberation in each channel, shape (bins, channels, delays · channels)."""
    delays: range
    """The delay of each tap, in frames."""

    def predict_reverberation(self, spectra: np.ndarray) -> np.ndarray:
        """Return the reverberation in `spectra`, shape (bins, channels, frames), limited where the recording is cut."""

        def predict_block(bins: slice) -> np.ndarray:
            return apply_filters(self.filters[bins], stack_past_frames(spectra[bins], self.delays))

        blocks = split_into_blocks(len(spectra), len(self.delays) * spectra[0].size)
        reverberation = np.concatenate(map_parallel(predict_block, blocks))
        reverberation *= compute_prediction_attenuation(spectra, reverberation)
        return reverberation


@dataclass(frozen=True)
class ConvolutiveFilter:
    """The images sum to the mixture minus its predicted reverberation."""

    predictor: ReverberationPredictor
    spatial_filter: SpatialFilter
    """Separates the dereverberated channels."""

    @property
    def is_linear(self) -> bool:
        return self.spatial_filter.is_linear

    @property
    def mixing(self) -> np.ndarray | None:
        return self.spatial_filter.mixing

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        dereverberated = spectra - self.predictor.predict_reverberation(spectra)
        return self.spatial_filter.compute_images(dereverberated, reference_channels, start_frame)
