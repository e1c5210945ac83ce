"""The stage that puts several recorders, or the channels of one file, on a common clock."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.recording import ChannelView, Recording, StackedRecording
from bsscli.dsp.resampling import Clock, ResampledRecording
from bsscli.errors import InputError
from bsscli.numerics.parallel import use_threads
from bsscli.pipeline.preprocessing.channel_selection import (
    find_derived_channels,
    get_requested_channels,
    is_sensor_data,
)
from bsscli.pipeline.preprocessing.clocks.estimation import ClockEstimate, Survey, estimate_clock
from bsscli.pipeline.preprocessing.clocks.signals import Signal
from bsscli.progress import ProgressCallback, ignore_progress

MIN_REFERENCE_ENERGY = 1e-4
"""A channel with less than this fraction of the loudest one's energy may be dead, so it is not the reference."""
MIN_REPORTED_SECONDS = 0.001
MAX_EXTRAPOLATION_SECONDS = 120
SECONDS_PER_DAY = 86400
SHARED_CLOCK = ClockEstimate(Clock())
SEPARATE_CLOCKS_MESSAGE = (
    "Fixed filters need channels that share one clock, but these had to be synchronized, and their offsets differ in "
    "every take. Separate each recording itself, without saved filters."
)


@dataclass(frozen=True)
class Recorder:
    """A recording whose channels share a clock."""

    name: str
    audio: Recording
    rate: int
    time_reference: int | None = None
    """The time of the first sample, in samples since midnight. It is only a hint."""

    @property
    def duration(self) -> float:
        return self.audio.shape[0] / self.rate


@dataclass(frozen=True)
class Alignment:
    """What was compensated for one recorder."""

    channel_count: int
    offset_seconds: float = 0.0
    """The time of its first sample on the first recorder's clock."""
    drift_ppm: float = 0.0
    """The mean over the recording; positive if its clock is faster than the first recorder's."""
    shares_sound: bool = True


