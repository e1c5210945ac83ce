"""The last stage: scoring against reference signals, which can change only the order of the sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bsscli.evaluation.scoring import Evaluation, Score, score_estimates
from bsscli.evaluation.tracks import Track
from bsscli.pipeline.result import SeparationResult
from bsscli.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class ReferenceMatch:
    """The scores and diagnostics of a separation, in the final source order."""

    order: list[int]
    """The index of the separated source for each output index."""
    scores: list[Score]
    separation: SeparationResult


def match_references(
    separation: SeparationResult,
    estimates: Sequence[Track],
    references: Sequence[Track],
    mixture: Track,
    rate: int,
    progress: ProgressCallback = ignore_progress,
) -> ReferenceMatch:
    """Score `estimates`, and order them like `references` unless `separation.fixed_order` is set."""
    evaluation = Evaluation([Score()] * len(estimates))
    if references:
        reference_channels = [source.microphones[0] for source in separation.sources]
        evaluation = score_estimates(estimates, references, rate, mixture, reference_channels, progress=progress)
    order = list(range(len(estimates))) if separation.fixed_order else evaluation.get_estimate_order()
    sources = tuple(separation.sources[source] for source in order)
    turns = tuple(replace(turn, source=order.index(turn.source)) for turn in separation.turns)
    warnings = (*separation.warnings, *evaluation.warnings)
    return ReferenceMatch(
        order=order,
        scores=[evaluation.scores[source] for source in order],
        separation=replace(separation, sources=sources, turns=turns, warnings=warnings),
    )
