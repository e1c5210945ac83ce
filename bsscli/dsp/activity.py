"""Source activity, as a list of turns or as a boolean array on a regular time grid."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Turn:
    """An interval in which one source is active."""

    source: int
    """The index of the source, from 0."""
    start: float
    """In seconds from the start of the recording."""
    end: float


@dataclass(frozen=True)
class Annotation:
    """Who speaks when, as given by the user."""

    names: tuple[str, ...]
    """The name of each source."""
    turns: tuple[Turn, ...]


def rasterize_turns(turns: Iterable[Turn], source_count: int, times: np.ndarray, margin: float = 0) -> np.ndarray:
    """Return whether each source is active within `margin` seconds of the sorted `times`, shape (sources, times)."""
    activity = np.zeros((source_count, len(times)), bool)
    for turn in turns:
        activity[turn.source, slice(*np.searchsorted(times, [turn.start - margin, turn.end + margin]))] = True
    return activity


def find_runs(mask: np.ndarray, max_gap: int = 0) -> np.ndarray:
    """Return the (start, stop) indices of the true runs in `mask`, joined across gaps of up to `max_gap` entries."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    short_gaps = 1 + 2 * np.flatnonzero(edges[2::2] - edges[1:-1:2] <= max_gap)
    return np.delete(edges, np.r_[short_gaps, short_gaps + 1]).reshape(-1, 2)


def extract_turns(activity: np.ndarray, step: float, max_pause: float, min_duration: float) -> list[Turn]:
    """Convert `activity`, shape (sources, steps), into turns in order of onset. All times are in seconds."""
    turns = [
        Turn(source, round(start * step, 3), round(stop * step, 3))
        for source, row in enumerate(activity)
        for start, stop in find_runs(row, round(max_pause / step)).tolist()
        if (stop - start) * step >= min_duration
    ]
    return sorted(turns, key=lambda turn: turn.start)


def crop_turns(turns: Iterable[Turn], start: float, end: float) -> list[Turn]:
    """Return the parts of `turns` between `start` and `end`, in seconds from `start`."""
    return [
        Turn(turn.source, max(turn.start, start) - start, min(turn.end, end) - start)
        for turn in turns
        if turn.start < end and turn.end > start
    ]
