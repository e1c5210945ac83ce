"""Detection of each source's turns from the short-time energy of the separated outputs."""

import numpy as np

from bsscli.dsp.activity import Turn, extract_turns
from bsscli.numerics.smoothing import compute_moving_average

FRAME_SECONDS = 0.02
MAX_PAUSE_SECONDS = 0.5
MIN_TURN_SECONDS = 0.15
SMOOTHING_FRAMES = 15
NOISE_FLOOR_PERCENTILE = 5
NOISE_FLOOR_MARGIN = 4
"""This and the ratios below are ratios of powers."""
MIN_RELATIVE_POWER = 0.003
"""A source is inactive below this fraction of its active level."""
MAX_LEAKAGE_RATIO = 0.1
"""Power below this fraction of the loudest source's may be that source's leakage."""
DOMINANCE_RATIO = 0.5
LEAKAGE_CORRELATION = 0.3
"""An output may consist mostly of leakage if its power has at least this correlation with that of the others."""


class EnergyEnvelope:
    """Accumulates the energy of each source in consecutive frames, from blocks of any length."""

    def __init__(self, source_count: int, sample_count: int, rate: int) -> None:
        self.frame_length = round(FRAME_SECONDS * rate)
        self.frame_seconds = self.frame_length / rate
        self.energy = np.zeros((source_count, sample_count // self.frame_length))
        """Shape (sources, frames). An incomplete last frame is dropped, so that no turn ends after the recording."""

    def add_block(self, block: np.ndarray, start: int) -> None:
        """Add `block`, shape (samples, sources), which begins at sample `start` of the recording."""
        first_frame, offset = divmod(start, self.frame_length)
        boundaries = np.arange(-offset, len(block), self.frame_length).clip(0)
        energy = np.add.reduceat(np.square(block.T, dtype=np.float64, order="C"), boundaries, axis=1)
        frames = self.energy[:, first_frame : first_frame + len(boundaries)]
        frames += energy[:, : frames.shape[1]]


def detect_turns(energy: np.ndarray, frame_seconds: float) -> list[Turn]:
    """Return the turns in `energy`, shape (sources, frames), in order of onset.

    Each source's power is measured relative to its own active level, so that a quiet source is treated like a loud one.
    The thresholds have hysteresis: a turn must dominate somewhere, and extends as far as it stays above the source's
    noise floor and the leakage of the other sources.
    """
    power = compute_moving_average(energy, SMOOTHING_FRAMES, padding="edge")
    if not (is_nonzero := energy.any(axis=0)).any():
        return []
    noise_limits = NOISE_FLOOR_MARGIN * np.percentile(power[:, is_nonzero], NOISE_FLOOR_PERCENTILE, axis=1)
    levels = _estimate_active_levels(power, noise_limits)
    power /= levels[:, None]
    max_power = power.max(axis=0)
    # The upper bound keeps a source that never pauses active, although its floor equals its level.
    threshold = np.clip(noise_limits / levels, MIN_RELATIVE_POWER, MAX_LEAKAGE_RATIO)[:, None]
    is_active = (power > threshold) & (power > MAX_LEAKAGE_RATIO * max_power)
    is_dominant = (power > MAX_LEAKAGE_RATIO) & (power > DOMINANCE_RATIO * max_power)
    return [
        turn
        for turn in extract_turns(is_active, frame_seconds, MAX_PAUSE_SECONDS, MIN_TURN_SECONDS)
        if is_dominant[turn.source, round(turn.start / frame_seconds) : round(turn.end / frame_seconds)].any()
    ]


def _estimate_active_levels(power: np.ndarray, noise_limits: np.ndarray) -> np.ndarray:
    """Return each source's power-weighted mean power, which pauses do not lower, over its frames without leakage."""
    max_power, total_power = power.max(axis=0), power.sum(axis=0)
    # An output that holds only leakage, or almost nothing, gets a level that it does not reach.
    levels = np.full(len(power), max_power.max())
    for source, row in enumerate(power):
        covariance = np.cov(row, total_power - row)
        follows_others = covariance[0, 1] > LEAKAGE_CORRELATION * np.sqrt(covariance[0, 0] * covariance[1, 1])
        # A source that never pauses does not exceed its noise limit, but it does exceed the other sources' leakage.
        noise_limit = min(noise_limits[source], MAX_LEAKAGE_RATIO * max_power.mean())
        own_power = row[row > np.maximum(MAX_LEAKAGE_RATIO * max_power, noise_limit)] if follows_others else row
        if own_power.any():
            levels[source] = own_power @ own_power / own_power.sum()
    return np.maximum(levels, MIN_RELATIVE_POWER * levels.max())
