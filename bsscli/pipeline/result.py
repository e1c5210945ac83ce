"""The result of an offline separation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.activity import Turn
from bsscli.pipeline.analysis.result import Analysis
from bsscli.pipeline.postprocessing.localization import SourceLocation
from bsscli.pipeline.preprocessing.channel_selection import ChannelSelection
from bsscli.pipeline.preprocessing.damage_detection import Damage
from bsscli.pipeline.separator import StftSeparator
from bsscli.solvers.base import SolverDiagnostics

Layout = Literal["array", "close", "sensors"]


@dataclass(frozen=True)
class EstimationDiagnostics:
    window_scores: Mapping[int, float] = field(default_factory=dict)
    """The blind score of each candidate of the window search, by FFT size."""
    costs: Mapping[int, float] = field(default_factory=dict)
    """The evaluated costs, by iteration number."""
    solver: SolverDiagnostics = field(default_factory=SolverDiagnostics)
    blind_score: float | None = None
    confidence: float | None = None
    """From 0 to 1. Both metrics are None for a single output."""


@dataclass(frozen=True)
class EstimationSummary:
    """What an estimator reports once all of its filters have been applied."""

    options: Options
    fixed_order: bool
    diagnostics: EstimationDiagnostics
    locations: list[SourceLocation]
    warnings: list[str]


@dataclass(frozen=True)
class SourceDescription:
    """Everything that is known about one source, so that a permutation of the sources moves it all."""

    microphones: tuple[int, ...]
    """The zero-based reference channels in the input: one, unless `ref_mic` is "all"."""
    name: str | None
    location: SourceLocation


@dataclass(frozen=True, kw_only=True)
class SeparationResult:
    """A finished separation, without its audio."""

    options: Options
    """The options that were used, with every automatic choice resolved."""
    rate: int
    channels: ChannelSelection
    """The channels that were separated."""
    layout: Layout
    analysis: Analysis
    damage: tuple[Damage, ...] = ()
    """`Damage.channel` is a zero-based channel of the input."""
    sources: tuple[SourceDescription, ...]
    turns: tuple[Turn, ...] = ()
    """In order of onset. `Turn.source` is an index into `sources`."""
    fixed_order: bool
    """Whether the source order is significant, in which case reference matching must preserve it."""
    diagnostics: EstimationDiagnostics
    """The diagnostics of the first segment."""
    residual_fraction: float = 0.0
    """The fraction of the reference channels' energy that is in no source."""
    warnings: tuple[str, ...]
    fixed_separator: StftSeparator | None = None
    """The separator of the normalized `channels`, if one linear filter per bin gives the images before the post-filter.

    Reference matching does not permute it.
    """

    @property
    def channel_count(self) -> int:
        return len(self.channels.indices)

    @property
    def has_changing_setup(self) -> bool:
        return len(self.analysis.segments) > 1 or any(each.kind == "gain" for each in self.damage)


@dataclass(frozen=True)
class PendingSeparation:
    """A separation whose audio is synthesized as `blocks` is consumed."""

    shape: tuple[int, int, int]
    """The shape of the concatenated blocks: (samples, sources, microphones)."""
    blocks: Iterator[np.ndarray]
    """The separated sources, as consecutive float32 blocks."""
    finish: Callable[[], SeparationResult]
    """Returns the result. Call it after `blocks` is exhausted, while the recording is still readable."""
