"""Time-domain frames and intervals."""

import numpy as np


def split_into_frames(signals: np.ndarray, frame_length: int) -> np.ndarray:
    """Return a view of `signals`, (..., samples), as (..., frames, frame_length), without an incomplete last frame."""
    frame_count = signals.shape[-1] // frame_length
    return signals[..., : frame_count * frame_length].reshape(*signals.shape[:-1], frame_count, frame_length)


def select_even_intervals(sample_count: int, length: int, count: int) -> list[tuple[int, int]]:
    """Return `count` evenly spaced (start, stop) intervals of `length` samples, the first and the last at the ends."""
    starts = np.linspace(0, max(0, sample_count - length), count).astype(int).tolist()
    return [(start, start + length) for start in starts]


def compute_difference_energy(signals: np.ndarray, frame_length: int) -> np.ndarray:
    """Return the energy of the first difference within each frame of `signals`, (..., samples), as (..., frames).

    The first difference removes the DC offset and subsonic drift, so a constant frame has zero energy.
    """
    differences = np.diff(split_into_frames(signals, frame_length))
    return np.vecdot(differences, differences)
