"""Estimation of one separator per segment, with the same source order in all of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import rasterize_turns
from bsscli.methods.problem import require
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.analysis.excerpt_selection import read_excerpt
from bsscli.pipeline.analysis.result import Analysis, Segment
from bsscli.pipeline.estimation import EstimationResult, estimate_separator
from bsscli.pipeline.postprocessing.localization import SourceLocation, check_geometry_fit, localize_sources
from bsscli.pipeline.postprocessing.post_filters import DenoisingPostFilter, build_post_filter
from bsscli.pipeline.postprocessing.source_order import order_sources, select_reference_channels
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.result import EstimationSummary
from bsscli.pipeline.separator import Separator
from bsscli.pipeline.synthesis import SegmentFilters
from bsscli.progress import ProgressCallback, ignore_progress


class SegmentEstimator:
    """Estimates the first segment at once, and each later one on demand with the options resolved for the first."""

    def __init__(
        self, recording: PreprocessedRecording, analysis: Analysis, options: Options, progress: ProgressCallback
    ) -> None:
        self.recording, self.segments, self.turn_taking = recording, analysis.segments, analysis.turn_taking
        self.first = self._estimate(self.segments[0], replace(options, sources=analysis.source_count), None, progress)
        self.reference_channels = select_reference_channels(self.first.energy, self.first.options, recording.channels)
        self.later_warnings: list[str] = []
        denoises = self.first.options.post_filter and options.may_denoise
        self._denoising_strength = require(analysis.background).denoising_strength if denoises else 0

    def iterate_filters(self) -> Iterator[SegmentFilters]:
        estimation, rate = self.first, self.recording.rate
        for index, segment in enumerate(self.segments):
            if index:
                with use_threads(self.first.options.threads):
                    estimation = self._estimate(segment, self.first.options, estimation.separator, ignore_progress)
                new_warnings = [warning for warning in estimation.warnings if warning not in self.first.warnings]
                self.later_warnings += [f"From {segment.start / rate:.0f} s on: {warning}" for warning in new_warnings]
            post_filter = build_post_filter(estimation, self.reference_channels, rate)
            if post_filter and self._denoising_strength:
                post_filter = DenoisingPostFilter(post_filter, rate, self._denoising_strength)
            yield SegmentFilters(segment.start, segment.stop, estimation.separator, post_filter)

    def _estimate(
        self, segment: Segment, options: Options, previous: Separator | None, progress: ProgressCallback
    ) -> EstimationResult:
        signals = read_excerpt(self.recording, segment.excerpt_intervals)
        activity = self._rasterize_turns(segment, int(options.sources))
        estimation = estimate_separator(
            signals, activity, self.recording.rate, options, self.recording.positions, progress
        )
        is_given = self.turn_taking and self.turn_taking.names
        return order_sources(estimation, self.recording, signals, activity if is_given else None, previous)

    def _rasterize_turns(self, segment: Segment, source_count: int) -> np.ndarray | None:
        if not self.turn_taking or source_count == 1:
            return None
        times = np.concatenate([np.arange(*interval) for interval in segment.excerpt_intervals]) / self.recording.rate
        return rasterize_turns(self.turn_taking.turns, source_count, times)

    def summarize(self) -> EstimationSummary:
        first, positions = self.first, self.recording.positions
        locations, warnings = [SourceLocation()] * len(first.energy), list(first.warnings)
        if (mixing := first.separator.mixing) is not None:
            frequencies = first.separator.compute_frequencies(self.recording.rate)
            locations = localize_sources(mixing, frequencies, positions, first.separator.demixing)
            warnings += check_geometry_fit(mixing, frequencies, positions)
        if first.options.denoise and not self._denoising_strength:
            warnings.append("--denoise found no strong noise around speech that it could remove.")
        options = replace(first.options, denoise=True) if self._denoising_strength else first.options
        return EstimationSummary(
            options, first.fixed_order, first.diagnostics, locations, warnings + self.later_warnings
        )
