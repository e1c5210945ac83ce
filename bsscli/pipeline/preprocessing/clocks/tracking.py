"""Measurement of the coherence over a whole recording, following the lag as it wanders and jumps."""

from collections.abc import Iterator

import numpy as np

from bsscli.dsp.gcc_phat import apply_phase_transform
from bsscli.dsp.resampling import Clock, Dropout
from bsscli.pipeline.preprocessing.clocks.acquisition import (
    LAG_TOLERANCE_SECONDS,
    Acquisition,
    match_onsets,
)
from bsscli.pipeline.preprocessing.clocks.segments import Segments, build_segments
from bsscli.pipeline.preprocessing.clocks.signals import (
    FRAME_SECONDS,
    SEGMENT_SECONDS,
    Signal,
    advance_spectra,
    get_frame_times,
    spread_times,
)
from bsscli.progress import ProgressCallback

MAX_SEGMENTS = 7500
"""Beyond two hours, the segments are spread out, which bounds the memory."""
BLOCK_SEGMENTS = 8
MAX_DROPOUT_SECONDS = 30
MAX_PEAK_LAG_SECONDS = 0.035
"""The frames are realigned when the lag has moved further than an acoustic delay explains."""
TEMPLATE_SECONDS = 30


def track_segments(reference: Signal, other: Signal, acquisition: Acquisition, progress: ProgressCallback) -> Segments:
    """Return the coherent segments in time order, measured outward from the time of `acquisition`."""
    start, stop = acquisition.clock.find_span(other.duration)
    start, stop = max(0, start - MAX_DROPOUT_SECONDS), min(reference.duration, stop + MAX_DROPOUT_SECONDS)
    times = spread_times(start, stop, SEGMENT_SECONDS, MAX_SEGMENTS)
    blocks = np.array_split(times, -(-len(times) // BLOCK_SEGMENTS))
    first_index, parts = sum(block[-1] < acquisition.time for block in blocks), []
    for direction, ordered_blocks in [(1, blocks[first_index:]), (-1, blocks[:first_index][::-1])]:
        for part in _follow_lag(reference, other, acquisition, ordered_blocks, direction):
            parts.append(part)
            progress("synchronizing", len(parts), len(blocks))
    segments = Segments.concatenate(parts)
    parts.clear()
    return segments[np.argsort(segments.times)]


def _follow_lag(
    reference: Signal, other: Signal, acquisition: Acquisition, blocks: list[np.ndarray], direction: int
) -> Iterator[Segments]:
    """Yield the coherent segments of each of `blocks`, which run forward in time if `direction` is 1, else backward."""
    shift, reached = 0.0, -np.inf
    for times in blocks:
        frame_times = np.concatenate([get_frame_times(time) for time in times])
        lags, spectra = acquisition.clock.compute_lags(frame_times), reference.compute_spectra(frame_times)
        segments = build_segments(times, spectra, other.compute_spectra(frame_times + lags + shift), shift)
        coherent, lag_changes = segments[segments.is_coherent], []
        if 2 * len(coherent) > len(times):
            peak_lag = float(np.median(coherent.peak_lags))
            lag_changes = [peak_lag] * (abs(peak_lag) > MAX_PEAK_LAG_SECONDS)
        else:
            lag, length = lags.mean() + shift, np.ptp(frame_times) + FRAME_SECONDS
            lag_range = lag - MAX_DROPOUT_SECONDS, lag + MAX_DROPOUT_SECONDS
            matches = match_onsets(reference, other, times.mean(), length, lag_range)
            lag_changes = [match - lag for match, _ in matches if abs(match - lag) > LAG_TOLERANCE_SECONDS]
        alternatives = [
            build_segments(times, spectra, other.compute_spectra(frame_times + lags + shift + change), shift + change)
            for change in lag_changes
        ]
        if alternatives:
            moved = max(alternatives, key=lambda alternative: alternative.z_scores.sum())
            is_better = moved.is_coherent & (moved.z_scores > segments.z_scores)
            # A match with audio that has already been passed is a repetition, not a dropout.
            is_better &= direction * (moved.times + moved.shifts) > reached
            if is_better.sum() > max(1, len(coherent) / 2):
                segments, shift = Segments.concatenate([segments[~is_better], moved[is_better]]), moved.shifts[0]
        segments = segments[segments.is_coherent]
        reached = np.max(direction * (segments.times + segments.shifts), initial=reached)
        yield segments


def locate_dropout(
    reference: Signal, other: Signal, clock: Clock, index: int, interval: tuple[float, float], segments: Segments
) -> Dropout:
    """Return dropout number `index` of `clock`, moved to the time in `interval` at which the lag changes.

    The shifts of `segments` must be relative to `clock`.
    """
    dropout = clock.dropouts[index]
    nearby = segments[np.argsort(np.abs(segments.times - dropout.time))[: round(TEMPLATE_SECONDS / SEGMENT_SECONDS)]]
    paths = advance_spectra(nearby.coherences, -nearby.shifts).conj().T
    start, stop = interval
    times = spread_times(start - SEGMENT_SECONDS, stop + SEGMENT_SECONDS, FRAME_SECONDS / 16, 512)
    lags = Clock(clock.knot_times, clock.knot_lags, clock.dropouts[:index]).compute_lags(times)
    matches = np.zeros((2, len(times)))
    for block in np.array_split(np.arange(len(times)), 16):
        spectra = reference.compute_spectra(times[block]).conj()
        for side, lag_change in enumerate((0, dropout.lag_change)):
            phases = apply_phase_transform(other.compute_spectra((times + lags + lag_change)[block]) * spectra)
            matches[side, block] = (phases @ paths).real.max(axis=1) ** 2
    before, after = matches.cumsum(axis=1)
    scores = before - np.interp(times + max(0, -dropout.lag_change), times, after)
    return Dropout(float(times[scores.argmax()]), dropout.lag_change)
