"""What the outputs hold where the recording is damaged, and the warnings that say so."""

from collections.abc import Sequence

import numpy as np

from bsscli.pipeline.preprocessing.damage_detection import Damage
from bsscli.pipeline.preprocessing.damage_repair import DamageMask

MAX_LISTED_INTERVALS = 3
DESCRIPTIONS = {
    "dropout": "has no signal {}, where the other channels stand in for it",
    "transient": "has a short, loud event {}, which was left unseparated",
    "gain": "changes its gain against the others {}, which was taken into account",
}


def fill_untrusted_samples(
    images: np.ndarray, signals: np.ndarray, reference_channels: np.ndarray, mask: DamageMask, start: int
) -> None:
    """Where nothing was separated, divide each reference channel among its sources, so that all of them stay audible.

    `images`, shape (sources, unique reference channels, samples), is changed in place. `signals` starts at `start`.
    """
    stop = start + signals.shape[1]
    weights, is_missing = mask.compute_weights(start, stop), mask.rasterize_damage("dropout", start, stop)
    first_working = np.take_along_axis(signals, is_missing.argmin(axis=0)[None], axis=0)[0]
    for index, channel in enumerate(np.unique(reference_channels)):
        is_present = (reference_channels == channel).any(axis=1)
        # The prediction from one channel lacks the reverberation, so that channel itself is the better mixture.
        mixture = np.where(is_missing[channel] & is_present.all(), first_working, signals[channel])
        images[:, index] *= weights > 0
        images[is_present, index] += (1 - weights) * mixture / int(is_present.sum())


def describe_damage(damage: Sequence[Damage], channel_indices: Sequence[int], rate: int) -> list[str]:
    """Return one warning for each channel and kind of damage."""
    intervals: dict[tuple[int, str], list[str]] = {}
    for each in damage:
        intervals.setdefault((each.channel, each.kind), []).append(
            f"by {each.gain_db:+.0f} dB at {each.start / rate:.1f} s"
            if each.kind == "gain"
            else f"from {each.start / rate:.1f} to {each.stop / rate:.1f} s"
        )
    warnings = []
    for (channel, kind), texts in intervals.items():
        unlisted = f" and {len(texts) - MAX_LISTED_INTERVALS} more times" * (len(texts) > MAX_LISTED_INTERVALS)
        description = DESCRIPTIONS[kind].format(", ".join(texts[:MAX_LISTED_INTERVALS]) + unlisted)
        warnings.append(f"Channel {channel_indices[channel] + 1} {description}.")
    return warnings
