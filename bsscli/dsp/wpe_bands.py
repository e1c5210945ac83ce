"""The octave bands of WPE's STFT, and the detection of bands that hold sustained tones.

A sustained note is as predictable as reverberation, so WPE would cancel it.
"""

from itertools import pairwise

import numpy as np

from bsscli.dsp.framing import split_into_frames
from bsscli.numerics.linalg import compute_power

FIRST_BAND_BIN_COUNT = 10
COHERENCE_LAG_FRAMES, COHERENCE_BLOCK_FRAMES = 6, 21
MIN_TONAL_COHERENCE = 0.8
MIN_MUSIC_FRACTION, MIN_TONAL_FRACTION = 0.12, 0.03
"""Of a band's energy. If one band exceeds the first value, which speech does not, all above the second are tonal."""


def split_into_octaves(bin_count: int) -> list[slice]:
    band_count = max(1, round(np.log2(bin_count / FIRST_BAND_BIN_COUNT)))
    edges = [0, *(FIRST_BAND_BIN_COUNT * 2**octave for octave in range(band_count)), bin_count]
    return [slice(*pair) for pair in pairwise(edges)]


def compute_tonal_energy(spectra: np.ndarray) -> np.ndarray:
    """Return the energy in sustained tones and the total energy, shape (2, bins), of (bins, channels, frames)."""
    later = split_into_frames(spectra[:, :, COHERENCE_LAG_FRAMES:], COHERENCE_BLOCK_FRAMES)
    earlier = split_into_frames(spectra[:, :, :-COHERENCE_LAG_FRAMES], COHERENCE_BLOCK_FRAMES)
    energy, earlier_energy = (np.vecdot(part, part).real.sum(axis=1, dtype=float) for part in (later, earlier))
    correlation = np.vecdot(earlier, later).sum(axis=1, dtype=complex)
    is_tonal = compute_power(correlation) > MIN_TONAL_COHERENCE**2 * energy * earlier_energy
    return np.array([np.vecdot(energy, is_tonal), energy.sum(axis=1)])


def find_tonal_bins(tonal_energy: np.ndarray) -> np.ndarray:
    """Return a mask of the bins in tonal bands, from the result of `compute_tonal_energy`.

    The first band follows the second, because hum and the fundamental of a steady voice are tonal too.
    """
    bands = split_into_octaves(tonal_energy.shape[1])
    tonal, total = np.add.reduceat(tonal_energy, [band.start for band in bands], axis=1)
    fractions = tonal / (total + 1e-60)
    fractions[0] = fractions[1]
    is_tonal = (fractions > MIN_TONAL_FRACTION) & (fractions.max() > MIN_MUSIC_FRACTION)
    return np.repeat(is_tonal, [band.stop - band.start for band in bands])
