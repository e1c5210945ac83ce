"""Detection of a gain that is changed during the recording, from the level of each channel against the others."""

import numpy as np

MAX_STEP_COUNT = 4
MIN_STEP_DB, MAX_STEP_DB, MIN_SIGNIFICANCE = 2.5, 30, 5
QUIET_QUANTILE, MIN_FRAME_COUNT, MIN_QUIET_FRAME_COUNT = 0.25, 30, 5
ARRAY_SPREAD_DB = 1
"""Differences that spread more widely depend on the talker, so each side of a step needs more turns."""
TOLERANCE = 0.35
"""Of the step. All parts of the distribution of level differences must shift by the step, within this."""


def find_gain_steps(levels: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the channel, the frame and the size in dB of each step in `levels`, shape (channels, frames)."""
    levels, steps = levels.astype(float), list[tuple[int, int, float]]()
    while len(steps) < MAX_STEP_COUNT and levels.shape[1] > 2 * MIN_FRAME_COUNT:
        candidates = [
            (channel, *step)
            for channel, own_levels in enumerate(levels)
            if (step := _find_step(own_levels, (levels.sum(axis=0) - own_levels) / (len(levels) - 1)))
        ]
        if not candidates:
            break
        # A step on one channel shows as an opposite one on the others: smaller, or with two channels just as large.
        channel, frame, gain_db, _ = max(candidates, key=lambda step: abs(step[2]) - 0.1 * step[3])
        levels[channel, frame:] -= gain_db
        steps.append((channel, frame, gain_db))
    return steps


def _find_step(levels: np.ndarray, other_levels: np.ndarray) -> tuple[int, float, float] | None:
    """Return the frame and the size of a step, and by how many dB the channel's own level disagrees with it.

    Unlike a change of talker or of noise, a gain shifts the quiet and the loud frames alike.
    """
    differences, frame_count = levels - other_levels, len(levels)
    is_quiet, is_any = other_levels <= np.quantile(other_levels, QUIET_QUANTILE), np.ones(frame_count, bool)
    # Between close microphones the difference depends on who speaks, except in the pauses.
    for selection in (is_any, is_quiet):
        frame = int(np.abs(np.cumsum(selection * (differences - differences[selection].mean()))).argmax()) + 1
        step_db = float(_measure_shift(differences, selection, frame, [0.5])[0])
        if not MIN_STEP_DB < abs(step_db) < MAX_STEP_DB:
            continue
        frame = _refine_frame(differences, frame, step_db)
        compensated = differences - step_db * (np.arange(frame_count) >= frame)
        if min(frame, frame_count - frame) < MIN_FRAME_COUNT * max(1, compensated.std() - ARRAY_SPREAD_DB):
            continue
        standard_error = compensated[selection].std() * np.sqrt(
            (1 / frame + 1 / (frame_count - frame)) / selection.mean()
        )
        shifts = np.append(
            _measure_shift(differences, is_quiet, frame, [0.5]), _measure_shift(differences, is_any, frame, [0.1, 0.9])
        )
        if abs(step_db) > MIN_SIGNIFICANCE * standard_error and np.abs(shifts / step_db - 1).max() < TOLERANCE:
            disagreement = abs(_measure_shift(levels, is_any, frame, [0.05, 0.95]).mean() - step_db)
            return frame, float(np.median([step_db, *shifts])), float(disagreement)
    return None


def _measure_shift(values: np.ndarray, selection: np.ndarray, frame: int, quantiles: list[float]) -> np.ndarray:
    before, after = values[:frame][selection[:frame]], values[frame:][selection[frame:]]
    if min(len(before), len(after)) < MIN_QUIET_FRAME_COUNT:
        return np.zeros(len(quantiles))
    return np.quantile(after, quantiles) - np.quantile(before, quantiles)


def _refine_frame(differences: np.ndarray, frame: int, step_db: float) -> int:
    """Return the most likely frame of the step, under the histogram of `differences` without it."""
    compensated = differences - step_db * (np.arange(len(differences)) >= frame)
    counts, edges = np.histogram(compensated, np.arange(compensated.min() - 1, compensated.max() + 2))
    log_likelihoods = np.interp([differences, differences - step_db], edges[1:] - 0.5, np.log(counts + 0.5))
    return int(np.cumsum(log_likelihoods[0] - log_likelihoods[1]).argmax()) + 1
