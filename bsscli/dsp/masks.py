"""Time-frequency masks at a short STFT window, where sources overlap least."""

import numpy as np

from bsscli.dsp.stft import Stft, find_fast_fft_size
from bsscli.numerics.linalg import clip_below, compute_power

MASKING_WINDOW_SECONDS = 0.064
EPSILON = 1e-20
SILENCE_POWER = 1e-11


def build_masking_stft(rate: float, overlap: int = 2) -> Stft:
    fft_size = find_fast_fft_size(MASKING_WINDOW_SECONDS * rate, 16)
    return Stft(fft_size, fft_size // overlap)


def normalize_power(outputs: np.ndarray) -> np.ndarray:
    """Scale `outputs`, shape (sources, samples), to unit power, so that weak sources get equal weight."""
    return outputs / np.sqrt(np.vecdot(outputs, outputs)[:, None] / outputs.shape[1] + EPSILON)


def compute_sharpened_masks(spectra: np.ndarray) -> np.ndarray:
    """Return near-binary masks for `spectra`, shape (bins, sources, frames), that favor the dominant source."""
    power = compute_power(spectra)
    power += EPSILON
    power /= power.max(axis=1, keepdims=True)
    clip_below(power, 1e-4, out=power)
    power *= np.square(power)
    power /= power.sum(axis=1, keepdims=True)
    return power


def compute_limiter_gains(spectra: np.ndarray, max_power: np.ndarray) -> np.ndarray:
    """Return the gains, at most 1, that limit the power of `spectra` to `max_power`."""
    return np.sqrt(max_power / np.maximum(compute_power(spectra) + EPSILON, max_power))


def find_recorded_frames(spectra: np.ndarray) -> np.ndarray:
    """Return a mask (channels, frames) of unit-power `spectra` (bins, channels, frames), False in digital silence."""
    # Removing a channel's mean turns its silence into a constant, which fills the two lowest bins.
    return compute_power(spectra[2 :: max(1, len(spectra) // 32)]).mean(axis=0) > SILENCE_POWER
