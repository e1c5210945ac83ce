"""`bsscli.evaluate`"""

from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_audio, convert_to_tracks, validate_rate
from bsscli.evaluation.external_estimates import score_external_estimates
from bsscli.evaluation.scoring import Evaluation
from bsscli.evaluation.tracks import Track


def evaluate(estimates: ArrayLike, references: ArrayLike, rate: int, *, mixture: ArrayLike | None = None) -> Evaluation:
    """Score the outputs of any separator against the true sources, with BSS Eval v3 and SI-SDR.

    Args:
        estimates: Shape (samples, sources), or a list with one array per source. Only the first channel of a
            multichannel array is scored.
        references: The true sources, in the same form and in any order.
        rate: The sample rate in Hz.
        mixture: The input of the separator, shape (samples,) or (samples, channels), for the SDR improvement.
            Default: None.

    Returns:
        An `Evaluation`, with one `Score` in dB per estimate. Its `warnings` name the lag of a misaligned estimate.

    Example:
        >>> [round(score.sdr) for score in bsscli.evaluate(result.sources, references, rate).scores]
        [14, 12]
    """
    tracks = convert_to_tracks(estimates, "estimate")
    mixture_track = None if mixture is None else Track("mixture", convert_to_audio(mixture, "mixture"))
    return score_external_estimates(
        tracks, convert_to_tracks(references, "reference"), validate_rate(rate), mixture_track, [0] * len(tracks)
    )
