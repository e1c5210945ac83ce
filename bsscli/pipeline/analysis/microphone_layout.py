"""Assignment of microphones to sources by level."""

import numpy as np

from bsscli.numerics.assignment import find_best_permutations
from bsscli.numerics.linalg import compute_power

MIN_CLOSE_PAIR_MARGIN_DB = 15
"""The summed level advantage of two close microphones for their own sources. Few arrays reach it, even 2 m wide."""
ANALYSIS_BIN_COUNT = 256
MAX_SHADOWLESS_HZ = 1000


def assign_nearest_microphones(levels_db: np.ndarray) -> np.ndarray:
    """Return the nearest microphone of each source, from `levels_db`, shape (sources, microphones).

    The assignment is one-to-one if there are enough microphones. Summing levels in dB makes it invariant to microphone
    gains and source levels.
    """
    source_count, microphone_count = levels_db.shape
    if source_count > microphone_count:
        return levels_db.argmax(axis=1)
    return find_best_permutations(np.pad(levels_db, ((0, microphone_count - source_count), (0, 0)))[None])[
        0, :source_count
    ]


def select_projection_channels(mixing: np.ndarray) -> np.ndarray | int:
    """Return each source's nearest microphone if every source has a close one, and channel 0 otherwise.

    `mixing` has shape (bins, microphones, sources). At another source's microphone, the image of a close-miked source
    is mostly reverberation and is easily dominated by filter estimation errors.
    """
    median_levels_db = _compute_median_levels_db(mixing[: len(mixing) // 2])
    nearest = assign_nearest_microphones(median_levels_db)
    margins_db = np.diag(median_levels_db[:, nearest])[:, None] - median_levels_db[:, nearest]
    pair_margins_db = (margins_db + margins_db.T)[np.triu_indices(len(nearest), 1)]
    return nearest if (pair_margins_db > MIN_CLOSE_PAIR_MARGIN_DB).all() else 0


def has_unequal_channels(mixing: np.ndarray, frequencies: np.ndarray) -> bool:
    """Return whether two sources of `mixing`, shape (bins, channels, sources), favor different channels so strongly
    that no single reference channel serves both."""
    levels_db = _compute_median_levels_db(mixing[frequencies <= MAX_SHADOWLESS_HZ])
    return bool(np.ptp(levels_db[:, None] - levels_db, axis=2).max() > MIN_CLOSE_PAIR_MARGIN_DB)


def _compute_median_levels_db(mixing: np.ndarray) -> np.ndarray:
    """Return each source's level at each microphone, shape (sources, microphones)."""
    bins = slice(None, None, max(1, len(mixing) // ANALYSIS_BIN_COUNT))
    levels_db = 10 * np.log10(compute_power(mixing[bins]) + 1e-30)
    return np.median(levels_db - levels_db.mean(axis=1, keepdims=True), axis=0).T
