"""Parsing and validation of microphone geometry, from a text file or from Python values."""

import math
import os
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from bsscli.config import limits
from bsscli.config.option_types import FloatRange
from bsscli.config.position_table import read_position_table
from bsscli.errors import UsageError

MAX_SPACING_METERS = 2.0
MAX_APERTURE_METERS = 10.0
"""The limits on the smallest microphone distance and on the aperture. Larger values are assumed to be centimeters."""
MIN_SPACING_METERS = 1e-3


@dataclass(frozen=True)
class MicrophoneSpacing:
    expected = f"a number of meters from {MIN_SPACING_METERS:g} to {MAX_SPACING_METERS:g}"

    def parse(self, value: Any) -> float:
        spacing = FloatRange(MIN_SPACING_METERS, math.inf).parse(value)
        if spacing > MAX_SPACING_METERS:
            raise UsageError(
                f"--mic-spacing is in meters, and {spacing:g} looks like centimeters; give {spacing / 100:g}."
            )
        return spacing


@dataclass(frozen=True)
class MicrophonePositions:
    expected = "a text file, or rows of x y [z] in meters"

    def parse(self, value: Any) -> tuple[tuple[float, ...], ...]:
        is_path = isinstance(value, str | bytes | os.PathLike)
        origin = os.fsdecode(value) if is_path else "--mic-positions"
        rows = read_position_table(origin) if is_path else [[float(number) for number in row] for row in value]
        if len(rows) > limits.MAX_POSITIONS:
            raise UsageError(f"{origin} has {len(rows)} rows; give one per channel, at most {limits.MAX_POSITIONS}.")
        if len(rows) < 2 or {len(row) for row in rows} not in ({2}, {3}):
            raise UsageError(f"{origin} must have a row for each microphone, all x y or all x y z, in meters.")
        if not all(math.isfinite(number) for row in rows for number in row):
            raise UsageError(f"{origin} has a coordinate that is not a finite number; correct it.")
        _check_distances(origin, rows)
        return tuple((*row, 0.0)[:3] for row in rows)


def _check_distances(origin: str, rows: list[list[float]]) -> None:
    distances = {(a + 1, b + 1): math.dist(rows[a], rows[b]) for a, b in combinations(range(len(rows)), 2)}
    first, second = closest_pair = min(distances, key=distances.__getitem__)
    if distances[closest_pair] < MIN_SPACING_METERS:
        raise UsageError(f"{origin} puts microphones {first} and {second} at the same position; correct one of them.")
    if distances[closest_pair] > MAX_SPACING_METERS or max(distances.values()) > MAX_APERTURE_METERS:
        raise UsageError(
            f"{origin} makes the array {max(distances.values()):g} m wide, which looks like centimeters or "
            "millimeters; give the positions in meters."
        )
