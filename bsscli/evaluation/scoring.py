"""Pair estimated sources with their references and score them. Scoring never influences a separation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bsscli.dsp.recording import BLOCK_SAMPLES
from bsscli.evaluation.bss_eval import (
    FILTER_TAP_COUNT,
    Correlations,
    compute_correlations,
    convert_fraction_to_db,
    find_best_assignment,
)
from bsscli.evaluation.tracks import Track, find_common_length, require_scorable
from bsscli.progress import ProgressCallback, ignore_progress

METRIC_NAMES = ("sdr", "sdr_improvement", "sir", "sar", "si_sdr")
SEGMENT_SECONDS = 30
"""The segment length of `sdr_over_time`, which is computed for recordings longer than two segments."""
_MIN_ACTIVE_POWER_RATIO = 1e-4
"""A reference has no SDR in a segment where its power is at most this fraction of its mean power."""


@dataclass(frozen=True)
class Score:
    """The metrics of one source, in dB. An undefined metric is None."""

    reference: int | None = None
    """The zero-based index of the reference that the source was paired with."""
    sdr: float | None = None
    sdr_improvement: float | None = None
    sir: float | None = None
    sar: float | None = None
    si_sdr: float | None = None
    sdr_over_time: list[float | None] | None = None
    reason: str | None = None
    """The reason that the metrics are undefined."""


@dataclass
class Evaluation:
    scores: list[Score]
    """One score per estimate, in the order of the estimates."""
    warnings: list[str] = field(default_factory=list)

    def get_estimate_order(self) -> list[int]:
        """Return the estimate indices sorted by reference index, with unpaired estimates last."""
        ranks = [np.inf if score.reference is None else score.reference for score in self.scores]
        return sorted(range(len(ranks)), key=ranks.__getitem__)


def score_estimates(
    estimates: Sequence[Track],
    references: Sequence[Track],
    rate: int,
    mixture: Track | None,
    microphones: Sequence[int],
    estimate_channel: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Score each estimate against its best-matching reference, at the channel given by its entry in `microphones`."""
    mixtures = [mixture] if mixture else []
    sample_count, warnings = find_common_length([*mixtures, *estimates, *references], rate)
    require_scorable(len(references), sample_count)

    estimate_signals = [(estimate, estimate_channel) for estimate in estimates]
    scorers = {}
    for microphone in set(microphones):
        signals = [(track, microphone) for track in references] + estimate_signals
        signals += [(track, microphone) for track in mixtures]
        scorers[microphone] = _MicrophoneScorer(signals, len(references), len(estimates), sample_count, rate, progress)
    estimate_scorers = [scorers[microphone] for microphone in microphones]

    assignment = find_best_assignment(
        np.array([scorer.compute_pairing_sdr(estimate) for estimate, scorer in enumerate(estimate_scorers)])
    )
    scores = [
        scorer.compute_score(estimate, assignment.get(estimate)) for estimate, scorer in enumerate(estimate_scorers)
    ]
    warnings += dict.fromkeys(score.reason for score in scores if score.reason)
    warnings += [
        f"{reference.name} has no score, because there are more references than sources."
        for index, reference in enumerate(references)
        if index not in assignment.values()
    ]
    return Evaluation(scores, warnings)


class _MicrophoneScorer:
    """Scores at one microphone. `signals` holds the references, then the estimates, then the mixture if any."""

    def __init__(
        self,
        signals: list[tuple[Track, int]],
        reference_count: int,
        estimate_count: int,
        sample_count: int,
        rate: int,
        progress: ProgressCallback,
    ) -> None:
        self._signals, self._reference_count = signals, reference_count
        self._has_mixture = len(signals) > reference_count + estimate_count

        segment_length = SEGMENT_SECONDS * rate
        # The last segment includes any remainder that is too short to be scored separately.
        boundaries = (
            [*range(0, sample_count - segment_length // 4, segment_length), sample_count]
            if sample_count > 2 * segment_length
            else [0, sample_count]
        )
        self._segments: list[Correlations] = []
        for start, stop in pairwise(boundaries):
            self._segments.append(self._correlate_interval(start, min(stop + FILTER_TAP_COUNT, sample_count)))
            progress("scoring", stop, sample_count)
        self._total = self._segments[0]
        for start, segment in zip(boundaries[1:-1], self._segments[1:], strict=True):
            self._total = self._merge_correlations(self._total, segment, start)

        self._nonsilent_references = np.flatnonzero(self._total.energy[:reference_count] > 0).tolist()
        self._target_fractions = np.array(
            [self._total.compute_explained_fraction([reference]) for reference in range(reference_count)]
        )
        self._subspace_fractions = self._total.compute_explained_fraction(list(range(reference_count)))

    def _correlate_interval(self, start: int, stop: int) -> Correlations:
        if stop - start > BLOCK_SAMPLES:
            middle = (start + stop) // 2
            return self._merge_correlations(
                self._correlate_interval(start, middle + FILTER_TAP_COUNT),
                self._correlate_interval(middle, stop),
                middle,
            )
        block = np.stack([track.read(start, stop, channel) for track, channel in self._signals])
        return compute_correlations(block, self._reference_count)

    def _merge_correlations(self, before: Correlations, after: Correlations, boundary: int) -> Correlations:
        """Merge two intervals that overlap by FILTER_TAP_COUNT samples from `boundary`, counting the overlap once."""
        return before + after - self._correlate_interval(boundary, boundary + FILTER_TAP_COUNT)

    def compute_pairing_sdr(self, estimate_index: int) -> np.ndarray:
        """Return the SDR of an estimate against each reference, in dB. A silent reference gives the minimum SDR."""
        return convert_fraction_to_db(self._target_fractions[:, self._reference_count + estimate_index])

    def compute_score(self, estimate_index: int, reference_index: int | None) -> Score:
        if reference_index is None:
            return Score(reason="A source has no score, because there are more sources than references.")
        signal_index = self._reference_count + estimate_index
        for index in (reference_index, signal_index):
            if self._total.energy[index] <= 0:
                return Score(reference_index, reason=f"{self._signals[index][0].name} is silent, so it has no score.")

        target_fraction = self._target_fractions[reference_index, signal_index]
        subspace_fraction = self._subspace_fractions[signal_index]
        scaled_fraction = self._total.compute_explained_fraction([reference_index], tap_count=1)[signal_index]
        sdr = float(convert_fraction_to_db(target_fraction))
        has_nonsilent_mixture = self._has_mixture and self._total.energy[-1] > 0
        mixture_sdr = float(convert_fraction_to_db(self._target_fractions[reference_index, -1]))
        has_interference = len(self._nonsilent_references) > 1 and subspace_fraction > 0
        is_segmented = len(self._segments) > 1
        return Score(
            reference_index,
            sdr=sdr,
            sdr_improvement=sdr - mixture_sdr if has_nonsilent_mixture else None,
            sir=float(convert_fraction_to_db(target_fraction / subspace_fraction)) if has_interference else None,
            sar=float(convert_fraction_to_db(subspace_fraction)),
            si_sdr=float(convert_fraction_to_db(scaled_fraction)),
            sdr_over_time=self._compute_sdr_over_time(signal_index, reference_index) if is_segmented else None,
        )

    def _compute_sdr_over_time(self, signal_index: int, reference_index: int) -> list[float | None]:
        min_active_energy = _MIN_ACTIVE_POWER_RATIO * self._total.energy[reference_index] / len(self._segments)
        return [
            float(convert_fraction_to_db(segment.compute_explained_fraction([reference_index])[signal_index]))
            if segment.energy[reference_index] > min_active_energy
            else None
            for segment in self._segments
        ]
