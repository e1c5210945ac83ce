"""Offline use of the online demixer, which gives a piecewise-constant filter."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from bsscli.solvers.base import DemixingFilter, Solver
from bsscli.solvers.demixing.online import OnlineDemixer


@dataclass(frozen=True)
class TimeVaryingFilter:
    segments: list[tuple[DemixingFilter, int]]
    """The filter and the frame count of each consecutive segment of the recording."""
    is_linear = True

    @property
    def mixing(self) -> np.ndarray:
        return self.segments[-1][0].mixing

    def compute_images(
        self, spectra: np.ndarray, reference_channels: Sequence[int], start_frame: int = 0
    ) -> np.ndarray:
        boundaries = np.cumsum([frame_count for _, frame_count in self.segments[:-1]], dtype=int)
        parts = np.split(spectra, np.maximum(boundaries - start_frame, 0), axis=2)
        images = [
            demixing_filter.compute_images(part, reference_channels)
            for (demixing_filter, _), part in zip(self.segments, parts, strict=True)
            if part.size
        ]
        return np.concatenate(images, axis=3)


@dataclass(frozen=True)
class OnlineFilter(TimeVaryingFilter):
    """The filters of one pass of an online demixer."""

    initial_demixer: OnlineDemixer
    """The state before that pass, from which a pass over other frames can start."""

    @property
    def frame_count(self) -> int:
        return sum(frame_count for _, frame_count in self.segments)


def group_frames(frame_filters: Iterable[DemixingFilter]) -> list[tuple[DemixingFilter, int]]:
    """Run-length encode the filter of each frame into the `segments` of a `TimeVaryingFilter`."""
    groups = (list(group) for _, group in groupby(frame_filters, key=id))
    return [(group[0], len(group)) for group in groups]


class OnlineAuxivaSolver(Solver):
    """Runs `demixer` over a recording. An iteration is a warm-up pass over the first `warm_up_frame_count` frames."""

    def __init__(self, demixer: OnlineDemixer, spectra: np.ndarray, warm_up_frame_count: int) -> None:
        self.demixer, self.frames, self.warm_up_frame_count = demixer, spectra.transpose(2, 0, 1), warm_up_frame_count

    def step(self) -> None:
        for frame in self.frames[: self.warm_up_frame_count]:
            self.demixer.push(frame)

    def compute_cost(self) -> float:
        return 0.0  # The objective changes with every frame.

    def build_filter(self) -> OnlineFilter:
        return OnlineFilter(group_frames(map(deepcopy(self.demixer).push, self.frames)), self.demixer)
