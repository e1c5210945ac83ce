"""Estimation for conversations, from the turns in each chunk."""

from dataclasses import replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import crop_turns
from bsscli.dsp.noise_estimation import estimate_noise
from bsscli.methods.base import Method
from bsscli.methods.problem import Guidance, require
from bsscli.pipeline.analysis.result import Analysis
from bsscli.pipeline.chunked_estimation import ChunkedEstimator
from bsscli.pipeline.guided_separation import resolve_guided_options, separate_by_turns
from bsscli.pipeline.postprocessing.confidence import estimate_confidence
from bsscli.pipeline.postprocessing.localization import SourceLocation, check_geometry_fit, localize_sources
from bsscli.pipeline.postprocessing.source_order import order_by_energy, select_reference_channels
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.result import EstimationDiagnostics, EstimationSummary
lazy from bsscli.pipeline.postprocessing.denoising import remove_noise

MIN_DENOISED_DB = -25
"""Weaker noise is hard to tell from reverberation, and removing it would do more harm than leaving it."""


class GuidedEstimator(ChunkedEstimator):
    def __init__(self, recording: PreprocessedRecording, analysis: Analysis, method: Method, options: Options) -> None:
        self.recording, self.turn_taking = recording, require(analysis.turn_taking)
        background = require(analysis.background)
        self.options = replace(
            resolve_guided_options(options, method, recording.rate, recording.audio.shape[0]),
            sources=analysis.source_count,
            denoise=background.noise_db > MIN_DENOISED_DB if options.denoise is None else options.denoise,
        )
        uses_network = self.options.denoise and self.options.variant == "wiener" and not options.plain
        self._denoising_strength = background.denoising_strength if uses_network else 0
        energy, self.frequencies = (
            self.turn_taking.energy,
            np.fft.rfftfreq(require(self.options.fft_size), 1 / recording.rate),
        )
        order = (
            np.arange(len(energy)) if self.turn_taking.names else order_by_energy(energy, options, recording.channels)
        )
        outputs = np.argsort(order).tolist()
        self.turns = [replace(turn, source=outputs[turn.source]) for turn in self.turn_taking.turns]
        self.reference_channels = select_reference_channels(energy[order], options, recording.channels)
        self._channels: list[int] = np.unique(self.reference_channels).tolist()
        self.values_per_sample = max(recording.audio.shape[1], len(energy) * len(self._channels))
        self._has_close_microphones = analysis.close_microphones is not None
        self._best_references = (energy / energy.sum(axis=0))[order][:, self._channels].argmax(axis=1)
        self._mixing = np.ones((len(self.frequencies), recording.audio.shape[1], len(energy)), complex)
        self._located_seconds = np.zeros(len(energy))
        self._diagnostics, self._warnings = EstimationDiagnostics(), list[str]()

    def separate_chunk(self, start: int, stop: int) -> np.ndarray:
        rate, signals = self.recording.rate, self.recording.read_trusted_signals(start, stop)
        turns = crop_turns(self.turns, start / rate, stop / rate)
        images = np.zeros((len(self.reference_channels), len(self._channels), stop - start), np.float32)
        if not turns and self.options.denoise:
            return images
        # The noise of a chunk without turns needs some output to go to.
        present = sorted({turn.source for turn in turns}) or [0]
        turns = [replace(turn, source=present.index(turn.source)) for turn in turns]
        guidance = Guidance(
            turns, self.turn_taking.names is not None, estimate_noise(signals, rate), self._has_close_microphones
        )
        separation = separate_by_turns(
            signals, rate, guidance, self.options, self._channels, self._best_references[present]
        )
        if self._denoising_strength:
            remove_noise(separation.images, signals, self._channels, rate, self._denoising_strength)
        images[present] = separation.images

        seconds = np.bincount([turn.source for turn in turns], [turn.end - turn.start for turn in turns], len(present))
        self.frequencies, self._mixing = (
            self.frequencies[: len(separation.mixing)],
            self._mixing[: len(separation.mixing)],
        )
        for index in np.flatnonzero(seconds > self._located_seconds[present]):
            self._mixing[:, :, present[index]] = separation.mixing[:, :, index]
            self._located_seconds[present[index]] = seconds[index]
        if self._diagnostics.confidence is None:
            outputs = separation.images[range(len(present)), self._best_references[present]]
            metrics, self._warnings = estimate_confidence(outputs, signals, rate, is_guided=True)
            self._diagnostics = EstimationDiagnostics(
                costs=separation.costs, blind_score=metrics.get("blind_score"), confidence=metrics.get("confidence")
            )
        return images

    def summarize(self) -> EstimationSummary:
        """Each source is located in the chunk in which it is most active."""
        positions = self.recording.positions
        locations = localize_sources(self._mixing, self.frequencies, positions)
        return EstimationSummary(
            options=self.options,
            fixed_order=self.turn_taking.names is not None,
            diagnostics=self._diagnostics,
            locations=[SourceLocation(each.direction_degrees, each.delays_ms) for each in locations],
            warnings=[*self._warnings, *check_geometry_fit(self._mixing, self.frequencies, positions)],
        )
