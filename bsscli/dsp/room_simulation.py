"""Room impulse responses of a shoebox room by the image-source method (Allen and Berkley, 1979)."""

from collections.abc import Sequence

import numpy as np
lazy import pyroomacoustics

from bsscli.errors import UsageError

_ARRAY_CENTER_FRACTIONS = (0.47, 0.43)
"""The array center relative to the floor dimensions. At (0.5, 0.5), reflections from opposite walls would coincide."""
_MICROPHONE_HEIGHT_METERS = 1.2
_SOURCE_HEIGHT_METERS = 1.35
_MAX_REFLECTION_ORDER = 160
"""The number of image sources, and their memory, grows with the cube of the reflection order."""


def compute_microphone_positions(room_size: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Convert `offsets` from the array center, shape (microphones, 2), to room coordinates (x, y, z) in meters."""
    return _compute_positions(room_size, offsets, _MICROPHONE_HEIGHT_METERS, "Microphone")


def compute_source_positions(room_size: np.ndarray, angles: np.ndarray, distances: Sequence[float]) -> np.ndarray:
    """Convert `angles` in radians and `distances` from the array center to room coordinates (x, y, z) in meters.

    Broadside (angle 0) is the y axis, and positive angles turn toward the x axis.
    """
    offsets = (np.array([np.sin(angles), np.cos(angles)]) * distances).T
    return _compute_positions(room_size, offsets, _SOURCE_HEIGHT_METERS, "Source")


def _compute_positions(room_size: np.ndarray, offsets: np.ndarray, height: float, label: str) -> np.ndarray:
    positions = np.column_stack([room_size[:2] * _ARRAY_CENTER_FRACTIONS + offsets, np.full(len(offsets), height)])
    for number, position in enumerate(positions, start=1):
        if not np.all((position > 0) & (position < room_size)):
            raise UsageError(
                f"{label} {number} at {_format_coordinates(position.round(2))} m is outside the room, "
                f"--room {_format_coordinates(room_size)}. Move it, or enlarge --room."
            )
    return positions


def simulate_impulse_responses(
    room_size: np.ndarray, rt60: float, microphone_positions: np.ndarray, source_positions: np.ndarray, rate: int
) -> list[np.ndarray]:
    """Return one array of shape (microphones, taps) per source.

    `room_size` and the positions are in meters. `rt60` is in seconds, and 0 gives an anechoic room.
    """
    room_flag = f"--room {_format_coordinates(room_size)}"
    try:
        absorption, reflection_order = pyroomacoustics.inverse_sabine(rt60, room_size) if rt60 else (1.0, 0)
    except ValueError:
        raise UsageError(
            f"--rt60 {rt60:g} needs an absorption coefficient above 1 for {room_flag}. "
            "Increase --rt60, or use 0 for an anechoic room."
        ) from None
    if reflection_order > _MAX_REFLECTION_ORDER:
        raise UsageError(
            f"--rt60 {rt60:g} needs reflections up to order {reflection_order} for {room_flag}, "
            f"above the limit of {_MAX_REFLECTION_ORDER}. Decrease --rt60, or enlarge --room."
        )
    room = pyroomacoustics.ShoeBox(
        room_size, fs=rate, materials=pyroomacoustics.Material(absorption), max_order=reflection_order
    )
    room.add_microphone_array(microphone_positions.T)
    for position in source_positions:
        room.add_source(position)
    room.compute_rir()
    return [stack_with_padding(source_responses) for source_responses in zip(*room.rir, strict=True)]


def stack_with_padding(signals: Sequence[np.ndarray]) -> np.ndarray:
    """Stack 1-D `signals` into shape (signals, samples), zero-padding each at the end to the maximum length."""
    max_length = max(map(len, signals))
    return np.stack([np.pad(signal, (0, max_length - len(signal))) for signal in signals])


def _format_coordinates(coordinates: np.ndarray) -> str:
    return ",".join(f"{coordinate:g}" for coordinate in coordinates)
