"""Generalized cross-correlation with the phase transform (GCC-PHAT; Knapp and Carter, 1976).

    r(τ) = Σ_f exp(2πi f τ) x₁(f) x₂*(f) / |x₁(f) x₂*(f)|

It peaks at the delay of x₁ behind x₂.
"""

import numpy as np

from bsscli.dsp.steering import compute_phasors

MAX_POOLED_BANDWIDTH_HZ = 100


def apply_phase_transform(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Normalize each element to unit modulus (PHAT), or to `weights`. This removes source spectra and channel gains."""
    return (values if weights is None else weights * values) / (np.abs(values) + 1e-30)


def compute_gcc_phat(
    cross_spectra: np.ndarray, fft_size: int, weights: np.ndarray | None = None, *, analytic: bool = False
) -> np.ndarray:
    """Return r for `cross_spectra` x₁ x₂*, shape (bins, ...), at `fft_size` circular lags: shape (lags, ...).

    The lag step is 1 / (`fft_size` · bin spacing). With `weights`, axis 1 holds observations of one channel pair, and
    the result is their weighted sum. With `analytic`, the result is complex, and its modulus is the envelope of r.
    """
    phases = apply_phase_transform(cross_spectra, weights)
    inverse_fft = np.fft.ifft if analytic else np.fft.irfft
    return inverse_fft(phases if weights is None else phases.sum(axis=1), fft_size, axis=0)


def compute_gcc_phat_at_lags(
    spectra: np.ndarray, frequencies: np.ndarray, pairs: tuple[np.ndarray, np.ndarray], lags: np.ndarray
) -> np.ndarray:
    """Return r for channel `pairs` of `spectra`, shape (bins, channels, sources): shape (pairs, sources, lags).

    `frequencies` are evenly spaced, in Hz, and `lags` are in seconds. A compact array needs a fine grid over a short
    range of lags, where this direct sum is cheaper than a zero-padded FFT.
    """
    # Pool the bins into bands narrow enough that the maximum lag rotates the phase only slightly within each.
    bandwidth_hz = min(MAX_POOLED_BANDWIDTH_HZ, 1 / (4 * np.abs(lags).max()))
    bins_per_band = int(np.clip(bandwidth_hz / (frequencies[1] - frequencies[0]), 1, len(spectra)))
    bands = np.arange(len(spectra) // bins_per_band * bins_per_band).reshape(-1, bins_per_band)
    phases = apply_phase_transform(spectra[bands]).astype(np.complex64)
    cross_spectra = (phases[:, :, pairs[0]] * phases[:, :, pairs[1]].conj()).sum(axis=1)
    correlations = cross_spectra.reshape(len(bands), -1).T @ compute_phasors(frequencies[bands].mean(axis=1), lags)
    return correlations.real.reshape(*cross_spectra.shape[1:], -1)
