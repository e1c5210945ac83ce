"""Statistical tests of whether a mixture is instantaneous or convolutive.

If the channels differ only by real gains, Im(xᵢ xⱼ*) is a sum of terms Im(sₘ sₙ*) of independent sources. It then
vanishes wherever one source dominates, and its sign is random from frame to frame. A delay or echo violates both.
"""

from collections.abc import Iterator

import numpy as np

from bsscli.dsp.framing import split_into_frames
from bsscli.dsp.stft import Stft
from bsscli.numerics.linalg import compute_power

FRAME_SECONDS = 0.032
MAX_FRAME_COUNT = 250
BAND_COUNT, BINS_PER_BAND = 8, 15
MAX_SPARSE_ELLIPTICITY = 0.36
"""Arrays in rooms measure 0.44 or more, and panned speech or music about 0.2."""
CHANCE_BIAS, MARGINAL_BIAS, SIGNIFICANT_BIAS = 1.3, 1.6, 2.0
"""Thresholds on `_compute_sign_bias`."""
MIN_DENSE_FRAME_COUNT = 120
"""Dense sources, such as noise, are elliptical under any mixing. The sign bias alone needs this many frames."""


def is_instantaneous(signals: np.ndarray, rate: int) -> bool:
    """Return whether unit-power `signals`, shape (channels, samples), clearly mix common sources by gains alone."""
    has_common_sources = False
    for reference, other in _iterate_channel_pairs(signals, rate):
        cross_spectrum = reference * other.conj()
        is_sparse = _compute_ellipticity(reference, other) < MAX_SPARSE_ELLIPTICITY
        if _compute_sign_bias(cross_spectrum.imag) > (MARGINAL_BIAS if is_sparse else CHANCE_BIAS) or not (
            is_sparse or len(cross_spectrum) >= MIN_DENSE_FRAME_COUNT
        ):
            return False
        has_common_sources |= _compute_sign_bias(cross_spectrum.real) > SIGNIFICANT_BIAS
    return has_common_sources


def has_delays(signals: np.ndarray, rate: int) -> bool:
    """Return whether `signals`, shape (channels, samples), clearly contain inter-channel delays or echoes."""
    return any(
        _compute_sign_bias((reference * other.conj()).imag)
        > (SIGNIFICANT_BIAS if _compute_ellipticity(reference, other) < MAX_SPARSE_ELLIPTICITY else CHANCE_BIAS)
        for reference, other in _iterate_channel_pairs(signals, rate)
    )


def _iterate_channel_pairs(signals: np.ndarray, rate: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the spectra (frames, bins) of the first channel and of each other one, from a few non-silent seconds."""
    fft_size = max(256, 2 ** round(np.log2(FRAME_SECONDS * rate)))
    stft, frames = Stft(fft_size, fft_size), split_into_frames(signals, fft_size)
    active_frames = np.flatnonzero(frames[0, :, 0] != frames[0, :, fft_size // 2])
    if len(active_frames):
        selected_frames = active_frames[
            np.linspace(0, len(active_frames) - 1, min(len(active_frames), MAX_FRAME_COUNT)).astype(int)
        ]
        spectra = (
            stft.analyze_frames(channel_frames[selected_frames])[:, 2 : 2 + BAND_COUNT * BINS_PER_BAND]
            for channel_frames in frames
        )
        reference = next(spectra)
        yield from ((reference, other) for other in spectra)


def _compute_ellipticity(first: np.ndarray, second: np.ndarray) -> float:
    """Return 0 if the spectra are in phase or in antiphase in every time-frequency bin, and 0.5 for noise."""
    first, second = (
        spectrum.reshape(-1, BAND_COUNT, BINS_PER_BAND).swapaxes(0, 1).reshape(BAND_COUNT, -1)
        for spectrum in (first, second)
    )
    # Whitening each band with real gains magnifies the small differences between close microphones.
    first = first / np.sqrt(np.vecdot(first, first).real + 1e-30)[:, None]
    second = second - np.vecdot(first, second).real[:, None] * first
    second /= np.sqrt(np.vecdot(second, second).real + 1e-30)[:, None]
    magnitude = np.sqrt(compute_power(first) + compute_power(second)) + 1e-20
    return float(np.mean((2 * np.abs((first * second.conj()).imag) / magnitude).sum(axis=1) / magnitude.sum(axis=1)))


def _compute_sign_bias(values: np.ndarray) -> float:
    """Return the squared ratio of the mean over frames to its standard error, averaged over bins: about 1 by chance."""
    weights = np.sqrt(np.sqrt(np.abs(values)))
    bias = np.square(np.copysign(weights, values).sum(axis=0)) / (np.square(weights).sum(axis=0) + 1e-30)
    # Sources that sustain the same pitch bias a few bins even without a delay, so cap each bin's contribution.
    return float(np.minimum(bias, 9).mean())
