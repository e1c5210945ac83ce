"""Online separation of a recording of any length, in bounded memory."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np

from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.segment_estimation import SegmentEstimator
from bsscli.pipeline.separator import StftSeparator
from bsscli.pipeline.synthesis import SegmentFilters
from bsscli.solvers.base import DemixingFilter
from bsscli.solvers.demixing.online import OnlineDemixer
from bsscli.solvers.demixing.time_varying import OnlineFilter, TimeVaryingFilter, group_frames


class OnlineSegmentEstimator(SegmentEstimator):
    """The excerpt gives the warm-up, the source order and the diagnostics. The demixer then runs during synthesis."""

    def iterate_filters(self) -> Iterator[SegmentFilters]:
        (filters,), separator = super().iterate_filters(), self.first.separator
        excerpt_filter = separator.spatial_filter
        assert isinstance(excerpt_filter, OnlineFilter)
        if excerpt_filter.frame_count < separator.stft.count_frames(self.recording.audio.shape[0]):
            sliding_filter = SlidingOnlineFilter(deepcopy(excerpt_filter.initial_demixer), self.recording, separator)
            filters = replace(filters, separator=replace(separator, spatial_filter=sliding_filter))
        yield filters


class SlidingOnlineFilter:
    """Runs `demixer` over `recording` on demand, and keeps only the filters of the last block.

    Blocks may overlap, but must be requested in order of `start_frame`.
    """

    is_linear = True

    def __init__(self, demixer: OnlineDemixer, recording: PreprocessedRecording, separator: StftSeparator) -> None:
        self._demixer, self._recording = demixer, recording
        self._stft, self._bin_count = separator.stft, separator.bin_count
        self._frame_filters: list[DemixingFilter] = []
        self._start_frame = 0

    @property
    def mixing(self) -> np.ndarray:
        return self._demixer.filters.mixing

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        next_frame, stop_frame = self._start_frame + len(self._frame_filters), start_frame + spectra.shape[2]
        if not self._start_frame <= start_frame <= next_frame:
            raise ValueError(f"start_frame must be from {self._start_frame} to {next_frame}, not {start_frame}.")
        del self._frame_filters[: start_frame - self._start_frame]
        self._start_frame = start_frame
        if next_frame < stop_frame:
            self._frame_filters += map(self._demixer.push, self._read_frames(next_frame, stop_frame))
        return TimeVaryingFilter(group_frames(self._frame_filters)).compute_images(spectra, reference_channels)

    def _read_frames(self, start_frame: int, stop_frame: int) -> np.ndarray:
        """Return complete frames, shape (frames, bins, channels). Those at the edges of a block are zero-padded."""
        hop, sample_count = self._stft.hop, self._recording.audio.shape[0]
        first_frame = max(0, (start_frame + 1) * hop - self._stft.size) // hop
        signals = self._recording.read_trusted_signals(first_frame * hop, min(stop_frame * hop, sample_count))
        spectra = self._stft.compute_stft(signals, self._bin_count)
        return spectra[:, :, start_frame - first_frame : stop_frame - first_frame].transpose(2, 0, 1)
