"""Scoring of estimates from any separator. Unlike the outputs of bss, they may be misaligned in time."""

from collections.abc import Sequence

from bsscli.evaluation.lag_detection import check_lag
from bsscli.evaluation.scoring import Evaluation, score_estimates
from bsscli.evaluation.tracks import Track
from bsscli.progress import ProgressCallback, ignore_progress


def score_external_estimates(
    estimates: Sequence[Track],
    references: Sequence[Track],
    rate: int,
    mixture: Track | None,
    microphones: Sequence[int],
    estimate_channel: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Like `score_estimates`, with a warning for each estimate that lags or leads a reference."""
    evaluation = score_estimates(estimates, references, rate, mixture, microphones, estimate_channel, progress)
    for estimate, score, microphone in zip(estimates, evaluation.scores, microphones, strict=True):
        if score.si_sdr is not None and score.si_sdr < 0:  # Otherwise lag 0 explains most of the estimate.
            evaluation.warnings += check_lag(estimate, estimate_channel, references, microphone, rate)
    return evaluation
