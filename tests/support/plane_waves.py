"""Microphone arrays and their ideal far-field mixing matrices."""

import numpy as np

FREQUENCIES = np.fft.rfftfreq(1024, 1 / 16000)
CIRCLE_ANGLES = np.arange(5) * 2 * np.pi / 5
# Microphone positions in meters, and source DOAs in degrees.
ARRAYS = {
    "close pair": ([[0, 0, 0], [0.03, 0, 0]], [-40, 25]),
    "aliasing pair": ([[0, 0, 0], [1, 0, 0]], [-40, 25]),
    "uneven line": ([[0, 0, 0], [0.1, 0, 0], [0.35, 0, 0]], [-60, 5, 40]),
    "circle": (
        0.1 * np.column_stack([np.cos(CIRCLE_ANGLES), np.sin(CIRCLE_ANGLES), 0 * CIRCLE_ANGLES]),
        [-150, -20, 100],
    ),
}


def simulate_plane_waves(positions, doas, elevation=0):
    """Return mixing matrices, shape (bins, channels, sources), from distances, independently of the code under test."""
    azimuth, elevation_radians = np.radians(doas), np.radians(elevation)
    source_positions = 1e4 * np.column_stack(
        [np.sin(azimuth), np.cos(azimuth), np.tan(elevation_radians) + 0 * azimuth]
    )
    delays = np.linalg.norm(positions[:, None] - source_positions, axis=2) / 343
    return np.exp(-2j * np.pi * FREQUENCIES[:, None, None] * delays)
