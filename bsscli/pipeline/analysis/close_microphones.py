"""Recognition of close microphones and isolated tracks, from the levels of the channels alone.

Microphone gains are unknown, so the evidence is a margin: what channel j gains over channel k when j's source sounds,
plus what k gains over j when k's does. The levels are taken below 1 kHz, where a head casts no acoustic shadow.
"""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.framing import split_into_frames
from bsscli.dsp.masks import EPSILON
from bsscli.numerics.linalg import compute_power
from bsscli.numerics.smoothing import compute_moving_average

LEVEL_BINS = slice(8, 64)
"""Of the masking STFT: 125 Hz to 1 kHz."""
FRAMES_PER_LEVEL = 4
SILENCE_DB = -115
MIN_MARGIN_DB = 13
LOUD_RANGE_DB = 15
MIN_SIGNATURE_LENGTH, SIGNATURE_FRACTION = 6, 0.04
MIN_GATED_CONTRAST_DB = 25


@dataclass(frozen=True)
class CloseMicrophones:
    bleed_db: np.ndarray
    """The level of channel j's own source at channel k, relative to channel j, shape (channels, channels).

    It is −∞ where j cannot explain k: if j has no source of its own, or if j and k are one stereo pair.
    """
    margin_db: float
    """The smallest margin between two channels that have a source."""


def compute_channel_levels(spectra: np.ndarray) -> np.ndarray:
    """Return levels in dB, shape (channels, steps), from `spectra` of the masking STFT."""
    band = split_into_frames(compute_power(spectra[LEVEL_BINS]), FRAMES_PER_LEVEL).mean(axis=3)
    # The mean of the logarithms averages over the room's resonances, which a few loud harmonics would not.
    return 10 * np.log10(band + 0.03 * band.mean(axis=0) + EPSILON).mean(axis=0)


def find_close_microphones(levels: np.ndarray) -> CloseMicrophones | None:
    """Return the layout if at least two channels have a source of their own. `levels` has shape (channels, steps)."""
    # A recorder that has not started yet is silent too, so digital silence counts only if both tracks are gated.
    recorded = levels[:, levels.min(axis=0) > SILENCE_DB]
    if recorded.shape[1] > 2 * MIN_SIGNATURE_LENGTH and (layout := _select_channels(recorded, -np.inf)):
        return layout
    return _select_channels(levels, MIN_GATED_CONTRAST_DB) if recorded.size < levels.size else None


def compute_margins(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signatures and the margins, both of shape (channels, channels).

    Signature k holds the levels of all channels at the times when channel k is loud and stands out most.
    """
    advantages = levels - levels.mean(axis=0)
    # A lasting advantage, so that a bump on one microphone is none.
    advantages = np.minimum(advantages, compute_moving_average(advantages, 3, 1, "edge"))
    signatures = np.empty((len(levels), len(levels)))
    for signature, own_levels, own_advantages in zip(signatures, levels, advantages, strict=True):
        loud = np.flatnonzero(own_levels >= np.quantile(own_levels, 0.9) - LOUD_RANGE_DB)
        length = max(MIN_SIGNATURE_LENGTH, min(round(SIGNATURE_FRACTION * len(loud)), 4 * MIN_SIGNATURE_LENGTH))
        steps = loud[np.argsort(-own_advantages[loud], kind="stable")[:length]]
        signature[:] = np.median(levels[:, steps] - own_levels[steps], axis=1) + np.median(own_levels[steps])
    gains = np.diag(signatures)[:, None] - signatures
    return signatures, gains + gains.T


def _select_channels(levels: np.ndarray, min_contrast_db: float) -> CloseMicrophones | None:
    signatures, margins = compute_margins(levels)
    contrasts = np.diag(signatures) - signatures
    margins[np.minimum(contrasts, contrasts.T) < min_contrast_db] = 0
    # Of the channels that share a source, the one with the largest margin over the other sources owns it.
    owners = list(divmod(int(margins.argmax()), len(margins)))
    if (margin_db := margins.max()) <= MIN_MARGIN_DB:
        return None
    while (min_margins := margins[owners].min(axis=0)).max() > MIN_MARGIN_DB:
        owners.append(int(min_margins.argmax()))
        margin_db = min_margins.max()
    bleed_db = np.full(margins.shape, -np.inf)
    for owner in owners:
        # The level difference within a stereo pair is the same whoever sounds.
        explained = np.ptp(signatures[owners] - signatures[owners, owner, None], axis=0) > margin_db / 3
        bleed_db[owner, explained] = (signatures[owner] - signatures[owner, owner])[explained]
    return CloseMicrophones(bleed_db, float(margin_db))
