"""Channel selection: removal of dead and derived channels, and measurement of the offset and scale of the others."""

from dataclasses import dataclass

import numpy as np

from bsscli.config import limits
from bsscli.config.options import Options
from bsscli.dsp.framing import split_into_frames
from bsscli.dsp.recording import BLOCK_SAMPLES, Recording
from bsscli.errors import InputError
from bsscli.pipeline.preprocessing.channel_sample import read_channel_sample
from bsscli.pipeline.preprocessing.channel_statistics import ChannelStatistics, compute_channel_statistics
from bsscli.pipeline.preprocessing.muffled_channels import select_full_band_channel
from bsscli.pipeline.preprocessing.processed_channels import find_processed_channels
from bsscli.pipeline.preprocessing.redundant_channels import Derivation, find_redundant_channels
from bsscli.progress import ignore_progress

MIN_AUDIO_RATE_HZ = 8000
SENSOR_HINT = (
    f"For sensors, {' and '.join(limits.SENSOR_METHODS)} accept any rate and {limits.MAX_SENSOR_CHANNELS} channels, "
    "without --rttm, --sync and --dereverb."
)
MAX_STATIONARY_POWER_RATIO = 2.5
"""Converter noise is stationary: the ratio of its peak to its typical frame power is below this value."""
NOISE_FLOOR_POWER = 1e-8
"""A stationary channel below this power (−80 dBFS) is dead, even if no other channel is louder."""
PCM16_STEP = 2**-15
MIN_ROUNDED_SCALE = 1e-3
"""In a channel below this level (−60 dBFS), rounding could hide the difference between two microphones."""


@dataclass(frozen=True)
class ChannelSelection:
    indices: tuple[int, ...]
    """The zero-based indices of the selected channels in the recording."""
    dc_offsets: np.ndarray
    scales: np.ndarray
    """The mean and the standard deviation of each selected channel."""
    warnings: list[str]
    full_band_index: int = 0
    """The index into `indices` of the first channel that is not muffled: the default reference microphone."""

    def read_normalized(self, recording: Recording, start: int, stop: int) -> np.ndarray:
        """Return the selected channels at zero mean and unit power, as float32 of shape (channels, samples).

        Samples outside the recording are zero.
        """
        signals = np.zeros((len(self.indices), stop - start), np.float32)
        for block_start in range(max(start, 0), min(stop, recording.shape[0]), BLOCK_SAMPLES):
            block = recording[block_start : min(block_start + BLOCK_SAMPLES, stop)]
            for row, channel in enumerate(self.indices):
                destination = signals[row, block_start - start : block_start - start + len(block)]
                np.subtract(block[:, channel], self.dc_offsets[row], out=destination, dtype=block.dtype)
        signals /= self.scales[:, None].astype(np.float32)
        return signals


@dataclass(frozen=True)
class NormalizedRecording:
    """The first preprocessing stage: the selected channels of `recording`, at zero mean and unit power."""

    recording: Recording
    channels: ChannelSelection

    @property
    def shape(self) -> tuple[int, int]:
        return self.recording.shape[0], len(self.channels.indices)

    def __getitem__(self, sample_slice: slice, /) -> np.ndarray:
        start, stop, _ = sample_slice.indices(self.shape[0])
        return self.channels.read_normalized(self.recording, start, max(start, stop)).T


