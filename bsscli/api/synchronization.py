"""`bsscli.synchronize`"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_tracks, validate_rate
from bsscli.api.keywords import parse_options
from bsscli.api.messages import rename_flags, rename_flags_in_errors
from bsscli.config import limits
from bsscli.errors import InputError, UsageError
from bsscli.evaluation.tracks import require_finite_recording
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.synchronization import Recorder, synchronize_recorders


@dataclass(frozen=True, eq=False)
class SyncResult:
    """The result of `bsscli.synchronize`."""

    audio: np.ndarray
    """The channels of all recordings, in their order, as float32 of shape (samples, channels)."""
    rate: int
    offsets_seconds: list[float]
    """The time at which each recording starts, on the first one's clock."""
    drifts_ppm: list[float]
    """How much faster each recording's clock runs than the first one's, on average."""
    shares_sound: list[bool]
    """False for a recording that could not be aligned. Its offset and drift are then 0."""
    warnings: list[str]


@rename_flags_in_errors()
def synchronize(
    recordings: Sequence[ArrayLike], rates: int | Sequence[int], *, span: Literal["first", "all"] = "first"
) -> SyncResult:
    """Put the recordings of separate recorders on the clock and the sample rate of the first.

    Args:
        recordings: One array per recorder, each of shape (samples,) or (samples, channels).
        rates: The sample rate of each recording in Hz, or one for all.
        span: "first" to cover the first recording, or "all" to cover every one. Default: "first".

    Returns:
        A `SyncResult`, whose `audio` is float32 of shape (samples, channels).

    Example:
        >>> synchronized = bsscli.synchronize([camera, phone], [48000, 44100])
        >>> result = bsscli.separate(synchronized.audio, synchronized.rate)
    """
    if not isinstance(recordings, list | tuple) or not 2 <= len(recordings) <= limits.MAX_RECORDERS:
        raise UsageError(f"recordings must be a list of 2 to {limits.MAX_RECORDERS} arrays, one per recorder.")
    tracks = convert_to_tracks(recordings, "recording")
    rate_list = list(rates) if np.iterable(rates) else [rates] * len(tracks)
    if len(rate_list) != len(tracks):
        raise UsageError(f"rates has {len(rate_list)} values for {len(tracks)} recordings; give one for each.")
    recorders = []
    for track, rate in zip(tracks, rate_list, strict=True):
        if not track.audio.shape[0]:
            raise InputError(f"{track.name} is empty: it has no samples.")
        require_finite_recording(track.name, track.audio)
        recorders.append(Recorder(track.name, track.audio, validate_rate(rate)))
    with use_threads(None):
        result = synchronize_recorders(recorders, extend_span=parse_options({"span": span}).span == "all")
        audio = result.audio[:]
    return SyncResult(
        audio=audio,
        rate=recorders[0].rate,
        offsets_seconds=[alignment.offset_seconds for alignment in result.alignments],
        drifts_ppm=[alignment.drift_ppm for alignment in result.alignments],
        shares_sound=[alignment.shares_sound for alignment in result.alignments],
        warnings=list(map(rename_flags, result.warnings)),
    )
