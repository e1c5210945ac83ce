"""The level envelopes of a result's files, and the attenuation of bleed and noise that they show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.activity import Turn
from bsscli.dsp.recording import Recording, iterate_blocks
from bsscli.reports.timeline import rasterize_intervals

MAX_FRAME_COUNT = 2**16
WAVEFORM_COLUMN_COUNT = 800
WAVEFORM_HEIGHT = 100
MAX_ATTENUATION_DB = 60
TURN_MARGIN_SECONDS = 0.2
"""The onset and the reverberation of a turn extend this far beyond it."""
MIN_MEASURED_SECONDS = 0.5


@dataclass(frozen=True)
class Attenuation:
    """The level of a microphone minus that of a source at it, in dB. None means too little signal to measure."""

    bleed_db: float | None
    """While only other sources are active."""
    noise_db: float | None
    """While no source is active."""
    overall_db: float | None


def compute_frame_energy(recording: Recording) -> np.ndarray:
    """Return the energy without DC, summed over channels, in at most MAX_FRAME_COUNT frames of equal duration."""
    sample_count = recording.shape[0]
    frame_count = min(sample_count, MAX_FRAME_COUNT)
    frame_starts = np.arange(frame_count) * sample_count // frame_count
    energy, start = np.zeros(frame_count), 0
    for block in iterate_blocks(recording):
        first, last = np.searchsorted(frame_starts, [start, start + len(block) - 1], side="right") - 1
        boundaries = (frame_starts[first : last + 1] - start).clip(0)
        power = np.square(block - block.mean(axis=0, dtype=float))
        energy[first : last + 1] += np.add.reduceat(power, boundaries).sum(axis=1)
        start += len(block)
    return energy


def measure_attenuation(
    before: np.ndarray, after: np.ndarray, source: int, turns: Sequence[Turn], damage: Sequence[Turn], seconds: float
) -> Attenuation:
    """Compare the frame energies `before` and `after` the separation of `source`, outside the `damage` intervals."""

    def rasterize(intervals: Sequence[Turn], margin: float) -> np.ndarray:
        merged = (Turn(0, interval.start, interval.end) for interval in intervals)
        return rasterize_intervals(merged, 1, seconds, len(before), margin)[0]

    def compare_levels(mask: np.ndarray) -> float | None:
        before_energy = before[mask].sum()
        if mask.mean() * seconds < MIN_MEASURED_SECONDS or before_energy == 0:
            return None
        return float(-10 * np.log10(max(after[mask].sum() / before_energy, 10 ** (-MAX_ATTENUATION_DB / 10))))

    is_intact = ~rasterize(damage, TURN_MARGIN_SECONDS)
    is_inactive = is_intact & ~rasterize([turn for turn in turns if turn.source == source], TURN_MARGIN_SECONDS)
    return Attenuation(
        bleed_db=compare_levels(is_inactive & rasterize(turns, 0)),
        noise_db=compare_levels(is_intact & ~rasterize(turns, TURN_MARGIN_SECONDS)),
        overall_db=compare_levels(is_intact),
    )


def compute_waveform(energy: np.ndarray, reference_energy: np.ndarray) -> list[int]:
    """Return WAVEFORM_COLUMN_COUNT heights up to WAVEFORM_HEIGHT, on the scale of `reference_energy`.

    The height is the square root of the RMS amplitude, so that bleed at −30 dB remains visible.
    """
    starts = np.arange(WAVEFORM_COLUMN_COUNT) * len(energy) // WAVEFORM_COLUMN_COUNT
    power, reference_power = np.add.reduceat([energy, reference_energy], starts, axis=1)
    full_scale = np.percentile(reference_power, 99.5) or reference_power.max() or 1  # a bump must not set the scale
    return (WAVEFORM_HEIGHT * np.minimum(power / full_scale, 1) ** 0.25).round().astype(int).tolist()
