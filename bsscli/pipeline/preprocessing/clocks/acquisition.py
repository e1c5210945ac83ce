"""A first, linear estimate of a clock: candidates from the onset envelopes, verified by GCC-PHAT."""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.gcc_phat import apply_phase_transform
from bsscli.dsp.resampling import Clock
from bsscli.dsp.stft import find_fast_fft_size
from bsscli.numerics.linalg import compute_power
from bsscli.pipeline.preprocessing.clocks.segments import MIN_SEGMENT_Z_SCORE, find_significant_peaks
from bsscli.pipeline.preprocessing.clocks.signals import (
    ANGULAR_FREQUENCIES,
    BIN_COUNT,
    HOP_SECONDS,
    ONSET_HOP_SECONDS,
    Signal,
    advance_spectra,
    get_frame_times,
    spread_times,
)

MAX_OFFSET_SECONDS, MAX_DRIFT = 1800, 500e-6
DRIFT_GRID = np.linspace(-1.04 * MAX_DRIFT, 1.04 * MAX_DRIFT, 209)
ENVELOPE_WINDOW_SECONDS, MAX_ENVELOPE_WINDOWS, MAX_CANDIDATES = 15, 24, 3
MATCHES_PER_WINDOW = 3
"""Repeated material, such as a beat, matches at several lags."""
PROBE_FRAMES, MAX_PROBES = 48, 6
PROBE_SECONDS = PROBE_FRAMES * HOP_SECONDS
MIN_PROBE_Z_SCORE = 10
"""The minimum height of a GCC-PHAT peak, in standard deviations. Unrelated signals reach about 6."""
LAG_TOLERANCE_SECONDS = 0.06
"""Envelope lags that differ by less belong to one clock: the acoustic delay varies with the talker."""
MAX_ECHO_DELAY_SECONDS = 0.51
MIN_MUTUAL_FRACTION, MIN_MUTUAL_PEAK_RATIO = 0.75, 0.3


@dataclass(frozen=True)
class Probe:
    """The lag and drift that were measured in a few seconds around the reference time `time`."""

    time: float
    lag: float
    drift: float
    z_score: float
    exclusive_energy: float
    """The energy of the bins that are loud in the lagging signal, and least so in the leading one."""
    is_mutual: bool
    """Whether those bins are coherent too. They are not if they hold a talker whom the leading signal lacks."""


@dataclass(frozen=True)
class Acquisition:
    clock: Clock
    time: float
    """The reference time at which `clock` is most reliable."""
    is_mutual: bool
    """Whether each recorder picks up the other's sources. A far side's echo goes in one direction only."""


def acquire_clock(reference: Signal, other: Signal, lag_hint: float | None) -> Acquisition | None:
    """Return the linear clock with the most evidence, or None if the signals share no sound."""
    prior_lags = [0.0] if lag_hint is None else [0.0, lag_hint]
    lag_range = min(prior_lags) - MAX_OFFSET_SECONDS, max(prior_lags) + MAX_OFFSET_SECONDS
    window_times = spread_times(
        max(0, -lag_range[1]),
        min(reference.duration, other.duration - lag_range[0]),
        ENVELOPE_WINDOW_SECONDS,
        MAX_ENVELOPE_WINDOWS,
    )
    matches = [
        (time, *match)
        for time in window_times
        for match in match_onsets(reference, other, time, ENVELOPE_WINDOW_SECONDS, lag_range)
    ]
    candidates = _group_matches(*np.reshape(matches, (-1, 3)).T)
    for lag in prior_lags:
        start, stop = max(0, -lag), min(reference.duration, other.duration - lag)
        candidates.append([(time, lag) for time in spread_times(start, stop, PROBE_SECONDS, MAX_PROBES)])
    probes = max(
        ([_probe_lag(reference, other, time, lag) for time, lag in candidate] for candidate in candidates),
        key=lambda probes: sum(max(0, probe.z_score - MIN_PROBE_Z_SCORE) for probe in probes),
    )
    significant = [probe for probe in probes if probe.z_score > MIN_PROBE_Z_SCORE]
    if not significant:
        return None
    best, drift = max(significant, key=lambda probe: probe.z_score), np.median([probe.drift for probe in significant])
    clock = Clock.from_line(best.lag, float(drift), best.time)
    return Acquisition(clock, best.time, _is_sharing_mutual(reference, other, clock))


def _is_sharing_mutual(reference: Signal, other: Signal, clock: Clock) -> bool:
    """Return whether the leading signal holds the lagging one's loud sources, over their whole common interval."""
    start, stop = clock.find_span(other.duration)
    times = spread_times(max(0, start), min(reference.duration, stop), PROBE_SECONDS * 0.75, 2 * MAX_PROBES)
    probes = [_probe_lag(reference, other, *point) for point in zip(times, clock.compute_lags(times), strict=True)]
    mutual_energy = sum(probe.exclusive_energy for probe in probes if probe.is_mutual)
    return mutual_energy > MIN_MUTUAL_FRACTION * sum(probe.exclusive_energy for probe in probes)