@dataclass(frozen=True)
class Synchronization:
    parts: tuple[Recording, ...]
    """The audio of each alignment, on the common clock."""
    alignments: tuple[Alignment, ...]
    start_sample: int = 0
    """The index of the first sample on the first recorder's clock: negative if the span was extended."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_recording(cls, recording: Recording, warnings: Sequence[str] = ()) -> Synchronization:
        """Wrap `recording` without changing it."""
        return cls((recording,), (Alignment(recording.shape[1]),), warnings=tuple(warnings))

    @property
    def audio(self) -> Recording:
        return self.parts[0] if len(self.parts) == 1 else StackedRecording(self.parts)

    @property
    def has_separate_clocks(self) -> bool:
        """Whether any channel was shifted or resampled."""
        return any(
            isinstance(part, ResampledRecording) and (part.is_interpolated or part.clock.knot_lags[0])
            for part in self.parts
        )

    def store_interpolated(self, store: Callable[[Recording], Recording], threads: int | None) -> Synchronization:
        """Replace each interpolated part by the copy that `store` makes, so that it is computed only once."""
        with use_threads(threads):
            parts = tuple(
                store(part) if isinstance(part, ResampledRecording) and part.is_interpolated else part
                for part in self.parts
            )
        return replace(self, parts=parts)


def needs_synchronization(recorders: Sequence[Recorder], options: Options) -> bool:
    return options.synchronizes and not is_sensor_data(_compute_merged_shape(recorders), recorders[0].rate, options)


def _compute_merged_shape(recorders: Sequence[Recorder]) -> tuple[int, int]:
    sample_count = max(math.ceil(recorder.duration * recorders[0].rate) for recorder in recorders)
    return sample_count, sum(recorder.audio.shape[1] for recorder in recorders)


def synchronize_inputs(
    recorders: Sequence[Recorder], options: Options, progress: ProgressCallback = ignore_progress
) -> Synchronization:
    """Synchronize the inputs of a separation: several recorders, or else the channels of the only one."""
    first, extend_span = recorders[0], options.span == "all"
    channels = get_requested_channels(_compute_merged_shape(recorders), first.rate, options)
    with use_threads(options.threads):
        if len(recorders) > 1:
            return synchronize_recorders(recorders, extend_span, progress)
        result = _synchronize_channels(first, sorted(channels), extend_span, progress)
        # The latency of a processed channel is no clock offset, and the microphones must not be shifted to match it.
        if len(result.parts) > 1 and (derived := find_derived_channels(first.audio, first.rate, channels, options)):
            microphones = _synchronize_channels(first, sorted(set(channels) - set(derived)), extend_span, progress)
            return result if len(microphones.parts) > 1 else microphones
        return result


def synchronize_recorders(
    recorders: Sequence[Recorder], extend_span: bool, progress: ProgressCallback = ignore_progress
) -> Synchronization:
    """Put `recorders` on the clock and rate of the first. `extend_span` covers them all, not only the first."""
    for recorder in recorders:
        if not limits.MIN_RATE_HZ <= recorder.rate <= limits.MAX_RATE_HZ:
            raise InputError(
                f"{recorder.name} has a sample rate of {recorder.rate} Hz, which is outside {limits.MIN_RATE_HZ} to "
                f"{limits.MAX_RATE_HZ} Hz; resample it."
            )
    signals = [Signal(recorder.audio, recorder.rate) for recorder in recorders]
    lag_hints = [_compute_lag_hint(recorders[0], recorder) for recorder in recorders]
    estimates = _estimate_clocks(
        signals,
        [Survey.from_signal(signal, signal.duration) for signal in signals],
        lambda index: estimate_clock(signals[0], signals[index], lag_hints[index], progress),
    )
    return _apply_clocks(recorders, estimates, 0, extend_span)


def _synchronize_channels(
    recorder: Recorder, channels: list[int], extend_span: bool, progress: ProgressCallback
) -> Synchronization:
    """Resample those of `channels` that are clearly on another clock than the first live one."""
    all_signals = [Signal(recorder.audio, recorder.rate, channel) for channel in range(recorder.audio.shape[1])]
    surveys = {channel: Survey.from_signal(all_signals[channel], recorder.duration) for channel in channels}
    energies = np.array([survey.compute_energies().sum() for survey in surveys.values()])
    channels.insert(0, channels.pop(int(np.argmax(energies >= MIN_REFERENCE_ENERGY * energies.max()))))
    signals = [all_signals[channel] for channel in channels]

    def estimate_channel_clock(index: int) -> ClockEstimate:
        estimate = estimate_clock(signals[0], signals[index], None, progress)
        if estimate and (estimate.clock.drift or (estimate.is_mutual and estimate.clock != Clock())):
            return estimate
        return SHARED_CLOCK

    estimates = _estimate_clocks(signals, [surveys[channel] for channel in channels], estimate_channel_clock)
    if all(estimate is SHARED_CLOCK for estimate in estimates):
        return Synchronization.from_recording(recorder.audio)
    by_channel, all_channels = dict(zip(channels, estimates, strict=True)), range(len(all_signals))
    result = _apply_clocks(
        [Recorder(f"Channel {index + 1}", ChannelView(recorder.audio, index), recorder.rate) for index in all_channels],
        [by_channel.get(index, SHARED_CLOCK) for index in all_channels],
        channels[0],
        extend_span,
    )
    notices = [
        f"Channel {index + 1} was out of sync with channel {channels[0] + 1} ({format_alignment(alignment)}), "
        "and was aligned with it. To keep it as it is, give --no-sync."
        for index, alignment in enumerate(result.alignments)
        if by_channel.get(index, SHARED_CLOCK) is not SHARED_CLOCK
    ]
    return replace(result, warnings=(*notices, *result.warnings))


def format_alignment(alignment: Alignment) -> str:
    return f"offset {alignment.offset_seconds:+.4f} s, drift {alignment.drift_ppm:+.2f} ppm"


def _estimate_clocks(
    signals: Sequence[Signal], surveys: Sequence[Survey], estimate: Callable[[int], ClockEstimate | None]
) -> list[ClockEstimate | None]:
    """Return each signal's clock against the first. One that is in step with an earlier signal gets the same clock."""
    estimates: list[ClockEstimate | None] = [SHARED_CLOCK]
    for index in range(1, len(signals)):
        in_step = (
            earlier_estimate
            for earlier, earlier_estimate in enumerate(estimates)
            if earlier_estimate
            and signals[earlier].duration == signals[index].duration
            and surveys[earlier].is_synchronized_with(surveys[index])
        )
        estimates.append(next(in_step, None) or estimate(index))
    return estimates


