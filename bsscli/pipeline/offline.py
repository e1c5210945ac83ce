"""Offline separation of one recording into its sources."""

from dataclasses import replace
from functools import partial

from bsscli.config.options import Options
from bsscli.dsp.activity import Annotation
from bsscli.dsp.recording import Recording
from bsscli.methods import registry
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.analysis.analyzer import analyze_recording
from bsscli.pipeline.analysis.method_selection import choose_chunked_method
from bsscli.pipeline.analysis.result import Analysis
from bsscli.pipeline.bleed_cancellation import BleedEstimator
from bsscli.pipeline.chunked_estimation import ChunkedEstimator
from bsscli.pipeline.guided_estimation import GuidedEstimator
from bsscli.pipeline.postprocessing.damage_handling import describe_damage
from bsscli.pipeline.postprocessing.turn_detection import detect_turns
from bsscli.pipeline.preprocessing.channel_selection import is_sensor_data
from bsscli.pipeline.preprocessing.preprocessor import (
    PreprocessedRecording,
    RecordingStore,
    preprocess_recording,
    store_in_memory,
)
from bsscli.pipeline.result import EstimationSummary, PendingSeparation, SeparationResult, SourceDescription
from bsscli.pipeline.segment_estimation import SegmentEstimator
from bsscli.pipeline.synthesis import BlockSynthesizer
from bsscli.progress import ProgressCallback, ignore_progress
lazy from bsscli.pipeline.online_estimation import OnlineSegmentEstimator
lazy from bsscli.pipeline.sensor_separation import separate_sensors


def separate_recording(
    recording: Recording,
    rate: int,
    options: Options,
    progress: ProgressCallback = ignore_progress,
    annotation: Annotation | None = None,
    store: RecordingStore = store_in_memory,
) -> PendingSeparation:
    """Preprocess and analyze `recording`, and estimate the separator of its first segment.

    Synthesis, and the estimation of later segments, run lazily as the result's `blocks` are consumed.
    `annotation` holds the turns of `options.rttm` that belong to this recording.
    """
    registry.validate_options(options)
    if is_sensor_data(recording.shape, rate, options):
        return separate_sensors(recording, rate, options, progress)
    with use_threads(options.threads):
        preprocessed = preprocess_recording(recording, rate, options, progress, store)
        analysis = analyze_recording(preprocessed, options, annotation, progress)
        estimator = _build_estimator(preprocessed, analysis, options, progress)
    synthesizer = BlockSynthesizer(preprocessed, estimator.reference_channels, options.threads, progress)
    source_count, microphone_count = estimator.reference_channels.shape
    return PendingSeparation(
        shape=(preprocessed.audio.shape[0], source_count, microphone_count),
        blocks=synthesizer.synthesize_blocks(estimator.iterate_filters()),
        finish=partial(_build_result, preprocessed, analysis, estimator, synthesizer, annotation, options.threads),
    )


def _build_estimator(
    recording: PreprocessedRecording, analysis: Analysis, options: Options, progress: ProgressCallback
) -> ChunkedEstimator | SegmentEstimator:
    if analysis.close_microphones and options.ref_mic is None:
        options = replace(options, ref_mic="own")
    if method := choose_chunked_method(recording, analysis, options):
        return (GuidedEstimator if method.uses_turns else BleedEstimator)(recording, analysis, method, options)
    if registry.get_requested_method(options).is_online:
        return OnlineSegmentEstimator(recording, analysis, options, progress)
    return SegmentEstimator(recording, analysis, options, progress)


def _build_result(
    recording: PreprocessedRecording,
    analysis: Analysis,
    estimator: ChunkedEstimator | SegmentEstimator,
    synthesizer: BlockSynthesizer,
    annotation: Annotation | None,
    threads: int | None,
) -> SeparationResult:
    residual_fraction, envelope = synthesizer.compute_residual_fraction(), synthesizer.envelope
    with use_threads(threads):
        summary = estimator.summarize()
        warnings = _collect_warnings(recording, analysis, summary)
    microphones = [
        tuple(recording.channels.indices[channel] for channel in row) for row in estimator.reference_channels
    ]
    names = summary.diagnostics.solver.source_names or (annotation.names if annotation else (None,) * len(microphones))
    result = SeparationResult(
        options=summary.options,
        rate=recording.rate,
        channels=recording.channels,
        layout="close" if analysis.close_microphones else "array",
        analysis=analysis,
        damage=tuple(replace(each, channel=recording.channels.indices[each.channel]) for each in recording.mask.damage),
        sources=tuple(map(SourceDescription, microphones, names, summary.locations, strict=True)),
        turns=annotation.turns if annotation else tuple(detect_turns(envelope.energy, envelope.frame_seconds)),
        fixed_order=summary.fixed_order or summary.options.ref_mic == "own",
        diagnostics=summary.diagnostics,
        residual_fraction=residual_fraction,
        warnings=tuple(warnings),
    )
    separator = estimator.first.separator if isinstance(estimator, SegmentEstimator) else None
    # A separator for dereverberated channels is not the best one for those of the input.
    if separator and separator.is_fixed and not (result.has_changing_setup or result.options.dereverb):
        return replace(result, fixed_separator=separator)
    return result


def _collect_warnings(recording: PreprocessedRecording, analysis: Analysis, summary: EstimationSummary) -> list[str]:
    warnings, options = list(recording.channels.warnings), summary.options
    warnings += describe_damage(recording.mask.damage, recording.channels.indices, recording.rate)
    if (analysis.estimated_count or 0) > analysis.source_count:
        warnings.append(
            f"{analysis.estimated_count} sources were found, but {options.method} separates at most "
            f"{analysis.source_count} from these channels, so some share an output; "
            "omit --method and its options to get them all."
        )
    if analysis.estimated_count == 1 and not options.denoise:  # One voice in noise is a job of its own.
        warnings.append("Only one source was found; if there are more, give --sources.")
    return warnings + summary.warnings
