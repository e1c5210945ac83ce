"""Estimation that is repeated for every chunk of a recording, so that sources can move, join and leave."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bsscli.config.options import Options
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.result import EstimationSummary
from bsscli.pipeline.synthesis import CROSSFADE_SECONDS, SegmentFilters

CHUNK_SECONDS_RANGE = (15, 64)
MAX_CHUNK_VALUES = 32_000_000
"""The limit on a chunk's samples times its `values_per_sample`."""
MIN_DROPOUT_SECONDS = 5
CONTEXT_FRACTION = 0.1
"""Of a chunk, on each side. It gives a turn that crosses the boundary enough frames on both sides."""


def compute_max_chunk_length(values_per_sample: int, rate: int) -> float:
    """Return the limit in samples, without the context."""
    return float(np.clip(MAX_CHUNK_VALUES / values_per_sample, *np.multiply(CHUNK_SECONDS_RANGE, rate)))


@dataclass(frozen=True)
class PrecomputedSeparator:
    images: np.ndarray
    """From `start` in the recording: shape (sources, reference channels, samples), or (sources, samples) if source k
    is known only at reference channel k."""
    start: int
    context_samples = 0
    hop = 1

    def separate(self, signals: np.ndarray, reference_channels: Sequence[int], start_sample: int) -> np.ndarray:
        images = self.images[..., start_sample - self.start :][..., : signals.shape[1]]
        return (
            images.copy() if images.ndim == 3 else images[:, None] * np.eye(len(images), dtype=np.float32)[:, :, None]
        )


class ChunkedEstimator(ABC):
    """Separates each chunk on demand. The analysis has already fixed which source is which."""

    recording: PreprocessedRecording
    options: Options
    reference_channels: np.ndarray
    values_per_sample: int
    """The size of the largest arrays of `separate_chunk`, per sample."""

    @abstractmethod
    def separate_chunk(self, start: int, stop: int) -> np.ndarray:
        """Return the `images` of a `PrecomputedSeparator`."""

    @abstractmethod
    def summarize(self) -> EstimationSummary: ...

    def iterate_filters(self) -> Iterator[SegmentFilters]:
        sample_count, rate = self.recording.audio.shape[0], self.recording.rate
        max_length = compute_max_chunk_length(self.values_per_sample, rate)
        context = max(round(CONTEXT_FRACTION * max_length), 2 * CROSSFADE_SECONDS * rate)
        edges = [
            int(edge)
            for first, last in pairwise(self._find_channel_changes())
            for edge in np.linspace(first, last, int(np.ceil((last - first) / max_length)), endpoint=False)
        ]
        for start, stop in pairwise([*edges, sample_count]):
            read_start = max(0, start - context)
            with use_threads(self.options.threads):
                images = self.separate_chunk(read_start, min(stop + context, sample_count))
            yield SegmentFilters(start, stop, PrecomputedSeparator(images, read_start), None)

    def _find_channel_changes(self) -> list[int]:
        """Return both ends of the recording and of each long dropout, across which no spatial model holds."""
        sample_count, min_length = self.recording.audio.shape[0], MIN_DROPOUT_SECONDS * self.recording.rate
        dropouts, changes = self.recording.mask.select_damage("dropout", 0, sample_count), [0]
        for edge in sorted(
            e for each in dropouts if each.stop - each.start > min_length for e in (each.start, each.stop)
        ):
            if changes[-1] + min_length < edge < sample_count - min_length:
                changes.append(edge)
        return [*changes, sample_count]
