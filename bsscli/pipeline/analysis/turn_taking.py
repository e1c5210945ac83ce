"""From the activations of the talkers to their turns, and the decision whether they take turns at all."""

import numpy as np

from bsscli.dsp.activity import Turn, extract_turns, find_runs
from bsscli.numerics.smoothing import compute_moving_average

MIN_ACTIVATION = 0.2
MIN_SHARE = 0.3
MAX_PAUSE_SECONDS = 0.6
MIN_TURN_SECONDS = 0.4


def find_turns(activations: np.ndarray, block_seconds: float) -> list[Turn]:
    """`activations` has shape (talkers, blocks)."""
    active = (activations > MIN_ACTIVATION) & (activations > MIN_SHARE * activations.sum(axis=0))
    return extract_turns(active, block_seconds, MAX_PAUSE_SECONDS, MIN_TURN_SECONDS)


def compute_turn_taking_features(activations: np.ndarray, presence: np.ndarray) -> dict[str, float]:
    """Return the features of the classifier `turn_taking`. `presence` is the density of onsets in each block."""
    weights = np.minimum(presence, max(np.quantile(presence, 0.7), 0.3 * presence.max())) + 1e-9
    smoothed = compute_moving_average(activations, 5)
    shares = smoothed / (smoothed.sum(axis=0) + 0.1)
    solo = shares > 0.8
    return {
        "mean_peak_share": float(np.average(shares.max(axis=0), weights=weights)),
        "solo_fraction": float(np.average(solo.any(axis=0), weights=weights)),
        "log_min_solo_blocks": float(np.log(1 + min(solo.sum(axis=1).min(), 16))),
        "min_silent_fraction": float(np.average(shares < 0.1, axis=1, weights=weights).min()),
        "min_longest_silence": float(
            np.log(min(np.diff(find_runs(row < 0.15)).max(initial=1) for row in shares).clip(1, 16))
        ),
        "overlap_fraction": float(np.average(np.sort(activations, axis=0)[-2] > 0.15, weights=weights)),
        "inverse_count": 1 / len(activations),
        "switch_rate": float(
            np.mean(np.diff(activations[:, weights >= np.quantile(weights, 0.3)].argmax(axis=0)) != 0)
        ),
    }
