"""The chain of preprocessing stages.

A stage wraps a `Recording` and is itself one. When it is sliced, it reads the context that it needs from the recording
that it wraps, so a recording of any length is processed in blocks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bsscli.config.options import Options
from bsscli.dsp.recording import MAX_CACHED_VALUES, Recording, iterate_blocks
from bsscli.methods import registry
from bsscli.pipeline.memory import check_memory
from bsscli.pipeline.postprocessing.localization import get_microphone_positions
from bsscli.pipeline.preprocessing.channel_selection import (
    ChannelSelection,
    NormalizedRecording,
    get_requested_channels,
    select_channels,
)
from bsscli.pipeline.preprocessing.channel_statistics import compute_channel_statistics
from bsscli.pipeline.preprocessing.damage_detection import find_damage
from bsscli.pipeline.preprocessing.damage_repair import DamageMask, RepairedRecording, compute_trusted_scales
from bsscli.pipeline.preprocessing.dereverberation import DereverberatedRecording, LateReverberation
from bsscli.progress import ProgressCallback

RecordingStore = Callable[[Recording, ProgressCallback], Recording]
"""Reads a recording once, in order, and returns a copy of it that is cheap to read."""


@dataclass(frozen=True)
class PreprocessedRecording:
    audio: Recording
    """The last stage of the chain: float32, shape (samples, selected channels)."""
    rate: int
    channels: ChannelSelection
    """The index and the scale of each selected channel in the input."""
    positions: np.ndarray | None
    """The positions of the selected microphones in meters, shape (channels, 3), or None without a geometry."""
    mask: DamageMask
    reverberant_audio: Recording | None = None
    """With --dereverb, the stage before the dereverberation."""

    def read_signals(self, start: int, stop: int) -> np.ndarray:
        """Return the samples from `start` to `stop`, shape (channels, samples). The caller must not modify them."""
        return np.ascontiguousarray(self.audio[start:stop].T)

    def read_trusted_signals(self, start: int, stop: int, min_channel_count: int = 2) -> np.ndarray:
        """Like `read_signals`, but silent during transients and where fewer than `min_channel_count` channels work.

        Every analysis and estimation ignores digital silence.
        """
        signals = self.read_signals(start, stop)
        if not self.mask.damage:
            return signals
        return signals * self.mask.compute_weights(start, stop, min_channel_count)


def store_in_memory(recording: Recording, progress: ProgressCallback) -> np.ndarray:
    samples, start = np.empty(recording.shape, np.float32), 0
    for block in iterate_blocks(recording):
        samples[start : (start := start + len(block))] = block
        progress("storing", start, len(samples))
    return samples


def preprocess_recording(
    recording: Recording,
    rate: int,
    options: Options,
    progress: ProgressCallback,
    store: RecordingStore = store_in_memory,
) -> PreprocessedRecording:
    """Validate `recording`, and wrap it in each preprocessing stage. `store` keeps the output of an expensive one."""
    dereverb = registry.apply_method_defaults(options, registry.get_requested_method(options)).dereverb
    repaired = _select_and_repair(recording, rate, replace(options, dereverb=dereverb), progress)
    if math.prod(repaired.audio.shape) <= MAX_CACHED_VALUES:
        samples = repaired.audio[:]
        samples.flags.writeable = False
        repaired = replace(repaired, audio=samples)
    if not dereverb:
        return repaired
    reverberation = LateReverberation.from_signals(repaired.audio.shape, rate, repaired.read_trusted_signals)
    audio = store(
        DereverberatedRecording(repaired.audio, reverberation),
        lambda _, completed, total: progress("dereverberating", completed, total),
    )
    return replace(repaired, audio=audio, reverberant_audio=repaired.audio)


def _select_and_repair(
    recording: Recording, rate: int, options: Options, progress: ProgressCallback
) -> PreprocessedRecording:
    requested_channels = get_requested_channels(recording.shape, rate, options)
    check_memory(recording.shape, rate, options)
    statistics = compute_channel_statistics(recording, rate, requested_channels, progress)
    channels = select_channels(recording, rate, statistics, options)
    positions = get_microphone_positions(options, recording.shape[1], channels.indices)
    rows = [requested_channels.index(channel) for channel in channels.indices]
    mask = DamageMask(() if options.plain else find_damage(statistics, rows, recording.shape[0]), len(rows), rate)
    if not mask.damage:
        return PreprocessedRecording(NormalizedRecording(recording, channels), rate, channels, positions, mask)
    scales = compute_trusted_scales(statistics.frame_power[rows], statistics.frame_length, mask.damage)
    channels = replace(channels, scales=scales)
    audio = RepairedRecording(NormalizedRecording(recording, channels), mask)
    return PreprocessedRecording(audio, rate, channels, positions, mask)
