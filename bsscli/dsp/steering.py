"""The far-field model of a microphone array of any geometry: time advances and steering vectors.

`positions` has shape (channels, 3), in meters. A direction of arrival (DOA) is an azimuth in degrees: 0 is along y,
and 90 along x. `frequencies` are in Hz.
"""

import numpy as np

SPEED_OF_SOUND = 343.0


def compute_aperture(positions: np.ndarray) -> float:
    """Return the maximum distance between two microphones, in meters."""
    return float(np.linalg.norm(positions[:, None] - positions, axis=2).max())


def find_line_axis(positions: np.ndarray) -> np.ndarray | None:
    """Return the unit vector of a linear array, oriented toward increasing x (else y, else z), or None if nonlinear."""
    _, singular_values, axes = np.linalg.svd(positions - positions.mean(axis=0))
    return (
        None
        if singular_values[1] > 0.02 * singular_values[0]
        else axes[0] * np.sign(axes[0][np.abs(axes[0]) > 1e-3][0])
    )


def build_doa_grid(positions: np.ndarray, step_degrees: float = 1.0) -> np.ndarray:
    """Return the DOAs that the array can distinguish, in ascending order: the front half-plane for a linear array."""
    axis = find_line_axis(positions * [1, 1, 0])
    if axis is None:
        return np.arange(-180, 180, step_degrees) + step_degrees
    return np.arange(-90, 90 + step_degrees / 2, step_degrees) - np.degrees(np.arctan2(axis[1], axis[0]))


def compute_time_advances(positions: np.ndarray, doas: np.ndarray, elevation: float = 0) -> np.ndarray:
    """Return each microphone's time advance relative to the first, in seconds, shape (channels, directions)."""
    azimuth, elevation_radians = np.radians(doas), np.radians(elevation)
    unit_vectors = [
        np.sin(azimuth) * np.cos(elevation_radians),
        np.cos(azimuth) * np.cos(elevation_radians),
        np.full(len(azimuth), np.sin(elevation_radians)),
    ]
    return (positions - positions[0]) @ unit_vectors / SPEED_OF_SOUND


def compute_phasors(frequencies: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return exp(2πi f t) as complex64, shape (bins, *delays.shape). This is many times faster than a complex `exp`."""
    phase = np.multiply.outer((2 * np.pi * frequencies).astype(np.float32), delays.astype(np.float32))
    phasors = np.empty(phase.shape, np.complex64)
    phasors.real, phasors.imag = np.cos(phase), np.sin(phase)
    return phasors


def compute_steering_vectors(positions: np.ndarray, frequencies: np.ndarray, doas: np.ndarray) -> np.ndarray:
    """Return complex64 steering vectors, shape (bins, channels, directions), equal to 1 at the first channel."""
    return compute_phasors(frequencies, compute_time_advances(positions, doas))
