"""The decision whether two signals share a clock, and the estimate of the clock if they do not."""

from dataclasses import dataclass, replace

import numpy as np

from bsscli.dsp.resampling import Clock, Dropout
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.preprocessing.clocks.acquisition import MAX_ECHO_DELAY_SECONDS, acquire_clock
from bsscli.pipeline.preprocessing.clocks.fitting import LagCurve, fit_lag_curve
from bsscli.pipeline.preprocessing.clocks.segments import (
    Segments,
    build_segments,
    drop_unlinked_segments,
    link_segments,
)
from bsscli.pipeline.preprocessing.clocks.signals import SEGMENT_SECONDS, Signal, get_frame_times, spread_times
from bsscli.pipeline.preprocessing.clocks.tracking import locate_dropout, track_segments
from bsscli.progress import ProgressCallback

MAX_ACOUSTIC_DELAY_SECONDS = 0.03
"""The propagation time over 10 m. A larger lag is caused by the recorders, not by the room."""
SURVEY_SEGMENTS, CONFIRMATION_SEGMENTS = 16, 64
MIN_LAG_CHANGE_SECONDS = 20e-6
"""A clock whose lag changes by less over half of the recording is treated as shared."""
MIN_AGREEMENT, MIN_CONFIRMING_LINKS, MIN_PATH_PERSISTENCE = 0.8, 3, 0.95
MAX_LINK_DISTANCE, MAX_PAIRS = 96, 60_000


@dataclass(frozen=True)
class ClockEstimate:
    clock: Clock
    is_mutual: bool = True
    """Whether each signal picks up the other's sources."""
    shared_interval: tuple[float, float] = (-np.inf, np.inf)
    """The first and last reference times with shared sound. The clock is extrapolated beyond them."""


