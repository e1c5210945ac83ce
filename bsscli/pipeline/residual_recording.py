"""The residual: the reference channels minus the sum of the sources."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsscli.dsp.recording import Recording
from bsscli.pipeline.result import SeparationResult

MIN_RESIDUAL_DB = -50
"""The level relative to the reference channels, both without DC, below which the residual is considered inaudible."""


@dataclass(frozen=True)
class ResidualRecording:
    """Computes the residual as it is sliced: float32, shape (samples, microphones), including the input's DC offset."""

    mixture: Recording
    microphones: tuple[int, ...]
    sources: Sequence[Recording]
    """Each has the shape (samples, microphones)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.mixture.shape[0], len(self.microphones)

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        residual = self.mixture[sample_slice][:, list(self.microphones)].astype(np.float32, copy=False)
        for source in self.sources:
            residual -= source[sample_slice]
        return residual


def build_residual(
    separation: SeparationResult, mixture: Recording, sources: Sequence[Recording]
) -> ResidualRecording | None:
    """Return the residual, or None if it is inaudible or the sources have different reference channels."""
    microphones, *other_microphones = {source.microphones for source in separation.sources}
    if other_microphones or separation.residual_fraction <= 10 ** (MIN_RESIDUAL_DB / 10):
        return None
    return ResidualRecording(mixture, microphones, sources)