def select_channels(
    recording: Recording, rate: int, statistics: ChannelStatistics, options: Options
) -> ChannelSelection:
    """Drop dead channels and those derived from others. Raise InputError if fewer than two remain."""
    requested_channels, dc_offsets = statistics.channels, statistics.dc_offsets
    dead, power = _find_dead_channels(statistics), np.diag(statistics.covariance)
    if dead.all():
        raise InputError("The recording is silent, or holds only converter noise; check the inputs and their gain.")

    live = np.flatnonzero(~dead).tolist()
    channels = [requested_channels[row] for row in live]
    sample = read_channel_sample(recording, rate, statistics, live)
    derivations = _find_derivations(sample, rate, statistics, live, options)
    faults = {requested_channels[row]: "is dead (silent, or only converter noise)" for row in np.flatnonzero(dead)}
    faults |= {channels[index]: _describe_derivation(index, derivations, channels) for index in derivations}
    faults = {channel: f"Channel {channel + 1} {fault}" for channel, fault in sorted(faults.items())}
    kept = [index for index in range(len(live)) if index not in derivations]
    if len(kept) < 2:
        raise InputError(
            f"{'; '.join(faults.values()).replace('; C', '; c')}. That leaves one independent channel, which is mono; "
            "separation needs two microphones or more."
        )
    if isinstance(options.ref_mic, int) and options.ref_mic - 1 in faults:
        raise InputError(f"{faults[options.ref_mic - 1]}; give another --ref-mic.")
    warnings = [f"{fault}, so it was excluded." for fault in faults.values()]
    indices, rows = tuple(channels[index] for index in kept), [live[index] for index in kept]
    full_band_index = 0 if options.plain else select_full_band_channel(sample[kept].reshape(len(kept), -1), rate)
    if options.ref_mic is None:
        warnings += [
            f"Channel {channel + 1} is muffled compared with channel {indices[full_band_index] + 1}, so it is not the "
            f"default reference microphone. To make it the reference, give --ref-mic {channel + 1}."
            for channel in indices[:full_band_index]
        ]
    return ChannelSelection(indices, dc_offsets[rows], np.sqrt(power[rows]), warnings, full_band_index)


def find_derived_channels(recording: Recording, rate: int, channels: list[int], options: Options) -> list[int]:
    """Return those of the zero-based `channels` that are copies or mixes of the others, with any processing."""
    statistics = compute_channel_statistics(recording, rate, channels, ignore_progress)
    live = np.flatnonzero(~_find_dead_channels(statistics)).tolist()
    if len(live) < 2:
        return []
    sample = read_channel_sample(recording, rate, statistics, live)
    return [channels[live[index]] for index in _find_derivations(sample, rate, statistics, live, options)]


def is_sensor_data(shape: tuple[int, ...], rate: int, options: Options) -> bool:
    """Return whether a method for sensors was requested for a recording of `shape` that is not typical of audio."""
    if options.method not in limits.SENSOR_METHODS or options.rttm or options.sync or options.dereverb:
        return False
    return (
        not MIN_AUDIO_RATE_HZ <= rate <= limits.MAX_RATE_HZ
        or len(options.channels or range(shape[1])) > limits.MAX_CHANNELS
        or shape[0] < limits.MIN_DURATION_SECONDS * rate
    )


def get_requested_channels(shape: tuple[int, ...], rate: int, options: Options) -> list[int]:
    """Return the zero-based requested channels, after all the validation of audio that needs no sample data."""
    requested_channels = resolve_channel_numbers(shape, options, limits.MAX_CHANNELS)
    if not limits.MIN_RATE_HZ <= rate <= limits.MAX_RATE_HZ:
        raise InputError(
            f"The sample rate of {rate} Hz is outside {limits.MIN_RATE_HZ} to {limits.MAX_RATE_HZ} Hz; resample it. "
            + SENSOR_HINT
        )
    if shape[0] < limits.MIN_DURATION_SECONDS * rate:
        raise InputError(
            f"The recording is too short ({shape[0] / rate:.3g} s); separation needs "
            f"{limits.MIN_DURATION_SECONDS} s, and works best with 5 s or more."
        )
    return requested_channels


