"""`bsscli.separate`"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsscli.api.arguments import convert_to_audio, convert_to_tracks, validate_rate
from bsscli.api.filters import Filters
from bsscli.api.keywords import copy_signature, parse_options
from bsscli.api.messages import rename_flags, rename_flags_in_errors
from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.activity import Turn
from bsscli.dsp.recording import Recording
from bsscli.errors import InputError
from bsscli.evaluation.scoring import Score
from bsscli.evaluation.tracks import Track, check_references
from bsscli.methods import registry
from bsscli.pipeline.annotation import build_annotation
from bsscli.pipeline.filter_derivation import derive_filters
from bsscli.pipeline.offline import separate_recording
from bsscli.pipeline.postprocessing.reference_matching import match_references
from bsscli.pipeline.preprocessing.synchronization import (
    SEPARATE_CLOCKS_MESSAGE,
    Recorder,
    Synchronization,
    needs_synchronization,
    synchronize_inputs,
)
from bsscli.pipeline.report_fields import build_details, build_source_details
from bsscli.pipeline.residual_recording import build_residual
from bsscli.pipeline.result import SeparationResult


@dataclass(frozen=True, eq=False)
class Result:
    """The result of `bsscli.separate`."""

    sources: np.ndarray
    """The sources as float32, shape (samples, sources), or (samples, sources, microphones) with `ref_mic="all"`."""
    options: dict[str, Any]
    """The options that were used, with every automatic choice resolved, as keywords that reproduce the run."""
    warnings: list[str]
    details: dict[str, Any]
    """Diagnostics of the run, such as the cost trace and the confidence."""
    source_details: list[dict[str, Any]]
    """Diagnostics of each source, such as its direction of arrival."""
    scores: list[Score] | None
    """The metrics of each source, or None without references."""
    turns: list[Turn]
    """The intervals in which each source is active, in order of onset."""
    residual: np.ndarray | None
    """The reference channel minus all sources, shape (samples,), or (samples, microphones) with `ref_mic="all"`.

    None if it is inaudible, or if the sources have different reference channels.
    """
    _build_filters: Callable[[], Filters] = field(repr=False)

    @cached_property
    def filters(self) -> Filters:
        """Linear filters that separate other recordings of the same setup, computed on first use.

        Raises InputError if the channels had to be synchronized, because their offsets differ in every take.
        """
        return self._build_filters()


@dataclass(frozen=True)
class _Parameters(Options):
    audio: ArrayLike
    rate: float
    _: KW_ONLY
    reference: ArrayLike | None = None


@copy_signature(_Parameters)
@rename_flags_in_errors()
def separate(audio: ArrayLike, rate: float, *, reference: ArrayLike | None = None, **options: Any) -> Result:
    """Separate a multichannel recording into its sources.

    Args:
        audio: Real samples, shape (samples, channels). Integers of up to 32 bits are scaled to a full scale of 1.
        rate: The sample rate in Hz: an integer, unless `method` is "fastica" or "infomax".
        reference: The true sources, shape (samples, sources), or a list with one array per source. They only score and
            order the outputs. Default: None.
        **options: The options of `bss separate`, with underscores. Channels are numbered from 1.

    Returns:
        A `Result`, whose `sources` are float32 of shape (samples, sources).

    Raises:
        UsageError: The options are invalid for any recording.
        InputError: The recording cannot be separated with these options.

    Example:
        >>> audio, rate = soundfile.read("sample_audio/two_talkers.wav")
        >>> bsscli.separate(audio, rate, method="ilrma", sources=2).sources.shape
        (160000, 2)
    """
    parsed_options = parse_options(options)
    registry.validate_options(parsed_options)
    rate = validate_rate(rate, allow_fraction=parsed_options.method in limits.SENSOR_METHODS)
    samples = convert_to_audio(audio, "audio")
    references = [] if reference is None else convert_to_tracks(reference, "reference")
    synchronization = Synchronization.from_recording(samples)
    if needs_synchronization(recorders := [Recorder("audio", samples, rate)], parsed_options):
        synchronization = synchronize_inputs(recorders, parsed_options)
    mixture = Track("audio", synchronization.store_interpolated(lambda part: part[:], parsed_options.threads).audio)
    check_references(references, mixture, rate)
    annotation = build_annotation(parsed_options, mixture.audio.shape[0] / rate)

    pending = separate_recording(mixture.audio, rate, parsed_options, annotation=annotation)
    sources = np.concatenate(list(pending.blocks))
    estimates = [Track(f"source {index + 1}", sources[:, index]) for index in range(sources.shape[1])]
    unmatched, outputs = pending.finish(), [estimate.audio for estimate in estimates]
    matched = match_references(unmatched, estimates, references, mixture, rate)
    sources, separation = sources[:, matched.order], matched.separation
    residual = build_residual(separation, mixture.audio, outputs)
    microphone_index = slice(None) if parsed_options.ref_mic == "all" else 0
    return Result(
        sources=sources[:, :, microphone_index],
        options=separation.options.to_report_dict(),
        warnings=[rename_flags(warning) for warning in (*synchronization.warnings, *separation.warnings)],
        details=build_details(separation, synchronization.alignments),
        source_details=build_source_details(separation),
        scores=matched.scores if references else None,
        turns=list(separation.turns),
        residual=None if residual is None else residual[:][:, microphone_index],
        _build_filters=_defer_filters(unmatched, matched.order, synchronization, mixture.audio, outputs, audio),
    )


def _defer_filters(
    separation: SeparationResult,
    order: Sequence[int],
    synchronization: Synchronization,
    mixture: Recording,
    sources: Sequence[Recording],
    audio: ArrayLike,
) -> Callable[[], Filters]:
    """Return a picklable function that builds the filters, and retains only the audio that it needs."""
    if synchronization.has_separate_clocks:
        return _reject_separate_clocks
    if separation.fixed_separator:
        mixture, sources = np.empty((0, mixture.shape[1])), ()
    elif not isinstance(audio, list | tuple) and np.may_share_memory(mixture[:], audio):
        mixture = mixture[:].copy()  # The caller may overwrite its array before it reads the filters.
    return partial(_build_filters, separation, order, mixture, sources)


def _reject_separate_clocks() -> Filters:
    raise InputError(SEPARATE_CLOCKS_MESSAGE)


def _build_filters(
    separation: SeparationResult, order: Sequence[int], mixture: Recording, sources: Sequence[Recording]
) -> Filters:
    return Filters(**vars(derive_filters(separation, mixture, sources).permute_sources(order)))
