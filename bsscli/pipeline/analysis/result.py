"""The result of the analysis. It holds only numbers; messages are formatted from it where they are shown."""

from dataclasses import dataclass

import numpy as np

from bsscli.dsp.activity import Turn
from bsscli.pipeline.analysis.background import Background
from bsscli.pipeline.analysis.close_microphones import CloseMicrophones
from bsscli.pipeline.analysis.spatial_features import SampleRange


@dataclass(frozen=True)
class Segment:
    """A half-open range of samples in which the sources and the microphones do not move."""

    start: int
    stop: int
    excerpt_intervals: tuple[SampleRange, ...]
    """The intervals from which the separator of the segment is estimated."""


@dataclass(frozen=True)
class TurnTaking:
    """Sources that are mostly active one at a time."""

    turns: tuple[Turn, ...]
    energy: np.ndarray
    """The energy of each source at each normalized channel, shape (sources, channels)."""
    names: tuple[str, ...] | None = None
    """The sources' names if the user gave the turns, and None if they are estimates."""


@dataclass(frozen=True)
class Analysis:
    source_count: int
    segments: tuple[Segment, ...]
    """Consecutive segments that cover the recording."""
    turn_taking: TurnTaking | None = None
    """None if the sources sound at once."""
    estimated_count: int | None = None
    """It exceeds `source_count` if the method cannot separate that many sources. None if the count was given."""
    background: Background | None = None
    """None if no option needs it."""
    close_microphones: CloseMicrophones | None = None
    """None for an array, whose microphones all receive every source at a similar level."""

    @property
    def is_source_count_estimated(self) -> bool:
        return self.estimated_count is not None