def resolve_channel_numbers(shape: tuple[int, ...], options: Options, max_channel_count: int) -> list[int]:
    """Return the zero-based channels that `options` request from a recording of `shape`, (samples, channels)."""
    sample_count, channel_count = shape
    if sample_count == 0:
        raise InputError("The recording is empty: it has no samples.")
    channel_numbers = [*(options.channels or ()), *([options.ref_mic] if isinstance(options.ref_mic, int) else [])]
    if max(channel_numbers, default=0) > channel_count:
        raise InputError(
            f"There is no channel {max(channel_numbers)}: the recording has {channel_count}, "
            "numbered from 1. Check --channels and --ref-mic."
        )
    requested_channels = [number - 1 for number in options.channels] if options.channels else list(range(channel_count))
    if len(requested_channels) < 2:
        raise InputError(
            "There is only one channel (mono), and separation needs two microphones or more. "
            "If each microphone has its own file, give them all with --merge."
        )
    if len(requested_channels) > max_channel_count:
        hint = f" {SENSOR_HINT}" * (len(requested_channels) <= limits.MAX_SENSOR_CHANNELS)
        raise InputError(
            f"{len(requested_channels)} channels exceed the limit of {max_channel_count}; "
            f"select a subset with --channels.{hint}"
        )
    return requested_channels


def _find_dead_channels(statistics: ChannelStatistics) -> np.ndarray:
    frame_pairs = split_into_frames(statistics.difference_power, 2).sum(axis=2)
    power_ratios = np.array([_compute_peak_to_floor_ratio(row) for row in frame_pairs])
    power = np.diag(statistics.covariance)
    nonstationary = power_ratios > MAX_STATIONARY_POWER_RATIO
    noise_threshold = max(NOISE_FLOOR_POWER, power[nonstationary].max(initial=0) / 100)
    return (power <= 1e-14 * statistics.dc_offsets**2) | (~nonstationary & (power < noise_threshold))


def _compute_peak_to_floor_ratio(frame_energies: np.ndarray) -> float:
    """Return the ratio of the peak to the 20th percentile of the nonzero `frame_energies`.

    Up to two outliers, such as the click of a recorder that starts, are ignored.
    """
    sorted_energies = np.sort(frame_energies[frame_energies > 0])
    return (
        float(sorted_energies[-1 - min(2, len(sorted_energies) // 8)] / sorted_energies[len(sorted_energies) // 5])
        if len(sorted_energies)
        else 0
    )


def _find_derivations(
    sample: np.ndarray, rate: int, statistics: ChannelStatistics, rows: list[int], options: Options
) -> dict[int, Derivation]:
    """Return the channels of `sample`, which are `rows` of `statistics`, that hold no microphone of their own."""
    covariance = statistics.covariance[np.ix_(rows, rows)]
    scales = np.sqrt(np.diag(covariance))
    numbers = [statistics.channels[row] + 1 for row in rows]
    protected = next((index for index, number in enumerate(numbers) if number == options.ref_mic), None)
    derivations = find_redundant_channels(
        covariance / np.outer(scales, scales),
        np.abs(sample).max(axis=(1, 2)),
        _estimate_rounding_noise(sample, scales),
        protected,
    )
    independent = [index for index in range(len(rows)) if index not in derivations]
    # A processed channel does not make the covariance singular, so it can be used on request.
    if not options.channels:
        derivations |= find_processed_channels(sample, rate, independent, protected, options.synchronizes)
    return derivations


def _estimate_rounding_noise(sample: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return a bound on the relative power of each channel's dithered rounding error, or 0 unless it has 16 bits."""
    steps = np.diff(sample[:, :, :256]).reshape(len(sample), -1) * (scales[:, None] / PCM16_STEP)
    is_rounded = (np.abs(steps - steps.round()) < 0.05).all(axis=1) & (scales > MIN_ROUNDED_SCALE)
    return is_rounded * (PCM16_STEP / scales.clip(MIN_ROUNDED_SCALE)) ** 2 / 3


def _describe_derivation(index: int, derivations: dict[int, Derivation], channels: list[int]) -> str:
    inputs = set(derivations[index].inputs)
    if len(inputs) > 1:
        # Each derivation refers only to channels that were excluded later, so one pass reaches the microphones.
        for excluded, derivation in derivations.items():
            if excluded in inputs:
                inputs = inputs - {excluded} | set(derivation.inputs)
    *others, last = (str(number) for number in sorted(channels[each] + 1 for each in inputs))
    article = f"a {derivations[index].processing}".strip()
    if others:
        return f"only duplicates {article} mix of channels {', '.join(others)} and {last}"
    return f"is {article} copy of channel {last} (the same signal twice)"
