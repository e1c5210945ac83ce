"""The analysis of a preprocessed recording: its sources, when each is active, its noise and its segments."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.activity import Annotation, Turn, rasterize_turns
from bsscli.dsp.masks import EPSILON
from bsscli.errors import InputError
from bsscli.methods import registry
from bsscli.methods.problem import require
from bsscli.pipeline.analysis.background import Background, estimate_speech_share, measure_background
from bsscli.pipeline.analysis.classifiers import compute_log_odds
from bsscli.pipeline.analysis.excerpt_selection import read_excerpt, select_diverse_intervals
from bsscli.pipeline.analysis.method_selection import can_exceed_channel_count
from bsscli.pipeline.analysis.output_counting import count_simultaneous_sources
from bsscli.pipeline.analysis.result import Analysis, Segment, TurnTaking
from bsscli.pipeline.analysis.scanning import Scan, read_even_sample, scan_recording
from bsscli.pipeline.analysis.segmentation import find_stationary_segments
from bsscli.pipeline.analysis.spatial_features import SampleRange
from bsscli.pipeline.analysis.turn_taking import compute_turn_taking_features, find_turns
from bsscli.pipeline.memory import compute_excerpt_length, needs_whole_recording
from bsscli.pipeline.preprocessing.preprocessor import PreprocessedRecording
from bsscli.pipeline.preprocessing.trimming import find_sounding_samples
from bsscli.progress import ProgressCallback

MAX_UNSEGMENTED_SECONDS = 60
COUNTING_SECONDS, EXCERPT_SECONDS_PER_SOURCE = 30, 15
MAX_STEREO_MARGIN_DB = 18
DOUBTFUL_LOG_ODDS = -2
"""Above this, turns are accepted if they show more sources than ICA finds."""
CERTAIN_LOG_ODDS = 4
"""Below this, turns are accepted only in speech: instruments that trade phrases resemble talkers in space."""
MIN_SPEECH_SHARE = 0.6


def analyze_recording(
    recording: PreprocessedRecording, options: Options, annotation: Annotation | None, progress: ProgressCallback
) -> Analysis:
    rate, (sample_count, channel_count) = recording.rate, recording.audio.shape
    method, excerpt_length = (
        registry.get_requested_method(options),
        compute_excerpt_length(recording.audio.shape, rate, options),
    )
    counting_length = min(COUNTING_SECONDS * rate, excerpt_length)

    @cache  # A published method with a given count needs neither this nor the scan.
    def get_background() -> Background:
        return measure_background(read_even_sample(recording), rate)

    @cache
    def get_scan() -> Scan:
        weights_by_speech = not method.time_domain and get_background().obscures_positions  # Only turns need it.
        return scan_recording(recording, sample_count > counting_length, weights_by_speech, progress)

    def select_excerpt(start: int, stop: int, length: int, source_count: int) -> tuple[SampleRange, ...]:
        if stop - start <= length:
            return ((start, stop),)
        features = require(get_scan().spatial_features)
        return tuple(select_diverse_intervals(features, (start, stop), length, source_count, rate))

    @cache
    def count_by_separating() -> int:
        signals = read_excerpt(recording, select_excerpt(0, sample_count, counting_length, channel_count))
        signals = signals[:, find_sounding_samples(signals, rate)]
        # Noise that is not removed needs an output of its own.
        return count_simultaneous_sources(signals, rate, options.may_denoise and get_background().is_strong_noise)

    def has_speech(talker_count: int) -> bool:
        if get_background().obscures_positions:  # The scan has already weighted the positions by speech.
            return True
        # Only their turns can separate more talkers than channels, so a mistake would lose some of them.
        min_share = MIN_SPEECH_SHARE if talker_count <= channel_count else MIN_SPEECH_SHARE / 2
        return estimate_speech_share(read_even_sample(recording)[0], rate) > min_share

    given_count = len(annotation.names) if annotation else _resolve_source_count(options, channel_count)
    turns: Sequence[Turn] = annotation.turns if annotation else ()
    if not annotation and (method.uses_turns or not (options.plain or method.time_domain)):
        turns = _estimate_turns(get_scan(), given_count, method.uses_turns, count_by_separating, has_speech)
    talker_count = len({turn.source for turn in turns})
    close = None if options.plain or recording.positions is not None else get_scan().close_microphones
    if method.needs_close_microphones and (not close or annotation or given_count not in (None, channel_count)):
        raise InputError(
            f"{method.name} needs close microphones, and writes one source for each of the {channel_count} channels; "
            + ("omit --sources and --rttm." if close else "no two have sources of their own, so omit --method.")
        )
    # More talkers than channels at a small margin are a stereo pair of directional microphones.
    is_stereo_pair = close and talker_count > channel_count and close.margin_db < MAX_STEREO_MARGIN_DB
    if close and not given_count and not method.uses_turns and (method.needs_close_microphones or not is_stereo_pair):
        source_count, turns = channel_count, turns if talker_count == channel_count else ()
    else:
        source_count = given_count or talker_count or count_by_separating()
    estimated_count = None if given_count else source_count
    if not given_count and source_count > channel_count and not can_exceed_channel_count(options):
        source_count, turns = channel_count, ()
    if source_count == 1 and not turns and (options.method == "auto" or method.uses_turns):
        turns = [Turn(0, 0, sample_count / rate)]
    if method.uses_turns and not turns:
        raise InputError(
            f"{method.name} needs sources that take turns, and {source_count} such sources were not found; "
            "give the turns with --rttm, or omit --method."
        )

    if needs_whole_recording(options) or method.is_online or sample_count <= MAX_UNSEGMENTED_SECONDS * rate:
        ranges = [(0, sample_count)]
    else:
        ranges = find_stationary_segments(require(get_scan().spatial_features), source_count, sample_count, rate)
    if not needs_whole_recording(options):
        excerpt_length = min(excerpt_length, max(COUNTING_SECONDS, EXCERPT_SECONDS_PER_SOURCE * source_count) * rate)
    segments = tuple(Segment(*bounds, select_excerpt(*bounds, excerpt_length, source_count)) for bounds in ranges)
    turn_taking, background = None, get_background() if turns or options.may_denoise else None
    if turns:
        energy = _measure_source_energy(get_scan(), turns, source_count)
        turn_taking = TurnTaking(tuple(turns), energy, annotation.names if annotation else None)
    return Analysis(source_count, segments, turn_taking, estimated_count, background, close)


def _resolve_source_count(options: Options, channel_count: int) -> int | None:
    """Return the source count that the options determine, or None if it must be estimated."""
    if options.sources != "auto":
        return options.sources
    method = registry.get_requested_method(options)
    if source_count := len(options.doa or ()) or method.get_source_count(options):
        return source_count
    return channel_count if (options.plain and not method.uses_turns) or method.time_domain else None


def _estimate_turns(
    scan: Scan,
    talker_count: int | None,
    is_required: bool,
    count_by_separating: Callable[[], int],
    has_speech: Callable[[int], bool],
) -> list[Turn]:
    """Return the turns of two or more talkers, or none if the sources sound at once or there is only one."""
    talkers = scan.diarizer.select_talkers(talker_count)
    if len(talkers) > limits.MAX_SOURCES:
        talkers = scan.diarizer.select_talkers(limits.MAX_SOURCES)
    if len(talkers) < (talker_count or 2) or len(talkers) == 1:
        return []
    activations = np.array([talker.activation for talker in talkers])
    log_odds = compute_log_odds("turn_taking", compute_turn_taking_features(activations, scan.diarizer.presence))
    is_likely = log_odds > 0 or (log_odds > DOUBTFUL_LOG_ODDS and count_by_separating() < len(talkers))
    if is_required or log_odds > CERTAIN_LOG_ODDS or (is_likely and has_speech(len(talkers))):
        turns = find_turns(activations, scan.block_seconds)
        return turns if len({turn.source for turn in turns}) == len(talkers) else []
    return []


def _measure_source_energy(scan: Scan, turns: Sequence[Turn], source_count: int) -> np.ndarray:
    """Return the energy of each source at each channel, from its power where it is alone."""
    times = (np.arange(scan.channel_energy.shape[1]) + 0.5) * scan.block_seconds
    activity = rasterize_turns(turns, source_count, times)
    weights = activity * np.where(activity.sum(axis=0) == 1, 1, 1e-3)
    weights *= activity.sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + EPSILON)
    return weights @ scan.channel_energy.T + EPSILON
