"""Estimation of directions of arrival (DOAs) and time differences of arrival (TDOAs) from mixing matrices.

`mixing` has shape (bins, channels, sources), and the other conventions are those of `bsscli.dsp.steering`. Observed
phases are compared with those that a DOA predicts and are never inverted, so the estimates tolerate spatial aliasing.
"""

import numpy as np

from bsscli.dsp.gcc_phat import apply_phase_transform, compute_gcc_phat, compute_gcc_phat_at_lags
from bsscli.dsp.steering import (
    SPEED_OF_SOUND,
    build_doa_grid,
    compute_aperture,
    compute_phasors,
    compute_steering_vectors,
    compute_time_advances,
    find_line_axis,
)
from bsscli.numerics import linalg
from bsscli.numerics.assignment import apply_permutations, find_best_permutations

LOCALIZATION_BAND_HZ = (100, 8000)
"""Outside this band, noise dominates the phases."""
ELEVATIONS_DEGREES = (0, 15, 30, 45, 60)
"""Searched for nonlinear arrays, since a source above the array's plane has shorter delays."""
MAX_DELAY_SECONDS = 0.015
"""The TDOA search range between microphones whose positions are unknown."""


def compute_steered_response(mixing: np.ndarray, steering: np.ndarray) -> np.ndarray:
    """Return the SRP-PHAT of each column of `mixing`, from 0 to 1, shape (bins, directions, columns)."""
    phases = apply_phase_transform(mixing).astype(np.complex64, copy=False)
    return linalg.compute_power(linalg.conjugate_transpose(steering) @ phases) / mixing.shape[1] ** 2