def _compute_lag_hint(first: Recorder, other: Recorder) -> float | None:
    """Return the lag in seconds according to the time references. A recorder without a clock writes 0."""
    if not first.time_reference or not other.time_reference:
        return None
    return math.remainder(first.time_reference / first.rate - other.time_reference / other.rate, SECONDS_PER_DAY)


def _apply_clocks(
    recorders: Sequence[Recorder], estimates: Sequence[ClockEstimate | None], reference_index: int, extend_span: bool
) -> Synchronization:
    reference = recorders[reference_index]
    clocks = [estimate.clock if estimate else Clock() for estimate in estimates]
    spans = np.array([clock.find_span(recorder.duration) for clock, recorder in zip(clocks, recorders, strict=True)])
    start, stop = (spans.min(), spans.max()) if extend_span else (0, reference.duration)
    sample_range = range(round(start * reference.rate), round(stop * reference.rate))
    parts, alignments, warnings = [], [], []
    for recorder, estimate, clock, span in zip(recorders, estimates, clocks, spans.tolist(), strict=True):
        parts.append(ResampledRecording(recorder.audio, recorder.rate, clock, reference.rate, sample_range))
        alignments.append(Alignment(recorder.audio.shape[1], span[0], 1e6 * clock.drift, estimate is not None))
        warnings += _describe_estimate(recorder, reference, estimate, span)
        excesses = {"before the start": start - span[0], "after the end": span[1] - stop}
        if outside := [
            f"{seconds:.3f} s {side}" for side, seconds in excesses.items() if seconds > MIN_REPORTED_SECONDS
        ]:
            warnings.append(
                f"{recorder.name} has {' and '.join(outside)} of {reference.name}, which the outputs omit. "
                "To include it, give --span all."
            )
    return Synchronization(tuple(parts), tuple(alignments), sample_range.start, tuple(warnings))


def _describe_estimate(
    recorder: Recorder, reference: Recorder, estimate: ClockEstimate | None, span: Sequence[float]
) -> list[str]:
    """Return warnings for what could not be measured, and for the audio that dropouts have cost."""
    if estimate is None:
        return [
            f"{recorder.name} shares no sound with {reference.name}, so it cannot be aligned and was kept as it is. "
            "If they did not start together, align them in an editor."
        ]
    warnings = [
        f"{recorder.name} lacks {-dropout.lag_change:.3f} s at {dropout.time:.1f} s, which was filled with silence."
        if dropout.lag_change < 0
        else f"{reference.name} lacks {dropout.lag_change:.3f} s at {dropout.time:.1f} s, "
        f"so that part of {recorder.name} was skipped. To keep it, give {recorder.name} first."
        for dropout in estimate.clock.dropouts
    ]
    first, last = estimate.shared_interval
    extrapolated_seconds = max(first - max(0, span[0]), min(reference.duration, span[1]) - last)
    if estimate.clock != Clock() and extrapolated_seconds > MAX_EXTRAPOLATION_SECONDS:
        warnings.append(
            f"{recorder.name} shares sound with {reference.name} only from {first:.0f} to {last:.0f} s; "
            "its clock was extrapolated outside that interval."
        )
    return warnings
