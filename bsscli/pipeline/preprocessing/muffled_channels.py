"""The choice of a channel that has the full bandwidth of the recording."""

from itertools import product

import numpy as np

from bsscli.dsp.framing import split_into_frames
from bsscli.dsp.masks import EPSILON
from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.numerics.linalg import compute_power

FRAME_SECONDS = 0.032
MIN_FRAME_COUNT, MAX_FRAME_COUNT = 8, 256
BAND_EDGES_HZ = (200, 700, 1500, 3000, 6000)
MIN_BAND_LEVEL_DB = -50
"""A band below this level, relative to the lowest band, holds no source."""
MIN_SNR_DB = 6
MAX_TREBLE_LOSS_DB = 15


def compute_treble_losses_db(signals: np.ndarray, rate: int) -> np.ndarray:
    """Return how far each of `signals`, shape (channels, samples), falls below the brightest in its weakest band.

    Levels are relative to the lowest band, so gains have no effect. They are compared in the same frames, so neither
    do the voices at close microphones, and only above the noise, so that a hissing channel does not count as bright.
    """
    size = find_fast_fft_size(FRAME_SECONDS * rate)
    stft, frames = Stft(size, size), split_into_frames(signals, size)
    edges = np.unique([stft.count_bins_below(edge, rate) for edge in BAND_EDGES_HZ])
    if len(edges) < 3:
        return np.zeros(len(signals))
    power = compute_power(stft.analyze_frames(frames[:, :: -(-frames.shape[1] // MAX_FRAME_COUNT)]))
    levels_db = 10 * np.log10(np.add.reduceat(power[..., : edges[-1]], edges[:-1], axis=2) + EPSILON)
    tilts_db, losses_db = levels_db - levels_db[..., :1], np.zeros(len(signals))
    floors_db, peaks_db = np.quantile(levels_db, [0.2, 0.8], axis=1)
    thresholds_db = np.maximum(np.maximum(peaks_db, floors_db + MIN_SNR_DB), peaks_db[:, :1] + MIN_BAND_LEVEL_DB)
    for channel, band in product(range(len(signals)), range(1, len(edges) - 1)):
        is_loud = levels_db[channel, :, band] > thresholds_db[channel, band]
        if is_loud.sum() >= MIN_FRAME_COUNT:
            differences_db = tilts_db[channel, is_loud, band] - tilts_db[:, is_loud, band]
            losses_db = np.maximum(losses_db, np.quantile(differences_db, 0.25, axis=1))
    return losses_db


def select_full_band_channel(signals: np.ndarray, rate: int) -> int:
    """Return the first of `signals`, shape (channels, samples), that is not muffled compared with the others."""
    losses_db = compute_treble_losses_db(signals, rate)
    return int(np.argmax(losses_db <= losses_db.min() + MAX_TREBLE_LOSS_DB))