def _select_localization_bins(frequencies: np.ndarray, min_bin_count: int) -> np.ndarray:
    """Return evenly spaced bin indices in `LOCALIZATION_BAND_HZ`: all of them, or `min_bin_count` to twice as many."""
    in_band = np.flatnonzero((frequencies >= LOCALIZATION_BAND_HZ[0]) & (frequencies <= LOCALIZATION_BAND_HZ[1]))
    bins = in_band if len(in_band) > 1 else np.arange(len(frequencies))
    return bins[:: max(1, len(bins) // min_bin_count)]


def estimate_doa(mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the DOA that maximizes the steered response of each source of permutation-aligned `mixing`."""
    max_lag_seconds = min(compute_aperture(positions) / SPEED_OF_SOUND, 2 * MAX_DELAY_SECONDS)
    center_index = int(np.clip(max_lag_seconds * 4 * LOCALIZATION_BAND_HZ[1], 200, 600))
    first_channels, second_channels = np.triu_indices(len(positions), 1)
    bins = _select_localization_bins(frequencies, 1024)
    correlations = compute_gcc_phat_at_lags(
        mixing[bins],
        frequencies[bins],
        (first_channels, second_channels),
        np.linspace(-max_lag_seconds, max_lag_seconds, 2 * center_index + 1),
    )
    grid = build_doa_grid(positions)
    elevations = ELEVATIONS_DEGREES if find_line_axis(positions) is None else ELEVATIONS_DEGREES[:1]
    advances = (
        np.hstack([compute_time_advances(positions, grid, elevation) for elevation in elevations])
        * center_index
        / max_lag_seconds
    )
    lag_indices = np.clip(
        np.rint(advances[second_channels] - advances[first_channels]).astype(int) + center_index, 0, 2 * center_index
    )
    response = sum(correlation[:, index] for correlation, index in zip(correlations, lag_indices, strict=True))
    return grid[np.argmax(response, axis=1) % len(grid)]


def estimate_tdoa(mixing: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the delays of permutation-aligned `mixing` from the first channel, in seconds: (sources, channels)."""
    bins, channel_count = _select_localization_bins(frequencies, 1024), mixing.shape[1]
    cross_spectra = (mixing[bins, 1:] * mixing[bins, :1].conj()).astype(np.complex64)
    fft_size = 16 * 2 ** int(np.ceil(np.log2(len(bins))))
    period = 1 / (frequencies[bins[1]] - frequencies[bins[0]])
    lags = np.fft.fftfreq(fft_size) * period
    lag_indices = np.flatnonzero(np.abs(lags) <= MAX_DELAY_SECONDS)
    correlations = compute_gcc_phat(cross_spectra, fft_size, analytic=True)[lag_indices].T
    # The FFT treats the first selected bin as 0 Hz, so modulate the result back to that bin's frequency.
    peak_indices = (correlations * compute_phasors(frequencies[bins[:1]], lags[lag_indices])[0]).real.argmax(axis=2)
    return np.pad(lags[lag_indices][peak_indices], [(0, 0), (channel_count - peak_indices.shape[1], 0)])


def compute_plane_wave_fit(mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray) -> float:
    """Return the steered response of the best plane waves, as a fraction of that of unconstrained delays."""
    bins, channel_count = _select_localization_bins(frequencies, 200), len(positions)
    phases, grid = apply_phase_transform(mixing[bins]).astype(np.complex64), build_doa_grid(positions)
    unconstrained_response = (
        linalg.compute_power(
            (phases * compute_phasors(frequencies[bins], estimate_tdoa(mixing, frequencies).T)).sum(axis=1)
        )
        / channel_count**2
    )
    steering_per_elevation = (
        compute_phasors(frequencies[bins], compute_time_advances(positions, grid, elevation))
        for elevation in ELEVATIONS_DEGREES
    )
    plane_wave_response = np.max(
        [compute_steered_response(phases, steering).mean(axis=0) for steering in steering_per_elevation], axis=(0, 1)
    )
    chance_response = 1 / channel_count
    return float(
        (plane_wave_response.mean() - chance_response) / max(unconstrained_response.mean() - chance_response, 1e-6)
    )


def cluster_doas(mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the DOAs, in ascending order, that best fit `mixing` with arbitrarily permuted columns in each bin."""
    bins, source_count = _select_localization_bins(frequencies, 200), mixing.shape[2]
    grid = build_doa_grid(positions, step_degrees=2)
    steering = compute_steering_vectors(positions, frequencies[bins], grid)
    responses = compute_steered_response(mixing[bins], steering).swapaxes(0, 1).reshape(len(grid), -1)
    # k-medoids: move each DOA in turn to the grid point that maximizes the total response, given the others.
    medoids = np.full(source_count, -1)
    for source in list(range(source_count)) * 5:
        other_medoids = np.delete(medoids, source)
        medoids[source] = (
            np.maximum(responses, responses[other_medoids[other_medoids >= 0]].max(axis=0, initial=0))
            .sum(axis=1)
            .argmax()
        )
    permutations = find_permutations_by_doa(mixing, compute_steering_vectors(positions, frequencies, grid[medoids]))
    return np.sort(
        estimate_doa(apply_permutations(mixing.swapaxes(1, 2), permutations).swapaxes(1, 2), frequencies, positions)
    )


def find_permutations_by_doa(mixing: np.ndarray, steering: np.ndarray) -> np.ndarray:
    """Return the column of `mixing` that matches each DOA in each bin, shape (bins, sources) (Kurita et al., 2000)."""
    return find_best_permutations(np.sqrt(compute_steered_response(mixing, steering)))


def match_doas(positions: np.ndarray, requested: np.ndarray, estimated: np.ndarray) -> np.ndarray:
    """Return the index in `estimated` of each `requested` DOA. The two have equal length.

    Delays are compared instead of angles, because a linear array has a front-back ambiguity.
    """
    delay_differences = (
        compute_time_advances(positions, requested)[:, :, None]
        - compute_time_advances(positions, estimated)[:, None, :]
    )
    return find_best_permutations(-np.square(delay_differences).sum(axis=0)[None])[0]