@dataclass(frozen=True)
class Survey:
    """The spectra of a few segments that are spread over a signal, for a quick test of synchronization."""

    times: np.ndarray
    spectra: np.ndarray

    @classmethod
    def from_signal(cls, signal: Signal, duration: float) -> Survey:
        times = spread_times(0, duration, SEGMENT_SECONDS, SURVEY_SEGMENTS)
        return cls(times, np.concatenate([signal.compute_spectra(get_frame_times(time)) for time in times]))

    def compute_energies(self) -> np.ndarray:
        return compute_power(self.spectra[:, 2:]).reshape(len(self.times), -1).sum(axis=1)

    def is_synchronized_with(self, other: Survey) -> bool:
        """Return whether the lag is acoustic from start to end, with no trend. False calls for `estimate_clock`."""
        segments, energies = build_segments(self.times, self.spectra, other.spectra), self.compute_energies()
        is_acoustic = segments.is_coherent & (np.abs(segments.peak_lags) <= MAX_ACOUSTIC_DELAY_SECONDS)
        is_acoustic_when_active = is_acoustic[energies >= 0.01 * np.quantile(energies, 0.75)]
        thirds = np.array_split(is_acoustic_when_active, min(3, len(is_acoustic_when_active)))
        if not all(third.any() for third in thirds) or 2 * is_acoustic.sum() <= segments.is_coherent.sum():
            return False
        segments = segments[segments.is_coherent]
        links = link_segments(segments, range(max(1, len(segments) // 4), len(segments)))
        # On a compact array, links between different talkers remain, with lower similarities.
        links = links[np.argsort(links.similarities)[-len(segments) // 2 :]]
        return len(links) < MIN_CONFIRMING_LINKS or all(
            np.average(sign * links.lag_changes > MIN_LAG_CHANGE_SECONDS, weights=links.weights) < MIN_AGREEMENT
            for sign in (-1, 1)
        )


def estimate_clock(
    reference: Signal, other: Signal, lag_hint: float | None, progress: ProgressCallback
) -> ClockEstimate | None:
    """Estimate the clock of `other`, or return None if it shares no sound with `reference`.

    The result is `Clock()` if the lag is explained by the room or by a far side's echo.
    """
    if not (acquisition := acquire_clock(reference, other, lag_hint)):
        return None
    segments, line = track_segments(reference, other, acquisition, progress), acquisition.clock
    if len(segments) < 2:
        return None
    distances = np.geomspace(1, MAX_LINK_DISTANCE, min(4 * MAX_LINK_DISTANCE, MAX_PAIRS // len(segments)))
    links = link_segments(segments, np.unique(distances.round().astype(int)).tolist())
    if not len(links):
        return None
    segments, links = drop_unlinked_segments(segments, links)
    line_lags = line.compute_lags(segments.times)
    peak_lags = line_lags + segments.shifts + segments.peak_lags
    constant_lag = _find_central_lag(peak_lags)
    max_delay = MAX_ACOUSTIC_DELAY_SECONDS if acquisition.is_mutual else MAX_ECHO_DELAY_SECONDS
    has_offset = abs(constant_lag) > max_delay
    clock = Clock.from_line(constant_lag * has_offset)
    if len(links) >= MIN_CONFIRMING_LINKS:
        curve = fit_lag_curve(segments, links, 2 * (max_delay + MAX_ACOUSTIC_DELAY_SECONDS))
        lags = line_lags + curve.segment_lags
        # Signals that start together most likely share a clock, so a drift between them needs more evidence.
        if _is_drift_confirmed(segments, line_lags, lags) or (
            (has_offset or np.ptp(lags) > 2 * MAX_ACOUSTIC_DELAY_SECONDS)
            and np.ptp(lags) > max(2 * MIN_LAG_CHANGE_SECONDS, 5 * curve.residual_seconds)
        ):
            constant_lag = _find_central_lag(peak_lags - lags)
            segments = replace(segments, shifts=segments.shifts - curve.segment_lags - constant_lag)
            clock = _build_clock(reference, other, segments, curve, line.compute_lags(curve.knot_times) + constant_lag)
    elif has_offset:
        return None
    return ClockEstimate(clock, acquisition.is_mutual, (segments.times[0], segments.times[-1]))


def _find_central_lag(peak_lags: np.ndarray) -> float:
    """Return the middle of the talkers' lags, at which each talker reaches the nearer microphone first."""
    return float(np.quantile(peak_lags, [0.1, 0.9]).mean())


def _is_drift_confirmed(segments: Segments, line_lags: np.ndarray, lags: np.ndarray) -> bool:
    """Return whether distant segments show the changes of `lags`, with an unchanged acoustic path.

    A talker who moves changes the lag too, but also changes the room's reflections.
    """
    indices = spread_times(0, len(segments), 1, CONFIRMATION_SEGMENTS).astype(int)
    segments, line_lags, lags = segments[indices], line_lags[indices], lags[indices]
    links = link_segments(segments, range(1, len(segments)))
    distant = links[links.later - links.earlier >= len(segments) / 4]
    if len(distant) < MIN_CONFIRMING_LINKS:
        return False
    adjacent = links[links.later - links.earlier == 1]
    persistence = np.quantile(distant.similarities, 0.9) / np.median(adjacent.similarities) if len(adjacent) else 1
    distant = distant[np.argsort(distant.similarities)[-len(segments) :]]
    expected, measured = distant.compute_differences(lags), distant.lag_changes + distant.compute_differences(line_lags)
    agrees = (np.abs(measured - expected) < np.abs(expected) / 2) & (np.abs(expected) > MIN_LAG_CHANGE_SECONDS)
    return bool(np.average(agrees, weights=distant.weights) > MIN_AGREEMENT and persistence > MIN_PATH_PERSISTENCE)


def _build_clock(reference: Signal, other: Signal, segments: Segments, curve: LagCurve, base_lags: np.ndarray) -> Clock:
    intervals = [(segments.times[index - 1], segments.times[index]) for index in curve.jump_indices]
    dropouts = tuple(
        Dropout(sum(interval) / 2, float(size)) for interval, size in zip(intervals, curve.jump_sizes, strict=True)
    )
    clock = Clock(tuple(curve.knot_times.tolist()), tuple((base_lags + curve.knot_lags).tolist()), dropouts)
    located = (locate_dropout(reference, other, clock, *item, segments) for item in enumerate(intervals))
    return replace(clock, dropouts=tuple(located))
