"""The time axis and the intervals of report.html, at a resolution that is independent of the duration."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bsscli.dsp.activity import Turn, find_runs, rasterize_turns
from bsscli.reports.rttm_writer import format_rttm_id

COLUMN_COUNT = 4000
_MAX_TICK_COUNT = 10
_TICK_STEPS_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


@dataclass(frozen=True)
class Tick:
    percent: float
    label: str


def read_turns(path: Path, speaker_names: Sequence[str]) -> list[Turn]:
    """Read the file that `write_rttm` wrote for `speaker_names`. It may be empty, or exceed the limit of --rttm."""
    source_by_id = {format_rttm_id(name): source for source, name in enumerate(speaker_names)}
    with path.open(encoding="utf-8") as file:
        return [
            Turn(source_by_id[speaker_id], float(onset), float(onset) + float(duration))
            for _, _, _, onset, duration, _, _, speaker_id, _, _ in (line.split(" ") for line in file)
        ]


def rasterize_intervals(
    turns: Iterable[Turn], row_count: int, seconds: float, column_count: int, margin: float = 0
) -> np.ndarray:
    """Return whether each equal part of `seconds` is within `margin` of a turn, shape (row_count, column_count)."""
    step = seconds / column_count
    return rasterize_turns(turns, row_count, (np.arange(column_count) + 0.5) * step, margin + step / 2)


def compute_lanes(turns: Iterable[Turn], lane_count: int, seconds: float) -> list[list[list[int]]]:
    """Return each lane's (start, stop) columns, out of COLUMN_COUNT. Every turn covers at least one column."""
    return [find_runs(row).tolist() for row in rasterize_intervals(turns, lane_count, seconds, COLUMN_COUNT)]


def compute_ticks(seconds: float) -> list[Tick]:
    min_step = seconds / _MAX_TICK_COUNT
    step = next((step for step in _TICK_STEPS_SECONDS if step >= min_step), 3600 * (int(min_step / 3600) + 1))
    # A label extends to the right of its tick, so the last half step has none.
    times = np.arange(0, max(seconds - step / 2, 0.5), step).tolist()
    return [Tick(round(100 * time / seconds, 2), format_time(time)) for time in times]


def format_time(seconds: float, digits: int = 0) -> str:
    """Format `seconds` as m:ss or h:mm:ss, with `digits` decimals."""
    minutes, remainder = divmod(round(seconds, digits), 60)
    hours, minutes = divmod(int(minutes), 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{prefix}:{remainder:0{2 + digits + bool(digits)}.{digits}f}"
