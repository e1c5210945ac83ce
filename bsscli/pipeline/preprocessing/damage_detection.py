"""Detection of dropouts, transients and gain changes, from the levels of the channels in short frames."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bsscli.dsp.activity import find_runs
from bsscli.dsp.framing import split_into_frames
from bsscli.numerics.smoothing import compute_moving_average
from bsscli.pipeline.preprocessing.channel_statistics import ChannelStatistics
from bsscli.pipeline.preprocessing.gain_steps import find_gain_steps

type DamageKind = Literal["dropout", "transient", "gain"]

LEVEL_RANGE_DB = 120
CEILING_WINDOW_FRAMES, MIN_CEILING_RANK, CEILING_FRACTION = 10, 3, 0.05
MIN_BUMP_DB, MIN_CLAP_DB, MIN_TRANSIENT_OVER_LOUDEST_DB = 11, 17, 3
"""Above the ceiling. Claps are measured in the first difference, where sibilants and cymbals also stand out."""
MAX_TRANSIENT_FRAMES, ISOLATION_FRAMES = 7, 20
DROPOUT_RANGE_DB, MIN_DROPOUT_DEPTH_DB, MIN_MISSING_DB = 6, 30, 20
MIN_MISSING_FRAMES = 6
"""Unless it is digital silence, a shorter run can be the channel's quietest moment by chance."""
MAX_PHRASE_FRAMES, MIN_PAUSE_FRACTION = 200, 0.1
"""Silence that recurs this often and takes this much time is the pauses of a channel's only source."""
MIN_SHARED_FRAMES, MIN_LEVEL_CORRELATION = 20, 0.35


@dataclass(frozen=True)
class Damage:
    kind: DamageKind
    channel: int
    """An index into the selected channels."""
    start: int
    stop: int
    """A half-open range of samples. A gain change lasts until the end of the recording."""
    gain_db: float = 0


def find_damage(statistics: ChannelStatistics, rows: list[int], sample_count: int) -> tuple[Damage, ...]:
    """Return the damage in the channels at `rows` of `statistics`, in order of onset."""
    levels, frame_length = _convert_to_db(statistics.difference_power[rows]), statistics.frame_length
    full_band_levels, is_dropout = _convert_to_db(statistics.frame_power[rows]), _find_dropouts(levels)
    is_transient = _find_transients(full_band_levels, MIN_BUMP_DB) | _find_transients(levels, MIN_CLAP_DB)
    edges = [*range(0, levels.shape[1] * frame_length, frame_length), sample_count]
    masks: dict[DamageKind, np.ndarray] = {"dropout": is_dropout, "transient": is_transient}
    damage = [
        # The frames on both sides of a run are partly damaged.
        Damage(kind, channel, edges[max(0, start - 1)], edges[min(stop + 1, len(row))])
        for kind, mask in masks.items()
        for channel, row in enumerate(mask)
        for start, stop in find_runs(row, 2).tolist()
    ]
    frames = np.flatnonzero(~(is_dropout | is_transient | (levels < levels.max() - LEVEL_RANGE_DB + 1)).any(axis=0))
    damage += [
        Damage("gain", channel, edges[frames[index]], sample_count, gain_db)
        for channel, index, gain_db in find_gain_steps(statistics.spectral_levels[rows][:, frames])
    ]
    return tuple(sorted(damage, key=lambda each: each.start))


def _convert_to_db(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, power.max() * 10 ** (-LEVEL_RANGE_DB / 10) + 1e-300))


def _compute_ceilings(levels: np.ndarray) -> np.ndarray:
    """Return the level that each channel reaches repeatedly, shape (channels, 1)."""
    if levels.shape[1] <= 2 * MIN_CEILING_RANK * CEILING_WINDOW_FRAMES:
        return levels.max(axis=1, keepdims=True)
    peaks = np.sort(split_into_frames(levels, CEILING_WINDOW_FRAMES).max(axis=2), axis=1)
    sounding_count = (peaks > peaks[:, -1 - MIN_CEILING_RANK, None] - 30).sum(axis=1).max()
    return peaks[:, -1 - max(MIN_CEILING_RANK, int(CEILING_FRACTION * sounding_count)), None]


def _find_transients(levels: np.ndarray, min_excess_db: float) -> np.ndarray:
    """Mark short, isolated events far above the ceiling, until they have decayed. Shape (channels, frames)."""
    ceilings, mask = _compute_ceilings(levels), np.zeros(levels.shape, bool)
    # A listener's one word is far above the bleed at their microphone, but not above the other talkers.
    thresholds = np.maximum(ceilings + min_excess_db, ceilings.max() + MIN_TRANSIENT_OVER_LOUDEST_DB)
    for row, own_levels, ceiling, threshold in zip(mask, levels, ceilings, thresholds, strict=True):
        for start, stop in find_runs(own_levels > ceiling):
            peak = own_levels[start:stop].max()
            neighborhood = own_levels[max(0, start - ISOLATION_FRAMES) : stop + ISOLATION_FRAMES]
            if peak > threshold and (neighborhood > max(ceiling + 3, peak - 10)).sum() <= MAX_TRANSIENT_FRAMES:
                row[start : stop + 2] = True
    return mask


def _find_dropouts(levels: np.ndarray) -> np.ndarray:
    """Mark where a channel is silent although a channel that otherwise shares its sound is not.

    Gated and isolated tracks are silent too, but they share no sound. Shape (channels, frames).
    """
    is_loud, mask = levels > _compute_ceilings(levels) - MIN_DROPOUT_DEPTH_DB, np.zeros(levels.shape, bool)
    floors = levels[:, is_loud.any(axis=0)].min(axis=1, keepdims=True)
    is_silent = (levels < floors + DROPOUT_RANGE_DB) & ~is_loud
    is_live = compute_moving_average(is_silent.astype(float), 3) == 0
    increments = np.diff(levels, prepend=levels[:, :1])
    for channel in np.flatnonzero(is_silent.any(axis=1)):
        runs, silent_fraction = find_runs(is_silent[channel]), is_silent[channel].mean()
        if len(runs) > max(2, is_live[channel].sum() / MAX_PHRASE_FRAMES) and silent_fraction > MIN_PAUSE_FRACTION:
            continue
        expected = np.full(levels.shape[1], -np.inf)
        for other in np.delete(np.arange(len(levels)), channel):
            shared = is_live[channel] & is_live[other]
            first, second = increments[channel, shared], increments[other, shared]
            norms = np.linalg.norm(first) * np.linalg.norm(second)
            if len(first) >= MIN_SHARED_FRAMES and first @ second > MIN_LEVEL_CORRELATION * norms:
                min_gain_db = np.quantile((levels[channel] - levels[other])[shared], 0.02)
                expected = np.maximum(expected, np.where(is_live[other], levels[other] + min_gain_db, -np.inf))
        for start, stop in runs:
            missing_count = (expected[start:stop] > floors[channel] + MIN_MISSING_DB).sum()
            is_digital = floors[channel] < levels.max() - LEVEL_RANGE_DB + 1
            mask[channel, start:stop] = missing_count >= (1 if is_digital else MIN_MISSING_FRAMES)
    return mask
