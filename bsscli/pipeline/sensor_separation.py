"""Instantaneous separation of sensor data, such as EEG, with none of the stages that assume sound in a room."""

from dataclasses import replace

import numpy as np

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.framing import select_even_intervals
from bsscli.dsp.pca import MIN_RELATIVE_EIGENVALUE, compute_covariance
from bsscli.dsp.recording import Recording
from bsscli.dsp.stft import IdentityTransform
from bsscli.errors import InputError
from bsscli.methods import registry
from bsscli.methods.problem import Problem, require
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.analysis.microphone_layout import has_unequal_channels
from bsscli.pipeline.analysis.result import Analysis, Segment
from bsscli.pipeline.estimation import iterate_solver
from bsscli.pipeline.filter_application import synthesize_with_filters
from bsscli.pipeline.filter_derivation import convert_separator
from bsscli.pipeline.memory import MAX_EXCERPT_SAMPLES
from bsscli.pipeline.postprocessing.localization import SourceLocation
from bsscli.pipeline.postprocessing.source_order import order_by_energy, select_reference_channels
from bsscli.pipeline.preprocessing.channel_moments import ChannelMoments, compute_channel_moments
from bsscli.pipeline.preprocessing.channel_selection import ChannelSelection, resolve_channel_numbers
from bsscli.pipeline.result import EstimationDiagnostics, PendingSeparation, SeparationResult, SourceDescription
from bsscli.pipeline.separator import StftSeparator
from bsscli.progress import ProgressCallback

MAX_EXCERPT_VALUES = 32_000_000
EXCERPT_INTERVAL_COUNT = 100
MIN_SAMPLES, MIN_SAMPLES_PER_CHANNEL = 100, 10
BYTES_PER_VALUE = 16
"""Of the excerpt: itself, its double-precision copy for the covariance, and one temporary."""


def separate_sensors(
    recording: Recording, rate: int, options: Options, progress: ProgressCallback
) -> PendingSeparation:
    requested_channels = resolve_channel_numbers(recording.shape, options, limits.MAX_SENSOR_CHANNELS)
    intervals = _select_excerpt(recording.shape[0], len(requested_channels), options)
    moments = compute_channel_moments(recording, requested_channels, progress)
    channels = _select_varying_channels(moments, options)
    method = registry.get_method(options.method)
    resolved = registry.apply_method_defaults(options, method)
    with use_threads(options.threads):
        signals = np.hstack([channels.read_normalized(recording, *interval) for interval in intervals])
        covariance = compute_covariance(signals[None])[0]
        source_count = _resolve_source_count(covariance, options)
        solver = method.build(Problem(signals[None], source_count, resolved, IdentityTransform(), rate))
        costs = iterate_solver(solver, require(resolved.iterations), options, progress)
        separator = StftSeparator(solver.build_filter(), IdentityTransform(), 1)
        demixing, mixing = require(separator.demixing), require(separator.mixing)
        energy = mixing[0].T ** 2 * np.vecdot(demixing[0] @ covariance, demixing[0])[:, None]
    resolved = replace(resolved, sources=source_count, post_filter=False, iterations=max(costs))
    if options.ref_mic is None and not options.plain and has_unequal_channels(mixing, np.zeros(1)):
        resolved = replace(resolved, ref_mic="own")
    order = order_by_energy(energy, resolved, channels)
    microphones = np.take(channels.indices, select_reference_channels(energy[order], resolved, channels))
    separation = SeparationResult(
        options=resolved,
        rate=rate,
        channels=channels,
        layout="sensors",
        analysis=Analysis(source_count, (Segment(0, recording.shape[0], intervals),)),
        sources=tuple(SourceDescription(tuple(row), None, SourceLocation()) for row in microphones.tolist()),
        fixed_order=resolved.ref_mic == "own",
        diagnostics=EstimationDiagnostics(costs=costs),
        warnings=tuple(channels.warnings),
        fixed_separator=separator.permute_sources(order),
    )
    filters = convert_separator(separation, require(separation.fixed_separator), recording.shape[1])
    return synthesize_with_filters(separation, filters, recording, moments, progress)


def _select_excerpt(sample_count: int, channel_count: int, options: Options) -> tuple[tuple[int, int], ...]:
    """Return the intervals for the estimation: the whole recording if it is short, or else evenly spaced ones."""
    if sample_count < (min_count := max(MIN_SAMPLES, MIN_SAMPLES_PER_CHANNEL * channel_count)):
        raise InputError(
            f"The recording is too short: it has {sample_count} samples, and {channel_count} channels need "
            f"{min_count} or more."
        )
    if options.plain and BYTES_PER_VALUE * sample_count * channel_count > limits.MAX_MEMORY_BYTES:
        raise InputError(
            f"{sample_count} samples of {channel_count} channels need more memory than the limit of "
            f"{limits.MAX_MEMORY_BYTES / 2**30:.0f} GiB; shorten the recording, or omit --plain."
        )
    max_length = min(MAX_EXCERPT_SAMPLES, MAX_EXCERPT_VALUES // channel_count)
    if options.plain or sample_count <= max_length:
        return ((0, sample_count),)
    length = max_length // EXCERPT_INTERVAL_COUNT
    return tuple(select_even_intervals(sample_count, length, EXCERPT_INTERVAL_COUNT))


def _select_varying_channels(moments: ChannelMoments, options: Options) -> ChannelSelection:
    """Exclude only constant channels: the units are arbitrary, so no level is too low."""
    is_varying = moments.power > 0
    constant_numbers = [channel + 1 for channel in np.compress(~is_varying, moments.channels).tolist()]
    if is_varying.sum() < 2:
        raise InputError("Fewer than two channels vary, and separation needs two or more; check the inputs.")
    if options.ref_mic in constant_numbers:
        raise InputError(f"Channel {options.ref_mic} is constant; give another --ref-mic.")
    return ChannelSelection(
        tuple(np.compress(is_varying, moments.channels).tolist()),
        moments.dc_offsets[is_varying],
        np.sqrt(moments.power[is_varying]),
        [f"Channel {number} is constant, so it was excluded." for number in constant_numbers],
    )


def _resolve_source_count(covariance: np.ndarray, options: Options) -> int:
    """The default is the rank of `covariance`, which an average reference or an interpolated channel lowers."""
    eigenvalues = np.linalg.eigvalsh(covariance)
    rank = int(np.count_nonzero(eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]))
    if options.sources == "auto":
        return rank
    if options.sources > rank:
        raise InputError(
            f"{options.method} cannot find {options.sources} sources in {rank} linearly independent channels; "
            "lower --sources."
        )
    return options.sources