def match_onsets(
    reference: Signal, other: Signal, time: float, length: float, lag_range: tuple[float, float]
) -> list[tuple[float, float]]:
    """Return the lags in `lag_range` that best match `length` seconds of onsets around `time`, with their scores."""
    start = max(0, round((time - length / 2) / ONSET_HOP_SECONDS))
    window = reference.onsets[:, start : start + round(length / ONSET_HOP_SECONDS)]
    first, last = (max(0, start + round(lag / ONSET_HOP_SECONDS)) for lag in lag_range)
    searched = other.onsets[:, first : last + window.shape[1]]
    if not window.size or not searched.size:
        return []
    fft_size = find_fast_fft_size(1.2 * (searched.shape[1] + window.shape[1]))
    cross_spectrum = np.vecdot(np.fft.rfft(window, fft_size), np.fft.rfft(searched, fft_size), axis=0)
    correlation = np.roll(np.fft.irfft(cross_spectrum, fft_size), window.shape[1]) / (np.linalg.norm(window) + 1e-30)
    matches, peak_width = [], round(2 * LAG_TOLERANCE_SECONDS / ONSET_HOP_SECONDS)
    for _ in range(MATCHES_PER_WINDOW):
        index = int(correlation.argmax())
        matches.append(((first + index - window.shape[1] - start) * ONSET_HOP_SECONDS, float(correlation[index])))
        correlation[max(0, index - peak_width) : index + peak_width + 1] = 0
    return matches


def _group_matches(times: np.ndarray, lags: np.ndarray, scores: np.ndarray) -> list[list[tuple[float, float]]]:
    """Group the envelope matches that one clock can explain. Return the (time, lag) to probe for the best groups."""
    tolerances = LAG_TOLERANCE_SECONDS + MAX_DRIFT * np.abs(np.subtract.outer(times, times))
    is_consistent, scores = np.abs(np.subtract.outer(lags, lags)) < tolerances, scores.copy()
    groups: list[list[tuple[float, float]]] = []
    while len(groups) < MAX_CANDIDATES and scores.max(initial=0) > 0:
        members = np.flatnonzero(is_consistent[(is_consistent @ scores**2).argmax()] & (scores > 0))
        probes = [
            (float(times[index] + side * PROBE_SECONDS / 2), float(lags[index]))
            for index in members
            for side in (-1, 1)
        ]
        groups.append([probes[int(index)] for index in spread_times(0, len(probes), 1, MAX_PROBES)])
        scores[members] = 0
    return groups


def _probe_lag(reference: Signal, other: Signal, time: float, lag: float) -> Probe:
    times = get_frame_times(time, PROBE_FRAMES)
    reference_spectra, other_spectra = reference.compute_spectra(times), other.compute_spectra(times + lag)
    phases = apply_phase_transform(other_spectra * reference_spectra.conj())
    drift = _estimate_drift(phases)
    phases = advance_spectra(phases, drift * (times - time))
    leading, lagging = map(compute_power, (reference_spectra, other_spectra)[:: 1 if lag >= 0 else -1])
    exclusive_frames, opposite_frames = (
        _find_exclusive_frames(lagging, leading),
        _find_exclusive_frames(leading, lagging),
    )
    sums = [np.take_along_axis(phases, frames, axis=0).sum(axis=0) for frames in (exclusive_frames, opposite_frames)]
    peak_lags, z_scores = find_significant_peaks(np.stack([phases.sum(axis=0), *sums]))
    exclusive_peak, opposite_peak = z_scores[1:] * np.linalg.norm(sums, axis=1)
    is_mutual = z_scores[1] > MIN_SEGMENT_Z_SCORE and exclusive_peak > MIN_MUTUAL_PEAK_RATIO * opposite_peak
    exclusive_energy = float(np.take_along_axis(lagging, exclusive_frames, axis=0).sum())
    return Probe(time, lag + peak_lags[0], drift, z_scores[0], exclusive_energy, is_mutual)


def _find_exclusive_frames(power: np.ndarray, other_power: np.ndarray) -> np.ndarray:
    """Return, for each bin, the indices of the frames that are loud in `power` and least so in `other_power`."""
    loud_frames = np.argsort(power, axis=0)[-PROBE_FRAMES // 4 :]
    ratios = np.take_along_axis(other_power / (power + 1e-30), loud_frames, axis=0)
    return np.take_along_axis(loud_frames, np.argsort(ratios, axis=0)[: PROBE_FRAMES // 12], axis=0)


def _estimate_drift(phases: np.ndarray) -> float:
    """Return the drift that makes `phases`, shape (frames, bins), most coherent over time.

    A drift rotates the phase at a rate that is proportional to frequency and independent of the source.
    """
    rate_count = 8 * len(phases)
    coherence = compute_power(np.fft.fft(phases.T, rate_count))
    rate_indices = np.rint(np.outer(ANGULAR_FREQUENCIES, DRIFT_GRID) * (-rate_count * HOP_SECONDS / (2 * np.pi)))
    scores = coherence[np.arange(BIN_COUNT)[:, None], rate_indices.astype(int) % rate_count].sum(axis=0)
    return float(DRIFT_GRID[scores.argmax()])
