"""Microphone positions, source localization and directivity patterns."""

from dataclasses import dataclass

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.doa import LOCALIZATION_BAND_HZ, compute_plane_wave_fit, estimate_doa, estimate_tdoa, match_doas
from bsscli.dsp.steering import build_doa_grid, compute_steering_vectors, find_line_axis
from bsscli.errors import InputError
from bsscli.numerics.linalg import compute_power

DIRECTIVITY_FREQUENCY_COUNT = 24
DIRECTIVITY_DIRECTION_COUNT = 36
MIN_PLANE_WAVE_FIT = 0.72
"""In simulated rooms, the true geometry of an array up to 40 cm scores at least 0.84, and a wrong one at most 0.71."""
GEOMETRY_MISMATCH_WARNING = (
    "The geometry does not fit the estimated mixing matrices, so the directions are unreliable. Check the array's "
    "shape, size and channel order. If those are correct, the sources are in the near field of the array."
)


@dataclass(frozen=True)
class Directivity:
    degrees: np.ndarray
    frequencies: np.ndarray
    gain_db: np.ndarray
    """The plane-wave gain of one output, shape (frequencies, degrees)."""


@dataclass(frozen=True)
class SourceLocation:
    direction_degrees: float | None = None
    delays_ms: tuple[float, ...] | None = None
    """The time differences of arrival at the channels, if the geometry is unknown."""
    directivity: Directivity | None = None


def get_microphone_positions(
    options: Options, channel_count: int, channel_indices: tuple[int, ...]
) -> np.ndarray | None:
    """Return the positions of the selected channels in meters, shape (channels, 3), or None without a geometry."""
    if options.mic_spacing:
        return np.outer(channel_indices, [options.mic_spacing, 0, 0])
    if options.mic_positions is None:
        return None
    positions = np.array(options.mic_positions)
    if len(positions) != channel_count:
        raise InputError(
            f"--mic-positions has {len(positions)} rows but the recording has {channel_count} channels; "
            "give a row for every channel, used or not."
        )
    if (axis := find_line_axis(positions)) is not None:
        # Directions are measured from the broadside of a linear array, whatever its orientation.
        positions = np.outer(positions @ axis, [1, 0, 0])
    return positions[list(channel_indices)]


def order_sources_by_doa(
    mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray, doa: tuple[float, ...]
) -> np.ndarray:
    """Return the index of the source in `mixing`, shape (bins, channels, sources), that matches each angle in `doa`."""
    return match_doas(positions, np.array(doa), estimate_doa(mixing, frequencies, positions))


def localize_sources(
    mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray | None, demixing: np.ndarray | None = None
) -> list[SourceLocation]:
    """Return the location of each source in `mixing`, shape (bins, channels, sources).

    The directivity is computed from `demixing`, shape (bins, sources, channels), or else the pseudoinverse of `mixing`.
    """
    if len(frequencies) < 2:  # an instantaneous mixture has no inter-channel delays
        return [SourceLocation()] * mixing.shape[2]
    if positions is None:
        delays_ms = np.round(1000 * estimate_tdoa(mixing, frequencies).astype(float), 3) + 0.0
        return [SourceLocation(delays_ms=tuple(row)) for row in delays_ms.tolist()]
    directions = estimate_doa(mixing, frequencies, positions).tolist()
    if demixing is None and mixing.shape[2] > mixing.shape[1]:
        return [SourceLocation(degrees) for degrees in directions]
    patterns = _compute_directivity(mixing, demixing, frequencies, positions)
    return [SourceLocation(degrees, directivity=pattern) for degrees, pattern in zip(directions, patterns, strict=True)]


def check_geometry_fit(mixing: np.ndarray, frequencies: np.ndarray, positions: np.ndarray | None) -> list[str]:
    mismatch = (
        positions is not None
        and len(frequencies) > 1
        and compute_plane_wave_fit(mixing, frequencies, positions) < MIN_PLANE_WAVE_FIT
    )
    return [GEOMETRY_MISMATCH_WARNING] * mismatch


def _compute_directivity(
    mixing: np.ndarray, demixing: np.ndarray | None, frequencies: np.ndarray, positions: np.ndarray
) -> list[Directivity]:
    """Return the plane-wave gain of each output in dB, by frequency and direction."""
    max_bin = np.searchsorted(frequencies, LOCALIZATION_BAND_HZ[1], "right") - 1
    bins = np.unique(np.linspace(0, max_bin, DIRECTIVITY_FREQUENCY_COUNT + 2)[1:-1].astype(int))
    grid = build_doa_grid(positions)
    degrees = grid[:: len(grid) // DIRECTIVITY_DIRECTION_COUNT]
    filters = np.linalg.pinv(mixing[bins]) if demixing is None else demixing[bins]
    responses = mixing[bins, 0, :, None] * (filters @ compute_steering_vectors(positions, frequencies[bins], degrees))
    gain_db = 10 * np.log10(compute_power(responses).swapaxes(0, 1) + 1e-6)
    return [Directivity(degrees, frequencies[bins], source_gain_db) for source_gain_db in gain_db]
