"""The post-filter interface, and the selection of a post-filter."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bsscli.dsp.masks import build_masking_stft
from bsscli.dsp.stft import Stft
from bsscli.methods import registry
from bsscli.neural.inference import NeuralVarianceEstimator
from bsscli.neural.model_file import load_model
from bsscli.pipeline.estimation import EstimationResult
from bsscli.pipeline.postprocessing import crosstalk_filter, tracking_filter
from bsscli.pipeline.stft_selection import build_stft_for_duration
lazy from bsscli.pipeline.postprocessing.denoising import remove_noise

NEURAL_CONTEXT_SECONDS = 0.6
DENOISING_CONTEXT_SECONDS = 5
"""Enough for the covariances of a short last block."""


class PostFilter(Protocol):
    @property
    def context_samples(self) -> int:
        """The length of the input on each side of a sample that affects its filtered value."""

    def apply(self, images: np.ndarray, signals: np.ndarray, channels: list[int], start_sample: int) -> None:
        """Enhance `images`, shape (sources, channels, samples), in place. They start at `start_sample`.

        `channels` are the distinct reference channels in increasing order, and `signals` holds all input channels.
        """


@dataclass(frozen=True)
class CrosstalkPostFilter:
    rate: int
    energy: np.ndarray
    nearest_channels: np.ndarray | None

    @property
    def context_samples(self) -> int:
        return round(crosstalk_filter.CONTEXT_SECONDS * self.rate)

    def apply(self, images: np.ndarray, signals: np.ndarray, channels: list[int], start_sample: int) -> None:
        offset = _compute_grid_offset(start_sample, self.rate)
        crosstalk_filter.suppress_crosstalk(
            images[:, :, offset:], signals[channels, offset:], self.rate, self.energy, self.nearest_channels
        )


@dataclass(frozen=True)
class TrackingPostFilter:
    """Follows the crosstalk filter with a time-varying multichannel Wiener filter."""

    crosstalk: CrosstalkPostFilter
    strength: float

    @property
    def stft(self) -> Stft:
        return build_stft_for_duration(tracking_filter.WINDOW_MS, self.crosstalk.rate)

    @property
    def context_samples(self) -> int:
        return self.crosstalk.context_samples + (tracking_filter.INTERVAL_FRAMES + 10) * self.stft.hop

    def apply(self, images: np.ndarray, signals: np.ndarray, channels: list[int], start_sample: int) -> None:
        self.crosstalk.apply(images, signals, channels, start_sample)
        offset, nearest = -start_sample % self.stft.hop, self.crosstalk.nearest_channels
        images[:, :, offset:] += self.strength * tracking_filter.compute_tracking_correction(
            images[:, :, offset:],
            signals[:, offset:],
            channels,
            np.zeros(len(images), int) if nearest is None else nearest,
            self.stft,
            self.crosstalk.rate,
            (start_sample + offset) // self.stft.hop,
        )


@dataclass(frozen=True)
class NeuralPostFilter:
    """Attenuates each source toward the variance that IDLMA's network estimates for it."""

    rate: int
    estimator: NeuralVarianceEstimator

    @property
    def context_samples(self) -> int:
        return round(NEURAL_CONTEXT_SECONDS * self.rate)

    def apply(self, images: np.ndarray, signals: np.ndarray, channels: list[int], start_sample: int) -> None:
        offset = _compute_grid_offset(start_sample, self.rate)
        trained, untrained = np.split(images[:, :, offset:], [len(self.estimator.model.classes)])
        for channel, mixture in enumerate(signals[channels, offset:] - untrained.sum(axis=0)):
            trained[:, channel] = self.estimator.apply_post_filter(trained[:, channel], mixture)


@dataclass(frozen=True)
class DenoisingPostFilter:
    """Follows another post-filter with the removal of strong noise."""

    previous: PostFilter
    rate: int
    strength: float

    @property
    def context_samples(self) -> int:
        return self.previous.context_samples + DENOISING_CONTEXT_SECONDS * self.rate

    def apply(self, images: np.ndarray, signals: np.ndarray, channels: list[int], start_sample: int) -> None:
        self.previous.apply(images, signals, channels, start_sample)
        remove_noise(images, signals, channels, self.rate, self.strength)


def build_post_filter(estimation: EstimationResult, reference_channels: np.ndarray, rate: int) -> PostFilter | None:
    """Return the post-filter for the outputs at `reference_channels`, shape (sources, microphones), if one applies."""
    options = estimation.options
    if not options.post_filter:
        return None
    if registry.get_method(options.method).post_filter == "neural":
        return NeuralPostFilter(rate, NeuralVarianceEstimator(load_model(options.model), rate))
    channels = np.unique(reference_channels)
    nearest_channels = np.searchsorted(channels, reference_channels[:, 0]) if options.ref_mic == "own" else None
    crosstalk = CrosstalkPostFilter(rate, estimation.energy[:, channels], nearest_channels)
    return TrackingPostFilter(crosstalk, estimation.tracking_strength) if estimation.tracking_strength else crosstalk


def _compute_grid_offset(start_sample: int, rate: int) -> int:
    """Return the number of samples to skip, so that all blocks share the frame grid of the masking STFT."""
    return -start_sample % build_masking_stft(rate, overlap=4).hop
